"""The usual methods for wide data, which `compare` fits to the same folds as the model."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn import ensemble, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import enet_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rpdask._typing import Floats, Matrix
from rpdask.data.folds import deal_folds
from rpdask.data.seeds import shuffler
from rpdask.evaluation.features import correlations
from rpdask.evaluation.fits import Predicted, predict
from rpdask.evaluation.samples import Samples

N_TREES = 200
N_SCREENED = 1000
N_TUNING_FOLDS = 3
_MAX_LIBSVM_ROWS = 1000
_L1_RATIO = 0.5
_PENALTIES = np.geomspace(1, 0.01, 12)  # For a standardised target. The first keeps few features.


def predict_with_peers(train: Samples, X: Matrix, X_new: Matrix, seed: int) -> dict[str, Predicted]:
    """Fit each method to `X`, the features of `train`, and predict `X_new`."""
    if sparse.issparse(X):
        X = _with_small_indices(X)
        X_new = _with_small_indices(X_new)
    return {name: method(train, X, X_new, seed % 2**32) for name, method in PEERS.items()}


def _with_small_indices(X: Matrix) -> Matrix:
    """Return a sparse matrix the 32-bit indices that scikit-learn's trees and SVMs require."""
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), shape=X.shape)


def _elastic_net(train: Samples, X: Matrix, X_new: Matrix, seed: int) -> Predicted:
    """Regress the amounts, or each class's indicator, with the penalty that inner folds choose."""
    is_binary = len(train.classes) == 2
    targets = train.targets[:, 1:] if is_binary else train.targets
    losses = np.zeros(len(_PENALTIES))
    for inner in deal_folds(train.labels, shuffler(seed), train.group_numbers, N_TUNING_FOLDS):
        paths = _paths(X[inner.train], targets[inner.train], X[inner.held_out], _PENALTIES)
        losses += np.square(paths - targets[inner.held_out]).sum(axis=(1, 2))
    fitted = _paths(X, targets, X_new, _PENALTIES[: losses.argmin() + 1])[-1]
    if train.is_regression:
        return Predicted(fitted[:, 0], fitted[:, :0])
    scores = np.hstack([1 - fitted, fitted]) if is_binary else fitted
    return Predicted(scores.argmax(axis=1), scores)


def _paths(X: Matrix, targets: Floats, X_new: Matrix, penalties: Floats) -> Floats:
    """Predict the new rows under each penalty, as (n_penalties, n_new_rows, n_targets)."""
    paths = np.empty((len(penalties), X_new.shape[0], targets.shape[1]))
    strengths = np.abs(correlations(X, targets))
    for g, target in enumerate(targets.T):
        screened = np.argsort(-strengths[:, g], kind="stable")[:N_SCREENED]
        scaler = StandardScaler()
        scaled = scaler.fit_transform(_dense(X[:, screened]))
        unit = target.std() or 1.0
        standardized = (target - target.mean()) / unit
        _, slopes, _ = enet_path(
            scaled, standardized, l1_ratio=_L1_RATIO, alphas=penalties, tol=1e-3
        )
        fitted = scaler.transform(_dense(X_new[:, screened])) @ slopes
        paths[:, :, g] = target.mean() + unit * fitted.T
    return paths


def _dense(X: Matrix) -> Floats:
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


def _random_forest(train: Samples, X: Matrix, X_new: Matrix, seed: int) -> Predicted:
    if train.is_regression:
        # scikit-learn would try every feature at every split, which takes minutes on wide rows.
        n_tried = max(min(X.shape[1] // 3, N_SCREENED // 2), 1)
        forest = ensemble.RandomForestRegressor(N_TREES, max_features=n_tried, random_state=seed)
    else:
        forest = ensemble.RandomForestClassifier(N_TREES, random_state=seed)
    return predict(forest.fit(X, train.y), X_new, train.classes)


def _linear_svm(train: Samples, X: Matrix, X_new: Matrix, seed: int) -> Predicted:
    # liblinear penalises the intercept, and so loses it on wide rows. libsvm is slow on many rows.
    is_wide = X.shape[0] <= min(X.shape[1], _MAX_LIBSVM_ROWS)
    if train.is_regression:
        regressor = svm.SVR(kernel="linear") if is_wide else svm.LinearSVR(random_state=seed)
        machine = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    else:
        machine = svm.SVC(kernel="linear") if is_wide else svm.LinearSVC(random_state=seed)
    model = make_pipeline(StandardScaler(with_mean=not sparse.issparse(X)), machine)
    return predict(model.fit(X, train.y), X_new, train.classes)


PEERS: dict[str, Callable[[Samples, Matrix, Matrix, int], Predicted]] = {
    "elastic net": _elastic_net,
    "random forest": _random_forest,
    "linear SVM": _linear_svm,
}
