import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import blobs

from rpdask import RPEnsembleClassifier
from rpdask.ensemble import voting


def fitted(X, y, **options):
    options = {"n_blocks": 60, "block_size": 3, "n_components": 2, "random_state": 0, **options}
    return RPEnsembleClassifier(**options).fit(X, y)


def alpha_of(second_votes, labels, n_blocks, priors=(0.5, 0.5)):
    counts = np.transpose([n_blocks - np.array(second_votes), second_votes])
    losses = voting.row_losses(np.array(labels), np.array(priors), 1 - np.eye(2))
    return voting.fit_alpha(counts, losses)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(2, 40), st.floats(0.01, 0.99))
def test_alpha_reaches_the_lowest_risk(seed, n_blocks, n_rows, prior):
    rng = np.random.default_rng(seed)
    labels, priors = np.arange(n_rows) % 2, np.array([prior, 1 - prior])
    costs = (1 - np.eye(2)) * rng.integers(1, 4, (2, 1))
    second = rng.binomial(n_blocks, rng.beta(1 + labels, 2 - labels))
    counts, shares = np.transpose([n_blocks - second, second]), second / n_blocks
    alpha = voting.fit_alpha(counts, voting.row_losses(labels, priors, costs))
    assert alpha == 1 or (0 < alpha < 1 and alpha not in shares)
    assert naive.risk((shares > alpha).astype(int), labels, priors, costs) == pytest.approx(
        naive.lowest_risk(shares, labels, priors, costs)
    )


def test_alpha_is_the_minimiser_nearest_the_middle():
    assert alpha_of([1, 2, 7, 9], [0, 0, 1, 1], 10) == pytest.approx(0.45)
    # Thresholds from 1 to 3 and from 6 to 10 votes err once. Their midpoint, 5.5, errs twice.
    assert alpha_of([1, 6, 3, 10], [0, 0, 1, 1], 10) == pytest.approx(0.65)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 6), st.integers(1, 40))
def test_offsets_do_no_worse_than_plurality(seed, n_classes, n_blocks):
    rng = np.random.default_rng(seed)
    labels, priors = np.arange(60) % n_classes, rng.dirichlet(np.full(n_classes, 5))
    leanings = rng.dirichlet(np.ones(n_classes), 60) + 0.3 * np.eye(n_classes)[labels]
    counts, costs = rng.multinomial(n_blocks, leanings / 1.3), 1 - np.eye(n_classes)
    offsets = voting.fit_offsets(counts, voting.row_losses(labels, priors, costs), priors)
    risk = naive.risk((counts / n_blocks - offsets).argmax(axis=1), labels, priors, costs)
    assert risk <= naive.risk((counts + priors).argmax(axis=1), labels, priors, costs) + 1e-12


@pytest.mark.parametrize("n_classes", [2, 4])
def test_all_outputs_follow_from_the_vote_matrix(n_classes):
    clf = fitted(*blobs(100, n_classes=n_classes))
    X, _ = blobs(300, n_classes=n_classes, seed=1)
    votes, proba = clf.vote_matrix(X), clf.predict_proba(X)
    shares = np.transpose([(votes == g).mean(axis=1) for g in range(n_classes)])
    assert votes.shape == (300, 60)
    np.testing.assert_allclose(clf.vote_shares(X), shares)
    np.testing.assert_array_equal(clf.predict(X), (shares - clf.offsets_).argmax(axis=1))
    np.testing.assert_array_equal(clf.predict(X), proba.argmax(axis=1))
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    if n_classes == 2:
        np.testing.assert_allclose(clf.decision_function(X), shares[:, 1] - clf.alpha_)


@pytest.mark.parametrize("alpha", [0, 0.1, 0.3, 0.7, 1])
def test_a_share_at_a_fixed_alpha_gets_the_first_class_and_even_odds(alpha):
    clf = fitted(*blobs(100), alpha=alpha, n_blocks=10)
    X, _ = blobs(500, seed=1)
    shares = clf.vote_shares(X)[:, 1]
    assert clf.alpha_ == alpha
    assert (shares == alpha).any()
    np.testing.assert_array_equal(clf.predict(X), shares > alpha)
    np.testing.assert_array_equal(clf.predict_proba(X)[shares == alpha], 0.5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("argument", ["priors", "costs"])
def test_priors_and_costs_favour_a_class_and_leave_the_votes(argument, n_classes):
    X, y = blobs(300, n_classes=n_classes, gap=0.7)
    weights = np.array([1, 8, 1][:n_classes]) / (7 + n_classes)
    plain, biased = fitted(X, y), fitted(X, y, **{argument: weights})
    np.testing.assert_array_equal(plain.train_votes_, biased.train_votes_)
    assert np.mean(biased.predict(X) == 1) > np.mean(plain.predict(X) == 1) + 0.15


@pytest.mark.parametrize(
    "costs",
    [
        {"b": 5, "a": 1},
        [[0, 1], [5, 0]],
        pd.Series({"b": 5, "a": 1}),
        pd.DataFrame([[0, 5], [1, 0]], ["b", "a"], ["b", "a"]),
    ],
)
def test_forms_of_costs_agree(costs):
    X, y = blobs(200, gap=0.7)
    y = np.array(["a", "b"])[y]
    assert fitted(X, y, costs=costs).alpha_ == fitted(X, y, costs=[1, 5]).alpha_


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 20))
def test_the_standings_follow_the_leaders_as_offsets_move(seed, n_classes):
    rng = np.random.default_rng(seed)
    counts = voting.count_votes(rng.integers(n_classes, size=(6, 40), dtype=np.int16), n_classes)
    assert (counts.sum(axis=1) == 6).all()
    fractions = rng.permutation(n_classes) / n_classes
    standings = voting._Standings(counts, fractions)
    for moved, asked in rng.integers(n_classes, size=(20, 2)):
        standings.set_step(moved, rng.integers(-3, 4))
        scores = counts - fractions - standings.steps
        scores[:, asked] = -np.inf
        np.testing.assert_array_equal(standings.leads_of(asked)[1], scores.argmax(axis=1))
