"""Turn a table of numbers and levels into the columns that a mixture reads."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from rpdask._typing import Floats, Integers
from rpdask.data.filling import MAX_LEVELS, indicators
from rpdask.data.scaling import Scaling

_NARROWEST = 1e-3  # A component's least deviation, in units of the feature's typical spread.
# The same in steps between its closest values. While fits are compared it is rounding's own, so
# that none wins by sitting on one repeated value.
_FINEST, _ROUNDING = 0.02, 12**-0.5
_FARTHEST = 1e100


def split_columns(
    estimator: Any, X: Any, nominal: Any, reset: bool
) -> tuple[Floats, dict[int, "pd.Series[Any]"]]:
    """Give the numeric cells, and the nominal columns by position. Missing cells may be NaN."""
    words: dict[int, Any] = {}
    if isinstance(X, pd.DataFrame) or nominal:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X, object))
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        places = _positions(nominal or (), frame)
        if reset and frame is X:
            places |= {j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "bO"}
        words = {j: _storable(frame.iloc[:, j]) for j in sorted(places)}
        rest = frame.iloc[:, [j for j in range(frame.shape[1]) if j not in places]]
        if words and len(frame) and not rest.shape[1]:
            return np.empty((len(frame), 0)), words
        return check_array(rest, dtype=np.float64, ensure_all_finite="allow-nan"), words
    return validate_data(estimator, X, reset=reset, ensure_all_finite="allow-nan"), words


def _storable(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Write levels such as intervals or dates as text, which a model file can hold."""
    odd = {x: str(x) for x in _levels_of(cells) if not isinstance(x, str | Real | np.bool_)}
    return cells.map(lambda x: odd.get(x, x)) if odd else cells


def _positions(nominal: Any, frame: pd.DataFrame) -> set[int]:
    names = frame.columns.tolist()
    places = {names.index(x) if isinstance(x, str) and x in names else x for x in nominal}
    if strays := [x for x in places if x not in range(len(names))]:
        raise ValueError(f"nominal holds {strays[0]!r}, which is no column's name or position.")
    return {int(place) for place in places}


@dataclass(frozen=True)
class Encoding:
    """Standardises numeric features, drops constant ones, and spreads levels into indicators."""

    scaling: Scaling  # Of all numeric features; a constant one has the factor 0.
    floors: Floats  # The least variance of each that varies, after scaling,
    search_floors: Floats  # and the least while fits are compared.
    levels: dict[int, list[Any]]

    @classmethod
    def learn(cls, numbers: Floats, words: dict[int, Any], names: list[Any]) -> "Encoding":
        """Learn from training rows."""
        levels = {j: _levels_of(cells) for j, cells in words.items()}
        numeric_names = [name for j, name in enumerate(names) if j not in words]
        empty = [numeric_names[j] for j in np.flatnonzero(np.isnan(numbers).all(axis=0))]
        if empty := empty + [names[j] for j in words if words[j].isna().all()]:
            raise ValueError(f"Column {empty[0]!r} has no values at all. Leave it out.")
        if many := [names[j] for j in levels if len(levels[j]) > MAX_LEVELS]:
            raise ValueError(f"Column {many[0]!r} has more than {MAX_LEVELS} levels. Is it an ID?")
        parts = np.array_split(numbers.T, min(numbers.size // 2**20, numbers.shape[1]) + 1)
        center, factor, steps, floors = np.hstack([_describe(columns) for columns in parts])
        if not levels and not factor.any():
            raise ValueError(f"No column varies among the rows (n_samples={len(numbers)}).")
        final, search = (
            np.maximum(np.minimum((share * steps) ** 2, 0.5), floors)[factor > 0]
            for share in (_FINEST, _ROUNDING)
        )
        return cls(Scaling(center, factor), final, search, levels)

    @property
    def varying(self) -> Integers:
        """The numeric features that the mixture models."""
        return np.flatnonzero(self.scaling.factor)

    @property
    def level_counts(self) -> Integers:
        return np.array([len(levels) for levels in self.levels.values()], np.int64)

    def columns(self, numbers: Floats, words: dict[int, Any]) -> Floats:
        """Give (d + n_levels, n_rows)."""
        varying, (center, factor) = self.varying, self.scaling
        columns = np.empty((len(varying) + self.level_counts.sum(), len(numbers)))
        scaled = columns[: len(varying)]
        with np.errstate(over="ignore"):
            np.subtract(numbers.T[varying], center[varying, None], out=scaled)
            scaled *= factor[varying, None]
        np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)
        start = len(varying)
        for j, levels in self.levels.items():
            columns[start : start + len(levels)] = indicators(words[j], levels)
            start += len(levels)
        return columns

    def log_stretch(self, numbers: Floats) -> Floats:
        """Give what turns each row's log density after scaling into that in its own units."""
        varying = self.varying
        return ~np.isnan(numbers[:, varying]) @ np.log(self.scaling.factor[varying])


def _levels_of(cells: "pd.Series[Any]") -> list[Any]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return list(cells.cat.categories.tolist())
    return sorted(cells.dropna().unique().tolist(), key=str)


def _describe(columns: Floats) -> Floats:
    """Give each feature's centre and standardising factor; then its least step and variance."""
    ordered = np.array(columns, np.float64, order="C")
    ordered.sort()  # Missing cells come last.
    places = np.outer((~np.isnan(ordered)).sum(axis=1) - 1, [0, 0.25, 0.5, 0.75, 1])
    below, above = (
        np.take_along_axis(ordered, f(places).astype(int), 1) for f in (np.floor, np.ceil)
    )
    # The median stays among the bulk of the rows, where an outlier would drag the mean away.
    least, low, center, high, most = (below + (above - below) * (places % 1)).T
    varies = most - least > np.maximum(1e-14 * np.maximum(most, -least), 1e-250)
    span, gaps = np.where(varies, most - least, np.inf), np.diff(ordered)
    spreads = np.nanstd((ordered - center[:, None]) / span[:, None], axis=1)
    deviations = span * np.where(varies, spreads, 1)  # Infinite for a constant, whose factor is 0.
    typical = np.where(high > low, np.minimum((high - low) / deviations, 1), 1)
    steps = gaps.min(axis=1, where=gaps > 0, initial=1e300) / deviations
    floors = np.maximum((_NARROWEST * typical) ** 2, 1e-200)
    return np.array([np.where(varies, center, least), 1 / deviations, steps, floors])
