"""Every base, estimate and projection against an oracle that refits."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import PROJECTIONS, blobs
from sklearn.naive_bayes import GaussianNB

from rpdask import RPEnsembleClassifier
from rpdask.ensemble import copies, search
from rpdask.ensemble.learners import nearest
from rpdask.ensemble.space import Space

BASES = ("lda", "qda", "knn")  # Logistic's leave-one-out is approximate.
ESTIMATES = [
    *((base, estimate) for base in BASES for estimate in ("loo", "split")),
    ("lda", "training"),
    ("qda", "training"),
]


def assert_matches_oracle(clf, X, y, X_new, X_val=None, y_val=None):
    """Fit, watching which candidates are drawn, and search the same ones naively."""
    drawn, draw = [], Space.draw

    def watch(space, keys):
        drawn.append(draw(space, keys))
        return drawn[-1]

    validation = (X_val, y_val) if clf.error_estimate == "split" else ()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Space, "draw", watch)
        clf.set_params(n_jobs=1, blocks_per_task=clf.n_blocks).fit(X, y, *validation)
    matrices = [call.to_matrices(X.shape[1]) for call in drawn]
    candidates = np.array([candidate for call in matrices for block in call for candidate in block])
    new_votes = clf.vote_matrix(X_new)
    for i, projections in enumerate(np.split(candidates.mT.astype(float), clf.n_blocks)):
        precedence = clf.blocks_.rules["precedence"][i] if clf.base == "knn" else None
        options = naive.classifiers(clf.base, y, clf.n_neighbors, precedence)
        error, votes, expected = naive.block(
            projections, options, clf.error_estimate, X, y, X_new, *validation
        )
        assert clf.block_errors_[i] == pytest.approx(error)
        np.testing.assert_array_equal(clf.train_votes_[:, i], votes)
        np.testing.assert_array_equal(new_votes[:, i], expected)


def small(base, estimate, **options):
    options = {"n_components": 3, "n_blocks": 2, "block_size": 5, "random_state": 0, **options}
    return RPEnsembleClassifier(base, error_estimate=estimate, **options)


def three_samples(n_rows, *shape, **options):
    X, y = blobs(n_rows, *shape, **options)
    X_val, y_val = blobs(37, *shape, seed=1)
    return X, y, blobs(35, *shape, seed=2)[0], X_val, y_val


@pytest.mark.parametrize("projection", PROJECTIONS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("base", "estimate"), ESTIMATES)
def test_built_in_bases(base, estimate, n_classes, projection):
    clf = small(base, estimate, projection=projection, n_neighbors=(1, 4, 7))
    assert_matches_oracle(clf, *three_samples(53, 8, n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimate", ["training", "loo", "split", "cv"])
def test_scikit_learn_base(estimate, n_classes):
    assert_matches_oracle(small(GaussianNB(), estimate), *three_samples(30, 8, n_classes))


@pytest.mark.parametrize("base", BASES)
def test_callable_projection(base):
    def signs(n_features, n_components, rng):
        return rng.choice([-1e20, 1e20], (n_features, n_components)) * rng.random(n_components)

    assert_matches_oracle(small(base, "loo", projection=signs), *three_samples(40, 12))


@pytest.mark.parametrize("estimate", ["loo", "split"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("tree_points", [10**9, 0], ids=["every point", "tree"])
@pytest.mark.parametrize("discrete", [True, False])
def test_neighbors_with_ties_and_trees(monkeypatch, discrete, tree_points, n_classes, estimate):
    monkeypatch.setattr(nearest, "_TREE_POINTS", tree_points)
    monkeypatch.setattr(nearest, "_TREE_QUERIES", 0)
    X, y, X_new, X_val, y_val = three_samples(600, 5, n_classes)
    if discrete:
        X, X_new, X_val = X.round(), X_new.round(), X_val.round()
    clf = small("knn", estimate, projection="axis", n_blocks=1, block_size=3, n_neighbors=(2, 15))
    assert_matches_oracle(clf, X, y, X_new, X_val, y_val)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    n_rows=st.integers(30, 1500),
    d=st.integers(1, 6),
    n_classes=st.integers(2, 6),
    k=st.integers(1, 70),
    estimate=st.sampled_from(["loo", "split"]),
    form=st.sampled_from([np.asarray, np.round, np.sign, np.sinh, lambda X: np.sort(X, axis=0)]),
)
def test_no_shortcut_to_the_neighbors_changes_a_vote(n_rows, d, n_classes, k, estimate, form):
    X, y, X_new, X_val, y_val = three_samples(n_rows, 6, n_classes)
    validation = (form(X_val), y_val) if estimate == "split" else ()
    clf = small("knn", estimate, n_components=d, projection="axis", n_neighbors=(1, k))
    votes = []
    for tree_points, least_rows in (10**9, 10**9), (0, 10**9), (10**9, 30):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(copies, "_MIN_ROWS", least_rows)
            patch.setattr(copies, "_ROWS_TO_INSPECT", 30)
            for name in "_TREE_POINTS", "_TREE_QUERIES", "_SLOW_POINTS":
                patch.setattr(nearest, name, tree_points)
            clf.fit(form(X), y, *validation)
            votes.append(np.vstack([clf.train_votes_, clf.vote_matrix(form(X_new))]))
    np.testing.assert_array_equal(votes[1:], [votes[0], votes[0]])


@pytest.mark.parametrize("base", BASES)
def test_candidates_drawn_in_chunks(monkeypatch, base):
    monkeypatch.setattr(search, "_CELLS_PER_CALL", 1)
    monkeypatch.setattr(search, "_MIN_CANDIDATES_PER_CALL", 3)
    clf = small(base, "loo", block_size=10, n_neighbors=(3,))
    assert_matches_oracle(clf, *three_samples(30))


@pytest.mark.parametrize("base", ["lda", "qda"])
def test_nearly_collinear_rows_are_beyond_float32(base):
    def collinear(X):
        return X + 3e4 * X[:, :1]

    X, y, X_new, *_ = three_samples(50)
    assert_matches_oracle(small(base, "loo", block_size=12), collinear(X), y, collinear(X_new))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    pair=st.sampled_from(ESTIMATES),
    n_classes=st.integers(2, 5),
    d=st.integers(1, 9),
    extra_rows=st.integers(0, 20),
    k=st.integers(1, 16),
    seed=st.integers(3, 1000),
)
def test_any_shape(pair, n_classes, d, extra_rows, k, seed):
    n_rows = (2 * n_classes + 1) * (d // 2 + 4) + extra_rows
    clf = small(*pair, n_components=d, n_blocks=1, n_neighbors=(k,), random_state=seed)
    assert_matches_oracle(clf, *three_samples(n_rows, 10, n_classes, seed=seed))
