"""Least squares on projected rows, with the exact leave-one-out error."""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import maximum, total, where
from rpdask.kernels.compiler.tiles import first, full, load, load_first, scratch, width
from rpdask.kernels.covariance import mahalanobis, whiten_all
from rpdask.kernels.scoring import fill_tile

_MIN_LEVERAGE_GAP = 1e-10


class _Workspace(NamedTuple):
    centered: Floats  # (n_components, tiles, lanes)
    tile: Floats
    offsets: Floats
    mean: Floats
    variances: Floats
    products: Floats  # (n_components,): covariances with the targets
    scatter: Floats
    whitener: Floats


def assess(projected: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
    """Regress the targets on the first len(targets) rows of each candidate.

    Give the mean squared leave-one-out errors, and each block's last intercept and slopes.
    """
    n_blocks, n_candidates, d, _ = projected.shape
    work = _Workspace(
        centered=scratch(d, len(targets) // 8 + 1, dtype=np.float64),
        tile=scratch(d, dtype=np.float64),
        offsets=scratch(d, dtype=np.float64),
        mean=np.zeros(d),
        variances=np.zeros(d),
        products=np.zeros(d),
        scatter=np.zeros((d, d)),
        whitener=np.zeros((d, d)),
    )
    errors = np.empty((n_blocks, n_candidates))
    intercepts = np.empty(n_blocks)
    slopes = np.empty((n_blocks, d))
    _assess(projected, targets - targets.mean(), work, errors, intercepts, slopes)
    return errors, intercepts + targets.mean(), slopes


@kernel
def _assess(
    projected: Floats,
    targets: Floats,
    work: _Workspace,
    errors: Floats,
    intercepts: Floats,
    slopes: Floats,
) -> None:
    for block in range(projected.shape[0]):
        for candidate in range(projected.shape[1]):
            rows = projected[block, candidate]
            intercepts[block] = _fit(rows, targets, work, slopes[block])
            errors[block, candidate] = _left_out_error(rows, targets, slopes[block], work)


@subroutine
def _fit(rows: Floats, targets: Floats, work: _Workspace, slopes: Floats) -> float:
    n_rows = len(targets)
    whitener = work.whitener
    whiten_all(rows, n_rows, work.centered, work.mean, work.scatter, work.variances, whitener)
    for j in range(len(rows)):
        sums = full(rows, 0.0)
        for start in range(0, n_rows, width(rows)):
            x = load(work.centered, (j, start // width(rows)))
            sums += x * load_first(targets, start, n_rows - start)
        work.products[j] = total(sums) / n_rows
        whitened = slopes[j] = 0.0
        for k in range(j + 1):
            whitened += whitener[j, k] * work.products[k]
        for k in range(j + 1):
            slopes[k] += whitened * whitener[j, k]
    intercept = 0.0
    for j in range(len(rows)):
        intercept -= slopes[j] * work.mean[j]
    return intercept


@subroutine
def _left_out_error(rows: Floats, targets: Floats, slopes: Floats, work: _Workspace) -> float:
    n_rows = len(targets)
    squares = full(rows, 0.0)
    for start in range(0, n_rows, width(rows)):
        fill_tile(work.tile, rows, start, n_rows)
        leverage = (1 + mahalanobis(work.tile, work.mean, work.whitener, work.offsets)) / n_rows
        residual = load_first(targets, start, n_rows - start)
        for j in range(len(rows)):
            residual -= load(work.offsets, j) * slopes[j]
        residual /= maximum(1 - leverage, _MIN_LEVERAGE_GAP)
        squares += where(first(rows, n_rows - start), residual * residual, 0.0)
    return total(squares) / n_rows
