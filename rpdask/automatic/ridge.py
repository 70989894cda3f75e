"""Ridge regression of any matrix of targets, on weighted features or on a Gaussian kernel.

Averaging least squares over ever more large Gaussian projections tends to a ridge. Following each
projection by a cosine tends to the Gaussian kernel, and drawing some features with more variance
tends to weighting them. These limits cost one Gram matrix and have no noise from the draws, so
they stand in for the many blocks that would approximate them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from rpdask._typing import Floats, Integers
from rpdask.automatic.evidence import penalty_from_kernel, penalty_from_scatter
from rpdask.data.rows import Rows
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled

_TINY = 1e-30
_CELLS_AT_ONCE = 2**19
_CELLS_IN_CACHE = 2**16


class Setting(NamedTuple):
    """One choice of a ridge's constants. Both are relative, so the data's units do not matter."""

    penalty: float | None  # In units of the rows' total variance. None takes the likeliest.
    gamma: float | None = None  # The kernel is exp(-gamma * squared distance / its mean).


@dataclass(frozen=True)
class TrainingSet:
    """The rows `train` of some scaled rows, with their targets."""

    rows: Rows
    train: Integers
    targets: Floats  # (n_train, n_targets)
    groups: Integers | None = None  # (n_train,)
    plain_gram: Floats | None = None  # Of all the rows with equal weights, if it is at hand.
    dtype: type[np.floating] = np.float32

    def gram(self, weights: Floats) -> Floats:
        """Compute the inner products of all the rows, after weighting their features."""
        if self.plain_gram is not None and (weights == 1).all():
            return self.plain_gram
        return self.rows.weighted_gram(weights, self.dtype)

    def combine_rows(self, amounts: Floats) -> Floats:
        """Add up the training rows in amounts of shape (n_train, k), to shape (k, n_features)."""
        padded = np.zeros((amounts.shape[1], self.rows.n_rows))
        padded[:, self.train] = amounts.T
        return self.rows.combine_rows(padded, self.dtype)

    @cached_property
    def means(self) -> Floats:
        """Each feature's mean over the training rows."""
        n_train = len(self.train)
        return self.combine_rows(np.full((n_train, 1), 1 / n_train))[0].astype(np.float64)


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge. Its scores are linear in the features, or else in the kernel's values."""

    coefficients: Floats  # (n_targets, n_features), or with a kernel (n_targets, n_train)
    intercepts: Floats  # (n_targets,)
    # With a kernel, it is exp(-sum(precisions * squared differences)) to each training row.
    precisions: Floats | None = None

    def stretched(self, factor: float, center: Floats) -> "Ridge":
        """Move the scores away from `center` by a factor."""
        return replace(
            self,
            coefficients=(factor * self.coefficients).astype(self.coefficients.dtype),
            intercepts=center + factor * (self.intercepts - center),
        )

    def linear_scores(self, rows: Rows) -> Floats:
        """Compute the scores of a ridge without a kernel: (n_rows, n_targets)."""
        return rows.combine_features(self.coefficients).T + self.intercepts

    def kernel_scores(self, rows: Rows, features: Integers, support: Floats) -> Floats:
        """Compute scores, from training rows of shape (len(features), n_train).

        This is in float64. The rounding of float32 would depend on how the rows are chunked,
        and now and then it would move a vote.
        """
        assert self.precisions is not None
        exponents = np.zeros((rows.n_rows, support.shape[1]))
        new_lengths = np.zeros(rows.n_rows)
        old_lengths = np.zeros(support.shape[1])
        used = np.flatnonzero(self.precisions[features])
        for part in split(len(used), max(_CELLS_IN_CACHE // max(exponents.shape), 256)):
            places = used[part.start : part.stop]
            precisions = self.precisions[features[places]].astype(np.float64)
            new = rows.gather(features[places])
            old = support[places].astype(np.float64)
            weighted = 2 * precisions[:, None] * old
            exponents += new.T @ weighted
            new_lengths += precisions @ np.square(new, out=new)
            old_lengths += precisions @ np.square(old, out=old)
        exponents -= new_lengths[:, None]
        exponents -= old_lengths
        kernel = np.exp(np.minimum(exponents, 0, out=exponents), out=exponents)
        return kernel @ self.coefficients.T + self.intercepts


def fit_linear(
    data: TrainingSet, weights: Floats, penalties: Sequence[float | None]
) -> list[Ridge]:
    """Fit a ridge for each penalty. A feature with the weight w is penalised 1 / w**2 times."""
    means = data.targets.mean(axis=0)
    centered = data.targets - means
    if np.count_nonzero(weights) < len(data.train):
        coefficients = _solve_among_features(data, weights, centered, penalties)
    else:
        gram = _submatrix(data.gram(weights), data.train, data.train)
        duals = np.hstack(
            [_solve_among_rows(gram.astype(np.float64), centered, penalty) for penalty in penalties]
        )
        coefficients = data.combine_rows(duals) * np.square(weights, dtype=data.dtype)
    return [
        Ridge(part, means - part @ data.means) for part in np.split(coefficients, len(penalties))
    ]


def fit_kernel(
    data: TrainingSet, weights: Floats, settings: Sequence[Setting], held_out: Integers
) -> list[tuple[Ridge, Floats]]:
    """Fit a kernel ridge for each setting, and also score the held-out rows with it."""
    gram = data.gram(weights)
    within = squared_distances(gram, data.train, data.train)
    across = squared_distances(gram, held_out, data.train)
    del gram  # Matrices of all pairs of rows are the bulk of a fit's memory.
    unit = max(float(within.mean()), 1e-12)
    means = data.targets.mean(axis=0)
    fitted = []
    for penalty, gamma in settings:
        assert gamma is not None
        rate = gamma / unit
        kernel = np.empty(within.shape)
        for rows in split(len(within), _CELLS_IN_CACHE // len(within)):
            kernel[rows.start : rows.stop] = np.exp(-rate * within[rows.start : rows.stop])
        kernel_means = kernel.mean(axis=0)
        duals = _solve_among_rows(kernel, data.targets - means, penalty)
        del kernel
        intercepts = means - kernel_means @ duals
        precisions = (rate * np.square(weights)).astype(data.dtype)
        ridge = Ridge(np.ascontiguousarray(duals.T), intercepts, precisions)
        fitted.append((ridge, np.exp(-rate * across) @ duals + intercepts))
    return fitted


def squared_distances(gram: Floats, first: Integers, second: Integers) -> Floats:
    """Compute the squared distances between two sets of rows, from all their inner products."""
    lengths = gram.diagonal()
    distances = _submatrix(gram, first, second)
    distances *= -2
    distances += lengths[first, None]
    distances += lengths[second]
    return np.maximum(distances, 0, out=distances)


def _submatrix(matrix: Floats, rows: Integers, columns: Integers) -> Floats:
    """Copy matrix[rows][:, columns]. In pieces, this is several times as fast as `np.ix_`."""
    result = np.empty((len(rows), len(columns)), matrix.dtype)
    for part in split(len(rows), _CELLS_IN_CACHE // len(matrix)):
        some = slice(part.start, part.stop)
        result[some] = matrix[rows[some]].take(columns, axis=1)
    return result


def _solve_among_rows(system: Floats, centered_targets: Floats, penalty: float | None) -> Floats:
    """Find each training row's coefficients, from their kernel matrix, which is overwritten.

    The coefficients add up to zero, which leaves the intercept free.
    """
    stop_if_cancelled()
    size = system.trace() / len(system)
    means = system.mean(axis=0)
    system -= means
    system -= (means - means.mean())[:, None]
    # If the rows are all but equal, their variance is only the rounding of float32.
    variance = max(system.trace() / len(system), 1e-5 * size, _TINY)
    if penalty is None:
        penalty = penalty_from_kernel(system / variance, centered_targets)
    duals = _solve(system, penalty * variance, centered_targets)
    return duals - duals.mean(axis=0)


def _solve_among_features(
    data: TrainingSet, weights: Floats, centered_targets: Floats, penalties: Sequence[float | None]
) -> Floats:
    """Find the same ridge from the features' cross-products, where those are fewer."""
    kept = np.flatnonzero(weights)
    scatter = np.zeros((len(kept), len(kept)))
    overlaps = np.zeros((len(kept), centered_targets.shape[1]))
    sums = np.zeros(len(kept))
    rows_at_once = _CELLS_AT_ONCE // max(len(kept), data.rows.n_stored // data.rows.n_rows)
    for part in split(len(data.train), rows_at_once):
        stop_if_cancelled()
        some = slice(part.start, part.stop)
        columns = data.rows.take(data.train[some]).gather(kept) * weights[kept, None]
        scatter += columns @ columns.T
        overlaps += columns @ centered_targets[some]
        sums += columns.sum(axis=1)
    scatter -= np.outer(sums, sums / len(data.train))
    variance = max(scatter.trace() / len(data.train), _TINY)
    solutions = []
    for penalty in penalties:
        if penalty is None:
            deviation = np.sqrt(variance)
            penalty = penalty_from_scatter(
                scatter / variance, overlaps / deviation, centered_targets
            )
        solutions.append(_solve(scatter.copy(), penalty * variance, overlaps))
    coefficients = np.zeros((len(penalties) * overlaps.shape[1], len(weights)))
    coefficients[:, kept] = np.hstack(solutions).T * weights[kept]
    return coefficients


def _solve(symmetric: Floats, ridge: float, right: Floats) -> Floats:
    """Solve in place. Unlike Cholesky's method, LU bears a matrix that rounding left indefinite."""
    symmetric.flat[:: len(symmetric) + 1] += ridge
    factors = linalg.lu_factor(symmetric.T, overwrite_a=True, check_finite=False)
    return linalg.lu_solve(factors, right, check_finite=False)
