"""Each class's sums over its rows, and the features that they show to differ between classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.chunks import Sums

# Shares of the median variance. They keep features that are nearly always zero from being
# taken for precise.
_SCREENING_FLOOR = 2.0
_SCALING_FLOOR = 0.1


def choose_origin(X: Matrix) -> Floats:
    """Choose a point near the rows. Squares are taken about it, so that they keep their digits."""
    return X.mean(axis=0, dtype=np.float64) if isinstance(X, np.ndarray) else np.zeros(X.shape[1])


def sum_classes(X: Matrix, labels: Integers, shared: tuple[int, Floats]) -> Sums:
    """Return each class's size and sum, and each feature's sum of squares, about an origin."""
    n_classes, origin = shared
    n_rows, n_features = X.shape
    sizes = np.bincount(labels, minlength=n_classes)
    if isinstance(X, np.ndarray):
        centered = X - origin
        members = sparse.csr_array((np.ones(n_rows), (labels, range(n_rows))), (n_classes, n_rows))
        return sizes, members @ centered, np.einsum("ij,ij->j", centered, centered)
    values = X.data.astype(np.float64)
    cells = (labels.astype(np.int64) * n_features).repeat(np.diff(X.indptr))
    cells += X.indices
    sums = np.bincount(cells, values, n_classes * n_features).reshape(n_classes, n_features)
    squares = np.bincount(X.indices, np.square(values, out=values), n_features)
    if origin.any():
        squares += origin * (n_rows * origin - 2 * sums.sum(axis=0))
        sums -= sizes[:, None] * origin
    return sizes, sums, squares


@dataclass(frozen=True)
class ClassMeans:
    """What `sum_classes` tells. A class with no rows has the mean of all the rows."""

    sizes: Integers  # (n_classes,)
    means: Floats  # (n_classes, n_features)
    within: Floats  # (n_features,): the variance within classes
    between: Floats  # (n_features,): the variance of the classes' means, over the rows

    @classmethod
    def of(cls, sums: Sums, origin: Floats) -> "ClassMeans":
        """Turn sums about `origin` into means and variances."""
        sizes, totals, squares = sums
        n_rows = sizes.sum()
        overall = totals.sum(axis=0) / n_rows
        means = np.where(sizes[:, None] > 0, totals / np.maximum(sizes, 1)[:, None], overall)
        residual = np.maximum(squares - sizes @ means**2, 0)
        within = residual / max(n_rows - np.count_nonzero(sizes), 1)
        return cls(sizes, means + origin, within, sizes @ (means - overall) ** 2 / n_rows)

    def best_features(self, n_wanted: int) -> Integers:
        """List the features whose means differ most for their noise, best first."""
        ratios = self.between / (self.within + _SCREENING_FLOOR * self._typical_variance())
        return np.argsort(-ratios, kind="stable")[:n_wanted]

    def deviations(self, features: Integers) -> Floats:
        """Return these features' deviations within classes, kept well above zero."""
        return np.sqrt(self.within[features] + _SCALING_FLOOR * self._typical_variance())

    def _typical_variance(self) -> float:
        for variances in self.within, self.between:
            if (varying := variances[variances > 1e-12 * (self.within + self.between)]).size:
                return float(np.median(varying))
        return 1.0


def dense_columns(X: Matrix, features: Integers) -> Floats:
    """Copy some columns into a dense array of floats."""
    picked = X[:, features]
    dense = picked if isinstance(picked, np.ndarray) else picked.toarray()
    return dense.astype(np.result_type(dense.dtype, np.float32), copy=False)
