"""Fitted blocks, as plain arrays, and their votes on new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix, Votes
from rpdask.data.rows import Rows, scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble.learners.base import Learner, Rules
from rpdask.ensemble.projections import Projections
from rpdask.execution.batches import split
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.messages import counted

_CELLS_PER_PRODUCT = 2**18
_MIN_COMPONENTS_PER_PRODUCT = 64
_SECONDS_PER_PRODUCT = 0.2


@dataclass(frozen=True, repr=False)
class Blocks:
    """One or more fitted blocks. The first axis of every array but the scaling is the block."""

    scaling: Scaling
    learner: Learner
    projections: Projections
    rules: Rules
    votes: Votes  # (n_blocks, n_scored): those that the error estimate counted
    errors: Floats  # (n_blocks,): the share of those votes that is wrong
    winners: Integers  # (n_blocks,): which of its candidates each block kept

    def __len__(self) -> int:
        return len(self.errors)

    def __repr__(self) -> str:
        return f"<{counted(len(self), f'fitted {self.learner.name} block')}>"

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that all the blocks take to vote on a row."""
        projecting = 4e-11 * self.projections.n_values
        return projecting + len(self) * self.learner.seconds_to_vote(self.rules)

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together."""
        return (
            self.projections.fits(len(self.scaling.center))
            and all(len(array) == len(self) for array in self._arrays().values())
            and self.learner.accepts(self.rules, self.projections.shape[1])
        )

    def vote(self, X: Matrix) -> Votes:
        """Let each block vote on finite rows.

        Returns an array of shape (n_blocks, n_rows), of indices into the sorted classes.
        """
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        return self.vote_on_scaled(scale_rows(X, self.scaling, np.arange(X.shape[0])))

    def vote_on_scaled(self, rows: Rows) -> Votes:
        """Vote on rows to which `scaling` has been applied already."""
        n_components = self.projections.shape[1]
        values_per_component = self.projections.n_values // (len(self) * n_components)
        components_in_cache = _CELLS_PER_PRODUCT // (rows.n_rows + values_per_component)
        blocks_in_cache = max(components_in_cache, _MIN_COMPONENTS_PER_PRODUCT) // n_components
        blocks_in_time = int(len(self) * _SECONDS_PER_PRODUCT / self.seconds_per_row / rows.n_rows)
        votes = np.empty((len(self), rows.n_rows), self.votes.dtype)
        for group in split(len(self), min(blocks_in_cache, blocks_in_time)):
            stop_if_cancelled()
            some = slice(group.start, group.stop)
            rules = {name: values[some] for name, values in self.rules.items()}
            projected = self.projections[None, some].apply(rows)[0]
            votes[some] = self.learner.vote(projected, rules)
        return votes

    def _arrays(self) -> dict[tuple[str, str], NDArray[Any]]:
        """List every array that has an entry for each block, by its owner and its name."""
        owners = {
            "projections": vars(self.projections),
            "rules": self.rules,
            "blocks": {"votes": self.votes, "errors": self.errors, "winners": self.winners},
        }
        return {
            (owner, name): array
            for owner, arrays in owners.items()
            for name, array in arrays.items()
            if array is not None
        }


def join(parts: list[Blocks]) -> Blocks:
    """Put blocks together. It empties `parts` as it goes, so that no model is held twice."""
    if len(parts) == 1:
        return parts.pop()
    stop = sum(map(len, parts))
    joined = {
        key: np.empty((stop, *array.shape[1:]), array.dtype)
        for key, array in parts[0]._arrays().items()
    }
    while parts:
        part = parts.pop()
        start = stop - len(part)
        for key, array in part._arrays().items():
            joined[key][start:stop] = array
        stop = start
    return Blocks(
        scaling=part.scaling,
        learner=part.learner,
        projections=Projections(
            joined.get(("projections", "features")), joined.get(("projections", "weights"))
        ),
        rules={name: joined["rules", name] for name in part.rules},
        votes=joined["blocks", "votes"],
        errors=joined["blocks", "errors"],
        winners=joined["blocks", "winners"],
    )
