"""Skip the points that are too far from a tile of queries to be among its neighbours.

Each class is ordered as a k-d tree would order it, then boxed into leaves and branches. A tile
takes a radius from its nearest branches, and then meets only the leaves that reach inside it.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rpdask.kernels.jit import kernel, subroutine
from rpdask.kernels.lanes import (
    MOST_LANES,
    count,
    full,
    load,
    load_first,
    maximum,
    minimum,
    repeat,
    store,
    where,
    width,
)
from rpdask.kernels.neighbors import Workspace, keep_nearest, lengths, measure, reach
from rpdask.kernels.scoring import Floats, Integers

_LEAF_POINTS = 16
_BRANCH_LEAVES = 16


class Tree(NamedTuple):
    """Boxes around runs of points, with memory for the points that one tile needs."""

    leaf_starts: Integers  # (n_leaves + 1,), in points
    branch_starts: Integers  # (n_branches + 1,), in leaves
    class_starts: Integers  # (n_classes + 1,), in branches
    leaves: Floats  # (2, n_components, n_leaves): the lowest and the highest coordinates
    branches: Floats  # (2, n_components, n_branches)
    near: Floats  # (n_components, n_points + padding)
    near_bounds: Integers  # (n_classes + 1,)


def spatial_order(points: Floats, bounds: Integers) -> Integers:
    """Permute each run of points between `bounds` so that near points stand together."""
    order = np.arange(points.shape[1])
    rough, keys = np.ascontiguousarray(points, np.float64), np.empty(len(order))
    for start, stop in pairwise(bounds):
        _split_repeatedly(rough, order[start:stop], keys)
    return order


def grow_tree(points: Floats, bounds: Integers) -> Tree:
    """Box up points that are in spatial order within each class."""
    leaf_starts, class_leaves = _cut(bounds, _LEAF_POINTS)
    branch_starts, class_starts = _cut(class_leaves, _BRANCH_LEAVES)
    leaves, branches = (
        np.array(
            [f.reduceat(points[:, : bounds[-1]], starts[:-1], 1) for f in (np.minimum, np.maximum)]
        )
        for starts in (leaf_starts, leaf_starts[branch_starts])
    )
    near = np.empty((len(points), bounds[-1] + MOST_LANES), points.dtype)
    return Tree(
        leaf_starts, branch_starts, class_starts, leaves, branches, near, np.zeros_like(bounds)
    )


def _cut(bounds: Integers, size: int) -> tuple[Integers, Integers]:
    """Cut each run into pieces. Give the pieces' bounds, and the runs' bounds among pieces."""
    pieces = [np.arange(start, stop, size) for start, stop in pairwise(bounds)]
    starts = np.concatenate([*pieces, bounds[-1:]])
    return starts, np.searchsorted(starts, bounds)


@kernel
def _split_repeatedly(points: Floats, order: Integers, keys: Floats) -> None:
    half = _LEAF_POINTS
    while 2 * half < len(order):
        half *= 2
    while half >= _LEAF_POINTS:
        for start in range(0, len(order) - half, 2 * half):
            cell, axis, widest = order[start : start + 2 * half], 0, 0.0
            for j in range(len(points)):
                low, high = np.inf, -np.inf
                for point in cell[:: 1 + len(cell) // 32]:
                    low, high = min(low, points[j, point]), max(high, points[j, point])
                if high - low > widest:
                    axis, widest = j, high - low
            for i, point in enumerate(cell):
                keys[i] = points[axis, point]
            _select(keys, cell, half)
        half //= 2


@subroutine
def _select(keys: Floats, cell: Integers, rank: int) -> None:
    """Move the `rank` lowest keys, and their points, to the front (Hoare's quickselect)."""
    low, high = 0, len(cell) - 1
    while low < high:
        pivot, i, j = keys[rank], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j], cell[i], cell[j] = keys[j], keys[i], cell[j], cell[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high


@subroutine
def gather_near(points: Floats, left_out: int, tree: Tree, live: Any, work: Workspace) -> int:
    """Copy to `tree.near` every point that could vote. Give the new place of point `left_out`."""
    radius = full(points, np.inf)
    for branch in range(len(tree.branch_starts) - 1):
        radius = minimum(_to_box(work.queries, tree.branches, branch), radius)
    _gather(points, left_out, tree, where(live, radius, -1.0), where(live, np.inf, -1.0), work)
    measure(tree.near, tree.near_bounds[-1], work)
    keep_nearest(work.distances[: tree.near_bounds[-1]], work.radii, work.spill)
    radius = reach(load(work.radii, len(work.radii) - 1), lengths(work.queries), points)
    radius = where(live, radius, -1.0)
    return _gather(points, left_out, tree, radius, radius, work)


@subroutine
def _gather(
    points: Floats, left_out: int, tree: Tree, branch_radius: Any, leaf_radius: Any, work: Workspace
) -> int:
    n_near, moved_to = 0, -1
    for g in range(len(tree.class_starts) - 1):
        for branch in range(tree.class_starts[g], tree.class_starts[g + 1]):
            if count(_to_box(work.queries, tree.branches, branch) <= branch_radius) == 0:
                continue
            for leaf in range(tree.branch_starts[branch], tree.branch_starts[branch + 1]):
                if count(_to_box(work.queries, tree.leaves, leaf) <= leaf_radius) == 0:
                    continue
                start, stop = tree.leaf_starts[leaf], tree.leaf_starts[leaf + 1]
                if start <= left_out < stop:
                    moved_to = n_near + left_out - start
                for j in range(len(points)):
                    for i in range(start, stop, width(points)):
                        coordinates = load_first(points, (j, i), stop - i)
                        store(tree.near, (j, n_near + i - start), coordinates)
                n_near += stop - start
        tree.near_bounds[g + 1] = n_near
    return moved_to


@subroutine
def _to_box(queries: Floats, boxes: Floats, box: int) -> Any:
    distance = full(queries, 0.0)
    for j in range(len(queries)):
        query = load(queries, j)
        gap = query - minimum(
            maximum(query, repeat(boxes, (0, j, box))), repeat(boxes, (1, j, box))
        )
        distance += gap * gap
    return distance
