"""K-means on few rows of few coordinates, where a library's overhead would dwarf the work."""

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.draws import uniform

_MAX_ITERATIONS = 30


def kmeans(columns: Floats, k: int, n_starts: int, key: np.uint64) -> tuple[Floats, float]:
    """Cluster rows of shape (n_coordinates, n_rows), by Lloyd's method from k-means++ starts.

    Returns
    -------
    centers : ndarray of shape (k, n_coordinates)
        Those of the best start.
    unexplained : float
        The sum of squares within the clusters, as a share of the total.
    """
    columns = np.ascontiguousarray(columns, np.float64)
    n_coordinates, n_rows = columns.shape
    centers = np.empty((n_starts, k, n_coordinates))
    squares = np.empty(n_starts)
    work = np.empty((2, n_rows))
    _run_starts(columns, key, centers, squares, work, np.empty(n_rows, np.int64), np.empty(k))
    total = n_rows * columns.var(axis=1).sum()
    best = squares.argmin()
    return centers[best], float(squares[best] / total) if total > 0 else 1.0


def nearest_centers(columns: Floats, centers: Floats) -> Integers:
    """Assign rows of shape (..., n_coordinates, n_rows) to centers of (..., k, n_coordinates)."""
    closeness = centers @ columns - (centers**2).sum(axis=-1, keepdims=True) / 2
    return closeness.argmax(axis=-2)


@kernel
def _run_starts(
    columns: Floats,
    key: np.uint64,
    centers: Floats,
    squares: Floats,
    work: Floats,
    labels: Integers,
    sizes: Floats,
) -> None:
    nearest = work[0]
    distances = work[1]
    k = len(sizes)
    for start in range(len(centers)):
        nearest[:] = np.inf
        row = int(uniform(key, start * k) * len(nearest))
        for cluster in range(k):
            if cluster > 0:
                row = _pick(nearest, uniform(key, start * k + cluster))
            for j in range(len(columns)):
                centers[start, cluster, j] = columns[j, row]
            _claim_rows(columns, centers[start, cluster], cluster, distances, nearest, labels)

        squares[start] = nearest.sum()
        for _ in range(_MAX_ITERATIONS):
            _move_centers(columns, labels, sizes, centers[start])
            nearest[:] = np.inf
            for cluster in range(k):
                _claim_rows(columns, centers[start, cluster], cluster, distances, nearest, labels)
            before = squares[start]
            squares[start] = nearest.sum()
            if squares[start] >= before:
                break


@subroutine
def _pick(weights: Floats, chance: float) -> int:
    """Pick a row in proportion to its weight."""
    remaining = chance * weights.sum()
    for row in range(len(weights)):
        remaining -= weights[row]
        if remaining < 0:
            return row
    return 0


@subroutine
def _claim_rows(
    columns: Floats,
    center: Floats,
    cluster: int,
    distances: Floats,
    nearest: Floats,
    labels: Integers,
) -> None:
    """Return a cluster the rows that are nearer to its center than to any so far."""
    distances[:] = 0.0
    for j in range(len(columns)):
        coordinate = center[j]
        for row in range(len(distances)):
            distances[row] += (columns[j, row] - coordinate) ** 2
    for row in range(len(distances)):
        labels[row] = cluster if distances[row] < nearest[row] else labels[row]
        nearest[row] = min(distances[row], nearest[row])


@subroutine
def _move_centers(columns: Floats, labels: Integers, sizes: Floats, centers: Floats) -> None:
    """Move each center to the mean of its rows. One that has no rows stays."""
    sizes[:] = 0.0
    for row in range(len(labels)):
        cluster = labels[row]
        sizes[cluster] += 1
        step = 1 / sizes[cluster]
        for j in range(len(columns)):
            centers[cluster, j] += step * (columns[j, row] - centers[cluster, j])
