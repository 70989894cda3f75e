"""The member that uses all the rows: a shrunk linear discriminant on screened features.

One pass adds up each class's sums, which rank the features. A second adds up the cross-products of
the best ones. Some rows are summed apart at first, to choose how many of those features to keep
and how far to shrink their covariance towards its diagonal. Then they are added in.
"""

from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.chunks import ChunkFunction, Sums, add_arrays
from rpdask.data.folds import N_FOLDS, deal_folds, sample_rows
from rpdask.data.sources import MemorySource, RowSource
from rpdask.ensemble.class_sums import ClassMeans, choose_origin, dense_columns, sum_classes
from rpdask.execution.batches import split
from rpdask.execution.memory import check_memory
from rpdask.fitting.checkpoint import Checkpoint

_MAX_HELD_OUT = 3000
_FEATURE_COUNTS = (125, 250, 500, 1000, 2000)
_SHRINKAGES = (0.01, 0.4, 0.85)
_TEMPERATURES = 2.0 ** np.arange(-1, 6.1, 2 / 3)
_MIN_SIGNAL = 2.0  # The variance of a pattern among the means, over that which noise gives.
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Discriminant:
    """Log-likelihoods, up to a constant, that are linear in some standardised features."""

    features: Integers  # (n_kept,)
    center: Floats  # (n_kept,)
    deviations: Floats  # (n_kept,)
    slopes: Floats  # (n_classes, n_kept)
    intercepts: Floats  # (n_classes,)

    def scores(self, X: Matrix) -> Floats:
        """Score rows that have all the features, as an array of shape (n_rows, n_classes)."""
        scaled = (dense_columns(X, self.features) - self.center) / self.deviations
        return scaled @ self.slopes.T + self.intercepts


class DiscriminantFit(NamedTuple):
    """The rule for all the rows, and how the rule without the held-out ones scored those."""

    rule: Discriminant
    held_out: Integers
    scores: Floats  # (n_held_out, n_classes)


class _Setting(NamedTuple):
    n_features: int
    shrinkage: float
    temperature: float  # By which the log-likelihoods are divided.


class _Screened(NamedTuple):
    """The features of the second pass, and the scale on which it sees them."""

    features: Integers
    center: Floats
    deviations: Floats
    means: Floats  # (n_classes, n_screened), centred and scaled

    @classmethod
    def of(cls, classes: ClassMeans, n_features: int) -> "_Screened":
        features = classes.best_features(n_features)
        center = classes.sizes @ classes.means[:, features] / classes.sizes.sum()
        scale = cls(features, center, classes.deviations(features), np.empty(0))
        return scale._replace(means=scale.standardize(classes.means))

    def standardize(self, X: Matrix) -> Floats:
        return (dense_columns(X, self.features) - self.center) / self.deviations


def fit_discriminant(
    source: RowSource,
    labels: Integers,
    groups: Integers | None,
    rng: np.random.RandomState,
    checkpoint: Checkpoint | None = None,
) -> DiscriminantFit:
    """Fit to all the rows of a source. Every class must have a row."""
    n_classes = int(labels.max()) + 1
    remedy = "Merge some classes, or use fewer features."
    check_memory(64 * n_classes * source.shape[1], "Summing the classes", remedy)
    held_out, set_apart = _hold_out(labels, groups, rng)
    train = np.delete(np.arange(len(labels)), set_apart)
    # If no row can be spared, the training rows themselves choose the setting.
    scored = held_out if len(held_out) else sample_rows(labels, _MAX_HELD_OUT, rng)
    sample = source.take(scored)

    def add_up(function: ChunkFunction[Sums], shared: object, rows: Integers) -> Sums:
        if rows is held_out:
            return MemorySource(sample).chunks().add_up(function, shared, labels[rows])
        identity = function.__name__, shared, rows
        saved = None if checkpoint is None else checkpoint.partial_sums(*identity)
        return source.chunks().subset(rows).add_up(function, shared, labels[rows], saved=saved)

    origin = choose_origin(sample)
    add_classes = partial(add_up, sum_classes, (n_classes, origin))
    sums = add_classes(train)
    classes = ClassMeans.of(sums, origin)
    # More features than half the rows would add more noise than signal.
    counts = [count for count in _FEATURE_COUNTS if count <= max(len(labels) / 2, 1000)]
    screened = _Screened.of(classes, counts[-1])
    scatter = _unpack(*add_up(sum_cross_products, screened, train))
    denoised = denoise_means(screened.means, classes.sizes)
    setting, scores = _choose_setting(
        scatter, denoised, classes.sizes, screened.standardize(sample), labels[scored], counts
    )

    means = screened.means
    if len(set_apart):
        classes = ClassMeans.of(add_arrays(sums, add_classes(set_apart)), origin)
        means = screened.standardize(classes.means)
        scatter += _unpack(*add_up(sum_cross_products, screened, set_apart))
        shifts = means - screened.means  # The products were taken about the earlier means.
        scatter -= (shifts.T * classes.sizes) @ shifts
    means = denoise_means(means, classes.sizes)
    kept = slice(setting.n_features)
    factor = _factor(scatter[kept, kept], classes.sizes, setting.shrinkage)
    slopes = linalg.cho_solve((factor, True), means[:, kept].T, check_finite=False).T
    slopes /= setting.temperature
    intercepts = -(slopes * means[:, kept]).sum(axis=1) / 2
    scale = screened.features[kept], screened.center[kept], screened.deviations[kept]
    return DiscriminantFit(Discriminant(*scale, slopes, intercepts), scored, scores)


