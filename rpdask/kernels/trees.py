"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) on projected rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import count
from rpdask.kernels.compiler.tiles import MAX_LANES, first, load, width
from rpdask.kernels.draws import uniform

MAX_NODES = 8191
_ROWS_PER_UNUSUAL = 5  # A component is sparse if all but one row in this many share a value.
_ROWS_AT_ONCE = 128


class Trees(NamedTuple):
    """One tree a block, with the root first."""

    components: NDArray[np.int32]  # (n_blocks, n_nodes): the one that a node tests, or -1 at a leaf
    thresholds: Floats  # (n_blocks, n_nodes)
    targets: NDArray[np.int32]  # (n_blocks, n_nodes): the first of two children, or a leaf's class
    gains: Floats  # (n_blocks, n_components): the impurity that each removed


class _Workspace(NamedTuple):
    rows: Integers  # (n_rows,), grouped by node, and so within one by class
    spare: Integers  # (n_rows,)
    nodes: Integers  # (n_rows,): where each row is now
    runs: Integers  # (n_nodes, 2): where each node's rows lie
    shuffled: Integers  # (n_components,), to draw from without repeats
    values: Floats  # (n_rows + padding,): one component of one node's rows
    counts: Integers  # (2, n_classes): in the node, and left of a cut
    usual: Floats  # (n_components,): the value that most rows have, if one does
    unusual: Integers  # The rows that lack it, component after component.
    spans: Integers  # (n_components, 2): where each one's lie; all the rows' worth if too many do


