"""The forms in which members see the rows. No view uses the labels.

A view is an optional transform, followed by a linear scaling of each feature:

- "raw" only centres the features.
- "standard" gives each feature unit variance.
- "soft" divides each feature by its deviation plus the median one, so quiet features stay quiet.
- "slope" takes the smoothed derivative along each row, which removes a spectrum's baseline.
- "rank" replaces each value by its rank among the training rows, which tames skew and outliers.
- "row" puts each row on a scale of its own, so that its level and its depth do not matter.

The discriminant has a view of its own, "screened", which holds only the features that it kept.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.normalizing import count_nonzero, largest_magnitudes, reciprocals, scale_each_row
from rpdask.data.ranking import learn_knots, to_ranks
from rpdask.data.rows import DenseRows, Rows, scale_rows
from rpdask.data.scale_check import spread_rows
from rpdask.data.scaling import ColumnStatistics, Scaling, describe_columns
from rpdask.execution.batches import split

_MIN_SKEWNESS = 2  # From here on, a few features would dominate a row's length.
_LINEAR_SHARE = 0.25  # Of a row's typical value. Above it, arcsinh acts as a logarithm.
_ROWS_TO_INSPECT = 25
_CELLS_AT_ONCE = 2**18
_LEVEL_FEATURES = 500
_SLOPE_FILTER = np.arange(-5, 6) / 110  # The slope of a line through 11 neighbouring features.
_MIN_CURVE_FEATURES = 50
_MIN_CURVE_CORRELATION = 0.95


@dataclass(frozen=True)
class View:
    """A fitted transform. The names are those of the estimator's argument `scalings`."""

    name: str
    knots: Floats | None = None  # For "rank": order statistics, (n_features, n_knots).
    compresses: bool = False  # For "row": whether arcsinh compresses the large values.
    centers: bool = False  # For "row": whether each row loses its mean. If not, zeros stay zeros.
    features: Integers | None = None  # Those that it keeps, if not all.

    @classmethod
    def learn(cls, name: str, X: Matrix) -> "View":
        """Fit the named view to some rows."""
        if name == "rank":
            return cls(name, knots=learn_knots(X))
        if name == "row":
            some = spread_rows(X, _ROWS_TO_INSPECT)
            is_full = bool(count_nonzero(some).mean() > X.shape[1] / 2)
            return cls(name, compresses=_is_skewed(some, is_full), centers=is_full)
        return cls(name)

    @property
    def is_linear(self) -> bool:
        """Whether the view is only its scaling."""
        return self.name in ("raw", "standard", "soft")

    def of_features(self, features: Integers) -> "View":
        """Restrict the view "rank" to some of the features."""
        assert self.knots is not None
        return replace(self, knots=self.knots[features], features=features)

    def n_outputs(self, n_features: int) -> int:
        """Count the columns that `transform` makes of this many."""
        return n_features if self.features is None else len(self.features)

    def transform(self, X: Matrix, dtype: Any = np.float64) -> Matrix:
        """Apply the part of the view that is not linear. Dense rows come out column by column."""
        if self.is_linear:
            return X
        if self.features is not None:
            X = X[:, self.features]
        if self.name == "screened":
            return X
        if not isinstance(X, np.ndarray):
            return self._transform(X.toarray() if self.centers or self.name == "slope" else X)
        transformed = np.empty(X.shape, dtype, order="F")
        for rows in split(len(X), max(_CELLS_AT_ONCE // X.shape[1], 16)):
            transformed[rows.start : rows.stop] = self._transform(X[rows.start : rows.stop])
        return transformed

    def scaling(self, statistics: ColumnStatistics) -> Scaling:
        """Choose the scaling of transformed rows that have these statistics."""
        deviations = statistics.deviations
        if self.name in ("row", "soft", "slope") and deviations.any():
            # Adding the median keeps the quietest features, mostly noise, from being blown up.
            softened = deviations + np.median(deviations[deviations > 0]) * (deviations > 0)
            return statistics._replace(deviations=softened).scaling(standardize=True)
        return statistics.scaling(standardize=self.name in ("standard", "row"))

    def fits(self, n_features: int) -> bool:
        """Tell whether a view from a file suits rows of this width."""
        if self.features is not None and not np.isin(self.features, range(n_features)).all():
            return False
        if self.knots is None:
            return self.name in ("raw", "standard", "soft", "slope", "row", "screened")
        return self.knots.shape[:-1] == (self.n_outputs(n_features),) and self.knots.shape[-1] > 1

    def _transform(self, X: Matrix) -> Matrix:
        if self.knots is not None:
            return to_ranks(X, self.knots)
        if self.name == "slope":
            return ndimage.correlate1d(X, _SLOPE_FILTER, output=np.float64, mode="nearest")
        X = _within_one(X)
        if self.compresses:
            typical = abs(X).sum(axis=1) / np.maximum(count_nonzero(X), 1)
            X = scale_each_row(X, reciprocals(_LINEAR_SHARE * typical), np.arcsinh)
        if self.centers:
            X -= X.mean(axis=1, keepdims=True)
        lengths = np.sqrt((X * X).sum(axis=1))
        return scale_each_row(X, reciprocals(lengths))


@dataclass(frozen=True)
class ViewedRows:
    """Some rows in one view, ready for its members."""

    view: View
    scaling: Scaling
    rows: Rows
    deviations: Floats  # Of the transformed features, before scaling.

    @classmethod
    def of(cls, X: Matrix, view: View, dtype: Any) -> "ViewedRows":
        """Transform and scale rows, and hold them with this precision."""
        transformed = view.transform(X, dtype)
        statistics = describe_columns(transformed)
        scaling = view.scaling(statistics)
        if view.is_linear or not isinstance(transformed, np.ndarray):
            rows = scale_rows(transformed, scaling, np.arange(X.shape[0]), dtype)
        else:  # This copy is our own, so it is scaled in place.
            transformed -= scaling.center.astype(dtype)
            transformed *= scaling.factor.astype(dtype)
            rows = DenseRows(transformed.T)
        return cls(view, scaling, rows, statistics.deviations)


@dataclass(frozen=True)
class LevelRange:
    """The range of the training rows' overall levels, to which new rows are held.

    On a log scale, another batch or scanner shifts whole rows. Trials within one cohort cannot
    see that, and with thousands of features even a small shift would outvote the signal.
    """

    typical: Floats  # The median of each of some evenly spaced features.
    lowest: float
    highest: float

    @classmethod
    def learn(cls, X: Matrix) -> "LevelRange | None":
        """Learn the range, if the rows look like logarithms: full, and not skewed."""
        view = View.learn("row", X)
        if view.compresses or not view.centers:
            return None
        values = _spaced_features(X)
        typical = np.median(values, axis=0)
        levels = np.median(values - typical, axis=1)
        return cls(typical, float(levels.min()), float(levels.max()))

    def hold(self, X: Matrix) -> Matrix:
        """Shift each row whose level lies outside the range back to its nearer end."""
        with np.errstate(over="ignore", invalid="ignore"):
            levels = np.median(_spaced_features(X) - self.typical, axis=1)
            shifts = np.clip(levels, self.lowest, self.highest) - levels
            return np.nan_to_num(X + shifts[:, None], copy=False) if shifts.any() else X


def looks_like_curves(X: Matrix) -> bool:
    """Tell whether each feature is nearly the same as the next, as in a spectrum."""
    if X.shape[1] < _MIN_CURVE_FEATURES:
        return False
    some = spread_rows(X, _ROWS_TO_INSPECT)
    scaling = describe_columns(some).scaling(standardize=True, rescale=False)
    columns = scale_rows(some, scaling, np.arange(some.shape[0])).gather(np.arange(X.shape[1]))
    correlations = (columns[1:] * columns[:-1]).mean(axis=1)
    return bool(np.median(correlations) > _MIN_CURVE_CORRELATION)


def _spaced_features(X: Matrix) -> Floats:
    some = X[:, :: max(X.shape[1] // _LEVEL_FEATURES, 1)]
    return np.asarray(some if isinstance(some, np.ndarray) else some.toarray(), np.float64)


def _within_one(X: Matrix) -> Matrix:
    """Divide each row by its largest value, so that no power of it overflows."""
    return scale_each_row(X, reciprocals(largest_magnitudes(X)))


def _is_skewed(X: Matrix, is_full: bool) -> bool:
    """Tell whether the values within a typical row have a long upper tail."""
    X = _within_one(X)
    if is_full:
        X = X - X.mean(axis=1)[:, None]
    squares = X * X
    mean = X.mean(axis=1)
    variance = np.maximum(squares.mean(axis=1) - mean**2, 0)
    third_moment = (squares * X).mean(axis=1) - 3 * mean * variance - mean**3
    return bool(np.median(third_moment * reciprocals(variance**1.5)) > _MIN_SKEWNESS)
