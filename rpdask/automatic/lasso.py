"""Weigh features by a lasso, for targets that depend on few of them."""

import numpy as np

from rpdask._typing import Floats
from rpdask.automatic.ridge import TrainingSet
from rpdask.execution.cancellation import stop_if_cancelled

_MAX_FEATURES = 2000
_MAX_ROWS = 2000
_STEP = 0.8
_MAX_STEPS = 25


def lasso_weights(data: TrainingSet, strictness: float) -> Floats:
    """Weigh each feature by the root of its coefficient in a scaled lasso (Sun and Zhang 2012).

    The lasso is a ridge with just these weights, so the ridge that follows may keep or relax its
    shrinkage. The penalty is lowered until it is `strictness` times the largest that the present
    residuals could reach by chance.
    """
    from sklearn.linear_model import lasso_path  # Only this member makes a worker import it.

    (targets,) = (data.targets - data.targets.mean(axis=0)).T
    (covariances,) = data.combine_rows(targets[:, None])
    features = np.argsort(-np.abs(covariances), kind="stable")[:_MAX_FEATURES]
    spaced = slice(None, None, -(-len(targets) // _MAX_ROWS))
    columns = data.rows.take(data.train[spaced]).gather(features)
    columns -= columns.mean(axis=1, keepdims=True)
    targets = targets[spaced] - targets[spaced].mean()

    n_rows = len(targets)
    spread = np.sqrt(np.square(columns).mean(axis=1).max())
    by_chance = strictness * spread * np.sqrt(2 * np.log(data.rows.n_features + 1) / n_rows)
    penalty = np.abs(columns @ targets).max() / n_rows
    coefficients = np.zeros(len(features))
    for _ in range(_MAX_STEPS if penalty > 0 else 0):
        stop_if_cancelled()
        penalty *= _STEP
        _, path, _ = lasso_path(
            columns.T,
            targets,
            alphas=[penalty],
            coef_init=coefficients,
            precompute=False,
            check_input=False,
            tol=1e-3,
            max_iter=100,
        )
        coefficients = path[:, 0]
        if penalty <= by_chance * (targets - coefficients @ columns).std():
            break
    weights = np.zeros(data.rows.n_features)
    weights[features] = np.sqrt(np.abs(coefficients))
    return weights
