"""The automatic ensemble, redrawn axes, importances, and the error against blocks."""

import numpy as np
import pytest
from samples import blobs
from scipy import sparse, stats
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import recall_score

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier, error_by_blocks
from rpdask.automatic import members
from rpdask.data.ranking import learn_knots, to_ranks
from rpdask.datasets import make_paper_model
from rpdask.kernels import trees
from rpdask.kernels.draws import child_keys, subsets

X1, Y1 = make_paper_model(1, 1200, random_state=0)


def auto(**options):
    return AutoRPEnsembleClassifier(**{"n_blocks": 200, "random_state": 0, **options})


@pytest.mark.parametrize(
    "clf",
    [
        auto(n_blocks=1000),
        RPEnsembleClassifier("qda", projection="axis", n_rounds=3, random_state=0),
    ],
)
def test_model_1_is_solved_and_its_two_features_rank_first(clf):
    selector = SelectFromModel(clf, max_features=2, threshold=0).fit(X1[:200], Y1[:200])
    assert selector.get_support(indices=True).tolist() == [0, 1]
    assert selector.estimator_.score(X1[200:], Y1[200:]) > 0.9


@pytest.mark.parametrize("base", ["lda", "logistic", "qda", "knn"])
@pytest.mark.parametrize("projection", ["gaussian", "axis"])
def test_importances_find_the_features_that_differ(base, projection):
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 20))
    X[:, [3, 7]] += 1.5 * y[:, None]
    X[:, 0], X[:, 1] = 5, 3 * X[:, 1]
    clf = RPEnsembleClassifier(base, projection=projection, n_blocks=100, random_state=0).fit(X, y)
    assert set(np.argsort(clf.feature_importances_)[-2:]) == {3, 7}
    assert (clf.feature_importances_.sum(), clf.feature_importances_[0]) == (pytest.approx(1), 0)


def test_features_that_win_by_luck_get_little_importance_from_redrawn_axes():
    y = np.arange(80) % 2
    X = np.random.default_rng(0).normal(size=(80, 500))
    X[:, :2] += 2 * y[:, None]
    clf = auto(bases=["qda"], projections=["axis"]).fit(X, y)
    # Each block has five axes, so the two that differ can have at most 0.4 of the wins.
    assert clf.members_.n_components.tolist() == [5]
    assert clf.feature_importances_[:2].sum() > 0.6


def test_the_table_describes_the_vote_matrix():
    X, y = blobs(100, 10, 3)
    clf = auto(bases=["lda", "tree"], scalings=["rank", "standard"], max_components=4).fit(X, y)
    table, votes = clf.members_, clf.vote_matrix(X)
    assert (set(table["base"]), set(table["scaling"])) == ({"lda", "tree"}, {"rank", "standard"})
    assert table["n_components"].max() == 4
    assert table["n_blocks"].sum() == votes.shape[1] == 200
    np.testing.assert_allclose(clf.vote_shares(X)[:, 2], (votes == 2).mean(axis=1))
    np.testing.assert_array_equal(clf.predict(X), clf.predict_proba(X).argmax(axis=1))


def test_unrelated_labels_give_chance_errors_and_modest_probabilities():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1150, 300)), rng.permutation(1150) % 2
    clf = auto().fit(X[:150], y[:150])
    assert clf.members_["held_out_error"].mean() == pytest.approx(0.5, abs=0.07)
    assert clf.score(X[150:], y[150:]) == pytest.approx(0.5, abs=0.05)
    assert np.mean((clf.predict_proba(X[150:])[:, 1] - y[150:]) ** 2) < 0.27


@pytest.mark.parametrize("stakes", [{"priors": "equal"}, {"costs": [1, 19]}])
def test_a_rare_class_is_predicted_when_it_matters(stakes):
    y = (np.arange(2200) % 20 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(2200, 15)) + np.outer(y, np.arange(15) < 5)
    predicted = auto(**stakes).fit(X[:200], y[:200]).predict(X[200:])
    assert recall_score(y[200:], predicted, average=None).min() > 0.55


def test_a_cost_matrix_steers_away_from_its_dear_mistake():
    X, y = blobs(900, 6, 3, gap=0.8)
    costs = [[0, 1, 20], [1, 0, 1], [1, 1, 0]]
    mistakes = [
        np.sum((auto(costs=c).fit(X[:300], y[:300]).predict(X) == 2) & (y == 0))
        for c in (None, costs)
    ]
    assert mistakes[1] < mistakes[0] / 2


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_cost_matrix", [False, True])
def test_a_class_within_one_group_is_still_predicted(n_classes, has_cost_matrix):
    y = np.arange(600) % n_classes
    X = np.random.default_rng(0).normal(size=(600, 6)) + 3 * np.eye(6)[y]
    groups = np.where(y == 0, -1, np.arange(600))
    costs = (1 - np.eye(n_classes)) * np.linspace(1, 1.2, n_classes) if has_cost_matrix else None
    clf = auto(costs=costs).fit(X[:90], y[:90], groups[:90])
    assert recall_score(y[90:], clf.predict(X[90:]), average=None).min() > 0.85


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_copies_of_a_row_stay_in_one_fold(form):
    X = np.tile(np.random.default_rng(0).normal(size=(60, 10)), (3, 1))
    clf = auto().fit(form(X), np.arange(180) % 2)
    assert clf.members_["held_out_error"].min() > 0.3
    assert clf.predict_proba(X).max() < 0.8


