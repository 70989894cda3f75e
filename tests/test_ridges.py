"""The automatic ensemble's ridges and feature weights, against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import blobs
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn import linear_model
from sklearn.feature_selection import f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import KernelCenterer

from rpdask.automatic import weighting
from rpdask.automatic.ridge import Setting, TrainingSet, fit_kernel, fit_linear
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble import voting

TRAIN, HELD_OUT = np.arange(10, 50), np.arange(10)


def problem(n_features, form):
    X, y = blobs(50, n_features, 3)
    X = X * (np.random.default_rng(0).random(X.shape) < (0.012 if form == "very sparse" else 0.7))
    given = X if form in ("float64", "float32") else sparse.csr_array(X)
    scaling = Scaling(X.mean(axis=0), np.ones(n_features))
    rows = scale_rows(given, scaling, np.arange(50), "float32" if form == "float32" else float)
    weights = np.arange(n_features) % 4 / 3
    return X * weights, TrainingSet(rows, TRAIN, np.eye(3)[y[TRAIN]]), weights


every_form = pytest.mark.parametrize("form", ["float64", "float32", "sparse", "very sparse"])


@every_form
@pytest.mark.parametrize("n_features", [30, 900])
def test_a_linear_ridge_is_scikit_learns(n_features, form):
    X, data, weights = problem(n_features, form)
    for penalty, ours in zip((0.1, 5), fit_linear(data, weights, (0.1, 5)), strict=True):
        theirs = linear_model.Ridge(penalty * X[TRAIN].var(axis=0).sum())
        expected = theirs.fit(X[TRAIN], data.targets).predict(X)
        np.testing.assert_allclose(ours.linear_scores(data.rows), expected, atol=1e-4)


@every_form
def test_a_kernel_ridge_is_scikit_learns(form):
    X, data, weights = problem(300, form)
    ((ridge, held_out),) = fit_kernel(data, weights, [Setting(penalty=0.3, gamma=2)], HELD_OUT)
    distances = cdist(X, X[TRAIN], "sqeuclidean")
    kernel = np.exp(-2 * distances / distances[TRAIN].mean())
    kernel = KernelCenterer().fit(kernel[TRAIN]).transform(kernel)
    theirs = KernelRidge(0.3 * kernel[TRAIN].diagonal().mean(), kernel="precomputed")
    means = data.targets.mean(axis=0)
    expected = theirs.fit(kernel[TRAIN], data.targets - means).predict(kernel) + means
    np.testing.assert_allclose(held_out, expected[HELD_OUT], atol=1e-4)
    features = np.flatnonzero(weights)
    support = data.rows.gather(features, np.float32)[:, TRAIN]
    scores = ridge.kernel_scores(data.rows, features, support)
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_f_ratios_are_those_of_an_analysis_of_variance_with_a_constant_added(form):
    X, y = blobs(50, 20, 3)
    rows = scale_rows(form(X), Scaling(X.mean(axis=0), np.ones(20)), np.arange(50))
    ratios, _ = f_classif(X[TRAIN], y[TRAIN])
    total = 40 * X[TRAIN].var(axis=0)
    within = total / (1 + ratios * 2 / 37)
    found = weighting.f_ratios(TrainingSet(rows, TRAIN, np.eye(3)[y[TRAIN]]))
    np.testing.assert_allclose(found, (total - within) / (within + 0.1 * total.mean()), rtol=1e-3)


def test_relief_finds_features_that_matter_only_together():
    X = np.random.default_rng(0).normal(size=(600, 25))
    y = (X[:, 4] * X[:, 9] > 0).astype(int)
    rows = scale_rows(X, Scaling(np.zeros(25), np.ones(25)), np.arange(600))
    weights = weighting.weigh_features("relief", TrainingSet(rows, np.arange(600), np.eye(2)[y]))
    assert np.flatnonzero(weights).tolist() == [4, 9]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 6), st.integers(1, 300))
def test_scores_become_the_nearest_shares_and_then_votes(seed, n_classes, n_blocks):
    scores = np.random.default_rng(seed).normal(size=(1, n_classes))
    nearest = optimize.minimize(
        lambda shares: np.square(shares - scores[0]).sum(),
        np.full(n_classes, 1 / n_classes),
        bounds=[(0, 1)] * n_classes,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    shares = voting.nearest_shares(scores)
    np.testing.assert_allclose(shares[0], nearest.x, atol=2e-3)
    counts = voting.apportion(shares, n_blocks)
    assert counts.sum() == n_blocks
    assert np.abs(counts - n_blocks * shares).max() <= 1
    np.testing.assert_array_equal(voting.count_votes(voting.spell_out(counts), n_classes), counts)
