"""How much each feature matters to fitted blocks."""

import numpy as np

from rpdask._typing import Floats
from rpdask.ensemble.blocks import Blocks


def importances(blocks: Blocks, deviations: Floats) -> Floats:
    """Share an importance of 1 among features that had these deviations before scaling."""
    scores = np.where(deviations > 0, _scores(blocks, deviations), 0.0)
    return as_shares(scores)


def as_shares(scores: Floats) -> Floats:
    """Scale scores to add up to 1. If all are zero, the shares are equal."""
    if not scores.any():
        return np.full(len(scores), 1 / len(scores))
    return scores / scores.sum()


def _scores(blocks: Blocks, deviations: Floats) -> Floats:
    projections = blocks.projections
    n_features = len(deviations)
    slopes = blocks.learner.slopes(blocks.rules)
    if slopes is not None and projections.weights is not None:
        # A feature's squared weight in the mean direction of the linear rules.
        slopes = slopes - slopes.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(slopes, axis=(1, 2), keepdims=True)
        weights = projections.feature_weights(
            slopes / np.where(lengths > 0, lengths, 1), n_features
        )
        return np.square(weights * (deviations * blocks.scaling.factor)).sum(axis=0)
    if projections.features is not None:
        # How often a feature wins, or what the learner says that it gained by it.
        gains = blocks.learner.gains(blocks.rules) if projections.weights is None else None
        amounts = None if gains is None else gains.ravel()
        return np.bincount(projections.features.ravel(), amounts, n_features)
    # The excess of a feature's squared weights over those of one that does not matter.
    weights = projections.to_matrices(n_features)
    squares = np.einsum("bdp,bdp->p", weights, weights, dtype=np.float64)
    return np.maximum(squares - np.median(squares), 0)
