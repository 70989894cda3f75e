"""Dask's scheduler and worker, with the changes that rpdask's clusters need.

Dask has no public hooks for these, so check this file first after upgrading it.
"""

import faulthandler
import sys
import time
from collections.abc import Collection
from threading import Event, Thread
from typing import Any

import dask
from dask.typing import Key
from distributed import Scheduler, Worker
from distributed.comm import get_address_host
from distributed.worker_state_machine import (
    GatherDepNetworkFailureEvent,
    GatherDepSuccessEvent,
    StateMachineEvent,
)

from rpdask.execution.network import can_connect


class _WithoutHTTP:
    """Dask always opens an HTTP port, which TLS does not cover. Close it before it can serve."""

    def start_http_server(self: Any, *_: Any, **__: Any) -> None:
        super().start_http_server([], "127.0.0.1:0")  # type: ignore[misc]
        self.services.pop("dashboard").stop()


class PrivateScheduler(_WithoutHTTP, Scheduler):
    """A scheduler with no HTTP port."""


class PrivateWorker(_WithoutHTTP, Worker):
    """A worker with no HTTP port, which needs to reach no machine but the driver's."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._is_reachable: dict[str, bool] = {}  # By the address of the other worker.
        Thread(target=self._show_life, name="rpdask-life", daemon=True).start()

    async def gather_dep(
        self, worker: str, to_gather: Collection[Key], total_nbytes: int, *, stimulus_id: str
    ) -> StateMachineEvent:
        """Fetch data from another worker: directly if possible, else through the scheduler."""
        if worker not in self._is_reachable:
            is_here = get_address_host(worker) == get_address_host(self.address)
            self._is_reachable[worker] = is_here or await can_connect(worker)
        if self._is_reachable[worker]:
            event = await super().gather_dep(
                worker, to_gather, total_nbytes, stimulus_id=stimulus_id
            )
            self._is_reachable[worker] = not isinstance(event, GatherDepNetworkFailureEvent)
            return event

        about: dict[str, Any] = {"worker": worker, "total_nbytes": total_nbytes}
        about["stimulus_id"] = f"relay-{time.time()}"
        try:
            response = await self.scheduler.gather(keys=list(to_gather))
        except OSError:
            return GatherDepNetworkFailureEvent(**about)
        # Without data, the event has the worker ask the scheduler who holds them now.
        return GatherDepSuccessEvent(data=response.get("data", {}), **about)

    def _show_life(self) -> None:
        """Print while work holds up the heartbeat, so that the driver does not replace us."""
        interval = dask.config.get("rpdask.seconds-to-answer") / 6
        loop_ran = Event()
        while True:
            # This timer needs no GIL. It goes off only if a task keeps this thread from running.
            faulthandler.dump_traceback_later(2 * interval, repeat=True)
            loop_ran.clear()
            self.loop.add_callback(loop_ran.set)
            cpu_seconds = time.process_time()
            time.sleep(interval)
            has_worked = time.process_time() - cpu_seconds > interval / 100
            if has_worked and not loop_ran.is_set():
                print("The worker is too busy to answer.", file=sys.stderr, flush=True)
