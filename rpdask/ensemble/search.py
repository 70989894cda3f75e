"""Fit blocks: draw each one's candidates, and keep the one with the fewest errors."""

from dataclasses import dataclass, field, replace

import numpy as np

from rpdask._typing import Integers, Keys
from rpdask.data.scaling import Scaling
from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.learners.base import Learner, Rules
from rpdask.ensemble.projections import Projections, concatenate
from rpdask.ensemble.space import Space
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.draws import child_keys
from rpdask.kernels.scoring import ClassBounds

# One call handles many candidates, so that little time is spent holding the interpreter's lock.
_CELLS_PER_CALL = 2**20  # More would not stay in cache.
_SECONDS_PER_CALL = 0.1  # More would delay Ctrl-C.
_MIN_CANDIDATES_PER_CALL = 16
_EXPLORATION = 0.1  # The weight of all features alike, beside 1 for the earlier winners.
_USERS_CODE_SECONDS = 0.02  # A function may be slow, and too many tasks cost less than too few.


@dataclass(frozen=True)
class Search:
    """All that a set of blocks share. A block is decided by this and its index."""

    space: Space
    layout: ClassBounds
    learner: Learner
    block_size: int
    seed: int
    scaling: Scaling  # What turned the caller's features into those of the space.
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
        learner = type(self.learner).__qualname__, vars(self.learner)
        return draws, rows, learner, self.block_size

    def favouring(self, won: Integers) -> "Search":
        """Pick features more often the more they have won, as RaSE does (Tian and Feng 2021)."""
        if not won.size:
            return self
        wins = np.bincount(won.ravel(), minlength=self.space.rows.n_features) / won.size
        cumulative_weights = np.cumsum(wins + _EXPLORATION / len(wins))
        return replace(self, space=replace(self.space, cumulative_weights=cumulative_weights))

    @property
    def n_held_out(self) -> int:
        """The number of rows after the layout's. With any, blocks keep only votes on those."""
        return self.space.rows.n_rows - int(self.layout.scored[-1])

    @property
    def seconds_per_block(self) -> float:
        """A guess, good to a factor of a few."""
        scoring = self.space.rows.n_rows * self.learner.seconds_per_row(*self._sizes)
        seconds = self.block_size * (5e-7 + self.space.seconds_per_candidate + scoring)
        return max(seconds, _USERS_CODE_SECONDS) if callable(self.space.kind) else seconds

    @property
    def bytes_per_block(self) -> int:
        """The least that a fitted block takes."""
        width = self.space.values_per_component(len(self.scaling.center))
        return bytes_per_block(self.learner.footprint(*self._sizes), width, len(self.positions))

    @property
    def _sizes(self) -> tuple[int, int, int]:
        """The numbers of training rows, of components and of classes."""
        bounds = self.layout.train
        return int(bounds[-1]), self.space.n_components, len(bounds) - 1


def bytes_per_block(footprint: tuple[int, int], values_per_direction: int, n_votes: int) -> int:
    """Add up a fitted block's projection, rule and votes, from its learner's `footprint`."""
    n_directions, n_values = footprint
    return 4 * n_directions * values_per_direction + 8 * n_values + 2 * n_votes


def fit_blocks(search: Search, indices: range) -> Blocks:
    """Fit the blocks with these indices. Every executor calls this, and nothing else."""
    drawing_keys, learning_keys, lifting_keys = block_keys(search.seed, indices)
    per_call = _CELLS_PER_CALL // search.space.cells_per_candidate
    known = np.array([search.known_winners.get(index, -1) for index in indices])
    winners, projections = _find_winners(search, known, drawing_keys, learning_keys, per_call)
    parts = []
    for group in split(len(indices), per_call):
        stop_if_cancelled()
        some = slice(group.start, group.stop)
        parts.append(
            _fit_winners(
                search, winners[some], projections[some], learning_keys[some], lifting_keys[some]
            )
        )
    return join(parts)


def block_keys(seed: int, indices: range) -> Keys:
    """Derive each block's keys for drawing, learning and lifting, of shape (3, n_blocks)."""
    return child_keys(child_keys(np.array(seed, np.uint64), indices), range(3)).T


def narrowed(learner: Learner, projections: Projections, rules: Rules) -> tuple[Projections, Rules]:
    """Keep only those directions of the winners that their rules use."""
    if projections.weights is None:
        return projections, rules
    directions, rules = learner.narrow(rules)
    return projections if directions is None else projections.followed_by(directions), rules


