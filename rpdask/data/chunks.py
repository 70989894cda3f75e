"""Passes over chunks of rows. Each task reads its own chunks, and sends back only its result.

Which chunks share a task depends on the data alone, and results are added in the order of the
rows. So a sum is the same to the last bit on any number of workers, and after a worker is lost.
"""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull
from dask.sizeof import sizeof
from dask.typing import Key
from numpy.typing import NDArray
from scipy import sparse

from rpdask._typing import Integers, Matrix
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.execution.executors import (
    Cluster,
    Executor,
    WithInput,
    active_executor,
    inside_task,
    local_executor,
)
from rpdask.execution.progress import progress_bar

Result = TypeVar("Result")
Sums = tuple[NDArray[Any], ...]
# Called with a chunk, what is known of its rows (by default their numbers), and what all share.
ChunkFunction = Callable[[Matrix, Any, Any], Result]
Reader = Callable[[range], Any]  # Reads consecutive rows. It must pickle without the data.

_MIN_TASKS = 16
_CHUNKS_PER_TASK = 8  # Unless that makes too few tasks, or too many.
_MAX_SUMMING_TASKS = 512  # Each sends one sum, so this bounds the bytes that reach the driver.
_BYTES_PER_WAVE = 2**27


class Chunk(NamedTuple):
    """Where some rows are, and what is done to them once they are read."""

    read: Reader | None  # None if the chunk is a node of a Dask graph.
    span: range  # The consecutive rows to read, by their numbers in the file or array.
    picks: Integers | None = None  # Which rows of the span to keep, if not all.
    key: Key | None = None  # Of the node, which holds the whole span.

    @property
    def n_rows(self) -> int:
        return len(self.span if self.picks is None else self.picks)

    def keeping(self, rows: Integers) -> "Chunk":
        """Keep the rows at these increasing places, and read no more than they need."""
        if len(rows) == self.n_rows:
            return self
        picks = rows if self.picks is None else self.picks[rows]
        if self.read is None:
            return self._replace(picks=picks)
        return self._replace(span=self.span[picks[0] : picks[-1] + 1], picks=picks - picks[0])


class PartialSums(Protocol):
    """Somewhere to keep the sum so far, from which an interrupted pass resumes."""

    def load(self) -> tuple[int, Sums] | None:
        """Return the number of tasks that were added up, and their sum."""

    def save(self, n_tasks: int, sums: Sums, is_last: bool) -> None:
        """Offer the sum of the first `n_tasks` tasks."""


def add_arrays(first: Sums, second: Sums) -> Sums:
    """Add two tuples of arrays, place by place."""
    return tuple(left + right for left, right in zip(first, second, strict=True))


