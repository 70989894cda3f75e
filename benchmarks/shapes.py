"""Other shapes and settings, one change at a time, in search of cliffs.

    python benchmarks/shapes.py

The yardstick is NumPy drawing each block's projections and multiplying the rows by them.
"""

import numpy as np
import pandas as pd
from report import best_seconds, print_table
from scipy import sparse
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

from rpdask import RPEnsembleClassifier

USUAL = {"n": 300, "p": 80, "classes": 2, "form": None, "n_components": 5, "block_size": 50}
CHANGES = {
    "300 x 80, d = 5, B2 = 50": {},
    "30 rows": {"n": 30},
    "3,000 rows": {"n": 3000},
    "30,000 rows": {"n": 30_000},
    "2 features": {"p": 2, "n_components": 1},
    "5,000 features": {"p": 5000},
    "100 x 200,000": {"n": 100, "p": 200_000},
    "d = 1": {"n_components": 1},
    "d = 30": {"n_components": 30},
    "B2 = 1": {"block_size": 1},
    "B2 = 1,000": {"block_size": 1000},
    "20 classes": {"classes": 20},
    "Haar": {"projection": "haar"},
    "axis": {"projection": "axis"},
    "binary, axis": {"form": lambda X: X > 0.5, "projection": "axis"},
    "2% not zero, 2,000 x 2,000": {
        "n": 2000,
        "p": 2000,
        "form": lambda X: sparse.csr_array(X * (X > 2.1)),
    },
}


def rows_for(n, p, classes=2, form=None):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, p)), np.arange(n) % classes
    X[:, :8] += rng.normal(0, 0.6, (classes, min(p, 8)))[y]
    return X if form is None else form(X), y


def per_block(base, X, y, **options):
    """Fit about a second's worth of blocks."""
    clf = RPEnsembleClassifier(base, n_blocks=1, n_jobs=1, random_state=0, **options)
    first = best_seconds(lambda: clf.fit(X, y), 1)
    if first > 1 and X.shape[1] < 10_000:
        return first
    clf.set_params(n_blocks=100 if X.shape[1] > 10_000 else int(np.clip(1 / first, 2, 200)))
    return best_seconds(lambda: clf.fit(X, y), 1, warm=False) / clf.n_blocks


def measure(n, p, classes, form, **options):
    X, y = rows_for(n, p, classes, form)
    rng, width = np.random.default_rng(0), options["n_components"] * options["block_size"]
    yardstick = best_seconds(lambda: X @ rng.standard_normal((p, width)), 1)
    times = {base: per_block(base, X, y, **options) for base in ("lda", "qda", "knn", "logistic")}
    return {
        "yardstick, ms": f"{1e3 * yardstick:.3g}",
        **{x: f"{t / yardstick:.2g}" for x, t in times.items()},
    }


def predicting(base, n_rows):
    X, y = rows_for(200, 100)
    clf = RPEnsembleClassifier(base, n_jobs=1, random_state=0).fit(X, y)
    new = rows_for(n_rows, 100)[0]
    return f"{1e3 * best_seconds(lambda: clf.predict(new), 20 if n_rows == 1 else 1):.3g}"


if __name__ == "__main__":
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure(**USUAL | change) for name, change in CHANGES.items()})
        print_table("A block's time over the yardstick's", table.T)
        times = {
            f"{n:,}": {x: predicting(x, n) for x in ("lda", "qda", "knn")} for n in (1, 10_000)
        }
        print_table(
            "Milliseconds to predict this many rows, after a fit to 200 x 100",
            pd.DataFrame(times).T,
        )
        X, y = rows_for(300, 5)
        bare = best_seconds(lambda: GaussianNB().fit(X, y).predict(X), 50)
        own = per_block(GaussianNB(), *rows_for(300, 80), error_estimate="training") / 50
        print(f"\nA scikit-learn base takes {own / bare:.2f} times its bare fit and predict.")
