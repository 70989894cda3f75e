"""What a worker does with its chunk in a plain ensemble's fit.

Candidates are drawn from their keys wherever they are needed, so no projection travels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Keys, Matrix
from rpdask.data.chunks import Sums
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble.learners.base import Rules
from rpdask.ensemble.learners.chunked import ChunkedLearner
from rpdask.ensemble.space import Space
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.chunked import Moments, pool_moments

_CELLS_PER_CALL = 2**20


@dataclass(frozen=True)
class Candidates:
    """Projections to try on every chunk."""

    space: Space  # With no rows.
    scaling: Scaling
    learner: ChunkedLearner
    keys: Keys  # (n_blocks, n_candidates)
    rules: Rules | None = None  # Of all the candidates in turn, once they are fitted.

    def project(self, chunk: Matrix, order: NDArray[Any]) -> Iterator[tuple[slice, Floats]]:
        """Yield the places of a few candidates at a time, with the rows as they project them.

        No product spans two blocks, so not even a block's rounding depends on the others.
        """
        space = replace(self.space, rows=scale_rows(chunk, self.scaling, order))
        n_blocks, n_candidates = self.keys.shape
        per_call = _CELLS_PER_CALL // space.cells_per_candidate
        for blocks in split(n_blocks, per_call // n_candidates):
            for some in split(n_candidates, per_call):
                stop_if_cancelled()
                keys = self.keys[blocks.start : blocks.stop, some.start : some.stop]
                projected = space.draw(keys.copy()).apply(space.rows)
                start = blocks.start * n_candidates + some.start
                yield slice(start, start + keys.size), projected.reshape(-1, *projected.shape[2:])


def moments_of_chunk(chunk: Matrix, targets: NDArray[Any], candidates: Candidates) -> Sums:
    """Find each candidate's moments."""
    order = np.argsort(targets, kind="stable")
    targets = targets[order]
    parts = [candidates.learner.moments(x, targets) for _, x in candidates.project(chunk, order)]
    sizes, means, scatters = zip(*parts, strict=True)
    return sizes[0], np.concatenate(means), np.concatenate(scatters)


def add_moments(first: Sums, second: Sums) -> Sums:
    """Combine two results of `moments_of_chunk`."""
    return tuple(pool_moments(Moments(*first), Moments(*second)))


def errors_on_chunk(chunk: Matrix, targets: NDArray[Any], candidates: Candidates) -> Sums:
    """Add up each fitted candidate's errors."""
    order = np.argsort(targets, kind="stable")
    return (np.concatenate([errors for errors, _ in _score(chunk, targets, order, candidates)]),)


def votes_on_chunk(chunk: Matrix, targets: NDArray[Any], candidates: Candidates) -> NDArray[Any]:
    """Return the votes that the error estimate counts, of shape (n_candidates, n_rows)."""
    order = np.argsort(targets, kind="stable")
    votes = np.concatenate([votes for _, votes in _score(chunk, targets, order, candidates)])
    return votes.take(np.argsort(order), axis=1)


def _score(
    chunk: Matrix, targets: NDArray[Any], order: NDArray[Any], candidates: Candidates
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    assert candidates.rules is not None
    targets = targets[order]
    for places, projected in candidates.project(chunk, order):
        rules = {name: values[places] for name, values in candidates.rules.items()}
        yield candidates.learner.score(projected, targets, rules)
