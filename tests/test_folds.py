"""Folds, samples and groups of replicates."""

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, cross_validate

from rpdask import AutoRPEnsembleClassifier
from rpdask.data.folds import deal_folds, sample_rows
from rpdask.data.scaling import describe_columns, pool_statistics
from rpdask.data.seeds import shuffler


def replicated_noise(seed, n_subjects, n_features=100):
    rng = np.random.default_rng(seed)
    groups = np.arange(n_subjects).repeat(5)
    X = rng.normal(size=(n_subjects, n_features))[groups]
    return X + 0.3 * rng.normal(size=X.shape), groups % 2, groups


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 4), st.booleans())
def test_folds_keep_groups_whole_and_every_class_in_training(seed, n_groups, n_classes, nested):
    rng = np.random.default_rng(seed)
    groups = rng.integers(n_groups, size=80)
    labels = groups % n_classes if nested else rng.integers(n_classes, size=80)
    labels = np.unique(labels, return_inverse=True)[1]
    folds = deal_folds(labels, shuffler(seed), groups)
    held_out = [row for fold in folds for row in fold.held_out]
    assert len(set(held_out)) == len(held_out)
    for fold in folds:
        assert sorted([*fold.train, *fold.held_out]) == list(range(80))
        assert not set(groups[fold.train]) & set(groups[fold.held_out])
        assert set(labels[fold.train]) == set(labels)


def test_groups_are_dealt_evenly_and_a_few_are_left_out_one_by_one():
    _, labels, groups = replicated_noise(0, 20)
    folds = deal_folds(labels, shuffler(0), groups)
    assert [np.bincount(labels[fold.held_out]).tolist() for fold in folds] == [[10, 10]] * 5
    folds = deal_folds(np.arange(12) % 2, shuffler(0), np.arange(12) // 4)
    assert [fold.held_out[0] for fold in folds] == [0, 4, 8]


def test_a_sample_keeps_rare_classes_and_whole_groups():
    groups = np.arange(2000).repeat(4)
    labels = (groups < 3).astype(int)
    rows = sample_rows(labels, 400, shuffler(0), groups)
    assert 400 <= len(rows) <= 420
    assert labels[rows].sum() == 12
    assert set(np.bincount(groups[rows])) == {0, 4}


def test_the_statistics_of_chunks_add_up():
    X = np.random.default_rng(0).normal(1e6, [0, 1e-3, 1, 1e9], (100, 4))
    pooled = pool_statistics([describe_columns(part) for part in np.split(X, [1, 30])])
    np.testing.assert_allclose(pooled.means, X.mean(axis=0))
    np.testing.assert_allclose(pooled.deviations, X.std(axis=0), rtol=1e-6)


def test_replicates_do_not_make_probabilities_confident():
    confident = {"with": [], "without": []}
    for seed in range(3):
        X, y, groups = replicated_noise(seed, 30)
        X_new, _, _ = replicated_noise(seed + 100, 100)
        clf = AutoRPEnsembleClassifier(n_blocks=100, random_state=0)
        for name, subjects in ("with", groups), ("without", None):
            confident[name].append(clf.fit(X, y, subjects).predict_proba(X_new).max(axis=1) > 0.9)
    assert np.mean(confident["with"]) < 0.02 < np.mean(confident["without"])


def test_scikit_learn_routes_groups_to_the_fit():
    X, y, groups = replicated_noise(0, 24, 20)
    with sklearn.config_context(enable_metadata_routing=True):
        clf = AutoRPEnsembleClassifier(n_blocks=20, random_state=0).set_fit_request(groups=True)
        params = {"groups": groups}
        fits = cross_validate(clf, X, y, cv=GroupKFold(3), params=params, return_estimator=True)
    for fitted in fits["estimator"]:
        assert fitted.members_["held_out_error"].mean() > 0.25


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1] * 20, "All rows are in one group"), ([None, *range(19)], "first at row 0")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        AutoRPEnsembleClassifier().fit(*replicated_noise(0, 4)[:2], groups)
