"""Panels: models that need only a few of the features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from rpdask._typing import Floats, Integers
from rpdask._validation import check_count
from rpdask.cells.reading import Cells
from rpdask.data.scaling import describe_columns
from rpdask.estimators.base import Estimator
from rpdask.evaluation.features import feature_importances
from rpdask.evaluation.fits import Predicted, Training, fit_with_groups, predict
from rpdask.evaluation.samples import Data, Samples, as_table, gather_samples, select_features
from rpdask.messages import Option, OptionError, counted
from rpdask.tables.preparation import Preparation
from rpdask.tables.table import Table

_FEATURES_PER_REFERENCE = 5
_MAX_PANELS = 50


class Panel(NamedTuple):
    """The positions of a panel's features, in increasing order, and the estimator for them."""

    columns: Integers
    references: Integers  # Those of the columns that are there to normalise the others.
    estimator: BaseEstimator


def check_sizes(sizes: int | ArrayLike, samples: Samples) -> list[int]:
    """Return the distinct sizes of panels in increasing order."""
    checked = sorted({check_count("panels", size) for size in np.ravel(sizes).tolist()})
    if len(checked) > _MAX_PANELS:
        raise OptionError("{panels} may list at most {most} sizes.", most=_MAX_PANELS)
    if checked and checked[-1] > len(samples.names):
        raise OptionError(
            "{panels} asks for {size:,} features, and the data have only {count}.",
            size=checked[-1],
            count=counted(len(samples.names), "feature"),
        )
    return checked


class FittedPanel(NamedTuple):
    """A model that needs only a panel of features.

    Attributes
    ----------
    model : estimator
        It is fitted to the panel's features alone, in their original order.
    features : list of str
        Their names.
    columns : ndarray of shape (n_features,)
        Their positions in X.
    references : list of str
        Those of them that are there only to normalise the others.
    importances : ndarray of shape (n_features_in_X,)
        The importances by which they were chosen.
    """

    model: BaseEstimator
    features: list[str]
    columns: Integers
    references: list[str]
    importances: Floats


def fit_panel(
    estimator: BaseEstimator,
    X: Data,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_features: int = 10,
) -> FittedPanel:
    """Fit a model, and then fit it again to only its most important features.

    This is what `evaluate` does in each fold for its `panels`, so that gives the panel's error. If
    the estimator normalises rows, the panel is normalised over its own features, a fifth of which
    are then steady, abundant references. New rows need only the panel's raw values.

    Parameters
    ----------
    estimator : classifier or regressor
        It is copied, and not fitted.
    X : {array-like, sparse matrix, DataFrame, Table} of shape (n_samples, n_features_in_X)
        The training rows.
    y : array-like of shape (n_samples,), default=None
        The classes or amounts. None takes a table's labels.
    groups : array-like of shape (n_samples,), default=None
        The subject of each row, where rows are replicates.
    n_features : int, default=10
        The size of the panel.

    Returns
    -------
    panel : FittedPanel
        The fitted `model`, and the names (`features`) and positions (`columns`) of what it needs.

    See Also
    --------
    evaluate : Estimate the error of panels of several sizes.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 60, random_state=0)
    >>> panel = rpdask.fit_panel(rpdask.RPEnsembleClassifier(n_blocks=20), X, y, n_features=8)
    >>> panel.model.predict(X[:, panel.columns]).shape
    (60,)
    """
    samples = gather_samples(estimator, X, y, groups)
    (size,) = check_sizes([n_features], samples)
    training = Training(estimator, samples)
    whole = fit_with_groups(clone(estimator), training.X, samples)
    importances, _ = feature_importances(whole, training)
    panel = choose_panel(training, importances, size)
    narrow = samples.select(panel.columns)
    rows = narrow.X
    if isinstance(X, Table):
        rows = select_features(X, narrow.names)
    elif isinstance(X, pd.DataFrame):
        rows = X.iloc[:, panel.columns]
    elif isinstance(X, Cells):
        rows = as_table(narrow)
    if isinstance(rows, Table) and not isinstance(estimator, Estimator):
        rows = Preparation.learn(rows).apply(rows)
    model = fit_with_groups(panel.estimator, rows, samples)
    references = samples.names[panel.references].tolist()
    return FittedPanel(model, narrow.names.tolist(), panel.columns, references, importances)


def choose_panel(training: Training, importances: Floats, size: int) -> Panel:
    """Take the most important features.

    A panel cannot see the rest of a row, so it normalises over its own features. That would erase
    markers that all rise together, so a fifth of such a panel are steady, abundant references.
    """
    kind = training.normalization.kind
    references = np.empty(0, np.int64)
    if kind is not None:
        if size < 2:
            raise OptionError(
                "One feature cannot be normalised by itself. Raise {panels}, or give {none}.",
                none=Option("normalize", None),
            )
        references = _references(training, max(size // _FEATURES_PER_REFERENCE, 1))
    ranked = np.argsort(-importances, kind="stable")
    markers = ranked[~np.isin(ranked, references)][: size - len(references)]
    estimator = clone(training.estimator)
    settings = estimator.get_params()
    if isinstance(estimator, Estimator):
        if "normalize" in settings:
            estimator.set_params(normalize=kind)  # So few features would not look like counts.
        if isinstance(settings.get("n_components"), int):
            estimator.set_params(n_components=min(settings["n_components"], size))
    return Panel(np.union1d(markers, references), references, estimator)


def try_panels(
    training: Training, held_out: Samples, importances: Floats, sizes: Sequence[int], seed: int
) -> dict[int, tuple[Integers, Predicted]]:
    """For each size, choose a panel, fit it, and give its columns and held-out predictions."""
    outcomes = {}
    for size in sizes:
        panel = choose_panel(training, importances, size)
        narrow = Training(panel.estimator, training.samples.select(panel.columns))
        X = narrow.prepare(held_out.select(panel.columns))
        outcomes[size] = panel.columns, predict(narrow.fit(seed), X, held_out.classes)
    return outcomes


def _references(training: Training, count: int) -> Integers:
    """Among the most abundant tenth of the features, find those that vary least."""
    columns = describe_columns(training.numbers)
    n_abundant = max(len(columns.means) // 10, count)
    # A constant is no measurement: it may be a ceiling, or a value that was filled in.
    levels = np.where(columns.deviations > 0, columns.means, -np.inf)
    abundant = np.argsort(-levels, kind="stable")[:n_abundant]
    steadiest = abundant[np.argsort(columns.deviations[abundant], kind="stable")[:count]]
    return np.unique(training.origins[steadiest])
