"""Weigh the members by their held-out predictions, and turn the blend into probabilities.

`shares` has the shape (n_members, n_rows, n_classes), and each of its rows adds up to 1.
`emphasis` says how many independent rows each held-out row counts for.
"""

import numpy as np
from scipy import optimize, special

from rpdask._typing import Floats, Integers
from rpdask.ensemble.voting import default_sharpness
from rpdask.execution.blas import one_blas_thread

_WEIGHT_RIDGE = 1.0  # Spreads weight among members that are alike.
_SHARPNESS_RIDGE = 0.03
_INTERCEPT_RIDGE = 4.0
_MIN_WEIGHT = 0.01
_MIN_SHARPNESS = 0.5
_INDEPENDENT_SHARE = 0.75  # Rows that count for less than this on average are replicates.
_LUCKY_GAIN = 5.0  # What the best of the members now and then gains on pure noise.


def design_effect(residuals: Floats, groups: Integers | None) -> float:
    """Estimate how many rows are worth one independent row, from how alike replicates err."""
    if groups is None or not residuals.any():
        return 1.0
    by_group = np.array([np.bincount(groups, column) for column in residuals.T])
    return max(float(np.square(by_group).sum() / np.square(residuals).sum()), 1.0)


def standard_errors_behind(losses: Floats, emphasis: Floats) -> Floats:
    """Say by how many paired standard errors each member's mean loss exceeds the lowest."""
    share = emphasis / emphasis.sum()
    gaps = losses - losses[(losses @ share).argmin()]
    means = gaps @ share
    variances = np.square(gaps - means[:, None]) @ share
    return means / (np.sqrt(variances / emphasis.sum()) + 1e-12)


def combine_weights(stacked: Floats, by_standing: Floats, favour: Floats) -> Floats:
    """Average two sets of weights, apply the favour, and drop the members that hardly count.

    Stacking finds members that complement each other, but is noisy with few rows. Weights that
    follow each member's own standing are steady, but blind to that.
    """
    halves = [weights + 1e-9 for weights in (stacked, by_standing)]
    weights = favour * sum(half / half.sum() for half in halves)
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()


def allot(weights: Floats, n_blocks: int) -> Integers:
    """Share out the blocks in proportion to the weights, by largest remainder."""
    counts = np.floor(weights * n_blocks).astype(np.int64)
    by_remainder = np.argsort(counts - weights * n_blocks, kind="stable")
    counts[by_remainder[: n_blocks - counts.sum()]] += 1
    return counts


def stack_weights(shares: Floats, truth: Floats, emphasis: Floats, priors: Floats) -> Floats:
    """Fit a logistic regression of the classes on the members' shares, with no negative weight."""
    weights, _ = _stack(shares, truth, emphasis, priors, _WEIGHT_RIDGE, (0, None))
    return weights


def calibrate(
    shares: Floats,
    truth: Floats,
    emphasis: Floats,
    priors: Floats,
    max_sharpness: float | None = None,
) -> tuple[float, Floats]:
    """Fit probabilities softmax(sharpness * (shares - offsets)) to shares (n_rows, n_classes)."""
    limits = _MIN_SHARPNESS, max_sharpness
    weights, intercepts = _stack(shares[None], truth, emphasis, priors, _SHARPNESS_RIDGE, limits)
    sharpness = float(weights[0])
    return sharpness, (intercepts.mean() - intercepts) / sharpness + 1 / len(priors)


def calibrate_blend(
    shares: Floats, truth: Floats, emphasis: Floats, priors: Floats
) -> tuple[float, Floats]:
    """Calibrate a blend whose weights were chosen on the same rows, and so flatter it.

    With replicates, a few lucky subjects can look like many rows. The sharpness is then shrunk,
    unless its gain in log-likelihood is far above what luck can give. On independent rows, that
    would cost weak signals more than it saves on noise.
    """
    sharpness, offsets = calibrate(shares, truth, emphasis, priors)
    if emphasis.sum() > _INDEPENDENT_SHARE * len(emphasis):
        return sharpness, offsets
    log_ratios = special.log_softmax(sharpness * (shares - offsets), axis=1) - _logs(priors)
    gain = max(emphasis @ (log_ratios * truth).sum(axis=1), _LUCKY_GAIN)
    shrunk = max(sharpness * (1 - (_LUCKY_GAIN / gain) ** 2), _MIN_SHARPNESS)
    return calibrate(shares, truth, emphasis, priors, max_sharpness=shrunk)


def calibrate_in_part(
    shares: Floats, truth: Floats, emphasis: Floats, priors: Floats, proportions: Floats
) -> tuple[float, Floats]:
    """Calibrate a blend when some classes were never held out, having only one row or group.

    The held-out rows would teach that such a class never occurs. So they only set the other classes
    against each other, and it gets its prior where its share equals its proportion in training.
    """
    is_held_out = truth.any(axis=0)
    sharpness = default_sharpness(len(priors))
    fitted = np.zeros(1)
    if is_held_out.sum() > 1:
        their_priors = np.maximum(priors[is_held_out], 1e-12)
        sharpness, fitted = calibrate_blend(
            shares[:, is_held_out],
            truth[:, is_held_out],
            emphasis,
            their_priors / their_priors.sum(),
        )
    offsets = proportions - _logs(priors) / sharpness
    offsets[is_held_out] = fitted - fitted.mean() + offsets[is_held_out].mean()
    return sharpness, offsets - offsets.mean() + 1 / len(priors)


def _logs(priors: Floats) -> Floats:
    return np.log(np.maximum(priors, 1e-12))


@one_blas_thread()
def _stack(
    shares: Floats,
    truth: Floats,
    emphasis: Floats,
    priors: Floats,
    ridge: float,
    limits: tuple[float, float | None],
) -> tuple[Floats, Floats]:
    """Fit softmax(sum of weights * shares + intercepts), with each weight within the limits."""
    n_members, _, n_classes = shares.shape
    log_priors = _logs(priors)
    # The ridge pulls the intercepts to where typical shares give the priors.
    typical = emphasis @ shares / emphasis.sum()
    # Classes come before rows, since sums over a few classes are quicker that way.
    centered = (shares - typical[:, None]).swapaxes(1, 2).reshape(n_members, -1)
    observed = np.ascontiguousarray(truth.T * emphasis)
    ridges = np.repeat([ridge, _INTERCEPT_RIDGE], [n_members, n_classes])

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        scores = (values[:n_members] @ centered).reshape(observed.shape)
        scores += (values[n_members:] + log_priors)[:, None]
        log_probabilities = special.log_softmax(scores, axis=0)
        residuals = emphasis * np.exp(log_probabilities) - observed
        loss = ridges @ values**2 / 2 - np.vdot(log_probabilities, observed)
        gradient = np.concatenate([centered @ residuals.ravel(), residuals.sum(axis=1)])
        return loss, gradient + ridges * values

    start = np.repeat([4 / n_members, 0], [n_members, n_classes])
    bounds = [limits] * n_members + [(None, None)] * n_classes
    best = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = best[:n_members]
    return weights, best[n_members:] + log_priors - weights @ typical
