"""Weigh the features before a ridge. All but "equal" use the targets, so each fold does its own."""

from collections.abc import Callable

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.lasso import lasso_weights
from rpdask.automatic.ridge import TrainingSet, fit_linear, squared_distances
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled

_MIN_WEIGHT = 0.01  # A feature below this share of the largest weight is left out.
_REWEIGHTING_PENALTY = 0.3
_MAX_NEIGHBORS = 10
_MAX_RELIEF_ROUNDS = 5
_MIN_RELIEF_SHARE = 0.2  # Of the best features' merit.
_CELLS_AT_ONCE = 2**17


def weigh_features(name: str, data: TrainingSet) -> Floats:
    """Compute the named weights, of shape (n_features,). The largest is 1."""
    weights = _relative(WEIGHTINGS[name](data))
    return np.where(weights >= _MIN_WEIGHT, weights, 0)


def equal_weights(data: TrainingSet) -> Floats:
    """Treat all features alike."""
    return np.ones(data.rows.n_features)


def reweighted(data: TrainingSet) -> Floats:
    """Weigh each feature by its coefficients in a ridge, twice over.

    This is to Gaussian projections what redrawing is to axes. It leans towards few features, as
    the lasso does, but keeps correlated ones together.
    """
    weights = equal_weights(data)
    for power in 1, 0.5:
        (ridge,) = fit_linear(data, weights, [_REWEIGHTING_PENALTY])
        weights = _relative(np.linalg.norm(ridge.coefficients, axis=0) ** power)
    return weights


def f_ratios(data: TrainingSet) -> Floats:
    """Divide the variation of each feature that the targets explain by that which they leave."""
    centered = data.targets - data.targets.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered)
    distinct = variances > 1e-9 * variances[-1]
    basis = centered @ (axes[:, distinct] / np.sqrt(variances[distinct]))
    explained = np.square(data.combine_rows(basis), dtype=np.float64).sum(axis=0)
    total = data.rows.sums_of_squares(data.train) - len(data.train) * data.means**2
    # As in a moderated t test, a constant keeps a feature that hardly varies from standing out.
    return explained / (np.maximum(total - explained, 0) + 0.1 * abs(total.mean()) + 1e-30)


def relief(data: TrainingSet) -> Floats:
    """Keep the features on which near rows differ more between classes than within them.

    This is ReliefF (Kononenko 1994), which finds features that matter only together. Each round
    seeks the neighbours among the features that the last one kept, for as long as that drops any.
    """
    kept = np.arange(data.rows.n_features)
    for _ in range(_MAX_RELIEF_ROUNDS):
        merits = _relief_merits(data, kept)
        order = np.argsort(-merits, kind="stable")
        n_good = max(int((merits > _MIN_RELIEF_SHARE * merits[order[:3]].mean()).sum()), 2)
        n_before = len(kept)
        kept = kept[order[: max(n_good, n_before // 4)]]
        if len(kept) > 0.9 * n_before:
            break
    return _indicator(kept[:n_good], data.rows.n_features)


WEIGHTINGS: dict[str, Callable[[TrainingSet], Floats]] = {
    "equal": equal_weights,
    "reweighted": reweighted,
    "screened": lambda data: np.sqrt(f_ratios(data)),
    "sharply screened": f_ratios,
    "relief": relief,
    "strict lasso": lambda data: lasso_weights(data, strictness=1.0),
    "lasso": lambda data: lasso_weights(data, strictness=0.7),
    "loose lasso": lambda data: lasso_weights(data, strictness=0.35),
}


def _relief_merits(data: TrainingSet, features: Integers) -> Floats:
    """Add up each feature's differences to near rows of other classes, less those of the same."""
    pairs = _near_pairs(data, features)
    merits = np.zeros(len(features))
    for part in split(len(features), _CELLS_AT_ONCE // len(data.train)):
        stop_if_cancelled()
        values = data.rows.gather(features[part.start : part.stop], np.float32).T.copy()
        own = values[data.train]
        for neighbors, signs in zip(*pairs, strict=True):
            differences = values[neighbors]
            differences -= own
            merits[part.start : part.stop] += signs @ np.abs(differences, out=differences)
    return merits


def _near_pairs(data: TrainingSet, features: Integers) -> tuple[Integers, Floats]:
    """Find each training row's k nearest rows of its own class, and k of other classes.

    Returns the neighbours, of shape (2 * k, n_train), and their signs: -1 for the same class,
    1 for another, and 0 where there are too few.
    """
    labels = data.targets.argmax(axis=1)
    subjects = np.arange(len(labels)) if data.groups is None else data.groups
    k = int(np.clip(len(labels) // (3 * data.targets.shape[1]), 1, _MAX_NEIGHBORS))
    gram = data.gram(_indicator(features, data.rows.n_features))
    neighbors = np.empty((2, k, len(labels)), np.int64)
    signs = np.empty(neighbors.shape, np.float32)
    for part in split(len(labels), _CELLS_AT_ONCE // len(labels)):
        some = slice(part.start, part.stop)
        distances = squared_distances(gram, data.train[some], data.train)
        distances[subjects[some, None] == subjects] = np.inf  # A replicate is no evidence.
        same_class = labels[some, None] == labels
        for side, (sign, allowed) in enumerate([(-1, same_class), (1, ~same_class)]):
            candidates = np.where(allowed, distances, np.inf)
            nearest = np.argpartition(candidates, k - 1, axis=1)[:, :k]
            neighbors[side, :, some] = data.train[nearest].T
            signs[side, :, some] = sign * np.isfinite(np.take_along_axis(candidates, nearest, 1)).T
    return neighbors.reshape(2 * k, -1), signs.reshape(2 * k, -1)


def _indicator(features: Integers, n_features: int) -> Floats:
    weights = np.zeros(n_features)
    weights[features] = 1
    return weights


def _relative(weights: Floats) -> Floats:
    """Scale weights so that the largest is 1. If all are zero, no feature is better."""
    largest = weights.max()
    return weights.astype(np.float64) / largest if largest > 0 else np.ones(len(weights))
