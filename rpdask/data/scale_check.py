"""Notice new rows that are on another scale than the training rows, as raw values after logs are.

A row's size is one of its largest absolute values, but not the very largest. Logs, units and
scaling all change that many times over, while a shift between cohorts, or a wild cell, does not.
"""

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Matrix

N_TRAINING_ROWS = 128
N_NEW_ROWS = 24
_MAX_COLUMNS = 2048
# A far row's size differs by these factors from the median in training, and from the range.
_FROM_MEDIAN = 5
_FROM_RANGE = 2
_FEW_ROWS = 5
_MIN_FEATURES_FOR_ONE_ROW = 100


class ScaleWarning(UserWarning):
    """Most of the new rows are far larger or smaller than the training rows.

    Estimators give this warning when they predict. It usually means that only one of the two sets
    was logged or scaled, and that the predictions are wrong.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> from rpdask import RPEnsembleClassifier, ScaleWarning
    >>> logs = np.random.default_rng(0).normal(10, 1, (20, 8))
    >>> model = RPEnsembleClassifier("lda", n_blocks=5, random_state=0).fit(logs, [0, 1] * 10)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     labels = model.predict(2**logs)
    >>> caught[0].category is ScaleWarning
    True
    """


def spread_rows(X: Matrix, most: int) -> Matrix:
    """Take up to `most` rows, spread over X so that no period in its order matters."""
    if X.shape[0] <= most:
        return X
    golden = np.arange(most) * (np.sqrt(5) - 1) / 2 % 1
    return X[np.unique((golden * X.shape[0]).astype(np.int64))]


def summarize(rows: Matrix) -> Floats | None:
    """Compute the least, median and greatest size of training rows, but for the most extreme."""
    sizes = np.sort(_sizes(rows))
    if len(sizes) < _FEW_ROWS:
        return None
    n_extreme = 1 if len(sizes) >= 20 else 0
    return sizes[[n_extreme, len(sizes) // 2, -1 - n_extreme]]


def describe_mismatch(summary: Floats, rows: Matrix) -> str | None:
    """Name both scales if most of the rows are far from the training rows, and else give None."""
    sizes = _sizes(rows)
    low, typical, high = np.log(summary)
    margin = np.log(_FROM_RANGE)
    if len(sizes) < _FEW_ROWS:
        # A few rows may all be outliers, above all if training varied much. So may one narrow row.
        if len(sizes) < (2 if rows.shape[1] < _MIN_FEATURES_FOR_ONE_ROW else 1):
            return None
        margin += np.log(2) + 2 * (high - low)
    logs = np.log(sizes)
    above = logs > max(high + margin, typical + np.log(_FROM_MEDIAN))
    below = logs < min(low - margin, typical - np.log(_FROM_MEDIAN))
    n_far = max(above.sum(), below.sum())
    if n_far <= len(sizes) / 2:
        return None
    return (
        "The new rows are on another scale than the training rows: their large values are about "
        f"{_rounded(np.median(sizes))}, and those of training about {_rounded(np.exp(typical))}. "
        "Was one of them logged, scaled or in other units?"
    )


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def _sizes(rows: Matrix) -> Floats:
    """Find, in each row that has any, the value that 1% of its nonzero values reach."""
    if not sparse.issparse(rows):
        return _sizes_of_dense(np.asarray(rows))
    stored = sparse.csr_array(rows)
    cells = np.split(stored.data, stored.indptr[1:-1])
    return np.concatenate([_sizes_of_dense(row[None]) for row in cells])


def _sizes_of_dense(rows: Floats) -> Floats:
    values = np.abs(rows[:, :: rows.shape[1] // _MAX_COLUMNS + 1], dtype=np.float64)
    values[~np.isfinite(values)] = 0
    values.sort(axis=1)
    n_nonzero = np.count_nonzero(values, axis=1)
    n_above = np.maximum(n_nonzero // 100, np.minimum(2, n_nonzero // 2))
    has_any = np.flatnonzero(n_nonzero)
    return values[has_any, -1 - n_above[has_any]]
