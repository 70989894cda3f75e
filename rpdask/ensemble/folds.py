"""Searches on part of the rows, whose blocks vote on the rest."""

from dataclasses import replace

import numpy as np

from rpdask._typing import Integers
from rpdask.ensemble.projections import Space
from rpdask.kernels.scoring import ClassBounds

N_FOLDS = 5


def sort_by_class(labels: Integers) -> tuple[Integers, Integers]:
    """Give the order that groups rows by class, and the classes' bounds in it."""
    return np.argsort(labels, kind="stable"), np.cumsum([0, *np.bincount(labels)])


def sample_rows(labels: Integers, most: int, rng: np.random.RandomState) -> Integers:
    """Give all the rows, or about `most` of them in the classes' proportions."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes, shuffled = np.bincount(labels), rng.permutation(len(labels))
    order, bounds = sort_by_class(labels[shuffled])
    quotas = np.maximum(sizes * most // len(labels), 2 * N_FOLDS)
    places = np.arange(len(labels)) - bounds[:-1].repeat(sizes)
    return np.sort(shuffled[order[places < quotas.repeat(sizes)]])


def deal_folds(labels: Integers, rng: np.random.RandomState) -> list[tuple[Integers, Integers]]:
    """Give each stratified fold's training and held-out rows. A class's only row stays in."""
    shuffled = rng.permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[shuffled[sort_by_class(labels[shuffled])[0]]] = np.arange(len(labels)) % N_FOLDS
    folds[np.bincount(labels)[labels] == 1] = -1
    return [
        (np.flatnonzero(folds != f), np.flatnonzero(folds == f))
        for f in np.unique(folds[folds >= 0])
    ]


def restrict(
    space: Space, labels: Integers, train: Integers, held_out: Integers
) -> tuple[Space, ClassBounds]:
    """Lay out some of a space's rows for leave-one-out, with the held-out rows after them."""
    order, bounds = sort_by_class(labels[train])
    rows = space.rows.take(np.concatenate([train[order], held_out]))
    return replace(space, rows=rows), ClassBounds(bounds, bounds, True)
