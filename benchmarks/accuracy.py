"""Test error of the automatic ensemble beside its peers.

    python benchmarks/accuracy.py DATA_FOLDER results.jsonl

Results are added to the file as they arrive, and a second run computes only what it lacks.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from problems import all_problems, split
from report import print_table
from sklearn import ensemble, linear_model, metrics, preprocessing, svm
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import rpdask
from rpdask.execution.journal import JournalFormat, open_journal

ACCURACY_FORMAT = JournalFormat("accuracy benchmark", 1)
METHODS = {
    "auto": lambda seed: rpdask.AutoRPEnsembleClassifier(n_jobs=1, random_state=seed),
    "forest": lambda seed: ensemble.RandomForestClassifier(500, random_state=seed),
    "extra trees": lambda seed: ensemble.ExtraTreesClassifier(500, random_state=seed),
    "boosting": lambda seed: ensemble.HistGradientBoostingClassifier(random_state=seed),
    "SVM": lambda seed: make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
    "logistic": lambda seed: make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegressionCV(scoring="accuracy")
    ),
    "plain": lambda seed: rpdask.RPEnsembleClassifier(n_jobs=1, random_state=seed),
}


def score(model, X_train, X_test, y_train, y_test):
    model.fit(X_train, y_train)
    if not hasattr(model, "predict_proba"):
        return {"error": 100 * np.mean(model.predict(X_test) != y_test)}
    proba, truth = model.predict_proba(X_test), y_test[:, None] == model.classes_
    return {
        "error": 100 * np.mean(model.classes_[proba.argmax(axis=1)] != y_test),
        "brier": float(np.square(proba - truth).sum(axis=1).mean()),
        "auc": float(metrics.roc_auc_score(truth, proba)),
    }


def run(options, journal):
    done = {(r["set"], r["n"], r["split"], r["method"]) for r in journal.records()}
    for n in options.rows:
        for name, kind, X, y in all_problems(options.folder):
            for seed in range(options.splits if n <= 200 or len(y) > n + 50 else 0):
                for method in options.methods:
                    if (name, n, seed, method) not in done:
                        found = score(METHODS[method](seed), *split(X, y, n, seed))
                        where = {"set": name, "kind": kind, "n": n, "split": seed}
                        journal.add({**where, "method": method, **found})


def summarise(results):
    for n, rows in results.groupby("n"):
        errors = rows.pivot_table("error", ["kind", "set"], "method", sort=False)
        errors = errors[[method for method in METHODS if method in errors]]
        means = {f"**mean, {kind}**": part.mean() for kind, part in errors.groupby("kind")}
        table = errors.droplevel("kind")
        table = pd.concat([table, pd.DataFrame({**means, "**mean, all**": errors.mean()}).T])
        print_table(f"Test error (%), up to {n} training rows", table.round(1))
        others = rows.groupby("method")[["brier", "auc"]].mean().T
        print_table("Brier score and AUC", others[errors.columns].round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("results")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=METHODS)
    options = parser.parse_args()
    with open_journal(options.results, ACCURACY_FORMAT) as journal:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            run(options, journal)
        summarise(pd.DataFrame(journal.records()))
