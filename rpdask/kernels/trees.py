"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) on projected rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpdask.kernels.draws import Keys, uniform
from rpdask.kernels.jit import kernel, subroutine
from rpdask.kernels.scoring import Floats, Integers, Votes

MOST_NODES = 8191


class Trees(NamedTuple):
    """One tree a block, with the root first."""

    components: NDArray[np.int32]  # (n_blocks, n_nodes): the one that a node tests, or -1 at a leaf
    thresholds: Floats  # (n_blocks, n_nodes)
    targets: NDArray[np.int32]  # (n_blocks, n_nodes): the first of two children, or a leaf's class
    gains: Floats  # (n_blocks, n_components): the impurity that each removed


class _Workspace(NamedTuple):
    rows: Integers  # (n_rows,), grouped by node
    runs: Integers  # (n_nodes, 2): where each node's rows lie
    deck: Integers  # (n_components,), to draw from without repeats
    values: Floats  # (n_rows,): one component of one node's rows
    counts: Floats  # (2, n_classes): in the node, and left of a cut


def grow(projected: Floats, labels: Integers, n_tries: int, keys: Keys) -> Trees:
    """Grow a tree for each block, on its first len(labels) rows, trying `n_tries` cuts a node."""
    n_blocks, d, _ = projected.shape
    shape = n_blocks, min(2 * len(labels) - 1, MOST_NODES)
    trees = Trees(
        np.full(shape, -1, np.int32),
        np.zeros(shape),
        np.zeros(shape, np.int32),
        np.zeros((n_blocks, d)),
    )
    work = _Workspace(
        np.empty(len(labels), np.int64),
        np.empty((shape[1], 2), np.int64),
        np.empty(d, np.int64),
        np.empty(len(labels)),
        np.empty((2, labels.max() + 1)),
    )
    _grow(projected, labels, n_tries, keys.copy(), work, trees)
    return trees


def vote(projected: Floats, trees: Trees) -> Votes:
    """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own tree."""
    votes = np.empty((len(projected), projected.shape[2]), np.int16)
    _descend(projected, trees, votes)
    return votes


@kernel
def _grow(
    projected: Floats, labels: Integers, n_tries: int, keys: Keys, work: _Workspace, trees: Trees
) -> None:
    most_nodes, counts = len(work.runs), work.counts[0]
    least_to_split = 2 + 2 * (len(labels) // most_nodes)
    for block in range(len(projected)):
        for i in range(len(labels)):
            work.rows[i] = i
        for j in range(len(work.deck)):
            work.deck[j] = j
        work.runs[0, 0], work.runs[0, 1], node, n_nodes = 0, len(labels), 0, 1
        while node < n_nodes:
            start, stop = work.runs[node, 0], work.runs[node, 1]
            rows, position = work.rows[start:stop], 2 * node * len(work.deck)
            commonest = _count_classes(rows, labels, counts, uniform(keys[block], -2 - node))
            trees.targets[block, node], component = commonest, -1
            if counts[commonest] < len(rows) >= least_to_split and n_nodes + 2 <= most_nodes:
                component, threshold, gain = _best_cut(
                    projected[block], rows, labels, n_tries, keys[block], position, work
                )
            if component >= 0:
                middle = start + _partition(projected[block, component], rows, threshold)
                trees.components[block, node], trees.thresholds[block, node] = component, threshold
                trees.targets[block, node] = n_nodes
                trees.gains[block, component] += gain
                work.runs[n_nodes, 0], work.runs[n_nodes, 1] = start, middle
                work.runs[n_nodes + 1, 0], work.runs[n_nodes + 1, 1] = middle, stop
                n_nodes += 2
            node += 1


@subroutine
def _count_classes(rows: Integers, labels: Integers, counts: Floats, chance: float) -> int:
    """Give the commonest class. Chance decides where the search starts, and so a tie."""
    for g in range(len(counts)):
        counts[g] = 0
    for row in rows:
        counts[labels[row]] += 1
    commonest = first = int(chance * len(counts))
    for step in range(len(counts)):
        g = (first + step) % len(counts)
        commonest = g if counts[g] > counts[commonest] else commonest
    return commonest


@subroutine
def _best_cut(
    coordinates: Floats,
    rows: Integers,
    labels: Integers,
    n_tries: int,
    key: np.uint64,
    position: int,
    work: _Workspace,
) -> tuple[int, float, float]:
    """Cut random components at random. Give the cut that lowers Gini's impurity most."""
    deck, values, counts, left = work.deck, work.values, work.counts[0], work.counts[1]
    best_component, best_threshold, best_gain = -1, 0.0, -1.0
    for drawn in range(len(deck)):
        pick = drawn + int(uniform(key, position + 2 * drawn) * (len(deck) - drawn))
        deck[drawn], deck[pick] = deck[pick], deck[drawn]
        column, low, high = coordinates[deck[drawn]], np.inf, -np.inf
        for i in range(len(rows)):
            values[i] = value = column[np.uint64(rows[i])]
            low, high = min(low, value), max(high, value)
        threshold = low + uniform(key, position + 2 * drawn + 1) * (high - low)
        if not threshold < high:
            continue
        for g in range(len(left)):
            left[g] = 0
        for i in range(len(rows)):
            left[np.uint64(labels[np.uint64(rows[i])])] += values[i] <= threshold
        n_left = squares = left_squares = right_squares = 0.0
        for g in range(len(left)):
            n_left, squares = n_left + left[g], squares + counts[g] ** 2
            left_squares += left[g] ** 2
            right_squares += (counts[g] - left[g]) ** 2
        gain = left_squares / n_left + right_squares / (len(rows) - n_left) - squares / len(rows)
        if gain > best_gain:
            best_component, best_threshold, best_gain = deck[drawn], threshold, gain
        n_tries -= 1
        if n_tries == 0:
            break
    return best_component, best_threshold, max(best_gain, 0.0)


@subroutine
def _partition(column: Floats, rows: Integers, threshold: float) -> int:
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[n_left] = rows[n_left], row
        n_left += column[row] <= threshold
    return n_left


@kernel
def _descend(projected: Floats, trees: Trees, votes: Votes) -> None:
    for block in range(votes.shape[0]):
        components, thresholds = trees.components[block], trees.thresholds[block]
        for row in range(votes.shape[1]):
            node = 0
            while components[node] >= 0:
                goes_right = projected[block, components[node], row] > thresholds[node]
                node = trees.targets[block, node] + goes_right
            votes[block, row] = trees.targets[block, node]
