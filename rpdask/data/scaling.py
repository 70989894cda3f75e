"""Learn each feature's mean, deviation and range, and the scaling that follows from them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Matrix

MAX_MAGNITUDE = 1e150  # Variances of larger values overflow.
_MIN_MAGNITUDE = 1e-250
_MAX_DOMINANCE = 1e4
_CELLS_AT_ONCE = 2**18


class Scaling(NamedTuple):
    """Each feature becomes (x - center) * factor."""

    center: Floats
    factor: Floats

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together."""
        same_shape = self.center.ndim == 1 and self.center.shape == self.factor.shape
        return bool(same_shape and np.isfinite(self).all())


class ColumnStatistics(NamedTuple):
    """What some rows tell about each feature. A constant feature has the deviation 0."""

    n_rows: int
    means: Floats
    deviations: Floats
    low: Floats
    high: Floats

    def scaling(
        self,
        standardize: bool,
        center: bool = True,
        rescale: bool = True,
        n_mixed: int | None = None,
    ) -> Scaling:
        """Choose a scaling.

        Parameters
        ----------
        standardize : bool
            Whether each feature gets unit variance.
        center : bool
            Whether each feature gets mean zero.
        rescale : bool
            Whether all values are then brought below 1, by one power of two.
        n_mixed : int, optional
            The dimension d of projections that mix all features. Their covariance cannot resolve
            the others beside a feature that dwarfs the d-th largest, so any such is shrunk. It
            still dominates, and a learner that is affine invariant cannot tell.
        """
        means = self.means if center else np.zeros_like(self.means)
        factor = np.ones_like(means)
        varying = self.deviations[self.deviations > 0]
        if standardize:
            # A constant has no unit, so a new value in its column must count for nothing.
            factor /= np.where(self.deviations > _MIN_MAGNITUDE, self.deviations, np.inf)
        elif n_mixed is not None and varying.size:
            limit = _MAX_DOMINANCE * np.sort(varying)[-n_mixed:][0]
            factor /= np.maximum(self.deviations / limit, 1)
        if rescale:
            largest = (np.maximum(self.high - means, means - self.low) * factor).max()
            _, exponent = np.frexp(largest)
            factor = np.ldexp(factor, -max(exponent, -900))
        return Scaling(means, factor)


def describe_columns(X: Matrix) -> ColumnStatistics:
    """Find each feature's mean, deviation and range."""
    low = _as_vector(X.min(axis=0))
    high = _as_vector(X.max(axis=0))
    magnitudes = np.maximum(high, -low)
    if magnitudes.max() > MAX_MAGNITUDE:
        raise ValueError(
            f"Column {magnitudes.argmax()} of X holds a value of size {magnitudes.max():.3g}, and "
            f"the limit is {MAX_MAGNITUDE:g}. Is it a code for a missing cell?"
        )
    # Clipping makes a constant column exactly zero once it is centred.
    means = np.clip(X.sum(axis=0, dtype=np.float64) / X.shape[0], low, high)
    ranges = _ranges(low, high)
    varies = _varies(low, high)
    if sparse.issparse(X):
        from sklearn.utils.sparsefuncs import mean_variance_axis

        _, variances = mean_variance_axis(sparse.csr_array(X * (varies / ranges)), axis=0)
    else:
        squares = np.zeros(X.shape[1])
        for rows, columns in _tiles(X):
            scaled = (X[rows, columns] - means[columns]) / ranges[columns]
            squares[columns] += np.einsum("ij,ij->j", scaled, scaled)
        variances = squares / len(X)
    return ColumnStatistics(X.shape[0], means, np.sqrt(variances) * ranges * varies, low, high)


def pool_statistics(parts: Sequence[ColumnStatistics]) -> ColumnStatistics:
    """Combine the statistics of chunks of rows into those of all the rows."""
    if len(parts) == 1:
        return parts[0]
    n_rows = sum(part.n_rows for part in parts)
    low = np.min([part.low for part in parts], axis=0)
    high = np.max([part.high for part in parts], axis=0)
    means = np.clip(sum(part.n_rows / n_rows * part.means for part in parts), low, high)
    ranges = _ranges(low, high)
    variances = np.zeros(len(means))
    for part in parts:
        within = (part.deviations / ranges) ** 2
        between = ((part.means - means) / ranges) ** 2
        variances += part.n_rows / n_rows * (within + between)
    deviations = np.sqrt(variances) * ranges * _varies(low, high)
    return ColumnStatistics(n_rows, means, deviations, low, high)


def _tiles(X: Floats) -> Iterator[tuple[slice, slice]]:
    """Cut a matrix into pieces that stay in cache, and that are contiguous in its memory."""
    everything = slice(None)
    by_columns = X.flags.f_contiguous
    length = X.shape[1] if by_columns else X.shape[0]
    for part in np.array_split(np.arange(length), min(X.size // _CELLS_AT_ONCE + 1, length)):
        some = slice(part[0], part[-1] + 1)
        yield (everything, some) if by_columns else (some, everything)


def _ranges(low: Floats, high: Floats) -> Floats:
    """Choose a unit for each feature, in which no square underflows."""
    return np.maximum(high - low, _MIN_MAGNITUDE)


def _varies(low: Floats, high: Floats) -> Floats:
    """Count as constant what varies only by rounding, since standardizing would blow that up."""
    return high - low > 1e-14 * np.maximum(high, -low)


def _as_vector(values: Matrix) -> Floats:
    dense = values if isinstance(values, np.ndarray) else values.toarray()
    return np.asarray(dense, np.float64).ravel()
