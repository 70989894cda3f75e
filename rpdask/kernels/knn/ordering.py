"""Order rows as a k-d tree would, so that every aligned run of 8, 16, 32... of them is compact."""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.tiles import MAX_LANES

LEAF_POINTS = 8


class Ordered(NamedTuple):
    """Rows in spatial order."""

    order: Integers  # (n_rows,): where each came from
    rows: Floats  # (n_components, n_rows + padding)
    keys: Floats  # (n_rows,), to sort by


def room_to_order(n_components: int, n_rows: int, dtype: Any) -> Ordered:
    """Make room for `arrange`."""
    rows = np.zeros((n_components, n_rows + MAX_LANES), dtype)
    return Ordered(np.empty(n_rows, np.int64), rows, np.empty(n_rows, dtype))


@subroutine
def arrange(rows: Floats, begin: int, ordered: Ordered) -> None:
    """Copy as many rows as fit, from `begin` on, halving each run along its widest axis."""
    order, keys = ordered.order, ordered.keys
    half = LEAF_POINTS
    for i in range(len(order)):
        order[i] = i
    while 2 * half < len(order):
        half *= 2
    while half >= LEAF_POINTS:
        for start in range(0, len(order) - half, 2 * half):
            run = order[start : start + 2 * half]
            axis = rows[_widest_axis(rows, begin, run), begin:]
            for i in range(len(run)):
                keys[i] = axis[np.uint64(run[i])]
            _select(keys, run, half)
        half //= 2
    for j in range(len(rows)):
        source, target = rows[j, begin:], ordered.rows[j]
        for i in range(len(order)):
            target[i] = source[np.uint64(order[i])]


@subroutine
def _widest_axis(rows: Floats, begin: int, run: Integers) -> int:
    axis = 0
    widest = 0.0
    step = 1 + len(run) // 24  # A sample of the rows is enough.
    for j in range(len(rows)):
        coordinates = rows[j, begin:]
        low = high = coordinates[np.uint64(run[0])]
        for i in range(step, len(run), step):
            x = coordinates[np.uint64(run[np.uint64(i)])]
            low = low if low < x else x
            high = high if high > x else x
        axis = j if high - low > widest else axis
        widest = max(widest, high - low)
    return axis


@subroutine
def _select(keys: Floats, run: Integers, rank: int) -> None:
    """Move the `rank` lowest keys, and their rows, to the front (Hoare's quickselect)."""
    low, high = 0, len(run)
    n_rounds = 0
    while low < rank < high:
        n_rounds += 1
        # Irregular places, so that no usual order of rows gives poor pivots every round.
        a = keys[low + ((high - low) * (n_rounds * 79 % 256) >> 8)]
        b, c = keys[rank], keys[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        middle = low + _partition(keys[low:high], run[low:high], pivot, False)
        if middle == low:  # The pivot is the lowest key, so split off its equals instead.
            low += _partition(keys[low:high], run[low:high], pivot, True)
        elif middle < rank:
            low = middle
        else:
            high = middle


@subroutine
def _partition(keys: Floats, run: Integers, pivot: float, equals_too: bool) -> int:
    n_low = np.uint64(0)
    for i in range(len(keys)):  # It has no branch to mispredict.
        key, row = keys[i], run[i]
        keys[i], run[i] = keys[n_low], run[n_low]
        keys[n_low], run[n_low] = key, row
        n_low += np.uint64(not pivot < key if equals_too else key < pivot)
    return np.int64(n_low)  # type: ignore[return-value]
