"""One discriminant on all the features: its fit, its posteriors, and Fisher's projection.

It is fitted by the kernel that scores the ensemble's projections. A class's score is
-2 log posterior up to a constant, with the classes' shares of the rows as their priors.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.folds import sort_by_class
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling, describe_columns
from rpdask.kernels import posteriors
from rpdask.kernels.discriminants import Discriminants
from rpdask.kernels.scoring import ClassBounds

# Skipping the centring loses digits when a mean is more standard deviations from zero than this.
_MAX_UNCENTERED = 1e3
_MIN_FEATURES_FOR_BLAS = 64  # With fewer, the kernel is faster at a quadratic rule.


class Rule(NamedTuple):
    """All that the posteriors of new rows depend on."""

    scaling: Scaling
    discriminants: Discriminants  # Of the scaled features, as one block.
    prior_ratios: Floats  # (n_classes,): each prior over the class's share of the training rows

    @property
    def is_quadratic(self) -> bool:
        """Whether each class has its own covariance."""
        return self.discriminants.whiteners.shape[1] > 1

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that `posteriors` takes."""
        parts = self.discriminants
        n_products = parts.whiteners.size if self.is_quadratic else parts.slopes.size
        return 1e-10 * n_products + 1e-9 * len(self.scaling.center) + 1e-8 * len(self.prior_ratios)

    def posteriors(self, X: Matrix) -> Floats:
        """Compute the probabilities of the classes, of shape (n_rows, n_classes)."""
        scores = None if self.is_quadratic else self._score_without_scaling(X)
        if scores is None:
            scores = self._score(_scaled_columns(X, self.scaling, np.arange(X.shape[0])))
        return _to_posteriors(scores, self.prior_ratios)

    def _score_without_scaling(self, X: Matrix) -> Floats | None:
        """Score a linear rule in one product. Return None if that would be inexact."""
        center, factor = self.scaling
        if np.abs(center * factor).max() > _MAX_UNCENTERED:
            return None
        slopes = self.discriminants.slopes[0, 1:] * factor  # The first class's are zero.
        scores = np.zeros((len(self.prior_ratios), X.shape[0]))
        with np.errstate(over="ignore", invalid="ignore"):
            scores[1:] = slopes @ X.astype(np.float64, copy=False).T - (slopes @ center)[:, None]
        scores += self.discriminants.intercepts.T
        return scores if np.abs(scores).max() < 1e300 else None

    def _score(self, columns: Floats) -> Floats:
        if not self.is_quadratic or len(columns) < _MIN_FEATURES_FOR_BLAS:
            return posteriors.score(columns, self.discriminants)
        intercepts, _, means, whiteners = (part[0] for part in self.discriminants)
        distances = []
        for mean, whitener in zip(means, whiteners, strict=True):
            whitened = whitener @ (columns - mean[:, None])
            distances.append(np.einsum("ij,ij->j", whitened, whitened))
        return np.array(distances) + intercepts[:, None]


class Projection(NamedTuple):
    """Fisher's directions, which best separate the classes' means."""

    scalings: Floats  # (n_features, n_directions), with unit variance within classes
    directions: Floats  # (n_directions, n_features), with unit length
    explained_variance_ratio: Floats  # (n_directions,)


class FittedDiscriminant(NamedTuple):
    """What `fit_discriminant` finds."""

    rule: Rule
    means: Floats  # (n_classes, n_features)
    left_out_posteriors: Floats  # (n_rows, n_classes)
    projection: Projection


def fit_discriminant(
    X: Matrix, labels: Integers, priors: Floats, quadratic: bool, n_directions: int
) -> FittedDiscriminant:
    """Fit rows whose `labels` count the classes from 0."""
    n_rows, n_features = X.shape
    sizes = np.bincount(labels)
    scaling = describe_columns(X).scaling(standardize=True)
    order, bounds = sort_by_class(labels)
    columns = _scaled_columns(X, scaling, order)
    pooled = posteriors.fit(columns, bounds, quadratic=False)
    discriminants = posteriors.fit(columns, bounds, quadratic=True) if quadratic else pooled
    rule = Rule(scaling, discriminants, prior_ratios=priors * (n_rows / sizes))

    scores = posteriors.score(columns, discriminants, ClassBounds(bounds, bounds, leave_out=True))
    if quadratic:
        n_spare_rows = sizes - 1 - n_features
    else:
        n_spare_rows = np.minimum(sizes - 1, n_rows - len(sizes) - n_features)
    scores[:, (n_spare_rows < 1).repeat(sizes)] = np.nan

    means = pooled.means[0]
    return FittedDiscriminant(
        rule=rule,
        means=scaling.center + means / np.where(scaling.factor > 0, scaling.factor, 1),
        left_out_posteriors=_to_posteriors(scores, rule.prior_ratios)[np.argsort(order)],
        projection=_fit_projection(means, pooled.whiteners[0, 0], priors, scaling, n_directions),
    )


def _fit_projection(
    means: Floats, whitener: Floats, priors: Floats, scaling: Scaling, n_directions: int
) -> Projection:
    whitened = (means - priors @ means) @ whitener.T
    weighted = np.sqrt(priors)[:, None] * whitened
    _, deviations, axes = np.linalg.svd(weighted, full_matrices=False)
    scalings = (axes[:n_directions] @ whitener * scaling.factor).T
    first_nonzero = (scalings != 0).argmax(axis=0)
    scalings *= np.sign(scalings[first_nonzero, np.arange(n_directions)])
    lengths = np.hypot.reduce(scalings, initial=0)
    return Projection(
        scalings=np.ascontiguousarray(scalings),
        directions=(scalings / np.where(lengths > 0, lengths, 1)).T,
        explained_variance_ratio=deviations[:n_directions] ** 2 / (deviations @ deviations or 1),
    )


def _scaled_columns(X: Matrix, scaling: Scaling, order: Integers) -> Floats:
    rows = scale_rows(X, scaling, order)
    return np.ascontiguousarray(rows.gather(np.arange(rows.n_features)))


def _to_posteriors(scores: Floats, prior_ratios: Floats) -> Floats:
    """Turn scores (n_classes, n_rows), whose long axis is the contiguous one, into posteriors."""
    with np.errstate(divide="ignore"):
        return special.softmax(np.log(prior_ratios)[:, None] - scores / 2, axis=0).T
