"""Fit LDA, QDA and least-squares blocks to rows that are never gathered.

A group of blocks takes two passes: one adds up its candidates' moments, and one their errors. The
candidates are those that a search in memory draws, so the same ones win.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers, Keys
from rpdask.data.folds import sample_rows
from rpdask.data.rows import DenseRows
from rpdask.data.seeds import shuffler
from rpdask.data.sources import ChunkedSource
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.learners import Learner
from rpdask.ensemble.learners.chunked import (
    ChunkedDiscriminant,
    ChunkedLearner,
    ChunkedLeastSquares,
)
from rpdask.ensemble.learners.discriminant import Linear, Quadratic
from rpdask.ensemble.learners.regression import LeastSquares
from rpdask.ensemble.projections import concatenate
from rpdask.ensemble.search import Search, block_keys, narrowed
from rpdask.ensemble.space import Space
from rpdask.execution.batches import split
from rpdask.execution.executors import inside_task
from rpdask.execution.memory import check_memory
from rpdask.execution.progress import progress_bar
from rpdask.fitting import chunk_tasks
from rpdask.fitting.chunk_tasks import Candidates
from rpdask.fitting.planning import EnsembleSettings, Plan
from rpdask.fitting.runner import Runner
from rpdask.kernels.chunked import Moments
from rpdask.kernels.draws import child_keys
from rpdask.kernels.scoring import ClassBounds
from rpdask.messages import Message

MAX_VOTED_ROWS = 100_000  # Of more rows, a sample this large keeps its votes and sets alpha.
_BYTES_PER_GROUP = 2**24  # Of the moments that one task sends.
_SECONDS_PER_GROUP = 120  # So that a checkpoint loses little.
_WEIGHTS_AT_ONCE = 2**22


class Targeted(NamedTuple):
    """Rows that are read in chunks, with the class index or the number to predict for each."""

    source: ChunkedSource
    targets: NDArray[Any]

    def subset(self, rows: Integers) -> "Targeted":
        """Keep the rows with these increasing numbers."""
        return Targeted(self.source.subset(rows), self.targets[rows])


@dataclass(frozen=True, kw_only=True)
class ChunkedSearch(Search):
    """A search whose space has no rows. `positions` numbers the scored rows that keep votes."""

    train: Targeted
    scored: Targeted

    @property
    def chunked_learner(self) -> ChunkedLearner:
        """The learner's steps for one chunk."""
        bounds, _, leave_out = self.layout
        if isinstance(self.learner, Linear | Quadratic):
            return ChunkedDiscriminant(bounds, self.learner.quadratic, leave_out, self.learner.kept)
        return ChunkedLeastSquares(int(bounds[-1]))

    @property
    def seconds_per_block(self) -> float:
        """A guess, good to a factor of a few."""
        source = self.train.source
        n_rows, d, _ = self._sizes
        n_picked = self.space.n_picked
        n_products = source.n_stored if n_picked is None else n_picked * n_rows
        projecting = d * n_products * (1e-9 if source.is_sparse else 1e-10)
        return self.block_size * (
            projecting + 2 * n_rows * self.learner.seconds_per_row(*self._sizes)
        )

    @property
    def moment_bytes_per_block(self) -> int:
        """The size of the moments of one block's candidates."""
        _, d, n_classes = self._sizes
        n_scatters = n_classes if isinstance(self.learner, Quadratic) else 1
        return 8 * self.block_size * (d + 1) * (n_classes + n_scatters * (d + 1))


def adds_up_over_chunks(learner: type[Learner]) -> bool:
    """Tell whether a learner can be fitted without gathering its rows."""
    return learner in (Linear, Quadratic, LeastSquares)


def plan_chunked_search(
    settings: EnsembleSettings, train: Targeted, validation: Targeted | None = None
) -> Plan:
    """Learn the scaling in one pass. The search still lacks its seed."""
    statistics = train.source.column_statistics()
    scored = validation or train
    if isinstance(settings.learner, LeastSquares):
        layout = one_class_layout(len(train.targets))
        voted = np.empty(0, np.int64)
    else:
        bounds = [np.cumsum([0, *np.bincount(rows.targets)]) for rows in (train, scored)]
        layout = ClassBounds(bounds[0], bounds[1], settings.error_estimate == "loo")
        voted = sample_rows(scored.targets, MAX_VOTED_ROWS, shuffler(0))
    no_rows = DenseRows(np.empty((train.source.n_features, 0)))
    search = ChunkedSearch(
        space=Space(no_rows, settings.projection, settings.n_components),
        layout=layout,
        learner=settings.learner,
        block_size=settings.block_size,
        seed=0,
        scaling=settings.scaling(statistics),
        positions=voted,
        train=train,
        scored=scored,
    )
    model_bytes = settings.n_blocks * search.bytes_per_block
    check_memory(model_bytes, "The model", Message("Lower {n_blocks} or {n_components}."))
    block_bytes = 8 * search.moment_bytes_per_block
    check_memory(block_bytes, "One block", Message("Lower {block_size} or {n_components}."))
    return Plan(search, statistics)


