"""The logistic base, the regressor and the stand-alone discriminants."""

import numpy as np
import pytest
from samples import PROJECTIONS, blobs
from scipy import sparse, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from rpdask import DiscriminantAnalysis, RPEnsembleClassifier, RPEnsembleRegressor
from rpdask.kernels import least_squares, logistic
from rpdask.kernels.scoring import ClassBounds

RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(1150, 60))
AMOUNTS = WIDE @ RNG.normal(size=60) + 2 * RNG.normal(size=1150) + 100


def exact_logistic():
    return LogisticRegression(C=1e10, solver="newton-cg", tol=1e-8, max_iter=500)


def fit_logistic(X, y, leave_out=False):
    bounds = np.cumsum([0, *np.bincount(y)])
    tally, intercepts, slopes = logistic.assess(
        X.T.copy()[None, None], ClassBounds(bounds, bounds, leave_out)
    )
    return tally.votes[0, : len(y)], -intercepts[0], -slopes[0]


def sorted_blobs(*shape, **options):
    X, y = blobs(*shape, **options)
    return X[np.argsort(y)] * 2.0 ** np.arange(X.shape[1]) + 5, np.sort(y)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_coefficients_match_scikit_learn(n_classes):
    X, y = sorted_blobs(150, 3, n_classes)
    (votes, intercepts, slopes), theirs = fit_logistic(X, y), exact_logistic().fit(X, y)
    expected = np.c_[theirs.intercept_, theirs.coef_]
    expected = expected if n_classes == 2 else expected[1:] - expected[0]
    np.testing.assert_allclose(np.c_[intercepts, slopes][1:], expected, rtol=1e-4)
    np.testing.assert_array_equal(votes, theirs.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_approximate_leave_one_out_is_close_to_refitting(n_classes):
    X, y = sorted_blobs(120, 4, n_classes, gap=0.7)
    refitted = cross_val_predict(exact_logistic(), X, y, cv=LeaveOneOut())
    assert np.sum(fit_logistic(X, y)[0] != refitted) >= 3
    assert np.sum(fit_logistic(X, y, leave_out=True)[0] != refitted) <= 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_stays_finite_on_separable_rows(n_classes):
    X, y = sorted_blobs(60, 3, n_classes, gap=60)
    votes, intercepts, slopes = fit_logistic(X, y, leave_out=True)
    np.testing.assert_array_equal(votes, y)
    assert special.softmax(intercepts + X @ slopes.T, axis=1)[np.arange(60), y].min() > 0.999


def test_least_squares_leave_one_out_is_exact():
    X, y = WIDE[:37, :4] + 3, AMOUNTS[:37]
    errors, _, _ = least_squares.assess(X.T.copy()[None, None], y)
    refitted = cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut())
    assert errors.item() == pytest.approx(np.mean((refitted - y) ** 2), rel=1e-10)


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_with_every_dimension_the_regressor_is_least_squares(projection):
    X, y = WIDE[:50, :7] * 10.0 ** np.arange(-3, 4), AMOUNTS[:50]
    ours = RPEnsembleRegressor(n_components=7, n_blocks=5, projection=projection, random_state=0)
    scale = X.std(axis=0)
    theirs = LinearRegression().fit(X / scale, y)
    np.testing.assert_allclose(ours.fit(X, y).coef_ * scale, theirs.coef_, rtol=1e-7)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


@pytest.mark.parametrize("n_rows", [80, 150])
def test_the_stretch_undoes_the_shrinkage(n_rows):
    model = RPEnsembleRegressor(n_blocks=200, random_state=0)
    slopes = []
    for stretch in 1, "auto":
        predicted = (
            model.set_params(stretch=stretch)
            .fit(WIDE[:n_rows], AMOUNTS[:n_rows])
            .predict(WIDE[150:])
        )
        slopes.append(np.polyfit(predicted, AMOUNTS[150:], 1)[0])
    assert slopes[0] > 1.4
    assert abs(np.log(slopes[1])) < abs(np.log(slopes[0])) * 0.5


def test_the_stretch_does_not_leak():
    noise = np.random.default_rng(1).normal(size=1150)
    model = RPEnsembleRegressor(random_state=0).fit(WIDE[:80], noise[:80])
    assert model.score(WIDE[150:], noise[150:]) > -0.1


