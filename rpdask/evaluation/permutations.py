"""A p-value for a held-out score, from the same score on shuffled labels.

Each statistic here is one function of the labels, folds included. It is applied to the true labels
and to each shuffle alike, which is what makes the test exact.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

import rpdask
from rpdask._files import PathLike
from rpdask._typing import Floats
from rpdask.automatic.fit import MAX_TRIAL_ROWS
from rpdask.automatic.members import LINEAR, LOCAL, SMOOTH, RidgeMember, Shape
from rpdask.automatic.ridge import TrainingSet
from rpdask.automatic.ridge_tasks import RidgeJob, ridge_blocks
from rpdask.automatic.views import View, ViewedRows
from rpdask.data.folds import sample_rows, shuffle_labels
from rpdask.data.rows import Rows
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.estimators.automatic import AutomaticMixin
from rpdask.evaluation.fits import Predicted, Training, predict, seeded
from rpdask.evaluation.samples import Samples
from rpdask.evaluation.scheduling import Scheduler
from rpdask.evaluation.scores import main_statistics
from rpdask.evaluation.splitting import Splits, deal_repeat
from rpdask.execution.batches import split
from rpdask.execution.blas import one_blas_thread
from rpdask.execution.fingerprints import fingerprint
from rpdask.execution.journal import Journal, JournalFormat, open_journal

PERMUTATIONS_FORMAT = JournalFormat("permutation test", 1)
MAX_PERMUTATIONS = 1_000_000
_TIE = 1e-9  # Scores this close differ only by rounding.
_RUN_OPTIONS = ("n_jobs", "progress", "blocks_per_task")

_RIDGES = (
    RidgeMember(view="standard", weighting="equal", settings=LINEAR[1:3]),
    RidgeMember(view="standard", weighting="screened", settings=LINEAR[1:3]),
    RidgeMember(view="standard", weighting="equal", settings=SMOOTH[1:]),
)
_LOCAL_RIDGE = RidgeMember(view="standard", weighting="relief", settings=LOCAL[1:2])


@dataclass(frozen=True)
class PermutationTest:
    """The result of a permutation test.

    Attributes
    ----------
    p_value : float
        The share of all the labellings, the true one included, that score at least as well as it.
    statistic : str
        What was scored, in words.
    observed : float
        The statistic with the true labels.
    shuffled : ndarray of shape (n_permutations,)
        The statistic with each shuffle.
    is_of_model : bool
        Whether the statistic is the whole model's score, and not that of its ridge members.
    """

    p_value: float
    statistic: str
    observed: float
    shuffled: Floats
    is_of_model: bool


@dataclass(frozen=True)
class _Statistic(ABC):
    """A score that rises with the signal. `samples` holds the labels that are shuffled."""

    samples: Samples
    seed: int

    words: ClassVar[str]
    max_per_task: ClassVar[int]

    @abstractmethod
    def __call__(self, samples: Samples) -> float:
        """Compute the statistic, for the same rows with any labels."""


@dataclass(frozen=True)
class _Refitted(_Statistic):
    """With the true labels, this is the first repeat of the cross-validation."""

    estimator: BaseEstimator
    n_folds: int

    words = "the model's {score} in one repeat of cross-validation"
    max_per_task = 1

    def __call__(self, samples: Samples) -> float:
        folds = deal_repeat(samples.labels, samples.group_numbers, self.n_folds, self.seed, 0)
        parts = []
        for number, (train, held_out) in enumerate(folds):
            training = Training(self.estimator, samples.take(train))
            model = training.fit(derive_seed(self.seed, number))
            parts.append(predict(model, training.prepare(samples.take(held_out)), samples.classes))
        rows = np.concatenate([fold.held_out for fold in folds])
        return _score(
            samples.truth[rows], Predicted(*map(np.concatenate, zip(*parts, strict=True)))
        )


@dataclass(frozen=True)
class _BestRidge(_Statistic):
    """The scaled rows and their inner products need no labels, so all shuffles share them."""

    rows: Rows
    gram: Floats
    members: tuple[RidgeMember, ...]
    n_folds: int

    words = "the best {score} of the ensemble's ridge members in one repeat of cross-validation"
    max_per_task = 10

    def __call__(self, samples: Samples) -> float:
        targets = samples.targets
        groups = samples.group_numbers
        folds = deal_repeat(samples.labels, groups, self.n_folds, self.seed, 0)
        parts = []
        for train, held_out in folds:
            train_groups = None if groups is None else groups[train]
            data = TrainingSet(self.rows, train, targets[train], train_groups, self.gram)
            jobs = [RidgeJob(member, data, held_out) for member in self.members]
            parts.append(np.concatenate([x.scores for x in ridge_blocks(jobs, range(len(jobs)))]))
        truth = samples.truth[np.concatenate([fold.held_out for fold in folds])]
        by_ridge = np.concatenate(parts, axis=1)
        if samples.is_regression:
            return max(_score(truth, Predicted(x[:, 0], x[:, :0])) for x in by_ridge)
        return max(_score(truth, Predicted(x.argmax(axis=1), x)) for x in by_ridge)


@dataclass(frozen=True)
class _OnTestRows(_Statistic):
    """The model never saw the test rows' labels, so shuffling those needs no new fit."""

    predicted: Predicted

    words = "the model's {score} on the test rows"
    max_per_task = 1000

    def __call__(self, samples: Samples) -> float:
        return _score(samples.truth, self.predicted)


