"""The classification problems of the accuracy benchmark: real sets, and simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from rpdask.datasets import make_paper_model

N_SIMULATED = 2000


def skewed_counts(rng, n_features, n_classes, changed, fold):
    """Negative binomial counts, as from sequencing, with a depth that varies between rows."""
    y = rng.integers(n_classes, size=N_SIMULATED)
    effects = rng.normal(0, fold, (n_classes, n_features)) * (rng.random(n_features) < changed)
    means = np.exp(rng.normal(1, 1.8, n_features) + effects[y] + rng.normal(0, 0.4, (len(y), 1)))
    return rng.poisson(rng.gamma(1.5, means / 1.5)), y


def sparse_words(rng, n_features, n_classes, changed, fold):
    """Whether each word occurs in a short text."""
    y = rng.integers(n_classes, size=N_SIMULATED)
    effects = rng.normal(0, fold, (n_classes, n_features)) * (rng.random(n_features) < changed)
    rates = 3 / (10 + np.arange(n_features)) * np.exp(effects[y])
    return rng.poisson(rates) > 0, y


def binary_rules(rng):
    """A few interacting mutations among many."""
    X = rng.random((N_SIMULATED, 60)) < rng.uniform(0.2, 0.5, 60)
    y = (X[:, 0] & X[:, 1]) | (X[:, 2] & ~X[:, 3]) | (X[:, 4] & X[:, 5] & X[:, 6])
    return X, y ^ (rng.random(len(y)) < 0.05)


def weak_features(rng, n_features, n_classes, separation, n_factors=0):
    """Every feature shifts a little between classes, in units of its own."""
    y = rng.integers(n_classes, size=N_SIMULATED)
    centers = rng.normal(size=(n_classes, n_features)) * separation / np.sqrt(2 * n_features)
    shared = rng.normal(size=(len(y), n_factors)) @ rng.normal(0, 0.5, (n_factors, n_features))
    noise = rng.normal(size=(len(y), n_features)) + shared
    return (centers[y] + noise) * rng.lognormal(0, 1, n_features), y


def thresholds(rng):
    """Skewed measurements of which a few matter, through cut-offs."""
    Z = rng.normal(size=(N_SIMULATED, 30))
    score = (Z[:, 0] > 0.3) + 1.0 * (Z[:, 1] * Z[:, 2] > 0) + (np.abs(Z[:, 3]) > 0.8) + Z[:, 4] / 3
    return np.exp(1.5 * Z), score + rng.normal(0, 0.3, len(Z)) > 1.3


def clusters(rng, n_classes, n_informative):
    return datasets.make_classification(
        N_SIMULATED,
        50,
        n_informative=n_informative,
        n_redundant=5,
        n_classes=n_classes,
        class_sep=1.6,
        random_state=int(rng.integers(2**31)),
    )


SIMULATIONS = {
    "counts": lambda rng: skewed_counts(rng, 500, 2, 0.08, 0.4),
    "counts, 6 classes": lambda rng: skewed_counts(rng, 1000, 6, 0.1, 0.45),
    "words": lambda rng: sparse_words(rng, 800, 4, 0.25, 1.1),
    "binary, weak": lambda rng: sparse_words(rng, 300, 2, 1.0, 0.5),
    "binary, rules": binary_rules,
    "weak": lambda rng: weak_features(rng, 300, 2, 3.0),
    "weak, 8 classes": lambda rng: weak_features(rng, 100, 8, 4.5, 3),
    "weak, correlated": lambda rng: weak_features(rng, 500, 3, 4.0, 8),
    "cut-offs": thresholds,
    "5 classes": lambda rng: clusters(rng, 5, 6),
    "12 classes": lambda rng: clusters(rng, 12, 10),
}


def read_set(folder, name):
    """Read a real set, with column means for missing cells."""
    table = pd.read_csv(Path(folder, f"{name}.csv.gz"))
    y = table.pop("label").to_numpy()
    return table.fillna(table.mean()).to_numpy(float), y


def all_problems(folder):
    """Yield each problem's name, kind, rows and labels."""
    for path in sorted(Path(folder).glob("*.csv.gz")) if folder else ():
        name = path.name.removesuffix(".csv.gz")
        yield name, "real", *read_set(folder, name)
    for name in "iris", "wine", "breast_cancer", "digits":
        yield name, "real", *getattr(datasets, f"load_{name}")(return_X_y=True)
    for model in 1, 2, 3, 4:
        yield f"model {model}", "paper", *make_paper_model(model, N_SIMULATED, random_state=model)
    for seed, (name, simulate) in enumerate(SIMULATIONS.items()):
        X, y = simulate(np.random.default_rng(seed))
        yield name, "simulated", X.astype(float), y


def split(X, y, n_train, seed):
    """Give up to `n_train` training rows, at most 70% of all, and up to 1,000 others."""
    n_train = min(n_train, int(0.7 * len(y))) if n_train < 1000 else n_train
    sizes = {"train_size": n_train, "test_size": min(1000, len(y) - n_train)}
    return train_test_split(X, y, **sizes, stratify=y, random_state=seed)
