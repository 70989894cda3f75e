"""Which features a fitted model leans on, and how each goes with the labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from rpdask._typing import Floats, Matrix
from rpdask.data.scaling import describe_columns
from rpdask.ensemble.importance import as_shares
from rpdask.evaluation.fits import Training
from rpdask.evaluation.samples import Features, Samples

N_TOP = 50


def correlations(X: Matrix, targets: Floats) -> Floats:
    """Correlate each feature with each target, as (n_features, n_targets). Constants give zero."""
    covariances = X.T @ (targets - targets.mean(axis=0)) / len(targets)
    spreads = np.outer(describe_columns(X).deviations, targets.std(axis=0))
    return np.divide(covariances, spreads, out=np.zeros(spreads.shape), where=spreads > 0)


def feature_importances(model: BaseEstimator, training: Training) -> tuple[Floats, bool]:
    """Share an importance of 1 among the features, and tell whether the model itself gave it.

    A model with neither importances nor coefficients gets the features' squared correlations.
    """
    weights = _own_weights(model, training.X)
    is_own = weights is not None
    if weights is None:
        weights = np.square(correlations(training.numbers, training.samples.targets)).sum(axis=1)
    return as_shares(np.bincount(training.origins, weights, len(training.samples.names))), is_own


def _own_weights(model: BaseEstimator, X: Features) -> Floats | None:
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return _pipeline_weights(model, X)
    if hasattr(model, "feature_importances_"):
        return np.maximum(model.feature_importances_, 0)
    if hasattr(model, "coef_"):
        slopes = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        values = X.to_numpy(np.float64) if isinstance(X, pd.DataFrame) else X
        # A slope times its feature's deviation does not depend on the feature's unit.
        return np.square(np.atleast_2d(slopes) * describe_columns(values).deviations).sum(axis=0)
    return None


def _pipeline_weights(pipeline: Pipeline, X: Features) -> Floats | None:
    """Trace the last step's weights back, if the earlier steps only scale and select features."""
    if len(pipeline) == 1:
        return _own_weights(pipeline[0], X)
    names = getattr(pipeline, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
    try:
        kept = pd.Index(names).get_indexer(pipeline[:-1].get_feature_names_out(names))
    except AttributeError:  # A step does not name its outputs.
        return None
    if (kept < 0).any():
        return None
    weights = _own_weights(pipeline[-1], pipeline[:-1].transform(X))
    return None if weights is None else np.bincount(kept, weights, X.shape[1])


def feature_table(
    estimator: BaseEstimator, samples: Samples, importances: Sequence[Floats]
) -> pd.DataFrame:
    """Tabulate the features in their own order, from each fit's importances."""
    times_in_top = np.zeros(len(samples.names))
    for of_one_fit in importances:
        top = np.argsort(-of_one_fit, kind="stable")[:N_TOP]
        times_in_top[top[of_one_fit[top] > 0]] += 1
    columns = {
        "feature": samples.names,
        "importance": np.mean(importances, axis=0),
        "top_share": times_in_top / len(importances),
    }
    return pd.DataFrame(columns).join(_directions(Training(estimator, samples)))


def _directions(training: Training) -> pd.DataFrame:
    """Find where each feature is highest, over all rows. Text and constants have no direction."""
    samples = training.samples
    targets = samples.targets
    found = correlations(training.numbers, targets)
    if samples.is_regression:
        correlation = found[:, 0]
        higher_in = np.where(correlation > 0, "high", "low").astype(object)
        higher_in += f" {samples.label_name}"
    else:
        # A class's mean lies above the overall mean in proportion to this.
        highest = (found * targets.std(axis=0) / targets.mean(axis=0)).argmax(axis=1)
        correlation = found[np.arange(len(found)), highest]
        higher_in = samples.classes.astype(object)[highest]
    table = pd.DataFrame({"higher_in": higher_in, "correlation": correlation}, training.origins)
    return table[~table.index.duplicated(keep=False) & (correlation != 0)]
