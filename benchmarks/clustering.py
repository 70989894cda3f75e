"""Ensemble clustering beside k-means: known classes, the choice of k, time and memory.

python benchmarks/clustering.py DATA [--only real null separated scale]
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from rpdask import RPEnsembleClustering

SET_ASIDE = ["colon", "nakayama", "pomeroy", "su", "west"]
MAX_ROWS = 250


def fit(X, k, seed=0):
    return RPEnsembleClustering(k, n_jobs=1, random_state=seed).fit(X)


def real(folder, n_seeds=5):
    """Adjusted Rand indices with k given, and the k that is chosen otherwise."""
    table = {}
    for path in sorted((folder / "wide").glob("*.npz")):
        X, y = (np.load(path)[name] for name in "Xy")
        if len(y) > MAX_ROWS:
            continue
        k = len(np.unique(y))
        ours = [fit(X, k, seed).labels_ for seed in range(n_seeds)]
        peers = [KMeans(k, n_init=10, random_state=seed).fit_predict(X) for seed in range(n_seeds)]
        table[path.stem] = {
            "rpdask": np.mean([adjusted_rand_score(y, labels) for labels in ours]),
            "k-means": np.mean([adjusted_rand_score(y, labels) for labels in peers]),
            "classes": k,
            "chosen": fit(X, None).n_clusters_,
        }
    table = pd.DataFrame(table).T
    scores = table[["rpdask", "k-means"]]
    table.loc["mean of the others"] = scores.drop(SET_ASIDE).mean()
    table.loc["mean of those set aside"] = scores.loc[SET_ASIDE].mean()
    table.loc["mean"] = scores.mean()
    return table


def one_normal(kind, rng):
    n_rows = rng.choice([40, 100, 200])
    n_features = rng.choice([20, 500, 2000])
    X = rng.normal(size=(n_rows, n_features))
    if kind == "neighbours correlated":
        for j in range(1, n_features):
            X[:, j] += 0.9 * X[:, j - 1]
    elif kind == "all correlated":
        X += 2 * rng.normal(size=(n_rows, 1))
    elif kind == "three factors":
        X += rng.normal(0, [3, 1, 0.5], (n_rows, 3)) @ rng.normal(size=(3, n_features))
    else:
        X += rng.normal(size=(n_rows, 10)).repeat(n_features // 10, axis=1)
        X = X * rng.lognormal(0, 0.5, n_features) + rng.normal(8, 2, n_features)
    return X


def separated(kind, k, rng):
    n_rows = 20 + k * rng.choice([15, 30])
    n_features = rng.choice([100, 500, 2000])
    sizes = rng.uniform(1, 2.5, k)
    labels = rng.choice(k, n_rows, p=sizes / sizes.sum())
    X = rng.normal(size=(n_rows, n_features))
    if kind == "own markers":
        X[:, : 10 * k] += 4 * (np.arange(10 * k) // 10 == labels[:, None])
    elif kind == "along a line":
        X[:, :20] += 3 * labels[:, None]
    else:
        X[:, :50] += rng.normal(0, 2, (k, 50))[labels]
    if kind == "random centres, standardised":
        X /= X.std(axis=0)
    return X


def null(n_draws):
    kinds = "neighbours correlated", "all correlated", "three factors", "modules, uneven scales"
    rng = np.random.default_rng(1000)
    shares = {
        kind: np.mean([fit(one_normal(kind, rng), None).n_clusters_ == 1 for _ in range(n_draws)])
        for kind in kinds
    }
    return pd.DataFrame({"no clusters": shares})


def finds_k(n_draws):
    kinds = "own markers", "random centres", "along a line", "random centres, standardised"
    rng = np.random.default_rng(2000)
    numbers = 2 + np.arange(n_draws) % 7
    shares = {
        kind: np.mean([fit(separated(kind, k, rng), None).n_clusters_ == k for k in numbers])
        for kind in kinds
    }
    return pd.DataFrame({"k found": shares})


def scale():
    rng = np.random.default_rng(0)
    fit(rng.normal(size=(30, 300)), None)  # So that no kernel is compiled in a timed fit.
    table = {}
    for n_rows, n_features in (100, 10_000), (2000, 1000), (8000, 1000), (32_000, 1000):
        X = rng.normal(size=(n_rows, n_features))
        X[:, :50] += rng.normal(0, 2, (4, 50))[np.arange(n_rows) % 4]
        row = {}
        for name, k in ("seconds, k given", 4), ("seconds, k chosen", None):
            start = time.perf_counter()
            fit(X, k)
            row[name] = time.perf_counter() - start
        tracemalloc.start()
        fit(X, 4)
        row["MB beside the data"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        table[f"{n_rows} x {n_features}"] = row
    return pd.DataFrame(table).T


def main():
    parts = {
        "real": lambda: real(arguments.data),
        "null": lambda: null(arguments.draws),
        "separated": lambda: finds_k(arguments.draws),
        "scale": scale,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds wide/.")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, default=28)
    arguments = parser.parse_args()
    for part in arguments.only:
        print(parts[part]().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
