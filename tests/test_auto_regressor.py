"""The automatic regressor: its parts against plain oracles, and the whole on known signals."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse, stats
from sklearn.linear_model import Lasso, LassoCV, RidgeCV
from sklearn.model_selection import GroupKFold, cross_validate

from rpdask import AutoRPEnsembleRegressor, RPEnsembleRegressor, load, save
from rpdask.automatic import evidence
from rpdask.automatic.amounts import half_width
from rpdask.automatic.lasso import lasso_weights
from rpdask.automatic.ridge import TrainingSet
from rpdask.data.rows import DenseRows


def few_features(n_rows, n_features=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, :3] @ [2, -2, 1.5] + rng.normal(size=n_rows)


def fitted(X, y, groups=None, **options):
    return AutoRPEnsembleRegressor(random_state=0, **options).fit(X, y, groups)


@pytest.mark.parametrize("seed", range(3))
def test_the_likeliest_penalty_maximises_the_normal_likelihood(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 10))
    X -= X.mean(axis=0)
    X /= np.sqrt(X.var(axis=0).sum())
    y = X @ rng.normal(size=(10, 1)) + rng.normal(0, 0.2 * (seed + 1), (25, 1))
    y -= y.mean()
    contrasts = np.linalg.svd(np.ones((25, 1)))[0][:, 1:].T
    z = contrasts @ y[:, 0]

    def likelihood(penalty):
        shape = contrasts @ (X @ X.T + penalty * np.eye(25)) @ contrasts.T
        scale = z @ np.linalg.solve(shape, z) / len(z)
        return stats.multivariate_normal(cov=scale * shape).logpdf(z)

    expected = max(evidence._PENALTIES, key=likelihood)
    assert evidence.penalty_from_kernel(X @ X.T, y) == expected
    assert evidence.penalty_from_scatter(X.T @ X, X.T @ y, y) == expected


def test_lasso_weights_are_the_roots_of_a_lassos_coefficients():
    X, y = few_features(80)
    weights = lasso_weights(TrainingSet(DenseRows(X.T.copy()), np.arange(80), y[:, None]), 0.7)
    largest = abs((X - X.mean(axis=0)).T @ y).max() / 80
    lassos = [abs(Lasso(largest * 0.8**step).fit(X, y).coef_) for step in range(1, 15)]
    assert min(abs(lasso - weights**2).max() for lasso in lassos) < 0.02
    assert set(np.argsort(-weights)[:3]) == {0, 1, 2}


@pytest.mark.parametrize(("n_residuals", "level"), [(15, 0.9), (100, 0.9), (100, 0.5), (20, 0.99)])
def test_half_widths_cover_normal_errors(n_residuals, level):
    draws = np.random.default_rng(0).normal(size=(300, n_residuals))
    widths = np.array([half_width(residuals, n_residuals, level) for residuals in draws])
    assert (2 * stats.norm.cdf(widths) - 1).mean() == pytest.approx(level, abs=0.015)


def test_it_matches_the_lasso_on_few_features_and_finds_them():
    X, y = few_features(580)
    model = fitted(X[:80], y[:80])
    lasso = LassoCV(alphas=20, eps=0.02).fit(X[:80], y[:80])
    assert 1 - model.score(X[80:], y[80:]) < 1.1 * (1 - lasso.score(X[80:], y[80:]))
    assert set(np.argsort(-model.feature_importances_)[:3]) == {0, 1, 2}
    assert model.members_.weight.sum() == pytest.approx(1)
    assert "slope" not in set(model.members_.scaling)


def test_it_follows_a_curved_signal():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
    assert fitted(X[:150], y[:150]).score(X[150:], y[150:]) > 0.95


def test_a_faint_peak_under_a_large_baseline_is_resolved():
    rng = np.random.default_rng(0)
    heights = rng.normal(size=(300, 30)) * np.geomspace(1, 1e-3, 30)
    X = heights @ np.cos(np.outer(np.arange(30), np.linspace(0, np.pi, 150)))
    X += rng.normal(0, 1e-4, X.shape)
    y = heights[:, 20] / heights[:, 20].std() + rng.normal(0, 0.2, 300)
    model = fitted(X[:120], y[:120])
    ridge = RidgeCV(np.logspace(-8, 2, 30)).fit(X[:120], y[:120])
    assert "slope" in set(model.members_.scaling)
    assert 1 - model.score(X[120:], y[120:]) < 1.2 * (1 - ridge.score(X[120:], y[120:]))


def test_groups_keep_the_intervals_honest():
    X, y = few_features(560, 100)
    groups = np.arange(60).repeat(3)
    replicates = X[groups] + np.random.default_rng(1).normal(0, 0.05, (180, 100))

    def covered(model):
        lower, upper = model.predict_interval(X[60:]).T
        return np.mean((lower < y[60:]) & (y[60:] < upper))

    assert covered(fitted(replicates, y[groups], groups)) == pytest.approx(0.9, abs=0.07)
    assert covered(fitted(replicates, y[groups])) < 0.5


def test_groups_are_routed_to_the_fit():
    X, y = few_features(36, 5)
    groups = np.arange(36) // 3
    folds = GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = AutoRPEnsembleRegressor(random_state=0).set_fit_request(groups=True)
        run = cross_validate(
            model, X, y, cv=folds, params={"groups": groups}, return_estimator=True
        )
    train, _ = next(folds.split(X, y, groups))
    expected = fitted(X[train], y[train], groups[train])
    np.testing.assert_array_equal(run["estimator"][0].residuals_, expected.residuals_)


def test_storage_tasks_units_and_containers_leave_the_result_unchanged(tmp_path):
    X, y = few_features(40, 60)
    model = fitted(X, y, n_jobs=1)
    expected = model.predict_interval(X, 0.8)
    save(model, tmp_path / "model.rpd")
    for other in (
        load(tmp_path / "model.rpd"),
        pickle.loads(pickle.dumps(model)),
        fitted(X, y, n_jobs=2, blocks_per_task=1),
    ):
        np.testing.assert_array_equal(other.predict_interval(X, 0.8), expected)
    lazy = model.predict_interval(da.from_array(X, (15, 60)), 0.8)
    np.testing.assert_allclose(lazy.compute(), expected)
    from_sparse = fitted(sparse.csr_array(X), y).predict_interval(X, 0.8)
    np.testing.assert_allclose(from_sparse, expected, atol=1e-3)
    rescaled = fitted(1e-40 * X, 1e40 * y).predict_interval(1e-40 * X, 0.8)
    np.testing.assert_allclose(rescaled / 1e40, expected, atol=1e-3)


def test_constants_are_predicted_by_the_mean():
    X, y = few_features(20, 60)
    np.testing.assert_allclose(fitted(X, np.full(20, 7.0)).predict_interval(X), 7)
    np.testing.assert_allclose(fitted(np.ones_like(X), y).predict(X), y.mean(), rtol=1e-4)


@pytest.mark.parametrize("level", [0, 1, 90, "0.9"])
def test_a_level_must_be_a_share(level):
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        fitted(*few_features(10, 3), level=level)


def test_the_commands_fit_it_and_write_intervals(run, folder):
    X, y = few_features(40, 8)
    frame = pd.DataFrame(X).add_prefix("x")
    frame.assign(label=y).to_csv("data.csv", index=False)
    run("fit data.csv --regress --seed 0 -o model.rpd")
    model = load("model.rpd")
    for option, level, suffix in ("", 0.9, "90"), ("--level 0.975", 0.975, "97.5"):
        run(f"predict model.rpd data.csv -o out.csv {option}")
        written = pd.read_csv("out.csv")[[f"lower_{suffix}", f"upper_{suffix}"]]
        np.testing.assert_allclose(written, model.predict_interval(frame, level))
    for options in "--base linear", "--projection axis":
        run(f"fit data.csv --regress {options} --blocks 5 -o plain.rpd")
        assert isinstance(load("plain.rpd"), RPEnsembleRegressor)
