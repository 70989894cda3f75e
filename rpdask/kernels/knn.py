"""The k-nearest-neighbour classifier: its errors on each candidate, and its votes."""

from typing import Any, NamedTuple

import numpy as np

from rpdask.kernels.jit import kernel, subroutine
from rpdask.kernels.lanes import count, first, load, store, width
from rpdask.kernels.neighbors import Workspace, elect, measure, workspace
from rpdask.kernels.pruning import Tree, gather_near
from rpdask.kernels.scoring import (
    UNKNOWN,
    Floats,
    Integers,
    Layout,
    Tally,
    Votes,
    empty_tally,
    empty_votes,
    fill_tile,
    is_rough,
    labels_of,
)


class _Count(NamedTuple):
    """One candidate's results for each k."""

    labels: Floats  # (n_rows + padding,): each scored row's class
    errors: Integers  # (n_ks,)
    doubts: Integers  # (n_ks,)
    votes: Votes  # (n_ks, n_scored + padding)


def assess(
    projected: Floats,
    layout: Layout,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None = None,
    limit: int = UNKNOWN,
) -> tuple[Tally, Integers]:
    """Count each candidate's errors at its best k, and give that k for each block's last one.

    A `tree`, which speeds up a search among many points, serves one candidate only.
    """
    labels = labels_of(layout.scored).astype(projected.dtype)
    votes = empty_votes(len(grid), len(labels))
    errors, doubts = np.empty((2, len(grid)), np.int64)
    counts = _Count(np.resize(labels, votes.shape[1]), errors, doubts, votes)
    tally, ks = empty_tally(projected, layout), np.empty(len(projected), np.int64)
    work = workspace(projected, len(layout.train) - 1, grid)
    _assess(projected, layout, grid, precedence, tree, limit, work, counts, tally, ks)
    return tally, ks


def vote(
    projected: Floats,
    points: Floats,
    bounds: Integers,
    ks: Integers,
    precedence: Integers,
    tree: Tree | None = None,
) -> Votes:
    """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own points."""
    n_blocks, _, n_rows = projected.shape
    votes = empty_votes(n_blocks, n_rows)
    work = workspace(points, len(bounds) - 1, ks.max(keepdims=True))
    _vote(projected, points, bounds, ks, precedence, tree, work, votes)
    return votes[:, :n_rows]


@kernel
def _assess(
    projected: Floats,
    layout: Layout,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    first_limit: int,
    work: Workspace,
    counts: _Count,
    tally: Tally,
    ks: Integers,
) -> None:
    for block in range(projected.shape[0]):
        limit = first_limit
        for candidate in range(projected.shape[1]):
            rows = projected[block, candidate]
            floor, ceiling = _count_errors(
                rows, layout, grid, precedence[block], tree, limit, work, counts
            )
            tally.floors[block, candidate], tally.ceilings[block, candidate] = floor, ceiling
            limit = min(limit, ceiling)
        best = 0
        for i in range(len(grid)):
            best = i if counts.errors[i] < counts.errors[best] else best
        ks[block] = grid[best]
        for row in range(counts.votes.shape[1]):
            tally.votes[block, row] = counts.votes[best, row]


@kernel
def _vote(
    projected: Floats,
    points: Floats,
    bounds: Integers,
    ks: Integers,
    precedence: Integers,
    tree: Tree | None,
    work: Workspace,
    votes: Votes,
) -> None:
    n_blocks, _, n_rows = projected.shape
    for block in range(n_blocks):
        for start in range(0, n_rows, width(projected)):
            fill_tile(work.queries, projected[block], start, n_rows)
            live, k = first(projected, n_rows - start), ks[block : block + 1]
            _classify(points[block], bounds, np.int64(-1), k, precedence[block], tree, live, work)
            store(votes, (block, start), load(work.winners, 0))


@subroutine
def _count_errors(
    rows: Floats,
    layout: Layout,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    limit: int,
    work: Workspace,
    counts: _Count,
) -> tuple[int, int]:
    """Bound the errors from below and above, stopping once `limit` of them are certain."""
    for i in range(len(grid)):
        counts.errors[i] = counts.doubts[i] = 0
    begin, end = layout.scored[0], layout.scored[-1]
    floor = ceiling = UNKNOWN
    for start in range(begin, end, width(rows)):
        fill_tile(work.queries, rows, start, end)
        live, left_out = first(rows, end - start), start if layout.leave_out else -1
        _classify(rows, layout.train, left_out, grid, precedence, tree, live, work)
        floor = ceiling = UNKNOWN
        for i in range(len(grid)):
            winner, counted = load(work.winners, i), live
            store(counts.votes, (i, start - begin), winner)
            if is_rough(rows):
                counted &= load(work.doubts, i) == 0
                counts.doubts[i] += count(live) - count(counted)
            counts.errors[i] += count(counted & (winner != load(counts.labels, start - begin)))
            floor = min(floor, counts.errors[i])
            ceiling = min(ceiling, counts.errors[i] + counts.doubts[i])
        full_of_ties = counts.doubts[0] > 4 + (start - begin) // 8  # Float64 will have to decide.
        if floor >= limit or full_of_ties:
            return floor, UNKNOWN
    return floor, ceiling


@subroutine
def _classify(
    points: Floats,
    bounds: Integers,
    left_out: int,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    live: Any,
    work: Workspace,
) -> None:
    """Elect winners for the queries. Unless negative, `left_out` is the first query's own point."""
    if tree is not None:
        left_out = gather_near(points, left_out, tree, live, work)
        points, bounds = tree.near, tree.near_bounds
    measure(points, bounds[-1], work)
    if left_out >= 0:
        for lane in range(count(live)):
            work.distances[left_out + lane, lane] = np.inf
    elect(bounds, grid, precedence, live, work)
