"""The headline cases on one core: fit and predict, beside RPEnsemble and batched NumPy.

    python benchmarks/speed.py [--avx2] [--tiny]

--avx2 holds Numba, NumPy and OpenBLAS to AVX2 on a processor that has AVX-512, for R too.
--tiny only checks that the script runs. R's column is empty unless Rscript can load RPEnsemble.
"""

import argparse
import os
import subprocess
import sys

import numpy as np
import pandas as pd
from report import best_seconds, print_table, seconds_in_r
from scipy.spatial import cKDTree
from threadpoolctl import threadpool_limits

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier
from rpdask import rpensemble as rp
from rpdask.datasets import make_paper_model
from rpdask.kernels.compiler.processor import INSTRUCTION_SET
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
AVX2 = {
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,-avx512f,-sse4a",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def draw(n, p, weak):
    """Draw rows of the paper's models, or normal classes whose Bayes error is 31%."""
    if not weak:
        return make_paper_model(2 if p <= 100 else 3, n, p, random_state=0)
    rng = np.random.default_rng(0)
    y = rng.integers(1, 3, n)
    return rng.standard_normal((n, p)) + (y[:, None] - 1) / np.sqrt(p), y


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


def measure(base, n, p, n_new, weak, n_blocks):
    X, y = draw(n + n_new, p, weak)
    X, y, X_new = X[:n], y[:n], X[n:]
    rng = np.random.default_rng(0)
    estimate = "training" if base == "LDA" else "loo"
    repeats = 1 if n_blocks < B1 or (base == "knn" and n > 200) else 8
    call = f"RPChoose(X, c(y), X_new, {D}, {B2}, '{base}', c{GRID}, 'Gaussian', '{estimate}')"
    in_r = seconds_in_r("RPEnsemble", call, min(repeats, 3), X=X, y=y, X_new=X_new)

    def ours(n_jobs):
        clf = RPEnsembleClassifier(base.lower(), n_blocks=n_blocks, n_jobs=n_jobs, random_state=0)
        return best_seconds(lambda: clf.fit(X, y).predict(X_new), repeats) / n_blocks

    one, two = ours(1), ours(2)
    options = {"d": D, "B1": n_blocks, "base": base, "estmethod": estimate, "k": GRID, "cores": 1}
    r_style = best_seconds(lambda: rp.rp_parallel(X, y, XTest=X_new, **options), repeats) / n_blocks
    row = {
        "rpdask, ms a block": f"{1e3 * one:.2f}",
        "times R": in_r and round(in_r / one),
        "the same by `rp_parallel`": in_r and round(in_r / r_style),
        "times NumPy": round(best_seconds(lambda: numpy_block(base, X, y, rng)) / one),
        "time beyond draws and products": f"{1 - draws_and_products(n, p) / one:.0%}",
        "two threads": f"{one / two:.2f}",
    }
    if base == "LDA" and n < 1000 and not weak and n_blocks == B1:
        auto = best_seconds(lambda: AutoRPEnsembleClassifier(n_jobs=1, random_state=0).fit(X, y), 2)
        AUTO[f"{n} x {p:,}"] = {
            "seconds": round(auto, 2),
            "times R's default fit": in_r and round(B1 * in_r / auto),
        }
    return row


AUTO = {}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    if arguments.avx2 and not AVX2.items() <= os.environ.items():
        # The libraries read these settings when they are imported.
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | AVX2))
    cases, n_blocks = (CASES[:1], 2) if arguments.tiny else (CASES, B1)
    for weak, title in (False, "The headline cases"), (True, "Weakly separated classes"):
        with threadpool_limits(1):
            rows = {
                f"{base}, {n:,} x {p:,}": measure(base, n, p, n_new, weak, n_blocks)
                for base, n, p, n_new in cases
            }
        print_table(f"{title} ({INSTRUCTION_SET})", pd.DataFrame(rows).T)
    print_table("The automatic ensemble's fit", pd.DataFrame(AUTO.values(), AUTO.keys()))
