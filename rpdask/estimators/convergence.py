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

    Returns
    -------
    DataFrame
        Indexed by `n_blocks`, with the mean `error`, and its standard deviation as `spread`.
    """
    X, y = in_memory(X, y)
    votes = classifier.vote_matrix(X)
    y, n_blocks = check_targets(y, len(votes)), votes.shape[1]
    sizes = np.unique(np.geomspace(1, n_blocks, _N_SIZES).round().astype(int))
    draws = np.random.default_rng(0).multinomial(
        sizes.repeat(_N_RESAMPLES), np.full(n_blocks, 1 / n_blocks)
    )
    wrong, weights = np.zeros(len(draws)), draws.T.astype(np.float32)
    step = max(_ROWS_AT_ONCE // len(classifier.classes_), 1)
    with one_blas_thread():
        for start in range(0, len(votes), step):
            some, truth = votes[start : start + step], y[start : start + step, None]
            counts = np.stack([(some == g) @ weights for g in range(len(classifier.classes_))], -1)
            shares = (counts / draws.sum(axis=1)[:, None]).reshape(-1, counts.shape[-1])
            winners = voting.margins(shares, classifier.offsets_).argmax(axis=1)
            right = truth == classifier.classes_
            wrong += (~np.take_along_axis(right, winners.reshape(len(some), -1), 1)).sum(axis=0)
    errors = wrong.reshape(len(sizes), -1) / len(votes)
    columns = {"error": errors.mean(axis=1), "spread": errors.std(axis=1, ddof=1)}
    return pd.DataFrame(columns, pd.Index(sizes, name="n_blocks"))
