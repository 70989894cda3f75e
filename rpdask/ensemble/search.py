"""Fit blocks: draw each one's candidates, and keep the one with the fewest errors."""

from dataclasses import dataclass

import numpy as np

from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.learners.base import Learner
from rpdask.ensemble.projections import Space
from rpdask.ensemble.rows import Scaling
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.draws import Keys, child_keys
from rpdask.kernels.scoring import Floats, Integers, Layout, labels_of

# One call handles many candidates, so that little time is spent holding the interpreter's lock,
_CELLS_PER_CALL = 2**20  # but no more than stay in cache,
_SECONDS_PER_CALL = 0.1  # or than would delay Ctrl-C.
_LEAST_CANDIDATES_PER_CALL = 16


@dataclass(frozen=True)
class Search:
    """All that the blocks of one fit share. A block is decided by this and its index."""

    space: Space
    layout: Layout
    learner: Learner
    block_size: int
    seed: int
    scaling: Scaling
    positions: Integers  # Where each of the caller's scored rows stands among the sorted ones.

    @property
    def seconds_per_block(self) -> float:
        """A guess, good to a factor of a few."""
        d, rows, train = self.space.n_components, self.space.rows, self.layout.train
        scoring = rows.n_rows * self.learner.seconds_per_row(int(train[-1]), d, len(train) - 1)
        products = rows.n_rows if self.space.kind == "axis" else rows.n_stored
        projecting = d * (1e-9 * self.space.candidate_size + 1.5e-11 * products)
        return self.block_size * (5e-7 + projecting + scoring)

    @property
    def bytes_per_block(self) -> int:
        """The least that a fitted block takes."""
        d, train = self.space.n_components, self.layout.train
        n_directions, n_values = self.learner.footprint(int(train[-1]), d, len(train) - 1)
        width = 1 if self.space.kind == "axis" else len(self.scaling.center)
        return 4 * n_directions * width + 8 * n_values + 2 * len(self.positions)


def fit_blocks(search: Search, indices: range) -> Blocks:
    """Fit the blocks with these indices. Every executor calls this, and nothing else."""
    space, learner = search.space, search.learner
    keys = child_keys(np.array(search.seed, np.uint64), indices)
    drawing, learning, lifting = child_keys(keys, range(3)).T
    candidates_per_call = _CELLS_PER_CALL // (
        space.n_components * (space.candidate_size + space.rows.n_rows)
    )
    blocks_per_call = min(candidates_per_call, int(_SECONDS_PER_CALL / search.seconds_per_block))
    groups = split(len(keys), min(blocks_per_call, candidates_per_call // search.block_size))
    chunks = split(search.block_size, max(candidates_per_call, _LEAST_CANDIDATES_PER_CALL))
    winners = np.concatenate([_winners(search, drawing[g], learning[g], chunks) for g in groups])

    parts = []
    for group in split(len(keys), candidates_per_call):
        stop_if_cancelled()
        projected = space.rows.project(winners[group, None])[:, 0]
        votes, rules = learner.fit(projected, search.layout, learning[group])
        kept = winners[group]
        if space.kind != "axis":
            directions, rules = learner.narrow(rules)
            kept = kept if directions is None else directions @ kept
        labels = labels_of(search.layout.scored)
        errors = (votes[:, : len(labels)] != labels).mean(axis=1)
        votes, projections = votes.take(search.positions, axis=1), space.lift(kept, lifting[group])
        parts.append(Blocks(search.scaling, learner, projections, rules, votes, errors))
    return join(parts)


def _winners(search: Search, drawing: Keys, learning: Keys, chunks: list[range]) -> Floats:
    """Give each block's best candidate. The best so far leads each later chunk, and wins ties."""
    best = None
    for chunk in chunks:
        stop_if_cancelled()
        candidates = search.space.draw(child_keys(drawing, chunk))
        if best is not None:
            candidates = np.concatenate([best[:, None], candidates], axis=1)
        best = candidates[np.arange(len(drawing)), _choose(search, candidates, learning)]
    assert best is not None
    return best


def _choose(search: Search, candidates: Floats, keys: Keys) -> Integers:
    """Find each block's first candidate with the fewest errors.

    Float32 bounds the errors. Where that leaves the winner open, float64 settles it.
    """
    rows, learner, layout = search.space.rows, search.learner, search.layout
    n_blocks, n_candidates = candidates.shape[:2]
    if n_candidates == 1:
        return np.zeros(n_blocks, np.int64)
    rough = learner.screens and not callable(search.space.kind)  # A user's may have any scale.
    floors, ceilings = learner.count_errors(rows.project(candidates, rough), layout, keys)
    leaders = ceilings.argmin(axis=1)
    # A candidate before the leader need only match it.
    to_beat = ceilings.min(axis=1, keepdims=True) + (np.arange(n_candidates) <= leaders[:, None])
    contenders = floors < to_beat
    for block in np.flatnonzero(contenders.sum(axis=1) > 1):
        picks = np.flatnonzero(contenders[block])
        projected = rows.project(candidates[block, picks][None])
        _, errors = learner.count_errors(projected, layout, keys[block : block + 1])
        leaders[block] = picks[errors.argmin()]
    return leaders
