"""The logistic base, the regressor and the discriminants, beside their peers.

python benchmarks/linear.py
"""

import warnings

import numpy as np
import pandas as pd
from report import best_seconds, print_table, seconds_in_r
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from threadpoolctl import threadpool_limits

from rpdask import DiscriminantAnalysis, RPEnsembleClassifier, RPEnsembleRegressor
from rpdask.datasets import make_paper_model

N_REPEATS = 10


def speeds():
    (X, y), rng = make_paper_model(2, 200, random_state=0), np.random.default_rng(0)

    def looped(score):
        return 500 * best_seconds(
            lambda: [score(X @ rng.normal(0, 0.1, (100, 5))) for _ in range(50)]
        )

    classifier, regressor = (
        RPEnsembleClassifier("logistic", n_jobs=1),
        RPEnsembleRegressor(n_jobs=1),
    )
    logistic = LogisticRegression(C=1e6, solver="newton-cholesky")
    ratios = {
        "logistic base, over a loop of `LogisticRegression`": looped(
            lambda Z: logistic.fit(Z, y).predict(Z)
        )
        / best_seconds(lambda: classifier.fit(X, y), 2),
        "regressor with its stretch, over a loop of `RidgeCV`": looped(
            lambda Z: RidgeCV([1e-8]).fit(Z, y)
        )
        / best_seconds(lambda: regressor.fit(X, y), 2),
    }
    X, y = make_paper_model(2, 10_000, 50, random_state=0)
    for kind, name in ("linear", "lda"), ("quadratic", "qda"):
        if in_r := seconds_in_r("MASS", f"{name}(X, c(y), CV = TRUE)", X=X, y=y):
            ours = best_seconds(lambda kind=kind: DiscriminantAnalysis(kind).fit(X, y))
            ratios[f"leave-one-out posteriors, over `MASS::{name}`"] = in_r / ours
    print_table("Speed", pd.Series(ratios).round(1).to_frame("times as fast"))


def problem(rng, n_active, n_factors):
    """150 training rows of 500 features, and a signal with four times the noise's variance."""
    X = rng.normal(size=(1150, 500)) + rng.normal(size=(1150, n_factors)) @ rng.normal(
        0, 0.5, (n_factors, 500)
    )
    signal = X[:, :n_active] @ rng.normal(size=n_active)
    return X, 2 * signal / signal.std() + rng.normal(size=len(X))


def errors():
    methods = {
        "rpdask": RPEnsembleRegressor(random_state=0),
        "with `stretch=1`": RPEnsembleRegressor(stretch=1, random_state=0),
        "axis, 3 rounds": RPEnsembleRegressor(projection="axis", n_rounds=3, random_state=0),
        "ridge": RidgeCV(np.logspace(-1, 5, 30)),
        "lasso": LassoCV(eps=0.01),
    }
    kinds = {
        "sparse": (5, 0),
        "sparse, correlated": (5, 10),
        "dense": (500, 0),
        "dense, correlated": (500, 10),
    }
    table = pd.DataFrame(0.0, list(kinds), list(methods))
    for name, kind in kinds.items():
        for seed in range(N_REPEATS):
            X, y = problem(np.random.default_rng(seed), *kind)
            for method, model in methods.items():
                residuals = model.fit(X[:150], y[:150]).predict(X[150:]) - y[150:]
                table.loc[name, method] += np.mean(residuals**2) / N_REPEATS
    print_table("Mean squared test error (the noise's is 1, and the mean's 5)", table.round(2))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        speeds()
        errors()
