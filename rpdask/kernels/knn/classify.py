"""The k-nearest-neighbour classifier: its errors on each candidate, and its votes.

Numba compiles each kernel once with a tree and once without, and drops the other case's code.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import count, first, full, load, store, total, where, width
from rpdask.kernels.knn.neighbors import Workspace, elect, measure, workspace
from rpdask.kernels.knn.ordering import arrange
from rpdask.kernels.knn.pruning import Tree, empty_tree, gather_near, plant
from rpdask.kernels.scoring import (
    UNKNOWN,
    ClassBounds,
    Tally,
    empty_tally,
    empty_votes,
    fill_tile,
    is_rough,
    labels_of,
)


class Queries(NamedTuple):
    """The rows whose errors are counted. Without a tree, one may stand for all its copies."""

    begin: int  # The place of the first among a candidate's rows.
    classes: Integers  # (n_queries,)
    weights: Integers  # (n_queries,)
    own_points: Integers  # (n_queries,): what each leaves out. Empty if they leave nothing out.


class _Count(NamedTuple):
    """One candidate's results for each k, in the order in which the queries are classified."""

    labels: Floats  # (n_queries + padding,)
    weights: Floats  # (n_queries + padding,)
    errors: Integers  # (n_ks,)
    doubts: Integers  # (n_ks,)
    votes: Votes  # (n_ks, n_queries + padding)


def scored_rows(layout: ClassBounds) -> Queries:
    """Give each of the layout's scored rows as a query."""
    classes = labels_of(layout.scored)
    own_points = np.arange(len(classes) * layout.leave_out)
    return Queries(int(layout.scored[0]), classes, np.ones_like(classes), own_points)


def assess(
    projected: Floats,
    bounds: Integers,
    queries: Queries,
    grid: Integers,
    precedence: Integers,
    by_tree: bool,
    limit: int = UNKNOWN,
) -> tuple[Tally, Integers]:
    """Count each candidate's errors at its best k, and give that k for each block's last one."""
    n_queries = len(queries.classes)
    votes = empty_votes(len(grid), n_queries)
    labels, weights = np.zeros((2, votes.shape[1]), projected.dtype)
    labels[:n_queries], weights[:n_queries] = queries.classes, queries.weights
    counts = _Count(labels, weights, np.empty_like(grid), np.empty_like(grid), votes)
    tally, ks = empty_tally(projected, n_queries), np.empty(len(projected), np.int64)
    work = workspace(projected, len(bounds) - 1, grid)
    tree = empty_tree(projected, bounds, n_queries - len(queries.own_points)) if by_tree else None
    _assess(projected, bounds, queries, grid, precedence, tree, limit, work, counts, tally, ks)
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
    bounds: Integers,
    queries: Queries,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    first_limit: int,
    work: Workspace,
    counts: _Count,
    tally: Tally,
    ks: Integers,
) -> None:
    if tree is not None:
        ordered = tree.points if len(queries.own_points) else tree.queries
    for block in range(projected.shape[0]):
        limit = first_limit
        for candidate in range(projected.shape[1]):
            rows, begin = projected[block, candidate], queries.begin
            if tree is not None:
                plant(rows, tree)
                arrange(rows, begin, tree.queries)
                rows, begin = ordered.rows, 0
                for i, row in enumerate(ordered.order):
                    counts.labels[i] = queries.classes[row]
            floor, ceiling = _count_errors(
                rows, begin, bounds, queries, grid, precedence[block], tree, limit, work, counts
            )
            tally.floors[block, candidate], tally.ceilings[block, candidate] = floor, ceiling
            limit = min(limit, ceiling)
        best = 0
        for i in range(len(grid)):
            best = i if counts.errors[i] < counts.errors[best] else best
        ks[block] = grid[best]
        for i in range(len(queries.classes)):
            tally.votes[block, i if tree is None else ordered.order[i]] = counts.votes[best, i]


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
            _classify(points[block], bounds, start, k[:0], k, precedence[block], tree, live, work)
            if tree is None:
                store(votes, (block, start), load(work.winners, 0))
            else:
                for lane in range(count(live)):
                    votes[block, tree.queries.order[start + lane]] = work.winners[0, lane]


@subroutine
def _count_errors(
    rows: Floats,
    begin: int,
    bounds: Integers,
    queries: Queries,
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
    n_queries = len(queries.classes)
    floor = ceiling = UNKNOWN
    for start in range(0, n_queries, width(rows)):
        fill_tile(work.queries, rows, begin + start, begin + n_queries)
        live = first(rows, n_queries - start)
        own_points = queries.own_points[start : start + width(rows)]
        _classify(rows, bounds, start, own_points, grid, precedence, tree, live, work)
        floor = ceiling = UNKNOWN
        for i in range(len(grid)):
            winner, weights = load(work.winners, i), load(counts.weights, start)
            store(counts.votes, (i, start), winner)
            if is_rough(rows):
                certain = load(work.doubts, i) == 0
                counts.doubts[i] += int(total(where(certain, 0.0, weights)))
                weights = where(certain, weights, 0.0)
            counts.errors[i] += int(
                total(where(winner != load(counts.labels, start), weights, 0.0))
            )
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
    own_points: Integers,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    live: Any,
    work: Workspace,
) -> None:
    """Elect winners for the queries from place `tile` on, which leave out any `own_points`."""
    if tree is None:
        measure(points, np.int64(0), bounds[-1], work.queries, work.distances)
        for lane, point in enumerate(own_points):
            work.distances[point, lane] = np.inf
        elect(bounds, grid, precedence, full(points, np.inf), live, work)
    else:
        horizon = gather_near(tile, len(own_points) > 0, grid[-1], tree, live, work)
        elect(tree.bounds, grid, precedence, horizon, live, work)