def sum_cross_products(X: Matrix, labels: Integers, screened: _Screened) -> Sums:
    """Add up the products of the rows' offsets from their classes' means, as a triangle."""
    features, center, deviations, means = screened
    dtype = np.result_type(X.dtype, np.float32)
    unscaled_means = (center + deviations * means).astype(dtype)
    scatter = np.zeros((len(features), len(features)), np.float32)
    for part in split(X.shape[0], _CELLS_AT_ONCE // len(features)):
        some = slice(part.start, part.stop)
        offsets = dense_columns(X if len(part) == X.shape[0] else X[some], features)
        offsets -= unscaled_means[labels[some]]
        offsets /= deviations.astype(dtype)
        # Once they are scaled, float32 errs far less than the shrinkage, and is twice as fast.
        offsets = offsets.astype(np.float32, copy=False)
        scatter += offsets.T @ offsets
    triangle, _ = linalg.lapack.strttp(scatter.T)  # Only half need travel.
    return (triangle,)


def _unpack(triangle: Floats) -> Floats:
    """Turn a packed triangle into its symmetric matrix."""
    upper, _ = linalg.lapack.stpttr(isqrt(2 * len(triangle)), triangle)
    upper = np.triu(upper)
    return upper + np.triu(upper, 1).T


def denoise_means(means: Floats, class_sizes: Integers) -> Floats:
    """Keep what related classes share, and shrink each other difference that noise could explain.

    The means are standardised, of shape (n_classes, n_features).
    """
    roots = np.sqrt(class_sizes)[:, None]
    in_standard_errors = means * roots
    left, singular_values, right = np.linalg.svd(in_standard_errors, full_matrices=False)
    is_signal = singular_values**2 > _MIN_SIGNAL * means.shape[1]
    shared = (left * singular_values * is_signal) @ right
    own = in_standard_errors - shared
    return (shared + own**3 / (own**2 + 1)) / roots


def _hold_out(
    labels: Integers, groups: Integers | None, rng: np.random.RandomState
) -> tuple[Integers, Integers]:
    """Choose the rows to score, and those to sum apart, which add the rest of their groups."""
    numbers = sample_rows(labels, N_FOLDS * _MAX_HELD_OUT, rng, groups)
    folds = deal_folds(labels[numbers], rng, None if groups is None else groups[numbers])
    if not folds:
        return numbers[:0], numbers[:0]
    held_out = numbers[folds[0].held_out]
    if groups is None:
        return held_out, held_out
    set_apart = np.flatnonzero(np.isin(groups, groups[held_out]))
    return held_out, held_out if len(set_apart) == len(held_out) else set_apart


def _factor(scatter: Floats, class_sizes: Integers, shrinkage: float) -> Floats:
    """Find the lower Cholesky factor of the covariance, shrunk towards unit variances."""
    freedom = max(class_sizes.sum() - len(class_sizes), 1)
    covariance = scatter.astype(np.float64) * ((1 - shrinkage) / freedom)
    covariance.flat[:: len(covariance) + 1] += shrinkage
    return linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)


def _choose_setting(
    scatter: Floats,
    means: Floats,
    class_sizes: Integers,
    rows: Floats,
    labels: Integers,
    feature_counts: list[int],
) -> tuple[_Setting, Floats]:
    """Find the setting with the lowest Brier score on standardised rows, and its scores.

    The features are in order of merit, so one Cholesky factor holds those of all the counts.
    """
    truth = labels[:, None] == np.arange(len(class_sizes))
    lowest_loss = np.inf
    for shrinkage in _SHRINKAGES:
        factor = _factor(scatter, class_sizes, shrinkage)
        for count in sorted({min(count, len(factor)) for count in feature_counts}):
            own_means = means[:, :count].T
            slopes = linalg.cho_solve((factor[:count, :count], True), own_means, check_finite=False)
            likelihoods = rows[:, :count] @ slopes - (slopes * own_means).sum(axis=0) / 2
            for temperature in _TEMPERATURES.tolist():
                scores = likelihoods / temperature
                # A small class's mean is noisy, and that alone may hold it back as its prior would.
                loss = min(
                    np.square(special.softmax(scores + log_priors, axis=1) - truth).sum()
                    for log_priors in (0, np.log(class_sizes))
                )
                if loss < lowest_loss:
                    lowest_loss = loss
                    best = _Setting(count, shrinkage, temperature), scores
    return best
