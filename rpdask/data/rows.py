"""Centred and scaled rows, dense or sparse, ready to be projected."""

from abc import ABC, abstractmethod
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix
from rpdask.kernels.rescaling import scale_into

_FARTHEST = 1e30  # An outlier is pulled in to here, where no square overflows.
_CELLS_IN_CACHE = 2**16
_WIDE = 5000


class Scaling(NamedTuple):
    """Each feature becomes (x - center) * factor."""

    center: Floats
    factor: Floats

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        return self.center.ndim == 1 and self.center.shape == self.factor.shape


class Rows(ABC):
    """The rows X of a data set, after scaling."""

    n_rows: int
    n_features: int

    def project(self, candidates: Floats, rough: bool = False) -> Floats:
        """Give (n_blocks, n_candidates, n_components, n_rows), in float32 if `rough`.

        A candidate is a matrix (n_components, n_features), or the indices of as many features.
        Each block has a product of its own, so that not even its rounding depends on the others.
        """
        if candidates.dtype.kind == "i":
            projected = self.gather(candidates.ravel(), rough)
        else:
            weights = candidates.reshape(len(candidates), -1, self.n_features)
            projected = self.combine_features(weights, rough)
        return np.ascontiguousarray(projected).reshape(*candidates.shape[:3], self.n_rows)

    @abstractmethod
    def take(self, order: Integers) -> "Rows":
        """Give the rows X[order], for projecting only."""

    @abstractmethod
    def gather(self, features: Integers, rough: bool) -> Floats:
        """Give X'[features]."""

    @abstractmethod
    def combine_features(self, weights: Floats, rough: bool = False) -> Floats:
        """Give weights X'."""

    @abstractmethod
    def combine_rows(self, weights: Floats) -> Floats:
        """Give weights X."""

    @abstractmethod
    def gram(self) -> Floats:
        """Give X X'."""

    @property
    @abstractmethod
    def n_stored(self) -> int:
        """The number of cells held in memory."""


class DenseRows(Rows):
    """Rows held feature by feature, so that projected coordinates come out contiguous."""

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.n_features, self.n_rows = columns.shape

    @cached_property
    def _rough_columns(self) -> Floats:
        return self.columns.astype(np.float32)

    def take(self, order: Integers) -> Rows:
        if self.n_features > _WIDE and 2 * len(order) > self.n_rows:
            return _Reordered(self, order)
        return DenseRows(self.columns.take(order, axis=1))

    def gather(self, features: Integers, rough: bool) -> Floats:
        return (self._rough_columns if rough else self.columns).take(features, axis=0)

    def combine_features(self, weights: Floats, rough: bool = False) -> Floats:
        columns = self._rough_columns if rough else self.columns
        if weights.dtype == columns.dtype or self.n_features <= _WIDE:
            return weights.astype(columns.dtype, copy=False) @ columns
        # Converted in pieces, wide weights stay in cache.
        pieces = (slice(left, left + _WIDE) for left in range(0, self.n_features, _WIDE))
        return reduce(np.add, (weights[..., x].astype(columns.dtype) @ columns[x] for x in pieces))

    def combine_rows(self, weights: Floats) -> Floats:
        return weights @ self.columns.T

    def gram(self) -> Floats:
        return self.columns.T @ self.columns

    @property
    def n_stored(self) -> int:
        return self.columns.size


class _Reordered(DenseRows):
    """Wide rows are cheaper to reorder after each projection than to copy."""

    def __init__(self, whole: DenseRows, order: Integers) -> None:
        super().__init__(whole.columns)
        self.n_rows, self._whole, self._order = len(order), whole, order

    def project(self, candidates: Floats, rough: bool = False) -> Floats:
        return self._whole.project(candidates, rough).take(self._order, axis=-1)


class SparseRows(Rows):
    """A sparse matrix less a centre, which is subtracted only after each product."""

    def __init__(self, matrix: Matrix, center: Floats) -> None:
        # By feature, a product reads the weights once and in order.
        self.columns, self.center = sparse.csr_array(matrix.T), center
        self.n_rows, self.n_features = matrix.shape

    def take(self, order: Integers) -> Rows:
        return SparseRows(self.columns[:, order].T, self.center)

    def gather(self, features: Integers, rough: bool) -> Floats:
        return _rounded(self.columns[features].toarray() - self.center[features, None], rough)

    def combine_features(self, weights: Floats, rough: bool = False) -> Floats:
        products = (weights.reshape(-1, self.n_features) @ self.columns).reshape(
            *weights.shape[:-1], -1
        )
        return _rounded(products - (weights @ self.center)[..., None], rough)

    def combine_rows(self, weights: Floats) -> Floats:
        return weights @ self.columns.T - np.outer(weights.sum(axis=1), self.center)

    def gram(self) -> Floats:
        overlaps = self.center @ self.columns - self.center @ self.center / 2
        return (self.columns.T @ self.columns).toarray() - overlaps - overlaps[:, None]

    @property
    def n_stored(self) -> int:
        return self.columns.nnz + self.n_features


def _rounded(values: Floats, rough: bool) -> Floats:
    return values.astype(np.float32, order="C") if rough else values


def scale_rows(X: Matrix, scaling: Scaling, order: Integers) -> Rows:
    """Copy the rows X[order], scaled."""
    center, factor = scaling
    if X.shape[1:] != center.shape:
        raise ValueError(f"X has shape {X.shape}, not {len(center)} columns.")
    if sparse.issparse(X):
        matrix = sparse.csr_array(X[order], dtype=np.float64)
        with np.errstate(over="ignore"):
            matrix.data = np.clip(matrix.data * factor[matrix.indices], -_FARTHEST, _FARTHEST)
            return SparseRows(matrix, center * factor)
    columns, down = np.empty((X.shape[1], len(order))), max(_CELLS_IN_CACHE // X.shape[1], 64)
    across = _CELLS_IN_CACHE // max(min(down, len(order)), 1)
    for top, left in product(range(0, len(order), down), range(0, X.shape[1], across)):
        cells = np.ascontiguousarray(X[order[top : top + down], left : left + across], np.float64)
        scale_into(columns, top, left, cells, center, factor, _FARTHEST)
    return DenseRows(columns)
