"""Estimate a model's error on new rows. Everything that is learnt is learnt inside each fold."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import clone, is_regressor

from rpdask._typing import Floats, Integers
from rpdask.estimators.convergence import error_by_blocks
from rpdask.evaluation.scores import Score, amount_scores, class_scores
from rpdask.execution.batches import split
from rpdask.execution.executors import active_executor
from rpdask.jobs.fitting import fit_table
from rpdask.jobs.predicting import classify
from rpdask.messages import OptionError, counted, examples
from rpdask.tables.cells import respell
from rpdask.tables.table import Table

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Outcome:
    """What one fold's model made of its held-out rows. A regressor has only `predicted`."""

    predicted: Any
    proba: Floats | None = None
    shares: Floats | None = None
    alpha: float | None = None
    importances: "pd.Series[float] | None" = None
    convergence: pd.DataFrame | None = None


@dataclass(frozen=True)
class Evaluation:
    """The scores, and the outcomes behind them."""

    method: str
    classes: list[str]
    scores: dict[str, Score]
    truth: Any  # Of the held-out rows, fold after fold.
    outcomes: list[Outcome]

    def pooled(self, part: str) -> Any:
        """Join one part of all the outcomes, in the order of `truth`."""
        return np.concatenate([getattr(outcome, part) for outcome in self.outcomes])


@dataclass(frozen=True)
class _Folds:
    estimator: Any
    table: Table
    splits: list[tuple[Integers, Integers]]
    in_detail: bool


def cross_validate(
    estimator: Any, table: Table, n_folds: int | None, n_repeats: int, in_detail: bool = False
) -> Evaluation:
    """Run repeated stratified cross-validation, with a task for each fold, keeping groups whole.

    With no `n_folds`, there are five, or one for each group if the groups are fewer.
    """
    assert table.labels is not None
    y = table.labels.to_numpy()
    groups = np.arange(len(y)) if table.groups is None else pd.factorize(table.groups)[0]
    if n_folds is None:
        n_folds = max(min(DEFAULT_FOLDS, int(groups.max()) + 1), 2)
    seeds = np.random.RandomState(estimator.random_state).randint(2**31, size=n_repeats)
    splits = [x for seed in seeds for x in _split(estimator, table, groups, n_folds, seed)]
    executor = active_executor(estimator.n_jobs)
    shared = _Folds(estimator, table, splits, in_detail)
    outcomes = executor.map(fold, shared, split(len(splits), 1), "fold", estimator.progress)
    rows = np.concatenate([held_out for _, held_out in splits])
    back = np.argsort(rows, kind="stable").reshape(len(y), n_repeats).T
    method = f"{n_folds}-fold cross-validation, {counted(n_repeats, 'repeat')}"
    if table.groups is not None:
        method += f", keeping each {table.groups.name!r} in one fold"
    return _score(estimator, method, y, y, groups, outcomes, rows, back)


def score_on(estimator: Any, train: Table, test: Table, in_detail: bool = False) -> Evaluation:
    """Fit to one table, and score on another."""
    assert train.labels is not None
    assert test.labels is not None
    y, truth = train.labels.to_numpy(), test.labels
    if not is_regressor(estimator):
        truth = respell(truth, sorted(set(y)))
        if unknown := sorted(set(truth) - set(y)):
            raise ValueError(
                f"The test rows have classes that the model was not fitted to: {examples(unknown)}."
                " Delete those rows, or empty their labels."
            )
    outcome = _try(fit_table(estimator, train), test, truth.to_numpy(), in_detail)
    rows = np.arange(len(test))
    groups = rows if test.groups is None else pd.factorize(test.groups)[0]
    method = counted(len(test), "test row")
    return _score(estimator, method, y, truth.to_numpy(), groups, [outcome], rows, rows[None])


