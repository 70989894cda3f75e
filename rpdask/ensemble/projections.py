"""Random projections, and the plain space in which a block searches them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from rpdask._typing import Floats, Keys
from rpdask.data.rows import Rows
from rpdask.execution.fingerprints import digest
from rpdask.kernels.draws import normals, subsets
from rpdask.kernels.frames import orthonormalize

PROJECTIONS = ("gaussian", "haar", "axis")
Projection = str | Callable[[int, int, np.random.Generator], Any]


def draw_projections(kind: Projection, keys: Keys, n_components: int, n_features: int) -> Floats:
    """Draw a matrix (n_components, n_features) for each key, or for "axis" as many indices."""
    if callable(kind):
        called = [_call(kind, key, n_components, n_features) for key in keys.ravel()]
        return np.array(called).reshape(*keys.shape, n_components, n_features)
    if kind == "axis":
        return subsets(keys, n_components, n_features)
    matrices = normals(keys, (n_components, n_features), n_features**-0.5)
    return orthonormalize(matrices) if kind == "haar" else matrices


def _call(draw: Callable[..., Any], key: np.uint64, n_components: int, n_features: int) -> Floats:
    drawn = draw(n_features, n_components, np.random.default_rng(key))
    matrix = np.asarray(drawn.toarray() if sparse.issparse(drawn) else drawn, np.float64)
    if matrix.shape != (n_features, n_components):
        raise ValueError(
            "projection(n_features, n_components, rng) must return a matrix of shape "
            f"{(n_features, n_components)}, but it returned shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("The projection function returned NaN or infinity.")
    return matrix.T


@dataclass(frozen=True)
class Space:
    """Where candidates are drawn and tried: by default, on the features themselves."""

    rows: Rows
    kind: Projection
    n_components: int
    cumulative_weights: Floats | None = field(default=None, kw_only=True)

    @property
    def candidate_size(self) -> int:
        """The number of draws in each component of a candidate."""
        return 1 if self.kind == "axis" else self.rows.n_features

    def draw(self, keys: Keys) -> Floats:
        """Draw one candidate for each key."""
        if self.cumulative_weights is not None:
            return subsets(
                keys, self.n_components, len(self.cumulative_weights), self.cumulative_weights
            )
        return draw_projections(self.kind, keys, self.n_components, self.rows.n_features)

    def digest_of_a_draw(self) -> str:
        """Identify a user's projection function by what it draws, as its name tells too little."""
        return digest(self.draw(np.zeros(1, np.uint64)))

    def lift(self, winners: Floats, keys: Keys) -> Floats:
        """Turn each block's winner into a projection of the original features."""
        return winners
