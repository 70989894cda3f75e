"""What a block asks of a base learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, labels_of

Rules = dict[str, NDArray[Any]]  # Fitted classifiers, as arrays whose first axis is the block.
Bounds = tuple[Integers, Integers]  # The least and the most errors that each candidate can have.


class Learner(ABC):
    """A classifier for projected rows. `keys` hold one seed for each block."""

    name: ClassVar[str]
    error_estimates: ClassVar[tuple[str, ...]]  # The first is the default.
    screens: ClassVar[bool] = True  # Whether `count_errors` can bound them from float32 rows.
    affine_invariant: ClassVar[bool] = False

    @abstractmethod
    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        """Score (n_blocks, n_candidates, n_components, n_rows), exactly if it is in float64.

        A candidate may be dropped once it is as bad as an earlier one of its block.
        """

    @abstractmethod
    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        """Fit (n_blocks, n_components, n_rows). Also give the votes that the estimate counts."""

    @abstractmethod
    def vote(self, projected: Floats, rules: Rules) -> Votes:
        """Classify (n_blocks, n_components, n_rows), each block by its own rule."""

    @abstractmethod
    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        """Guess the time to score a row. It sizes the tasks, and never changes a result."""

    def seconds_to_vote(self, rules: Rules) -> float:
        """Guess the time that a fitted block takes for a row."""
        return 1e-9 + 2e-10 * sum(values[0].size for values in rules.values())

    def errors(self, votes: Votes, rules: Rules, layout: ClassBounds) -> Floats:
        """Give each block's estimated error, from what `fit` gave."""
        labels = labels_of(layout.scored)
        return (votes[:, : len(labels)] != labels).mean(axis=1)

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        """Give the directions that a fitted block keeps, and about how many other values."""
        return n_components, n_classes * n_components**2

    def most_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        """Give the limit that the class sizes set, and the class to blame if there is one."""
        return np.inf, None

    def narrow(self, rules: Rules) -> tuple[Floats | None, Rules]:
        """Give orthonormal directions, if fewer than the components do, and the rules in them."""
        return None, rules

    def accepts(self, rules: Rules, n_components: int) -> bool:
        """Check the rules from a file. A learner that calls a kernel must check every shape."""
        return True


def has_shapes(rules: Rules, dtype: type, **shapes: tuple[int, ...]) -> bool:
    """Tell whether the named arrays have this type, and these shapes for each block."""
    return all(
        rules[name].dtype == dtype and rules[name].shape[1:] == shape
        for name, shape in shapes.items()
    )


def count_in_turn(projected: Floats, count: Callable[[int, Floats, int], Any]) -> Bounds:
    """Score slow candidates one by one, with `count(block, rows, errors to beat)`."""
    floors, ceilings = np.empty((2, *projected.shape[:2]), np.int64)
    for block, candidates in enumerate(projected):
        limit = UNKNOWN
        for i, rows in enumerate(candidates):
            stop_if_cancelled()
            floors[block, i], ceilings[block, i] = count(block, rows, limit)
            limit = min(limit, int(ceilings[block, i]))
    return floors, ceilings
