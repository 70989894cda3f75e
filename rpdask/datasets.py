"""The four simulation models of Cannings and Samworth (2017)."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.stats import special_ortho_group
from sklearn.utils import check_random_state

from rpdask._typing import Floats, RandomStateLike

__all__ = ["make_paper_model", "model_2_rotation"]

_MAX_ROTATED_FEATURES = 10_000


def make_paper_model(
    model: int,
    n_samples: int,
    n_features: int = 100,
    prior: float = 0.5,
    random_state: RandomStateLike = None,
) -> tuple[Floats, NDArray[np.int64]]:
    """Draw a two-class sample from one of the simulation models of Cannings and Samworth [1]_.

    Parameters
    ----------
    model : {1, 2, 3, 4}
        In model 1 each class is a mixture of two normals, and only two features matter. Model 2
        has rotated normals that differ in three directions. Model 3 sets a Laplace distribution
        against a normal one, and model 4 has two t distributions. docs/method.md defines them.
    n_samples : int
        The number of rows.
    n_features : int, default=100
        The number of features. The models need at least 2, 3, 2 and 10.
    prior : float, default=0.5
        The probability of class 1.
    random_state : int or RandomState, default=None
        An integer gives the same sample in every call.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows.
    y : ndarray of shape (n_samples,)
        Their labels, 1 or 2.

    References
    ----------
    .. [1] Cannings and Samworth (2017), "Random-projection ensemble classification",
       J. R. Statist. Soc. B 79.

    Examples
    --------
    >>> from rpdask.datasets import make_paper_model
    >>> X, y = make_paper_model(2, 50, random_state=0)
    >>> X.shape
    (50, 100)
    """
    if model not in _MODELS:
        raise ValueError(f"model must be 1, 2, 3 or 4, not {model!r}.")
    draw, min_features = _MODELS[model]
    if n_features < min_features:
        raise ValueError(f"Model {model} needs n_features of at least {min_features}.")
    if n_samples < 1 or not 0 <= prior <= 1:
        raise ValueError("n_samples must be at least 1, and prior between 0 and 1.")
    rng = check_random_state(random_state)
    y = np.where(rng.random_sample(n_samples) < prior, 1, 2)
    X = np.empty((n_samples, n_features))
    for label in (1, 2):
        X[y == label] = draw(rng, (int((y == label).sum()), n_features), label == 2)
    return X, y


def _crossed_mixtures(rng: RandomState, shape: tuple[int, int], second: bool) -> Floats:
    X = rng.standard_normal(shape)
    if shape[1] == 1000:  # The paper quietens the noise in its widest setting.
        X[:, 2:] /= 4
    X[:, :2] += rng.choice([-1, 1], (shape[0], 1)) * [2, -2 if second else 2]
    return X


def _rotated_normals(rng: RandomState, shape: tuple[int, int], second: bool) -> Floats:
    rotation = model_2_rotation(shape[1])
    signal = _equicorrelated(rng, (shape[0], 3), 3 if second else 1)
    if second:
        signal += 3
    return np.hstack([signal, _equicorrelated(rng, (shape[0], shape[1] - 3))]) @ rotation.T


def _laplace_and_normal(rng: RandomState, shape: tuple[int, int], second: bool) -> Floats:
    if not second:
        return rng.laplace(size=shape)
    return rng.standard_normal(shape) + (np.arange(shape[1]) < shape[1] // 2) / np.sqrt(shape[1])


def _heavy_tails(rng: RandomState, shape: tuple[int, int], second: bool) -> Floats:
    X = rng.standard_normal(shape)
    freedom = 2 if second else 1
    if second:
        X[:, :10] = _equicorrelated(rng, (shape[0], 10))
    X /= np.sqrt(rng.chisquare(freedom, (shape[0], 1)) / freedom)
    if second:
        X[:, :10] += 1
    return X


def _equicorrelated(rng: RandomState, shape: tuple[int, int], own: float = 1) -> Floats:
    """Draw centred normals with covariance (own I + J) / 2, where J is all ones."""
    shared = rng.standard_normal((shape[0], 1))
    return (np.sqrt(own) * rng.standard_normal(shape) + shared) / np.sqrt(2)


@lru_cache(maxsize=1)
def model_2_rotation(n_features: int) -> Floats:
    """Return the rotation of Model 2, which is the same in every sample.

    Parameters
    ----------
    n_features : int
        The number of features, at most 10,000.

    Returns
    -------
    ndarray of shape (n_features, n_features)
        A read-only orthogonal matrix. The classes differ along its first three columns.

    Examples
    --------
    >>> from rpdask.datasets import model_2_rotation
    >>> model_2_rotation(10).shape
    (10, 10)
    """
    if n_features > _MAX_ROTATED_FEATURES:
        raise ValueError(f"Model 2 takes n_features of at most {_MAX_ROTATED_FEATURES:,}.")
    rotation = special_ortho_group.rvs(n_features, random_state=RandomState(2017))
    rotation.setflags(write=False)
    return rotation


_MODELS: dict[int, tuple[Callable[[RandomState, tuple[int, int], bool], Floats], int]] = {
    1: (_crossed_mixtures, 2),
    2: (_rotated_normals, 3),
    3: (_laplace_and_normal, 2),
    4: (_heavy_tails, 10),
}
