"""Measure how unlike every class a row is. docs/large-data.md gives the method.

A classifier's probabilities cannot tell, since they only compare the known classes. So this is a
small model of its own: where each class lies, and how far held-out rows stray from it.
"""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.folds import deal_folds, sample_rows
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.data.sources import RowSource
from rpdask.ensemble.class_sums import ClassMeans, choose_origin, dense_columns, sum_classes
from rpdask.execution.blas import one_blas_thread
from rpdask.messages import SmallClassError

MAX_ROWS = 5000
_MAX_FEATURES = 1000
_PRIOR_ROWS = 3  # A small class's usual distance is drawn this much towards that of all classes.
_FARTHEST = 1e30


@dataclass(frozen=True)
class Centroids:
    """The classes' means, in the features that tell them apart best."""

    features: Integers  # (n_used,)
    center: Floats  # (n_used,)
    deviations: Floats  # (n_used,)
    means: Floats  # (n_classes, n_used), centred and scaled
    directions: Floats  # (n_used, n_directions): they span the means, with unit variance in a class

    @classmethod
    def fit(cls, X: Matrix, labels: Integers, n_classes: int) -> "Centroids":
        """Fit to rows among which every class occurs."""
        origin = choose_origin(X)
        classes = ClassMeans.of(sum_classes(X, labels, (n_classes, origin)), origin)
        features = classes.best_features(_MAX_FEATURES)
        center = classes.means[:, features].mean(axis=0)
        deviations = classes.deviations(features)
        means = (classes.means[:, features] - center) / deviations
        basis = np.linalg.svd(means, full_matrices=False).Vh[: n_classes - 1].T
        scaled = (dense_columns(X, features) - center) / deviations
        residuals = scaled @ basis - (means @ basis)[labels]
        # One more row's worth of unit variance keeps the covariance from being singular.
        covariance = (residuals.T @ residuals + np.eye(basis.shape[1])) / (len(labels) + 1)
        directions = np.linalg.solve(np.linalg.cholesky(covariance), basis.T).T
        return cls(features, center, deviations, means, directions)

    def distances(self, X: Matrix) -> tuple[Integers, Floats]:
        """Find each row's nearest class, and two logarithms of squared distances from it.

        The first is along the directions that separate classes, and the second in all the features.
        """
        with np.errstate(over="ignore"):
            scaled = (dense_columns(X, self.features) - self.center) / self.deviations
        np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
        points = scaled @ self.directions
        centroids = self.means @ self.directions
        nearest = (np.square(centroids).sum(axis=1) - 2 * points @ centroids.T).argmin(axis=1)
        points -= centroids[nearest]
        scaled -= self.means[nearest]
        squares = [np.einsum("ij,ij->i", offsets, offsets) for offsets in (points, scaled)]
        return nearest, np.log1p(np.transpose(squares))

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together."""
        widths = self.center.shape, self.deviations.shape, self.means.shape[1:]
        return {*widths, self.directions.shape[:-1]} == {self.features.shape}


@dataclass(frozen=True)
class Novelty:
    """Centroids, and how far from them the held-out training rows were."""

    centroids: Centroids
    usual: Floats  # (n_classes, 2): the mean of each distance, among the rows nearest to a class
    spreads: Floats  # (2,): the deviations about those means
    reference: Floats  # (n_held_out,): the held-out rows' scores, in order

    def unusualness(self, X: Matrix) -> Floats:
        """Find the share of held-out training rows that were less unusual than each row."""
        scores = _scores(*self.centroids.distances(X), self.usual, self.spreads)
        # The row counts as one of them, so that a rate of false alarms holds in small samples too.
        return np.searchsorted(self.reference, scores) / (len(self.reference) + 1)

    @property
    def min_rate(self) -> float:
        """The lowest rate of false alarms that the held-out rows can vouch for."""
        return 1 / (len(self.reference) + 1)

    def fits(self, n_features: int, n_classes: int) -> bool:
        """Tell whether arrays from a file suit a model of these sizes."""
        features = self.centroids.features
        is_within = features.dtype.kind == "i" and ((features >= 0) & (features < n_features)).all()
        shapes = self.usual.shape, self.spreads.shape, len(self.centroids.means)
        return bool(is_within) and shapes == ((n_classes, 2), (2,), n_classes)


@one_blas_thread()
def fit_novelty(source: RowSource, labels: Integers, groups: Integers | None, seed: int) -> Novelty:
    """Fit to a sample of the rows. Each is scored by centroids that never saw it or its group."""
    rng = shuffler(derive_seed(seed, "novelty"))
    n_classes = int(labels.max()) + 1
    numbers = sample_rows(labels, MAX_ROWS, rng, groups)
    X = source.take(numbers)
    labels = labels[numbers]
    folds = deal_folds(labels, rng, None if groups is None else groups[numbers])
    if not folds:
        raise SmallClassError("{unassigned} needs rows to hold out, and no class can spare any.")
    held_out = [
        Centroids.fit(X[train], labels[train], n_classes).distances(X[rows])
        for train, rows in folds
    ]
    nearest, distances = map(np.concatenate, zip(*held_out, strict=True))

    totals = np.tile(_PRIOR_ROWS * distances.mean(axis=0), (n_classes, 1))
    np.add.at(totals, nearest, distances)
    usual = totals / (np.bincount(nearest, minlength=n_classes) + _PRIOR_ROWS)[:, None]
    spreads = np.maximum((distances - usual[nearest]).std(axis=0), 1e-6)
    reference = np.sort(_scores(nearest, distances, usual, spreads))
    return Novelty(Centroids.fit(X, labels, n_classes), usual, spreads, reference)


def _scores(nearest: Integers, distances: Floats, usual: Floats, spreads: Floats) -> Floats:
    return ((distances - usual[nearest]) / spreads).max(axis=1)
