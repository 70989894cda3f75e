"""What the base learners' kernels share: the layout of rows, and the count of errors.

A candidate's projected rows have shape (n_components, n_rows), sorted by class, and are classified
a tile of lanes at a time. Each kernel runs in float64, where its counts are exact, and in float32,
where it is twice as fast and rows too close to call are counted apart as doubtful.
"""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import MAX_LANES, load_first, store

UNKNOWN = 2**62  # The ceiling of a candidate that was not scored to the end.


class ClassBounds(NamedTuple):
    """Where each class's rows lie: class g has those from bounds[g] to bounds[g + 1]."""

    train: Integers
    scored: Integers  # The same as `train`, unless validation rows follow the training rows.
    leave_out: bool

    @property
    def n_scored(self) -> int:
        return int(self.scored[-1] - self.scored[0])


class Tally(NamedTuple):
    """What scoring the candidates of some blocks yields."""

    floors: Integers  # (n_blocks, n_candidates): errors that are certain
    ceilings: Integers  # (n_blocks, n_candidates): those, plus the doubtful rows
    votes: Votes  # (n_blocks, n_scored + padding): of each block's last candidate


def labels_of(bounds: Integers) -> Integers:
    """Give the class of each row from bounds[0] to bounds[-1]."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def empty_votes(n_blocks: int, n_rows: int) -> Votes:
    """Make room for votes, and for the last tile to spill over."""
    return np.empty((n_blocks, n_rows + MAX_LANES), np.int16)


def empty_tally(projected: Floats, n_scored: int) -> Tally:
    """Make room to score candidates of shape (n_blocks, n_candidates, n_components, n_rows)."""
    floors = np.zeros(projected.shape[:2], np.int64)
    return Tally(floors, np.full_like(floors, UNKNOWN), empty_votes(len(projected), n_scored))


@subroutine
def fill_tile(tile: Floats, rows: Floats, start: int, stop: int) -> None:
    """Copy as many of rows[:, start:stop] as fit into the lanes of `tile`."""
    for j in range(len(tile)):
        store(tile, j, load_first(rows, (j, start), stop - start))


@subroutine
def is_rough(projected: Floats) -> bool:
    """Tell whether the rows are in float32."""
    return projected.itemsize == 4
