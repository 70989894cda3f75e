"""A nest's flight in cuckoo search: remove a weak component, split a broad one, and run EM."""

import math

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.expectation import memberships
from rpdask.mixtures.em import Family, Fit, Mixture, expectation_over, run_em

ITERATIONS = 15  # The most after a flight.
_BETA = 1.5
_STRIDE = 0.7  # From a split component's mean to each half's, in its own standard deviations.


def levy_step(rng: np.random.Generator) -> float:
    """Draw a heavy-tailed step by Mantegna's rule."""
    numerator = math.gamma(1 + _BETA) * math.sin(math.pi * _BETA / 2)
    denominator = math.gamma((1 + _BETA) / 2) * _BETA * 2 ** ((_BETA - 1) / 2)
    deviation = (numerator / denominator) ** (1 / _BETA)
    return rng.normal(0, deviation) / abs(rng.normal()) ** (1 / _BETA)


def removal_costs(columns: Floats, mixture: Mixture) -> Floats:
    """Return the log-likelihood that each component's removal would lose. It takes one E pass."""
    _, shares = memberships(columns, mixture.densities())
    others = np.maximum(1 - shares, 1e-15)
    return len(others) * np.log(np.maximum(1 - mixture.weights, 1e-15)) - np.log(others).sum(axis=0)


def fly(
    columns: Floats, family: Family, nest: Fit, costs: Floats, tol: float, seed: list[int]
) -> Fit:
    """Make a Levy number of moves from the nest, then run EM while it may catch up."""
    rng = np.random.default_rng(seed)
    k = len(costs)
    mixture = Mixture(*(part.copy() for part in nest.mixture))
    n_moves = min(1 + int(abs(levy_step(rng))), max(k // 4, 1))
    odds = np.arange(1, k + 1) ** -1.5
    weak = np.argsort(costs)[rng.choice(k, n_moves, replace=False, p=odds / odds.sum())]
    mixture.weights[weak] = 0
    for vacant in weak:
        _split(mixture, family, vacant, rng)
    mixture.weights[:] /= mixture.weights.sum()
    target = -np.inf if nest.collapsed else nest.likelihood
    return run_em(expectation_over(columns), family, mixture, ITERATIONS, tol, target)


def _split(mixture: Mixture, family: Family, vacant: int, rng: np.random.Generator) -> None:
    """Split a broad component in place, putting one half in the vacant slot."""
    weights, means, covariances, chances = mixture
    diagonal = covariances.shape[2] == 1
    variances, axes = (covariances[..., 0], None) if diagonal else np.linalg.eigh(covariances)
    breadths = weights * (np.sqrt(variances.max(axis=1)) if variances.size else 1)
    broad = rng.choice(len(weights), p=breadths / breadths.sum())
    direction = rng.normal(size=means.shape[1]) * variances[broad]  # It favours the long axes.
    step = _STRIDE * direction / (np.linalg.norm(direction) or 1) * np.sqrt(variances[broad])
    step = step if axes is None else axes[broad] @ step
    if family.covariance != "tied":
        covariances[broad] -= step[:, None] ** 2 if diagonal else np.outer(step, step)
    tilts = np.exp(rng.normal(0, _STRIDE / 2, chances.shape[1]))
    weights[[broad, vacant]] = weights[broad] / 2
    covariances[vacant] = covariances[broad]
    means[[broad, vacant]] = means[broad] + [step, -step]
    chances[[broad, vacant]] = family.normalise(chances[broad] * [tilts, 1 / tilts])
