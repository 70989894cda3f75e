"""The k-nearest-neighbour classifier: its errors on each candidate, and its votes."""

from typing import Any, NamedTuple

import numpy as np

from rpdask.kernels.jit import kernel, subroutine
from rpdask.kernels.lanes import count, first, full, load, store, width
from rpdask.kernels.neighbors import Workspace, elect, measure, workspace
from rpdask.kernels.ordering import arrange
from rpdask.kernels.pruning import Tree, empty_tree, gather_near, plant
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

    classes: Integers  # (n_scored,)
    labels: Floats  # (n_scored + padding,): the same, in the order in which rows are classified
    errors: Integers  # (n_ks,)
    doubts: Integers  # (n_ks,)
    votes: Votes  # (n_ks, n_scored + padding)


def assess(
    projected: Floats,
    layout: Layout,
    grid: Integers,
    precedence: Integers,
    by_tree: bool,
    limit: int = UNKNOWN,
) -> tuple[Tally, Integers]:
    """Count each candidate's errors at its best k, and give that k for each block's last one."""
    classes = labels_of(layout.scored)
    votes = empty_votes(len(grid), len(classes))
    errors, doubts = np.empty((2, len(grid)), np.int64)
    labels = np.resize(classes, votes.shape[1]).astype(projected.dtype)
    counts = _Count(classes, labels, errors, doubts, votes)
    tally, ks = empty_tally(projected, layout), np.empty(len(projected), np.int64)
    work = workspace(projected, len(layout.train) - 1, grid)
    n_queries = 0 if layout.leave_out else len(classes)
    tree = empty_tree(projected, layout.train, n_queries) if by_tree else None
    _assess(projected, layout, grid, precedence, tree, limit, work, counts, tally, ks)
    return tally, ks


def vote(
    projected: Floats,
    points: Floats,
    bounds: Integers,
    ks: Integers,
    precedence: Integers,
    by_tree: bool,
) -> Votes:
    """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own points."""
    n_blocks, _, n_rows = projected.shape
    votes = empty_votes(n_blocks, n_rows)
    work = workspace(points, len(bounds) - 1, ks.max(keepdims=True))
    tree = empty_tree(points, bounds, n_rows) if by_tree else None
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
            points = queries = projected[block, candidate]
            begin = layout.scored[0]
            if tree is not None:
                plant(points, tree)
                arrange(points, begin, tree.queries)
                ordered = tree.points if layout.leave_out else tree.queries
                queries, begin = ordered.rows, 0
                for i, row in enumerate(ordered.order):
                    counts.labels[i] = counts.classes[row]
            floor, ceiling = _count_errors(
                points, queries, begin, layout, grid, precedence[block], tree, limit, work, counts
            )
            tally.floors[block, candidate], tally.ceilings[block, candidate] = floor, ceiling
            limit = min(limit, ceiling)
        best = 0
        for i in range(len(grid)):
            best = i if counts.errors[i] < counts.errors[best] else best
        ks[block] = grid[best]
        for i in range(len(counts.classes)):
            row = i
            if tree is not None:
                row = (tree.points if layout.leave_out else tree.queries).order[i]
            tally.votes[block, row] = counts.votes[best, i]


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
        queries, k = projected[block], ks[block : block + 1]
        if tree is not None:
            plant(points[block], tree)
            arrange(queries, np.int64(0), tree.queries)
            queries = tree.queries.rows
        for start in range(0, n_rows, width(projected)):
            fill_tile(work.queries, queries, start, n_rows)
            live = first(projected, n_rows - start)
            _classify(
                points[block],
                bounds,
                start,
                np.bool_(False),
                k,
                precedence[block],
                tree,
                live,
                work,
            )
            if tree is None:
                store(votes, (block, start), load(work.winners, 0))
            if tree is not None:
                for lane in range(count(live)):
                    votes[block, tree.queries.order[start + lane]] = work.winners[0, lane]


@subroutine
def _count_errors(
    points: Floats,
    queries: Floats,
    begin: int,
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
    n_scored = len(counts.classes)
    floor = ceiling = UNKNOWN
    for start in range(0, n_scored, width(points)):
        fill_tile(work.queries, queries, begin + start, begin + n_scored)
        live = first(points, n_scored - start)
        _classify(points, layout.train, start, layout.leave_out, grid, precedence, tree, live, work)
        floor = ceiling = UNKNOWN
        for i in range(len(grid)):
            winner, counted = load(work.winners, i), live
            store(counts.votes, (i, start), winner)
            if is_rough(points):
                counted &= load(work.doubts, i) == 0
                counts.doubts[i] += count(live) - count(counted)
            counts.errors[i] += count(counted & (winner != load(counts.labels, start)))
            floor = min(floor, counts.errors[i])
            ceiling = min(ceiling, counts.errors[i] + counts.doubts[i])
        full_of_ties = counts.doubts[0] > 4 + start // 8  # Float64 will have to decide.
        if floor >= limit or full_of_ties:
            return floor, UNKNOWN
    return floor, ceiling


@subroutine
def _classify(
    points: Floats,
    bounds: Integers,
    tile: int,
    leave_out: bool,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    live: Any,
    work: Workspace,
) -> None:
    """Elect winners for the queries. With `leave_out`, they are the points from `tile` on."""
    if tree is None:
        measure(points, np.int64(0), bounds[-1], work.queries, work.distances)
        for lane in range(count(live) * leave_out):
            work.distances[tile + lane, lane] = np.inf
        elect(bounds, grid, precedence, full(points, np.inf), live, work)
    if tree is not None:
        horizon = gather_near(tile, leave_out, grid[-1], tree, live, work)
        elect(tree.bounds, grid, precedence, horizon, live, work)
