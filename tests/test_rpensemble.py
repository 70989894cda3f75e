import numpy as np
import pandas as pd
import pytest

from rpdask import RPEnsembleClassifier
from rpdask import rpensemble as rp

train, val, test = (rp.rp_model(2, n, 20, seed=n) for n in (60, 40, 200))


def test_the_r_workflow_is_the_estimator():
    out = rp.rp_parallel(train.x, train.y, XTest=test.x, d=3, B1=30, B2=5)
    alpha = rp.rp_alpha(out, train.y, np.mean(train.y == 1))
    labels = rp.rp_ensemble_class(out, n=60, n_test=200, p1=0.5, alpha=alpha)
    clf = RPEnsembleClassifier(n_components=3, n_blocks=30, block_size=5, random_state=1)
    clf.fit(train.x, train.y)
    np.testing.assert_array_equal(out - 1, np.vstack([clf.train_votes_, clf.vote_matrix(test.x)]))
    assert alpha == pytest.approx(1 + clf.alpha_)
    np.testing.assert_array_equal(labels, clf.predict(test.x))
    assert np.mean(labels != test.y) < 0.15


def test_sample_splitting_puts_validation_rows_first():
    out = rp.rp_parallel(
        *train, *val, test.x, 3, 20, 5, "knn", "Haar", "samplesplit", clustertype="Fork", cores=2
    )
    assert out.shape == (240, 20)
    alpha = rp.rp_alpha(out, val.y, 0.5)
    assert np.mean(rp.rp_ensemble_class(out, 60, 40, 200, 0.5, True, alpha) != test.y) < 0.15


def test_the_choosers_give_one_column():
    chosen = rp.rp_choose(*train, test.x, 2, base="QDA", estmethod="loo", seed=3)
    out = rp.rp_parallel(*train, None, None, test.x, 2, 1, 10, "QDA", "Haar", "loo", seed=3)
    np.testing.assert_array_equal(chosen, out[:, 0])
    assert rp.rp_choose_ss(*train, *val, test.x, 2).shape == (240,)
    assert (rp.rp_choose(*train, test.x, 2) != rp.rp_choose(*train, test.x, 2)).any()


@pytest.mark.parametrize("method", ["Haar", "axis", "Gaussian"])
def test_generated_projections(method):
    matrix = rp.rp_generate(2000, 3, method, 4, seed=0)
    assert matrix.shape == (2000, 12)
    for block in np.split(matrix, 4, axis=1):
        np.testing.assert_allclose(
            block.T @ block, np.eye(3), atol=0.15 if method == "Gaussian" else 1e-12
        )


def test_a_mean_vote_at_alpha_is_class_1():
    assert rp.rp_ensemble_class([[1, 2], [2, 2]], n=0, alpha=1.5).tolist() == [1, 2]


def test_arguments_as_r_users_write_them():
    plain = rp.rp_parallel(*train, None, None, test.x, 2, 9, 4, "knn", "Haar", "loo", (3, 5))
    k = np.arange(3.0, 6.0, 2.0)
    out = rp.rp_parallel(*train, None, None, test.x, 2.0, 9.0, 4.0, "knn", "Haar", "loo", k)
    np.testing.assert_array_equal(out, plain)
    labels = rp.rp_ensemble_class(out, n=60, alpha=1.5)
    fewer = rp.rp_ensemble_class(out, n=60.0, n_test=7, p1=0.5, splitsample=False, alpha=1.5)
    np.testing.assert_array_equal(fewer, labels[:7])
    split = rp.rp_ensemble_class(out, n=5, n_val=60, splitsample=True, alpha=1.5)
    np.testing.assert_array_equal(split, labels)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
def test_missing_votes_are_left_out(missing):
    votes = [[1, 1, missing], [2, 1, 1], [2, 1, missing], [2, missing, missing]]
    alpha = rp.rp_alpha(votes, [1, 1, 2, 2], 0.5)
    assert alpha == pytest.approx((4 / 3 + 3 / 2) / 2, abs=1e-5)
    assert rp.rp_ensemble_class(votes, n=0, alpha=alpha).tolist() == [1, 1, 2, 2]
    with pytest.raises(ValueError, match=r"Row 4 .* has no vote"):
        rp.rp_ensemble_class([*votes, [missing] * 3], n=2, alpha=alpha)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rp.rp_choose(train.x, train.y - 1, test.x, 2), "labels 1 and 2"),
        (lambda: rp.rp_choose(*train, test.x, 2, base="knn"), "its own neighbour"),
        (lambda: rp.rp_choose(*train, test.x, 2, projmethod="sparse"), "projmethod"),
        (lambda: rp.rp_choose(*train, test.x, 2, 5, "knn", 2.5, "Haar", "loo"), "whole number"),
        (lambda: rp.rp_parallel(*train, test.x, 2), "give them by name"),
        (lambda: rp.rp_parallel(*train, XTest=test.x, d=2, b1=5), "no argument b1"),
        (lambda: rp.rp_alpha(np.zeros((60, 3)), train.y, 0.5), "votes 1 and 2"),
        (lambda: rp.rp_ensemble_class(np.ones((9, 3)), 5, n_test=5, alpha=1.5), "has 9 rows"),
        (lambda: rp.rp_ensemble_class(np.ones((9, 3)), 5, alpha=0.5), "mean of votes"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
