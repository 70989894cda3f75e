"""Cut work into batches."""

from itertools import pairwise
from math import ceil

# Batches for each worker, so that the slowest does not hold up the end. Many workers need more.
_MIN_BATCHES_PER_WORKER = 4
_MAX_BATCHES_PER_WORKER = 12
_LONGEST_BATCH = 1.0  # Seconds: so that progress shows, and a lost worker loses little.


def split(n_items: int, max_size: int) -> list[range]:
    """Cut range(n_items) into the fewest even batches of up to `max_size` items, or of one."""
    n_pieces = ceil(n_items / max(max_size, 1))
    edges = (n_items * piece // max(n_pieces, 1) for piece in range(n_pieces + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


def batch_seconds(seconds: float, n_workers: int, overhead: float) -> float:
    """Choose how many of a job's `seconds` go in one task. Starting a task takes `overhead`."""
    n_batches = ceil(seconds / _LONGEST_BATCH)
    if n_workers > 1 and seconds > 4 * overhead:
        per_worker = min(max(n_workers, _MIN_BATCHES_PER_WORKER), _MAX_BATCHES_PER_WORKER)
        affordable = int(seconds / (50 * overhead))  # These spend 2% of the time on overhead.
        n_batches = max(n_batches, min(affordable, per_worker * n_workers))
        # Every worker gets equally many, unless overhead would then exceed half of the work.
        n_batches = ceil(n_batches / n_workers) * n_workers
        n_batches = min(n_batches, int(seconds / (2 * overhead)))
    return seconds / max(n_batches, 1)
