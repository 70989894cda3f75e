"""Each estimator beside its peer in scikit-learn, on one core; then predicting, saving and loading.

python benchmarks/peers.py
"""

import os
import pickle
import tempfile
import warnings

import numpy as np
import pandas as pd
from report import best_seconds, print_table, rounded, rows_for
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from threadpoolctl import threadpool_limits

import rpdask

SERIAL = {"n_jobs": 1, "random_state": 0}
SHAPES = {
    "30 x 10": (30, 10),
    "300 x 2": (300, 2),
    "1,000 x 50, 20 classes": (1000, 50, 20),
    "4,000 x 1,000": (4000, 1000),
    "200,000 x 20": (200_000, 20),
    "60 x 500,000": (60, 500_000),
    "5,000 x 100, binary": (5000, 100, 2, lambda X: X > 0.5),
    "20,000 x 5, rounded": (20_000, 5, 2, np.round),
    "2,000 x 20,000, sparse": (2000, 20_000, 2, lambda X: sparse.csr_array(X * (X > 2.5))),
}


def pairs(X):
    """Yield our estimator, a piece of its peer, and how many of those fit and predict as much."""
    (n, p), dense = X.shape, not sparse.issparse(X)
    forest = RandomForestClassifier(10 if n > 10**5 else 50, **SERIAL)
    yield "automatic", rpdask.AutoRPEnsembleClassifier(**SERIAL), forest, 500 / forest.n_estimators
    if p < n:
        peer = LinearDiscriminantAnalysis(solver="eigen")
        yield "discriminant", rpdask.DiscriminantAnalysis(), peer, 1
    if dense:
        peer = GaussianMixture(4, covariance_type="diag", tol=1e-6, random_state=0)
        yield "mixture", rpdask.MixtureModel(4, n_init=10, **SERIAL), peer, (10, 1)
    if p <= 1000:  # On wider rows, two blocks would only time the row space's set-up.
        d, tied = min(p, 4), GaussianMixture(3, covariance_type="tied", tol=1e-4, max_iter=50)
        peer = make_pipeline(GaussianRandomProjection(d), tied)
        ours = rpdask.RPEnsembleClustering(
            3, n_components=d, n_blocks=2, block_size=1, covariance="tied", **SERIAL
        )
        yield "clustering", ours, peer, 2


def seconds(job):
    first = best_seconds(job, 1, warm=False)
    return first if first > 1 else best_seconds(job, 3, warm=False)


def fit_and_predict(model, X, y):
    new, predict = X[:10_000], getattr(model, "predict_proba", model.predict)
    return np.array([seconds(lambda: model.fit(X, y)), seconds(lambda: predict(new))])


def beside_peers(X, y):
    row = {}
    for name, ours, peer, n_pieces in pairs(X):
        ratios = fit_and_predict(ours, X, y) / fit_and_predict(peer, X, y) / n_pieces
        row[name] = ", ".join(map(rounded, ratios))
    return row


def in_use(model, X, y, million, folder):
    model.fit(X, y)
    path, pickled = os.path.join(folder, "model.rpd"), os.path.join(folder, "model.pickle")

    def round_trip():
        with open(pickled, "wb") as file:
            pickle.dump(model, file, 5)
            file.flush()
            os.fsync(file.fileno())
        with open(pickled, "rb") as file:
            pickle.load(file)

    saving = best_seconds(lambda: rpdask.save(model, path))
    loading = best_seconds(lambda: rpdask.load(path))
    return {
        "one row, ms": f"{1e3 * best_seconds(lambda: model.predict(X[:1]), 30):.2f}",
        "a million rows, s": f"{best_seconds(lambda: model.predict(million), 1, warm=False):.3g}",
        "MB": f"{os.path.getsize(path) / 1e6:.1f}",
        "save, ms": f"{1e3 * saving:.0f}",
        "load, ms": f"{1e3 * loading:.0f}",
        "both by pickle, ms": f"{1e3 * best_seconds(round_trip):.0f}",
    }


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        beside_peers(*rows_for(4000, 5))  # It compiles every kernel.
        table = pd.DataFrame({name: beside_peers(*rows_for(*x)) for name, x in SHAPES.items()})
        print_table("Time to fit, and to predict, over the peer's", table.T)
        models = {
            **{x: rpdask.RPEnsembleClassifier(x, **SERIAL) for x in ("lda", "qda", "knn")},
            "automatic": rpdask.AutoRPEnsembleClassifier(**SERIAL),
            "regressor": rpdask.RPEnsembleRegressor(**SERIAL),
            "mixture": rpdask.MixtureModel(4, **SERIAL),
        }
        (X, y), million = rows_for(200, 100), rows_for(10**6, 100)[0]
        with tempfile.TemporaryDirectory() as folder:
            rows = {name: in_use(model, X, y, million, folder) for name, model in models.items()}
        print_table("After a fit to 200 x 100", pd.DataFrame(rows).T)