CHANGES = {
    "tiny": lambda X: X * 1e-8,
    "huge": lambda X: X * 1e8,
    "shifted": lambda X: X + 1e6,
    "constant": lambda X: np.c_[X, np.full(len(X), 0.1)],
    "collinear": lambda X: np.c_[X, X[:, 0], X[:, 1] - 2 * X[:, 2]],
    "sparse": sparse.csc_array,
    "float32": lambda X: np.asfortranarray(X, np.float32),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["linear", "quadratic", "regressor"])
def test_the_form_of_the_rows_changes_nothing(kind, change):
    def outputs(X):
        if kind == "regressor":
            whole = RPEnsembleRegressor(n_components=X.shape[1], n_blocks=3, random_state=0)
            return whole.fit(X, y).predict(X)
        return DiscriminantAnalysis(kind).fit(X, y).predict_proba(X)

    X, y = blobs(90, 4, 3)
    expected, found = outputs(X), outputs(CHANGES[change](X))
    if (kind, change) == ("quadratic", "collinear"):  # The ridge adds the same to every class.
        expected, found = expected.round(3), found.round(3)
    np.testing.assert_allclose(found, expected, atol=2e-3 if change == "collinear" else 1e-5)


@pytest.mark.parametrize("kind", ["linear", "quadratic"])
def test_costs_outliers_and_a_column_constant_in_one_class(kind):
    X, y = blobs(90, 4)
    X[:, 3] *= y
    costs = np.array([[0, 1], [9, 0]])
    model = DiscriminantAnalysis(kind, costs=costs).fit(X, np.array(["no", "yes"])[y])
    proba = model.predict_proba(X)
    np.testing.assert_allclose(model.expected_loss(X), proba @ costs)
    np.testing.assert_array_equal(model.predict(X) == "yes", proba[:, 1] > 0.1)
    assert np.isfinite(model.predict_proba([[1e300, -1e300, 0, 1]])).all()


def test_fishers_directions():
    X, y = blobs(200, 5, 3)
    model = DiscriminantAnalysis().fit(X, y)
    projected = model.transform(X)
    means = np.array([projected[y == g].mean(axis=0) for g in range(3)])
    within = projected - means[y]
    np.testing.assert_allclose(within.T @ within / 197, np.eye(2), atol=1e-10)
    between = means[y].var(axis=0)
    np.testing.assert_allclose(model.explained_variance_ratio_, between / between.sum())
    np.testing.assert_allclose(np.linalg.norm(model.directions_, axis=1), 1)


def test_a_row_that_cannot_be_spared_has_no_leave_one_out_posterior():
    X, y = blobs(30, 2)
    y[0] = 2
    assert (
        np.isnan(DiscriminantAnalysis().fit(X, y).loo_proba_).any(axis=1).tolist()
        == [True] + [False] * 29
    )


@pytest.mark.parametrize(
    ("kind", "shape", "message"),
    [
        ("linear", (20, 50_000), "Use RPEnsembleClassifier"),
        ("quadratic", (20, 9), "Class 1 has 8 rows"),
    ],
)
def test_too_many_features_point_to_what_works(kind, shape, message):
    with pytest.raises(ValueError, match=message):
        DiscriminantAnalysis(kind).fit(*blobs(*shape))


def test_the_logistic_base_with_a_split():
    (X, y), (X_val, y_val) = blobs(80, 3, 3), blobs(50, 3, 3, seed=1)
    clf = RPEnsembleClassifier("logistic", n_blocks=1, random_state=0).fit(X, y, X_val, y_val)
    expected = exact_logistic().fit(X, y).predict(X_val)
    np.testing.assert_array_equal(clf.train_votes_[:, 0], expected)
    np.testing.assert_array_equal(clf.vote_matrix(X_val)[:, 0], expected)


@pytest.mark.parametrize("kind", ["linear", "quadratic"])
@pytest.mark.parametrize(("n_features", "shift"), [(4, 0), (4, 1e9), (70, 0)])
def test_posteriors_against_normal_densities(kind, n_features, shift):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    rows = (rng.normal(size=(600, n_features)) + labels[:, None] / n_features + shift) - shift
    covariances = np.array([np.cov(rows[labels == g].T) for g in range(3)])
    if kind == "linear":
        covariances[:] = covariances.mean(axis=0)
    densities = [
        stats.multivariate_normal(rows[labels == g].mean(axis=0), covariances[g]).logpdf(rows)
        for g in range(3)
    ]
    model = DiscriminantAnalysis(kind).fit(rows + shift, labels)
    expected = special.softmax(densities, axis=0).T
    np.testing.assert_allclose(model.predict_proba(rows + shift), expected, atol=1e-10)
    assert np.isfinite(model.predict_proba(np.full((1, n_features), 1e308))).all()
