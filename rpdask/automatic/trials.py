"""Try the members by cross-validation. All that uses the labels happens inside each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.all_rows import try_discriminant
from rpdask.automatic.members import DISCRIMINANT, BlockMember, Member, RidgeMember
from rpdask.automatic.ridge_tasks import run_ridges
from rpdask.automatic.samples import NO_ROWS, Sample
from rpdask.automatic.targets import HeldOut
from rpdask.data.folds import Fold
from rpdask.ensemble import voting
from rpdask.ensemble.rounds import run_in_rounds
from rpdask.ensemble.search import Search
from rpdask.fitting.runner import Runner

# From this many held-out rows on, the first fold shows which members are worth the others.
_MIN_ROWS_TO_RACE = 500
_MAX_STANDARD_ERRORS_BEHIND = 3


@dataclass(frozen=True)
class Trial:
    """What a member did on the folds."""

    member: Member  # A ridge member has only its best setting left.
    predictions: Floats  # (n_held_out, n_targets), fold after fold
    stretch: float = 1.0  # By which a ridge's scores are best moved away from their mean.
    # The features that won a block member's last round but one.
    won: Integers = field(default_factory=NO_ROWS.copy)


@dataclass(frozen=True)
class _Scores:
    """A member's raw output on some folds."""

    values: Floats  # (n_settings, n_held_out, n_targets). Blocks have one setting.
    won: Integers


def try_members(
    sample: Sample, members: Sequence[Member], folds: Sequence[Fold], effort: float, runner: Runner
) -> tuple[list[Trial], list[Trial]]:
    """Return the trials that ran on all the folds, and those that ended after the first.

    `effort` multiplies the number of blocks that a block member fits in each fold.
    """
    n_held_out = sum(len(fold.held_out) for fold in folds)
    if n_held_out < _MIN_ROWS_TO_RACE or len(folds) < 2:
        scores = _score(sample, members, folds, 0, effort, runner)
        return [_conclude(sample, member, scores[member], folds) for member in members], []

    first_scores = _score(sample, members, folds[:1], 0, effort, runner)
    first_trials = [
        _conclude(sample, member, first_scores[member], folds[:1]) for member in members
    ]
    standings = sample.target.standings(collect(sample, first_trials, folds[:1]))
    goes_on = standings <= _MAX_STANDARD_ERRORS_BEHIND
    finalists = list(compress(members, goes_on))
    later_scores = _score(sample, finalists, folds[1:], 1, effort, runner)
    finished = []
    for member in finalists:
        first = first_scores[member]
        later = later_scores[member]
        values = np.concatenate([first.values, later.values], axis=1)
        won = np.concatenate([first.won, later.won])
        finished.append(_conclude(sample, member, _Scores(values, won), folds))
    return finished, list(compress(first_trials, ~goes_on))


def collect(sample: Sample, trials: Sequence[Trial], folds: Sequence[Fold]) -> HeldOut:
    """Put together the predictions of trials on the same folds."""
    rows = _held_out_rows(sample, folds)
    groups = None if sample.groups is None else sample.groups[rows]
    return HeldOut(rows, np.array([trial.predictions for trial in trials]), groups)


def _held_out_rows(sample: Sample, folds: Sequence[Fold]) -> Integers:
    return sample.numbers[np.concatenate([fold.held_out for fold in folds])]


def _conclude(sample: Sample, member: Member, scores: _Scores, folds: Sequence[Fold]) -> Trial:
    """Choose a ridge's setting: that with the least squared error once its scores are stretched."""
    if not isinstance(member, RidgeMember):
        return Trial(member, scores.values[0], won=scores.won)
    truth = sample.target.matrix(_held_out_rows(sample, folds))
    centered = scores.values - scores.values.mean(axis=1, keepdims=True)
    covariances = np.maximum((centered * truth).sum(axis=(1, 2)), 0)
    slopes = covariances / (np.square(centered).sum(axis=(1, 2)) + 1e-9)
    best = int((slopes * covariances).argmax())
    stretch = float(np.clip(slopes[best], *sample.target.stretch_range))
    center = sample.target.matrix(sample.numbers).mean(axis=0)
    predictions = sample.target.from_scores(center + stretch * (scores.values[best] - center))
    return Trial(replace(member, settings=(member.settings[best],)), predictions, stretch)


def _score(
    sample: Sample,
    members: Sequence[Member],
    folds: Sequence[Fold],
    first_fold: int,
    effort: float,
    runner: Runner,
) -> dict[Member, _Scores]:
    """Fit each member to each fold's training rows, and score the rest."""
    scores: dict[Member, _Scores] = {}
    for turn in sample.in_turns(members):
        ridges = [member for member in turn if isinstance(member, RidgeMember)]
        for member, results in zip(ridges, run_ridges(sample, ridges, folds, runner), strict=True):
            values = np.concatenate([result.scores for result in results], axis=1)
            scores[member] = _Scores(values, NO_ROWS)
        if DISCRIMINANT in turn:
            shares = [try_discriminant(sample, fold, runner.seed) for fold in folds]
            scores[DISCRIMINANT] = _Scores(np.concatenate(shares)[None], NO_ROWS)
        if voters := [member for member in turn if isinstance(member, BlockMember)]:
            numbered = dict(enumerate(folds, first_fold + 1))
            scores.update(_vote(sample, voters, numbered, effort, runner))
    return scores


def _vote(
    sample: Sample,
    members: Sequence[BlockMember],
    folds: dict[int, Fold],
    effort: float,
    runner: Runner,
) -> dict[Member, _Scores]:
    def job(key: tuple[BlockMember, int], round_: int) -> tuple[str, Search, int]:
        member, number = key
        name = f"{member.name}, fold {number}, round {round_ + 1}"
        n_blocks = max(round(member.trial_blocks * effort), 1)
        return name, sample.search(member, folds[number], runner.seed, name), n_blocks

    n_rounds = {(member, number): member.n_rounds for member in members for number in folds}
    last_rounds = run_in_rounds(n_rounds, job, runner.run)
    scores: dict[Member, _Scores] = {}
    for member in members:
        rounds = [last_rounds[member, number] for number in folds]
        votes = np.hstack([round_.blocks.votes for round_ in rounds])
        shares = voting.count_votes(votes, sample.labels.max() + 1) / len(votes)
        won = np.concatenate([round_.favoured.ravel() for round_ in rounds])
        scores[member] = _Scores(shares[None], won)
    return scores
