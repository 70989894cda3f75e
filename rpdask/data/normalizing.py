"""Normalise each row by itself, so that its depth or its overall level does not matter.

A row's result depends on no other row. So normalising cannot leak between folds, and a chunk can
be normalised wherever it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.chunks import Chunks
from rpdask.data.sources import RowSource
from rpdask.execution.memory import check_memory
from rpdask.messages import Message, Option, OptionError

NORMALIZATIONS = ("log_cpm", "clr", "center")

# What tells sequencing counts from word counts, pixels, genotypes and questionnaires.
_MIN_COUNT_FEATURES = 200
_MAX_LOGARITHM = 25
_MAX_FRACTIONS = 0.25  # Filled cells, and reads that were shared among genes, are not whole.
_MIN_DEPTH = 500
_MIN_PEAK = 10  # A row's largest count, over its mean count that is not zero.


@dataclass(frozen=True)
class Normalization:
    """One of `NORMALIZATIONS`, or None to leave the rows as they are."""

    kind: str | None = None
    # "log_cpm" is log(1 + x) of rows scaled to this total. With the number of features as the
    # total, that is log counts per million with the average feature as the pseudocount. A smaller
    # pseudocount would magnify the single counts that a shallow row happens to have.
    total: float = 1.0

    @property
    def keeps_zeros(self) -> bool:
        """Whether a sparse matrix stays sparse."""
        return self.kind in (None, "log_cpm")

    def apply(self, X: Matrix) -> Matrix:
        """Normalise rows."""
        if self.kind is None:
            return X
        if self.kind != "center" and X.size and X.min() < 0:
            raise OptionError(
                "{chosen} takes counts or intensities, but X holds {value:g}. Are the values "
                "normalised already? Give the raw ones, or fit with {none}.",
                chosen=Option("normalize", self.kind),
                value=X.min(),
                none=Option("normalize", None),
            )
        if self.kind == "log_cpm":
            return _log_counts(X, self.total)
        if not isinstance(X, np.ndarray):
            remedy = Message("Use {it}, which keeps zeros.", it=Option("normalize", "log_cpm"))
            check_memory(16 * X.shape[0] * X.shape[1], "Centring sparse rows", remedy)
            X = X.toarray()
        values = _log_ratios(X) if self.kind == "clr" else X.astype(_float_type(X))
        values -= (values / values.shape[1]).sum(axis=1, keepdims=True)
        return values

    def is_consistent(self) -> bool:
        """Tell whether settings from a file are known."""
        return self.kind in (None, *NORMALIZATIONS) and self.total > 0


def choose_normalization(wanted: object, source: RowSource) -> Normalization:
    """Resolve the argument `normalize`, looking at a few rows."""
    if wanted is not None and not (isinstance(wanted, str) and wanted in ("auto", *NORMALIZATIONS)):
        raise OptionError(
            "{normalize} must be one of {known}, not {given!r}.",
            known=["auto", None, *NORMALIZATIONS],
            given=wanted,
        )
    if wanted == "auto":
        wanted = "log_cpm" if looks_like_counts(source.glimpse) else None
    return Normalization(wanted, total=float(source.shape[1]))


def looks_like_counts(X: Matrix) -> bool:
    """Recognise sequencing counts: many whole numbers, with a few far above the rest."""
    values = X if isinstance(X, np.ndarray) else X.data
    if X.shape[1] < _MIN_COUNT_FEATURES or values.dtype == bool or not values.size:
        return False
    n_fractions = np.count_nonzero(values != np.round(values))
    if values.min() < 0 or n_fractions > _MAX_FRACTIONS * np.count_nonzero(values):
        return False
    totals = X.sum(axis=1, dtype=np.float64)
    peaks = largest_magnitudes(X) * count_nonzero(X) / np.maximum(totals, 1)
    return bool(np.median(totals) >= _MIN_DEPTH and np.median(peaks) >= _MIN_PEAK)


def looks_like_logs(X: Matrix) -> bool:
    """Recognise logarithms of counts: small values, most of which are not whole."""
    values = X[X != 0] if isinstance(X, np.ndarray) else X.data
    is_small = values.size > 0 and values.max() < _MAX_LOGARITHM
    return bool(is_small and np.mean(values != np.round(values)) > 0.5)


class NormalizedSource(RowSource):
    """Another source's rows, normalised as they are asked for."""

    def __init__(self, source: RowSource, normalization: Normalization) -> None:
        self._source = source
        self._normalization = normalization
        self.shape = source.shape
        self.is_sparse = source.is_sparse and normalization.keeps_zeros

    def chunks(self) -> Chunks:
        return self._source.chunks().then(self._normalization.apply)

    def take(self, rows: Integers) -> Matrix:
        return self._normalization.apply(self._source.take(rows))

    def fingerprint(self) -> str:
        return f"{self._source.fingerprint()} {self._normalization}"


def count_nonzero(X: Matrix) -> Integers:
    """Count each row's cells that are not zero."""
    return np.count_nonzero(X, axis=1) if isinstance(X, np.ndarray) else X.count_nonzero(axis=1)


def largest_magnitudes(X: Matrix) -> Floats:
    """Find the size of each row's largest value."""
    largest = abs(X).max(axis=1)
    return (largest if isinstance(X, np.ndarray) else largest.toarray()).astype(np.float64).ravel()


def scale_each_row(
    X: Matrix, factors: Floats, then: Callable[..., Any] | None = None, dtype: Any = np.float64
) -> Matrix:
    """Multiply each row by its factor, and then apply a ufunc that maps zero to zero."""
    if isinstance(X, np.ndarray):
        result = values = np.multiply(X, factors[:, None], out=np.empty(X.shape, dtype))
    else:
        result = sparse.csr_array(X, dtype=dtype, copy=True)
        result.sum_duplicates()
        values = result.data
        values *= factors.repeat(np.diff(result.indptr))
    if then is not None:
        then(values, out=values)
    return result


def reciprocals(values: Floats) -> Floats:
    """Compute 1 / x, with 0 for an x that is zero or too small to invert."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 1e-300)


def _float_type(X: Matrix) -> Any:
    return np.float32 if X.dtype == np.float32 else np.float64


def _log_counts(X: Matrix, total: float) -> Matrix:
    with np.errstate(over="ignore"):
        depths = X.sum(axis=1, dtype=np.float64)
    return scale_each_row(X, reciprocals(depths / total), np.log1p, _float_type(X))


def _log_ratios(X: Floats) -> Floats:
    """Take logarithms, with each zero replaced by half of its row's smallest other value."""
    values = X.astype(_float_type(X))
    smallest = values.min(axis=1, where=values > 0, initial=np.finfo(values.dtype).max)
    smallest[~values.any(axis=1)] = 2  # An empty row then comes out as exact zeros.
    np.maximum(values, np.maximum(smallest / 2, np.finfo(values.dtype).tiny)[:, None], out=values)
    return np.log(values, out=values)
