"""Cut work into batches."""

from itertools import pairwise
from math import ceil

_BATCHES_PER_WORKER = 4  # So that one slow worker does not hold up the end.
_LONGEST_BATCH = 1.0  # Seconds: so that progress shows, and a lost worker loses little.


def split(n_items: int, most: int) -> list[range]:
    """Cut range(n_items) into the fewest even pieces of at most `most` items, or of one."""
    n_pieces = ceil(n_items / max(most, 1))
    edges = (n_items * piece // n_pieces for piece in range(n_pieces + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


def batch_size(n_items: int, seconds_each: float, n_workers: int, overhead: float) -> int:
    """Choose how many items share a task, which itself costs `overhead` seconds."""
    seconds = n_items * seconds_each
    n_batches = ceil(seconds / _LONGEST_BATCH)
    if n_workers > 1 and seconds > 4 * overhead:
        worthwhile = int(seconds / (40 * overhead))
        n_batches = max(n_batches, min(worthwhile, _BATCHES_PER_WORKER * n_workers))
        n_batches = min(ceil(n_batches / n_workers) * n_workers, int(seconds / (2 * overhead)))
    return ceil(n_items / max(n_batches, 1))
