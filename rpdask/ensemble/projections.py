"""Random projections: the one type that holds them, and how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from rpdask._typing import Floats, Integers, Keys, ProjectionFunction
from rpdask.data.rows import Rows
from rpdask.execution.blas import one_blas_thread
from rpdask.kernels.draws import child_keys, normals, subsets
from rpdask.kernels.frames import orthonormalize

PROJECTIONS = ("gaussian", "haar", "axis", "sparse")
ProjectionKind: TypeAlias = str | ProjectionFunction


@dataclass(frozen=True)
class Projections:
    """An array of projections. Each picks some features, mixes features, or does both.

    An axis projection has only `features`, and a dense one only `weights`. A sparse one mixes the
    features that it picks. The leading axes count blocks, and during a search also candidates.
    """

    features: Integers | None  # (..., n_picked)
    weights: Floats | None  # (..., n_components, n_picked), or (..., n_components, n_features)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Projections":
        features = None if self.features is None else self.features[index]
        weights = None if self.weights is None else self.weights[index]
        return Projections(features, weights)

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes, followed by the number of components."""
        if self.weights is not None:
            return self.weights.shape[:-1]
        assert self.features is not None
        return self.features.shape

    @property
    def n_values(self) -> int:
        """The number of indices and weights that are stored."""
        return sum(array.size for array in (self.features, self.weights) if array is not None)

    def apply(self, rows: Rows, dtype: DTypeLike = np.float64) -> Floats:
        """Project rows by projections of shape (n_blocks, n_candidates).

        Returns an array of shape (n_blocks, n_candidates, n_components, n_rows). Each block has a
        product of its own, so that not even its rounding depends on the others.
        """
        if self.features is None:
            assert self.weights is not None
            by_block = self.weights.reshape(len(self), -1, rows.n_features)
            projected = rows.combine_features(by_block, dtype)
        else:
            projected = rows.gather(self.features.ravel(), dtype)
            if self.weights is not None:
                picked = projected.reshape(*self.features.shape, rows.n_rows)
                projected = self.weights.astype(dtype) @ picked
        return np.ascontiguousarray(projected).reshape(*self.shape, rows.n_rows)

    def followed_by(self, directions: Floats) -> "Projections":
        """Project further, onto directions of shape (n_blocks, n_directions, n_components)."""
        weights = directions if self.weights is None else directions @ self.weights
        return Projections(self.features, weights)

    def to_matrices(self, n_features: int) -> Floats:
        """Write each projection out as a matrix: (..., n_components, n_features)."""
        if self.features is None:
            assert self.weights is not None
            return self.weights
        picks = (self.features[..., None] == np.arange(n_features)).astype(np.float64)
        return picks if self.weights is None else self.weights @ picks

    @one_blas_thread()
    def feature_weights(self, slopes: Floats, n_features: int) -> Floats:
        """Add up the blocks' linear rules, of shape (n_blocks, n_rules, n_components).

        Returns their weights on the features, of shape (n_rules, n_features).
        """
        if self.features is None:
            assert self.weights is not None
            by_rule = slopes.swapaxes(0, 1).reshape(slopes.shape[1], -1)
            total = by_rule.astype(self.weights.dtype) @ self.weights.reshape(-1, n_features)
            return total.astype(np.float64)
        on_picked = slopes if self.weights is None else slopes @ self.weights
        picked = self.features.ravel()
        rules = on_picked.swapaxes(0, 1)
        return np.array([np.bincount(picked, rule.ravel(), n_features) for rule in rules])

    def fits(self, n_features: int) -> bool:
        """Tell whether fitted blocks' projections, from a file, suit rows of this width."""
        n_mixed = n_features
        if self.features is not None:
            if self.features.ndim != 2 or self.features.dtype.kind != "i":
                return False
            if not ((self.features >= 0) & (self.features < n_features)).all():
                return False
            n_mixed = self.features.shape[1]
        if self.weights is None:
            return self.n_values > 0
        has_shape = self.weights.size > 0 and self.weights.shape[2:] == (n_mixed,)
        return has_shape and bool(np.isfinite(self.weights).all())


def concatenate(parts: Sequence[Projections], axis: int = 0) -> Projections:
    """Join projections of one kind along a leading axis."""

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays, axis)

    features = joined([part.features for part in parts])
    weights = joined([part.weights for part in parts])
    return Projections(features, weights)


def count_picked(kind: ProjectionKind, n_components: int, n_features: int) -> int | None:
    """Count the features that a projection picks, or return None if it mixes them all."""
    if kind == "axis":
        return n_components
    if kind == "sparse":
        return min(max(2 * n_components, ceil(sqrt(n_features))), n_features)
    return None


def draw_projections(
    kind: ProjectionKind,
    keys: Keys,
    n_components: int,
    n_features: int,
    cumulative_weights: Floats | None = None,
) -> Projections:
    """Draw a projection for each key. `cumulative_weights` favour some features as picks."""
    if callable(kind):
        called = [_call(kind, key, n_components, n_features) for key in keys.ravel()]
        return Projections(None, np.array(called).reshape(*keys.shape, n_components, n_features))
    n_picked = count_picked(kind, n_components, n_features)
    if n_picked is None:
        weights = normals(keys, (n_components, n_features), n_features**-0.5)
        return Projections(None, orthonormalize(weights) if kind == "haar" else weights)
    if kind == "axis":
        return Projections(subsets(keys, n_picked, n_features, cumulative_weights), None)
    children = child_keys(keys, range(2))
    features = subsets(children[..., 0], n_picked, n_features, cumulative_weights)
    weights = normals(children[..., 1], (n_components, n_picked), n_picked**-0.5)
    return Projections(features, weights)


def _call(draw: ProjectionFunction, key: np.uint64, n_components: int, n_features: int) -> Floats:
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
