"""Class means, scatter matrices and their inverse square roots."""

from typing import Any

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import total, unfused, where
from rpdask.kernels.compiler.tiles import first, full, load, load_first, repeat, store, width

# A coordinate is collinear when the earlier ones leave this share of its variance unexplained,
_COLLINEAR = 1e-12
# and constant when its variance is this share of what it is over all classes.
_CONSTANT = 1e-24
# Only then does each variance gain this share of the latter.
RIDGE = 1e-8


@subroutine
def dot(left: Floats, right: Floats, n_terms: int) -> float:
    """Return the inner product of the first `n_terms` values."""
    n_whole = n_terms - n_terms % width(left)
    product = 0.0
    if n_whole:
        sums = full(left, 0.0)
        for start in range(0, n_whole, width(left)):
            sums += load(left, start) * load(right, start)
        product = total(sums)
    for i in range(np.uint64(n_whole), np.uint64(n_terms)):
        product += left[i] * right[i]
    return product


@subroutine
def add_multiple(target: Floats, factor: float, source: Floats, n_terms: int) -> None:
    """Add `factor` times the first `n_terms` values of `source` to `target`."""
    n_whole = n_terms - n_terms % width(target)
    for start in range(0, n_whole, width(target)):
        store(target, start, load(target, start) + unfused(factor * load(source, start)))
    for i in range(np.uint64(n_whole), np.uint64(n_terms)):
        target[i] += factor * source[i]


@subroutine
def add_moments(
    rows: Floats, start: int, stop: int, centered: Floats, mean: Floats, scatter: Floats
) -> None:
    """Find the mean of rows[:, start:stop], and add their scatter to a lower triangle."""
    n_components, n_lanes = len(rows), width(rows)
    n_whole, n_last = divmod(stop - start, n_lanes)
    last = start + n_whole * n_lanes
    in_last = first(rows, n_last)
    for j in range(n_components):
        origin = rows[j, start]  # Summing offsets from it makes a constant's mean exact.
        tail = load_first(rows, (j, last), n_last)
        sums = where(in_last, tail - origin, 0.0)
        for tile in range(n_whole):
            sums += load(rows, (j, start + tile * n_lanes)) - origin
        mean[j] = origin + total(sums) / (stop - start)
        center = repeat(mean, j)
        for tile in range(n_whole):
            store(centered, (j, tile), load(rows, (j, start + tile * n_lanes)) - center)
        store(centered, (j, n_whole), where(in_last, tail - center, 0.0))
    for j in range(n_components):
        for k in range(0, j + 1, 3):
            first_sum, second_sum, third_sum = three_sums(
                centered[j, : n_whole + 1], centered, k, j
            )
            scatter[j, k] += first_sum
            if k + 1 <= j:
                scatter[j, k + 1] += second_sum
            if k + 2 <= j:
                scatter[j, k + 2] += third_sum


@subroutine
def three_sums(tiles: Floats, others: Floats, k: int, last: int) -> tuple[float, float, float]:
    """Return the inner products of `tiles` with others[k], and the next two up to `last`.

    Three sums at once hide each one's latency.
    """
    k1, k2 = min(k + 1, last), min(k + 2, last)
    sums = sums1 = sums2 = full(tiles, 0.0)
    for tile in range(len(tiles)):
        x = load(tiles, tile)
        sums += x * load(others, (k, tile))
        sums1 += x * load(others, (k1, tile))
        sums2 += x * load(others, (k2, tile))
    return total(sums), total(sums1), total(sums2)


@subroutine
def whiten(
    scatter: Floats, freedom: int, variances: Floats, ridge: float, whitener: Floats
) -> float:
    """Find the lower triangular W for which W'W inverts the covariance, scatter / freedom.

    `variances` are those over all classes; a coordinate that has none gets no weight. Returns the
    log-determinant relative to them, or NaN if the covariance is singular and there is no ridge.
    """
    log_determinant = 0.0
    determinant = 1.0  # The factors whose logarithm is still to be taken.
    shrink = 1 / freedom
    for j in range(len(variances)):
        for k in range(j + 1):
            whitener[j, k] = 0.0
        if variances[j] == 0:
            continue
        # Regress coordinate j on each whitened one before it.
        variance = unexplained = scatter[j, j] * shrink + ridge * variances[j]
        for k in range(j):
            slope = dot(whitener[k], scatter[j], k + 1) * shrink
            unexplained -= slope * slope
            add_multiple(whitener[j], -slope, whitener[k], k + 1)
        if ridge == 0 and unexplained <= _COLLINEAR * variance + _CONSTANT * variances[j]:
            return np.nan
        unexplained = max(unexplained, ridge * variances[j])
        whitener[j, j] = 1.0
        scale = 1 / np.sqrt(unexplained)
        for k in range(j + 1):
            whitener[j, k] *= scale
        determinant *= unexplained / variances[j]
        if determinant < 1e-200:
            log_determinant += np.log(determinant)
            determinant = 1.0
    return log_determinant + np.log(determinant)


@subroutine
def whiten_all(
    rows: Floats,
    n_rows: int,
    centered: Floats,
    mean: Floats,
    scatter: Floats,
    variances: Floats,
    whitener: Floats,
) -> None:
    """Centre the first `n_rows` rows, whatever their class, and find their whitener."""
    for j in range(len(rows)):
        for k in range(j + 1):
            scatter[j, k] = 0.0
    add_moments(rows, np.int64(0), n_rows, centered, mean, scatter)
    for j in range(len(rows)):
        variances[j] = scatter[j, j] / n_rows
    for ridge in (0.0, RIDGE):
        if not np.isnan(whiten(scatter, n_rows, variances, ridge, whitener)):
            break


@subroutine
def mahalanobis(tile: Floats, mean: Floats, whitener: Floats, centered: Floats) -> Any:
    """Return each lane's squared Mahalanobis distance from `mean`."""
    distance = full(tile, 0.0)
    for j in range(len(tile)):
        x = load(tile, j) - repeat(mean, j)
        store(centered, j, x)
        whitened = x * repeat(whitener, (j, j))
        for k in range(j):
            whitened += load(centered, k) * repeat(whitener, (j, k))
        distance += whitened * whitened
    return distance
