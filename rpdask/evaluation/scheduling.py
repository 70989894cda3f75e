"""Run an evaluation's tasks, no more of them at once than memory allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
from sklearn.base import BaseEstimator

from rpdask._typing import Matrix
from rpdask._validation import check_n_jobs
from rpdask.estimators.footprint import fit_bytes
from rpdask.evaluation.samples import Samples
from rpdask.execution.batches import split
from rpdask.execution.executors import Cluster, Executor, Local, Receiver, Task, active_executor
from rpdask.execution.memory import memory_limit
from rpdask.tables.table import Table


@dataclass(frozen=True)
class Scheduler:
    """An executor, and the most tasks that it may be given at once."""

    executor: Executor
    max_at_once: int
    progress: bool | None

    def map(
        self,
        task: Task[range],
        shared: object,
        batches: Sequence[range],
        unit: str,
        record: Receiver[range] = lambda batch, result: None,
    ) -> list[Any]:
        """Return the results in the order of the batches. `record` sees each as it arrives."""
        executor = self.executor
        at_once = min(self.max_at_once, len(batches))
        if isinstance(executor, Local) and at_once > 1:
            executor = replace(executor, n_threads=min(executor.n_threads, at_once))
        elif isinstance(executor, Local) or len(batches) == 1:
            # Outside a task, each fit spreads its own blocks over the threads or the workers.
            results = []
            for batch in batches:
                results.append(task(shared, batch))
                record(batch, results[-1])
            return results
        elif self.max_at_once < executor.n_workers:
            waves = [batches[wave.start : wave.stop] for wave in split(len(batches), at_once)]
            by_wave = [executor.map(task, shared, x, unit, self.progress, record) for x in waves]
            return [result for results in by_wave for result in results]
        return executor.map(task, shared, batches, unit, self.progress, record)


def plan_tasks(
    estimator: BaseEstimator, samples: Samples, n_jobs: int | None, progress: bool | None
) -> Scheduler:
    """Find the active executor, and how many folds fit in its memory at once."""
    executor = active_executor(check_n_jobs(n_jobs))
    data_bytes, each = fold_bytes(estimator, samples)
    if isinstance(executor, Cluster):
        workers = executor.client.scheduler_info(n_workers=-1)["workers"].values()
        rooms = [(x["nthreads"], (x["memory_limit"] or np.inf) - data_bytes) for x in workers]
        allowed = [int(np.clip(room / each, 1, n_threads)) for n_threads, room in rooms]
        is_short = sum(allowed) < sum(n_threads for n_threads, _ in rooms)
        return Scheduler(executor, sum(allowed) if is_short else 2**31, progress)
    room = memory_limit() - psutil.Process().memory_info().rss
    return Scheduler(executor, max(int(room / each), 1), progress)


def fold_bytes(estimator: BaseEstimator, samples: Samples) -> tuple[float, float]:
    """Estimate the bytes of the data, and those that one fold adds: its rows, and its fit."""
    if isinstance(samples.X, Table) or not hasattr(samples.X, "dtype"):
        # A view of one number, which has the shape of the rows but takes no memory.
        X: Matrix = np.broadcast_to(0.0, (len(samples), len(samples.names)))
        n_copies = 3  # As taken, as an array, and filled.
    else:
        X = samples.X
        n_copies = 1
    data_bytes = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    return data_bytes, n_copies * data_bytes + fit_bytes(estimator, X, len(samples.classes))
