"""Skip the points that are too far from a tile of queries to be among its neighbours.

Points and queries are both in spatial order, and runs of points are boxed, level upon level. A
tile takes a radius from one run nearby, and then meets only the boxes that reach inside it.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import (
    count,
    full,
    load,
    maximum,
    minimum,
    repeat,
    scratch,
    store,
    total,
    where,
)
from rpdask.kernels.knn.neighbors import (
    Workspace,
    keep_nearest,
    lengths,
    measure,
    measure_eight,
    reach,
)
from rpdask.kernels.knn.ordering import LEAF_POINTS, Ordered, arrange, room_to_order
from rpdask.kernels.scoring import labels_of

_CHILDREN = 4
_HOME_LEVEL = 1  # A box there holds 32 points.
# Boxes within these shares of the squared radius are met in turn, and the radius shrinks between.
_STAGES = (0.1, 1.0)


class Tree(NamedTuple):
    """Boxes around runs of points, with memory for the points that one tile meets."""

    points: Ordered
    queries: Ordered  # Empty where the points are their own queries.
    classes: Integers  # (n_points,), before ordering
    level_starts: Integers  # Level 0 has the leaves, and the last has one box's children.
    boxes: Floats  # (n_boxes, 2, n_components): the lowest and the highest coordinates
    open_boxes: Integers  # (2, n_boxes): those within the radius, on two levels
    met: Integers  # (n_leaves,): the last tile that met each
    found: Floats  # (n_points + padding, lanes): distances within the radius in some lane
    found_points: Integers  # (n_points + padding,)
    bounds: Integers  # (n_classes + 1,): of the distances that `gather_near` leaves


def empty_tree(points: Floats, bounds: Integers, n_queries: int) -> Tree:
    """Make room for points of shape (..., n_components, n_rows), whose classes have `bounds`."""
    d, n_points, dtype = points.shape[-2], int(bounds[-1]), points.dtype
    sizes, n_below = list[int](), -(-n_points // LEAF_POINTS)
    while not sizes or n_below > 1:
        n_below = -(-n_below // _CHILDREN)
        sizes.append(n_below * _CHILDREN)
    return Tree(
        room_to_order(d, n_points, dtype),
        room_to_order(d, n_queries, dtype),
        labels_of(bounds),
        np.cumsum([0, *sizes]),
        np.empty((sum(sizes), 2, d), dtype),
        np.empty((2, sizes[0]), np.int64),
        np.empty(sizes[0], np.int64),
        scratch(n_points + LEAF_POINTS, dtype=dtype),
        np.empty(n_points + LEAF_POINTS, np.int64),
        np.zeros_like(bounds),
    )


@subroutine
def plant(points: Floats, tree: Tree) -> None:
    """Order the points, and box them. A box with no points has its lowest above its highest."""
    arrange(points, np.int64(0), tree.points)
    boxes, starts, n_points = tree.boxes, tree.level_starts, len(tree.classes)
    for leaf in range(starts[1]):
        tree.met[leaf] = -1
        for j in range(len(points)):
            low, high = np.inf, -np.inf
            for x in tree.points.rows[
                j, leaf * LEAF_POINTS : min((leaf + 1) * LEAF_POINTS, n_points)
            ]:
                low, high = low if low < x else x, high if high > x else x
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
def gather_near(tile: int, leave_out: bool, k: int, tree: Tree, live: Any, work: Workspace) -> Any:
    """Measure every point that could vote, class by class. Give the radius that they fill.

    `tile` is the place of the first query, and with `leave_out` also that of its own point.
    """
    n_points, size = len(tree.classes), lengths(work.queries)
    n_home = LEAF_POINTS * _CHILDREN**_HOME_LEVEL
    start = tile - tile % n_home if leave_out else n_home * _nearest_home(tree, live, work)
    while n_home < 2 * k:
        n_home *= 2
    start = max(min(start, n_points - n_home), 0) // LEAF_POINTS * LEAF_POINTS
    stop = start + n_home if start + n_home + LEAF_POINTS <= n_points else n_points
    measure(tree.points.rows, start, stop, work.queries, tree.found)
    for lane in range(count(live) * leave_out):
        tree.found[tile - start + lane, lane] = np.inf
    for point in range(start, stop):
        tree.found_points[point - start], tree.met[point // LEAF_POINTS] = point, tile

    n_found, radius = stop - start, full(work.queries, 0.0)
    for share in _STAGES:
        keep_nearest(tree.found[:n_found], work.radii[:k], work.spill)
        radius = where(live, reach(load(work.radii, k - 1), size, work.queries), -1.0)
        n_found = _keep_within(radius, n_found, tree)
        for leaf in tree.open_boxes[0, : _open_leaves(share * radius, tree, work)]:
            if tree.met[leaf] != tile:
                tree.met[leaf] = tile
                n_found = _meet(leaf, radius, n_found, tree, work)
    _group_by_class(n_found, tree, work)
    return radius


@subroutine
def _nearest_home(tree: Tree, live: Any, work: Workspace) -> int:
    box = 0
    for level in range(len(tree.level_starts) - 2, _HOME_LEVEL - 1, -1):
        first, least = box * _CHILDREN, np.inf
        for i, gaps in enumerate(_to_children(work.queries, tree, level, box)):
            distance = total(where(live, gaps, 0.0))
            if distance < least or i == 0:
                box, least = first + i, distance
    return box


@subroutine
def _open_leaves(radius: Any, tree: Tree, work: Workspace) -> np.int64:
    """List the leaves within `radius` in the first row of `open_boxes`, and count them."""
    n_levels, n_parents = len(tree.level_starts) - 1, np.int64(1)
    tree.open_boxes[n_levels % 2, 0] = 0
    radius = minimum(radius, np.finfo(tree.boxes.dtype).max)  # Empty boxes are infinitely far.
    for level in range(n_levels - 1, -1, -1):
        children, n_children = tree.open_boxes[level % 2], np.uint64(0)
        for parent in tree.open_boxes[1 - level % 2, :n_parents]:
            for i, gaps in enumerate(_to_children(work.queries, tree, level, parent)):
                children[n_children] = parent * _CHILDREN + i
                n_children += np.uint64(count(gaps <= radius) > 0)
        n_parents = np.int64(n_children)
    return n_parents


@subroutine
def _to_children(queries: Floats, tree: Tree, level: int, parent: int) -> Any:
    """Give the distances to a box's four children, which are on `level`."""
    boxes, first = tree.boxes, tree.level_starts[level] + parent * _CHILDREN
    s0 = s1 = s2 = s3 = full(queries, 0.0)
    for j in range(len(queries)):
        query = load(queries, j)
        s0, s1 = s0 + _gap(query, boxes, first, j), s1 + _gap(query, boxes, first + 1, j)
        s2, s3 = s2 + _gap(query, boxes, first + 2, j), s3 + _gap(query, boxes, first + 3, j)
    return s0, s1, s2, s3


@subroutine
def _gap(query: Any, boxes: Floats, box: int, j: int) -> Any:
    gap = query - minimum(maximum(query, repeat(boxes, (box, 0, j))), repeat(boxes, (box, 1, j)))
    return gap * gap


@subroutine
def _meet(leaf: int, radius: Any, n_found: int, tree: Tree, work: Workspace) -> int:
    start, n_points = leaf * LEAF_POINTS, len(tree.classes)
    for i, distance in enumerate(measure_eight(tree.points.rows, start, work.queries)):
        store(tree.found, n_found, distance)
        tree.found_points[np.uint64(n_found)] = start + i
        n_found += (count(distance <= radius) > 0) & (start + i < n_points)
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
    bounds, owners = tree.bounds, tree.found_points  # Each point's class takes its place.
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
