"""What ten times the rows, features or blocks cost a fit, in time and in peak memory, on one core.

python benchmarks/scaling.py
"""

import tracemalloc

import numpy as np
import pandas as pd
from report import best_seconds, print_table, rows_for
from threadpoolctl import threadpool_limits

import rpdask

STEPS = {  # The rows, features and share of the blocks before the step, and which of them grows.
    "rows from 300": ((300, 50, 1), 0),
    "from 3,000": ((3000, 50, 0.2), 0),
    "from 20,000": ((20_000, 50, 0.02), 0),
    "features from 100": ((100, 100, 1), 1),
    "from 50,000": ((60, 50_000, 0.2), 1),
    "blocks": ((300, 50, 1), 2),
}
MODELS = {  # Each with the blocks, or restarts, that make a whole share.
    "lda": (rpdask.RPEnsembleClassifier("lda"), 200),
    "qda": (rpdask.RPEnsembleClassifier("qda"), 200),
    "knn": (rpdask.RPEnsembleClassifier("knn"), 50),
    "logistic": (rpdask.RPEnsembleClassifier("logistic"), 50),
    "automatic": (rpdask.AutoRPEnsembleClassifier(), 500),
    "regressor": (rpdask.RPEnsembleRegressor(), 100),
    "mixture": (rpdask.MixtureModel(4, max_iter=20, tol=0), 5),
    "clustering": (rpdask.RPEnsembleClustering(3), 10),
}


def cost(model, whole, n, p, share):
    X, y = rows_for(n, p)
    size = "n_blocks" if hasattr(model, "n_blocks") else "n_init"
    model.set_params(**{size: max(round(whole * share), 1)}, n_jobs=1, random_state=0)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([best_seconds(lambda: model.fit(X, y), 1 + (X.size < 10**6), warm=False), peak])


def growth(model, whole, before, axis):
    after = [size * 10 if i == axis else size for i, size in enumerate(before)]
    return "{:.0f}, {:.0f}".format(*cost(model, whole, *after) / cost(model, whole, *before))


if __name__ == "__main__":
    with threadpool_limits(1):
        for model, whole in MODELS.values():  # It compiles every kernel.
            cost(model, whole, 4000, 5, 0.02)
        rows = {
            name: {step: growth(*model, *sizes) for step, sizes in STEPS.items()}
            for name, model in MODELS.items()
        }
    print_table("Time, and peak memory, after a tenfold step over before", pd.DataFrame(rows).T)
