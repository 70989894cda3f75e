"""Standard errors and 95% intervals for scores on held-out rows.

A score is close to a sum of one term for each row, the row's influence. Adding those up within
groups gives the variance that comes from sampling the held-out rows.

In cross-validation each row also trains the models that predict the others, which adds covariance
between the folds. That is at most the first variance again, and on pure noise it is nearly so. It
is also at most the variance that training rows cause, which the repeats reveal, since each
replaces a share of those rows. We add the smaller of the two bounds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from rpdask._typing import Floats, Integers

_UPPER_QUANTILE = 0.975


class Score(NamedTuple):
    """An estimate, its standard error and 95% interval, and what guessing would score."""

    estimate: float
    standard_error: float
    low: float
    high: float
    baseline: float


class Statistic(NamedTuple):
    """An estimate, and how the rows contribute to it."""

    estimate: float
    influence: Floats  # Of shape (n_repeats, n_rows).
    weights: Floats  # How much each row counts, of shape (n_rows,).


class Sampling(NamedTuple):
    """How the scored rows came about."""

    groups: Integers  # Independent rows each have a group of their own.
    # The share of a row's training rows that a repeat replaces. None is for a separate test set.
    turnover: float | None


def weighted_mean(values: Floats, weights: Floats) -> Statistic:
    """Average `values` of shape (n_repeats, n_rows). With no weight at all, the result is NaN."""
    weights = np.broadcast_to(weights, values.shape).astype(np.float64)
    if not weights.any():
        return Statistic(np.nan, np.zeros(values.shape), weights[0])
    estimate = float(np.average(values, weights=weights))
    influence = (values - estimate) * weights / weights.sum(axis=1).mean()
    return Statistic(estimate, influence, weights.mean(axis=0))


def average(statistics: Sequence[Statistic]) -> Statistic:
    """Average several statistics of the same rows, such as one for each class."""
    return Statistic(
        float(np.mean([x.estimate for x in statistics])),
        np.mean([x.influence for x in statistics], axis=0),
        np.mean([x.weights / x.weights.sum() for x in statistics], axis=0),
    )


def share_score(statistic: Statistic, sampling: Sampling, baseline: float) -> Score:
    """Return a share Wilson's interval, which still has width when nothing went wrong."""
    share = statistic.estimate
    if np.isnan(share):
        return Score(np.nan, np.nan, np.nan, np.nan, float(baseline))
    error, n_groups = _spread(statistic, sampling)
    # A group's rows count as more than one only if enough went wrong to show that they differ.
    n_events = min(share, 1 - share) * n_groups
    n = min(_effective_count(statistic.weights), n_groups * max(n_events, 1))
    if error > 1e-12:
        n = min(n, share * (1 - share) / error**2)
    z = _quantile(n_groups)
    middle = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n * n)) / (1 + z**2 / n)
    low = np.clip(middle - half, 0, share)
    high = np.clip(middle + half, share, 1)
    return Score(share, error, float(low), float(high), float(baseline))


def size_score(statistic: Statistic, sampling: Sampling, baseline: float) -> Score:
    """Return a positive size, such as an error, an interval that is even on the log scale."""
    size = statistic.estimate
    error, n_groups = _spread(statistic, sampling)
    # The sample's mean misses the true one by a share of about chi-squared / n of the variance,
    # which no row reveals. For R squared near zero, that is most of the uncertainty.
    error = float(np.hypot(error, np.sqrt(3) * size / n_groups))
    factor = float(np.exp(min(_quantile(n_groups) * error / size, 50))) if size > 0 else 1.0
    return Score(size, error, size / factor, size * factor, float(baseline))


def difference_score(
    first: Statistic, second: Statistic, sampling: Sampling, of_shares: bool
) -> Score:
    """Return the paired difference between two methods' scores on the same rows."""
    difference = first.estimate - second.estimate
    paired = Statistic(difference, first.influence - second.influence, first.weights)
    error, n_groups = _spread(paired, sampling)
    if of_shares:  # Methods that happened to agree on every row may still differ on the next.
        error = float(np.hypot(error, 1 / n_groups))
    half = _quantile(n_groups) * error
    return Score(difference, error, difference - half, difference + half, 0.0)


def _spread(statistic: Statistic, sampling: Sampling) -> tuple[float, float]:
    """Compute the standard error, and how many groups it effectively rests on."""
    sums = np.array([np.bincount(sampling.groups, repeat) for repeat in statistic.influence])
    n_groups = _effective_count(np.bincount(sampling.groups, statistic.weights))
    variance = np.square(sums.mean(axis=0)).sum()
    if sampling.turnover is not None:
        from_training = np.inf
        if sampling.turnover > 0:
            from_training = sums.var(axis=0, ddof=1).sum() / sampling.turnover
        variance += min(variance, from_training)
    return float(np.sqrt(variance * n_groups / max(n_groups - 1, 1))), n_groups


def _effective_count(weights: Floats) -> float:
    """Count the equal weights that would make a mean as precise as these do."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _quantile(n_groups: float) -> float:
    return float(stats.t.ppf(_UPPER_QUANTILE, max(n_groups - 1, 1)))
