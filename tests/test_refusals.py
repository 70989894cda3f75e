"""Bad input gets an error that names the cause, before any task runs."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from samples import blobs
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from rpdask import RPEnsembleClassifier
from rpdask.execution.executors import Local

X, y = blobs(40)


def rare(n_rows):
    return np.repeat(["rare", "usual"], [n_rows, 40 - n_rows])


@pytest.fixture
def no_tasks(monkeypatch):
    monkeypatch.setattr(Local, "stream", lambda *_: pytest.fail("a task was started"))


@pytest.mark.usefixtures("no_tasks")
@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (X, rare(0)), "only one class, 'usual'"),
        ({}, (X, y[1:]), "39 labels for 40 rows"),
        ({}, (X, [None, *rare(5)[1:]]), "NaN or infinity for 1 of its labels, first at row 0"),
        ({}, (np.eye(2002, 2), np.arange(2002) // 2), "1001 classes, and the limit is 1000"),
        ({}, (X * [1, 1e200, 1, 1, 1, 1, 1, 1], y), "Column 1 of X holds a value of size"),
        ({"base": "qda"}, (X, rare(2)), "Class 'rare' has 2 rows.* at least 3 in each class"),
        ({"base": "qda", "n_components": 5}, (X, rare(6)), "'rare' has 6.*n_components to 4"),
        ({"base": "knn"}, (X, rare(1)), "Class 'rare' has 1 row"),
        ({"n_components": 9}, (X, y), "n_components=9 is more than X has features"),
        ({"n_components": 6}, (X[:7], np.arange(7) % 2), "7 rows in 2 classes.* at least 8"),
        ({"base": "knn", "n_neighbors": 40}, (X, y), "only 39 others"),
        ({"base": "knn", "n_neighbors": [3, 0]}, (X, y), "n_neighbors must be a whole number"),
        ({"base": "knn", "error_estimate": "training"}, (X, y), "its own neighbour"),
        ({"base": "svm"}, (X, y), "base must be one of"),
        ({"base": LinearRegression()}, (X, y), "scikit-learn classifier"),
        ({"base": LogisticRegression}, (X, y), "an instance of"),
        ({"projection": "wavelet"}, (X, y), "projection must be one of"),
        ({"error_estimate": "split"}, (X, y), "needs validation rows"),
        ({"error_estimate": "loo"}, (X, y, X, y), "go with error_estimate='split'"),
        ({}, (X, y, X), "both X_val and y_val"),
        ({}, (X, y, X, y + 1), "y_val has the class 2"),
        ({}, (X, y, X, y * 0), "no row of class 1"),
        ({}, (X, y, X[:, 1:], y), "has 7 features"),
        ({"n_blocks": 0}, (X, y), "n_blocks must be a whole number from 1"),
        ({"n_blocks": 10**9}, (X, y), "from 1 to 1,000,000"),
        ({"n_blocks": 10**6}, (np.eye(4, 10**6), [0, 0, 1, 1]), "model would take 4,000 GB"),
        ({"block_size": 2.5}, (X, y), "block_size must be a whole number"),
        ({"blocks_per_task": 0}, (X, y), "blocks_per_task"),
        ({"n_jobs": 0}, (X, y), "n_jobs must be"),
        ({"standardize": "no"}, (X, y), "standardize must be True or False"),
        ({"alpha": 1.5}, (X, y), "a share between 0 and 1"),
        ({"alpha": 0.5}, (X, np.arange(40) % 3), "needs two classes"),
        ({"priors": [0.5, 0.6]}, (X, y), "adding up to 1"),
        ({"priors": [0.2, 0.3, 0.5]}, (X, y), r"the classes are \[0, 1\]"),
        ({"costs": {"ill": 2}}, (X, y), r"keys \['ill'\]"),
        ({"costs": [1, -1]}, (X, y), "not negative"),
    ],
)
def test_refused(options, data, message):
    with pytest.raises(ValueError, match=message):
        RPEnsembleClassifier(**options).fit(*data)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csc_array, pd.DataFrame])
def test_missing_cells_are_counted_and_located(form):
    holed = X.copy()
    holed[7, 1], holed[3, 6], holed[3, 4] = np.nan, np.inf, np.nan
    clf, message = RPEnsembleClassifier(n_blocks=2), "in 3 of its cells, first at row 3, column 4"
    with pytest.raises(ValueError, match=message):
        clf.fit(form(holed), y)
    with pytest.raises(ValueError, match=message):
        clf.fit(X, y).predict(form(holed))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda p, d, rng: np.ones((d, p)), r"shape \(8, 5\), but it returned shape \(5, 8\)"),
        (lambda p, d, rng: np.full((p, d), np.nan), "NaN or infinity"),
    ],
)
def test_a_bad_projection_function(draw, message):
    with pytest.raises(ValueError, match=message):
        RPEnsembleClassifier(projection=draw).fit(X, y)


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    clf = RPEnsembleClassifier(n_blocks=5)
    with pytest.raises(ValueError, match="one class"):
        clf.fit(X, y * 0)
    with pytest.raises(NotFittedError):
        clf.predict(X)
    expected = clf.fit(X, y).predict(X)
    with pytest.raises(ValueError, match="one class"):
        clf.fit(X[:, :3], y * 0)
    np.testing.assert_array_equal(clf.predict(X), expected)


def test_a_dask_array_that_cannot_be_gathered_is_refused_unread():
    rows = da.zeros((10**7, 10**6), chunks=(10**6, 10**6)).map_blocks(pytest.fail, meta=X[:0])
    with pytest.raises(ValueError, match="GB, and"):
        RPEnsembleClassifier("knn").fit(rows, np.arange(10**7) % 2)
