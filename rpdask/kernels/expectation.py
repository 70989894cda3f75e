"""The E step of a mixture, and the sums from which the M step follows.

Rows come feature by feature: d numeric ones, and then a 0/1 indicator for each nominal level. With
diagonal covariances a numeric cell may be NaN, which leaves it out of the likelihood.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import exp, log, maximum, total, where
from rpdask.kernels.compiler.tiles import (
    first,
    full,
    load,
    load_first,
    repeat,
    scratch,
    store,
    width,
)
from rpdask.kernels.covariance import mahalanobis

_TILES = 32  # Rows are taken this many tiles at a time, which stay in the first cache.


class Densities(NamedTuple):
    """The components, in the form that the E step reads."""

    log_weights: Floats  # (k,)
    means: Floats  # (k, d)
    whiteners: Floats  # (k, d, d), lower triangular; or if diagonal (k, d, 1)
    log_scales: Floats  # (k, d): log of the whitener's diagonal over sqrt(2 pi)
    log_chances: Floats  # (k, n_levels)


class Sums(NamedTuple):
    """Sums over rows, weighted by membership. Those of separate chunks add up."""

    sizes: Floats  # (k,)
    seen: Floats  # (k, d): the weight of the cells that are not missing
    offsets: Floats  # (k, d): from the present means, so that no digits are lost
    scatters: Floats  # Shaped as the whiteners; only the lower triangle is filled.
    levels: Floats  # (k, n_levels)


class Workspace(NamedTuple):
    """Memory for a block of rows."""

    cells: Floats  # (tiles, d + n_levels, lanes)
    memberships: Floats  # (k, tiles, lanes): log densities, and then memberships
    centered: Floats  # (d, tiles, lanes)
    weighted: Floats  # (tiles, lanes)
    offsets: Floats  # (d, lanes)


def workspace(densities: Densities) -> Workspace:
    """Make room for E steps with as many components and features."""
    k, d = densities.means.shape
    n_levels = densities.log_chances.shape[1]
    return Workspace(
        cells=scratch(_TILES, d + n_levels + 1, dtype=np.float64),
        memberships=scratch(k, _TILES, dtype=np.float64),
        centered=scratch(d, _TILES, dtype=np.float64),
        weighted=scratch(_TILES, dtype=np.float64),
        offsets=scratch(d, dtype=np.float64),
    )


def expect(columns: Floats, densities: Densities, work: Workspace) -> tuple[float, Sums]:
    """Return the log-likelihood of rows (n_features, n_rows), and their sums."""
    sums = Sums(
        sizes=np.zeros(densities.log_weights.shape),
        seen=np.zeros(densities.means.shape),
        offsets=np.zeros(densities.means.shape),
        scatters=np.zeros(densities.whiteners.shape),
        levels=np.zeros(densities.log_chances.shape),
    )
    return _expect(columns, *densities, *work, *sums), sums


def memberships(columns: Floats, densities: Densities) -> tuple[Floats, Floats]:
    """Return each row's log density, and its memberships (n_rows, k)."""
    n_rows = columns.shape[1]
    k = len(densities.log_weights)
    results = np.empty((k + 1, n_rows + 8))
    _memberships(columns, densities, workspace(densities), results)
    return results[k, :n_rows], results[:k, :n_rows].T


