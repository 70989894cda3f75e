"""Plan an evaluation's folds, run a task for each, and put their results back in row order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from rpdask._typing import Integers
from rpdask.data.folds import Fold, deal_folds
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.evaluation.fits import Predicted, Training
from rpdask.evaluation.intervals import Sampling
from rpdask.evaluation.samples import Samples
from rpdask.evaluation.scheduling import Scheduler
from rpdask.execution.batches import split
from rpdask.messages import OptionError, SmallClassError, counted, examples

Result = TypeVar("Result")
# Called with a fold's training rows, its held-out rows, and its seed.
FoldFunction = Callable[[Training, Samples, int], Result]


@dataclass(frozen=True)
class Splits:
    """Folds of `train`. Their held-out rows are in `scored`, which may be the same samples."""

    train: Samples
    scored: Samples
    repeats: list[list[Fold]]  # Each repeat holds every row of `scored` out once.
    seed: int

    @property
    def folds(self) -> list[Fold]:
        """All the folds, repeat after repeat."""
        return [fold for folds in self.repeats for fold in folds]

    @property
    def has_test_rows(self) -> bool:
        """Whether the scored rows are a separate set."""
        return self.scored is not self.train

    def run(
        self, function: FoldFunction[Result], estimator: BaseEstimator, scheduler: Scheduler
    ) -> list[Result]:
        """Call the function on each fold, in a task of its own."""
        batches = split(len(self.folds), 1)
        return scheduler.map(fold, (self, estimator, function), batches, "fold")

    def pool(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Arrange each fold's values for its held-out rows as (n_repeats, n_rows, ...)."""
        held_out = np.concatenate([fold.held_out for fold in self.folds])
        order = np.argsort(held_out, kind="stable").reshape(len(self.scored), -1).T
        return np.concatenate(parts)[order]

    def pool_predictions(self, parts: Sequence[Predicted]) -> Predicted:
        """Pool both parts of the folds' predictions."""
        return Predicted(self.pool([x.values for x in parts]), self.pool([x.scores for x in parts]))

    def fold_numbers(self) -> Integers:
        """Return each row's fold in each repeat, from zero, as (n_repeats, n_rows)."""
        numbered = (pair for folds in self.repeats for pair in enumerate(folds))
        return self.pool([np.full(len(fold.held_out), number) for number, fold in numbered])

    def sampling(self) -> Sampling:
        """Describe what makes the scores vary."""
        groups = self.scored.group_numbers
        return Sampling(
            groups=np.arange(len(self.scored)) if groups is None else groups,
            turnover=None if self.has_test_rows else _turnover(self.fold_numbers()),
        )

    def describe(self) -> str:
        """Say how the rows were split, in words that follow "scored by"."""
        if self.has_test_rows:
            return counted(len(self.scored), "test row")
        repeats = counted(len(self.repeats), "repeat")
        method = f"{len(self.repeats[0])}-fold cross-validation, {repeats}"
        if self.train.groups is None:
            return method
        return f"{method}, keeping each {self.train.groups.name!r} in one fold"


def fold(shared: tuple[Splits, BaseEstimator, FoldFunction[Result]], batch: range) -> Result:
    """Do one fold's work."""
    splits, estimator, function = shared
    train, held_out = splits.folds[batch.start]
    training = Training(estimator, splits.train.take(train))
    return function(training, splits.scored.take(held_out), derive_seed(splits.seed, batch.start))


def split_for_test(train: Samples, test: Samples, seed: int) -> Splits:
    """Plan one fit to all the training rows, scored on all the test rows."""
    return Splits(train, test, [[Fold(np.arange(len(train)), np.arange(len(test)))]], seed)


def split_into_folds(samples: Samples, n_folds: int, n_repeats: int, seed: int) -> Splits:
    """Plan repeated stratified cross-validation that keeps groups whole."""
    labels = samples.labels
    groups = samples.group_numbers
    unit = "row" if groups is None else "group"
    members = np.arange(len(samples)) if groups is None else groups
    check_can_fill(n_folds, int(members.max()) + 1, unit)
    class_sizes = pd.Series(members).groupby(labels).nunique().to_numpy()
    if (class_sizes < 2).any():
        raise SmallClassError(
            "Cross-validation needs 2 {unit}s a class, and these have 1: {classes}. Merge them "
            "with others, or leave them out.",
            unit=unit,
            classes=examples(samples.classes[class_sizes < 2].tolist(), 20),
        )
    repeats = [deal_repeat(labels, groups, n_folds, seed, repeat) for repeat in range(n_repeats)]
    for folds in repeats:
        if sum(len(fold.held_out) for fold in folds) < len(samples):
            raise OptionError("One fold holds every group of a class. Raise {n_folds}.")
    return Splits(samples, samples, repeats, seed)


def check_can_fill(n_folds: int, count: int, unit: str) -> None:
    """Refuse more folds than there are rows or groups."""
    if count < n_folds:
        raise OptionError(
            "{count} cannot fill {wanted} folds. Lower {n_folds}.",
            count=counted(count, unit),
            wanted=n_folds,
        )


def deal_repeat(
    labels: Integers, groups: Integers | None, n_folds: int, seed: int, repeat: int
) -> list[Fold]:
    """Deal the folds of one repeat."""
    rng = shuffler(derive_seed(seed, f"folds of repeat {repeat}"))
    return deal_folds(labels, rng, groups, n_folds)


def _turnover(fold_numbers: Integers) -> float:
    """Find the mean share of a row's training rows that the next repeat replaces."""
    n_rows = fold_numbers.shape[1]
    shares = []
    for before, after in pairwise(fold_numbers):
        _, pairs, n_in_both = np.unique(
            before * n_rows + after, return_inverse=True, return_counts=True
        )
        n_held_out = np.bincount(before)[before]
        shares.append(np.mean((n_held_out - n_in_both[pairs]) / (n_rows - n_held_out)))
    return float(np.mean(shares)) if shares else 0.0
