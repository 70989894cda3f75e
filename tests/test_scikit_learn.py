import pickle

import numpy as np
import pytest
from samples import BASES, blobs
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import rpdask
from rpdask import RPEnsembleClassifier

ESTIMATORS = [
    RPEnsembleClassifier(),
    RPEnsembleClassifier("qda", n_blocks=20, block_size=5, projection="axis", standardize=True),
    RPEnsembleClassifier("knn", n_blocks=20, block_size=5, projection="haar"),
    RPEnsembleClassifier(DecisionTreeClassifier(), n_blocks=3, block_size=1),
    RPEnsembleClassifier("logistic", n_blocks=10, block_size=2),
    rpdask.AutoRPEnsembleClassifier(n_blocks=40),
    rpdask.RPEnsembleRegressor(n_blocks=20),
    rpdask.AutoRPEnsembleRegressor(scalings=["soft"], bases=["ridge"]),
    rpdask.DiscriminantAnalysis(),
    rpdask.DiscriminantAnalysis("quadratic"),
    rpdask.MixtureModel(2, n_init=2),
    rpdask.RPEnsembleClustering(n_blocks=5, block_size=2),
]


@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names_check(estimator):
    check_dataframe_column_names_consistency("RPEnsembleClassifier", estimator)


def test_grid_search_over_a_pipeline():
    rng = np.random.default_rng(0)
    y = np.arange(150) % 2
    X = rng.normal(size=(150, 6)) * (1 + 2 * y[:, None])  # Only spread tells the classes apart.
    X[0, 0] = np.nan
    pipeline = make_pipeline(SimpleImputer(), RPEnsembleClassifier(n_blocks=20, random_state=0))
    search = GridSearchCV(pipeline, {"rpensembleclassifier__base": ["lda", "qda"]}).fit(X, y)
    assert search.best_params_ == {"rpensembleclassifier__base": "qda"}


@pytest.mark.parametrize("base", [*BASES, DecisionTreeClassifier(max_features=1)])
def test_pickle_and_seed_reproduce_the_votes(base):
    X, y = blobs(60)
    clf = RPEnsembleClassifier(base, n_blocks=4, block_size=2, random_state=0)
    votes = clf.fit(X, y).vote_matrix(X + 0.5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(clf)).vote_matrix(X + 0.5), votes)
    np.testing.assert_array_equal(clf.fit(X, y).vote_matrix(X + 0.5), votes)
    assert (clf.set_params(random_state=1).fit(X, y).vote_matrix(X + 0.5) != votes).any()


def test_a_base_that_needs_counts_gets_them_uncentred():
    y = np.arange(80) % 2
    X = np.random.default_rng(0).poisson(np.where((np.arange(6) + y[:, None]) % 2, 8, 2))
    clf = RPEnsembleClassifier(MultinomialNB(), projection="axis", n_blocks=3, block_size=2)
    assert clf.set_params(random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("names", [[1, 2], ["ill", "well"]])
@pytest.mark.parametrize("favoured", [0, 1])
def test_a_bases_class_weights_go_by_the_users_labels(names, favoured):
    X, y = blobs(60, gap=0)
    tree = DecisionTreeClassifier(min_samples_leaf=25, class_weight={names[favoured]: 1000})
    clf = RPEnsembleClassifier(make_pipeline(tree), n_blocks=3, block_size=1, random_state=0)
    assert (clf.fit(X, np.array(names)[y]).vote_matrix(X) == favoured).all()
