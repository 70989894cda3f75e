"""Replace each feature by its rank among the training rows, which tames skew and outliers."""

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Matrix
from rpdask.kernels.rescaling import place

_KNOTS = 32
_MAX_ROWS = 1000
_FEATURES_AT_ONCE = 2000


def learn_knots(X: Matrix) -> Floats:
    """Give evenly spaced order statistics of each feature: (n_features, n_knots)."""
    sample = X[np.linspace(0, X.shape[0] - 1, min(X.shape[0], _MAX_ROWS)).astype(int)]
    sample = sample.tocsc() if sparse.issparse(X) else sample
    picks = np.linspace(0, sample.shape[0] - 1, _KNOTS).round().astype(int)
    knots = np.empty((X.shape[1], _KNOTS))
    for start in range(0, X.shape[1], _FEATURES_AT_ONCE):
        some = sample[:, start : start + _FEATURES_AT_ONCE]
        columns = np.array(
            some.T.toarray() if sparse.issparse(X) else some.T, np.float64, order="C"
        )
        knots[start : start + len(columns)] = np.sort(columns)[:, picks]
    return knots


def to_ranks(X: Matrix, knots: Floats) -> Matrix:
    """Give ranks as shares, less the rank of zero, so that a sparse matrix stays sparse."""
    features = np.arange(len(knots))
    origins = place(np.zeros(len(knots)), features, knots)
    if not sparse.issparse(X):
        return place(X, features, knots) - origins
    ranked = sparse.csr_array(X, dtype=np.float64, copy=True)
    ranked.sum_duplicates()
    ranked.data = place(ranked.data, ranked.indices, knots) - origins[ranked.indices]
    return ranked
