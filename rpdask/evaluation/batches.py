"""How far batches are confounded with the label, and the error on a batch that is left out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats.contingency import association
from sklearn.base import BaseEstimator

from rpdask._typing import Integers
from rpdask.data.folds import Fold, leave_one_out
from rpdask.data.scale_check import ScaleWarning
from rpdask.estimators.inputs import check_targets
from rpdask.evaluation.fits import Predicted, Training, predict
from rpdask.evaluation.intervals import Sampling
from rpdask.evaluation.samples import Samples
from rpdask.evaluation.scheduling import Scheduler
from rpdask.evaluation.scores import Scorer, Scores, main_statistics
from rpdask.evaluation.splitting import Splits
from rpdask.messages import OptionError

_MAX_BATCHES = 1000


@dataclass(frozen=True)
class BatchEffect:
    """What the batches do to a study.

    Attributes
    ----------
    name : str
        The name of the column of batches.
    confounding : float
        From 0, where the batch tells nothing of the label, to 1, where it tells all. It is
        Cramér's V for classes, and the correlation ratio for amounts.
    table : DataFrame
        For each batch, its number of samples, those of each class, and the error when it is left
        out. That is NaN if the other batches have too few classes to fit to.
    scores : dict
        The scores over all the batches that could be left out. Their intervals treat each batch
        as one observation.
    """

    name: str
    confounding: float
    table: pd.DataFrame
    scores: Scores


def check_batches(batch: ArrayLike, samples: Samples) -> "pd.Series[Any]":
    """Return one batch for each sample."""
    name = str(getattr(batch, "name", None) or "batch")
    batches = pd.Series(check_targets(batch, len(samples), "batch"), name=name)
    most = min(len(samples) - 1, _MAX_BATCHES)
    if not 2 <= batches.nunique() <= most:
        raise OptionError(
            "{batch} needs from 2 to {most:,} batches, and {name!r} has {count:,}.",
            most=most,
            name=name,
            count=batches.nunique(),
        )
    return batches


def assess_batches(
    estimator: BaseEstimator,
    samples: Samples,
    batches: "pd.Series[Any]",
    seed: int,
    scheduler: Scheduler,
) -> BatchEffect:
    """Measure the confounding, and predict each batch from the others."""
    numbers, names = pd.factorize(batches, sort=True)
    table = pd.DataFrame({"samples": np.bincount(numbers)}, pd.Index(names, name="batch"))
    if samples.is_regression:
        table["mean"] = np.bincount(numbers, samples.y) / table["samples"]
        confounding = table["mean"].to_numpy()[numbers].std() / samples.y.std()
    else:
        counts = pd.crosstab(numbers, samples.labels).to_numpy()
        table[[f"n_{name}" for name in samples.classes]] = counts
        confounding = association(counts)

    folds = leave_one_out(numbers, samples.group_numbers)
    folds = [fold for fold in folds if _can_fit(estimator, samples, fold.train)]
    error_name = "root_mean_squared_error" if samples.is_regression else "error"
    errors = np.full(len(names), np.nan)
    scores: Scores = {}
    if folds:
        splits, rows = _split_by_batch(samples, folds, seed)
        with warnings.catch_warnings():  # What another scale costs is being measured here.
            warnings.simplefilter("ignore", ScaleWarning)
            parts = splits.run(predict_fold, estimator, scheduler)
        for fold, part in zip(folds, parts, strict=True):
            as_one_repeat = Predicted(part.values[None], part.scores[None])
            statistics = main_statistics(samples.truth[fold.held_out], as_one_repeat)
            errors[numbers[fold.held_out[0]]] = statistics[error_name].estimate
        sampling = Sampling(pd.factorize(numbers[rows])[0], turnover=None)
        scorer = Scorer(samples, splits.scored, sampling)
        scores = scorer.main_scores(splits.pool_predictions(parts))
    table[error_name] = errors
    return BatchEffect(str(batches.name), float(confounding), table, scores)


def predict_fold(training: Training, held_out: Samples, seed: int) -> Predicted:
    """Fit the estimator, and predict the held-out rows."""
    return predict(training.fit(seed), training.prepare(held_out), held_out.classes)


def _split_by_batch(samples: Samples, folds: list[Fold], seed: int) -> tuple[Splits, Integers]:
    """Score only the rows that the folds hold out, and give those rows too."""
    rows = np.sort(np.concatenate([fold.held_out for fold in folds]))
    renumbered = [Fold(fold.train, np.searchsorted(rows, fold.held_out)) for fold in folds]
    return Splits(samples, samples.take(rows), [renumbered], seed), rows


def _can_fit(estimator: BaseEstimator, samples: Samples, train: Integers) -> bool:
    """Tell whether these rows have two of two classes, and any class that a setting names."""
    if samples.is_regression:
        return len(np.unique(samples.y[train])) > 2
    sizes = np.bincount(samples.labels[train], minlength=len(samples.classes))
    settings = [getattr(estimator, name, None) for name in ("priors", "costs")]
    names_classes = any(x is not None and not isinstance(x, str) for x in settings)
    return bool((sizes >= 2).sum() >= 2 and (sizes.all() or not names_classes))
