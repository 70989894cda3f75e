"""Scores on held-out rows, with their uncertainty.

Each score is close to a sum of one term a row, its influence. Adding those up within groups gives
a standard error that allows for rows that belong together. Repeats bring no new rows, so they
steady the estimate but are not allowed to shrink its standard error.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from rpdask._typing import Floats, Integers

_Z = 1.96


class Score(NamedTuple):
    """An estimate, its standard error and 95% interval, and what guessing would score."""

    estimate: float
    standard_error: float
    low: float
    high: float
    baseline: float


def class_scores(
    labels: Integers, predicted: Integers, proba: Floats, groups: Integers, commonest: int
) -> dict[str, Score]:
    """Score `predicted` (n_repeats, n_rows) and `proba` (n_repeats, n_rows, n_classes)."""
    wrong, sizes = predicted != labels, np.bincount(labels)
    present = np.flatnonzero(sizes)
    rates = np.bincount(labels, wrong.mean(axis=0)) / np.maximum(sizes, 1)
    balanced = (wrong - rates[labels]) / (len(present) * sizes[labels])
    error = (wrong - wrong.mean()) / len(labels)
    scores = {
        "error": _share(wrong.mean(), error, groups, np.mean(labels != commonest)),
        "balanced error": _share(
            rates[present].mean(), balanced, groups, np.mean(present != commonest)
        ),
    }
    if len(present) > 1:
        areas, influences = zip(
            *(_area(labels == g, repeat[:, g]) for repeat in proba for g in present), strict=True
        )
        by_repeat = np.reshape(influences, (len(proba), len(present), -1)).mean(axis=1)
        scores["AUC"] = _share(np.mean(areas), by_repeat, groups, 0.5)
    return scores


def amount_scores(
    targets: Floats, predicted: Floats, groups: Integers, mean: float
) -> dict[str, Score]:
    """Score `predicted` (n_repeats, n_rows), beside always predicting the training `mean`."""
    scores = {}
    for name, power in ("root mean squared error", 2), ("mean absolute error", 1):
        losses = np.abs(predicted - targets) ** power
        estimate = losses.mean() ** (1 / power)
        error = _standard_error((losses - losses.mean()) / len(targets), groups)
        error /= power * estimate ** (power - 1) or 1
        baseline = np.mean(np.abs(targets - mean) ** power) ** (1 / power)
        interval = max(estimate - _Z * error, 0), estimate + _Z * error
        scores[name] = Score(*map(float, (estimate, error, *interval, baseline)))
    return scores


def _area(positive: Integers, values: Floats) -> tuple[float, Floats]:
    """Give the area under the ROC curve, and each row's influence (DeLong and others 1988)."""
    ranks, influence = rankdata(values), np.empty(len(values))
    for side, sign in (~positive, -1), (positive, 1):
        beaten = (ranks[side] - rankdata(values[side])) / (len(values) - side.sum())
        influence[side] = sign * (beaten - beaten.mean()) / side.sum()
    return beaten.mean(), influence


def _standard_error(influence: Floats, groups: Integers) -> float:
    sums = np.array([np.bincount(groups, repeat) for repeat in influence])
    n_groups = sums.shape[1]
    return float(np.sqrt(np.mean(sums**2) * n_groups**2 / max(n_groups - 1, 1)))


def _share(share: float, influence: Floats, groups: Integers, baseline: float) -> Score:
    """Use Wilson's interval, which still has width when nothing went wrong."""
    error = _standard_error(influence, groups)
    n = min(share * (1 - share) / error**2, len(groups)) if error > 1e-12 else groups.max() + 1
    middle = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * np.sqrt(share * (1 - share) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
    return Score(
        *map(float, (share, error, max(middle - half, 0), min(middle + half, 1), baseline))
    )
