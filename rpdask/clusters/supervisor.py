"""Keep a worker in each slot, and know why when there is none."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import count
from threading import Event, Thread

from rpdask.clusters.launcher import ClusterError, Launcher, with_remedy
from rpdask.clusters.security import Credentials

logger = logging.getLogger("rpdask")

_TICK = 0.05
_FAILURES_TO_DESPAIR = 7  # With the pause doubling, about a minute of trying.
_LONGEST_PAUSE = 300
_SECONDS_TO_EXPLAIN = 10


@dataclass
class _Slot:
    worker: str | None = None
    has_connected: bool = False
    failures: int = 0  # In a row, of workers that never connected.
    cause: str = ""
    not_before: float = 0.0


class Supervisor:
    """Replaces each worker that ends, for as long as the cluster is open."""

    def __init__(
        self,
        launcher: Launcher,
        address: str,
        credentials: Credentials,
        connected: Callable[[], Collection[str]],
    ) -> None:
        self._launcher, self._connected = launcher, connected
        self._contact = address, credentials
        self._slots = [_Slot() for _ in range(launcher.n_slots)]
        self._serials, self._closing = count(), Event()
        self._thread: Thread | None = None

    def start(self, wanted: int, timeout: float, despair: Callable[[str], None]) -> None:
        """Wait for `wanted` workers, then watch from a thread that may call `despair(cause)`."""
        began, explained = time.monotonic(), False
        while (arrived := len(self._connected())) < wanted:
            self._tend(patient=False)
            failed = [slot for slot in self._slots if slot.failures]
            if len(self._slots) - len(failed) < wanted:
                raise ClusterError(f"The cluster did not start. {with_remedy(failed[0].cause)}")
            waited = time.monotonic() - began
            if waited > timeout:
                raise ClusterError(
                    f"{arrived} of {len(self._slots)} workers arrived in {timeout:g} s. "
                    f"{with_remedy(self._launcher.waiting_for())}\nTo wait longer, raise timeout."
                )
            if waited > _SECONDS_TO_EXPLAIN and not explained:
                logger.warning("Waiting for workers. %s", self._launcher.waiting_for().strip())
                explained = True
            time.sleep(_TICK)
        for slot in self._slots:
            self._report(slot)
        self._thread = Thread(target=self._watch, args=[despair], name="rpdask", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop watching, and stop the workers."""
        self._closing.set()
        if self._thread is not None:
            self._thread.join()
        self._launcher.close()

    def _watch(self, despair: Callable[[str], None]) -> None:
        while not self._closing.wait(4 * _TICK):
            self._tend(patient=True)
            if all(slot.failures >= _FAILURES_TO_DESPAIR for slot in self._slots):
                despair(f"No worker can be started any more. {with_remedy(self._slots[0].cause)}")

    def _tend(self, patient: bool) -> None:
        connected = set(self._connected())
        ended = self._launcher.ended(connected)
        for i, slot in enumerate(self._slots):
            if slot.worker in connected:
                slot.has_connected, slot.failures = True, 0
            if slot.worker in ended:
                self._lose(slot, ended[slot.worker], patient)
            due = time.monotonic() >= slot.not_before and (patient or not slot.failures)
            if slot.worker is None and due and not self._closing.is_set():
                slot.worker, slot.has_connected = f"rpdask-{next(self._serials)}", False
                try:
                    self._launcher.start(i, slot.worker, *self._contact)
                except (ClusterError, OSError) as error:
                    self._lose(slot, str(error), patient)

    def _lose(self, slot: _Slot, cause: str, report: bool) -> None:
        slot.worker, slot.cause = None, cause
        if slot.has_connected:
            logger.warning("Replacing a worker. %s", cause.partition("\n")[0].rstrip(":"))
            return
        slot.not_before = time.monotonic() + min(2 ** min(slot.failures, 10), _LONGEST_PAUSE)
        slot.failures += 1
        if report:
            self._report(slot)

    def _report(self, slot: _Slot) -> None:
        if slot.failures == 1:
            logger.warning(
                "A worker did not start, and will be retried. %s", with_remedy(slot.cause)
            )
