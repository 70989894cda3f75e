"""Run a mixture's fit on Dask: its runs of EM as tasks, and its E step over a Dask array."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from rpdask._typing import Floats
from rpdask.execution.batches import split
from rpdask.execution.executors import active_executor
from rpdask.kernels.expectation import Densities, Sums
from rpdask.mixtures.em import expectation_over
from rpdask.mixtures.encoding import Encoding

Job = Callable[[Floats], Any]


@dataclass(frozen=True)
class JobRunner:
    """Runs restarts, flights or folds on the active Dask client, or else on threads."""

    n_jobs: int | None
    progress: bool | None

    def __call__(self, jobs: Sequence[Job], columns: Floats, seconds: float) -> list[Any]:
        """Call each job on `columns`, given about how many seconds one takes."""
        executor = active_executor(self.n_jobs)
        batches = split(len(jobs), executor.batch_size(len(jobs) * seconds, seconds))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            results = executor.map(em_runs, (jobs, columns), batches, "run", self.progress)
        return [result for batch in results for result in batch]


def em_runs(shared: tuple[Sequence[Job], Floats], batch: range) -> list[Any]:
    """Do one task's jobs."""
    jobs, columns = shared
    return [jobs[i](columns) for i in batch]


class ChunkedRows:
    """A numeric Dask array. Each pass computes its chunks again, unless it was persisted."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have two axes, and it has {X.ndim}.")
        self._chunks = X.rechunk({1: -1}).to_delayed().ravel().tolist()

    def sample(self, n_rows: int, seed: int) -> tuple[Floats, Floats]:
        """Return about `n_rows` random rows, and rows that hold each feature's extremes."""
        sizes = dask.compute(*map(dask.delayed(len), self._chunks))
        if not any(sizes):
            raise ValueError("X has no rows.")
        share = n_rows / sum(sizes)
        tasks = [
            dask.delayed(_sample)(chunk, share, [seed, i])
            for i, chunk in enumerate(self._chunks)
            if sizes[i]
        ]
        rows, extremes = zip(*dask.compute(*tasks), strict=True)
        return np.concatenate(rows), np.concatenate(extremes)

    def expect(self, encoding: Encoding, densities: Densities) -> tuple[float, Sums]:
        """Take the E step, with a task for each chunk."""
        shared = dask.delayed((encoding, densities), traverse=False)
        tasks = [dask.delayed(_expect)(chunk, shared) for chunk in self._chunks]
        likelihoods, sums = zip(*dask.compute(*tasks), strict=True)
        totals = Sums._make(np.sum(field, axis=0) for field in zip(*sums, strict=True))
        return sum(likelihoods), totals


def _sample(chunk: Any, share: float, seed: list[int]) -> tuple[Floats, Floats]:
    rows = check_array(chunk, dtype=np.float64, ensure_all_finite="allow-nan")
    # The minimum shows a NaN anywhere in the column, and the other two pass over it.
    extremes = np.array([rows.min(axis=0), np.fmin.reduce(rows), np.fmax.reduce(rows)])
    return rows[np.random.default_rng(seed).random(len(rows)) < share], extremes


def _expect(chunk: Any, shared: tuple[Encoding, Densities]) -> tuple[float, Sums]:
    encoding, densities = shared
    return expectation_over(encoding.columns(np.asarray(chunk), {}))(densities)