@kernel
def _expect(columns: Floats, *arrays: Any) -> float:
    # Numba takes longer to check a named tuple's type than a small E step takes to run.
    densities = Densities(*arrays[:5])
    work = Workspace(*arrays[5:10])
    sums = Sums(*arrays[10:])
    likelihood = full(columns, 0.0)
    n_rows, n_lanes = columns.shape[1], width(columns)
    for start in range(0, n_rows, _TILES * n_lanes):
        n_tiles = min(_TILES, (n_rows - start + n_lanes - 1) // n_lanes)
        _find_log_densities(columns, start, n_tiles, densities, work)
        for tile in range(n_tiles):
            likelihood += _normalise(work, tile, first(columns, n_rows - start - tile * n_lanes))
        for c in range(len(sums.sizes)):
            _add_up(c, n_tiles, densities, work, sums)
    return total(likelihood)


@kernel
def _memberships(columns: Floats, densities: Densities, work: Workspace, results: Floats) -> None:
    n_rows, n_lanes = columns.shape[1], width(columns)
    k = len(work.memberships)
    for start in range(0, n_rows, _TILES * n_lanes):
        n_tiles = min(_TILES, (n_rows - start + n_lanes - 1) // n_lanes)
        _find_log_densities(columns, start, n_tiles, densities, work)
        for tile in range(n_tiles):
            row = start + tile * n_lanes
            store(results, (k, row), _normalise(work, tile, first(columns, n_rows - row)))
            for c in range(k):
                store(results, (c, row), load(work.memberships, (c, tile)))


@subroutine
def _find_log_densities(
    columns: Floats, start: int, n_tiles: int, densities: Densities, work: Workspace
) -> None:
    """Copy a block of rows, and find the log of each component's weight times its density."""
    k, d = densities.means.shape
    cells = work.cells
    for j in range(len(columns)):
        for tile in range(n_tiles):
            row = start + tile * width(columns)
            store(cells, (tile, j), load_first(columns, (j, row), columns.shape[1] - row))
    for c in range(k):
        mean = densities.means[c]
        whitener = densities.whiteners[c]
        scales = densities.log_scales[c]
        for tile in range(n_tiles):
            score = repeat(densities.log_weights, c)
            if whitener.shape[1] == 1:
                for j in range(d):
                    z = (load(cells, (tile, j)) - repeat(mean, j)) * repeat(whitener, j)
                    score += where(z == z, repeat(scales, j) - 0.5 * z * z, 0.0)
            else:
                for j in range(d):
                    score += repeat(scales, j)
                score -= 0.5 * mahalanobis(cells[tile, :d], mean, whitener, work.offsets)
            for level in range(len(columns) - d):
                score += load(cells, (tile, d + level)) * repeat(densities.log_chances, (c, level))
            store(work.memberships, (c, tile), score)


@subroutine
def _normalise(work: Workspace, tile: int, in_use: Any) -> Any:
    """Turn a tile's log densities into memberships, and give the log of their sum."""
    shares = work.memberships
    top = load(shares, (0, tile))
    sums = full(shares, 0.0)
    for c in range(1, len(shares)):
        top = maximum(top, load(shares, (c, tile)))
    for c in range(len(shares)):
        # The lower limit keeps later products clear of subnormal numbers, which are slow.
        density = exp(maximum(load(shares, (c, tile)) - top, -200.0))
        store(shares, (c, tile), density)
        sums += density
    scale = where(in_use, 1 / sums, 0.0)
    for c in range(len(shares)):
        store(shares, (c, tile), load(shares, (c, tile)) * scale)
    return where(in_use, top + log(sums), 0.0)


@subroutine
def _add_up(c: int, n_tiles: int, densities: Densities, work: Workspace, sums: Sums) -> None:
    """Add a block of rows to component c's sums."""
    cells = work.cells
    shares = work.memberships[c]
    d = len(work.centered)
    diagonal = sums.scatters.shape[2] == 1
    size = full(cells, 0.0)
    for tile in range(n_tiles):
        size += load(shares, tile)
    sums.sizes[c] += total(size)
    for j in range(d):
        seen = offsets = squares = full(cells, 0.0)
        for tile in range(n_tiles):
            x = load(cells, (tile, j)) - repeat(densities.means, (c, j))
            weight = load(shares, tile)
            is_present = x == x
            x = where(is_present, x, 0.0)
            seen += where(is_present, weight, 0.0)
            offsets += weight * x
            squares += weight * x * x
            if not diagonal:
                store(work.centered, (j, tile), x)
                store(work.weighted, tile, weight * x)
        sums.seen[c, j] += total(seen)
        sums.offsets[c, j] += total(offsets)
        sums.scatters[c, j, 0 if diagonal else j] += total(squares)
        for i in range(0 if diagonal else j):
            products = full(cells, 0.0)
            for tile in range(n_tiles):
                products += load(work.weighted, tile) * load(work.centered, (i, tile))
            sums.scatters[c, j, i] += total(products)
    for level in range(sums.levels.shape[1]):
        counts = full(cells, 0.0)
        for tile in range(n_tiles):
            counts += load(shares, tile) * load(cells, (tile, d + level))
        sums.levels[c, level] += total(counts)
