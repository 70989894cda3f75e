"""The one place where rows are split, into folds or samples. A group is never cut in two.

`labels` are class indices, and are all zero where there are no classes. `groups` are indices too,
one for each subject whose rows are replicates.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Integers, Matrix

N_FOLDS = 5
_MIN_SAMPLED_PER_CLASS = 2 * N_FOLDS
_MIN_DISTINCT_VALUES = 8  # Rows with fewer, such as genotypes or answers, can be equal by chance.


class Fold(NamedTuple):
    """The rows to fit on, and the rows to predict."""

    train: Integers
    held_out: Integers


def sort_by_class(labels: Integers) -> tuple[Integers, Integers]:
    """Find the order that puts each class's rows together, and the classes' bounds in it."""
    order = np.argsort(labels, kind="stable")
    bounds = np.cumsum([0, *np.bincount(labels)])
    return order, bounds


def deal_folds(
    labels: Integers,
    rng: np.random.RandomState,
    groups: Integers | None = None,
    n_folds: int = N_FOLDS,
) -> list[Fold]:
    """Deal the rows into folds that have about the classes' proportions.

    With fewer groups than folds, each group is a fold. Every fold's training rows have every
    class: where a class would lose all its rows, they are not held out.
    """
    if groups is None:
        fold_of_row = _deal_rows(labels, n_folds, rng)
    else:
        fold_of_row = _deal_groups(labels, groups, n_folds, rng)
    folds = []
    for fold in np.unique(fold_of_row):
        held_out = fold_of_row == fold
        n_left = np.bincount(labels[~held_out], minlength=labels.max() + 1)
        needed = n_left[labels] == 0
        if groups is not None:
            needed = np.isin(groups, groups[needed])
        held_out &= ~needed
        if held_out.any():
            folds.append(Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out)))
    return folds


def sample_rows(
    labels: Integers, size: int, rng: np.random.RandomState, groups: Integers | None = None
) -> Integers:
    """Choose all the rows, or about `size` of them in the classes' proportions.

    A rare class keeps enough rows for folds. Groups are taken whole, unless they are so large
    that a sample would have too few of them. Then each keeps a share of its rows.
    """
    if len(labels) <= size:
        return np.arange(len(labels))
    class_sizes = np.bincount(labels)
    quotas = np.maximum(class_sizes * size // len(labels), _MIN_SAMPLED_PER_CLASS)
    by_group = groups is not None and np.bincount(groups).max() * 4 * N_FOLDS <= size
    if groups is not None and by_group:
        shuffled = np.argsort(rng.permutation(groups.max() + 1)[groups], kind="stable")
    else:
        shuffled = rng.permutation(len(labels))
    order, bounds = sort_by_class(labels[shuffled])
    place_in_class = np.arange(len(labels)) - bounds[:-1].repeat(class_sizes)
    chosen = shuffled[order[place_in_class < quotas.repeat(class_sizes)]]
    if groups is not None and by_group:
        return np.flatnonzero(np.isin(groups, groups[chosen]))
    return np.sort(chosen)


def random_rows(n_rows: int, size: int, rng: np.random.RandomState) -> Integers:
    """Choose up to `size` rows that have neither classes nor groups, in increasing order."""
    return np.sort(rng.permutation(n_rows)[:size])


def find_originals(X: Matrix) -> Integers:
    """Find the first row that each row is a copy of, which is mostly the row itself.

    Oversampling and the bootstrap make copies. They are replicates, and belong in one group.
    """
    originals = np.arange(X.shape[0])
    first_rows: dict[int, int] = {}
    for row in range(X.shape[0]):
        if isinstance(X, np.ndarray):
            values = X[row]
            content = hash(values.tobytes())
        else:
            stored = slice(X.indptr[row], X.indptr[row + 1])
            values = X.data[stored]
            content = hash((values.tobytes(), X.indices[stored].tobytes()))
        first = first_rows.setdefault(content, row)
        if first != row and len(np.unique(values)) >= _MIN_DISTINCT_VALUES:
            originals[row] = first
    return originals


def leave_one_out(batches: Integers, groups: Integers | None = None) -> list[Fold]:
    """Hold out each batch in turn. A group with a row in that batch gives no training rows."""
    folds = []
    for batch in np.unique(batches):
        held_out = batches == batch
        barred = held_out if groups is None else np.isin(groups, groups[held_out])
        folds.append(Fold(np.flatnonzero(~barred), np.flatnonzero(held_out)))
    return folds


def shuffle_labels(
    y: NDArray[Any], rng: np.random.RandomState, groups: Integers | None = None
) -> NDArray[Any]:
    """Shuffle classes or amounts, and keep the way in which they go with the groups.

    Groups whose rows all have one label exchange those labels. The others, such as patients with a
    healthy and an ill sample, exchange theirs with groups of the same size, in a new order.
    """
    if groups is None:
        return y[rng.permutation(len(y))]
    _, first_rows, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    is_mixed = np.bincount(groups, y != y[first_rows][groups]) > 0
    donors = first_rows.copy()
    donors[~is_mixed] = rng.permutation(first_rows[~is_mixed])
    shuffled = y[donors[groups]]

    rows = np.flatnonzero(is_mixed[groups])
    own = groups[rows]
    receiving = np.lexsort((own, sizes[own]))
    giving = np.lexsort((rng.permutation(len(rows)), rng.permutation(len(sizes))[own], sizes[own]))
    shuffled[rows[receiving]] = y[rows[giving]]
    return shuffled


def _deal_rows(labels: Integers, n_folds: int, rng: np.random.RandomState) -> Integers:
    shuffled = rng.permutation(len(labels))
    order, _ = sort_by_class(labels[shuffled])
    fold_of_row = np.empty(len(labels), np.int64)
    fold_of_row[shuffled[order]] = np.arange(len(labels)) % n_folds
    return fold_of_row


def _deal_groups(
    labels: Integers, groups: Integers, n_folds: int, rng: np.random.RandomState
) -> Integers:
    """Put each group in turn, largest first, in the fold that has least of its classes."""
    _, groups = np.unique(groups, return_inverse=True)
    n_groups = groups.max() + 1
    if n_groups <= n_folds:
        return groups
    shares = np.zeros((n_groups, labels.max() + 1))
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])
    shuffled = rng.permutation(n_groups)
    largest_first = shuffled[np.argsort(-np.bincount(groups)[shuffled], kind="stable")]
    held = np.zeros((n_folds, shares.shape[1]))
    fold_of_group = np.empty(n_groups, np.int64)
    for group in largest_first:
        overlaps = (held @ shares[group]).round(12)
        fold = np.lexsort((held.sum(axis=1), overlaps))[0]
        fold_of_group[group] = fold
        held[fold] += shares[group]
    return fold_of_group[groups]


def draw_train_and_test(
    n_rows: int,
    n_train: int,
    n_test: int,
    rng: np.random.RandomState,
    groups: Integers | None,
    labels: Integers | None = None,
) -> Fold:
    """Draw `n_train` rows, and up to `n_test` others from groups that training has no row of.

    With `labels`, both have the classes' proportions, as nearly as whole groups allow.
    """
    shuffled = rng.permutation(n_rows)
    if labels is not None:
        shuffled = shuffled[_interleave(labels[shuffled])]
    if groups is None:
        return Fold(shuffled[:n_train], shuffled[n_train : n_train + n_test])
    turns = rng.permutation(groups.max() + 1)
    if labels is not None:
        _, first_rows = np.unique(groups, return_index=True)
        in_turn = np.argsort(turns)
        turns = np.argsort(in_turn[_interleave(labels[first_rows][in_turn])])
    train = shuffled[np.argsort(turns[groups[shuffled]], kind="stable")][:n_train]
    others = shuffled[~np.isin(groups[shuffled], groups[train])]
    return Fold(train, others[:n_test])


def _interleave(labels: Integers) -> Integers:
    """Find an order in which every run from the start has about the classes' proportions.

    It starts with one row of each class, so that even a short run lacks none.
    """
    order, bounds = sort_by_class(labels)
    sizes = np.diff(bounds)
    places = np.arange(len(labels)) - bounds[:-1].repeat(sizes)
    progress = np.where(places == 0, 0, (places + 0.5) / sizes.repeat(sizes))
    return order[np.lexsort((order, progress))]
