"""Tell whether there were enough blocks."""

from typing import Any

import numpy as np
import pandas as pd

from rpdask.ensemble import voting
from rpdask.estimators.inputs import check_targets, in_memory
from rpdask.estimators.voter import Voter
from rpdask.execution.blas import one_blas_thread

_N_SIZES = 12
_N_RESAMPLES = 50
_ROWS_AT_ONCE = 2000


def error_by_blocks(classifier: Voter, X: Any, y: Any) -> pd.DataFrame:
    """Estimate the error on held-out rows of ensembles with fewer blocks.

    The fitted blocks are resampled (Lopes 2019), with alpha held fixed. There are enough of them
    when the last `spread` is too small to matter; it halves for four times the blocks.

    Parameters
    ----------
    classifier : RPEnsembleClassifier or AutoRPEnsembleClassifier
        A fitted ensemble.
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        Rows that it was not fitted to.
    y : array-like of shape (n_samples,)
        Their classes.

    Returns
    -------
    curve : DataFrame
        Indexed by `n_blocks`, with the mean `error`, and its standard deviation as `spread`.

    References
    ----------
    .. [1] M. E. Lopes (2019), "Estimating the algorithmic variance of randomized ensembles via
       the bootstrap", Annals of Statistics 47, 1088-1112.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 400, random_state=0)
    >>> clf = rpdask.RPEnsembleClassifier(random_state=0).fit(X[:200], y[:200])
    >>> curve = rpdask.error_by_blocks(clf, X[200:], y[200:])
    >>> bool(curve.loc[500, "spread"] < 0.01)
    True
    """
    X, y = in_memory(X, y)
    votes = classifier.vote_matrix(X)
    y = check_targets(y, len(votes))
    n_blocks = votes.shape[1]
    sizes = np.unique(np.geomspace(1, n_blocks, _N_SIZES).round().astype(int))
    draws = np.random.default_rng(0).multinomial(
        sizes.repeat(_N_RESAMPLES), np.full(n_blocks, 1 / n_blocks)
    )
    weights = draws.T.astype(np.float32)  # How often each resample has each block.
    wrong = np.zeros(len(draws))
    step = max(_ROWS_AT_ONCE // len(classifier.classes_), 1)
    with one_blas_thread():
        for start in range(0, len(votes), step):
            some = votes[start : start + step]
            truth = y[start : start + step, None]
            counts = np.stack([(some == g) @ weights for g in range(len(classifier.classes_))], -1)
            shares = (counts / draws.sum(axis=1)[:, None]).reshape(-1, counts.shape[-1])
            winners = voting.margins(shares, classifier.offsets_).argmax(axis=1)
            right = truth == classifier.classes_
            wrong += (~np.take_along_axis(right, winners.reshape(len(some), -1), 1)).sum(axis=0)
    errors = wrong.reshape(len(sizes), -1) / len(votes)
    columns = {"error": errors.mean(axis=1), "spread": errors.std(axis=1, ddof=1)}
    return pd.DataFrame(columns, pd.Index(sizes, name="n_blocks"))
