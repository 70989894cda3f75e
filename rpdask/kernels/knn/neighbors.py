"""k-nearest-neighbour votes for a tile of queries, for every k of a grid at once.

Every point tied with the k-th distance votes. A tied vote goes to the class with the nearest
point, and if that ties too, to the class that comes first in the block's order of precedence.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import (
    count,
    farther,
    full,
    load,
    minimum,
    nearer,
    repeat,
    scratch,
    sqrt,
    store,
    where,
)
from rpdask.kernels.scoring import is_rough

_RUNGS = 6  # As many as fit in registers.
# Distances tie when they agree to this share of the coordinates' size, which is above rounding.
_TIE, _ROUGH_TIE = 1e-9, 3e-6
_UNDERFLOW = 1e-18  # In float32, the square of anything smaller loses digits.


class Workspace(NamedTuple):
    """Memory for one tile. All distances are squared."""

    queries: Floats  # (n_components, lanes)
    distances: Floats  # (n_points, lanes)
    spill: Floats  # (n_points, lanes)
    shortlist: Floats  # (n_classes * depth, lanes): each class's nearest, in order
    radii: Floats  # (largest k + 1, lanes): the nearest of any class, in order
    reaches: Floats  # (n_classes, lanes): up to where a distance ties with a class's nearest
    winners: Floats  # (n_ks, lanes)
    doubts: Floats  # (n_ks, lanes): 1 where float32 cannot tell the winner
    short_bounds: Integers  # (n_classes + 1,)
    near_bounds: Integers  # (n_classes + 1,)


def workspace(points: Floats, n_classes: int, grid: Integers) -> Workspace:
    """Make room to search among points of shape (..., n_components, n_points)."""
    (d, n_points), largest_k = points.shape[-2:], int(grid.max())
    # A class that has more than half of the k nearest wins, so no class needs a longer list.
    depth = largest_k // 2 + 1
    lengths = (d, n_points, max(n_points, n_classes * depth), n_classes * depth, largest_k + 1)
    tiles = (
        scratch(length + _RUNGS, dtype=points.dtype)[:length]  # Writes run over the end.
        for length in (*lengths, n_classes, len(grid), len(grid))
    )
    return Workspace._make((*tiles, np.arange(n_classes + 1) * depth, np.zeros(n_classes + 1, int)))


@subroutine
def measure(points: Floats, start: int, stop: int, queries: Floats, distances: Floats) -> None:
    """Find the distances from the queries to points[:, start:stop]."""
    for i in range(start, stop - 7, 8):
        for offset, distance in enumerate(measure_eight(points, i, queries)):
            store(distances, i - start + offset, distance)
    for i in range(stop - (stop - start) % 8, stop):
        distance = full(queries, 0.0)
        for j in range(len(queries)):
            distance += _square(load(queries, j) - repeat(points, (j, i)))
        store(distances, i - start, distance)


@subroutine
def measure_eight(points: Floats, i: int, queries: Floats) -> Any:
    """Give the distances to the points from `i` on. Eight sums at once hide each one's latency."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full(queries, 0.0)
    for j in range(len(queries)):
        query, x = load(queries, j), points[j]
        s0, s1 = s0 + _square(query - repeat(x, i)), s1 + _square(query - repeat(x, i + 1))
        s2, s3 = s2 + _square(query - repeat(x, i + 2)), s3 + _square(query - repeat(x, i + 3))
        s4, s5 = s4 + _square(query - repeat(x, i + 4)), s5 + _square(query - repeat(x, i + 5))
        s6, s7 = s6 + _square(query - repeat(x, i + 6)), s7 + _square(query - repeat(x, i + 7))
    return s0, s1, s2, s3, s4, s5, s6, s7


@subroutine
def _square(x: Any) -> Any:
    return x * x


