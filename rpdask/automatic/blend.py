"""Weigh the members by how well their held-out votes, taken together, predict the labels."""

import numpy as np
from scipy import optimize, special

from rpdask._typing import Floats, Integers
from rpdask.execution.blas import one_blas_thread

_WEIGHT_RIDGE = 0.3  # Spreads weight among members that are alike.
_INTERCEPT_RIDGE = 4.0
_MIN_WEIGHT = 0.01
_MIN_SHARPNESS = 0.5


def weigh_members(shares: Floats, labels: Integers, priors: Floats) -> Floats:
    """Give weights that add up to 1, from shares of shape (n_members, n_rows, n_classes)."""
    weights, _ = _stack(shares, labels, priors, _WEIGHT_RIDGE)
    weights = (
        np.where(weights > _MIN_WEIGHT * weights.sum(), weights, 0)
        if weights.any()
        else weights + 1
    )
    return weights / weights.sum()


def calibrate(blended: Floats, labels: Integers, priors: Floats) -> tuple[float, Floats]:
    """Give the sharpness and offsets that turn blended shares into probabilities."""
    (sharpness,), intercepts = _stack(blended[None], labels, priors, 0.01, _MIN_SHARPNESS)
    return float(sharpness), (intercepts.mean() - intercepts) / sharpness + 1 / len(priors)


def allot(weights: Floats, n_blocks: int) -> Integers:
    """Share out the blocks in proportion to the weights, by largest remainder."""
    counts = np.floor(weights * n_blocks).astype(np.int64)
    counts[np.argsort(counts - weights * n_blocks, kind="stable")[: n_blocks - counts.sum()]] += 1
    return counts


@one_blas_thread()
def _stack(
    shares: Floats, labels: Integers, priors: Floats, ridge: float, least: float = 0.0
) -> tuple[Floats, Floats]:
    """Fit softmax(sum of weights * shares + intercepts), with no weight below `least`."""
    n_members, n_rows, n_classes = shares.shape
    truth, priors = np.eye(n_classes)[labels], np.maximum(priors, 1e-12)
    emphasis = (n_rows * priors / np.maximum(truth.sum(axis=0), 1))[labels, None]
    # The ridge pulls the intercepts to where typical shares give the priors.
    typical = (emphasis * shares).sum(axis=1) / emphasis.sum()
    centered = (shares - typical[:, None]).reshape(n_members, -1)
    ridges = np.repeat([ridge, _INTERCEPT_RIDGE], [n_members, n_classes])

    def loss(values: Floats) -> tuple[float, Floats]:
        scores = (values[:n_members] @ centered).reshape(truth.shape) + values[n_members:]
        logs = special.log_softmax(scores + np.log(priors), axis=1)
        residuals = emphasis * (np.exp(logs) - truth)
        gradient = np.concatenate([centered @ residuals.ravel(), residuals.sum(axis=0)])
        return ridges @ values**2 / 2 - (emphasis * logs * truth).sum(), gradient + ridges * values

    start = np.repeat([4 / n_members, 0], [n_members, n_classes])
    bounds = [(least, None)] * n_members + [(None, None)] * n_classes
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = best[:n_members]
    return weights, best[n_members:] + np.log(priors) - weights @ typical
