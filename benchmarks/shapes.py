"""Other shapes and settings, one change at a time, in search of cliffs.

    python benchmarks/shapes.py

The yardstick is NumPy drawing each block's projections and multiplying the rows by them. The peers
then score each one: SciPy's k-d tree for kNN, and scikit-learn's solver for logistic regression.
"""

import numpy as np
import pandas as pd
from report import best_seconds, print_table, rounded, rows_for
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

from rpdask import RPEnsembleClassifier, RPEnsembleRegressor

USUAL = {"n": 300, "p": 80, "classes": 2, "form": None, "n_components": 5, "block_size": 50}
CHANGES = {
    "300 x 80, d = 5, B2 = 50": {},
    "30 rows": {"n": 30},
    "3,000 rows": {"n": 3000},
    "30,000 rows": {"n": 30_000},
    "200,000 rows": {"n": 200_000},
    "2 features": {"p": 2, "n_components": 1},
    "5,000 features": {"p": 5000},
    "60 x 500,000": {"n": 60, "p": 500_000},
    "d = 1": {"n_components": 1},
    "d = 30": {"n_components": 30},
    "B2 = 1": {"block_size": 1},
    "B2 = 1,000": {"block_size": 1000},
    "20 classes": {"classes": 20},
    "Haar": {"projection": "haar"},
    "axis": {"projection": "axis"},
    "3,000 binary rows, axis": {"n": 3000, "form": lambda X: X > 0.5, "projection": "axis"},
    "3,000 rounded rows, axis": {"n": 3000, "form": np.round, "projection": "axis"},
    "2% not zero, 2,000 x 2,000": {
        "n": 2000,
        "p": 2000,
        "form": lambda X: sparse.csr_array(X * (X > 2.1)),
    },
}
PEERS = {
    "knn": lambda Z, y: y[cKDTree(Z).query(Z, 12)[1]],
    "logistic": lambda Z, y: LogisticRegression(C=1e6, max_iter=1000).fit(Z, y).predict(Z),
}


def per_block(model, X, y):
    """Fit about a second's worth of blocks."""
    model.set_params(n_blocks=1, n_jobs=1, random_state=0)
    first = best_seconds(lambda: model.fit(X, y), 1, warm=X.shape[0] < 10**5)
    if first > 1 and X.shape[1] < 10_000:
        return first
    model.set_params(n_blocks=50 if X.shape[1] > 10_000 else int(np.clip(1 / first, 2, 500)))
    return best_seconds(lambda: model.fit(X, y), 1, warm=False) / model.n_blocks


def measure(n, p, classes, form, **options):
    X, y = rows_for(n, p, classes, form)
    rng, d, size = np.random.default_rng(0), options["n_components"], options["block_size"]
    yardstick = best_seconds(lambda: X @ rng.standard_normal((p, d * size)), 2)
    Z = X[:, :d] if options.get("projection") == "axis" else X @ rng.standard_normal((p, d))
    models = {x: RPEnsembleClassifier(x, **options) for x in ("lda", "qda", "knn", "logistic")}
    models["least squares"] = RPEnsembleRegressor(stretch=1, **options)
    row = {"yardstick, ms": rounded(1e3 * yardstick)}
    for name, model in models.items():
        seconds = per_block(model, X, y)
        row[name] = rounded(seconds / yardstick)
        if name in PEERS:
            peer = yardstick + size * best_seconds(lambda x=name: PEERS[x](Z / Z.std(), y), 1)
            row[name] += f" ({rounded(seconds / peer)})"
    return row


if __name__ == "__main__":
    with threadpool_limits(1):
        table = pd.DataFrame({name: measure(**USUAL | change) for name, change in CHANGES.items()})
        print_table("A block's time over the yardstick's (and over the peer's)", table.T)
        X, y = rows_for(300, 5)
        bare = best_seconds(lambda: GaussianNB().fit(X, y).predict(X), 50)
        own = RPEnsembleClassifier(GaussianNB(), error_estimate="training")
        ratio = per_block(own, *rows_for(300, 80)) / own.block_size / bare
        print(f"\nA scikit-learn base takes {ratio:.2f} times its bare fit and predict.")
