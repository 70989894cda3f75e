"""Convert a mixture between the scaled columns that EM reads and the data's own units.

A constant column is no part of the mixture. In the data's units it has the variance 0.
"""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.mixtures.em import Family, Mixture
from rpdask.mixtures.encoding import Encoding
from rpdask.mixtures.starts import kmeans_start


class Start(NamedTuple):
    """A user's start, in the data's units, over all p numeric columns."""

    means: Floats  # (k, p)
    weights: Floats | None  # (k,)
    precisions: Floats | None  # (k, p, p)


def scale_start(start: Start, columns: Floats, encoding: Encoding, family: Family) -> Mixture:
    """Scale a start. What it lacks is taken from one component fitted to all the `columns`."""
    center, factor = encoding.scaling
    varying = encoding.varying
    single = kmeans_start(columns, family, k=1, n_runs=1, seed=0)
    default = Mixture._make(part.repeat(len(start.means), axis=0) for part in single)

    weights = default.weights if start.weights is None else start.weights
    covariances = default.covariances
    if start.precisions is not None:
        covariances = np.linalg.inv(start.precisions) * factor * factor[:, None]
        covariances = covariances[:, varying[:, None], varying]
        if family.covariance == "diag":
            covariances = covariances.diagonal(axis1=1, axis2=2)[..., None]
    return Mixture(
        weights=weights / weights.sum(),
        means=((start.means - center) * factor).take(varying, axis=1),
        covariances=covariances.copy(),
        chances=default.chances,
    )


def means(mixture: Mixture, encoding: Encoding) -> Floats:
    """Return the means, of shape (k, p)."""
    center, factor = encoding.scaling
    unscaled = np.tile(center, (len(mixture.weights), 1))
    unscaled[:, encoding.varying] += mixture.means / factor[encoding.varying]
    return unscaled


def covariances(mixture: Mixture, encoding: Encoding, kind: str) -> Floats:
    """Return the covariances, shaped as scikit-learn shapes that `kind`."""
    return _unscale(mixture.covariances, encoding, kind, power=-1)


def precisions(mixture: Mixture, encoding: Encoding, kind: str) -> Floats:
    """Return the inverses of the covariances, in the same shape."""
    is_diagonal = mixture.covariances.shape[2] == 1
    inverses = 1 / mixture.covariances if is_diagonal else np.linalg.inv(mixture.covariances)
    return _unscale(inverses, encoding, kind, power=1)


def _unscale(matrices: Floats, encoding: Encoding, kind: str, power: int) -> Floats:
    varying = encoding.varying
    p = len(encoding.scaling.factor)
    units = encoding.scaling.factor[varying] ** power
    if kind == "diag":
        diagonals = np.zeros((len(matrices), p))
        diagonals[:, varying] = matrices[..., 0] * units * units
        return diagonals
    squares = np.zeros((len(matrices), p, p))
    squares[:, varying[:, None], varying] = matrices * units * units[:, None]
    return squares[0] if kind == "tied" else squares


def level_probabilities(mixture: Mixture, encoding: Encoding) -> dict[int, Floats]:
    """Return each nominal column's position, and its probabilities of shape (k, n_levels)."""
    parts = np.split(mixture.chances, encoding.level_counts.cumsum(), axis=1)
    return dict(zip(encoding.levels, parts[:-1], strict=True))


class Sample(NamedTuple):
    """Rows drawn from a mixture."""

    clusters: Integers  # (n_rows,), sorted
    numbers: Floats  # (n_rows, p)
    codes: dict[int, Integers]  # Each nominal column's position, and the index of each row's level.


def sample(mixture: Mixture, encoding: Encoding, n_rows: int, rng: np.random.RandomState) -> Sample:
    """Draw rows from the mixture."""
    k, d = mixture.means.shape
    clusters = np.arange(k).repeat(rng.multinomial(n_rows, mixture.weights))
    noise = rng.standard_normal((n_rows, d))
    for cluster, covariance in enumerate(mixture.covariances):
        rows = clusters == cluster
        if covariance.shape[1] == 1:
            noise[rows] *= np.sqrt(covariance.T)
        else:
            noise[rows] = noise[rows] @ np.linalg.cholesky(covariance).T
    numbers = means(mixture, encoding)[clusters]
    numbers[:, encoding.varying] += noise / encoding.scaling.factor[encoding.varying]

    codes = {}
    for position, probabilities in level_probabilities(mixture, encoding).items():
        thresholds = probabilities.cumsum(axis=1)[clusters, :-1]
        codes[position] = (thresholds < rng.random_sample((n_rows, 1))).sum(axis=1)
    return Sample(clusters, numbers, codes)
