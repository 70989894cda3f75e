"""Turn a table of numbers and levels into the columns that a mixture reads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.data.filling import indicators
from rpdask.data.scaling import Scaling
from rpdask.mixtures.em import Family

if TYPE_CHECKING:
    import pandas as pd

NominalColumns = dict[int, "pd.Series[Any]"]  # By their position in the table.

_MIN_DEVIATION = 1e-3  # Of a component, in units of the feature's typical spread.
# The same in steps between the feature's closest values. While fits are compared it is the
# deviation of rounding, so that none wins by sitting on one repeated value.
_MIN_STEPS = 0.02
_MIN_STEPS_IN_SEARCH = 12**-0.5
_MAX_SCALED = 1e100  # An outlier is pulled in to here, where no square overflows.
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Encoding:
    """Standardises numeric features, drops constant ones, and spreads levels into indicators."""

    scaling: Scaling  # Of all numeric features; a constant one has the factor 0.
    floors: Floats  # The least variance of each that varies, after scaling,
    search_floors: Floats  # and the least while fits are compared.
    levels: dict[int, list[Any]]  # Of each nominal column, by its position.

    @classmethod
    def learn(cls, numbers: Floats, levels: dict[int, list[Any]]) -> "Encoding":
        """Learn from numeric cells of shape (n_rows, p), in which no column is all NaN."""
        n_parts = min(numbers.size // _CELLS_AT_ONCE, numbers.shape[1]) + 1
        parts = [_describe(columns) for columns in np.array_split(numbers.T, n_parts)]
        features = _Features._make(np.hstack(parts))

        def floors(min_steps: float) -> Floats:
            from_steps = np.minimum((min_steps * features.step) ** 2, 0.5)
            return np.maximum(from_steps, features.floor)[features.factor > 0]

        return cls(
            scaling=Scaling(features.center, features.factor),
            floors=floors(_MIN_STEPS),
            search_floors=floors(_MIN_STEPS_IN_SEARCH),
            levels=levels,
        )

    @property
    def varying(self) -> Integers:
        """The numeric features that the mixture models."""
        return np.flatnonzero(self.scaling.factor)

    @property
    def level_counts(self) -> Integers:
        """The number of levels of each nominal column."""
        return np.array([len(levels) for levels in self.levels.values()], np.int64)

    def family(self, covariance: str) -> Family:
        """Describe the mixtures of these columns that have this kind of covariance."""
        return Family(covariance, self.floors, self.level_counts)

    def columns(self, numbers: Floats, nominal: NominalColumns) -> Floats:
        """Encode rows, as an array of shape (n_varying + n_levels, n_rows)."""
        center, factor = self.scaling
        varying = self.varying
        columns = np.empty((len(varying) + self.level_counts.sum(), len(numbers)))
        scaled = columns[: len(varying)]
        with np.errstate(over="ignore"):
            np.subtract(numbers.T[varying], center[varying, None], out=scaled)
            scaled *= factor[varying, None]
        np.clip(scaled, -_MAX_SCALED, _MAX_SCALED, out=scaled)
        start = len(varying)
        for position, levels in self.levels.items():
            columns[start : start + len(levels)] = indicators(nominal[position], levels)
            start += len(levels)
        return columns

    def log_jacobian(self, numbers: Floats) -> Floats:
        """Return what turns each row's log density after scaling into that in its own units."""
        varying = self.varying
        return ~np.isnan(numbers[:, varying]) @ np.log(self.scaling.factor[varying])


class _Features(NamedTuple):
    """One value for each numeric feature."""

    center: Floats
    factor: Floats  # It standardises the feature, and is 0 for a constant.
    step: Floats  # The least gap between two values, after scaling.
    floor: Floats  # The least variance that the typical spread allows, after scaling.


def _describe(columns: Floats) -> _Features:
    ordered = np.array(columns, np.float64, order="C")
    ordered.sort()  # Missing cells come last.
    places = np.outer((~np.isnan(ordered)).sum(axis=1) - 1, [0, 0.25, 0.5, 0.75, 1])
    below = np.take_along_axis(ordered, np.floor(places).astype(int), axis=1)
    above = np.take_along_axis(ordered, np.ceil(places).astype(int), axis=1)
    quantiles = below + (above - below) * (places % 1)
    minimum, lower_quartile, median, upper_quartile, maximum = quantiles.T

    varies = maximum - minimum > np.maximum(1e-14 * np.maximum(maximum, -minimum), 1e-250)
    span = np.where(varies, maximum - minimum, np.inf)
    relative = np.nanstd((ordered - median[:, None]) / span[:, None], axis=1)
    deviations = span * np.where(varies, relative, 1)  # Infinite for a constant.
    interquartile = upper_quartile - lower_quartile
    typical = np.where(interquartile > 0, np.minimum(interquartile / deviations, 1), 1)
    gaps = np.diff(ordered)
    return _Features(
        # The median stays among the bulk of the rows, where an outlier would drag the mean away.
        center=np.where(varies, median, minimum),
        factor=1 / deviations,
        step=gaps.min(axis=1, where=gaps > 0, initial=1e300) / deviations,
        floor=np.maximum((_MIN_DEVIATION * typical) ** 2, 1e-200),
    )
