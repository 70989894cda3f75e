"""The automatic regressor beside its peers: errors, the coverage of intervals, and time.

python benchmarks/regression.py DATA [--only real genes simulated coverage time]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rpdask import AutoRPEnsembleRegressor

FOLDS = KFold(5, shuffle=True, random_state=0)
GENE_SETS = ("ALLAML", "GLIOMA", "pomeroy", "su", "west")
METHODS = {
    "rpdask": lambda: AutoRPEnsembleRegressor(n_jobs=1, random_state=0),
    "ridge": lambda: make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 5, 30))),
    "lasso": lambda: make_pipeline(StandardScaler(), LassoCV(alphas=30, eps=3e-3, tol=1e-3)),
    "PLS": lambda: GridSearchCV(
        PLSRegression(),
        {"n_components": [1, 2, 3, 5, 8, 12, 20]},
        scoring="neg_mean_squared_error",
        cv=FOLDS,
    ),
    "extra trees": lambda: ExtraTreesRegressor(100, max_features=1 / 3, random_state=0),
}


def real_sets(folder):
    for path in sorted((folder / "regression").glob("*.npz")):
        data = np.load(path)
        yield path.stem, data["X"].astype(float), data["y"]


def gene_sets(folder):
    """Predict one of the most variable genes from the others."""
    for name in GENE_SETS:
        X = np.load(folder / "wide" / f"{name}.npz")["X"].astype(float)
        gene = np.argsort(-X.std(axis=0))[100]
        yield name, np.delete(X, gene, axis=1), X[:, gene]


def cross_validate(sets, methods):
    """Tabulate squared errors over the variance, and the coverage of rpdask's 90% intervals."""
    table = {}
    for name, X, y in sets:
        squares = dict.fromkeys(methods, 0.0)
        n_covered = 0
        for train, test in FOLDS.split(X):
            for method in methods:
                model = METHODS[method]().fit(X[train], y[train])
                residuals = y[test] - model.predict(X[test])
                squares[method] += residuals @ residuals
                if method == "rpdask":
                    n_covered += (abs(residuals) <= model.interval_margin()).sum()
        table[name] = {method: total / len(y) / y.var() for method, total in squares.items()}
        table[name]["covered"] = n_covered / len(y)
    table = pd.DataFrame(table).T
    ratios = table[methods].div(table["ridge"], axis=0)
    table.insert(len(methods), "over ridge", ratios["rpdask"])
    table.loc["geometric mean over ridge"] = np.exp(np.log(ratios).mean())
    return table


def correlated(rng, n_rows, n_features, correlation):
    X = rng.normal(size=(n_rows, n_features))
    for j in range(1, n_features):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def simulated(n_draws):
    """Sparse linear models, in which the signal has four times the variance of the noise."""
    table = {}
    for n_rows, n_features, n_true, correlation in (
        (100, 1000, 3, 0),
        (100, 1000, 10, 0),
        (100, 2000, 5, 0.8),
        (200, 5000, 10, 0.5),
        (300, 1000, 30, 0.5),
    ):
        errors = []
        for seed in range(n_draws):
            rng = np.random.default_rng(100 + seed)
            X = correlated(rng, n_rows + 500, n_features, correlation)
            true = rng.choice(n_features, n_true, replace=False)
            signal = X[:, true] @ (rng.choice([-1, 1], n_true) * rng.uniform(0.5, 1.5, n_true))
            y = signal / signal.std() + rng.normal(0, 0.5, len(X))
            models = [METHODS[name]().fit(X[:n_rows], y[:n_rows]) for name in ("rpdask", "lasso")]
            errors.append([1 - model.score(X[n_rows:], y[n_rows:]) for model in models])
        ours, lasso = np.mean(errors, axis=0)
        name = f"{n_rows} x {n_features}, {n_true} true, correlation {correlation}"
        table[name] = {"rpdask": ours, "lasso": lasso, "over lasso": ours / lasso}
    return pd.DataFrame(table).T


def coverage(n_draws):
    """The share of new subjects' rows that 90% intervals cover."""
    table = {}
    for n_subjects, n_replicates, noise, tells_groups in (
        (40, 1, "normal", False),
        (150, 1, "normal", False),
        (100, 1, "skewed", False),
        (20, 5, "normal", True),
        (50, 3, "normal", True),
        (50, 3, "normal", False),
    ):
        shares = []
        for seed in range(n_draws):
            rng = np.random.default_rng(seed)
            n_all = n_subjects + 300
            factors = rng.normal(size=(n_all, 5))
            X = factors @ rng.normal(0, 0.3, (5, 300)) + rng.normal(size=(n_all, 300))
            errors = rng.normal(size=n_all) if noise == "normal" else rng.exponential(size=n_all)
            groups = np.arange(n_all).repeat(n_replicates)
            X = X[groups] + rng.normal(0, 0.3, (len(groups), 300))
            y = (factors[:, :2].sum(axis=1) + errors)[groups] + rng.normal(0, 0.2, len(groups))
            train = groups < n_subjects
            given = groups[train] if tells_groups else None
            model = METHODS["rpdask"]().fit(X[train], y[train], groups=given)
            lower, upper = model.predict_interval(X[~train]).T
            shares.append(np.mean((lower <= y[~train]) & (y[~train] <= upper)))
        name = f"{n_subjects} subjects x {n_replicates}, {noise}, groups given: {tells_groups}"
        table[name] = {"covered": np.mean(shares), "deviation": np.std(shares)}
    return pd.DataFrame(table).T


def seconds(sets):
    table = {}
    for name, X, y in sets:
        METHODS["rpdask"]().fit(X[:20], y[:20])  # So that no kernel is compiled in the timed fit.
        table[name] = {}
        for method, model in (
            ("rpdask", METHODS["rpdask"]()),
            ("forest", RandomForestRegressor(500)),
        ):
            start = time.perf_counter()
            model.fit(X, y)
            table[name][method] = time.perf_counter() - start
    return pd.DataFrame(table).T


def main():
    parts = {
        "real": lambda: cross_validate(real_sets(arguments.data), arguments.methods),
        "genes": lambda: cross_validate(gene_sets(arguments.data), arguments.methods),
        "simulated": lambda: simulated(arguments.draws),
        "coverage": lambda: coverage(8 * arguments.draws),
        "time": lambda: seconds(real_sets(arguments.data)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds regression/ and wide/.")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in arguments.only:
        print(parts[part]().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
