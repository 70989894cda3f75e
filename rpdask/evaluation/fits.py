"""Fit any estimator to training rows, and predict held-out ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.filling import fill, learn_fill_values
from rpdask.data.normalizing import Normalization, choose_normalization
from rpdask.data.sources import MemorySource
from rpdask.estimators.voter import Voter
from rpdask.evaluation.samples import Features, Samples, as_table
from rpdask.tables.preparation import Preparation
from rpdask.tables.table import Table


class Predicted(NamedTuple):
    """Predictions. When repeats are pooled, each array gains a first axis of repeats."""

    values: NDArray[Any]  # Amounts, or indices of classes, of shape (n_rows,).
    scores: Floats  # Of shape (n_rows, n_classes). A higher score makes a class more likely.


@dataclass(frozen=True)
class Training:
    """Training rows, and how to fill, encode and normalise any rows, as learnt from them alone."""

    estimator: BaseEstimator
    samples: Samples

    @cached_property
    def X(self) -> Features:
        """The training rows, as the estimator takes them."""
        return self._prepare(self.samples, None)

    @cached_property
    def numbers(self) -> Matrix:
        """The training rows as finite numbers, normalised as the estimator would."""
        return self.normalization.apply(self._finite(self.X))

    @cached_property
    def normalization(self) -> Normalization:
        """What the estimator does to each row."""
        wanted = getattr(self.estimator, "normalize", None)
        if not isinstance(wanted, str):
            return Normalization()
        return choose_normalization(wanted, MemorySource(self._finite(self.X)))

    @cached_property
    def origins(self) -> Integers:
        """For each column of `X`, the feature that it came from. Text gives several columns."""
        if self._preparation is None:
            return np.arange(len(self.samples.names))
        levels = self._preparation.levels
        encoded = [name for name in levels for _ in levels[name]]
        return pd.Index(self.samples.names).get_indexer(
            [*self._preparation.schema.numeric, *encoded]
        )

    def prepare(self, samples: Samples) -> Features:
        """Return any rows as the estimator takes them."""
        return self._prepare(
            samples, self.normalization.kind if isinstance(samples.X, Table) else None
        )

    def to_numbers(self, samples: Samples) -> Matrix:
        """Return any rows in the form of `numbers`."""
        return self.normalization.apply(self._finite(self.prepare(samples)))

    def fit(self, seed: int) -> BaseEstimator:
        """Fit a copy of the estimator, with this seed."""
        return fit_with_groups(seeded(self.estimator, seed), self.X, self.samples)

    @cached_property
    def _preparation(self) -> Preparation | None:
        return Preparation.learn(self.samples.X) if isinstance(self.samples.X, Table) else None

    def _prepare(self, samples: Samples, normalize: str | None) -> Features:
        if not isinstance(samples.X, Table) and self._preparation is None:
            return samples.X
        preparation = self._preparation or Preparation.learn(as_table(self.samples))
        return replace(preparation, normalize=normalize).apply(as_table(samples)).to_numpy()

    def _finite(self, X: Features) -> Matrix:
        """Tidy what only a user's pipeline can take: fill gaps, and count text as zeros."""
        values = _as_floats(X)
        if not isinstance(values, np.ndarray) or not np.isnan(values).any():
            return values
        return fill(values, np.nan_to_num(learn_fill_values(_as_floats(self.X))))


def _as_floats(X: Features) -> Matrix:
    if isinstance(X, sparse.csr_array) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return X
    frame = pd.DataFrame(X).infer_objects()
    is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    values = np.zeros(frame.shape)
    values[:, is_numeric] = frame.loc[:, is_numeric].to_numpy(np.float64, na_value=np.nan)
    return values


def seeded(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Copy an estimator, give all its parts a seed, and take away any checkpoint."""
    settings = {"random_state": seed % 2**32, "checkpoint": None}
    names = {name: name.rpartition("__")[2] for name in estimator.get_params()}
    changes = {name: settings[last] for name, last in names.items() if last in settings}
    return clone(estimator).set_params(**changes)


def fit_with_groups(model: BaseEstimator, X: Features | Table, samples: Samples) -> BaseEstimator:
    """Fit a model to these samples' labels, and tell it their groups if it can use them."""
    groups = samples.group_numbers
    argument = _groups_argument(model)
    if argument is None or groups is None or not groups.any():
        return model.fit(X, samples.y)
    return model.fit(X, samples.y, **{argument: groups})


def _groups_argument(estimator: BaseEstimator) -> str | None:
    """Name the argument of `fit` that keeps groups whole in the estimator's own folds."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        argument = _groups_argument(last)
        return argument and f"{step}__{argument}"
    return "groups" if has_fit_parameter(estimator, "groups") else None


def predict(model: BaseEstimator, X: Features, classes: NDArray[Any]) -> Predicted:
    """Predict rows. The scores are probabilities if the model has any, and else its margins."""
    if len(classes) == 0:
        return Predicted(np.ravel(model.predict(X)).astype(np.float64), np.empty((X.shape[0], 0)))
    if isinstance(model, Voter):
        predicted, scores = model.decide(model.vote_shares(X))
    else:
        predicted = np.ravel(model.predict(X))
        if hasattr(model, "predict_proba"):
            scores = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            margins = model.decision_function(X)
            scores = margins if margins.ndim == 2 else np.column_stack([-margins, margins])
        else:
            scores = predicted[:, None] == model.classes_
    # A class that the training rows lacked gets the lowest score.
    index = pd.Index(classes)
    all_scores = np.full((len(predicted), len(classes)), min(float(scores.min()), 0.0))
    all_scores[:, index.get_indexer(model.classes_)] = scores
    return Predicted(index.get_indexer(predicted), all_scores)