def _fit_winners(
    search: Search,
    winners: Integers,
    projections: Projections,
    learning_keys: Keys,
    lifting_keys: Keys,
) -> Blocks:
    """Fit the learner on each block's winning projection."""
    learner = search.learner
    projected = projections[:, None].apply(search.space.rows)[:, 0]
    votes, rules = learner.fit(projected, search.layout, learning_keys)
    errors = learner.errors(votes, rules, search.layout)
    if search.n_held_out:
        # Only the votes on the held-out rows are wanted, and the features that won.
        votes = learner.vote(projected[..., -search.n_held_out :].copy(), rules)
        picked = projections.features
        if picked is None:
            picked = np.empty((len(winners), 0), np.int64)
        return Blocks(
            search.scaling, learner, Projections(picked, None), {}, votes, errors, winners
        )
    projections, rules = narrowed(learner, projections, rules)
    projections = search.space.lift(projections, lifting_keys)
    votes = votes.take(search.positions, axis=1)
    return Blocks(search.scaling, learner, projections, rules, votes, errors, winners)


def _find_winners(
    search: Search, known: Integers, drawing_keys: Keys, learning_keys: Keys, per_call: int
) -> tuple[Integers, Projections]:
    """Find the number of each block's best candidate, and that candidate."""
    winners = known.copy()
    resumed = np.flatnonzero(known >= 0)
    found = []
    for block in resumed:
        key = child_keys(drawing_keys[block : block + 1], range(known[block], known[block] + 1))
        found.append(search.space.draw(key)[0])

    pending = np.flatnonzero(known < 0)
    blocks_in_cache = per_call // search.block_size
    blocks_in_time = int(_SECONDS_PER_CALL / search.seconds_per_block)
    chunks = split(search.block_size, max(per_call, _MIN_CANDIDATES_PER_CALL))
    for group in split(len(pending), min(blocks_in_cache, blocks_in_time)):
        blocks = pending[group.start : group.stop]
        winners[blocks], best = _search(search, drawing_keys[blocks], learning_keys[blocks], chunks)
        found.append(best)

    projections = concatenate(found)
    if resumed.size:
        projections = projections[np.argsort(np.concatenate([resumed, pending]))]
    return winners, projections


def _search(
    search: Search, drawing_keys: Keys, learning_keys: Keys, chunks: list[range]
) -> tuple[Integers, Projections]:
    """Try the candidates a chunk at a time. The best so far leads each later chunk."""
    stop_if_cancelled()
    blocks = np.arange(len(drawing_keys))
    candidates = search.space.draw(child_keys(drawing_keys, chunks[0]))
    winners = _choose(search, candidates, learning_keys)
    best = candidates[blocks, winners]
    for chunk in chunks[1:]:
        stop_if_cancelled()
        fresh = search.space.draw(child_keys(drawing_keys, chunk))
        candidates = concatenate([best[:, None], fresh], axis=1)
        places = _choose(search, candidates, learning_keys)
        winners = np.where(places > 0, chunk.start + places - 1, winners)
        best = candidates[blocks, places]
    return winners, best


def _choose(search: Search, candidates: Projections, keys: Keys) -> Integers:
    """Find each block's first candidate with the fewest errors.

    Float32 bounds the errors. Where that leaves the winner open, float64 settles it.
    """
    rows = search.space.rows
    learner = search.learner
    n_blocks, n_candidates, _ = candidates.shape
    if n_candidates == 1:
        return np.zeros(n_blocks, np.int64)
    # A user's projections may have any scale, which float32 could not hold.
    if not learner.screens or callable(search.space.kind):
        _, errors = learner.count_errors(candidates.apply(rows), search.layout, keys)
        return errors.argmin(axis=1)

    lower, upper = learner.count_errors(candidates.apply(rows, np.float32), search.layout, keys)
    leaders = upper.argmin(axis=1)
    wins_a_tie = np.arange(n_candidates) <= leaders[:, None]
    contenders = lower < upper.min(axis=1, keepdims=True) + wins_a_tie
    for block in np.flatnonzero(contenders.sum(axis=1) > 1):
        picks = np.flatnonzero(contenders[block])
        projected = candidates[block, picks][None].apply(rows)
        _, errors = learner.count_errors(projected, search.layout, keys[block : block + 1])
        leaders[block] = picks[errors.argmin()]
    return leaders
