"""The search in the row space is the direct search, in distribution."""

import numpy as np
import pytest
from samples import blobs
from scipy import sparse, stats

from rpdask import RPEnsembleClassifier
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble import rowspace
from rpdask.ensemble.projections import draw_projections
from rpdask.kernels.draws import child_keys

CASES = [("lda", "gaussian"), ("qda", "gaussian"), ("knn", "gaussian"), ("knn", "haar")]


def centered(X):
    return scale_rows(X, Scaling(X.mean(axis=0), np.ones(X.shape[1])), np.arange(X.shape[0]))


@pytest.mark.parametrize(("base", "projection"), CASES)
def test_same_distribution_of_votes_on_new_rows(monkeypatch, base, projection):
    X, y = blobs(24, 60, gap=0.6)
    X_new, _ = blobs(60, 60, gap=0.6, seed=1)
    n_blocks = 6000

    def votes(most_rows, seed):
        monkeypatch.setattr(rowspace, "_MAX_ROWS", most_rows)
        clf = RPEnsembleClassifier(
            base, n_components=3, n_blocks=n_blocks, block_size=5, projection=projection
        ).set_params(random_state=seed)
        return clf.fit(X, y).vote_matrix(X_new), clf.block_errors_

    (lifted, lifted_errors), (direct, direct_errors) = votes(100, 1), votes(0, 2)
    assert not np.array_equal(lifted, votes(0, 1)[0]), "the row space was not used"
    error = np.sqrt((lifted.var(axis=1) + direct.var(axis=1)) / n_blocks)
    scores = (lifted.mean(axis=1) - direct.mean(axis=1)) / error
    assert np.abs(scores).max() < 4
    assert np.mean(scores**2) < 1.6
    assert stats.ttest_ind(lifted_errors, direct_errors).pvalue > 0.001


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["gaussian", "haar"])
def test_a_lifted_candidate_is_an_ordinary_projection(kind, form):
    X = blobs(8, 14)[0] + 3
    X[1] = X[0]
    rows = centered(form(X))
    space = rowspace.row_space(rows, kind, 3)
    drawing, lifting, others = child_keys(np.arange(3, dtype=np.uint64), range(5000))
    candidates = space.draw(drawing[:, None])
    lifted = space.lift(candidates[:, 0], lifting)

    np.testing.assert_allclose(lifted[:, None].apply(rows), candidates.apply(space.rows), atol=1e-5)
    lifted = lifted.weights
    if kind == "haar":
        np.testing.assert_allclose(lifted @ lifted.mT, np.tile(np.eye(3), (5000, 1, 1)), atol=1e-5)
    direct = draw_projections(kind, others, 3, 14).weights
    for x in X[2] - X.mean(axis=0), np.eye(14)[0]:
        for component in 0, 2:
            assert stats.ks_2samp(lifted[:, component] @ x, direct[:, component] @ x).pvalue > 0.001


def test_one_huge_feature_sends_the_search_back_to_the_features():
    X, _ = blobs(20, 100)
    assert isinstance(rowspace.cheapest_space(centered(X), "gaussian", 5), rowspace.RowSpace)
    X[:, 0] *= 1e6
    assert not isinstance(rowspace.cheapest_space(centered(X), "gaussian", 5), rowspace.RowSpace)
