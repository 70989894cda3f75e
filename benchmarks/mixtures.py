"""EM's speed and optima, and cuckoo search, beside their peers.

    python benchmarks/mixtures.py DATA_FOLDER [speed] [weka] [cuckoo]

Debian's r-cran-mclust and weka supply two of the peers, and Weka's example files.
"""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from report import best_seconds, print_table, seconds_in_r
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from rpdask import MixtureModel, read_table

WEKA = ["java", "-XX:ActiveProcessorCount=1", "-cp", "/usr/share/java/weka.jar"]
EXAMPLES = Path("/usr/share/doc/weka/examples")


def speed(_):
    rows = {}
    for n, d, k in (100_000, 3, 5), (20_000, 20, 8):
        rng = np.random.default_rng(0)
        y = rng.integers(k, size=n)
        X = rng.normal(size=(n, d)) + rng.normal(0, 2 / np.sqrt(d), (k, d))[y]
        for kind, r_name in ("diag", "VVI"), ("full", "VVV"):
            start = {"means_init": X[:k], "tol": 0}
            ours = MixtureModel(k, covariance=kind, **start)
            theirs = GaussianMixture(k, covariance_type=kind, init_params="random", **start)

            def iteration(model, n_iter, X=X):
                long, short = (
                    best_seconds(lambda x=x: model.set_params(max_iter=x).fit(X), 2)
                    for x in (n_iter + 1, 1)
                )
                return (long - short) / n_iter

            call = f"me(X, '{r_name}', Z, control = emControl(tol = 0, itmax = 20))"
            in_r, own = (
                seconds_in_r("mclust", call, 1, X=X, Z=rng.dirichlet(np.ones(k), n)),
                iteration(ours, 100),
            )
            rows[f"{n:,} x {d}, k = {k}, {kind}"] = {
                "ms an iteration": round(1e3 * own, 2),
                "times scikit-learn": round(iteration(theirs, 10) / own, 1),
                "times mclust": in_r and round(in_r / 20 / own, 1),
            }
    print_table("One iteration of EM", pd.DataFrame(rows).T)


def weka(folder):
    published, rows = pd.read_csv(Path(folder, "weka_em.csv")).query("asked != 'cv'"), {}
    for name in "iris", "vote", "breast-cancer", "credit-g", "diabetes":
        (known,), path = (
            published[published["data"] == name].itertuples(),
            EXAMPLES / f"{name}.arff",
        )
        X = read_table(path, "last", all_text=True).features
        X = X.fillna(X.mode().iloc[0])
        rows[name] = {"k": known.k, "Weka": round(known.loglik_per_row, 4)}
        rows[name]["rpdask"] = round(MixtureModel(known.k, random_state=0).fit(X).score(X), 4)
        if name in ("vote", "diabetes"):
            command = [*WEKA, "weka.clusterers.EM", "-t", path, "-c", "last"]
            theirs = best_seconds(lambda x=command: subprocess.check_output(x), 1, warm=False)
            model = MixtureModel(n_jobs=1, random_state=0)
            rows[name]["choosing k: times as fast"] = round(
                theirs / best_seconds(lambda x=X, m=model: m.fit(x), 2), 1
            )
            rows[name]["k chosen"] = model.n_components_
    print_table("Log-likelihood a row, beside Weka's", pd.DataFrame(rows, dtype=object).T)


def hard_mixture(seed):
    """20 to 30 uneven, tilted components in 2 to 10 dimensions."""
    rng = np.random.default_rng(seed)
    k, d = rng.integers(20, 31), rng.integers(2, 11)
    y = rng.choice(k, 8000, p=rng.dirichlet(np.full(k, 2)))
    shapes = rng.normal(size=(k, d, d)) / np.sqrt(d) * rng.uniform(
        0.4, 1.4, (k, 1, 1)
    ) + 0.3 * np.eye(d)
    centers = rng.uniform(0, 4 * k ** (1 / d), (k, d))
    return k, centers[y] + np.einsum("nij,nj->ni", shapes[y], rng.normal(size=(len(y), d)))


def cuckoo(_):
    gains = []
    for seed in range(1000, 1040):
        k, X = hard_mixture(seed)
        options = {"covariance": "full", "tol": 1e-5, "n_jobs": 1, "random_state": seed}
        nests = MixtureModel(k, search="cuckoo", **options).fit(X[:4000])
        restarts = MixtureModel(k, n_init=10, **options).fit(X[:4000])
        while restarts.n_passes_ < nests.n_passes_:  # Restarts get at least as many passes.
            needed = np.ceil(restarts.n_init * nests.n_passes_ / restarts.n_passes_)
            restarts.set_params(n_init=int(needed)).fit(X[:4000])
        gains.append([nests.score(rows) - restarts.score(rows) for rows in np.split(X, 2)])
    gains = pd.DataFrame(gains, columns=["training rows", "held-out rows"])
    counts = {
        "won": (gains > 1e-3).sum(),
        "tied": (gains.abs() <= 1e-3).sum(),
        "lost": (gains < -1e-3).sum(),
    }
    table = pd.DataFrame({**counts, "mean gain, nats a row": gains.mean().round(3)})
    print_table("Cuckoo search against restarts, on 40 mixtures", table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, weka, cuckoo)}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in sys.argv[2:] or parts:
            parts[name](sys.argv[1])
