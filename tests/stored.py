"""What the format fixtures hold. When a format gets a new version, run this file, and keep the old.

python tests/stored.py tests/fixtures/formats/v2
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import rpdask
from rpdask.jobs.fitting import fit_table
from rpdask.jobs.predicting import prediction_columns
from rpdask.tables.table import Table

# Arithmetic, since a random generator's stream may change.
ROWS = pd.DataFrame(np.arange(30)[:, None] ** 2 * [7, 11, 13, 17] % 31, columns=list("abcd"))
LABELS = pd.Series(np.where(ROWS["a"] + np.arange(30) % 7 > 16, "ill", "well"), name="label")
STUDY = {"repeats": 2, "n_train": 20, "data": [{"model": 1}], "methods": [{"n_blocks": 3}]}
FEW = {"n_blocks": 3, "random_state": 0}


CHECKPOINTED = {
    "fit.checkpoint": (rpdask.RPEnsembleClassifier(**FEW), LABELS),
    "rounds.checkpoint": (
        rpdask.RPEnsembleClassifier(
            "qda", n_components=2, projection="axis", n_rounds=2, n_blocks=6, random_state=0
        ),
        LABELS,
    ),
    "regressor.checkpoint": (
        rpdask.RPEnsembleRegressor(n_components=2, n_blocks=6, random_state=0),
        np.arange(30),
    ),
}


def checkpointed(path):
    estimator, y = CHECKPOINTED[Path(path).name]
    return clone(estimator).set_params(checkpoint=path).fit(ROWS, y)


def models():
    ensemble, auto = rpdask.RPEnsembleClassifier, rpdask.AutoRPEnsembleClassifier
    table = Table(ROWS.astype(float), ROWS[[]], ROWS[[]], LABELS, columns=[*ROWS, "label"])
    ridges = {"bases": ["ridge", "kernel"], "n_blocks": 40, "random_state": 0}
    return {
        "lda": fit_table(ensemble(**FEW, costs={"ill": 2, "well": 1}), table),
        **{
            base: ensemble(base, n_components=2, **FEW).fit(ROWS, LABELS)
            for base in ("qda", "knn", "logistic")
        },
        "auto": auto(bases=["tree"], scalings=["rank"], **FEW).fit(ROWS, LABELS),
        "auto_ridges": auto(**ridges, normalize="clr", unassigned=0.05).fit(ROWS, LABELS),
        "auto_regressor": rpdask.AutoRPEnsembleRegressor(random_state=0).fit(ROWS, np.arange(30)),
        "regressor": rpdask.RPEnsembleRegressor(n_components=2, **FEW).fit(ROWS, np.arange(30)),
        "discriminant": rpdask.DiscriminantAnalysis("quadratic").fit(ROWS, LABELS),
        "mixture": rpdask.MixtureModel(2, nominal=["d"], random_state=0).fit(ROWS),
        "clustering": rpdask.RPEnsembleClustering(2, n_components=2, **FEW).fit(ROWS),
    }


def pickled():
    """What only pickle can store: a base of the user's own, or our estimators in a pipeline."""
    own = rpdask.RPEnsembleClassifier(GaussianNB(), n_components=2, block_size=2, **FEW)
    return [own.fit(ROWS, LABELS), *models().values()]


def outputs(model):
    return {name: column.tolist() for name, column in prediction_columns(model, ROWS[:8]).items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    expected = {}
    for name, model in models().items():
        rpdask.save(model, folder / f"{name}.rpd")
        expected[f"{name}.rpd"] = outputs(model)
    for name in CHECKPOINTED:
        expected[name] = outputs(checkpointed(folder / name))
    expected["runs.jsonl"] = rpdask.run_study(STUDY, folder)["error"].tolist()
    fitted = pickled()
    (folder / "models.pickle").write_bytes(pickle.dumps(fitted))
    expected["models.pickle"] = list(map(outputs, fitted))
    for path in folder.iterdir():
        if path.name not in expected:
            path.unlink()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
