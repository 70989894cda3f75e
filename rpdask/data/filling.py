"""Turn missing cells and levels into finite numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpdask._typing import Floats

MAX_LEVELS = 1000


def learn_fill_values(train: Floats, statistic: str = "median") -> Floats:
    """Compute each column's "median" or "mean" over its known cells, or NaN if it has none."""
    missing = np.isnan(train)
    values = np.median(train, axis=0) if statistic == "median" else train.mean(axis=0)
    holed = missing.any(axis=0) & ~missing.all(axis=0)
    of_known = np.nanmedian if statistic == "median" else np.nanmean
    values[holed] = of_known(train[:, holed], axis=0)
    return values


def fill(rows: Floats, values: Floats, normalize: str | None = None) -> Floats:
    """Copy the rows, with each missing cell replaced by its column's value.

    For rows that are then normalised, the values are first brought to each row's own depth or
    level. Otherwise the filled cells of a shallow row would outweigh its real ones.
    """
    missing = np.isnan(rows)
    if normalize is not None and missing.any():
        found = np.nansum(rows, axis=1, keepdims=True)
        expected = (~missing @ values)[:, None]
        if normalize == "center":
            values = values + (found - expected) / np.maximum((~missing).sum(axis=1), 1)[:, None]
        else:
            usable = (found > 0) & (expected > 0)
            values = values * np.divide(found, expected, out=np.ones_like(found), where=usable)
    return np.where(missing, values, rows)


def indicators(cells: "pd.Series[Any]", levels: list[Any]) -> NDArray[np.bool_]:
    """Mark each row's level, as (n_levels, n_rows). A missing or new level has no mark."""
    codes = pd.Index(levels, dtype=object).get_indexer(cells.astype(object))
    return codes == np.arange(len(levels))[:, None]
