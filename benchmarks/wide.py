"""Test error on real wide data, on the folds of TabPFN-Wide, beside peers and published results.

    python benchmarks/wide.py DATA_FOLDER/wide results.jsonl
    python benchmarks/wide.py DATA_FOLDER/wide results.jsonl --published

The first uses six folds of every set, or one of the three large ones. The second uses all the folds
of the sets that have published results. Results are added to the file as they arrive, and a second
run computes only what it lacks.
"""

import argparse
import time
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import ACCURACY_FORMAT, score
from report import print_table
from sklearn import ensemble, linear_model, preprocessing, utils
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import rpdask
from rpdask.execution.journal import open_journal

# The members and the blend were chosen without these. docs/automatic.md names the one exception.
SET_ASIDE = {"colon", "Isolet", "nakayama", "pomeroy", "su", "west"}
PUBLISHED = ["ALLAML", "TOX-171", "colon", "PCMAC", "madelon"]
LARGE_ROWS = 1000
METHODS = {
    "auto": lambda: rpdask.AutoRPEnsembleClassifier(n_jobs=1, random_state=0),
    "logistic": lambda: make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ),
    "forest": lambda: ensemble.RandomForestClassifier(500, random_state=0),
}


def read_folds(path, all_folds):
    """Yield the training and test data of each fold."""
    data = np.load(path)
    X, y = utils.shuffle(data["X"], data["y"], random_state=42)
    n_repeats = 3 if len(y) >= 2500 else 10
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=n_repeats, random_state=42).split(X, y)
    n_first = 1 if len(y) > LARGE_ROWS else 6
    for train, test in folds if all_folds else islice(folds, n_first):
        yield X[train], X[test], y[train], y[test]


def run(options, journal):
    """Return a record for each set, fold and method."""
    known = {(r["set"], r["fold"], r["method"]): r for r in journal.records()}
    names = PUBLISHED if options.published else [x.stem for x in options.folder.glob("*.npz")]
    records = []
    for name in options.sets or sorted(names, key=str.lower):
        for fold, data in enumerate(read_folds(options.folder / f"{name}.npz", options.published)):
            for method in options.methods:
                if (name, fold, method) not in known:
                    began = time.process_time()
                    found = score(METHODS[method](), *data)
                    found["seconds"] = time.process_time() - began
                    known[name, fold, method] = {
                        "set": name,
                        "fold": fold,
                        "method": method,
                    } | found
                    journal.add(known[name, fold, method])
                records.append(known[name, fold, method])
    return pd.DataFrame(records)


def summarise(results):
    for measure, title, digits in (
        ("error", "Test error (%)", 1),
        ("brier", "Brier score", 3),
        ("seconds", "CPU seconds to fit and predict", 2),
    ):
        table = results.pivot_table(measure, "set", "method", sort=False)
        aside = table.index.isin(SET_ASIDE)
        means = {
            "**mean, tuned on**": table[~aside].mean(),
            "**mean, set aside**": table[aside].mean(),
            "**mean, all**": table.mean(),
        }
        table = table.rename(lambda name: f"{name} †" if name in SET_ASIDE else name)
        print_table(title, pd.concat([table, pd.DataFrame(means).T]).round(digits))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results")
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    options = parser.parse_args()
    with (
        open_journal(options.results, ACCURACY_FORMAT) as journal,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):
        summarise(run(options, journal))
