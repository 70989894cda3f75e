"""Turn missing cells and levels into finite numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MAX_LEVELS = 1000


def indicators(cells: "pd.Series[Any]", levels: list[Any]) -> NDArray[np.bool_]:
    """Mark each row's level, as (n_levels, n_rows). A missing or new level has no mark."""
    codes = pd.Index(levels, dtype=object).get_indexer(cells.astype(object))
    return codes == np.arange(len(levels))[:, None]
