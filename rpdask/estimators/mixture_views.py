"""A fitted mixture in the data's own units: its parameters, its table, and samples from it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rpdask._typing import Floats, Integers
from rpdask._validation import check_count
from rpdask.mixtures.em import Family, Mixture
from rpdask.mixtures.encoding import Encoding


class MixtureViews:
    """The part of `MixtureModel` that converts units. A constant column has variance 0."""

    mixture_: Mixture
    encoding_: Encoding
    family_: Family
    n_features_in_: int
    random_state: Any
    weights_init: Any
    means_init: Any
    precisions_init: Any

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    @property
    def levels_(self) -> dict[int, list[Any]]:
        """Each nominal column's position, and its levels."""
        return self.encoding_.levels

    @property
    def weights_(self) -> Floats:
        return self.mixture_.weights

    @property
    def means_(self) -> Floats:
        (center, factor), varying = self.encoding_.scaling, self.encoding_.varying
        means = np.tile(center, (len(self.weights_), 1))
        means[:, varying] += self.mixture_.means / factor[varying]
        return means

    @property
    def covariances_(self) -> Floats:
        return self._in_units(self.mixture_.covariances, -1)

    @property
    def precisions_(self) -> Floats:
        spreads = self.mixture_.covariances
        return self._in_units(1 / spreads if spreads.shape[2] == 1 else np.linalg.inv(spreads), 1)

    def _in_units(self, matrices: Floats, power: int) -> Floats:
        varying, p = self.encoding_.varying, len(self.encoding_.scaling.factor)
        units = self.encoding_.scaling.factor[varying] ** power
        if self.family_.covariance == "diag":
            diagonals = np.zeros((len(matrices), p))
            diagonals[:, varying] = matrices[..., 0] * units * units
            return diagonals
        squares = np.zeros((len(matrices), p, p))
        squares[:, varying[:, None], varying] = matrices * units * units[:, None]
        return squares[0] if self.family_.covariance == "tied" else squares

    def _from_units(self, default: Mixture) -> Mixture:
        """Put the user's start in place of as much of `default` as they gave."""
        (center, factor), varying = self.encoding_.scaling, self.encoding_.varying
        k, p, kind = len(default.weights), len(center), self.family_.covariance
        means = ((_shaped("means_init", self.means_init, k, p) - center) * factor).take(varying, 1)
        weights, covariances = default.weights, default.covariances
        if self.weights_init is not None:
            weights = _shaped("weights_init", self.weights_init, k)
        if self.precisions_init is not None:
            shape = {"diag": (k, p), "tied": (p, p), "full": (k, p, p)}[kind]
            given = _shaped("precisions_init", self.precisions_init, *shape)
            full = (
                given[..., None] * np.eye(p)
                if kind == "diag"
                else np.broadcast_to(given, (k, p, p))
            )
            if (np.linalg.eigvalsh(full) <= 0).any():
                raise ValueError("precisions_init must be positive definite.")
            scaled = (np.linalg.inv(full) * factor * factor[:, None])[:, varying[:, None], varying]
            covariances = scaled.diagonal(axis1=1, axis2=2)[..., None] if kind == "diag" else scaled
        if (weights <= 0).any():
            raise ValueError("weights_init must be positive.")
        return Mixture(weights / weights.sum(), means, covariances.copy(), default.chances)

    def _level_chances(self) -> dict[int, Floats]:
        parts = np.split(self.mixture_.chances, self.family_.level_counts.cumsum(), axis=1)
        return dict(zip(self.levels_, parts, strict=False))

    def summary(self) -> pd.DataFrame:
        """Tabulate each cluster's weight, means and deviations, and shares of levels."""
        check_is_fitted(self)
        k, covariances, chances = len(self.weights_), self.covariances_, self._level_chances()
        if self.family_.covariance != "diag":
            covariances = np.broadcast_to(covariances.diagonal(0, -2, -1), self.means_.shape)
        rows, numeric = (
            {("", "weight"): self.weights_},
            zip(self.means_.T, covariances.T, strict=True),
        )
        for j, name in enumerate(self._names()):
            if j in chances:
                rows |= {
                    (name, x): shares
                    for x, shares in zip(self.levels_[j], chances[j].T, strict=True)
                }
            else:
                rows[name, "mean"], variances = next(numeric)
                rows[name, "sd"] = np.sqrt(variances)
        clusters = pd.RangeIndex(k, name="cluster")
        return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows), clusters)

    def sample(self, n_samples: int = 1) -> tuple[Any, Integers]:
        """Draw rows and their clusters. The rows are a data frame if any column holds levels."""
        check_is_fitted(self)
        rng, (weights, means, covariances, _) = check_random_state(self.random_state), self.mixture_
        labels = np.arange(len(weights)).repeat(
            rng.multinomial(check_count("n_samples", n_samples), weights)
        )
        noise = rng.standard_normal((n_samples, means.shape[1]))
        for c, spread in enumerate(covariances):
            own, diagonal = labels == c, spread.shape[1] == 1
            noise[own] = (
                noise[own] * np.sqrt(spread.T)
                if diagonal
                else noise[own] @ np.linalg.cholesky(spread).T
            )
        numbers, varying = self.means_[labels], self.encoding_.varying
        numbers[:, varying] += noise / self.encoding_.scaling.factor[varying]
        if not self.levels_:
            return numbers, labels
        frame = pd.DataFrame(
            numbers, columns=[j for j in range(self.n_features_in_) if j not in self.levels_]
        )
        for j, chances in self._level_chances().items():
            codes = (chances.cumsum(axis=1)[labels, :-1] < rng.random_sample((n_samples, 1))).sum(
                axis=1
            )
            frame[j] = pd.Categorical.from_codes(codes, self.levels_[j])
        return frame.sort_index(axis=1).set_axis(self._names(), axis=1), labels

    def _is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        k, d = len(self.weights_), len(self.encoding_.varying)
        spread = 1 if self.family_.covariance == "diag" else d
        shapes = [(k,), (k, d), (k, d, spread), (k, self.encoding_.level_counts.sum())]
        return k > 0 and [part.shape for part in self.mixture_] == shapes


def _shaped(name: str, given: Any, *shape: int) -> Floats:
    values = np.array(given, np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, with the shape {shape}, not {values.shape}.")
    return values
