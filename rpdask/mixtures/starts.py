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
    d = len(family.floors)
    points = np.nan_to_num(columns.T)
    labels = np.zeros(len(points), np.int64)
    if k > 1:
        if by_range:
            points[:, :d] /= np.maximum(np.ptp(points[:, :d], axis=0), 1e-100)
        points[:, d:] /= np.sqrt(2)  # A mismatch of levels shows in two indicators.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            labels = KMeans(k, n_init=n_runs, random_state=seed % 2**32).fit(points).labels_
    return from_labels(columns, family, labels, k)


def from_labels(columns: Floats, family: Family, labels: Integers, k: int) -> Mixture:
    """Fit each component to its own rows."""
    d = len(family.floors)
    standard = Mixture(
        weights=np.ones(1),
        means=np.zeros((1, d)),
        covariances=np.ones((1, d, 1)) if family.covariance == "diag" else np.eye(d)[None],
        chances=np.ones((1, len(columns) - d)),
    ).densities()
    # With one component, the E step just sums the rows that it is given.
    work = expectation.workspace(standard)
    each_sums = []
    for cluster in range(k):
        _, sums = expectation.expect(columns.compress(labels == cluster, axis=1), standard, work)
        each_sums.append(sums)
    joined = Sums._make(np.concatenate(field) for field in zip(*each_sums, strict=True))
    return family.maximise(joined, np.zeros((k, d)))
