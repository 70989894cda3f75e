"""Receive results from a Dask cluster as they arrive, and explain any long wait for them."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import cloudpickle
import dask
from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm import get_address_host

from rpdask.execution.memory import Limit, check_limit
from rpdask.execution.network import check_network
from rpdask.execution.progress import Reminder
from rpdask.messages import counted

logger = logging.getLogger("rpdask")

Batch = TypeVar("Batch")
Workers = dict[str, dict[str, Any]]  # What the scheduler knows of each worker, by its address.

_SECONDS_BETWEEN_CHECKS = 5.0
_SECONDS_FOR_THE_SCHEDULER = 20.0
_KILLED = "One worker after another died in the same task. Is it short of memory, or of time?"
_checked_hosts: WeakKeyDictionary[Client, set[str]] = WeakKeyDictionary()


class SupervisedClient(Client):
    """The client of a cluster that replaces its workers, and relays data between them."""

    expected_workers = 0
    expected_threads = 0  # Work is cut up for the workers to come, not only for those here.
    explain_absences: Callable[[], str] = staticmethod(str)  # Says why a worker is missing.


def count_threads(client: Client) -> int:
    """Count the threads of the workers that are present or expected."""
    with _naming_a_closed_client(client):
        present = sum(worker["nthreads"] for worker in (_ask_for_workers(client) or {}).values())
    return max(present, client.expected_threads if isinstance(client, SupervisedClient) else 0)


def stream_results(
    client: Client,
    tasks: Sequence[Delayed],
    batches: Sequence[Batch],
    shared: object,
    receive: Callable[[Batch, Any], None],
    lost: Callable[[Batch, str], None] | None,
) -> None:
    """Run each batch's task, as `Executor.stream` describes. `shared` is what they all need."""
    with _naming_a_closed_client(client):
        monitor = _Monitor(client, _pickled_size(shared))
        monitor.check_workers()
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            futures = client.compute(list(tasks), optimize_graph=False)
        batch_of = dict(zip(futures, batches, strict=True))
        try:
            with closing(_arrivals(client, futures, monitor)) as arrivals:
                for future, result in arrivals:
                    if future.cancelled():
                        raise RuntimeError(getattr(result, "msg", None) or str(result))
                    if future.status != "error":
                        receive(batch_of.pop(future), result)
                    elif not isinstance(result[1], KilledWorker):
                        raise result[1].with_traceback(result[2])
                    elif lost is None:
                        raise RuntimeError(_KILLED)
                    else:
                        lost(batch_of.pop(future), _KILLED)
                    future.release()  # Else it would be computed again if its worker were lost.
        finally:
            for future in batch_of:
                future.release()


class _Monitor:
    """Checks that the workers can do the work, and says what a long wait is for."""

    def __init__(self, client: Client, n_bytes: int) -> None:
        self._client = client
        self._n_bytes = n_bytes
        self._reminder = Reminder()
        self._next_check = 0.0
        self._workers: Workers | None = None
        self._silent: list[str] = []

    def note_progress(self) -> None:
        self._reminder.reset()

    def check_workers(self) -> None:
        """Look at the workers, if that is due. New ones may have joined."""
        if time.monotonic() < self._next_check:
            return
        earlier = self._workers or {}
        self._workers = _ask_for_workers(self._client)
        workers = self._workers or {}
        self._silent = [
            address
            for address, worker in workers.items()
            if address in earlier and worker["last_seen"] == earlier[address]["last_seen"]
        ]
        self._check_memory(workers)
        self._check_network(workers)
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS

    def explain(self, n_tasks: int) -> None:
        """Tell the user what is being waited for, if the wait has been long."""
        seconds = self._reminder.due()
        if seconds is None:
            return
        if self._workers is None:
            cause = "The scheduler does not answer."
        elif not self._workers:
            if isinstance(self._client, SupervisedClient):
                return  # The supervisor says why, also for work that is not ours.
            cause = "The cluster has no workers. The work goes on when one joins."
        elif self._silent:
            cause = f"The worker at {self._silent[0]} does not answer. It is very busy, or frozen."
        else:
            cause = f"Waiting for {counted(len(self._workers), 'worker')}, still at work."
        if isinstance(self._client, SupervisedClient):
            cause = f"{cause} {self._client.explain_absences()}".rstrip()
        left = counted(n_tasks, "task")
        logger.warning("No result for %.0f s, with %s to go. %s", seconds, left, cause)

    def _check_memory(self, workers: Workers) -> None:
        for address, worker in workers.items():
            if worker["memory_limit"]:
                limit = Limit(worker["memory_limit"], f"the worker at {address} may use")
                remedy = "Give the workers more memory, or fit without the cluster."
                check_limit(limit, self._n_bytes, "The data that each worker needs", remedy)

    def _check_network(self, workers: Workers) -> None:
        if isinstance(self._client, SupervisedClient):
            return
        addresses = [address for address in workers if not address.startswith("inproc:")]
        hosts = set(map(get_address_host, addresses))
        if not hosts <= _checked_hosts.get(self._client, set()):
            check_network(self._client, addresses)
            _checked_hosts[self._client] = hosts


def _arrivals(
    client: Client, futures: Sequence[Future], monitor: _Monitor
) -> Generator[tuple[Future, Any], None, None]:
    """Yield each future with its result, and let the monitor act in between."""
    completed = as_completed(futures, client.loop, with_results=True, raise_errors=False)
    arrived: SimpleQueue[tuple[Future, Any]] = SimpleQueue()

    def collect() -> None:  # `as_completed` cannot wait for a limited time for its next result.
        for arrival in completed:
            arrived.put(arrival)

    Thread(target=collect, name="rpdask-results", daemon=True).start()
    n_left = len(futures)
    try:
        while n_left > 0:
            monitor.check_workers()
            try:
                arrival = arrived.get(timeout=0.5)
            except Empty:
                _check_open(client)
                monitor.explain(n_left)
                continue
            yield arrival
            monitor.note_progress()
            n_left -= 1
    finally:
        completed.clear()


def _ask_for_workers(client: Client) -> Workers | None:
    """Ask the scheduler for all its workers. None means that it does not answer."""
    _check_open(client)
    if client.status != "running":  # It is trying to connect again.
        return None
    try:
        identity = client.sync(
            client.scheduler.identity, n_workers=-1, callback_timeout=_SECONDS_FOR_THE_SCHEDULER
        )
    except OSError:
        return None
    return identity["workers"]


def _check_open(client: Client) -> None:
    if client.status in ("closing", "closed"):
        raise RuntimeError(
            "The cluster's client was closed, or lost its scheduler, before the work was done."
        ) from None


@contextmanager
def _naming_a_closed_client(client: Client) -> Iterator[None]:
    """Replace the many errors that follow from a closed client by their cause."""
    try:
        yield
    except Exception:
        _check_open(client)
        raise


def _pickled_size(value: object) -> int:
    buffers: list[Any] = []  # Arrays are listed here instead of being copied.
    rest = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(memoryview(buffer).nbytes for buffer in buffers)
