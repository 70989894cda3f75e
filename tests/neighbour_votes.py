"""A search that tests repeat in other processes. It imports only kernels, so it starts fast."""

import hashlib

import numpy as np

from rpdask.kernels.knn import classify
from rpdask.kernels.scoring import ClassBounds


def search_for_neighbours():
    """Votes by the tree in float64, and bounds by brute force in float32, with and without ties."""
    projected = np.random.default_rng(0).normal(size=(4, 1, 3, 157))
    projected[2:] = (2 * projected[2:]).round()
    bounds, grid = np.array([0, 41, 90, 157]), np.array([1, 4, 15])
    queries = classify.scored_rows(ClassBounds(bounds, bounds, True))
    options = bounds, queries, grid, np.tile([2, 0, 1], (4, 1))
    exact, ks = classify.assess(projected, *options, by_tree=True)
    screened, _ = classify.assess(projected.astype(np.float32), *options, by_tree=False)
    assert (screened.lower_bounds <= exact.lower_bounds).all()
    assert (exact.upper_bounds <= screened.upper_bounds).all()
    votes = np.vstack([exact.votes[:, :157], screened.votes[:2, :157]])
    return [hashlib.sha256(votes).hexdigest(), ks.tolist(), exact.upper_bounds.tolist()]