def grow(projected: Floats, labels: Integers, n_tries: int, keys: Keys) -> Trees:
    """Grow each block's tree on its first rows, whose `labels` are sorted, with `n_tries` cuts."""
    n_blocks, d, _ = projected.shape
    n_rows = len(labels)
    n_nodes = min(2 * n_rows - 1, MAX_NODES)
    trees = Trees(
        components=np.full((n_blocks, n_nodes), -1, np.int32),
        thresholds=np.zeros((n_blocks, n_nodes)),
        targets=np.zeros((n_blocks, n_nodes), np.int32),
        gains=np.zeros((n_blocks, d)),
    )
    work = _Workspace(
        rows=np.empty(n_rows, np.int64),
        spare=np.empty(n_rows, np.int64),
        nodes=np.empty(n_rows, np.int64),
        runs=np.empty((n_nodes, 2), np.int64),
        shuffled=np.empty(d, np.int64),
        values=np.zeros(n_rows + MAX_LANES),
        counts=np.empty((2, labels.max() + 1), np.int64),
        usual=np.empty(d),
        unusual=np.empty(d * (n_rows // _ROWS_PER_UNUSUAL + 1), np.int64),
        spans=np.empty((d, 2), np.int64),
    )
    _grow(projected, labels, n_tries, keys.copy(), work, trees)
    return trees


def vote(projected: Floats, trees: Trees) -> Votes:
    """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own tree."""
    votes = np.empty((len(projected), projected.shape[2]), np.int16)
    _descend(projected, trees, *np.empty((2, _ROWS_AT_ONCE), np.uint64), votes)
    return votes


@kernel
def _grow(
    projected: Floats, labels: Integers, n_tries: int, keys: Keys, work: _Workspace, trees: Trees
) -> None:
    max_nodes = len(work.runs)
    counts = work.counts[0]
    min_rows_to_split = 2 + 2 * (len(labels) // max_nodes)
    for block in range(len(projected)):
        for i in range(len(labels)):
            work.rows[i] = i
            work.nodes[i] = 0
        for j in range(len(work.shuffled)):
            work.shuffled[j] = j
        _list_unusual(projected[block], work)
        work.runs[0, 0], work.runs[0, 1] = 0, len(labels)
        node = np.int64(0)
        n_nodes = np.int64(1)
        while node < n_nodes:
            start, stop = work.runs[node, 0], work.runs[node, 1]
            rows = work.rows[start:stop]
            commonest = _count_classes(rows, labels, counts, uniform(keys[block], -2 - node))
            trees.targets[block, node] = commonest
            component = -1
            if counts[commonest] < len(rows) >= min_rows_to_split and n_nodes + 2 <= max_nodes:
                component, threshold, gain = _best_cut(
                    projected[block], rows, labels, n_tries, keys[block], node, work
                )
            if component >= 0:
                middle = start + _partition(
                    projected[block, component], rows, threshold, n_nodes, work
                )
                trees.components[block, node] = component
                trees.thresholds[block, node] = threshold
                trees.targets[block, node] = n_nodes
                trees.gains[block, component] += gain
                work.runs[n_nodes, 0], work.runs[n_nodes, 1] = start, middle
                work.runs[n_nodes + 1, 0], work.runs[n_nodes + 1, 1] = middle, stop
                n_nodes += 2
            node += 1


@subroutine
def _count_classes(rows: Integers, labels: Integers, counts: Integers, draw: float) -> int:
    """Return the commonest class. A uniform draw decides where the search starts, and so a tie."""
    for g in range(len(counts)):
        counts[g] = 0
    for row in rows:
        counts[labels[row]] += 1
    commonest = origin = int(draw * len(counts))
    for step in range(len(counts)):
        g = (origin + step) % len(counts)
        commonest = g if counts[g] > counts[commonest] else commonest
    return commonest


@subroutine
def _list_unusual(coordinates: Floats, work: _Workspace) -> None:
    """List the unusual rows of each sparse component, so that a cut need visit no others."""
    n_rows = len(work.rows)
    n_listed = 0
    for j, column in enumerate(coordinates):
        a, b, c = column[0], column[n_rows // 2], column[n_rows - 1]
        work.usual[j] = usual = b if b == c else a
        work.spans[j, 0], work.spans[j, 1] = 0, n_rows
        stop = n_listed
        if a != b and b != c and a != c:
            continue
        for row in range(n_rows):
            if column[row] != usual:
                work.unusual[stop] = row
                stop += 1
                if stop - n_listed > n_rows // _ROWS_PER_UNUSUAL:
                    break
        else:
            work.spans[j, 0], work.spans[j, 1] = n_listed, stop
            n_listed = stop


@subroutine
def _best_cut(
    coordinates: Floats,
    rows: Integers,
    labels: Integers,
    n_tries: int,
    key: np.uint64,
    node: int,
    work: _Workspace,
) -> tuple[int, float, float]:
    """Cut random components at random. Give the cut that lowers Gini's impurity most."""
    shuffled = work.shuffled
    counts, left = work.counts[0], work.counts[1]
    best_component, best_threshold, best_gain = -1, 0.0, -1.0
    for drawn in range(len(shuffled)):
        position = 2 * (node * len(shuffled) + drawn)
        pick = drawn + int(uniform(key, position) * (len(shuffled) - drawn))
        shuffled[drawn], shuffled[pick] = shuffled[pick], shuffled[drawn]
        j = shuffled[drawn]
        draw = uniform(key, position + 1)
        if work.spans[j, 1] - work.spans[j, 0] < len(rows):
            threshold = _cut_sparse(coordinates[j], j, labels, node, draw, work)
        else:
            threshold = _cut(coordinates[j], rows, draw, work)
        if np.isnan(threshold):
            continue
        n_left = squares = left_squares = right_squares = 0
        for g in range(len(left)):
            n_left += left[g]
            squares += counts[g] * counts[g]
            left_squares += left[g] * left[g]
            right_squares += (counts[g] - left[g]) * (counts[g] - left[g])
        gain = left_squares / n_left + right_squares / (len(rows) - n_left) - squares / len(rows)
        if gain > best_gain:
            best_component, best_threshold, best_gain = j, threshold, gain
        n_tries -= 1
        if n_tries == 0:
            break
    return best_component, best_threshold, max(best_gain, 0.0)


@subroutine
def _between(low: float, high: float, draw: float) -> float:
    threshold = low + draw * (high - low)
    return threshold if threshold < high else np.nan


@subroutine
def _cut(column: Floats, rows: Integers, draw: float, work: _Workspace) -> float:
    """Return a threshold, or NaN if the rows are all alike, and count each class left of it."""
    values = work.values
    low, high = np.inf, -np.inf
    for i in range(len(rows)):
        values[i] = x = column[np.uint64(rows[i])]
        low = low if low < x else x
        high = high if high > x else x
    threshold = _between(low, high, draw)
    start = 0
    for g in range(work.counts.shape[1]):
        n_left = 0
        stop = start + work.counts[0, g]
        for i in range(start, stop, width(values)):
            n_left += count((load(values, i) <= threshold) & first(values, stop - i))
        work.counts[1, g] = n_left
        start = stop
    return threshold


@subroutine
def _cut_sparse(
    column: Floats, j: int, labels: Integers, node: int, draw: float, work: _Workspace
) -> float:
    """Do as `_cut` does, for a node that has more rows than the component has unusual ones."""
    n_inside = 0
    for row in work.unusual[work.spans[j, 0] : work.spans[j, 1]]:
        work.spare[n_inside] = row
        n_inside += work.nodes[np.uint64(row)] == node
    low = high = work.usual[j]
    for row in work.spare[:n_inside]:
        low, high = min(low, column[row]), max(high, column[row])
    threshold = _between(low, high, draw)
    usual_is_left = int(work.usual[j] <= threshold)
    for g in range(work.counts.shape[1]):
        work.counts[1, g] = usual_is_left * work.counts[0, g]
    for row in work.spare[:n_inside]:
        work.counts[1, labels[row]] += int(column[row] <= threshold) - usual_is_left
    return threshold


@subroutine
def _partition(
    column: Floats, rows: Integers, threshold: float, left_child: int, work: _Workspace
) -> int:
    """Move the rows that go left to the front, keeping the order on each side."""
    n_left = 0
    for i in range(len(rows)):
        row = rows[np.uint64(n_left)] = work.spare[np.uint64(i - n_left)] = rows[i]
        goes_left = column[np.uint64(row)] <= threshold
        work.nodes[np.uint64(row)] = left_child + 1 - goes_left
        n_left += goes_left
    for i in range(len(rows) - n_left):
        rows[n_left + i] = work.spare[i]
    return n_left


@kernel
def _descend(projected: Floats, trees: Trees, rows: Keys, nodes: Keys, votes: Votes) -> None:
    """Take many rows down a level at a time, so that they wait for memory together."""
    for block in range(votes.shape[0]):
        components, targets = trees.components[block], trees.targets[block]
        for start in range(0, votes.shape[1], len(rows)):
            n_moving = min(len(rows), votes.shape[1] - start)
            for i in range(n_moving):
                rows[i] = start + i
                nodes[i] = 0
            while n_moving > 0:
                n_before = n_moving
                n_moving = 0
                for i in range(n_before):
                    row, node = rows[i], nodes[i]
                    value = projected[block, np.uint64(max(components[node], 0)), row]
                    votes[block, row] = targets[node]  # The last, at a leaf, is the class.
                    rows[np.uint64(n_moving)] = row
                    nodes[np.uint64(n_moving)] = targets[node] + (
                        value > trees.thresholds[block, node]
                    )
                    n_moving += components[node] >= 0
