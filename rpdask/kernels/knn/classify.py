"""The k-nearest-neighbour classifier: its errors on each candidate, and its votes.

Numba compiles each kernel once with a tree and once without, and drops the other case's code.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import count, total, where
from rpdask.kernels.compiler.tiles import store
from rpdask.kernels.knn.neighbors import Workspace, choose_winners, measure, workspace
from rpdask.kernels.knn.ordering import arrange
from rpdask.kernels.knn.pruning import Tree, build_tree, empty_tree, gather_near
from rpdask.kernels.knn.tiles import fill_tile, first, full, load, width
from rpdask.kernels.scoring import (
    UNKNOWN,
    ClassBounds,
    Tally,
    empty_tally,
    empty_votes,
    is_float32,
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
    """Return each of the layout's scored rows as a query."""
    classes = labels_of(layout.scored)
    own_points = np.arange(len(classes) if layout.leave_out else 0)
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
    counts = _Count(
        labels=np.zeros(votes.shape[1], projected.dtype),
        weights=np.zeros(votes.shape[1], projected.dtype),
        errors=np.empty_like(grid),
        doubts=np.empty_like(grid),
        votes=votes,
    )
    counts.labels[:n_queries] = queries.classes
    counts.weights[:n_queries] = queries.weights
    tally = empty_tally(projected, n_queries)
    ks = np.empty(len(projected), np.int64)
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
            rows = projected[block, candidate]
            begin = queries.begin
            if tree is not None:
                build_tree(rows, tree)
                arrange(rows, begin, tree.queries)
                rows, begin = ordered.rows, 0
                for i, row in enumerate(ordered.order):
                    counts.labels[i] = queries.classes[row]
            lower, upper = _count_errors(
                rows, begin, bounds, queries, grid, precedence[block], tree, limit, work, counts
            )
            tally.lower_bounds[block, candidate] = lower
            tally.upper_bounds[block, candidate] = upper
            limit = min(limit, upper)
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
        queries = projected[block]
        k = ks[block : block + 1]
        if tree is not None:
            build_tree(points[block], tree)
            arrange(queries, np.int64(0), tree.queries)
            queries = tree.queries.rows
        for start in range(0, n_rows, width(projected)):
            fill_tile(work.queries, queries, start, n_rows)
            in_use = first(projected, n_rows - start)
            _classify(points[block], bounds, start, k[:0], k, precedence[block], tree, in_use, work)
            if tree is None:
                store(votes, (block, start), load(work.winners, 0))
            else:
                for lane in range(count(in_use)):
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
    lower = upper = UNKNOWN
    for start in range(0, n_queries, width(rows)):
        fill_tile(work.queries, rows, begin + start, begin + n_queries)
        in_use = first(rows, n_queries - start)
        own_points = queries.own_points[start : start + width(rows)]
        _classify(rows, bounds, start, own_points, grid, precedence, tree, in_use, work)
        lower = upper = UNKNOWN
        for i in range(len(grid)):
            winner = load(work.winners, i)
            weights = load(counts.weights, start)
            store(counts.votes, (i, start), winner)
            if is_float32(rows):
                certain = load(work.doubts, i) == 0
                counts.doubts[i] += int(total(where(certain, 0.0, weights)))
                weights = where(certain, weights, 0.0)
            wrong = winner != load(counts.labels, start)
            counts.errors[i] += int(total(where(wrong, weights, 0.0)))
            lower = min(lower, counts.errors[i])
            upper = min(upper, counts.errors[i] + counts.doubts[i])
        full_of_ties = counts.doubts[0] > 4 + start // 8  # Float64 will have to decide.
        if lower >= limit or full_of_ties:
            return lower, UNKNOWN
    return lower, upper


@subroutine
def _classify(
    points: Floats,
    bounds: Integers,
    tile: int,
    own_points: Integers,
    grid: Integers,
    precedence: Integers,
    tree: Tree | None,
    in_use: Any,
    work: Workspace,
) -> None:
    """Choose winners for the queries from place `tile` on, which leave out any `own_points`."""
    if tree is None:
        measure(points, np.int64(0), bounds[-1], work.queries, work.distances)
        for lane in range(len(own_points)):
            work.distances[own_points[lane], lane] = np.inf
        choose_winners(bounds, grid, precedence, full(points, np.inf), in_use, work)
    else:
        complete_radius = gather_near(tile, len(own_points) > 0, grid[-1], tree, in_use, work)
        choose_winners(tree.bounds, grid, precedence, complete_radius, in_use, work)
