"""k-nearest-neighbour votes for a tile of queries, for every k of a grid at once.

Every point tied with the k-th distance votes. A tied vote goes to the class with the nearest
point, and if that ties too, to the class that comes first in the block's order of precedence.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import count, farther, minimum, nearer, sqrt, where
from rpdask.kernels.compiler.tiles import store
from rpdask.kernels.knn.tiles import (
    N_ACCUMULATORS,
    accumulators,
    add_squared_gaps,
    full,
    load,
    repeat,
    scratch,
    store_each,
)
from rpdask.kernels.scoring import is_float32

_PER_PASS = 6  # The nearest distances that one pass keeps, which is as many as fit in registers.
# Distances tie when they agree to this share of the coordinates' size, which is above rounding.
_TIE = 1e-9
_FLOAT32_TIE = 3e-6
_UNDERFLOW = 1e-18  # In float32, the square of anything smaller loses digits.


class Workspace(NamedTuple):
    """Memory for one tile. All distances are squared."""

    queries: Floats  # (n_components, lanes)
    distances: Floats  # (n_points, lanes)
    leftovers: Floats  # (n_points, lanes): what one pass of sorting leaves to the next
    shortlist: Floats  # (n_classes * depth, lanes): each class's nearest, in order
    radii: Floats  # (largest k + 1, lanes): the nearest of any class, in order
    tie_limits: Floats  # (n_classes, lanes): up to where a distance ties with a class's nearest
    winners: Floats  # (n_ks, lanes)
    doubts: Floats  # (n_ks, lanes): 1 where float32 cannot tell the winner
    short_bounds: Integers  # (n_classes + 1,): where each class lies in the shortlist
    near_bounds: Integers  # (n_classes + 1,): the same in the distances that `_drop_far` keeps


def workspace(points: Floats, n_classes: int, grid: Integers) -> Workspace:
    """Make room to search among points of shape (..., n_components, n_points)."""
    n_components, n_points = points.shape[-2:]
    largest_k = int(grid.max())
    # A class that has more than half of the k nearest wins, so no class needs a longer list.
    depth = largest_k // 2 + 1

    def tiles(length: int) -> Floats:
        # `keep_nearest` always writes a whole pass, which may run over the end.
        return scratch(length + _PER_PASS, dtype=points.dtype)[:length]

    return Workspace(
        queries=tiles(n_components),
        distances=tiles(n_points),
        leftovers=tiles(max(n_points, n_classes * depth)),
        shortlist=tiles(n_classes * depth),
        radii=tiles(largest_k + 1),
        tie_limits=tiles(n_classes),
        winners=tiles(len(grid)),
        doubts=tiles(len(grid)),
        short_bounds=np.arange(n_classes + 1) * depth,
        near_bounds=np.zeros(n_classes + 1, np.int64),
    )


@subroutine
def measure(points: Floats, start: int, stop: int, queries: Floats, distances: Floats) -> None:
    """Find the distances from the queries to points[:, start:stop]."""
    rest = stop - (stop - start) % N_ACCUMULATORS
    for i in range(start, rest, N_ACCUMULATORS):
        store_each(distances, i - start, measure_several(points, i, queries))
    for i in range(rest, stop):
        distance = full(queries, 0.0)
        for j in range(len(queries)):
            gap = load(queries, j) - repeat(points, (j, i))
            distance += gap * gap
        store(distances, i - start, distance)


@subroutine
def measure_several(points: Floats, i: int, queries: Floats) -> Any:
    """Return the distances to `N_ACCUMULATORS` points. Summed together, they hide their latency."""
    sums = accumulators(full(queries, 0.0))
    for j in range(len(queries)):
        sums = add_squared_gaps(points, (j, i), load(queries, j), sums)
    return sums


@subroutine
def keep_nearest(distances: Floats, nearest: Floats, leftovers: Floats) -> None:
    """Fill `nearest` with each lane's smallest distances, in order.

    A pass keeps a sorted list, r0 to r5, in registers. It sorts four distances at a time, a to d,
    and merges them in with a sorting network, which has no branch. The next pass sorts the
    distances that this one left over.
    """
    n_whole = len(distances) // 4 * 4
    for start in range(0, len(nearest), _PER_PASS):
        source = distances if start == 0 else leftovers
        another_pass_follows = start + _PER_PASS < len(nearest)
        r0 = r1 = r2 = r3 = r4 = r5 = full(distances, np.inf)
        for i in range(0, n_whole, 4):
            a, b = _in_order(load(source, i), load(source, i + 1))
            c, d = _in_order(load(source, i + 2), load(source, i + 3))
            a, c = _in_order(a, c)
            b, d = _in_order(b, d)
            b, c = _in_order(b, c)
            if another_pass_follows:
                dropped = farther(r2, d), farther(r3, c), farther(r4, b), farther(r5, a)
                store_each(leftovers, i, dropped)
            # The six that stay rise and then fall, which Batcher's bitonic merge sorts.
            r0, r4 = _in_order(r0, nearer(r4, b))
            r1, r5 = _in_order(r1, nearer(r5, a))
            r2, r4 = _in_order(nearer(r2, d), r4)
            r3, r5 = _in_order(nearer(r3, c), r5)
            r0, r1 = _in_order(r0, r1)
            r2, r3 = _in_order(r2, r3)
            r4, r5 = _in_order(r4, r5)
        for i in range(n_whole, len(distances)):
            r0, x = _in_order(r0, load(source, i))
            r1, x = _in_order(r1, x)
            r2, x = _in_order(r2, x)
            r3, x = _in_order(r3, x)
            r4, x = _in_order(r4, x)
            r5, x = _in_order(r5, x)
            store(leftovers, i, x)
        store_each(nearest, start, (r0, r1, r2, r3, r4, r5))


@subroutine
def _in_order(x: Any, y: Any) -> Any:
    return nearer(x, y), farther(x, y)


@subroutine
def tie_limit(distance: Any, size: Any, queries: Floats) -> Any:
    """Return the largest distance that ties with `distance`, for queries of length `size`."""
    radius = sqrt(distance)
    if is_float32(queries):
        radius += _FLOAT32_TIE * (radius + size) + _UNDERFLOW
    else:
        radius += _TIE * (radius + size)
    return radius * radius


@subroutine
def lengths(queries: Floats) -> Any:
    """Return the Euclidean length of each query."""
    squares = full(queries, 0.0)
    for j in range(len(queries)):
        squares += load(queries, j) * load(queries, j)
    return sqrt(squares)


@subroutine
def choose_winners(
    bounds: Integers,
    grid: Integers,
    precedence: Integers,
    complete_radius: Any,
    in_use: Any,
    work: Workspace,
) -> None:
    """Turn the distances into winners. Points beyond `complete_radius` may be absent."""
    size = lengths(work.queries)
    depth = work.short_bounds[1]
    for g in range(len(precedence)):
        nearest = work.shortlist[g * depth : (g + 1) * depth]
        keep_nearest(work.distances[bounds[g] : bounds[g + 1]], nearest, work.leftovers)
        store(work.tie_limits, g, tie_limit(load(nearest, 0), size, work.queries))

    voters, voter_bounds = work.shortlist, work.short_bounds
    for on_shortlist in (True, False):
        keep_nearest(voters, work.radii, work.leftovers)
        n_tied = 0
        widest = full(voters, 0.0)
        for i in range(len(grid)):
            k = grid[i]
            radius = minimum(tie_limit(load(work.radii, k - 1), size, voters), complete_radius)
            tied = load(work.radii, k) <= radius
            winner, doubt = _count_votes(voters, voter_bounds, radius, precedence, work)
            store(work.winners, i, winner)
            store(work.doubts, i, where(tied, 1.0, doubt))
            n_tied += count(tied & in_use)
            widest = farther(widest, radius)
        if is_float32(voters) or n_tied == 0 or not on_shortlist:
            return
        # Ties can reach past the shortlist, so count every point that is near enough.
        _drop_far(bounds, where(in_use, widest, -1.0), work)
        voters, voter_bounds = work.distances[: work.near_bounds[-1]], work.near_bounds


@subroutine
def _count_votes(
    voters: Floats, bounds: Integers, radius: Any, precedence: Integers, work: Workspace
) -> Any:
    """Return the class with most voters within `radius`, and 1 where only precedence decides."""
    winner = doubt = nearest = nearest_limit = full(voters, 0.0)
    most = full(voters, -1.0)
    for g in precedence:
        votes = full(voters, 0.0)
        for i in range(bounds[g], bounds[g + 1]):
            votes += where(load(voters, i) <= radius, 1.0, 0.0)
        own = load(work.shortlist, work.short_bounds[g])
        own_limit = load(work.tie_limits, g)
        wins = (most < votes) | ((votes == most) & (own_limit < nearest))
        doubt = where(wins, 0.0, where((votes == most) & (own <= nearest_limit), 1.0, doubt))
        winner = where(wins, g, winner)
        most = where(wins, votes, most)
        nearest = where(wins, own, nearest)
        nearest_limit = where(wins, own_limit, nearest_limit)
    return winner, doubt


@subroutine
def _drop_far(bounds: Integers, radius: Any, work: Workspace) -> None:
    """Pack the points that are within `radius` in some lane to the front of the distances."""
    n_kept = 0
    for g in range(len(bounds) - 1):
        for i in range(bounds[g], bounds[g + 1]):
            distance = load(work.distances, i)
            store(work.distances, n_kept, distance)
            n_kept += count(distance <= radius) > 0
        work.near_bounds[g + 1] = n_kept
