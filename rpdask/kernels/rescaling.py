"""Rescale each feature: linearly, or by its quantiles."""

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import kernel, subroutine, vectorized_kernel
from rpdask.kernels.compiler.lanes import count
from rpdask.kernels.compiler.tiles import first, load_first, width

_FEATURES_AT_ONCE = 256  # Their knots stay in cache.


@vectorized_kernel
def scale_into(
    columns: Floats, top: int, left: int, cells: Floats, center: Floats, factor: Floats, most: float
) -> None:
    """Write (cells - center) * factor, clipped to `most`, into the columns' transpose."""
    for start in range(0, len(cells), 8):  # Eight rows fill a cache line of each column.
        for j in range(cells.shape[1]):
            column = columns[left + j, top:]
            shift, stretch = center[left + j], factor[left + j]
            for i in range(np.uint64(start), np.uint64(min(start + 8, len(cells)))):
                x = (cells[i, j] - shift) * stretch
                column[i] = most if x > most else -most if x < -most else x


def place(values: Floats, features: Integers, knots: Floats) -> Floats:
    """Return each value's place, from 0 to 1, among the sorted `knots[feature]`.

    `features` is repeated as often as the values need. A tie gets the middle of its run.
    """
    places = np.array(values, np.float64, order="C")
    _place(places.reshape(-1, max(len(features), 1)), features.astype(np.int64), knots)
    return places


@kernel
def _place(values: Floats, features: Integers, knots: Floats) -> None:
    for left in range(0, len(features), _FEATURES_AT_ONCE):
        for row in values:
            for j in range(left, min(left + _FEATURES_AT_ONCE, len(features))):
                row[j] = _place_one(row[j], knots[features[j]])


@subroutine
def _place_one(value: float, knots: Floats) -> float:
    last = len(knots) - 1
    below = reached = 0
    for k in range(0, len(knots), width(knots)):
        some = load_first(knots, k, len(knots) - k)
        in_use = first(knots, len(knots) - k)
        below += count(in_use & (some < value))
        reached += count(in_use & (some <= value))
    if reached > below:
        return (below + reached - 1) / (2 * last)
    if below == 0 or below > last:
        return 1.0 if below > 0 else 0.0
    return (below - (knots[below] - value) / (knots[below] - knots[below - 1])) / last
