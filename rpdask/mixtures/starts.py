"""Where EM starts: the clusters of k-means."""

import numpy as np
from sklearn import config_context
from sklearn.cluster import KMeans

from rpdask._typing import Floats, Integers
from rpdask.kernels import expectation
from rpdask.kernels.expectation import Sums
from rpdask.mixtures.em import Family, Mixture


def kmeans_start(
    columns: Floats, family: Family, k: int, n_runs: int, seed: int, by_range: bool = True
) -> Mixture:
    """Start from the best of `n_runs` runs.

    Weka's distance takes numbers over their range, and 1 for a mismatch of levels. That favours
    0/1 columns, so other starts take the columns as they come.
    """
    d, points = len(family.floors), np.nan_to_num(columns.T)
    labels = np.zeros(len(points), np.int64)
    if k > 1:
        ranges = np.maximum(np.ptp(points[:, :d], axis=0), 1e-100)
        points /= np.concatenate(
            [ranges if by_range else np.ones(d), np.full(len(columns) - d, np.sqrt(2))]
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            labels = KMeans(k, n_init=n_runs, random_state=seed % 2**32).fit(points).labels_
    return from_labels(columns, family, labels, k)


def from_labels(columns: Floats, family: Family, labels: Integers, k: int) -> Mixture:
    """Fit each component to its own rows."""
    d, n_levels = len(family.floors), len(columns) - len(family.floors)
    spread = np.ones((1, d, 1)) if family.covariance == "diag" else np.eye(d)[None]
    alone = Mixture(np.ones(1), np.zeros((1, d)), spread, np.ones((1, n_levels))).densities()
    work = expectation.workspace(alone)
    parts = [
        expectation.expect(columns.compress(labels == c, axis=1), alone, work)[1] for c in range(k)
    ]
    return family.maximise(Sums(*map(np.concatenate, zip(*parts, strict=True))), np.zeros((k, d)))