@dataclass(frozen=True)
class Chunks:
    """Rows as a list of chunks, and where to run a pass over them."""

    parts: Sequence[Chunk]
    steps: tuple[Callable[[Matrix], Matrix], ...] = ()  # Applied in turn to each chunk.
    graph: Mapping[Key, Any] | None = None  # What computes the chunks of a Dask collection.
    in_memory: bool = False  # Such rows are quicker to use here than to send to a cluster.
    n_jobs: int | None = None
    progress: bool | None = False

    def then(self, step: Callable[[Matrix], Matrix]) -> "Chunks":
        """Transform each chunk as it is read. The step must treat each row by itself."""
        return replace(self, steps=(*self.steps, step))

    def subset(self, rows: Integers) -> "Chunks":
        """Keep the rows with these increasing numbers."""
        starts = np.cumsum([0, *(part.n_rows for part in self.parts)])
        wanted = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        kept = zip(self.parts, wanted, starts, strict=False)
        parts = [part.keeping(some - start) for part, some, start in kept if len(some)]
        return replace(self, parts=parts)

    def for_each(
        self,
        function: ChunkFunction[Result],
        shared: object,
        receive: Callable[[Result], object],
        per_row: NDArray[Any] | None = None,
    ) -> None:
        """Hand over each chunk's result in order, without holding many at a time."""

        def receive_task(position: int, results: list[Result]) -> None:
            for result in results:
                receive(result)

        job = _Job(function, shared, self.steps, None)
        self._run(job, self._tasks(per_row, len(self.parts)), 0, receive_task)

    def add_up(
        self,
        function: ChunkFunction[Sums],
        shared: object,
        per_row: NDArray[Any] | None = None,
        combine: Callable[[Sums, Sums], Sums] = add_arrays,
        saved: PartialSums | None = None,
    ) -> Sums:
        """Combine the chunks' results into one.

        Parameters
        ----------
        function : callable
            Gets a chunk, its slice of `per_row` and `shared`. It returns a tuple of arrays.
        shared : object
            What all chunks need. Each worker gets a copy.
        per_row : ndarray of shape (n_rows, ...), default=None
            Such as labels. A task is sent only the entries of its own rows.
        combine : callable, default=add_arrays
            Makes one result of two.
        saved : PartialSums, default=None
            The checkpoint of this pass.
        """
        tasks = self._tasks(per_row, _MAX_SUMMING_TASKS)
        n_done, total = (saved and saved.load()) or (0, ())

        def receive(position: int, sums: Sums) -> None:
            nonlocal total
            total = combine(total, sums) if total else sums
            if saved is not None:
                saved.save(position + 1, total, position + 1 == len(tasks))

        self._run(_Job(function, shared, self.steps, combine), tasks, n_done, receive)
        return total

    def _tasks(self, per_row: NDArray[Any] | None, max_tasks: int) -> list["_Task"]:
        n_chunks = len(self.parts)
        size = max(min(n_chunks // _MIN_TASKS, _CHUNKS_PER_TASK), ceil(n_chunks / max_tasks))
        if self.graph is not None:
            size = 1  # Dask's chunks would have to travel, to meet in one task.
        numbers: Any = range(sum(part.n_rows for part in self.parts))
        known = numbers if per_row is None else per_row
        pairs = []
        start = 0
        for part in self.parts:
            pairs.append((part, known[start : start + part.n_rows]))
            start += part.n_rows
        return [_Task(pairs[some.start : some.stop]) for some in split(n_chunks, size)]

    def _executor(self) -> Executor:
        if self.in_memory:
            return local_executor(self.n_jobs)
        if self.graph is not None and isinstance(executor := active_executor(None), Cluster):
            return executor  # A persisted collection exists only there.
        return active_executor(self.n_jobs)

    def _run(
        self, job: "_Job", tasks: list["_Task"], first: int, receive: Callable[[int, Any], None]
    ) -> None:
        """Run the tasks from `first` on, in waves, so that few results wait for their turn."""
        executor = self._executor()
        position_of: dict[Sized, int] = {task: position for position, task in enumerate(tasks)}
        waiting: dict[int, Any] = {}
        n_received = first
        result_bytes = 0
        progress = False if inside_task() else self.progress

        def arrive(batch: Sized, result: Any) -> None:
            nonlocal n_received, result_bytes
            waiting[position_of[batch.batch if isinstance(batch, WithInput) else batch]] = result
            result_bytes = max(result_bytes, sizeof(result))
            advance(len(batch))
            while n_received in waiting:
                receive(n_received, waiting.pop(n_received))
                n_received += 1

        with progress_bar(sum(map(len, tasks[first:])), "row", progress) as advance:
            while n_received < len(tasks):
                n_workers = executor.n_workers
                each = _BYTES_PER_WAVE // (result_bytes * n_workers) if result_bytes else 4
                if n_workers == 1 and self.graph is None:
                    each = 2  # No other worker waits for a wave to end, so a short one is free.
                wave = tasks[n_received : n_received + max(each, 2) * n_workers]
                executor.stream(pass_over_rows, job, self._with_inputs(wave), arrive)

    def _with_inputs(self, tasks: list["_Task"]) -> Sequence[Any]:
        if self.graph is None:
            return tasks
        keys = [task.pairs[0][0].key for task in tasks]
        graph, _ = cull(self.graph, keys)
        return [WithInput(task, Delayed(key, graph)) for task, key in zip(tasks, keys, strict=True)]


class _Job(NamedTuple):
    function: ChunkFunction[Any]
    shared: object
    steps: tuple[Callable[[Matrix], Matrix], ...]
    combine: Callable[[Sums, Sums], Sums] | None


@dataclass(frozen=True, eq=False)
class _Task:
    pairs: Sequence[tuple[Chunk, Any]]  # Each chunk, with what is known of its rows.

    def __len__(self) -> int:
        return sum(chunk.n_rows for chunk, _ in self.pairs)


def pass_over_rows(job: _Job, task: _Task, computed: Any = None) -> Any:
    """Run one task. `computed` is its chunk, if that is part of a Dask collection."""
    results = map(partial(_apply, job, computed), task.pairs)
    return list(results) if job.combine is None else reduce(job.combine, results)


def _apply(job: _Job, computed: Any, pair: tuple[Chunk, Any]) -> Any:
    stop_if_cancelled()
    chunk, known = pair
    X = _as_matrix(computed if chunk.read is None else chunk.read(chunk.span))
    if X.shape[0] != len(chunk.span):
        raise ValueError(
            f"The chunk at row {chunk.span.start:,} of X has {X.shape[0]:,} rows, where "
            f"{len(chunk.span):,} were expected. Have the data changed since they were opened?"
        )
    if chunk.picks is not None:
        X = X[chunk.picks]
    _check_finite(X, chunk)
    for step in job.steps:
        X = step(X)
    return job.function(X, known, job.shared)


def _as_matrix(values: Any) -> Matrix:
    """Convert an array, any sparse matrix or a data frame, without changing the original."""
    if hasattr(values, "sparse"):  # A data frame whose columns are all sparse.
        is_zero_filled = all(dtype.fill_value == 0 for dtype in values.dtypes)
        values = values.sparse.to_coo() if is_zero_filled else values.sparse.to_dense()
    if hasattr(values, "tocsr"):
        X = sparse.csr_array(values.tocsr())
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    elif hasattr(values, "columns") and np.asarray(values[:0]).dtype.kind not in "biuf":
        X = values.to_numpy(np.float64, na_value=np.nan)  # Such as pandas' nullable numbers.
    else:
        X = np.asarray(values)
    return X if X.dtype.kind in "biuf" else X.astype(np.float64)


def _check_finite(X: Matrix, chunk: Chunk) -> None:
    if np.isfinite(X if isinstance(X, np.ndarray) else X.data).all():
        return
    cells = sparse.coo_array(X)
    row, column = np.transpose(cells.coords)[~np.isfinite(cells.data)][0]
    row = chunk.span[row if chunk.picks is None else chunk.picks[row]]
    raise ValueError(
        f"X has NaN or infinity at row {row}, column {column}, counting from 0. Fill missing "
        "cells first."
    )
