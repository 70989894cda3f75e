"""Progress on standard error, for work that turns out to be long."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_DELAY = 2.0
_SECONDS_BETWEEN_LINES = 30.0
_SECONDS_TO_FIRST_REMINDER = 60.0
_MAX_SECONDS_BETWEEN_REMINDERS = 900.0


@contextmanager
def progress_bar(total: int, unit: str, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds finished items.

    A terminal or notebook gets a bar, and a log plain lines. None wants only a SLURM job's log.
    """
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if wanted is None:
        wanted = watched or "SLURM_JOB_ID" in os.environ
    if not wanted:
        yield lambda n_items: None
    elif watched:
        with tqdm(total=total, unit=unit, delay=_DELAY, leave=False, smoothing=0.05) as bar:
            yield bar.update
    else:
        yield _Lines(total, unit).advance


class Reminder:
    """Says when a wait needs explaining: after a minute, and then less and less often."""

    def __init__(self, first: float | None = None) -> None:
        self._first = first
        self.reset()

    def reset(self) -> None:
        """Begin a new wait."""
        self._began = time.monotonic()
        self._due_after = self._first or _SECONDS_TO_FIRST_REMINDER

    def due(self) -> float | None:
        """Return the seconds waited if a reminder is due, and otherwise None."""
        waited = time.monotonic() - self._began
        if waited < self._due_after:
            return None
        self._due_after = waited + min(waited, _MAX_SECONDS_BETWEEN_REMINDERS)
        return waited


class _Lines:
    def __init__(self, total: int, unit: str) -> None:
        self._total = total
        self._unit = unit
        self._done = 0
        self._began = time.monotonic()
        self._due = self._began + _DELAY

    def advance(self, n_items: int) -> None:
        self._done += n_items
        if (now := time.monotonic()) >= self._due:
            shape = f"{{n}} of {{total}} {self._unit}s done in {{elapsed}}, {{remaining}} to go"
            line = tqdm.format_meter(self._done, self._total, now - self._began, bar_format=shape)
            print(line, file=sys.stderr, flush=True)
            self._due = now + _SECONDS_BETWEEN_LINES
