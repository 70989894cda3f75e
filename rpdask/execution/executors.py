"""Run a function over batches, as Dask delayed tasks, on threads or on a cluster."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from contextvars import ContextVar
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar
from uuid import uuid4

import dask
import dask.threaded
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import cpu_count

from rpdask.execution.batches import batch_seconds
from rpdask.execution.blas import one_blas_thread
from rpdask.execution.cancellation import cancel_on_exit
from rpdask.execution.forking import reset_after_fork
from rpdask.execution.progress import progress_bar

if TYPE_CHECKING:
    from distributed import Client

Batch = TypeVar("Batch", bound=Sized)  # One task's items, such as a range. It must be hashable.
Task = Callable[[Any, Batch], Any]  # Called with what all batches share, and one batch.
Receiver = Callable[[Batch, Any], None]  # Called in the caller's thread, with a batch's result.

_in_batch = ContextVar("in_batch", default=False)

if sys.platform != "win32":
    os.register_at_fork(after_in_child=reset_after_fork)


@dataclass(frozen=True, eq=False)
class WithInput:
    """A batch whose task takes one more argument: the value of a node of the caller's graph."""

    batch: Sized
    node: Delayed

    def __len__(self) -> int:
        return len(self.batch)


def delayed_batches(task: Task[Batch], shared: Any, batches: Sequence[Batch]) -> list[Delayed]:
    """Build one delayed call for each batch. `shared` is one node, so a worker gets it once."""
    token = uuid4().hex  # Hashing the data instead would cost more than many a task.
    node = dask.delayed(_Opaque(shared), name=f"shared-{token}", traverse=False)
    call = dask.delayed(_run_batch, name=f"run-{token}")
    return [
        call(task, node, *_arguments(batch), dask_key_name=(f"{task.__name__}-{token}", position))
        for position, batch in enumerate(batches)
    ]


class _Opaque:
    """Keeps Dask from looking for tasks inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _arguments(batch: Sized) -> tuple[Any, ...]:
    return (_Opaque(batch.batch), batch.node) if isinstance(batch, WithInput) else (_Opaque(batch),)


def _run_batch(task: Task[Batch], shared: _Opaque, batch: _Opaque, *inputs: Any) -> Any:
    token = _in_batch.set(True)
    try:
        with one_blas_thread():
            return task(shared.value, batch.value, *inputs)
    finally:
        _in_batch.reset(token)


class Executor(ABC):
    """Somewhere to run tasks."""

    overhead: ClassVar[float]  # Seconds that a task costs before it does anything.

    @property
    @abstractmethod
    def n_workers(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def stream(
        self,
        task: Task[Batch],
        shared: Any,
        batches: Sequence[Batch],
        receive: Receiver[Batch],
        lost: Receiver[Batch] | None = None,
    ) -> None:
        """Hand over each result as it arrives. On any exception, cancel the rest.

        If a task kills every worker that runs it, `lost` gets the cause, and the rest go on.
        """

    def batch_size(self, seconds: float, seconds_each: float) -> int:
        """Choose how many items share a task, in a job of `seconds` in all."""
        return ceil(batch_seconds(seconds, self.n_workers, self.overhead) / seconds_each - 1e-6)

    def map(
        self,
        task: Task[Batch],
        shared: Any,
        batches: Sequence[Batch],
        unit: str,
        progress: bool | None,
        record: Receiver[Batch] = lambda batch, result: None,
    ) -> list[Any]:
        """Run a task for each batch, and list the results in order. `record` sees each arrive."""
        results = {}
        progress = False if inside_task() else progress
        with progress_bar(sum(map(len, batches)), unit, progress) as advance:

            def receive(batch: Batch, result: Any) -> None:
                record(batch, result)
                results[batch] = result
                advance(len(batch))

            self.stream(task, shared, batches, receive)
        return [results.pop(batch) for batch in batches]


@dataclass(frozen=True)
class Local(Executor):
    """Dask's threads, or another single-machine scheduler that the user configured."""

    overhead = 5e-4
    n_threads: int
    scheduler: Any = None

    @property
    def n_workers(self) -> int:
        return self.n_threads

    def stream(
        self,
        task: Task[Batch],
        shared: Any,
        batches: Sequence[Batch],
        receive: Receiver[Batch],
        lost: Receiver[Batch] | None = None,
    ) -> None:
        # Dask would add nothing here but a millisecond.
        if inside_task() or (len(batches) == 1 and not self.scheduler and not Callback.active):
            for batch in batches:
                own, *nodes = _arguments(batch)
                inputs = [node.compute(scheduler="sync") for node in nodes]
                receive(batch, _run_batch(task, _Opaque(shared), own, *inputs))
            return
        tasks = delayed_batches(task, shared, batches)
        batch_of = {delayed.key: batch for delayed, batch in zip(tasks, batches, strict=True)}

        def on_done(key: Any, result: Any, *_: Any) -> None:
            if key in batch_of:
                receive(batch_of.pop(key), result)

        # Given here, the callback is this call's alone; the user's own keep working.
        callbacks = [*Callback.active, (None, None, None, on_done, None)]
        with cancel_on_exit(), one_blas_thread():
            results = dask.compute(
                *tasks,
                scheduler=self.scheduler or dask.threaded.get,
                num_workers=self.n_threads,
                callbacks=callbacks,
            )
        for delayed, result in zip(tasks, results, strict=True):
            on_done(delayed.key, result)  # Some schedulers make no callbacks.


@dataclass(frozen=True)
class Cluster(Executor):
    """The workers of a `distributed.Client`."""

    overhead = 3e-3
    client: "Client"

    @property
    def n_workers(self) -> int:
        from rpdask.execution.streaming import count_threads

        return max(count_threads(self.client), 2)

    def stream(
        self,
        task: Task[Batch],
        shared: Any,
        batches: Sequence[Batch],
        receive: Receiver[Batch],
        lost: Receiver[Batch] | None = None,
    ) -> None:
        from rpdask.execution.streaming import stream_results  # Importing distributed is slow.

        # The data travel in the graph, since scattered data would be lost with their workers.
        tasks = delayed_batches(task, shared, batches)
        stream_results(self.client, tasks, batches, shared, receive, lost)


def local_executor(n_jobs: int | None) -> Local:
    """Use `n_jobs` threads. None means one for each allowed core, and -2 one fewer."""
    if n_jobs is not None:
        return Local(n_jobs if n_jobs > 0 else max(allowed_cores() + 1 + n_jobs, 1))
    if inside_task():  # The other threads have tasks of their own.
        return Local(1)
    return Local(dask.config.get("num_workers", None) or allowed_cores())


def active_executor(n_jobs: int | None) -> Executor:
    """Use the active client or configured scheduler, unless `n_jobs` asks for threads."""
    local = local_executor(n_jobs)
    if n_jobs is not None or inside_task():
        return local
    if "distributed" in sys.modules:  # Otherwise there is no client, and importing it is slow.
        client = getattr(dask.base.get_scheduler(), "__self__", None)
        if isinstance(client, sys.modules["distributed"].Client):
            return Cluster(client)
    return Local(local.n_threads, dask.config.get("scheduler", None))


def inside_task() -> bool:
    """Tell whether this code runs in a task, where it must start no others."""
    worker = sys.modules.get("distributed.worker")
    return _in_batch.get() or hasattr(getattr(worker, "thread_state", None), "execution_state")


_MACHINE_CORES = cpu_count()  # Within the process's affinity and its container's quota.


def allowed_cores() -> int:
    """Count the cores that this process may use."""
    # joblib sets the second for the workers of a parallel grid search.
    limits = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "NUMBA_NUM_THREADS"))
    return max(min([_MACHINE_CORES, *(int(limit) for limit in limits if limit.isdecimal())]), 1)
