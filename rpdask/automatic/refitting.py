"""Fit the members that were kept to all the rows, or to samples where the rows are too many."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.members import BlockMember, Member, RidgeMember, Shape
from rpdask.automatic.model import RidgeBlocks
from rpdask.automatic.ridge import Ridge
from rpdask.automatic.ridge_tasks import run_ridges
from rpdask.automatic.samples import Sample
from rpdask.automatic.trials import Trial
from rpdask.automatic.views import ViewedRows
from rpdask.data.rows import Rows
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.importance import as_shares, importances
from rpdask.execution.batches import split
from rpdask.execution.memory import check_memory
from rpdask.fitting.runner import Runner
from rpdask.messages import Message

_MAX_SAMPLES = 10
_MAX_KERNEL_SAMPLES = 4  # Each sample's rows stay in the model, and slow its predictions.
_MIN_FEATURES_FOR_FLOAT16 = 5000  # Over this many, its rounding averages out of a distance.


class Allotment(NamedTuple):
    """A member's trial, and how many blocks it is to have."""

    trial: Trial
    n_blocks: int


class FittedPart(NamedTuple):
    """Some fitted blocks, in one view."""

    view: str
    blocks: Blocks | RidgeBlocks
    importances: Floats  # They add up to the number of blocks.


def refit(
    allotments: Sequence[Allotment],
    shape: Shape,
    draw_sample: Callable[[int], Sample],
    runner: Runner,
) -> list[FittedPart]:
    """Fit each member's blocks. `draw_sample(size)` takes that many rows into memory."""
    by_sample: dict[tuple[int, int], dict[Member, Allotment]] = defaultdict(dict)
    for trial, n_blocks in allotments:
        member = trial.member
        size = min(member.max_rows(shape), shape.n_rows)
        limit = _MAX_KERNEL_SAMPLES if member.base == "kernel" else _MAX_SAMPLES
        n_samples = min(ceil(shape.n_rows / size), limit)
        for number, blocks in enumerate(split(n_blocks, ceil(n_blocks / n_samples))):
            by_sample[size, number][member] = Allotment(trial, len(blocks))

    parts: list[FittedPart] = []
    for (size, number), allotted in by_sample.items():
        sample = draw_sample(size)
        for turn in sample.in_turns(list(allotted)):
            name = f"sample {number + 1} of {size} rows"
            parts += _fit_ridges(sample, [allotted[member] for member in turn], runner)
            parts += _fit_blocks(sample, [allotted[member] for member in turn], name, runner)
    return sorted(parts, key=lambda part: part.view)  # So that neighbours share a view's rows.


def _fit_blocks(
    sample: Sample, allotments: Sequence[Allotment], sample_name: str, runner: Runner
) -> Iterator[FittedPart]:
    jobs = {}
    members = []
    for trial, n_blocks in allotments:
        if isinstance(trial.member, BlockMember):
            name = f"{trial.member.name}, {sample_name}"
            search = sample.search(trial.member, sample.everything, runner.seed, name)
            jobs[name] = search.favouring(trial.won), n_blocks
            members.append(trial.member)
    if not jobs:
        return
    n_bytes = sum(search.bytes_per_block * n_blocks for search, n_blocks in jobs.values())
    check_memory(n_bytes, "The model", Message("Lower {n_blocks}."))
    for member, blocks in zip(members, runner.run(jobs).values(), strict=True):
        view = member.view
        viewed = sample.viewed(view)
        shares = importances(blocks, viewed.deviations)
        if member.n_rounds > 1:
            # Redrawing also multiplies the features that merely sat beside a good one, and those
            # differ from seed to seed. Squares keep the order, but leave them little.
            shares = as_shares(np.square(shares))
        # A worker returns a copy of the scaling, and the model should hold it only once.
        yield FittedPart(view, replace(blocks, scaling=viewed.scaling), len(blocks) * shares)


def _fit_ridges(
    sample: Sample, allotments: Sequence[Allotment], runner: Runner
) -> Iterator[FittedPart]:
    allotted = {
        allotment.trial.member: allotment
        for allotment in allotments
        if isinstance(allotment.trial.member, RidgeMember)
    }
    results = run_ridges(sample, list(allotted), [sample.everything], runner)
    center = sample.target.matrix(sample.numbers).mean(axis=0)
    by_view: dict[str, list[tuple[Ridge, int]]] = defaultdict(list)
    for (trial, n_blocks), (result,) in zip(allotted.values(), results, strict=True):
        ridge = result.ridges[0].stretched(trial.stretch, center)
        by_view[trial.member.view].append((ridge, n_blocks))

    for view, fitted in by_view.items():
        viewed = sample.viewed(view)
        ridges = [ridge for ridge, _ in fitted]
        is_used = np.zeros(viewed.rows.n_features, bool)
        for ridge in ridges:
            if ridge.precisions is not None:
                is_used |= ridge.precisions > 0
        features = np.flatnonzero(is_used)
        blocks = RidgeBlocks(
            scaling=viewed.scaling,
            ridges=ridges,
            n_blocks=np.array([n_blocks for _, n_blocks in fitted]),
            features=features,
            support=_support(viewed.rows, features, sample.target.dtype),
        )
        shares = [n_blocks * _ridge_importances(ridge, viewed) for ridge, n_blocks in fitted]
        yield FittedPart(view, blocks, np.sum(shares, axis=0))


def _support(rows: Rows, features: Integers, fitted_in: type[np.floating]) -> Floats:
    """Copy some features of the training rows, to be kept in the model."""
    may_round = fitted_in is np.float32 and len(features) >= _MIN_FEATURES_FOR_FLOAT16
    dtype = np.float16 if may_round else np.float32
    support = np.empty((len(features), rows.n_rows), dtype)
    for part in split(len(features), 1000):
        some = slice(part.start, part.stop)
        support[some] = rows.gather(features[some], np.float32)
    return support


def _ridge_importances(ridge: Ridge, viewed: ViewedRows) -> Floats:
    """Find each feature's share of the scores' variance, or of the kernel's distances."""
    variances = np.square(viewed.deviations * viewed.scaling.factor)
    if ridge.precisions is not None:
        return as_shares(variances * ridge.precisions)
    return as_shares(variances * np.square(ridge.coefficients, dtype=np.float64).sum(axis=0))
