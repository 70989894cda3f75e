"""Skip the points that are too far from a tile of queries to be among its neighbours.

Points and queries are both in spatial order, and runs of points are boxed, level upon level. A
tile takes a radius from one run nearby, and then visits only the boxes that reach inside it.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import count, maximum, minimum, total, where
from rpdask.kernels.compiler.tiles import store
from rpdask.kernels.knn.neighbors import (
    Workspace,
    keep_nearest,
    lengths,
    measure,
    measure_several,
    tie_limit,
)
from rpdask.kernels.knn.ordering import LEAF_POINTS, Ordered, arrange, room_to_order
from rpdask.kernels.knn.tiles import N_ACCUMULATORS, full, load, repeat, scratch
from rpdask.kernels.scoring import labels_of

_CHILDREN = 4
_HOME_LEVEL = 1  # A tile's first radius comes from a box on this level, which holds 32 points.
# Boxes within these shares of the squared radius are visited in turn, as the radius shrinks.
_STAGES = (0.1, 1.0)


class Tree(NamedTuple):
    """Boxes around runs of points, with memory for the points that one tile visits."""

    points: Ordered
    queries: Ordered  # Empty where the points are their own queries.
    classes: Integers  # (n_points,), before ordering
    level_starts: Integers  # Level 0 has the leaves, and the last has one box's children.
    boxes: Floats  # (n_boxes, 2, n_components): the lowest and the highest coordinates
    open_boxes: Integers  # (2, n_boxes): those within the radius, on two levels
    last_visitor: Integers  # (n_leaves,): the last tile that visited each
    found: Floats  # (n_points + padding, lanes): distances within the radius in some lane
    found_points: Integers  # (n_points + padding,)
    bounds: Integers  # (n_classes + 1,): of the distances that `gather_near` leaves


def empty_tree(points: Floats, bounds: Integers, n_queries: int) -> Tree:
    """Make room for points of shape (..., n_components, n_rows), whose classes have `bounds`."""
    n_components = points.shape[-2]
    n_points = int(bounds[-1])
    level_sizes: list[int] = []
    n_below = -(-n_points // LEAF_POINTS)
    while not level_sizes or n_below > 1:
        n_below = -(-n_below // _CHILDREN)
        level_sizes.append(n_below * _CHILDREN)
    return Tree(
        points=room_to_order(n_components, n_points, points.dtype),
        queries=room_to_order(n_components, n_queries, points.dtype),
        classes=labels_of(bounds),
        level_starts=np.cumsum([0, *level_sizes]),
        boxes=np.empty((sum(level_sizes), 2, n_components), points.dtype),
        open_boxes=np.empty((2, level_sizes[0]), np.int64),
        last_visitor=np.empty(level_sizes[0], np.int64),
        found=scratch(n_points + LEAF_POINTS, dtype=points.dtype),
        found_points=np.empty(n_points + LEAF_POINTS, np.int64),
        bounds=np.zeros_like(bounds),
    )


@subroutine
def build_tree(points: Floats, tree: Tree) -> None:
    """Order the points, and box them. A box with no points has its lowest above its highest."""
    arrange(points, np.int64(0), tree.points)
    boxes = tree.boxes
    starts = tree.level_starts
    for leaf in range(starts[1]):
        tree.last_visitor[leaf] = -1
        stop = min((leaf + 1) * LEAF_POINTS, len(tree.classes))
        for j in range(len(points)):
            low, high = np.inf, -np.inf
            for x in tree.points.rows[j, leaf * LEAF_POINTS : stop]:
                low = low if low < x else x
                high = high if high > x else x
            boxes[leaf, 0, j], boxes[leaf, 1, j] = low, high
    for level in range(1, len(starts) - 1):
        below = boxes[starts[level - 1] : starts[level]]
        for box in range(starts[level + 1] - starts[level]):
            for j in range(len(points)):
                low, high = np.inf, -np.inf
                for child in below[box * _CHILDREN : (box + 1) * _CHILDREN]:
                    low, high = min(low, child[0, j]), max(high, child[1, j])
                boxes[starts[level] + box, 0, j], boxes[starts[level] + box, 1, j] = low, high


@subroutine
def gather_near(
    tile: int, leave_out: bool, k: int, tree: Tree, in_use: Any, work: Workspace
) -> Any:
    """Measure every point that could vote, class by class. Give the radius that they fill.

    `tile` is the place of the first query, and with `leave_out` also that of its own point.
    """
    n_points = len(tree.classes)
    size = lengths(work.queries)
    n_home = LEAF_POINTS * _CHILDREN**_HOME_LEVEL
    start = tile - tile % n_home if leave_out else n_home * _nearest_home(tree, in_use, work)
    while n_home < 2 * k:
        n_home *= 2
    start = max(min(start, n_points - n_home), 0) // LEAF_POINTS * LEAF_POINTS
    stop = start + n_home if start + n_home + LEAF_POINTS <= n_points else n_points
    measure(tree.points.rows, start, stop, work.queries, tree.found)
    if leave_out:
        for lane in range(count(in_use)):
            tree.found[tile - start + lane, lane] = np.inf
    for point in range(start, stop):
        tree.found_points[point - start] = point
        tree.last_visitor[point // LEAF_POINTS] = tile

    n_found = stop - start
    radius = full(work.queries, 0.0)
    for share in _STAGES:
        keep_nearest(tree.found[:n_found], work.radii[:k], work.leftovers)
        radius = where(in_use, tie_limit(load(work.radii, k - 1), size, work.queries), -1.0)
        n_found = _keep_within(radius, n_found, tree)
        for leaf in tree.open_boxes[0, : _open_leaves(share * radius, tree, work)]:
            if tree.last_visitor[leaf] != tile:
                tree.last_visitor[leaf] = tile
                n_found = _visit(leaf, radius, n_found, tree, work)
    _group_by_class(n_found, tree, work)
    return radius


@subroutine
def _nearest_home(tree: Tree, in_use: Any, work: Workspace) -> int:
    box = 0
    for level in range(len(tree.level_starts) - 2, _HOME_LEVEL - 1, -1):
        first = box * _CHILDREN
        least = np.inf
        for i, gaps in enumerate(_to_children(work.queries, tree, level, box)):
            distance = total(where(in_use, gaps, 0.0))
            if distance < least or i == 0:
                box, least = first + i, distance
    return box


@subroutine
def _open_leaves(radius: Any, tree: Tree, work: Workspace) -> np.int64:
    """List the leaves within `radius` in the first row of `open_boxes`, and count them."""
    n_levels = len(tree.level_starts) - 1
    n_parents = np.int64(1)
    tree.open_boxes[n_levels % 2, 0] = 0
    radius = minimum(radius, np.finfo(tree.boxes.dtype).max)  # Empty boxes are infinitely far.
    for level in range(n_levels - 1, -1, -1):
        children = tree.open_boxes[level % 2]
        n_children = np.uint64(0)
        for parent in tree.open_boxes[1 - level % 2, :n_parents]:
            for i, gaps in enumerate(_to_children(work.queries, tree, level, parent)):
                children[n_children] = parent * _CHILDREN + i
                n_children += np.uint64(count(gaps <= radius) > 0)
        n_parents = np.int64(n_children)
    return n_parents


@subroutine
def _to_children(queries: Floats, tree: Tree, level: int, parent: int) -> Any:
    """Return the distances to a box's four children, which are on `level`."""
    first = tree.level_starts[level] + parent * _CHILDREN
    s0 = s1 = s2 = s3 = full(queries, 0.0)
    for j in range(len(queries)):
        query = load(queries, j)
        s0 += _gap(query, tree.boxes, first, j)
        s1 += _gap(query, tree.boxes, first + 1, j)
        s2 += _gap(query, tree.boxes, first + 2, j)
        s3 += _gap(query, tree.boxes, first + 3, j)
    return s0, s1, s2, s3


