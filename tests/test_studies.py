import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from processes import count_lines, python, wait_until
from samples import blobs
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import rpdask
from rpdask import load_study, open_cluster, run_study
from rpdask.clusters import opening
from rpdask.datasets import make_paper_model
from rpdask.studies.definition import read_study
from rpdask.studies.versions import ALGORITHM_VERSIONS, current_algorithm

STUDY = """
repeats = 3
n_train = [30, 40]
n_test = 50

[[data]]
model = 2
n_features = 6

[[data]]
name = "=a_b|<i>"
file = "rows.csv"
n_train = 30

[[methods]]
name = "ours"
n_blocks = 5

[[methods]]
estimator = "GaussianNB"
"""


@pytest.fixture
def study(folder):
    X, y = blobs(70)
    X[0, 0] = np.nan
    pd.DataFrame(X).add_prefix("g").assign(label=y).to_csv("rows.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


def test_runs_tables_and_plot(run, study, folder):
    shown = run("experiment study.toml -o out").stdout
    runs, table = pd.read_csv("out/runs.csv"), pd.read_csv("out/table.csv")
    assert len(runs) == 18
    assert runs.groupby(["data", "n", "repeat"])["split_seed"].nunique().max() == 1
    cell = runs.query("data == 'Model 2' and n == 40 and method == 'GaussianNB'")
    rng = np.random.RandomState(cell["split_seed"].iloc[0])
    train, test = (make_paper_model(2, n, 6, random_state=rng) for n in (40, 50))
    assert cell["error"].iloc[0] == pytest.approx(1 - GaussianNB().fit(*train).score(*test))
    mean, se = 100 * cell["error"].mean(), 100 * cell["error"].std() / np.sqrt(3)
    assert table.iloc[3][["error_pct", "se"]].tolist() == pytest.approx([mean, se], abs=1e-4)
    assert f"{mean:.2f} ({se:.2f})" in shown
    assert "'=a_b|<i>" in set(runs["data"])
    assert r"=a\_b\|&lt;i&gt;" in (folder / "out/table.md").read_text()
    assert r"=a\_b|\textless{}i\textgreater{}" in (folder / "out/table.tex").read_text()
    assert (folder / "out/errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("old", "new", "n_new"),
    [
        ("", "", 0),
        ('name = "ours"', 'name = "renamed"', 0),
        ("repeats = 3", "repeats = 4", 6),
        ("n_blocks = 5", "n_blocks = 6", 9),
        ("n_features = 6", "n_features = 7", 12),
        (
            '"GaussianNB"',
            '"GaussianNB"\n[[methods]]\nestimator = "sklearn.svm.SVC"\nstandardize = true',
            9,
        ),
    ],
)
def test_only_what_is_new_is_computed(study, folder, old, new, n_new):
    run_study(study, "out")
    study.write_text(STUDY.replace(old, new))
    runs = run_study(study, "out")
    assert count_lines(folder / "out/runs.jsonl") == 1 + 18 + n_new == 1 + len(load_study("out"))
    pd.testing.assert_series_equal(runs["error"], run_study(study)["error"])


def test_runs_of_version_1_are_reused_unless_their_algorithm_changed(folder, monkeypatch):
    shutil.copy(Path(__file__).parent / "fixtures/studies/v1.jsonl", "runs.jsonl")
    stored = pd.read_json("runs.jsonl", lines=True, dtype=False, precise_float=True)[1:]
    old = load_study(folder)
    for name in old.columns.drop(["algorithm", "balanced_error", "auc"]):
        assert old[name].tolist() == stored[name].tolist()

    methods = [{"n_blocks": 3}, {"estimator": "GaussianNB"}]
    methods.append({"estimator": "AutoRPEnsembleClassifier", "n_blocks": 3, "bases": ["lda"]})
    study = {"repeats": 1, "n_train": 20, "data": [{"model": 1, "n_features": 6}]}
    study["methods"] = methods
    monkeypatch.setattr(sklearn, "__version__", old["sklearn"][0])
    runs = run_study(study, folder)
    assert runs["rpdask"].tolist() == ["0.2.0", "0.2.0", rpdask.__version__]
    assert set(runs["method_seed"]) == set(old["method_seed"])

    monkeypatch.setattr(sklearn, "__version__", "99.0")
    assert run_study(study, folder)["rpdask"].tolist().count("0.2.0") == 1
    assert pd.read_csv("table.csv")["runs"].tolist() == [1, 1, 1]
    everything = load_study(folder)
    pd.testing.assert_frame_equal(everything[:3], old)
    assert everything["key"].is_unique
    assert "AutoRPEnsembleClassifier 1" in set(old["algorithm"])
    assert everything["algorithm"][3:].tolist() == [
        "AutoRPEnsembleClassifier 2",
        "scikit-learn 99.0",
    ]


def test_an_old_run_is_repeated_only_for_a_score_that_it_lacks(folder):
    shutil.copy(Path(__file__).parent / "fixtures/studies/v1.jsonl", "runs.jsonl")
    study = {"repeats": 1, "n_train": 20, "data": [{"model": 1, "n_features": 6}]}
    study["methods"] = [{"n_blocks": 3}]
    (old,) = run_study(study, folder).itertuples()
    (new,) = run_study({**study, "score": "auc"}, folder).itertuples()
    assert np.isnan(old.auc)
    assert new.error == pytest.approx(old.error)
    assert f"{100 * new.auc:.2f}" in (folder / "table.txt").read_text().partition("Test AUC")[2]


@pytest.mark.parametrize("groups", ["none", "cage"])
def test_stratified_splits_and_their_scores(folder, groups):
    y = np.repeat(["rare", "usual"], [12, 108])
    X = np.random.default_rng(0).normal(size=(120, 2)) + (y == "rare")[:, None]
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(label=y, cage=np.arange(120) // 2)
    frame.to_csv("rows.csv", index=False)
    data = {"file": "rows.csv", "groups": groups, "columns": ["a", "b"]}
    study = {"n_train": 40, "repeats": 5, "stratify": True, "data": [data]}
    study["methods"] = [{"estimator": "GaussianNB"}]
    (cell,) = read_study(study).cells
    for run in run_study(study).itertuples():
        rows = cell.data.split(40, 80, run.split_seed)
        assert ((rows.y == "rare").sum(), (rows.y_test == "rare").sum()) == (4, 8)
        model = GaussianNB().fit(rows.X, rows.y)
        balanced = balanced_accuracy_score(rows.y_test, model.predict(rows.X_test))
        assert run.balanced_error == pytest.approx(1 - balanced)
        area = roc_auc_score(rows.y_test, model.predict_proba(rows.X_test)[:, 1])
        assert run.auc == pytest.approx(area)


def test_every_estimator_has_a_version_and_a_base_learner_counts_too():
    estimators = {name for name in rpdask.__all__ if hasattr(getattr(rpdask, name), "fit")}
    assert estimators <= set(ALGORITHM_VERSIONS)
    algorithm = current_algorithm('["RPEnsembleClassifier", {"base": ["SVC", {"C": 1}]}]')
    assert algorithm == f"RPEnsembleClassifier 1, scikit-learn {sklearn.__version__}"


def test_changed_data_are_run_again(study, folder):
    run_study(study, "out")
    pd.read_csv("rows.csv").assign(g1=0).to_csv("rows.csv", index=False)
    run_study(study, "out")
    assert count_lines(folder / "out/runs.jsonl") == 1 + 18 + 6


def test_a_killed_study_resumes_on_a_cluster_with_the_same_errors(study, folder):
    with python("import rpdask; rpdask.run_study('study.toml', 'out', repeats=5000)") as driver:
        wait_until(lambda: count_lines(folder / "out/runs.jsonl") > 3)
        driver.kill()
    with open_cluster(workers=2):
        resumed = run_study(study, "out", repeats=20)
    pd.testing.assert_series_equal(
        resumed["error"], run_study(study, repeats=20, n_jobs=1)["error"]
    )


def test_a_failing_cell_is_recorded_while_the_rest_go_on(run, study):
    study.write_text(STUDY.replace("n_blocks = 5", "n_components = 7"))
    result = run("experiment study.toml -o out", status=1)
    assert "6 of 18 runs failed" in result.stderr
    assert "[3 failed]" in result.stdout
    runs = pd.read_csv("out/runs.csv")
    assert (
        runs["failure"].str.contains("n_components=7 is more").sum()
        == runs["error"].isna().sum()
        == 6
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("repeats = 3", "repeat = 3", "no key 'repeat'. Did you mean 'repeats'"),
        ("repeats = 3", "repeats = 3 4", "line 2"),
        ("repeats = 3", "repeats = 900000", "the limit is 1,000,000"),
        ("model = 2", "model = 5", "data[1]: model must be"),
        (
            "n_train = 30",
            "n_train = 70",
            "data[2] (=a_b|<i>): n_train must be a whole number from 1 to 69",
        ),
        ("rows.csv", "absent.csv", "file: there is no"),
        (
            "n_blocks = 5",
            "blocks = 5",
            "methods[1] (ours): RPEnsembleClassifier has no setting 'blocks'",
        ),
        ("n_blocks = 5", 'base = "svm"', "methods[1] (ours): base must be"),
        ('"GaussianNB"', '"GaussianNB"\nvar_smoothing = -1', "methods[2]: The 'var_smoothing'"),
        ("n_blocks = 5", "priors = [0.9, 0.9]", "data[1]: method 'ours': priors must"),
        ('"GaussianNB"', '"os.system"', "estimator must be"),
        ('"GaussianNB"', '"GaussianNB"\nname = "ours"', "'ours' stands twice"),
    ],
)
def test_a_mistake_is_reported_before_anything_runs(run, study, folder, old, new, message):
    study.write_text(STUDY.replace(old, new))
    assert message in run("experiment study.toml -o out", status=1).stderr
    assert not (folder / "out").exists()


def test_a_run_that_kills_its_workers_is_a_failure_like_any_other(monkeypatch):
    def deadly(n_features, n_components, rng):
        if n_features == 7:
            os._exit(1)
        return rng.random((n_features, n_components))

    monkeypatch.setattr(opening, "_DEATHS_TO_BLAME_A_TASK", 0)
    data = [{"model": 1, "n_features": 7}]
    study = {"repeats": 1, "n_train": 20, "data": data, "methods": [{"projection": deadly}]}
    with open_cluster(workers=1):
        assert "died in the same task" in run_study(study)["failure"][0]
    with pytest.raises(ValueError, match="has a function as a setting"):
        run_study(study, "unused")


def test_a_plot_keeps_the_runs_of_two_algorithms_apart():
    runs = pd.DataFrame({"algorithm": ["1", "1", "2", "2"], "error": [0.4, 0.4, 0.1, 0.1]})
    display = rpdask.plotting.StudyDisplay(runs.assign(data="x", method="auto", n=50)).plot()
    assert [bars.lines[0].get_ydata().tolist() for bars in display.ax_.containers] == [[0.4], [0.1]]
