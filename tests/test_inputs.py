"""The arrays and data frames that users bring."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import BASES, PROJECTIONS, blobs
from scipy import sparse
from sklearn.model_selection import cross_val_score

from rpdask import RPEnsembleClassifier

X, y = blobs(90, gap=3)
X_NEW, Y_NEW = blobs(200, gap=3, seed=1)

every_base = pytest.mark.parametrize("base", BASES)
every_projection = pytest.mark.parametrize("projection", PROJECTIONS)


def model(base="lda", **options):
    return RPEnsembleClassifier(
        base, **{"n_blocks": 25, "block_size": 5, "random_state": 0, **options}
    )


@pytest.mark.parametrize(
    "names",
    [
        np.array([0, 1]),
        np.array([1, 2]),
        np.array([-1, 1]),
        np.array([1.0, 2.0]),
        np.array(["healthy", "ill"]),
        np.array([False, True]),
        np.array(["a", "b", "c"]),
        pd.Series(["healthy", "ill"]),
        pd.Series(["healthy", "ill"], dtype="category"),
        pd.Series(pd.Categorical([3, 7], categories=[9, 7, 3])),
        pd.Series([3, 7], dtype="Int64"),
        pd.Series([False, True], dtype="boolean"),
    ],
    ids=lambda names: f"{names.dtype}-{list(names)}",
)
def test_predictions_are_labels_of_the_same_kind(names):
    X, indices = blobs(90, n_classes=len(names), gap=4)
    labels = names[indices]
    predicted = model().fit(X, labels).predict(X)
    assert predicted.dtype == np.asarray(labels).dtype
    assert np.mean(predicted == np.asarray(labels)) > 0.95


@every_base
@every_projection
@pytest.mark.parametrize("width", [8, 300])
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6), (1e-200, 0)])
def test_scale_and_shift_change_no_vote(base, projection, width, scale, shift):
    (X, y), (X_new, _) = blobs(60, width), blobs(100, width, seed=1)
    clf = model(base, projection=projection)
    expected = clf.fit(X, y).vote_matrix(X_new)
    found = clf.fit(X * scale + shift, y).vote_matrix(X_new * scale + shift)
    np.testing.assert_array_equal(found, expected)


@every_base
def test_standardizing_undoes_each_features_unit(base):
    units, clf = 10.0 ** np.arange(-8, 8, 2), model(base, standardize=True)
    expected = clf.fit(X, y).vote_matrix(X_NEW)
    np.testing.assert_array_equal(clf.fit(X * units, y).vote_matrix(X_NEW * units), expected)


DEGENERATE = {
    "constant": lambda X, y: np.c_[X[:, :3], np.full((len(X), 4), 0.1)],
    "duplicate": lambda X, y: X[:, [0, 1, 2, 0, 1, 2]],
    "collinear": lambda X, y: np.c_[X[:, :3], X[:, 0] + X[:, 1], 3 * X[:, 2] - X[:, 0] + 7],
    "constant in one class": lambda X, y: np.c_[X[:, :4], X[:, 4] * y],
    "constant in each class": lambda X, y: np.c_[X[:, :4], y],
}


@every_base
@every_projection
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_columns(base, projection, standardize, kind):
    spoil = DEGENERATE[kind]
    reference = model(base).fit(X[:, :3], y).score(X_NEW[:, :3], Y_NEW)
    clf = model(base, projection=projection, standardize=standardize).fit(spoil(X, y), y)
    assert clf.score(spoil(X_NEW, Y_NEW), Y_NEW) > reference - 0.06


@every_base
@pytest.mark.parametrize("width", [6, 300])
def test_nothing_but_constants_gives_the_commoner_class(base, width):
    clf = model(base).fit(np.full((90, width), 0.1), y)
    assert (clf.predict(np.full((5, width), 0.1)) == 0).all()


@every_base
@every_projection
def test_discrete_duplicated_rows_in_any_order(base, projection):
    rows, labels = np.tile(X.round(), (2, 1)), np.tile(y, 2)
    order, clf = np.argsort(-labels), model(base, projection=projection)
    votes, train_votes = clf.fit(rows, labels).vote_matrix(X_NEW.round()), clf.train_votes_
    clf.fit(rows[order], labels[order])
    np.testing.assert_array_equal(clf.vote_matrix(X_NEW.round()), votes)
    np.testing.assert_array_equal(clf.train_votes_, train_votes[order])
    assert clf.score(X_NEW.round(), Y_NEW) > 0.85


def test_neighbour_ties_favour_no_class():
    rows, labels = np.random.default_rng(0).integers(0, 2, (64, 6)), np.arange(64) % 2
    clf = model("knn", projection="axis", n_components=3, n_blocks=200)
    votes = clf.fit(rows, labels).vote_matrix(rows)
    np.testing.assert_array_equal(clf.fit(rows, 1 - labels).vote_matrix(rows), 1 - votes)
    twins = clf.fit(np.tile(rows, (2, 1)), np.repeat([0, 1], 64))  # Every vote is a full tie.
    assert twins.vote_matrix(rows).mean() == pytest.approx(0.5, abs=0.1)


@every_base
@every_projection
@pytest.mark.parametrize("size", [1e6, 1e40, -1e308])
def test_a_far_outlier_gets_a_label_and_disturbs_no_other_row(base, projection, size):
    clf, rows = model(base, projection=projection).fit(X * 1e-3, y), X_NEW * 1e-3
    expected = clf.predict_proba(rows)
    rows[0], rows[1, 2] = size, size
    assert np.isfinite(clf.predict_proba(rows)).all()
    assert clf.predict(rows[:1])[0] in (0, 1)
    np.testing.assert_array_equal(clf.predict_proba(rows)[2:], expected[2:])


@every_base
@every_projection
def test_one_row_and_one_feature(base, projection):
    clf = model(base, projection=projection).fit(X[:, :1] + 6 * y[:, None], y)
    assert clf.n_components_ == 1
    assert clf.predict([[7.0]]).tolist() == [1]
    assert clf.predict([[-1.0]]).tolist() == [0]


def read_only(rows):
    rows = rows.copy()
    rows.setflags(write=False)
    return rows


FORMS = {
    "int8": lambda rows: rows.astype(np.int8),
    "float32": lambda rows: rows.astype(np.float32),
    "object": lambda rows: rows.astype(object),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "frame": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "csr": sparse.csr_matrix,
    "csc": lambda rows: sparse.csc_array(rows.astype(np.int8)),
    "coo": sparse.coo_array,
}


@every_base
@pytest.mark.parametrize(
    ("projection", "width", "standardize"),
    [("gaussian", 8, False), ("axis", 8, True), ("haar", 200, True)],
)
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_the_same_numbers_give_the_same_votes(base, projection, width, standardize, form):
    (X, y), (X_new, _) = blobs(60, width), blobs(40, width, seed=1)
    X, X_new = (20 * X).round().clip(0, 120), (20 * X_new).round().clip(0, 120)
    clf, given = model(base, projection=projection, standardize=standardize), FORMS[form](X)
    expected = clf.fit(X, y).vote_matrix(X_new)
    np.testing.assert_array_equal(clf.vote_matrix(FORMS[form](X_new)), expected)
    np.testing.assert_array_equal(clf.fit(given, y).vote_matrix(X_new), expected)
    np.testing.assert_array_equal(given.toarray() if sparse.issparse(given) else given, X)


@pytest.mark.parametrize("projection", ["gaussian", "axis"])
@pytest.mark.parametrize("n_rows", [300, 6000])
def test_a_large_sparse_matrix_stays_sparse(n_rows, projection):
    rows = sparse.random_array((n_rows, 100_000), density=1e-4, rng=0, format="csr")
    labels = np.arange(n_rows) % 2
    clf = model(n_blocks=2, block_size=2, projection=projection, standardize=True)
    tracemalloc.start()
    clf.fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # Even the 300 rows would take 240 MB if they were dense.


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    with pytest.raises(ValueError, match="same order"):
        model().fit(frame, y).predict(frame.iloc[:, ::-1])


@every_base
def test_unrelated_labels_score_near_chance(base):
    noise, labels = np.random.default_rng(0).normal(size=(300, 50)), np.arange(300) % 2
    assert cross_val_score(model(base), noise, labels).mean() == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize(
    ("base", "sizes", "expected"), [("lda", [3, 3], 4), ("qda", [5, 30], 3), ("knn", [3, 3], 5)]
)
def test_the_default_dimension_shrinks_to_fit(base, sizes, expected):
    labels = np.repeat([0, 1], sizes)
    assert model(base).fit(X[: len(labels)], labels).n_components_ == expected


@pytest.mark.parametrize("base", ["lda", "qda"])
@pytest.mark.parametrize("size", [1e7, 1e13])
def test_one_huge_feature_does_not_drown_the_rest(base, size):
    def with_noise(rows):
        return np.c_[rows, size * np.random.default_rng(len(rows)).normal(size=len(rows))]

    assert model(base).fit(with_noise(X), y).score(with_noise(X_NEW), Y_NEW) > 0.9


def test_a_new_value_in_a_constant_column_has_no_unit_to_standardize_by():
    clf = model(standardize=True).fit(np.c_[X, 0 * y], y)
    np.testing.assert_array_equal(*(clf.vote_matrix(np.c_[X, size * y]) for size in (0, 1e8)))
