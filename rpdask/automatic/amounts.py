"""The target of an automatic regression: how its members are weighed, and its intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from rpdask._typing import Floats, Integers
from rpdask.automatic import blend
from rpdask.automatic.targets import HeldOut, Target

_WEIGHT_RIDGE = 10.0  # In rows' worth of squared error. It spreads weight among like members.
_SUM_EMPHASIS = 100.0  # Of the equation that makes the weights add up to 1.


@dataclass(frozen=True)
class Amounts(Target):
    """A number for each row, centred and scaled. Each member predicts that number."""

    values: Floats

    stretch_range = (1.0, 1.0)  # The likeliest penalty leaves no shrinkage to undo.
    dtype = np.float64  # Spectra need penalties that are below the rounding of float32.

    @property
    def strata(self) -> Integers:
        return np.zeros(len(self.values), np.int64)

    def matrix(self, rows: Integers) -> Floats:
        return self.values[rows, None]

    def from_scores(self, scores: Floats) -> Floats:
        return scores

    def standings(self, held_out: HeldOut) -> Floats:
        residuals = self._residuals(held_out)
        effect = blend.design_effect(residuals.mean(axis=0)[:, None], held_out.groups)
        return blend.standard_errors_behind(residuals**2, np.full(len(held_out.rows), 1 / effect))

    def weigh(self, held_out: HeldOut, favour: Floats) -> Floats:
        stacked = _stack(self._residuals(held_out))
        return blend.combine_weights(stacked, np.exp(-(self.standings(held_out) ** 2) / 2), favour)

    def errors(self, held_out: HeldOut) -> Floats:
        """Compute each member's mean squared error, over the variance of the targets."""
        return np.square(self._residuals(held_out)).mean(axis=1) / (self.values.var() or 1.0)

    def blend_residuals(self, held_out: HeldOut, weights: Floats) -> tuple[Floats, float]:
        """Find the blend's held-out residuals, and how many independent ones they are worth."""
        residuals = weights @ self._residuals(held_out)
        sizes = np.abs(residuals)[:, None]
        effect = blend.design_effect(sizes - sizes.mean(), held_out.groups)
        return residuals, len(residuals) / effect

    def _residuals(self, held_out: HeldOut) -> Floats:
        return self.values[held_out.rows] - held_out.predictions[..., 0]


def half_width(residuals: Floats, n_independent: float, level: float) -> float:
    """Find how far from its prediction a new row lies, at most, with the probability `level`.

    This is a quantile of the held-out residuals' sizes. It is itself uncertain, so it is widened
    as Student's quantile is beside the normal one. That also reaches levels beyond the largest
    residual.
    """
    within_sample = min(level, len(residuals) / (len(residuals) + 1))
    quantile = np.quantile(np.abs(residuals), within_sample, method="median_unbiased")
    widening = stats.t.ppf((1 + level) / 2, n_independent) / stats.norm.ppf((1 + within_sample) / 2)
    return float(quantile * widening)


def _stack(residuals: Floats) -> Floats:
    """Find the weights, none negative and adding up to 1, with the least squared error."""
    n_members = len(residuals)
    unit = np.sqrt(np.square(residuals).sum(axis=1).min()) or 1.0
    ridge = np.sqrt(_WEIGHT_RIDGE / residuals.shape[1]) * np.eye(n_members)
    equations = np.vstack([residuals.T / unit, ridge, np.full(n_members, _SUM_EMPHASIS)])
    wanted = np.zeros(len(equations))
    wanted[-1] = _SUM_EMPHASIS
    weights, _ = optimize.nnls(equations, wanted, maxiter=100 * n_members)
    return weights
