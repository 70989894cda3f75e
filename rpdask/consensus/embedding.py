"""Reduce rows to the leading principal components of the features that carry structure."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from rpdask._typing import Floats, Integers, Matrix
from rpdask.automatic.views import View
from rpdask.data.normalizing import Normalization, choose_normalization, reciprocals
from rpdask.data.rows import Rows, scale_rows
from rpdask.data.scaling import Scaling, describe_columns
from rpdask.data.sources import MemorySource
from rpdask.execution.blas import one_blas_thread

_WIDE = 200  # Features from which rows count as wide. Also the fewest that are kept.
_SHARE_KEPT = 0.1
_STRUCTURE_COMPONENTS = 10
_PLANAR_SHARE = 0.8  # Of the variance above the noise, in the first two components.
_MIN_SPREAD_CORRELATION = 0.5


@dataclass(frozen=True)
class Embedding:
    """A map from rows to their principal components, the largest first."""

    normalization: Normalization
    view: View
    features: Integers  # (n_kept,)
    scaling: Scaling  # Of the kept features.
    axes: Floats  # (n_axes, n_kept): orthonormal, or zero beyond the rank of the rows.
    deviations: Floats  # (n_axes,): of the training rows along each axis.

    def normalize(self, X: Matrix) -> Matrix:
        """Put each row on its own scale."""
        return self.view.transform(self.normalization.apply(X))

    @one_blas_thread()
    def components(self, X: Matrix) -> Floats:
        """Compute the principal components of rows, of shape (n_rows, n_axes)."""
        kept = self.normalize(X)[:, self.features]
        return scale_rows(kept, self.scaling, np.arange(X.shape[0])).combine_features(self.axes).T

    def coordinates(self, components: Floats, n_coordinates: int) -> Floats:
        """Turn the leading principal components into the coordinates that blocks project.

        The next component stands for the noise, so `n_coordinates` must be below `n_axes`.
        """
        leading = components[:, :n_coordinates]
        if len(self.features) < _WIDE:
            return leading
        deviations = self.deviations[:n_coordinates]
        above_noise = deviations**2 - self.deviations[n_coordinates] ** 2
        signal_shares = above_noise * reciprocals(deviations**2)
        if above_noise[:2].sum() > _PLANAR_SHARE * above_noise.sum():
            # Clusters along a line would share a direction, so only the noise is damped.
            return leading * signal_shares
        # The first components often follow a gradient or a batch, so the later ones are raised.
        leading = leading * np.sqrt(signal_shares * reciprocals(deviations))
        # Only directions are kept, or outliers and shallow rows would become clusters.
        return leading * reciprocals(np.linalg.norm(leading, axis=1))[:, None]

    def fits(self, n_features: int, n_coordinates: int) -> bool:
        """Tell whether an embedding from a file suits these numbers of inputs and outputs."""
        return (
            self.features.dtype.kind == "i"
            and bool(((self.features >= 0) & (self.features < n_features)).all())
            and self.features.shape == self.scaling.center.shape
            and self.axes.shape == (*self.deviations.shape, *self.features.shape)
            and n_coordinates < len(self.axes)
            and self.view.fits(n_features)
        )


@one_blas_thread()
def learn_embedding(X: Matrix, n_axes: int, normalize: str | None, standardize: bool) -> Embedding:
    """Normalise the rows, keep the features that carry structure, and find their axes."""
    n_rows, n_features = X.shape
    normalization, view = _choose_row_scale(X, normalize)
    X = view.transform(normalization.apply(X))

    scaling = describe_columns(X).scaling(standardize)
    rows = scale_rows(X, scaling, np.arange(n_rows))
    features = np.arange(n_features)
    n_kept = max(round(_SHARE_KEPT * n_features), _WIDE, n_axes)
    if n_kept < n_features:
        # A feature carries structure if it shares much variance with other features.
        axes, deviations = _principal_axes(rows, _STRUCTURE_COMPONENTS)
        shared_variances = deviations**2 @ axes**2
        features = np.sort(np.argsort(-shared_variances, kind="stable")[:n_kept])
        scaling = Scaling(scaling.center[features], scaling.factor[features])
        rows = scale_rows(X[:, features], scaling, np.arange(n_rows))
    return Embedding(normalization, view, features, scaling, *_principal_axes(rows, n_axes))


def _choose_row_scale(X: Matrix, normalize: str | None) -> tuple[Normalization, View]:
    """Resolve `normalize`. For wide rows, "auto" also knows intensities, and centres the rest."""
    normalization = choose_normalization(normalize, MemorySource(X))
    if normalize != "auto" or normalization.kind is not None or X.shape[1] < _WIDE:
        return normalization, View("raw")
    view = View.learn("row", X)
    if view.compresses and _spread_follows_level(X):
        return normalization, view
    keeps_zeros = not view.centers and X.min() >= 0
    return Normalization(None if keeps_zeros else "center"), View("raw")


def _spread_follows_level(X: Matrix) -> bool:
    """Tell whether larger features vary more, which is what a logarithm evens out."""
    statistics = describe_columns(X)
    ranks = stats.rankdata([np.abs(statistics.means), statistics.deviations], axis=1)
    covariance = np.cov(ranks)
    return bool(covariance[0, 1] > _MIN_SPREAD_CORRELATION * covariance.diagonal().mean())


def _principal_axes(rows: Rows, n_axes: int) -> tuple[Floats, Floats]:
    """Find the leading axes of centred rows, and the deviations along them."""
    by_rows = rows.n_rows <= rows.n_features
    if by_rows:
        products = rows.gram()
    else:
        columns = rows.gather(np.arange(rows.n_features))
        products = columns @ columns.T
    first = max(len(products) - n_axes, 0)
    squares, vectors = linalg.eigh(products, subset_by_index=[first, len(products) - 1])
    real = np.flatnonzero(squares > 1e-12 * max(squares[-1], 0))[::-1]
    lengths = np.sqrt(squares[real])
    found = vectors[:, real].T
    if by_rows and real.size:
        found = rows.combine_rows(found) / lengths[:, None]

    axes = np.zeros((n_axes, rows.n_features))
    deviations = np.zeros(n_axes)
    if real.size:
        # An axis has no sign of its own, and libraries differ in the one that they give it.
        largest = found[np.arange(len(found)), np.abs(found).argmax(axis=1)]
        axes[: len(real)] = found * np.sign(largest)[:, None]
        deviations[: len(real)] = lengths / np.sqrt(rows.n_rows)
    return axes, deviations
