"""Intervals and permutation tests. benchmarks/evaluation.py checks them on many more sets."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import rpdask
from rpdask.data.folds import shuffle_labels
from rpdask.evaluation import permutations
from rpdask.evaluation.fits import Predicted
from rpdask.evaluation.intervals import Sampling, share_score, weighted_mean
from rpdask.evaluation.operating_point import lowest_passing
from rpdask.evaluation.scores import main_statistics

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
X = RNG.normal(size=(40, 5)) + Y[:, None]


def test_standard_errors_match_the_spread_between_samples():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 4 // 3
    independent = Sampling(np.arange(200), turnover=None)
    found = []
    for _ in range(300):
        margins = labels - 0.5 + rng.normal(size=200)
        predicted = Predicted((margins > 0)[None], np.c_[-margins, margins][None])
        statistics = main_statistics(labels, predicted).values()
        found.append([share_score(statistic, independent, 0)[:2] for statistic in statistics])
    estimates, errors = np.transpose(found)
    np.testing.assert_allclose(errors.mean(axis=1), estimates.std(axis=1), rtol=0.12)


@pytest.mark.parametrize("n_wrong", [0, 30, 200])
def test_a_test_sets_interval_is_wilsons(n_wrong):
    statistic = weighted_mean((np.arange(200) < n_wrong)[None], np.ones(200))
    score = share_score(statistic, Sampling(np.arange(200), turnover=None), 0)
    expected = binomtest(n_wrong, 200).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(tuple(expected), abs=1e-3)


def test_intervals_cover_chance_although_the_folds_overlap():
    rng = np.random.default_rng(0)
    results = [rpdask.evaluate(GaussianNB(), rng.normal(size=(40, 50)), Y, n_repeats=2, n_jobs=1,
                               random_state=0).scores for _ in range(40)]  # fmt: skip
    for name in "error", "auc":
        scores = np.array(
            [x.loc[name, ["estimate", "standard_error", "low", "high"]] for x in results]
        )
        estimates, errors, lows, highs = scores.T
        assert np.mean((lows < 0.5) & (highs > 0.5)) >= 0.93
        assert errors.mean() < 1.6 * estimates.std()


def test_four_subjects_prove_nothing_however_many_their_rows():
    groups = np.arange(40) % 4
    result = rpdask.evaluate(GaussianNB(), X + 5 * Y[:, None], Y, groups, random_state=0)
    assert result.scores.loc["error", "estimate"] == 0
    assert not result.beats_chance


def test_a_threshold_passes_the_wanted_share_of_new_scores():
    scores = np.random.default_rng(0).normal(size=(3000, 20))
    passed = [row[0] >= lowest_passing(row[1:], 0.9) for row in scores]
    assert np.mean(passed) == pytest.approx(0.9, abs=0.015)


def test_shuffles_keep_the_way_in_which_labels_go_with_groups():
    groups = np.array([0, 1, 1, 2, 2, 2, 3, 4, 3, 4, 5, 5, 5])
    y = np.array(list("abbaaa" "acbd" "xyz"))  # fmt: skip
    rng = np.random.RandomState(0)
    seen = Counter("".join(shuffle_labels(y, rng, groups)) for _ in range(4000))
    assert {x[:6] for x in seen} == {"abbaaa", "baaaaa", "aaabbb"}
    assert {"".join(sorted(x[6] + x[8])) for x in seen} == {"ab", "cd"}
    assert len(seen) == 3 * 8 * 6
    assert max(seen.values()) < 50  # Each is expected 28 times.


def test_the_observed_statistic_is_the_first_repeat():
    model = rpdask.RPEnsembleClassifier(n_blocks=10, block_size=3)
    result = rpdask.evaluate(model, X, Y, n_permutations=4, random_state=1)
    first = result.predictions.query("repeat == 1")
    expected = roc_auc_score(first["label"], first["probability_1"])
    assert result.permutations.observed == pytest.approx(expected)
    assert result.p_value == 1 / 5
    assert "So few shuffles" in result.verdict


def test_replicates_of_noise_are_significant_only_if_their_groups_are_ignored():
    groups = np.arange(60) // 5
    rows = np.random.default_rng(1).normal(size=(12, 400))[groups] + RNG.normal(0, 0.1, (60, 400))
    model = rpdask.AutoRPEnsembleClassifier(n_blocks=10)
    options = {"n_folds": 2, "n_repeats": 1, "n_permutations": 29, "random_state": 0}
    leaky = rpdask.evaluate(model, rows, groups % 2, **options)
    honest = rpdask.evaluate(model, rows, groups % 2, groups, **options)
    assert "ridge members" in honest.permutations.statistic
    assert leaky.p_value < 0.05 < honest.p_value


def test_a_test_set_needs_no_refit_and_regression_is_tested_too():
    y = 3 * X[:, 0] + X[::-1, 1]
    result = rpdask.evaluate(Ridge(), X[:20], y[:20], test=(X[20:], y[20:]), n_permutations=99)
    assert result.permutations.observed == result.scores.loc["r_squared", "estimate"]
    assert result.p_value < 0.05


def test_permutations_resume_and_never_mix(tmp_path, monkeypatch):
    path = tmp_path / "permutations.jsonl"
    computed = []
    compute = permutations.permutations

    def counting(shared, batch):
        if len(computed) == 4 and not resumed:
            raise KeyboardInterrupt
        computed.append(shared[1][batch.start])
        return compute(shared, batch)

    def evaluate(rows=X, model=None, **more):
        options = {"n_repeats": 1, "n_permutations": 6, "n_jobs": 1, **more}
        return rpdask.evaluate(model or GaussianNB(), rows, Y, **options)

    monkeypatch.setattr(permutations, "permutations", counting)
    resumed = False
    with pytest.raises(KeyboardInterrupt):
        evaluate(checkpoint=path)
    resumed = True
    result = evaluate(checkpoint=path)
    assert sorted(computed) == list(range(7))
    assert result.seed == json.loads(path.read_text().splitlines()[0])["seed"]
    fresh = evaluate(random_state=result.seed)
    assert result.permutations.shuffled.tolist() == fresh.permutations.shuffled.tolist()
    for change in {"rows": X + 1}, {"model": GaussianNB(var_smoothing=1)}, {"n_folds": 4}:
        computed.clear()
        evaluate(checkpoint=path, **change)
        assert len(computed) == 7
