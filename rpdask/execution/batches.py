"""Cut work into batches."""

from itertools import pairwise
from math import ceil

# Batches for each worker, so that the slowest does not hold up the end. Many workers need more.
_MIN_EACH, _MAX_EACH = 4, 12
_LONGEST_BATCH = 1.0  # Seconds: so that progress shows, and a lost worker loses little.


def split(n_items: int, most: int) -> list[range]:
    """Cut range(n_items) into the fewest even batches of at most `most` items, but at least one."""
    n_pieces = ceil(n_items / max(most, 1))
    edges = (n_items * piece // max(n_pieces, 1) for piece in range(n_pieces + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


def batch_seconds(seconds: float, n_workers: int, overhead: float) -> float:
    """Choose how much of a job goes in one task, which itself costs `overhead` seconds."""
    n_batches = ceil(seconds / _LONGEST_BATCH)
    if n_workers > 1 and seconds > 4 * overhead:
        worthwhile = int(seconds / (50 * overhead))
        each = min(max(n_workers, _MIN_EACH), _MAX_EACH)
        n_batches = max(n_batches, min(worthwhile, each * n_workers))
        n_batches = min(ceil(n_batches / n_workers) * n_workers, int(seconds / (2 * overhead)))
    return seconds / max(n_batches, 1)
