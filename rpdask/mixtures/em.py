"""The one EM loop. Whoever holds the rows supplies the E step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels import expectation
from rpdask.kernels.expectation import Densities, Sums

COVARIANCES = ("diag", "tied", "full")
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_MIN_SIZE = 1e-30


class Mixture(NamedTuple):
    """A mixture's parameters."""

    weights: Floats  # (k,)
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d), or if diagonal (k, d, 1)
    chances: Floats  # (k, n_levels): the probability of each nominal level within its feature

    def densities(self) -> Densities:
        """Factor the covariances."""
        whiteners: Floats
        diagonals: Floats
        if self.covariances.shape[2] == 1:
            whiteners = 1 / np.sqrt(self.covariances)
            diagonals = whiteners[..., 0]
        else:
            whiteners = np.linalg.inv(np.linalg.cholesky(self.covariances))
            diagonals = whiteners.diagonal(axis1=1, axis2=2)
        scales = np.log(diagonals, order="C") - _LOG_ROOT_TWO_PI
        return Densities(np.log(self.weights), self.means, whiteners, scales, np.log(self.chances))


class Family(NamedTuple):
    """What all candidate mixtures for a data set share."""

    covariance: str
    floors: Floats  # (d,): the least variance of each numeric feature
    level_counts: Integers  # How many levels each nominal feature has.

    def n_parameters(self, k: int) -> int:
        """Count the free parameters of k components."""
        d = len(self.floors)
        triangle = d * (d + 1) // 2
        in_covariances = {"diag": k * d, "tied": triangle, "full": k * triangle}[self.covariance]
        return k - 1 + k * d + in_covariances + k * int((self.level_counts - 1).sum())

    def maximise(self, sums: Sums, means: Floats) -> Mixture:
        """Take the M step, from sums that were centred on `means`."""
        sizes = sums.sizes + _MIN_SIZE
        seen = sums.seen + _MIN_SIZE
        shifts = sums.offsets / seen
        if self.covariance == "diag":
            variances = sums.scatters[..., 0] / seen - shifts**2
            # A component that has seen less than one value of a feature knows nothing of it.
            unknown = (sums.seen < 1) & (sums.seen < sums.sizes[:, None] / 2)
            covariances = np.where(unknown, 1.0, np.maximum(variances, self.floors))[..., None]
        else:
            scatters = sums.scatters + np.tril(sums.scatters, -1).mT
            covariances = scatters / sizes[:, None, None] - shifts[:, None] * shifts[..., None]
            if self.covariance == "tied":
                covariances = np.tensordot(sizes / sizes.sum(), covariances, 1)[None]
            covariances = self.widen(covariances).repeat(len(sizes) // len(covariances), axis=0)
        chances = self.normalise(sums.levels + 1)  # Laplace's rule, as in Weka.
        return Mixture(sizes / sizes.sum(), means + shifts, covariances, chances)

    def normalise(self, counts: Floats) -> Floats:
        """Turn counts of levels into shares within each nominal feature."""
        if not counts.size:
            return counts
        totals = np.add.reduceat(counts, self.level_counts.cumsum() - self.level_counts, axis=1)
        return counts / totals.repeat(self.level_counts, axis=1)

    def is_at_a_floor(self, mixture: Mixture) -> bool:
        """Tell whether a floor holds up some variance."""
        if self.covariance == "diag":
            return bool((mixture.covariances[..., 0] <= self.floors).any())
        units = np.sqrt(self.floors * self.floors[:, None])
        return bool(np.linalg.eigvalsh(mixture.covariances / units).min() < 1.001)

    def widen(self, covariances: Floats) -> Floats:
        """Widen each full covariance along any axis on which it is below the floors."""
        units = np.sqrt(self.floors * self.floors[:, None])
        variances = np.linalg.eigvalsh(covariances / units)
        least = np.maximum(1e-12 * variances[:, -1:], 1)
        narrow = variances[:, 0] < least[:, 0]
        if narrow.any():
            variances, axes = np.linalg.eigh(covariances[narrow] / units)
            variances = np.maximum(variances, least[narrow])
            covariances[narrow] = axes * variances[:, None] @ axes.mT * units
        return covariances


class Fit(NamedTuple):
    """Where a run of EM ended."""

    mixture: Mixture
    likelihood: float  # The mean log-likelihood at the last E step.
    n_iter: int
    converged: bool
    collapsed: bool  # Whether a component has too few rows to have a spread of its own.

    @property
    def quality(self) -> tuple[bool, float]:
        """Orders fits. A spike on a few rows has a high likelihood, but is no cluster."""
        return not self.collapsed, self.likelihood


Expect = Callable[[Densities], tuple[float, Sums]]


def expectation_over(columns: Floats) -> Expect:
    """Return the E step for rows in memory. Its calls must all have as many components."""
    memory: list[expectation.Workspace] = []

    def expect(densities: Densities) -> tuple[float, Sums]:
        if not memory:
            memory.append(expectation.workspace(densities))
        return expectation.expect(columns, densities, memory[0])

    return expect


def run_em(
    expect: Expect,
    family: Family,
    mixture: Mixture,
    max_iter: int,
    tol: float,
    target: float = -np.inf,
) -> Fit:
    """Iterate until the gain is below `tol`, or too slow to reach the likelihood `target`."""
    likelihood = -np.inf
    for n_iter in range(1, max_iter + 1):
        stop_if_cancelled()
        total, sums = expect(mixture.densities())
        mixture = family.maximise(sums, mixture.means)
        previous = likelihood
        likelihood = total / sums.sizes.sum()
        gain = likelihood - previous
        falls_short = n_iter > 2 and likelihood + gain * (max_iter - n_iter) < target
        if abs(gain) < tol or falls_short:
            break
    d = len(family.floors)
    min_rows = {"diag": min(d, 1), "tied": 0, "full": d}[family.covariance] + 0.5
    return Fit(
        mixture=mixture,
        likelihood=float(likelihood),
        n_iter=n_iter,
        converged=bool(abs(gain) < tol),
        collapsed=bool(sums.sizes.min() < min_rows),
    )