@subroutine
def keep_nearest(distances: Floats, nearest: Floats, spill: Floats) -> None:
    """Fill `nearest` with each lane's smallest distances, in order.

    Four distances at a time are sorted, and merged into a ladder of rungs, without a branch. What
    falls off its end is sorted by the next pass.
    """
    n_whole = len(distances) // 4 * 4
    for start in range(0, len(nearest), _RUNGS):
        source, more = distances if start == 0 else spill, start + _RUNGS < len(nearest)
        r0 = r1 = r2 = r3 = r4 = r5 = full(distances, np.inf)
        for i in range(0, n_whole, 4):
            (a, b), (c, d) = (
                _in_order(load(source, i), load(source, i + 1)),
                _in_order(load(source, i + 2), load(source, i + 3)),
            )
            (a, c), (b, d) = _in_order(a, c), _in_order(b, d)
            b, c = _in_order(b, c)
            if more:
                for offset, (rung, x) in enumerate(((r2, d), (r3, c), (r4, b), (r5, a))):
                    store(spill, i + offset, farther(rung, x))
            # These six rise and then fall, which Batcher's bitonic merge sorts.
            (r0, r4), (r1, r5) = _in_order(r0, nearer(r4, b)), _in_order(r1, nearer(r5, a))
            (r2, r4), (r3, r5) = _in_order(nearer(r2, d), r4), _in_order(nearer(r3, c), r5)
            (r0, r1), (r2, r3), (r4, r5) = _in_order(r0, r1), _in_order(r2, r3), _in_order(r4, r5)
        for i in range(n_whole, len(distances)):
            r0, x = _in_order(r0, load(source, i))
            r1, x = _in_order(r1, x)
            r2, x = _in_order(r2, x)
            r3, x = _in_order(r3, x)
            r4, x = _in_order(r4, x)
            r5, x = _in_order(r5, x)
            store(spill, i, x)
        for offset, rung in enumerate((r0, r1, r2, r3, r4, r5)):
            store(nearest, start + offset, rung)


@subroutine
def _in_order(x: Any, y: Any) -> Any:
    return nearer(x, y), farther(x, y)


@subroutine
def reach(distance: Any, size: Any, queries: Floats) -> Any:
    """Give the largest distance that ties with `distance`, for queries of length `size`."""
    radius = sqrt(distance)
    if is_rough(queries):
        radius += _ROUGH_TIE * (radius + size) + _UNDERFLOW
    else:
        radius += _TIE * (radius + size)
    return radius * radius


@subroutine
def lengths(queries: Floats) -> Any:
    """Give the Euclidean length of each query."""
    squares = full(queries, 0.0)
    for j in range(len(queries)):
        squares += load(queries, j) * load(queries, j)
    return sqrt(squares)


@subroutine
def elect(
    bounds: Integers, grid: Integers, precedence: Integers, horizon: Any, live: Any, work: Workspace
) -> None:
    """Turn the distances, which are complete up to `horizon`, into winners in the `live` lanes."""
    size, depth = lengths(work.queries), work.short_bounds[1]
    for g in range(len(precedence)):
        nearest = work.shortlist[g * depth : (g + 1) * depth]
        keep_nearest(work.distances[bounds[g] : bounds[g + 1]], nearest, work.spill)
        store(work.reaches, g, reach(load(nearest, 0), size, work.queries))

    voters, voter_bounds = work.shortlist, work.short_bounds
    for on_shortlist in (True, False):
        keep_nearest(voters, work.radii, work.spill)
        n_tied, widest = 0, full(voters, 0.0)
        for i, k in enumerate(grid):
            radius = minimum(reach(load(work.radii, k - 1), size, voters), horizon)
            tied = load(work.radii, k) <= radius
            winner, doubt = _poll(voters, voter_bounds, radius, precedence, work)
            store(work.winners, i, winner)
            store(work.doubts, i, where(tied, 1.0, doubt))
            n_tied, widest = n_tied + count(tied & live), farther(widest, radius)
        if is_rough(voters) or n_tied == 0 or not on_shortlist:
            return
        # Ties can reach past the shortlist, so poll everything that is near enough.
        _drop_far(bounds, where(live, widest, -1.0), work)
        voters, voter_bounds = work.distances[: work.near_bounds[-1]], work.near_bounds


@subroutine
def _poll(
    voters: Floats, bounds: Integers, radius: Any, precedence: Integers, work: Workspace
) -> Any:
    """Give the class with most voters within `radius`, and 1 where only precedence decides."""
    winner = doubt = nearest = nearest_reach = full(voters, 0.0)
    most = full(voters, -1.0)
    for g in precedence:
        votes = full(voters, 0.0)
        for i in range(bounds[g], bounds[g + 1]):
            votes += where(load(voters, i) <= radius, 1.0, 0.0)
        own, own_reach = load(work.shortlist, work.short_bounds[g]), load(work.reaches, g)
        wins = (most < votes) | ((votes == most) & (own_reach < nearest))
        doubt = where(wins, 0.0, where((votes == most) & (own <= nearest_reach), 1.0, doubt))
        winner, most = where(wins, g, winner), where(wins, votes, most)
        nearest, nearest_reach = where(wins, own, nearest), where(wins, own_reach, nearest_reach)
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