def one_class_layout(n_rows: int) -> ClassBounds:
    """Lay out the rows of a regression."""
    return ClassBounds(np.array([0, n_rows]), np.array([0, n_rows]), leave_out=True)


class ChunkedRunner(Runner):
    """Fits the blocks of chunked searches, by passes over their rows."""

    def run(self, jobs: dict[str, tuple[Search, int]]) -> dict[str, Blocks]:
        fitted = {}
        for name, (search, n_blocks) in jobs.items():
            assert isinstance(search, ChunkedSearch)
            drawing_keys, _, _ = block_keys(search.seed, range(n_blocks))
            winners = self._find_winners(name, search, drawing_keys)
            fitted[name] = _fit_winners(search, drawing_keys, winners)
        return fitted

    def _find_winners(self, name: str, search: ChunkedSearch, drawing_keys: Keys) -> Integers:
        n_blocks = len(drawing_keys)
        if search.block_size == 1:
            return np.zeros(n_blocks, np.int64)
        known = {}
        if self.checkpoint is not None:
            key = self.checkpoint.key(search)
            known = self.checkpoint.winners(search, key, name)
        winners = np.array([known.get(block, -1) for block in range(n_blocks)])
        in_time = int(_SECONDS_PER_GROUP * self.executor.n_workers / search.seconds_per_block)
        in_memory = _BYTES_PER_GROUP // search.moment_bytes_per_block
        groups = split(n_blocks, self.options.blocks_per_task or min(in_time, in_memory))
        # One group shows the progress of its passes, and more show their own.
        counts_blocks = len(groups) > 1 and not inside_task()
        progress = self.options.progress if counts_blocks else False
        if counts_blocks:
            search = replace(search, train=_quiet(search.train), scored=_quiet(search.scored))
        with progress_bar(int((winners < 0).sum()), "block", progress) as advance:
            for group in groups:
                pending = group.start + np.flatnonzero(winners[group.start : group.stop] < 0)
                if not pending.size:
                    continue
                keys = child_keys(drawing_keys[pending], range(search.block_size))
                _, errors = _fit_and_score(search, keys)
                winners[pending] = errors.reshape(keys.shape).argmin(axis=1)
                if self.checkpoint is not None:
                    self.checkpoint.add(key, group.start, winners[group.start : group.stop])
                advance(len(pending))
        return winners


def _quiet(rows: Targeted) -> Targeted:
    return rows._replace(source=rows.source.running(rows.source.stored.n_jobs, False))


def _fit_and_score(search: ChunkedSearch, keys: Keys) -> tuple[Candidates, Floats]:
    """Fit the candidates with these keys, and find each one's mean error."""
    train, scored = search.train, search.scored
    candidates = Candidates(search.space, search.scaling, search.chunked_learner, keys)
    moments = train.source.chunks().add_up(
        chunk_tasks.moments_of_chunk, candidates, train.targets, chunk_tasks.add_moments
    )
    candidates = replace(candidates, rules=candidates.learner.fit(Moments(*moments)))
    (errors,) = scored.source.chunks().add_up(
        chunk_tasks.errors_on_chunk, candidates, scored.targets
    )
    return candidates, errors / len(scored.targets)


def _fit_winners(search: ChunkedSearch, drawing_keys: Keys, winners: Integers) -> Blocks:
    pairs = zip(drawing_keys[:, None], winners.tolist(), strict=True)
    keys = np.concatenate([child_keys(key, range(winner, winner + 1)) for key, winner in pairs])
    candidates, errors = _fit_and_score(search, keys)
    votes = [np.empty((len(keys), 0), np.int16)]
    if search.positions.size:
        source, targets = search.scored.subset(search.positions)
        source.chunks().for_each(chunk_tasks.votes_on_chunk, candidates, votes.append, targets)

    assert candidates.rules is not None
    rules = candidates.learner.for_voting(candidates.rules)
    parts = []
    for group in split(len(keys), _WEIGHTS_AT_ONCE // search.space.cells_per_candidate):
        some = slice(group.start, group.stop)
        own_rules = {name: values[some] for name, values in rules.items()}
        parts.append(narrowed(search.learner, search.space.draw(keys[some, 0]), own_rules))
    return Blocks(
        scaling=search.scaling,
        learner=search.learner,
        projections=concatenate([projections for projections, _ in parts]),
        rules={name: np.concatenate([part[name] for _, part in parts]) for name in rules},
        votes=np.concatenate(votes, axis=1),
        errors=errors,
        winners=winners,
    )
