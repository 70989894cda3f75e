"""How much each feature matters to fitted blocks."""

import numpy as np

from rpdask._typing import Floats
from rpdask.ensemble.blocks import Blocks
from rpdask.execution.blas import one_blas_thread


def importances(blocks: Blocks, deviations: Floats) -> Floats:
    """Give shares that add up to 1. `deviations` are those of the features before scaling.

    For axis projections this is how often a feature wins. For linear rules it is the
    squared weight in the blocks' mean direction. Otherwise it is the excess of the winners'
    squared weights over an even share, which is what a feature that does not matter gets.
    """
    projections, rules, n_features = blocks.projections, blocks.rules, len(deviations)
    axis = projections.dtype.kind == "i"
    if "slopes" in rules and not axis:
        slopes = rules["slopes"] - rules["slopes"].mean(axis=1, keepdims=True)
        sizes = np.linalg.norm(slopes, axis=(1, 2), keepdims=True)
        directions = feature_weights(
            projections, slopes / np.where(sizes > 0, sizes, 1), n_features
        )
        scores = np.square(directions * (deviations * blocks.scaling.factor)).sum(axis=0)
    elif axis:
        gains = rules["gains"].ravel() if "gains" in rules else None
        scores = np.bincount(projections.ravel(), gains, n_features)
    else:
        squares = np.einsum("bdp,bdp->p", projections, projections, dtype=np.float64)
        scores = np.maximum(squares - np.median(squares), 0)
    scores = np.where(deviations > 0, scores, 0.0)
    return scores / scores.sum() if scores.any() else np.full(n_features, 1 / n_features)


@one_blas_thread()
def feature_weights(projections: Floats, slopes: Floats, n_features: int) -> Floats:
    """Add up linear rules (n_blocks, n_rules, n_components) as weights (n_rules, n_features)."""
    flat = slopes.swapaxes(0, 1).reshape(slopes.shape[1], -1)
    if projections.dtype.kind == "i":
        return np.array([np.bincount(projections.ravel(), rule, n_features) for rule in flat])
    weights = flat.astype(projections.dtype) @ projections.reshape(-1, n_features)
    return weights.astype(np.float64)
