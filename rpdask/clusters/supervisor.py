"""Keep a worker that answers in each slot, and know why when there is none."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from threading import Event, Thread

from distributed import Scheduler

from rpdask.clusters import launcher as launching
from rpdask.clusters.launcher import ClusterError, Launcher, with_remedy
from rpdask.clusters.security import Credentials
from rpdask.execution.progress import Reminder

logger = logging.getLogger("rpdask")

_TICK = 0.05
_LONGEST_COUNTED_TICK = 1.0  # A longer one means that the driver itself was held up.
_FAILURES_TO_GIVE_UP = 7  # With the pause doubling, about a minute of trying.
_LONGEST_PAUSE = 300
_SECONDS_TO_EXPLAIN_THE_START = 10
_PATIENCE_AT_THE_START = 5  # A prologue or a slow file system may take this many times longer.


@dataclass
class _Worker:
    name: str
    address: str | None = None  # It is known once the worker has connected.
    last_heartbeat: float | None = None
    log_size: int = 0
    silent_seconds: float = 0.0


@dataclass
class _Slot:
    worker: _Worker | None = None
    failures: int = 0  # In a row, of workers that never connected.
    cause: str = ""
    not_before: float = 0.0


class Supervisor:
    """Replaces each worker that ends or stops answering, for as long as the cluster is open."""

    def __init__(self, launcher: Launcher, scheduler: Scheduler, credentials: Credentials) -> None:
        self._launcher = launcher
        self._scheduler = scheduler
        self._credentials = credentials
        self._slots = [_Slot() for _ in range(launcher.n_slots)]
        self._serials = count()
        self._absences = ""
        self._ticked_at = time.monotonic()
        self._scheduler_ran = Event()
        self._closing = Event()
        self._thread: Thread | None = None

    def start(self, wanted: int, timeout: float, give_up: Callable[[str], None]) -> None:
        """Wait for `wanted` workers, then watch from a thread.

        That thread calls `give_up` with the cause whenever no worker can be started any more.
        """
        began = time.monotonic()
        reminder = Reminder(_SECONDS_TO_EXPLAIN_THE_START)
        while (arrived := len(self._scheduler.workers)) < wanted:
            self._tend(retry=False)
            failed = [slot for slot in self._slots if slot.failures]
            if len(self._slots) - len(failed) < wanted:
                raise ClusterError(f"The cluster did not start. {with_remedy(failed[0].cause)}")
            if time.monotonic() - began > timeout:
                raise ClusterError(
                    f"{arrived} of {len(self._slots)} workers arrived in {timeout:g} s. "
                    f"{self._absences}\nTo wait longer, raise timeout."
                )
            if reminder.due():
                logger.warning("Waiting for workers. %s", self._absences)
            time.sleep(_TICK)
        self._tend(retry=False)  # So that the last to arrive is known to have connected.
        for slot in self._slots:
            self._report(slot)
        self._thread = Thread(target=self._watch, args=[give_up], name="rpdask", daemon=True)
        self._thread.start()

    def explain_absences(self) -> str:
        """Say why a worker is missing, if one is. Any thread may ask."""
        return self._absences

    def close(self) -> None:
        """Stop watching, and stop the workers."""
        self._closing.set()
        if self._thread is not None:
            self._thread.join()
        self._launcher.close()

    def _watch(self, give_up: Callable[[str], None]) -> None:
        reminder = Reminder()
        while not self._closing.wait(4 * _TICK):
            self._tend(retry=True)
            if all(slot.failures >= _FAILURES_TO_GIVE_UP for slot in self._slots):
                give_up(f"No worker can be started any more. {with_remedy(self._slots[0].cause)}")
            if self._scheduler.workers:
                reminder.reset()
            elif seconds := reminder.due():
                logger.warning(
                    "The cluster has had no worker for %.0f s. %s", seconds, self._absences
                )

    def _tend(self, retry: bool) -> None:
        """Notice the workers that have come, ended or frozen, and fill the empty slots."""
        connected = {str(state.name): state for state in list(self._scheduler.workers.values())}
        ended = self._launcher.ended(connected)
        seconds = self._seconds_listened()
        for position, slot in enumerate(self._slots):
            if worker := slot.worker:
                heartbeat = None
                if state := connected.get(worker.name):
                    worker.address = state.address
                    heartbeat = state.last_seen
                    slot.failures = 0
                if worker.name in ended:
                    self._lose(slot, ended[worker.name], retry)
                elif self._is_frozen(worker, heartbeat, seconds):
                    self._launcher.stop(worker.name)
                    where = f"at {worker.address}" if worker.address else "that was starting"
                    cause = f"The worker {where} was silent for {worker.silent_seconds:.0f} s."
                    self._lose(slot, cause, retry)
            is_due = time.monotonic() >= slot.not_before and (retry or not slot.failures)
            if slot.worker is None and is_due and not self._closing.is_set():
                self._fill(position, retry)
        self._absences = self._describe_absences(set(connected))

    def _seconds_listened(self) -> float:
        """Measure the time since the last call in which a heartbeat could have been heard."""
        now = time.monotonic()
        seconds = min(now - self._ticked_at, _LONGEST_COUNTED_TICK)
        self._ticked_at = now
        if not self._scheduler_ran.is_set():
            seconds = 0.0
        self._scheduler_ran.clear()
        self._scheduler.loop.add_callback(self._scheduler_ran.set)
        return seconds

    def _is_frozen(self, worker: _Worker, heartbeat: float | None, seconds: float) -> bool:
        """Add to a worker's silence, which a heartbeat or a new line in its log ends."""
        worker.silent_seconds += seconds
        if heartbeat != worker.last_heartbeat or self._launcher.is_queued(worker.name):
            worker.last_heartbeat = heartbeat
            worker.silent_seconds = 0.0
        has_left = worker.address is not None and heartbeat is None
        # Logs may be on a shared file system, so they are read only after missed heartbeats.
        if worker.silent_seconds > launching.SECONDS_TO_ANSWER / 10 and not has_left:
            log_size = self._launcher.log_size(worker.name)
            if log_size != worker.log_size:
                worker.log_size = log_size
                worker.silent_seconds = 0.0
        patience = 1 if worker.address else _PATIENCE_AT_THE_START
        return worker.silent_seconds > patience * launching.SECONDS_TO_ANSWER

    def _fill(self, position: int, report: bool) -> None:
        slot = self._slots[position]
        slot.worker = _Worker(f"rpdask-{next(self._serials)}")
        address = self._scheduler.address
        try:
            self._launcher.start(position, slot.worker.name, address, self._credentials)
        except (ClusterError, OSError) as error:
            self._lose(slot, str(error), report)

    def _lose(self, slot: _Slot, cause: str, report: bool) -> None:
        address = slot.worker and slot.worker.address
        slot.worker = None
        slot.cause = cause
        if address:
            logger.warning("Replacing a worker. %s", cause.partition("\n")[0].rstrip(":"))
            # A frozen or cut-off worker closes no connection, so its tasks must be taken from it.
            remove = self._scheduler.remove_worker
            self._scheduler.loop.add_callback(remove, address, stimulus_id=f"lost-{time.time()}")
            return
        slot.not_before = time.monotonic() + min(2 ** min(slot.failures, 10), _LONGEST_PAUSE)
        slot.failures += 1
        if report:
            self._report(slot)

    def _describe_absences(self, connected: set[str]) -> str:
        for slot in self._slots:
            if slot.worker is not None and slot.worker.name not in connected:
                return with_remedy(self._launcher.waiting_for(slot.worker.name))
        return next((with_remedy(slot.cause) for slot in self._slots if slot.worker is None), "")

    def _report(self, slot: _Slot) -> None:
        if slot.failures == 1:
            logger.warning(
                "A worker did not start, and will be retried. %s", with_remedy(slot.cause)
            )
