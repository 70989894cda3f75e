"""Centred and scaled rows, dense or sparse, ready to be projected."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import product

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.scaling import Scaling
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.rescaling import scale_into

_FARTHEST = 1e30  # An outlier is pulled in to here, where no square overflows.
_CELLS_IN_CACHE = 2**16
_CELLS_PER_PRODUCT = 2**18
_WIDE = 5000
_MAX_SPARSE_DENSITY = 0.02  # Above it, a dense product is quicker than a sparse one.


class Rows(ABC):
    """The rows X of a data set, after scaling."""

    n_rows: int
    n_features: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_features

    @abstractmethod
    def take(self, order: Integers) -> "Rows":
        """Keep the rows X[order]. The result can only gather and combine features."""

    @abstractmethod
    def gather(self, features: Integers, dtype: DTypeLike = np.float64) -> Floats:
        """Pick features, as an array of shape (n_picked, n_rows)."""

    @abstractmethod
    def combine_features(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        """Compute weights @ X.T, from weights of shape (..., n_features)."""

    @abstractmethod
    def combine_rows(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        """Compute weights @ X, from weights of shape (n_combinations, n_rows)."""

    @abstractmethod
    def gram(self) -> Floats:
        """Compute X @ X.T."""

    @abstractmethod
    def sums_of_squares(self, rows: Integers) -> Floats:
        """Add up each feature's squares over some of the rows."""

    def weighted_gram(self, weights: Floats, dtype: DTypeLike = np.float32) -> Floats:
        """Compute X @ X.T after multiplying each feature by its weight."""
        gram = np.zeros((self.n_rows, self.n_rows), dtype)
        used = np.flatnonzero(weights)
        for part in split(len(used), max(_CELLS_PER_PRODUCT // self.n_rows, 1024)):
            stop_if_cancelled()
            features = used[part.start : part.stop]
            columns = self.gather(features, dtype)
            columns *= weights[features, None].astype(dtype)
            gram += columns.T @ columns
        return gram

    @property
    @abstractmethod
    def n_stored(self) -> int:
        """The number of cells held in memory."""


class DenseRows(Rows):
    """Rows held feature by feature, so that projected coordinates come out contiguous.

    They are in float64, or in float32 where memory matters more than the last digits.
    """

    def __init__(self, columns: Floats) -> None:
        self.columns = columns
        self.n_features, self.n_rows = columns.shape

    @cached_property
    def _columns_in_float32(self) -> Floats:
        return self.columns.astype(np.float32, copy=False)

    def _columns_for(self, dtype: DTypeLike) -> Floats:
        return self._columns_in_float32 if dtype == np.float32 else self.columns

    def _pieces(self, dtype: DTypeLike) -> Iterator[tuple[slice, Floats]]:
        """Yield a few features at a time, so that converted values stay in cache."""
        columns = self._columns_for(dtype)
        step = _WIDE if columns.dtype == dtype else max(_CELLS_PER_PRODUCT // self.n_rows, 16)
        for start in range(0, self.n_features, step):
            features = slice(start, start + step)
            yield features, columns[features].astype(dtype, copy=False)

    def take(self, order: Integers) -> Rows:
        is_large = self.n_features > _WIDE or self.columns.dtype == np.float32
        if is_large and 2 * len(order) > self.n_rows:
            return _Reordered(self, order)
        return DenseRows(self.columns.take(order, axis=1))

    def gather(self, features: Integers, dtype: DTypeLike = np.float64) -> Floats:
        return self._columns_for(dtype).take(features, axis=0).astype(dtype, copy=False)

    def combine_features(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        columns = self._columns_for(dtype)
        if weights.dtype == columns.dtype == dtype:
            return weights @ columns
        pieces = self._pieces(dtype)
        return reduce(np.add, (weights[..., some].astype(dtype) @ piece for some, piece in pieces))

    def combine_rows(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        columns = self._columns_for(dtype)
        weights = weights.astype(dtype, copy=False)
        if columns.dtype == dtype:
            return weights @ columns.T
        return np.hstack([weights @ piece.T for _, piece in self._pieces(dtype)])

    def gram(self) -> Floats:
        if self.columns.dtype == np.float64:
            return self.columns.T @ self.columns
        return self.weighted_gram(np.ones(self.n_features), np.float64)

    def sums_of_squares(self, rows: Integers) -> Floats:
        counted = np.bincount(rows, minlength=self.n_rows).astype(np.float32)
        columns = self._columns_in_float32
        parts = np.array_split(columns, columns.size // _CELLS_IN_CACHE + 1)
        return np.concatenate([np.square(part) @ counted for part in parts], dtype=np.float64)

    @property
    def n_stored(self) -> int:
        return self.columns.size


class _Reordered(DenseRows):
    """Wide rows are cheaper to reorder after each projection than to copy."""

    def __init__(self, whole: DenseRows, order: Integers) -> None:
        super().__init__(whole.columns)
        self.n_rows = len(order)
        self._whole = whole
        self._order = order

    def gather(self, features: Integers, dtype: DTypeLike = np.float64) -> Floats:
        return self._whole.gather(features, dtype).take(self._order, axis=-1)

    def combine_features(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        return self._whole.combine_features(weights, dtype).take(self._order, axis=-1)


class SparseRows(Rows):
    """A sparse matrix less a centre, which is subtracted only after each product."""

    def __init__(self, matrix: Matrix, center: Floats) -> None:
        # By feature, a product reads the weights once and in order.
        self.columns = sparse.csr_array(matrix.T)
        self.center = center
        self.n_rows, self.n_features = matrix.shape

    def take(self, order: Integers) -> Rows:
        return SparseRows(self.columns[:, order].T, self.center)

    def gather(self, features: Integers, dtype: DTypeLike = np.float64) -> Floats:
        centered = self.columns[features].toarray() - self.center[features, None]
        return np.ascontiguousarray(centered, dtype)

    def combine_features(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        products = (weights.reshape(-1, self.n_features) @ self.columns).reshape(
            *weights.shape[:-1], -1
        )
        return np.ascontiguousarray(products - (weights @ self.center)[..., None], dtype)

    def combine_rows(self, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
        return weights @ self.columns.T - np.outer(weights.sum(axis=1), self.center)

    def gram(self) -> Floats:
        overlaps = self.center @ self.columns - self.center @ self.center / 2
        return (self.columns.T @ self.columns).toarray() - overlaps - overlaps[:, None]

    def weighted_gram(self, weights: Floats, dtype: DTypeLike = np.float32) -> Floats:
        if self.n_stored > _MAX_SPARSE_DENSITY * self.n_rows * self.n_features:
            return super().weighted_gram(weights, dtype)
        weighted = SparseRows(self.columns.T * weights, self.center * weights)
        return weighted.gram().astype(dtype)

    def sums_of_squares(self, rows: Integers) -> Floats:
        counted = np.bincount(rows, minlength=self.n_rows)
        sums = self.columns @ counted
        return self.columns.power(2) @ counted - 2 * self.center * sums + len(rows) * self.center**2

    @property
    def n_stored(self) -> int:
        return self.columns.nnz + self.n_features


def scale_rows(X: Matrix, scaling: Scaling, order: Integers, dtype: DTypeLike = np.float64) -> Rows:
    """Copy the rows X[order], scaled. Dense ones are held in `dtype`."""
    center, factor = scaling
    if X.shape[1:] != center.shape:
        raise ValueError(f"X has shape {X.shape}, not {len(center)} columns.")
    if sparse.issparse(X):
        matrix = sparse.csr_array(X[order], dtype=np.float64)
        with np.errstate(over="ignore"):
            matrix.data = np.clip(matrix.data * factor[matrix.indices], -_FARTHEST, _FARTHEST)
            return SparseRows(matrix, center * factor)
    n_features = X.shape[1]
    columns = np.empty((n_features, len(order)), dtype)
    # The transposing copy goes tile by tile, so that it stays in cache.
    height = max(_CELLS_IN_CACHE // n_features, 64)
    width = _CELLS_IN_CACHE // max(min(height, len(order)), 1)
    for top, left in product(range(0, len(order), height), range(0, n_features, width)):
        tile = X[order[top : top + height], left : left + width]
        cells = np.ascontiguousarray(tile, np.float64)
        scale_into(columns, top, left, cells, center, factor, _FARTHEST)
    return DenseRows(columns)
