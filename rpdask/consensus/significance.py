"""Test whether rows fall into clusters more clearly than rows from one normal distribution do.

Stability cannot tell: the long axis of one correlated normal is cut in the same place every time.

This is a rotation test. Rows from one normal, whatever its covariance, are as likely as any
rotation of them that keeps their mean and their sample covariance. The choice of features and of
axes depends only on that covariance, so rotating the principal components is enough.
"""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats
from rpdask.consensus.embedding import Embedding
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.draws import child_keys, normals
from rpdask.kernels.kmeans import kmeans

N_ROTATIONS = 99
_STARTS = 5


@dataclass(frozen=True)
class RotationTest:
    """All that the tasks of one test share."""

    embedding: Embedding
    components: Floats  # (n_rows, n_axes)
    n_coordinates: dict[int, int]  # For each number of clusters.
    seed: int

    @property
    def seconds_per_rotation(self) -> float:
        """A guess, which sizes the tasks."""
        per_row = sum(k * width for k, width in self.n_coordinates.items())
        return 1e-3 + 2e-8 * per_row * len(self.components)


def unexplained_shares(test: RotationTest, rotations: range) -> Floats:
    """Cluster rotated rows with each k, and return the shares of squares within the clusters.

    Rotation 0 leaves the rows as they are.
    """
    keys = child_keys(np.array(test.seed, np.uint64), rotations)
    shares = []
    for rotation, (rotating_key, starting_key) in zip(
        rotations, child_keys(keys, range(2)), strict=True
    ):
        stop_if_cancelled()
        components = _rotate(test.components, rotating_key) if rotation else test.components
        shares.append(
            [
                kmeans(test.embedding.coordinates(components, width).T, k, _STARTS, starting_key)[1]
                for k, width in test.n_coordinates.items()
            ]
        )
    return np.array(shares)


def p_values(shares: Floats) -> Floats:
    """Compute each k's p-value, adjusted for trying them all, from shares of (n_rotations, n_k).

    Each k's tightness is standardised over the rotations, and compared with every rotation's
    largest (Westfall and Young's max-T).
    """
    tightness = -np.log(np.maximum(shares, 1e-12))
    scores = (tightness - tightness.mean(axis=0)) / (tightness.std(axis=0) + 1e-9)
    return (scores.max(axis=1)[:, None] >= scores[0]).mean(axis=0)


def _rotate(components: Floats, key: np.uint64) -> Floats:
    """Draw rows with the same means and the same sample covariance."""
    means = components.mean(axis=0)
    n_rows = len(components)
    root = np.linalg.qr(components - means, mode="r")[: n_rows - 1]
    draws = normals(np.array(key), (n_rows, len(root)), 1.0).astype(np.float64)
    frame, triangle = np.linalg.qr(draws - draws.mean(axis=0))
    return means + frame * np.sign(triangle.diagonal()) @ root
