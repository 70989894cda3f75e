"""Against the output of R's MASS and class, in fixtures/r_reference.csv."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rpdask import DiscriminantAnalysis, RPEnsembleClassifier

R = pd.read_csv(Path(__file__).parent / "fixtures/r_reference.csv")
X, y, NEW = R.filter(like="x.").to_numpy(), R["label"].to_numpy(), R["new"].to_numpy()


def one_rotated_block(base, estimate):
    clf = RPEnsembleClassifier(base, n_components=4, n_blocks=1, projection="haar", n_neighbors=5)
    clf.set_params(error_estimate=estimate, random_state=0).fit(X[~NEW], y[~NEW])
    return np.concatenate([clf.train_votes_, clf.vote_matrix(X[NEW])])[:, 0]


@pytest.mark.parametrize("base", ["lda", "qda"])
@pytest.mark.parametrize(("estimate", "columns"), [("training", "fit"), ("loo", "loo")])
def test_a_block_votes_as_mass_does(base, estimate, columns):
    expected = R.filter(like=f"{base}_plain_{columns}").to_numpy().argmax(axis=1)
    np.testing.assert_array_equal(one_rotated_block(base, estimate), expected)


def test_a_block_votes_as_knn_cv_does_apart_from_ties():
    untied = R["knn_share"] > 0.5
    assert untied.sum() > 55
    np.testing.assert_array_equal(one_rotated_block("knn", "loo")[untied] + 1, R["knn"][untied])


@pytest.mark.parametrize(("kind", "name"), [("linear", "lda"), ("quadratic", "qda")])
@pytest.mark.parametrize(("case", "priors"), [("plain", None), ("priors", [0.2, 0.3, 0.5])])
def test_posteriors_match_mass(kind, name, case, priors):
    model = DiscriminantAnalysis(kind, priors=priors).fit(X[~NEW], y[~NEW])
    np.testing.assert_allclose(
        model.predict_proba(X), R.filter(like=f"{name}_{case}_fit"), atol=1e-10
    )
    np.testing.assert_allclose(
        model.loo_proba_, R.filter(like=f"{name}_{case}_loo")[~NEW], atol=1e-10
    )


def test_fishers_projection_matches_mass_up_to_sign():
    ours = DiscriminantAnalysis().fit(X[~NEW], y[~NEW]).transform(X)
    theirs = R.filter(like="fisher").to_numpy()
    np.testing.assert_allclose(ours * np.sign(ours[0] * theirs[0]), theirs, atol=1e-9)
