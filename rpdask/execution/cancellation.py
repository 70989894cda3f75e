"""Let tasks on threads notice that their caller has gone, since a thread cannot be killed."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

# Dask's thread pool hands the caller's context to each task.
_cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)


@contextmanager
def cancel_on_exit() -> Iterator[None]:
    """Cancel, on the way out, the tasks that were started inside and still run."""
    cancelled = Event()
    token = _cancelled.set(cancelled)
    try:
        yield
    finally:
        cancelled.set()
        _cancelled.reset(token)


def stop_if_cancelled() -> None:
    """End the running task if nobody waits for it. Long loops call this."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError
