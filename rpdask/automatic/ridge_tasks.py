"""Fit ridge members as Dask tasks: one for each member and fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.members import RidgeMember
from rpdask.automatic.ridge import Ridge, TrainingSet, fit_kernel, fit_linear
from rpdask.automatic.samples import Sample
from rpdask.automatic.weighting import weigh_features
from rpdask.data.folds import Fold
from rpdask.execution.batches import split
from rpdask.fitting.runner import Runner

_MAX_SHARED_GRAM_ROWS = 2500


class RidgeJob(NamedTuple):
    """One member to fit to one fold."""

    member: RidgeMember
    data: TrainingSet
    held_out: Integers


class RidgeResult(NamedTuple):
    """What a job yields for each of the member's settings."""

    ridges: list[Ridge]  # Empty if rows were held out, since then only their scores are wanted.
    scores: Floats  # (n_settings, n_held_out, n_targets)


def run_ridges(
    sample: Sample, members: Sequence[RidgeMember], folds: Sequence[Fold], runner: Runner
) -> list[list[RidgeResult]]:
    """Fit each member to each fold. The results are listed by member, and then by fold."""
    n_rows, n_features = sample.X.shape
    dtype = sample.target.dtype
    training_sets = {}
    for view in dict.fromkeys(member.view for member in members):
        rows = sample.viewed(view).rows
        # This matrix needs no labels, so all the folds and members share it.
        is_shared = n_rows <= _MAX_SHARED_GRAM_ROWS and len(folds) > 1
        gram = rows.weighted_gram(np.ones(n_features), dtype) if is_shared else None
        for i, fold in enumerate(folds):
            numbers = sample.numbers[fold.train]
            groups = None if sample.groups is None else sample.groups[numbers]
            targets = sample.target.matrix(numbers)
            training_sets[view, i] = TrainingSet(rows, fold.train, targets, groups, gram, dtype)
    jobs = [
        RidgeJob(member, training_sets[member.view, i], fold.held_out)
        for member in members
        for i, fold in enumerate(folds)
    ]
    if not jobs:
        return []
    seconds_each = 1e-3 + 3e-11 * n_rows * n_features * (min(n_rows, n_features) + 100)
    size = runner.executor.batch_size(len(jobs) * seconds_each, seconds_each)
    batches = split(len(jobs), runner.options.blocks_per_task or size)
    by_batch = runner.executor.map(ridge_blocks, jobs, batches, "ridge", runner.options.progress)
    results = [result for batch in by_batch for result in batch]
    return [results[start : start + len(folds)] for start in range(0, len(jobs), len(folds))]


def ridge_blocks(jobs: Sequence[RidgeJob], batch: range) -> list[RidgeResult]:
    """Do one task's jobs."""
    return [_fit(*jobs[i]) for i in batch]


def _fit(member: RidgeMember, data: TrainingSet, held_out: Integers) -> RidgeResult:
    weights = weigh_features(member.weighting, data)
    if member.has_kernel:
        fitted = fit_kernel(data, weights, member.settings, held_out)
        ridges = [ridge for ridge, _ in fitted]
        scores = np.array([scores for _, scores in fitted])
    else:
        ridges = fit_linear(data, weights, [setting.penalty for setting in member.settings])
        coefficients = np.vstack([ridge.coefficients for ridge in ridges])
        products = data.rows.combine_features(coefficients, coefficients.dtype)[:, held_out]
        intercepts = np.array([ridge.intercepts for ridge in ridges])
        scores = products.reshape(*intercepts.shape, -1).swapaxes(1, 2) + intercepts[:, None]
    return RidgeResult([] if held_out.size else ridges, scores)
