"""Whether `evaluate` is honest on noise, finds planted genes, and what it costs on real arrays.

python benchmarks/evaluation.py [DATA_FOLDER] [--sets 200] [--models auto,plain,ridge]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from report import print_table, rounded
from sklearn.linear_model import Ridge
from sklearn.utils.validation import has_fit_parameter

import rpdask
from rpdask.data.folds import deal_folds
from rpdask.evaluation.fits import seeded

MODELS = {
    "auto": rpdask.AutoRPEnsembleClassifier(n_blocks=30),
    "plain": rpdask.RPEnsembleClassifier(n_blocks=30, block_size=5),
    "ridge": Ridge(100),
}
N_PERMUTATIONS = 19  # A valid test then gives p <= 0.05 for exactly 5% of the sets.


def noise_set(seed, is_grouped, is_regression):
    """Draw 60 rows of 400 features, or 24 subjects with one to four close replicates each."""
    rng = np.random.default_rng(seed)
    n_subjects = 24 if is_grouped else 60
    subjects = np.arange(n_subjects)
    if is_grouped:
        subjects = subjects.repeat(rng.integers(1, 5, n_subjects))
    X = rng.normal(size=(n_subjects, 400))[subjects] + rng.normal(0, 0.3, (len(subjects), 400))
    y = rng.normal(size=n_subjects) if is_regression else np.arange(n_subjects) % 2
    return X, y[subjects], subjects if is_grouped else None


def true_scores(model, X, y, groups, is_regression):
    """Score fits to four fifths of the subjects, as the folds are, on new rows of noise."""
    rng = np.random.default_rng(len(X))
    model = seeded(model, 0)
    X_new = rng.normal(0, np.hypot(1, 0.3), (2000, X.shape[1]))
    subjects = np.arange(len(y)) if groups is None else groups
    rows = subjects < 0.8 * (subjects.max() + 1)
    if is_regression:
        spread = np.sqrt(1 + np.mean(model.fit(X[rows], y[rows]).predict(X_new) ** 2))
        return {
            "root_mean_squared_error": spread,
            "mean_absolute_error": spread * np.sqrt(2 / np.pi),
            "r_squared": 1 - spread**2,
        }
    # The classes are alike and equally likely, so these are a half whatever the model does.
    halves = ["error", "balanced_error", "auc"]
    halves += ["positive_predictive_value", "negative_predictive_value"]
    # But unequal replicates make a model favour one class, and so decide its sensitivity.
    rates = [
        model.fit(X[train], y[train], **grouping(model, groups, train)).predict(X_new[:200]).mean()
        for train, _ in deal_folds(y, np.random.RandomState(0), groups)
    ]
    rate = np.mean(rates)
    return dict.fromkeys(halves, 0.5) | {"sensitivity": rate, "specificity": 1 - rate}


def grouping(model, groups, rows):
    """Give the argument for `fit` that keeps groups whole, if the model has it."""
    if groups is None or not has_fit_parameter(model, "groups"):
        return {}
    return {"groups": groups[rows]}


def on_noise(name, is_grouped, n_sets):
    """Count false alarms, and how often each interval holds the truth."""
    model = MODELS[name]
    is_regression = name == "ridge"
    rows = []
    for seed in range(n_sets):
        X, y, groups = noise_set(seed, is_grouped, is_regression)
        options = {"random_state": seed, "n_jobs": 1, "positive": None if is_regression else 1}
        result = rpdask.evaluate(model, X, y, groups, n_permutations=N_PERMUTATIONS, **options)
        scores = result.scores
        row = {"p <= 0.05": result.p_value <= 0.05, "said to beat chance": result.beats_chance}
        if not is_regression:
            panels = rpdask.evaluate(
                model, X, y, groups, n_folds=2, n_repeats=1, panels=10, **options
            ).panels
            row["a panel's error"] = panels.loc[(10, "error"), "estimate"]
        for score, truth in true_scores(model, X, y, groups, is_regression).items():
            row[f"covers {score}"] = scores.loc[score, "low"] <= truth <= scores.loc[score, "high"]
        rows.append(row)
    return (100 * pd.DataFrame(rows).mean()).round(1)


def planted_genes(n_sets=5):
    """Plant 10 independent genes and 10 correlated ones among 5,000, in 80 samples."""
    found = []
    for seed in range(n_sets):
        rng = np.random.default_rng(seed)
        y = np.arange(80) % 2
        X = rng.normal(size=(80, 5000))
        X[:, 10:20] = 0.6 * X[:, 10:20] + 0.8 * rng.normal(size=(80, 1))
        X[:, :20] += 1.2 * y[:, None]
        result = rpdask.evaluate(rpdask.AutoRPEnsembleClassifier(), X, y, random_state=seed)
        top = result.features["feature"][:50].str[1:].astype(int)
        found.append(
            {"independent": top.between(0, 9).sum(), "correlated": top.between(10, 19).sum()}
        )
    return pd.DataFrame(found).agg(["mean", "min"])


def on_leukaemia(folder):
    """Time the whole study of BCR/ABL against NEG, and compare two seeds' genes."""
    data = Path(folder, "cohorts", "all.expression.tsv.gz")
    sheet = data.with_name("all.sheet.csv")
    classes = "BCR/ABL,NEG"
    command = [
        sys.executable,
        "-m",
        "rpdask",
        "evaluate",
        data,
        "--genes-in-rows",
        "--labels",
        sheet,
    ]
    command += [
        "--label",
        "mol.biol",
        "--classes",
        classes,
        "--compare",
        "--panel",
        "5,10,20",
        "-q",
    ]
    figures = {}
    tops = []
    for seed, more in (1, []), (2, ["--sensitivity", "0.9"]):
        with tempfile.TemporaryDirectory() as output:
            before = children_seconds()
            words = [*command, *more, "--seed", str(seed), "-o", output]
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
            figures[f"CPU seconds {' '.join(more)}".strip()] = children_seconds() - before
            tops.append(set(pd.read_csv(Path(output, "features.csv"))["feature"][:50]))
    figures["Genes that two seeds share, of 50"] = len(tops[0] & tops[1])

    table = rpdask.read_table(
        data, "mol.biol", labels_file=sheet, genes_in_rows=True, classes=classes
    )

    def seconds(n_permutations):
        start = time.process_time()
        model = rpdask.AutoRPEnsembleClassifier(random_state=0)
        rpdask.evaluate(model, table, n_repeats=1, n_permutations=n_permutations)
        return time.process_time() - start

    repeat = min(seconds(0), seconds(0))
    figures["CPU seconds of one repeat"] = repeat
    figures["CPU seconds of one permutation"] = (seconds(100) - repeat) / 100
    return pd.Series(figures).map(rounded).to_frame("")


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?")
    parser.add_argument("--sets", type=int, default=200, help="0 skips the simulations")
    parser.add_argument("--models", default=",".join(MODELS))
    arguments = parser.parse_args()
    if arguments.data:
        print_table("Leukaemia arrays", on_leukaemia(arguments.data))
    if arguments.sets:
        for name in arguments.models.split(","):
            columns = {
                "independent rows": on_noise(name, False, arguments.sets),
                "groups": on_noise(name, True, arguments.sets),
            }
            print_table(f"{name} on {arguments.sets} sets of noise (%)", pd.DataFrame(columns))
        print_table("Planted genes in the top 50, of 10", planted_genes(min(arguments.sets, 5)))