def test_sparse_rows_and_tiny_classes():
    X, y = blobs(120, 30, gap=4)
    X, y[:3] = X * (X > 0.5), [2, 3, 3]
    clf = auto().fit(sparse.csr_array(X), y)
    np.testing.assert_array_equal(clf.vote_matrix(X), clf.vote_matrix(sparse.csc_array(X)))
    assert clf.score(X[3:], y[3:]) > 0.95
    assert "qda" not in set(clf.members_["base"])


def test_many_rows_are_shared_among_samples(monkeypatch):
    monkeypatch.setattr(members, "_MAX_KNN_ROWS", 100)
    X, y = blobs(350, gap=4)
    clf = auto(bases=["knn"], n_blocks=40).fit(X, y)
    assert all(blocks.rules["points"].shape[2] <= 100 for blocks in clf.blend_.parts)
    assert clf.score(*blobs(300, gap=4, seed=1)) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bases": ["svm"]}, "bases must be among"),
        ({"bases": "tree", "scalings": "raw"}, "No member"),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(ValueError, match=message):
        auto(**options).fit(*blobs(40))


def test_ranks_follow_the_order_and_keep_zeros():
    X = np.c_[np.random.default_rng(0).lognormal(0, 3, 500), np.arange(500) % 5 == 0]
    knots = learn_knots(X)
    ranks = to_ranks(X, knots)
    np.testing.assert_allclose(ranks[:, 0], stats.rankdata(X[:, 0]) / 500, atol=0.035)
    np.testing.assert_allclose(ranks[:, 1], X[:, 1] / 2, atol=0.02)
    np.testing.assert_array_equal(to_ranks(sparse.csr_array(X), knots).toarray(), ranks)


def test_weighted_axes_follow_their_weights():
    keys, weights = child_keys(np.array(0, np.uint64), range(9000)), np.array([1, 5, 0.5, 2.5, 1])
    counts = np.bincount(subsets(keys, 2, 5, weights.cumsum())[:, 0])
    assert stats.chisquare(counts, 900 * weights).pvalue > 0.01


@pytest.mark.parametrize("form", [np.asarray, lambda X: 3 + X * (np.abs(X) > 1.6)])
def test_a_tree_fits_its_rows_and_credits_all_the_impurity(form):
    X, y = blobs(200, 80, 3)
    X, y = form(X)[np.argsort(y)], np.sort(y)
    projected = np.tile(X.T, (4, 1, 1))
    grown = trees.grow(projected, y, 2, np.arange(4, dtype=np.uint64))
    np.testing.assert_array_equal(trees.vote(projected, grown), np.tile(y, (4, 1)))
    np.testing.assert_allclose(grown.gains.sum(axis=1), 200 - np.sum(np.bincount(y) ** 2) / 200)


def test_error_by_blocks_matches_fitting_again():
    (X, y), (X_new, y_new) = blobs(100, 20), blobs(500, 20, seed=1)
    clf = RPEnsembleClassifier(n_components=2, block_size=2, alpha=0.45)
    curve = error_by_blocks(clf.set_params(random_state=0).fit(X, y), X_new, y_new)
    size = curve.index[4]
    errors = [
        1 - clf.set_params(n_blocks=size, random_state=s).fit(X, y).score(X_new, y_new)
        for s in range(60)
    ]
    assert curve.loc[size, "error"] == pytest.approx(np.mean(errors), abs=0.015)
    assert curve.loc[size, "spread"] == pytest.approx(np.std(errors), rel=0.4)
    assert curve["spread"].iloc[-1] < curve["spread"].iloc[0] / 4


def test_pruning_the_ranked_features_changes_no_vote(monkeypatch):
    (X, y), (X_new, _) = blobs(40, 3000, 3), blobs(200, 3000, 3, seed=1)
    pruned = auto(bases=["tree", "knn"], scalings=["rank"], n_blocks=30).fit(X, y)
    monkeypatch.setattr("rpdask.automatic.fit.prune", lambda blend: blend)
    whole = auto(bases=["tree", "knn"], scalings=["rank"], n_blocks=30).fit(X, y)
    assert len(pruned.blend_.views[0].knots) < 400
    np.testing.assert_array_equal(pruned.vote_matrix(X_new), whole.vote_matrix(X_new))


def test_a_model_says_whether_it_holds_training_rows():
    X, y = blobs(40)
    holds = {x: auto(bases=[x]).fit(X, y).holds_training_rows_ for x in ("ridge", "kernel", "knn")}
    assert holds == {"ridge": False, "kernel": True, "knn": True}


@pytest.mark.parametrize("size", [1e6, 1e40, -1e308])
@pytest.mark.parametrize("n_features", [8, 400])
def test_a_far_outlier_disturbs_no_other_row(size, n_features):
    (X, y), (X_new, _) = blobs(60, n_features), blobs(50, n_features, seed=1)
    clf = auto().fit(X, y)
    expected = clf.vote_shares(X_new)
    X_new[0], X_new[1, 2] = size, size
    shares = clf.vote_shares(X_new)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_equal(shares[2:], expected[2:])


def test_every_executor_gives_the_same_votes():
    (X, y), (X_new, _) = blobs(80, 30, 3), blobs(600, 30, 3, seed=1)
    expected = auto(n_jobs=1).fit(X, y).vote_matrix(X_new)
    found = auto(n_jobs=3, blocks_per_task=7).fit(X, y).vote_matrix(X_new)
    np.testing.assert_array_equal(found, expected)
