"""The headline cases on one core: fit and predict, beside RPEnsemble and batched NumPy.

    python benchmarks/speed.py

R's column is empty unless Rscript can load RPEnsemble.
"""

import numpy as np
import pandas as pd
from report import best_seconds, print_table, seconds_in_r
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier
from rpdask import rpensemble as rp
from rpdask.datasets import make_paper_model
from rpdask.kernels.draws import normals

B1, B2, D, GRID = 500, 50, 5, (3, 5, 7, 9, 11)
CASES = [  # Base, training rows, features, rows to predict.
    ("LDA", 200, 100, 1000),
    ("LDA", 1000, 100, 1000),
    ("QDA", 200, 100, 1000),
    ("knn", 200, 100, 1000),
    ("knn", 1000, 100, 1000),
    ("LDA", 100, 20_000, 100),
]


def numpy_block(base, X, y, rng):
    """One block's search alone, as a careful NumPy user would write it."""
    Z = (rng.standard_normal((B2 * D, X.shape[1])) @ X.T).reshape(B2, D, -1)
    if base == "knn":
        near = [y[cKDTree(z.T).query(z.T, max(GRID) + 1)[1][:, 1:]] for z in Z]
        votes = np.cumsum(near, axis=2)[..., np.subtract(GRID, 1)] > np.multiply(GRID, 1.5)
        return (votes != (y == 2)[:, None]).sum(axis=1).min(axis=1).argmin()
    centered = [Z - Z[..., y == g].mean(axis=2, keepdims=True) for g in (1, 2)]
    scatters = [c[..., y == g] @ c[..., y == g].mT for g, c in enumerate(centered, 1)]
    if base == "LDA":
        gap = (centered[0] - centered[1])[..., :1]
        scores = np.linalg.solve(sum(scatters), gap).mT @ sum(centered)
        return ((scores[:, 0] > 0) != (y == 2)).sum(axis=1).argmin()
    scores = []
    for g, (c, scatter) in enumerate(zip(centered, scatters, strict=True), 1):
        m, distance = np.sum(y == g), (c * (np.linalg.inv(scatter) @ c)).sum(axis=1)
        h = np.where(y == g, 1 - m / (m - 1) * distance, 1)
        scores.append((m - 1) * distance / h + np.log(h) + np.linalg.slogdet(scatter)[1][:, None])
    return ((scores[1] < scores[0]) != (y == 2)).sum(axis=1).argmin()


def draws_and_products(n, p):
    """The seconds a block that no search could avoid, in the row space if that is smaller."""
    keys, rows = np.arange(4 * B2, dtype=np.uint64), np.ones((min(n, p), n), np.float32)
    job = lambda: normals(keys, (D, len(rows)), 1.0).reshape(4, B2 * D, -1) @ rows  # noqa: E731
    return best_seconds(job, 50) / 4


def measure(base, n, p, n_new):
    X, y = make_paper_model(2 if p <= 100 else 3, n + n_new, p, random_state=0)
    X, y, X_new, rng = X[:n], y[:n], X[n:], np.random.default_rng(0)
    estimate, repeats = (
        "training" if base == "LDA" else "loo",
        1 if base == "knn" and n > 200 else 25,
    )
    call = f"RPChoose(X, c(y), X_new, {D}, {B2}, '{base}', c{GRID}, 'Gaussian', '{estimate}')"
    in_r = seconds_in_r("RPEnsemble", call, min(repeats, 3), X=X, y=y, X_new=X_new)

    def ours(n_jobs):
        clf = RPEnsembleClassifier(base.lower(), n_jobs=n_jobs, random_state=0)
        return best_seconds(lambda: clf.fit(X, y).predict(X_new), repeats) / B1

    one, two = ours(1), ours(2)
    options = {"d": D, "base": base, "estmethod": estimate, "k": GRID, "cores": 1}
    r_style = best_seconds(lambda: rp.rp_parallel(X, y, XTest=X_new, **options), repeats) / B1
    row = {
        "rpdask, ms a block": f"{1e3 * one:.2f}",
        "times R": in_r and round(in_r / one),
        "the same by `rp_parallel`": in_r and round(in_r / r_style),
        "times NumPy": round(best_seconds(lambda: numpy_block(base, X, y, rng)) / one),
        "time beyond draws and products": f"{1 - draws_and_products(n, p) / one:.0%}",
        "two threads": f"{one / two:.2f}",
    }
    if base == "LDA" and n < 1000:
        auto = best_seconds(lambda: AutoRPEnsembleClassifier(n_jobs=1, random_state=0).fit(X, y), 2)
        AUTO[f"{n} x {p:,}"] = {
            "seconds": round(auto, 2),
            "times R's default fit": in_r and round(B1 * in_r / auto),
        }
    return row


AUTO = {}

if __name__ == "__main__":
    with threadpool_limits(1):
        rows = {f"{base}, {n:,} x {p:,}": measure(base, n, p, m) for base, n, p, m in CASES}
    print_table("The headline cases", pd.DataFrame(rows).T)
    print_table("The automatic ensemble's fit", pd.DataFrame(AUTO.values(), AUTO.keys()))