@contextmanager
def open_checkpoint(path: PathLike | None, seed: int) -> Iterator[tuple[Journal | None, int]]:
    """Yield the journal, if one is wanted, and the seed of the run that began it."""
    if path is None:
        yield None, seed
        return
    with open_journal(path, PERMUTATIONS_FORMAT, seed=seed) as journal:
        stored = journal.header.get("seed")
        yield journal, stored if isinstance(stored, int) and stored >= 0 else seed


def run_permutations(
    estimator: BaseEstimator,
    splits: Splits,
    predicted: Predicted,
    n_permutations: int,
    refit_all: bool,
    scheduler: Scheduler,
    journal: Journal | None,
) -> PermutationTest:
    """Score the true labels, which are labelling 0, and each shuffle that the journal lacks."""
    statistic = _choose_statistic(estimator, splits, predicted, refit_all)
    key = "" if journal is None else _key(estimator, splits, statistic)
    found: dict[int, float] = {}
    for record in journal.records() if journal else ():
        match record:
            case {"key": stored, "number": int(number), "score": float(score)} if stored == key:
                found[number] = score
    missing = [number for number in range(n_permutations + 1) if number not in found]

    def keep(batch: range, scores: list[float]) -> None:
        for place, score in zip(batch, scores, strict=True):
            found[missing[place]] = score
            if journal is not None:
                journal.add({"key": key, "number": missing[place], "score": score})

    if missing:
        batches = split(len(missing), statistic.max_per_task)
        scheduler.map(permutations, (statistic, missing), batches, "permutation", keep)
    scores = np.array([found[number] for number in range(n_permutations + 1)])
    score_name = "R squared" if splits.scored.is_regression else "AUC"
    return PermutationTest(
        p_value=float(np.mean(~(scores < scores[0] - _TIE))),
        statistic=statistic.words.format(score=score_name),
        observed=float(scores[0]),
        shuffled=scores[1:],
        is_of_model=not isinstance(statistic, _BestRidge),
    )


def permutations(shared: tuple[_Statistic, list[int]], batch: range) -> list[float]:
    """Compute the statistic for some of the numbered labellings."""
    statistic, numbers = shared
    samples = statistic.samples
    scores = []
    for number in numbers[batch.start : batch.stop]:
        y = samples.y
        if number > 0:
            rng = shuffler(derive_seed(statistic.seed, f"permutation {number}"))
            y = shuffle_labels(y, rng, samples.group_numbers)
        with one_blas_thread():
            scores.append(statistic(replace(samples, y=y)))
    return scores


def _choose_statistic(
    estimator: BaseEstimator, splits: Splits, predicted: Predicted, refit_all: bool
) -> _Statistic:
    if splits.has_test_rows:
        only_repeat = Predicted(predicted.values[0], predicted.scores[0])
        return _OnTestRows(_without_features(splits.scored), splits.seed, only_repeat)
    n_folds = len(splits.repeats[0])
    samples = splits.train
    if refit_all or not isinstance(estimator, AutomaticMixin) or estimator.bases is not None:
        return _Refitted(samples, splits.seed, estimator, n_folds)
    rng = shuffler(splits.seed)
    samples = samples.take(sample_rows(samples.labels, MAX_TRIAL_ROWS, rng, samples.group_numbers))
    X = Training(estimator, samples).numbers
    with one_blas_thread():
        rows = ViewedRows.of(X, View("standard"), np.float32).rows
        gram = rows.weighted_gram(np.ones(X.shape[1]))
    is_wide = Shape(len(samples), X.shape[1], len(samples.classes)).is_wide
    members = _RIDGES if is_wide or samples.is_regression else (*_RIDGES, _LOCAL_RIDGE)
    return _BestRidge(_without_features(samples), splits.seed, rows, gram, members, n_folds)


def _without_features(samples: Samples) -> Samples:
    """Keep only the labels and groups, so that no needless rows travel to the workers."""
    return replace(samples, X=np.empty((len(samples), 0)), names=samples.names[:0])


def _score(truth: NDArray[Any], predicted: Predicted) -> float:
    statistics = main_statistics(truth, Predicted(predicted.values[None], predicted.scores[None]))
    found = statistics.get("auc") or statistics.get("r_squared")
    return np.nan if found is None else found.estimate


def _key(estimator: BaseEstimator, splits: Splits, statistic: _Statistic) -> str:
    """Digest all that decides the scores."""
    model = seeded(estimator, 0)
    model.set_params(**{name: None for name in _RUN_OPTIONS if name in model.get_params()})
    return fingerprint(
        rpdask.__version__,
        sklearn.__version__,
        statistic.words,
        model,
        splits.train.fingerprint(),
        splits.scored.fingerprint() if splits.has_test_rows else len(splits.repeats[0]),
        splits.seed,
    )
