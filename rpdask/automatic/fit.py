"""An automatic fit, from beginning to end.

1. Take a sample of the rows, and deal it into folds (`data/folds.py`).
2. Try each member on the folds (`members.py`, `trials.py`).
3. Weigh the members by their held-out predictions (`targets.py`, `blend.py`).
4. Share out the blocks by those weights, and fit them to all the rows (`refitting.py`).

The discriminant (`all_rows.py`) is fitted to all the rows however many they are. On single-cell
counts it is the only member, and there are no trials.

The result is a `Blend` (`model.py`).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.all_rows import fit_to_all_rows
from rpdask.automatic.blend import allot
from rpdask.automatic.members import DISCRIMINANT, BlockMember, Member, Shape
from rpdask.automatic.model import Blend
from rpdask.automatic.pruning import prune
from rpdask.automatic.refitting import Allotment, FittedPart, refit
from rpdask.automatic.samples import Sample
from rpdask.automatic.targets import HeldOut, Target
from rpdask.automatic.trials import Trial, collect, try_members
from rpdask.automatic.views import LevelRange, View
from rpdask.data.folds import Fold, deal_folds, find_originals, sample_rows
from rpdask.data.seeds import shuffler
from rpdask.data.sources import RowSource
from rpdask.ensemble.importance import as_shares
from rpdask.execution.blas import one_blas_thread
from rpdask.fitting.runner import Runner
from rpdask.messages import SmallClassError

DEFAULT_BLOCKS = 1000
MAX_TRIAL_ROWS = 2000
_ROWS_AT_FULL_EFFORT = 400  # More rows steady a trial as more blocks would.
_MAX_EFFORT = 100
# Trials within one cohort cannot see that the next has other levels or depths. So on wide data,
# the members that those do not move get this many times the weight that their trials earned.
_ROW_VIEW_FAVOUR = 2


class AutomaticFit(NamedTuple):
    """All that a fit yields."""

    blend: Blend
    importances: Floats
    held_out: HeldOut  # From the members that ran on all the folds.
    weights: Floats  # Of those members.
    table: dict[str, Any]  # The columns of the estimator's `members_`.


@one_blas_thread()
def fit_automatic(
    source: RowSource,
    target: Target,
    groups: Integers | None,
    members: Sequence[Member],
    n_blocks: int,
    runner: Runner,
    shape: Shape,
) -> AutomaticFit:
    """Try the members, weigh them, and fit `n_blocks` blocks in all."""
    if list(members) == [DISCRIMINANT]:
        return _fit_discriminant_alone(source, target, groups, n_blocks, runner)
    rng = shuffler(runner.seed)
    views: dict[str, View] = {}

    def take_sample(size: int) -> Sample:
        numbers = sample_rows(target.strata, size, rng, groups)
        return Sample(source.take(numbers), numbers, target, groups, views)

    sample = take_sample(MAX_TRIAL_ROWS)
    if groups is None:
        sample.groups = _group_copies(sample, shape.n_rows)
    sample_groups = None if sample.groups is None else sample.groups[sample.numbers]
    folds = deal_folds(sample.labels, rng, sample_groups)
    members = _feasible(members, sample, folds, shape)
    effort = n_blocks / DEFAULT_BLOCKS * min(_ROWS_AT_FULL_EFFORT / len(sample.numbers), 1) ** 0.5
    trials, stopped = try_members(sample, members, folds, min(effort, _MAX_EFFORT), runner)

    held_out = collect(sample, trials, folds)
    is_favoured = [shape.is_wide and trial.member.view == "row" for trial in trials]
    counts = allot(target.weigh(held_out, np.where(is_favoured, _ROW_VIEW_FAVOUR, 1)), n_blocks)

    def reuse_or_take_sample(size: int) -> Sample:
        if len(sample.numbers) == shape.n_rows <= size:
            return sample
        sample.forget_views()
        return take_sample(size)

    allotments = [Allotment(*pair) for pair in zip(trials, counts.tolist(), strict=True)]
    kept = [allotment for allotment in allotments if allotment.n_blocks]
    on_samples = [allotment for allotment in kept if allotment.trial.member != DISCRIMINANT]
    parts = refit(on_samples, shape, reuse_or_take_sample, runner)
    if n_left := n_blocks - sum(allotment.n_blocks for allotment in on_samples):
        whole = fit_to_all_rows(source, target.strata, groups, n_left, runner, alone=False)
        views[whole.view.name] = whole.view
        parts.append(FittedPart(whole.view.name, whole.blocks, n_left * whole.importances))
    view_names = [part.view for part in parts]
    blend = Blend(
        views=[views[name] for name in dict.fromkeys(view_names)],
        parts=[part.blocks for part in parts],
        view_names=view_names,
        level_range=LevelRange.learn(sample.X) if shape.is_wide else None,
    )

    errors = target.errors(held_out).tolist()
    if stopped:
        errors += target.errors(collect(sample, stopped, folds[:1])).tolist()
    table = _tabulate([*trials, *stopped], sample, shape)
    table["held_out_error"] = np.array(errors)
    all_counts = np.pad(counts, (0, len(stopped)))
    table["weight"] = all_counts / n_blocks
    table["n_blocks"] = all_counts
    importances = as_shares(np.sum([part.importances for part in parts], axis=0))
    return AutomaticFit(prune(blend), importances, held_out, counts / n_blocks, table)


def _fit_discriminant_alone(
    source: RowSource, target: Target, groups: Integers | None, n_blocks: int, runner: Runner
) -> AutomaticFit:
    fitted = fit_to_all_rows(source, target.strata, groups, n_blocks, runner, alone=True)
    row = _describe(DISCRIMINANT, fitted.view.n_outputs(source.shape[1]))
    row["held_out_error"] = target.errors(fitted.held_out).item()
    row["weight"] = 1.0
    row["n_blocks"] = n_blocks
    blend = Blend([fitted.view], [fitted.blocks], [fitted.view.name])
    table = {column: [value] for column, value in row.items()}
    return AutomaticFit(blend, fitted.importances, fitted.held_out, np.ones(1), table)


def _group_copies(sample: Sample, n_rows: int) -> Integers | None:
    """Put the copies of a row in one group, or trials would reward members that memorise rows."""
    originals = find_originals(sample.X)
    n_distinct = len(np.unique(originals))
    if not sample.labels.max() + 1 < n_distinct < len(originals):
        return None  # There are no copies, or nothing else is left to hold out.
    groups = np.arange(n_rows)
    groups[sample.numbers] = sample.numbers[originals]
    return groups


def _feasible(
    members: Sequence[Member], sample: Sample, folds: Sequence[Fold], shape: Shape
) -> list[Member]:
    """Keep the members that can be fitted to every fold, and if possible only the affordable."""
    if not folds:
        unit = "row" if sample.groups is None else "group"
        raise SmallClassError(
            "Every class has only 1 {unit} (n_samples={n}), so none can be held out. Bring more.",
            unit=unit,
            n=shape.n_rows,
        )
    possible = [
        member
        for member in members
        if not isinstance(member, BlockMember)
        or all(sample.n_components(member, fold) > 0 for fold in folds)
    ]
    if not possible:
        raise SmallClassError(
            "The classes are too small for {names} once a fifth is held out. Allow more {bases}, "
            "or bring more rows.",
            names=sorted({member.base for member in members}),
        )
    return [member for member in possible if member.suits(shape)] or possible


def _tabulate(trials: Sequence[Trial], sample: Sample, shape: Shape) -> dict[str, Any]:
    """Describe each member in a row of a table, which is returned as its columns."""
    rows = []
    for trial in trials:
        member = trial.member
        row = _describe(member, shape.n_features)
        if isinstance(member, BlockMember):
            row["n_components"] = sample.n_components(member, sample.everything)
            row["block_size"] = member.n_candidates(min(shape.n_rows, member.max_rows(shape)))
            row["n_rounds"] = member.n_rounds
        rows.append(row)
    return {column: [row[column] for row in rows] for column in rows[0]}


def _describe(member: Member, n_features: int) -> dict[str, Any]:
    """Begin a member's row of the table, as if it made one fit to all of `n_features`."""
    if isinstance(member, BlockMember):
        weighting = "redrawn" if member.n_rounds > 1 else "equal"
    else:
        weighting = member.weighting
    return {
        "base": member.base,
        "projection": member.projection,
        "scaling": member.view,
        "weighting": weighting,
        "n_components": n_features,
        "block_size": 1,
        "n_rounds": 1,
    }
