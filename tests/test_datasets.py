"""Each generator against its distribution, and against the Bayes risk that follows from it."""

import numpy as np
import pytest
from scipy import linalg, stats

from rpdask.datasets import make_paper_model, model_2_rotation

P, N = 100, 20_000


def shared(size, own=1):
    return (own * np.eye(size) + 1) / 2


def leading(*values):
    return np.pad(np.array(values, float), (0, P - len(values)))


def log_densities(model, X):
    normal, rotation = stats.multivariate_normal, model_2_rotation(P)
    if model == 1:
        centers = leading(2, 2), leading(2, -2)
        return [
            np.logaddexp(normal(x).logpdf(X), normal(-x).logpdf(X)) - np.log(2) for x in centers
        ]
    if model == 2:
        spreads = (linalg.block_diag(shared(3, own), shared(P - 3)) for own in (1, 3))
        return [
            normal(*pair).logpdf(X @ rotation)
            for pair in zip((leading(), leading(3, 3, 3)), spreads, strict=True)
        ]
    if model == 3:
        return [stats.laplace.logpdf(X).sum(axis=1), normal(leading(*[0.1] * 50)).logpdf(X)]
    second = stats.multivariate_t(leading(*[1] * 10), linalg.block_diag(shared(10), np.eye(90)), 2)
    return [stats.multivariate_t(leading(), df=1).logpdf(X), second.logpdf(X)]


def reference_sample(model, label, rng):
    if model == 1:
        signs = rng.choice([-1, 1], (N, 1))
        return rng.normal(size=(N, P)) + signs * leading(2, 2 if label == 1 else -2)
    if model == 2:
        spread = linalg.block_diag(shared(3, 2 * label - 1), shared(P - 3))
        return (
            rng.multivariate_normal(leading(3, 3, 3) * (label - 1), spread, N)
            @ model_2_rotation(P).T
        )
    if model == 3:
        return (
            rng.laplace(size=(N, P))
            if label == 1
            else rng.normal(leading(*[0.1] * 50), size=(N, P))
        )
    scale = np.eye(P) if label == 1 else linalg.block_diag(shared(10), np.eye(90))
    return stats.multivariate_t(leading(*[label - 1] * 10), scale, label).rvs(N, rng)


@pytest.mark.parametrize(("model", "risk"), [(1, 0.0445), (2, 0.0406), (3, 0.0103), (4, 0.1264)])
def test_distribution_and_bayes_risk(model, risk):
    X, y = make_paper_model(model, N, random_state=0)
    densities, rng = log_densities(model, X), np.random.default_rng(0)
    assert np.mean(np.argmax(densities, axis=0) + 1 != y) == pytest.approx(
        risk, abs=4 * np.sqrt(risk / N)
    )
    for label in 1, 2:
        ours, theirs = X[y == label], reference_sample(model, label, rng)
        assert (
            stats.ks_2samp(
                densities[label - 1][y == label], log_densities(model, theirs)[label - 1]
            ).pvalue
            > 1e-3
        )
        for direction in leading(1), leading(1, 1), np.ones(P):
            assert stats.ks_2samp(ours @ direction, theirs @ direction).pvalue > 1e-3


def test_prior_and_the_wide_model_1():
    X, y = make_paper_model(1, 3000, 1000, prior=0.2, random_state=0)
    assert np.mean(y == 1) == pytest.approx(0.2, abs=0.03)
    assert X[:, 2:].std() == pytest.approx(0.25, rel=0.01)


def test_the_rotation_is_one():
    np.testing.assert_allclose(model_2_rotation(7) @ model_2_rotation(7).T, np.eye(7), atol=1e-12)