def fold(folds: _Folds, batch: range) -> Outcome:
    """Fit one fold, and predict its held-out rows."""
    train, held_out = (folds.table.take(rows) for rows in folds.splits[batch.start])
    assert held_out.labels is not None
    seed = (folds.estimator.random_state + batch.start) % 2**32
    model = fit_table(clone(folds.estimator).set_params(random_state=seed), train)
    return _try(model, held_out, held_out.labels.to_numpy(), folds.in_detail)


def _try(model: Any, test: Table, truth: Any, in_detail: bool) -> Outcome:
    X = model.preparation_.apply(test)
    if is_regressor(model):
        return Outcome(model.predict(X))
    if not in_detail:
        return Outcome(*classify(model, X))
    importances = pd.Series(model.feature_importances_, X.columns)
    return Outcome(*classify(model, X), model.alpha_, importances, error_by_blocks(model, X, truth))


def _split(
    estimator: Any, table: Table, groups: Integers, n_folds: int, seed: int
) -> list[tuple[Integers, Integers]]:
    assert table.labels is not None
    y, unit = table.labels.to_numpy(), "row" if table.groups is None else "group"
    n_groups = int(groups.max()) + 1
    if n_groups < n_folds:
        raise OptionError(
            "{count} cannot fill {wanted} folds. Lower {n_folds}.",
            count=counted(n_groups, unit),
            wanted=n_folds,
        )
    if is_regressor(estimator):
        kind = model_selection.GroupKFold(n_folds, shuffle=True, random_state=seed)
        return list(kind.split(y, y, groups))
    sizes = pd.Series(groups).groupby(y).nunique()
    if lone := sizes.index[sizes < 2].tolist():
        raise OptionError(
            "Cross-validation needs 2 {unit}s a class, and these have 1: {classes}. Merge them "
            "with others, or leave them out with {min_class_size}.",
            unit=unit,
            classes=examples(lone, 20),
        )
    if n_groups == n_folds:
        return list(model_selection.LeaveOneGroupOut().split(y, y, groups))
    stratified = (
        model_selection.StratifiedKFold
        if table.groups is None
        else model_selection.StratifiedGroupKFold
    )
    with warnings.catch_warnings(action="ignore"):  # A small class may be absent from some folds.
        splits = list(stratified(n_folds, shuffle=True, random_state=seed).split(y, y, groups))
    for train, _ in splits:
        if absent := sorted(set(y) - set(y[train])):
            raise OptionError(
                "One fold holds every {unit} of {classes}. Raise {n_folds}.",
                unit=unit,
                classes=examples(absent),
            )
    return [(train, held_out) for train, held_out in splits if len(held_out)]


def _score(
    estimator: Any,
    method: str,
    y_train: Any,
    truth: Any,
    groups: Integers,
    outcomes: list[Outcome],
    rows: Integers,
    back: Integers,
) -> Evaluation:
    """`rows` are those predicted, in turn, and `back` sorts them into (n_repeats, n_rows)."""
    result = Evaluation(method, [], {}, truth[rows], outcomes)
    predicted = result.pooled("predicted")[back]
    if is_regressor(estimator):
        result.scores.update(amount_scores(truth, predicted, groups, y_train.mean()))
        return result
    classes, counts = np.unique(y_train, return_counts=True)
    labels, predicted = np.searchsorted(classes, truth), np.searchsorted(classes, predicted)
    proba = result.pooled("proba")[back]
    result.classes.extend(classes)
    result.scores.update(class_scores(labels, predicted, proba, groups, int(counts.argmax())))
    return result


def score_table(scores: dict[str, Score]) -> list[tuple[str, ...]]:
    """Write the scores as rows of text, the first being the heading."""
    guess = "majority class" if "error" in scores else "the mean"
    rows: list[tuple[str, ...]] = [("", "estimate", "95% interval", guess)]
    for name, score in scores.items():
        style = {"error": ".1%", "balanced error": ".1%", "AUC": ".3f"}.get(name, ".4g")
        estimate, _, low, high, baseline = (format(value, style) for value in score)
        rows.append((name, estimate, f"{low} to {high}", baseline))
    return rows
