"""Fitted blocks, as plain arrays, and their votes on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix, Votes
from rpdask.data.rows import Scaling, scale_rows
from rpdask.ensemble.learners.base import Learner, Rules
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled

_CELLS_PER_PRODUCT = 2**18
_MIN_COMPONENTS_PER_PRODUCT = 64
_SECONDS_PER_PRODUCT = 0.2
_BY_BLOCK = ("projections", "votes", "errors", "winners")


@dataclass(frozen=True, repr=False)
class Blocks:
    """One or more fitted blocks. The first axis of every array but the scaling is the block."""

    scaling: Scaling
    learner: Learner
    projections: Floats  # (n_blocks, n_components, n_features), or feature indices without the last
    rules: Rules
    votes: Votes  # (n_blocks, n_scored): those that the error estimate counted
    errors: Floats  # (n_blocks,): the share of those votes that is wrong
    winners: Integers  # (n_blocks,): which of its candidates each block kept

    def __len__(self) -> int:
        return len(self.errors)

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {self.learner.name} block{'s' * (len(self) > 1)}>"

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that all the blocks take to vote on a row."""
        return 4e-11 * self.projections.size + len(self) * self.learner.seconds_to_vote(self.rules)

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        arrays = (*(getattr(self, name) for name in _BY_BLOCK), *self.rules.values())
        (n_features,), projections = self.scaling.center.shape, self.projections
        if projections.dtype.kind == "i":
            inside = (
                projections.ndim == 2 and ((projections >= 0) & (projections < n_features)).all()
            )
        else:
            inside = projections.shape[2:] == (n_features,)
        return bool(
            inside
            and projections.size > 0
            and all(len(array) == len(self) for array in arrays)
            and self.learner.accepts(self.rules, projections.shape[1])
        )

    def vote(self, X: Matrix) -> Votes:
        """Give (n_blocks, n_rows) votes on finite rows, as indices into the sorted classes."""
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        rows = scale_rows(X, self.scaling, np.arange(X.shape[0]))
        d = self.projections.shape[1]
        components = _CELLS_PER_PRODUCT // (rows.n_rows + self.projections[0, 0].size)
        in_cache = max(components, _MIN_COMPONENTS_PER_PRODUCT) // d
        in_time = int(len(self) * _SECONDS_PER_PRODUCT / (self.seconds_per_row * rows.n_rows))
        votes = np.empty((len(self), rows.n_rows), self.votes.dtype)
        for group in split(len(self), min(in_cache, in_time)):
            stop_if_cancelled()
            some = slice(group.start, group.stop)
            rules = {name: values[some] for name, values in self.rules.items()}
            votes[some] = self.learner.vote(rows.project(self.projections[None, some])[0], rules)
        return votes


def join(parts: list[Blocks]) -> Blocks:
    """Put blocks together. It empties `parts` as it goes, so that no model is held twice."""
    if len(parts) == 1:
        return parts.pop()
    stop = sum(map(len, parts))
    arrays = {name: _room(stop, getattr(parts[0], name)) for name in _BY_BLOCK}
    rules = {name: _room(stop, values) for name, values in parts[0].rules.items()}
    whole = replace(parts[0], rules=rules, **arrays)  # type: ignore[arg-type]
    while parts:
        part = parts.pop()
        some, stop = slice(stop - len(part), stop), stop - len(part)
        for name in arrays:
            arrays[name][some] = getattr(part, name)
        for name in rules:
            rules[name][some] = part.rules[name]
    return whole


def _room(n_blocks: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.empty((n_blocks, *like.shape[1:]), like.dtype)
