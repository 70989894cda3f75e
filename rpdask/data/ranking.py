"""Replace each feature by its rank among the training rows, which tames skew and outliers."""

from typing import Any

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Matrix
from rpdask.data.sources import spaced_rows
from rpdask.kernels.rescaling import place

_KNOTS = 32
_MAX_ROWS = 1000
_FEATURES_AT_ONCE = 2000


def learn_knots(X: Matrix) -> Floats:
    """Find evenly spaced order statistics of each feature, of shape (n_features, n_knots).

    A value's rank is later interpolated between these knots.
    """
    n_rows = X.shape[0]
    sample: Any = X[spaced_rows(n_rows, _MAX_ROWS)]
    if sparse.issparse(sample):
        sample = sample.tocsc()
    picks = np.linspace(0, sample.shape[0] - 1, _KNOTS).round().astype(int)
    knots = np.empty((X.shape[1], _KNOTS))
    for start in range(0, X.shape[1], _FEATURES_AT_ONCE):
        some = slice(start, start + _FEATURES_AT_ONCE)
        columns = sample[:, some].T
        if sparse.issparse(columns):
            columns = columns.toarray()
        knots[some] = np.sort(np.ascontiguousarray(columns, np.float64))[:, picks]
    return knots


def to_ranks(X: Matrix, knots: Floats) -> Matrix:
    """Replace each value by its rank, as a share of the training rows.

    The rank of zero is subtracted, so that zeros stay zeros and a sparse matrix stays sparse.
    """
    features = np.arange(len(knots))
    ranks_of_zero = place(np.zeros(len(knots)), features, knots)
    if not sparse.issparse(X):
        return place(X, features, knots) - ranks_of_zero
    ranked = sparse.csr_array(X, dtype=np.float64, copy=True)
    ranked.sum_duplicates()
    ranked.data = place(ranked.data, ranked.indices, knots) - ranks_of_zero[ranked.indices]
    return ranked
