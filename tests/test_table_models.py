"""Models that are fitted to tables, replicates, and new rows on another scale."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy import sparse

import rpdask
from rpdask import ScaleWarning, read_table
from rpdask.datasets import make_paper_model
from rpdask.studies.ingredients import file_data

INPUTS = Path(__file__).parent / "fixtures" / "inputs"
X, y = blobs(60, 4, gap=4)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(sex=["f", "m"] * 30, label=y)
FRAME.loc[:5, "a"] = np.nan
MODELS = {
    "classifier": rpdask.RPEnsembleClassifier(n_blocks=5, n_components=2, random_state=0),
    "regressor": rpdask.RPEnsembleRegressor(n_blocks=5, random_state=0),
    "mixture": rpdask.MixtureModel(2, random_state=0),
}


def table_of(frame, **options):
    frame.to_csv("rows.csv", index=False)
    return read_table("rows.csv", encode="sex", **options)


def test_tables_may_be_passed_by_position_or_by_name(folder):
    train = table_of(FRAME[:40])
    validation = table_of(FRAME[40:])
    clf = rpdask.RPEnsembleClassifier(n_blocks=5, n_components=2, random_state=0)
    expected = clf.fit(train, X_val=validation, y_val=validation.labels).train_votes_
    clf.fit(train, None, validation, validation.labels)
    np.testing.assert_array_equal(clf.train_votes_, expected)
    clf.fit(X=train, X_val=validation, y_val=validation.labels)
    np.testing.assert_array_equal(clf.train_votes_, expected)


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_takes_tables(folder, kind):
    by_hand = FRAME.drop(columns="label")
    if kind != "mixture":
        by_hand = pd.get_dummies(by_hand.fillna({"a": FRAME["a"].median()}), dtype=float)
    expected = MODELS[kind].fit(by_hand, y).predict(by_hand)
    model = pickle.loads(pickle.dumps(MODELS[kind].fit(table_of(FRAME))))
    new = FRAME[["sex", "d", "c", "b", "a"]].rename(columns={"b": "B"}).assign(more=0.5)
    found = model.predict(table_of(new, labelled=False))
    np.testing.assert_allclose(found.astype(float), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"4 of the model's 5 features. It lacks 'c'\.$"):
        model.predict(table_of(FRAME.drop(columns="c")))
    assert not hasattr(model.fit(X, y), "preparation_")


def test_the_preparation_can_be_applied_by_hand(folder):
    table = table_of(FRAME)
    model = MODELS["classifier"].fit(table)
    assert (model.predict(model.preparation_.apply(table)) == model.predict(table)).all()


def test_a_table_brings_its_groups(folder):
    table = table_of(FRAME.assign(animal=np.arange(60) // 3))
    auto = rpdask.AutoRPEnsembleClassifier(n_blocks=10, random_state=0)
    rows = auto.fit(table).preparation_.apply(table)
    found = auto.predict_proba(table)
    expected = auto.fit(rows, table.labels, groups=np.arange(60) // 3).predict_proba(rows)
    np.testing.assert_array_equal(found, expected)
    assert (auto.fit(rows, table.labels).predict_proba(rows) != found).any()


def test_a_study_keeps_subjects_apart(folder):
    name = str(INPUTS / "subject_in_labels_file")
    entry = {"file": f"{name}.csv", "labels_file": f"{name}.labels.csv"}
    data = file_data(Path(entry["file"]), labels_file=entry["labels_file"])
    split = data.split(42, 1000, seed=0)
    assert (len(split.y), len(split.y_test), len(set(split.groups))) == (42, 36, 11)

    def error(**more):
        methods = [{"estimator": "KNeighborsClassifier", "n_neighbors": 1}]
        study = {"data": [entry | more], "methods": methods, "n_train": 60, "repeats": 10}
        return rpdask.run_study(study, progress=False)["error"].mean()

    assert error(groups="none") < 0.1 < 0.3 < error() == error(groups="subject")


def test_the_commands_refuse_another_scale(run):
    train, new = (str(INPUTS / f"scale_shift.{part}.csv") for part in ("train", "new"))
    quick = "--base lda --blocks 10 --seed 1"
    run(f"fit {quick} -o m.rpd", train)
    for line, files in ("predict m.rpd", [new]), (f"evaluate {quick}", [train, "--test", new]):
        message = run(line, *files, status=1).stderr
        assert "and those of training about 9." in message
        assert "--any-scale" in message
        assert run(f"{line} --any-scale", *files).stdout
    assert json.loads(run(f"evaluate {quick} --json", train, "--test", train).stdout)["rows"] == 24


def test_the_estimators_warn_only_of_the_bulk():
    rng = np.random.default_rng(0)
    logs = rng.uniform(3, 12, 300) + rng.normal(0, 0.5, (80, 300))
    counts = rng.poisson(2**logs / 200)
    wild = logs.copy()
    wild[0] *= 1e6
    wild[:, 0] *= 1e6
    heavy = make_paper_model(4, 160, 100, random_state=0)[0]

    def warns(train, new, model=MODELS["classifier"]):
        model.fit(train, np.arange(80) % 2)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for rows in new:
                model.predict(rows)
        return [x.category for x in caught].count(ScaleWarning)

    assert warns(logs, [2**logs, 2 ** logs[:1]]) == 2
    assert warns(2**logs, [logs]) == 1
    assert warns(logs[:, :20], [2 ** logs[:2, :20], 2 ** logs[:1, :20]]) == 1
    assert warns(logs, [2**logs], MODELS["mixture"]) == 1
    assert warns(sparse.csr_array(np.log1p(counts)), [sparse.csr_array(counts)]) == 1
    assert warns(logs, [logs + 1, logs[:1], wild, wild[:2], 0 * logs]) == 0
    assert warns(wild, [logs]) == 0
    assert warns(counts, [2 * counts, sparse.csr_array(counts)]) == 0
    assert warns(heavy[:80], [heavy[80:], *heavy[80:, None]]) == 0


def test_a_checkpoint_resumes_without_a_seed(run):
    FRAME.drop(columns="sex").to_csv("rows.csv", index=False)
    for name in "ab":
        run(f"fit rows.csv --base lda --blocks 10 --checkpoint progress -o {name}.rpd")
    assert run("predict a.rpd rows.csv").stdout == run("predict b.rpd rows.csv").stdout


def test_the_automatic_ensemble_notices_another_scale_too():
    train, new = (read_table(INPUTS / f"scale_shift.{part}.csv") for part in ("train", "new"))
    model = rpdask.AutoRPEnsembleClassifier(n_blocks=10, random_state=0).fit(train)
    with pytest.warns(ScaleWarning, match="another scale"):
        model.predict(new)