@subroutine
def _gap(query: Any, boxes: Floats, box: int, j: int) -> Any:
    gap = query - minimum(maximum(query, repeat(boxes, (box, 0, j))), repeat(boxes, (box, 1, j)))
    return gap * gap


@subroutine
def _visit(leaf: int, radius: Any, n_found: int, tree: Tree, work: Workspace) -> int:
    """Add a leaf's points to those found, if they are within `radius` in some lane."""
    for start in range(leaf * LEAF_POINTS, (leaf + 1) * LEAF_POINTS, N_ACCUMULATORS):
        for i, distance in enumerate(measure_several(tree.points.rows, start, work.queries)):
            store(tree.found, n_found, distance)
            tree.found_points[np.uint64(n_found)] = start + i
            n_found += (count(distance <= radius) > 0) & (start + i < len(tree.classes))
    return n_found


@subroutine
def _keep_within(radius: Any, n_found: int, tree: Tree) -> int:
    n_kept = 0
    for i in range(n_found):
        distance = load(tree.found, i)
        store(tree.found, n_kept, distance)
        tree.found_points[np.uint64(n_kept)] = tree.found_points[i]
        n_kept += count(distance <= radius) > 0
    return n_kept


@subroutine
def _group_by_class(n_found: int, tree: Tree, work: Workspace) -> None:
    bounds = tree.bounds
    owners = tree.found_points  # Each point's class takes its place.
    for g in range(len(bounds)):
        bounds[g] = 0
    for i in range(n_found):
        owners[i] = g = tree.classes[np.uint64(tree.points.order[np.uint64(owners[i])])]
        bounds[np.uint64(g)] += 1
    for g in range(1, len(bounds)):
        bounds[g] += bounds[g - 1]
    for i in range(n_found):
        bounds[np.uint64(owners[i])] -= 1
        store(work.distances, bounds[np.uint64(owners[i])], load(tree.found, i))
