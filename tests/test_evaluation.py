"""`rpdask.evaluate`: its tables against scikit-learn, and that nothing leaks between folds."""

import json
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rpdask
from rpdask.evaluation import scheduling
from rpdask.evaluation.samples import gather_samples

QUICK = rpdask.RPEnsembleClassifier(n_blocks=20, block_size=5)
AUTO = rpdask.AutoRPEnsembleClassifier(n_blocks=20, bases=["ridge"], scalings=["standard"])


def planted(sizes=(24, 36), n_features=100, shift=1.5, seed=0):
    """Class g is higher in features 3g to 3g + 2."""
    labels = np.arange(len(sizes)).repeat(sizes)
    X = np.random.default_rng(seed).normal(size=(len(labels), n_features))
    for g in range(len(sizes)):
        X[labels == g, 3 * g : 3 * g + 3] += shift
    return X, np.array(["a", "b", "c", "d"])[labels]


class Spy(ClassifierMixin, BaseEstimator):
    """Every feature is the row's number. It records the rows of each fit and each prediction."""

    calls: ClassVar[list] = []

    def fit(self, X, y, groups=None):
        self.classes_ = np.unique(y)
        self.rows_ = X[:, 0].astype(int)
        assert len(set(groups)) == len(set(self.rows_ // 3))
        return self

    def predict(self, X):
        self.calls.append((self.rows_, X[:, 0].astype(int)))
        return self.classes_[X[:, 0].astype(int) % 2]


@pytest.mark.parametrize("sizes", [(24, 36), (15, 20, 25)])
def test_scores_match_scikit_learn_on_the_written_predictions(sizes, folder):
    X, y = planted(sizes, shift=0.8)
    rpdask.evaluate(GaussianNB(), X, y, positive="a", random_state=0).write("study")
    scores = json.loads((folder / "study/scores.json").read_text())
    rows = pd.read_csv("study/predictions.csv")
    label, prediction = rows["label"], rows["prediction"]
    assert label.tolist() == y[rows["row"]].tolist()
    assert (rows.groupby("repeat")["row"].nunique() == 60).all()
    areas = [
        metrics.roc_auc_score(repeat["label"] == name, repeat[f"probability_{name}"])
        for _, repeat in rows.groupby("repeat")
        for name in ("b" if len(sizes) == 2 else "abc")
    ]
    expected = {
        "error": 1 - metrics.accuracy_score(label, prediction),
        "balanced_error": 1 - metrics.balanced_accuracy_score(label, prediction),
        "auc": np.mean(areas),
        "sensitivity": metrics.recall_score(label == "a", prediction == "a"),
        "specificity": metrics.recall_score(label != "a", prediction != "a"),
        "positive_predictive_value": metrics.precision_score(label == "a", prediction == "a"),
        "negative_predictive_value": metrics.precision_score(label != "a", prediction != "a"),
    }
    assert {name: scores[name]["estimate"] for name in expected} == pytest.approx(expected)
    recalls = [x["estimate"] for x in scores["recall"].values()]
    assert recalls == pytest.approx(metrics.recall_score(label, prediction, average=None))
    assert np.sum(scores["confusion"], axis=1).tolist() == list(sizes)


def test_regression_scores_and_directions():
    X, _ = planted(n_features=10)
    y = pd.Series(3 * X[:, 8] - 2 * X[:, 9] + X[::-1, 7], name="yield")
    result = rpdask.evaluate(Ridge(), X, y, panels=2, random_state=0)
    label, prediction = result.predictions["label"], result.predictions["prediction"]
    assert result.scores["estimate"].to_dict() == pytest.approx(
        {
            "root_mean_squared_error": metrics.root_mean_squared_error(label, prediction),
            "mean_absolute_error": metrics.mean_absolute_error(label, prediction),
            "r_squared": metrics.r2_score(label, prediction),
        }
    )
    best = result.features.head(2)
    assert best[["feature", "higher_in", "panel_2"]].to_numpy().tolist() == [
        ["x8", "high yield", 1],
        ["x9", "low yield", 1],
    ]
    assert best["correlation"].iloc[0] == pytest.approx(np.corrcoef(X[:, 8], y)[0, 1])


def test_no_fit_ever_predicts_a_group_that_it_saw():
    rows = np.arange(60)
    Spy.calls.clear()
    rpdask.evaluate(
        Spy(),
        np.c_[rows, rows, rows],
        rows // 3 % 2,
        groups=rows // 3,
        n_repeats=2,
        panels=[1, 2],
        sensitivity=0.8,
        batch=rows // 20,  # Two groups straddle batches.
        n_permutations=2,
        random_state=0,
    )
    assert len(Spy.calls) == 10 * (1 + 2 + 3) + 3 + 3 * 5
    for seen, predicted in Spy.calls:
        assert not set(seen // 3) & set(predicted // 3)


def test_a_held_out_label_changes_nothing_that_is_learnt():
    X, y = planted()
    options = {"panels": 4, "sensitivity": 0.9, "compare": True, "random_state": 0}
    one, other = (
        rpdask.evaluate(QUICK, X[::2], y[::2], test=(X[1::2], labels), **options)
        for labels in (y[1::2], y[1::2][::-1])
    )
    assert one.predictions.drop(columns="label").equals(other.predictions.drop(columns="label"))
    assert one.features["panel_4"].equals(other.features["panel_4"])


def test_test_rows_of_one_class_prove_nothing(folder):
    X, y = planted()
    always_a = DummyClassifier(strategy="constant", constant="a")
    result = rpdask.evaluate(always_a, X, y, test=(X[:20], y[:20]), n_permutations=5)
    assert not result.beats_chance
    assert result.verdict.startswith("The test rows all have one label")
    result.write("study")
    assert json.loads(result.to_json())["specificity"]["estimate"] is None


def test_planted_features_are_found_and_correlated_ones_too():
    X, y = planted(n_features=1000)
    X[:, 6:10] = X[:, [0]] + np.random.default_rng(1).normal(0, 0.3, (60, 4))
    top = rpdask.evaluate(AUTO, X, y, n_repeats=1, random_state=0).features.head(20)
    expected = {f"x{j}": "b" if j in (3, 4, 5) else "a" for j in range(10)}
    found = top.query("top_share == 1").set_index("feature")["higher_in"]
    assert found.reindex(list(expected)).to_dict() == expected


def test_noise_gives_no_features_and_panels_at_chance():
    X, y = planted((30, 30), n_features=2000, shift=0)
    result = rpdask.evaluate(RidgeClassifier(), X, y, panels=10, random_state=0)
    assert result.verdict.startswith("The model does not beat chance")
    assert result.features["note"].str.contains("meaningless").all()
    assert result.panels.loc[(10, "error"), "estimate"] > 0.35
    assert "score_a" in result.predictions


def test_a_lost_class_is_named_with_what_equal_priors_give():
    X, y = planted((10, 90), n_features=6, shift=0.3)
    model = rpdask.DiscriminantAnalysis()
    result = rpdask.evaluate(model, X[:, :1], y, random_state=0)
    equal = rpdask.evaluate(model.set_params(priors="equal"), X[:, :1], y, random_state=0)
    assert "It never finds 'a'" in result.verdict
    assert "no better than always answering the majority class, 'b'" in result.verdict
    found = equal.confusion.loc["a", "a"]
    assert found > 0
    assert f"With priors='equal', on the same folds, it would find {found} of 10" in result.verdict


@pytest.mark.parametrize(
    ("names", "positive"),
    [
        (("NEG", "BCR/ABL"), "BCR/ABL"),
        (("healthy control", "sepsis"), "sepsis"),
        (("non-responder", "responder"), "responder"),
        ((0, 1), 1),
        (("refractory", "CR"), "refractory"),
    ],
)
def test_the_positive_class_is_not_the_control(names, positive):
    y = np.repeat(names, [5, 10])
    result = rpdask.evaluate(DummyClassifier(), np.zeros((15, 1)), y, n_repeats=1)
    assert result.positive == positive
    assert f"The positive class is {str(positive)!r}" in result.verdict
    assert json.loads(result.to_json())["positive"] == str(positive)


def test_the_operating_point_reaches_the_wanted_sensitivity():
    X, y = planted((200, 600), n_features=6, shift=0.4)
    result = rpdask.evaluate(GaussianNB(), X, y, n_repeats=1, sensitivity=0.9, random_state=0)
    assert result.scores.loc["sensitivity", "estimate"] < 0.5
    called = result.predictions.query("label == 'a'")["positive_at_threshold"].mean()
    assert result.operating_point.loc["sensitivity", "estimate"] == pytest.approx(called)
    assert called == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("is_regression", [False, True])
def test_the_other_methods_find_a_signal_that_guessing_misses(is_regression):
    X, y = planted((20, 20, 20), n_features=12, shift=2.5)
    estimator, name = DummyClassifier(), "error"
    if is_regression:
        estimator, name, y = Ridge(1e9), "root_mean_squared_error", 1000 * X[:, 0]
    options = {"n_folds": 2, "n_repeats": 1, "compare": True, "random_state": 0}
    result = rpdask.evaluate(estimator, X, y, **options)
    rows = result.comparison.xs(name, level="score")
    assert list(rows.index) == ["elastic net", "random forest", "linear SVM"]
    own = result.scores.loc[name, "estimate"]
    np.testing.assert_allclose(rows["estimate"] + rows["difference"], own)
    assert (rows["low"] > 0).all()


def test_batches_that_carry_the_label_are_exposed():
    rng = np.random.default_rng(0)
    batch = np.arange(120) // 20
    y = np.where(np.arange(120) % 20 < 2, 1 - batch % 2, batch % 2)
    X = 3 * np.eye(6)[batch] + rng.normal(size=(120, 6))
    result = rpdask.evaluate(RidgeClassifier(), X, y, batch=batch, random_state=0)
    assert result.batches.confounding == pytest.approx(0.8)
    assert (
        result.scores.loc["error", "estimate"]
        < 0.25
        < 0.5
        < result.batches.scores["error"].estimate
    )
    model = RidgeClassifier().fit(X[batch != 2], y[batch != 2])
    assert result.batches.table.loc[2, "error"] == pytest.approx(
        1 - model.score(X[40:60], y[40:60])
    )
    wholly = rpdask.evaluate(RidgeClassifier(), X, y, batch=y, n_repeats=1)
    assert "cannot tell the classes from the batches" in wholly.verdict


def test_sparse_rows_give_the_dense_result():
    X, y = planted(n_features=30)
    X = np.where(X > 0.5, X, 0)
    options = {"n_folds": 2, "n_repeats": 1, "panels": 5, "n_permutations": 1, "random_state": 0}
    dense = rpdask.evaluate(QUICK, X, y, **options)
    stored = rpdask.evaluate(QUICK, sparse.coo_matrix(X), y, compare=True, **options)
    pd.testing.assert_frame_equal(dense.predictions, stored.predictions)
    pd.testing.assert_frame_equal(dense.features, stored.features)
    assert stored.comparison.loc[("linear SVM", "auc"), "estimate"] > 0.8


def test_a_pipeline_gets_the_frame_and_its_weights_are_traced():
    X, y = planted(n_features=8, shift=2)
    frame = pd.DataFrame(X, pd.Index([f"p{i}" for i in range(60)], name="patient")).add_prefix("g")
    selecting = make_pipeline(StandardScaler(), SelectKBest(k=6), RidgeClassifier())
    result = rpdask.evaluate(selecting, frame, y, n_repeats=1, random_state=0)
    assert result.predictions["patient"].tolist() == list(frame.index)
    assert result.features.query("importance == 0")["feature"].tolist() == ["g6", "g7"]

    frame.iloc[0, 0] = np.nan
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder=SimpleImputer())
    mixed = frame.assign(sex=["f", "m"] * 30)
    result = rpdask.evaluate(make_pipeline(encode, GaussianNB()), mixed, y, n_repeats=1)
    assert set(result.features["feature"][:6]) == {f"g{j}" for j in range(6)}
    assert "squared correlation" in result.methods


def test_a_panel_of_counts_needs_only_its_genes_at_any_depth():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    means = np.tile(rng.lognormal(3, 1.5, 300), (120, 1))
    means[:, :10] = 50 * (1 + 3 * y[:, None])  # All the markers rise together.
    counts = rng.poisson(means * rng.uniform(0.5, 2, (120, 1)))
    panel = rpdask.fit_panel(AUTO, counts[:60], y[:60], n_features=5)
    assert (panel.columns < 10).sum() == 4
    assert len(panel.references) == 1
    shallow = rng.binomial(counts[60:, panel.columns], 0.2)
    assert panel.model.score(shallow, y[60:]) > 0.95


def test_fewer_folds_run_at_once_when_memory_is_short(monkeypatch):
    X, y = planted()
    roomy = rpdask.evaluate(QUICK, X, y, n_repeats=1, n_jobs=4, random_state=0)
    samples = gather_samples(QUICK, X, y, None)
    _, each = scheduling.fold_bytes(QUICK, samples)
    used = scheduling.psutil.Process().memory_info().rss
    monkeypatch.setattr(scheduling, "memory_limit", lambda: used + 2.5 * each)
    assert scheduling.plan_tasks(QUICK, samples, 4, None).max_at_once == 2
    monkeypatch.setattr(scheduling, "memory_limit", lambda: 0)
    assert scheduling.plan_tasks(QUICK, samples, 4, None).max_at_once == 1
    tight = rpdask.evaluate(QUICK, X, y, n_repeats=1, n_jobs=4, random_state=0)
    assert tight.predictions.equals(roomy.predictions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "z"}, "positive names 'z', but the classes are 'a', 'b'"),
        ({"panels": [5, 101]}, "only 100 features"),
        ({"panels": [0]}, "panels must be a whole number"),
        ({"sensitivity": 90}, "such as 0.9"),
        ({"n_folds": 1}, "at least 2"),
        ({"n_folds": 61}, "60 rows cannot fill 61 folds"),
        ({"n_permutations": -1}, "n_permutations must be"),
        ({"batch": np.zeros(60)}, "batch needs from 2"),
        ({"groups": np.arange(60) // 24}, "these have 1: 'a'"),
        ({"test": (np.zeros((2, 99)), ["a", "b"])}, "have 99 features"),
        ({"test": (np.zeros((2, 100)), ["a", "z"])}, "not fitted to: 'z'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rpdask.evaluate(QUICK, *planted(), **options)


def test_copies_of_a_row_do_not_make_noise_beat_chance():
    X = np.tile(np.random.default_rng(0).normal(size=(60, 20)), (3, 1))
    memoriser = rpdask.RPEnsembleClassifier("knn", n_blocks=5, block_size=1, n_neighbors=1)
    result = rpdask.evaluate(memoriser, X, np.arange(180) % 2, n_repeats=1, random_state=0)
    assert (result.predictions["label"] != result.predictions["prediction"]).mean() > 0.3
    assert "keeping each 'set of copies' in one fold" in str(result)
