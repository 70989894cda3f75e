"""Progress on standard error, for work that turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_DELAY = 2.0


@contextmanager
def progress_bar(total: int, unit: str, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds finished items. None wants a bar where someone can watch."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield lambda n_items: None
        return
    with tqdm(total=total, unit=unit, delay=0 if wanted else _DELAY, leave=bool(wanted)) as bar:
        yield bar.update
