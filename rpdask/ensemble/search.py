"""Fit blocks: draw each one's candidates, and keep the one with the fewest errors."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rpdask._typing import Floats, Integers, Keys
from rpdask.data.rows import Scaling
from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.learners.base import Learner
from rpdask.ensemble.projections import Space
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.draws import child_keys
from rpdask.kernels.scoring import ClassBounds

# One call handles many candidates, so that little time is spent holding the interpreter's lock,
_CELLS_PER_CALL = 2**20  # but no more than stay in cache,
_SECONDS_PER_CALL = 0.1  # or than would delay Ctrl-C.
_MIN_CANDIDATES_PER_CALL = 16
_EXPLORATION = 0.1  # The weight of all features alike, beside 1 for the earlier winners.
_USERS_CODE_SECONDS = 0.02  # A function may be slow, and too many tasks cost less than too few.


@dataclass(frozen=True)
class Search:
    """All that the blocks of one fit share. A block is decided by this and its index."""

    space: Space
    layout: ClassBounds
    learner: Learner
    block_size: int
    seed: int
    scaling: Scaling
    positions: Integers  # Where each row whose votes are wanted stands among the scored ones.
    # What took the search's rows from the fit's data, such as a view's name and row numbers.
    origin: tuple[object, ...] = ()
    known_winners: dict[int, int] = field(default_factory=dict)  # From a checkpoint, by block.

    def identity(self) -> tuple[object, ...]:
        """List all that decides the blocks' winners, besides the fit's data."""
        space = self.space
        kind = space.digest_of_a_draw() if callable(space.kind) else space.kind
        draws = type(space).__name__, kind, space.n_components, space.cumulative_weights, self.seed
        rows = self.origin, self.scaling, self.layout
        return draws, rows, type(self.learner).__qualname__, vars(self.learner), self.block_size

    def favouring(self, won: Integers) -> "Search":
        """Draw axes more often the more they have won, as RaSE does (Tian and Feng 2021)."""
        if not won.size:
            return self
        wins = np.bincount(won.ravel(), minlength=self.space.rows.n_features) / won.size
        cumulative_weights = np.cumsum(wins + _EXPLORATION / len(wins))
        return replace(self, space=replace(self.space, cumulative_weights=cumulative_weights))

    @property
    def n_held_out(self) -> int:
        """The rows after the layout's. With any, blocks keep only their votes on those."""
        return self.space.rows.n_rows - int(self.layout.scored[-1])

    @property
    def seconds_per_block(self) -> float:
        """A guess, good to a factor of a few."""
        d, rows, train = self.space.n_components, self.space.rows, self.layout.train
        scoring = rows.n_rows * self.learner.seconds_per_row(int(train[-1]), d, len(train) - 1)
        products = rows.n_rows if self.space.kind == "axis" else rows.n_stored
        projecting = d * (1e-9 * self.space.candidate_size + 1.5e-11 * products)
        seconds = self.block_size * (5e-7 + projecting + scoring)
        return max(seconds, _USERS_CODE_SECONDS) if callable(self.space.kind) else seconds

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
    per_call = _CELLS_PER_CALL // (space.n_components * (space.candidate_size + space.rows.n_rows))
    known = np.array([search.known_winners.get(index, -1) for index in indices])
    winners, candidates = _find_winners(search, known, drawing, learning, per_call)

    parts = []
    for group in split(len(keys), per_call):
        stop_if_cancelled()
        kept = candidates[group]
        projected = space.rows.project(kept[:, None])[:, 0]
        votes, rules = learner.fit(projected, search.layout, learning[group])
        errors = learner.errors(votes, rules, search.layout)
        if search.n_held_out:
            votes = learner.vote(projected[..., -search.n_held_out :].copy(), rules)
            kept, rules = kept if space.kind == "axis" else np.empty((len(kept), 0)), {}
        else:
            votes = votes.take(search.positions, axis=1)
            directions, rules = (None, rules) if space.kind == "axis" else learner.narrow(rules)
            kept = space.lift(kept if directions is None else directions @ kept, lifting[group])
        parts.append(Blocks(search.scaling, learner, kept, rules, votes, errors, winners[group]))
    return join(parts)


def _find_winners(
    search: Search, known: Integers, drawing: Keys, learning: Keys, per_call: int
) -> tuple[Integers, Floats]:
    """Give the number of each block's best candidate, and the candidate."""
    winners, found = known.copy(), dict[Any, Floats]()
    for block in np.flatnonzero(known >= 0):
        key = child_keys(drawing[block : block + 1], range(known[block], known[block] + 1))
        found[block] = search.space.draw(key)[0, 0]
    todo = np.flatnonzero(known < 0)
    most_blocks = min(per_call // search.block_size, _SECONDS_PER_CALL / search.seconds_per_block)
    chunks = split(search.block_size, max(per_call, _MIN_CANDIDATES_PER_CALL))
    for group in split(len(todo), int(most_blocks)):
        blocks = todo[group.start : group.stop]
        winners[blocks], best = _search(search, drawing[blocks], learning[blocks], chunks)
        found.update(zip(blocks, best, strict=True))
    return winners, np.array([found[block] for block in range(len(known))])


def _search(
    search: Search, drawing: Keys, learning: Keys, chunks: list[range]
) -> tuple[Integers, Floats]:
    """Try the candidates a chunk at a time. The best so far leads each later chunk."""
    stop_if_cancelled()
    blocks, candidates = np.arange(len(drawing)), search.space.draw(child_keys(drawing, chunks[0]))
    winners = _choose(search, candidates, learning)
    best = candidates[blocks, winners]
    for chunk in chunks[1:]:
        stop_if_cancelled()
        candidates = np.hstack([best[:, None], search.space.draw(child_keys(drawing, chunk))])
        places = _choose(search, candidates, learning)
        winners = np.where(places > 0, chunk.start + places - 1, winners)
        best = candidates[blocks, places]
    return winners, best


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
    if not rough:
        return leaders
    # A candidate before the leader need only match it.
    to_beat = ceilings.min(axis=1, keepdims=True) + (np.arange(n_candidates) <= leaders[:, None])
    contenders = floors < to_beat
    for block in np.flatnonzero(contenders.sum(axis=1) > 1):
        picks = np.flatnonzero(contenders[block])
        projected = rows.project(candidates[block, picks][None])
        _, errors = learner.count_errors(projected, layout, keys[block : block + 1])
        leaders[block] = picks[errors.argmin()]
    return leaders
