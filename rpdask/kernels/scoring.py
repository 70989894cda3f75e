"""What the base learners' kernels share: the layout of rows, and the count of errors.

A candidate's projected rows have shape (n_components, n_rows), sorted by class, and are classified
a tile of lanes at a time. Each kernel runs in float64, where its counts are exact, and in float32,
where it is twice as fast and rows too close to call are counted apart as doubtful.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.tiles import FIXED, MAX_LANES, Tiles, store

UNKNOWN = 2**62  # The upper bound of a candidate that was not scored to the end.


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

    lower_bounds: Integers  # (n_blocks, n_candidates): errors that are certain
    upper_bounds: Integers  # (n_blocks, n_candidates): those, plus the doubtful rows
    votes: Votes  # (n_blocks, n_scored + padding): of each block's last candidate


def labels_of(bounds: Integers) -> Integers:
    """Return the class of each row from bounds[0] to bounds[-1]."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


def empty_votes(n_blocks: int, n_rows: int) -> Votes:
    """Make room for votes, and for the last tile to spill over."""
    return np.empty((n_blocks, n_rows + MAX_LANES), np.int16)


def empty_tally(projected: Floats, n_scored: int) -> Tally:
    """Make room to score candidates of shape (n_blocks, n_candidates, n_components, n_rows)."""
    return Tally(
        lower_bounds=np.zeros(projected.shape[:2], np.int64),
        upper_bounds=np.full(projected.shape[:2], UNKNOWN, np.int64),
        votes=empty_votes(len(projected), n_scored),
    )


def tile_filler(tiles: Tiles) -> Callable[[Floats, Floats, int, int], None]:
    """Make `fill_tile` for one width of tile."""
    load, load_first, width = tiles.load, tiles.load_first, tiles.width

    @subroutine
    def fill_tile(tile: Floats, rows: Floats, start: int, stop: int) -> None:
        """Copy as many of rows[:, start:stop] as fit into the lanes of `tile`."""
        if stop - start >= width(rows):  # Only AVX-512 reads part of a tile as fast as a whole one.
            for j in range(len(tile)):
                store(tile, j, load(rows, (j, start)))
        else:
            for j in range(len(tile)):
                store(tile, j, load_first(rows, (j, start), stop - start))

    return fill_tile


fill_tile = tile_filler(FIXED)


@subroutine
def is_float32(projected: Floats) -> bool:
    """Tell whether the rows are in float32."""
    return projected.itemsize == 4
