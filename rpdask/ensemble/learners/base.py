"""What a block asks of a base learner.

A learner sees only projected rows, as arrays whose last axis is the row. The training rows come
first, sorted by class. Every method handles many blocks in one call, and takes some of these:

- `layout.train` holds the bounds of the classes: class g has the rows from `train[g]` up to
  `train[g + 1]`. `kernels.scoring.labels_of` turns bounds into one class index for each row.
- `layout.scored` holds the same for the rows whose errors are counted. They are the training rows
  themselves, or validation rows that follow them.
- `layout.leave_out` asks that each scored row be classified by a fit to all the others. It is set
  only for a learner that lists "loo" among its `error_estimates`.
- `keys` hold one seed for each block, for a learner that draws anything at random.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, labels_of

Rules = dict[str, NDArray[Any]]  # Fitted classifiers, as arrays whose first axis is the block.
Bounds = tuple[Integers, Integers]  # The least and the most errors that each candidate can have.


class TrainingShape(NamedTuple):
    """What a learner may know of the data when it chooses its settings."""

    n_rows: int  # The training rows, less the one that leave-one-out removes.
    n_features: int
    class_order: tuple[
        int, ...
    ]  # The classes, in an order that does not depend on the classes' names.


class Learner(ABC):
    """A classifier of projected rows. A subclass needs only `name`, `fit` and `vote`.

    Its instance attributes are its settings. They are stored with a model, and passed to the
    constructor by name on loading.
    """

    name: ClassVar[str]
    # The ways in which `fit` can estimate the error. The first is the default.
    error_estimates: ClassVar[tuple[str, ...]] = ("training", "split")
    # Whether `count_errors` can bound the errors from float32 rows, which is twice as fast.
    screens: ClassVar[bool] = False
    # Whether an invertible linear map of the components leaves the votes unchanged.
    affine_invariant: ClassVar[bool] = False

    @classmethod
    def for_data(cls, shape: TrainingShape, **options: Any) -> Self:
        """Choose the settings for some data. A learner ignores options that are not its own."""
        return cls()

    @abstractmethod
    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        """Fit each block to its rows, of shape (n_blocks, n_components, n_rows).

        Returns
        -------
        votes : ndarray of int16, of shape (n_blocks, n_scored)
            The predictions that the error estimate counts, on the rows of `layout.scored`.
        rules : dict of ndarray
            All that `vote` needs.
        """

    @abstractmethod
    def vote(self, projected: Floats, rules: Rules) -> Votes:
        """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own rule."""

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        """Score candidates of shape (n_blocks, n_candidates, n_components, n_rows).

        This fits every candidate. A faster version may drop a candidate once it is as bad as an
        earlier one of its block, and may give only bounds for float32 rows.

        Returns
        -------
        lower, upper : ndarray of shape (n_blocks, n_candidates)
            Bounds on each candidate's errors.
        """
        n_blocks, n_candidates = projected.shape[:2]
        candidates = projected.reshape(n_blocks * n_candidates, *projected.shape[2:])
        votes, _ = self.fit(candidates, layout, keys.repeat(n_candidates))
        wrong = votes[:, : layout.n_scored] != labels_of(layout.scored)
        errors = wrong.sum(axis=1).reshape(n_blocks, n_candidates)
        return errors, errors

    def errors(self, votes: Votes, rules: Rules, layout: ClassBounds) -> Floats:
        """Compute each block's estimated error, from what `fit` returned."""
        labels = labels_of(layout.scored)
        return (votes[:, : len(labels)] != labels).mean(axis=1)

    def max_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        """Find the largest d that classes of these sizes allow.

        Also returns the class that sets this limit, or None if all the rows together do.
        """
        return np.inf, None

    def narrow(self, rules: Rules) -> tuple[Floats | None, Rules]:
        """Make the model smaller, if the rules use fewer directions than there are components.

        Returns orthonormal directions, or None, and the rules in terms of them.
        """
        return None, rules

    def drop_idle_components(self, rules: Rules) -> tuple[Integers | None, Rules]:
        """Make the model smaller, if the rules never read some of the components.

        Returns those that each block keeps, or None for all, and the rules in terms of them.
        """
        return None, rules

    def slopes(self, rules: Rules) -> Floats | None:
        """Return the slopes of linear rules, of shape (n_blocks, n_classes, n_components)."""
        return None

    def gains(self, rules: Rules) -> Floats | None:
        """Return each component's worth, of shape (n_blocks, n_components), if they differ."""
        return None

    def allows_centring(self) -> bool:
        """Tell whether the features may be centred first, which makes some values negative."""
        return True

    def allows_rescaling(self) -> bool:
        """Tell whether all features may first be multiplied by one number."""
        return True

    def holds_rows(self) -> bool:
        """Tell whether the rules contain the projected training rows."""
        return False

    def accepts(self, rules: Rules, n_components: int) -> bool:
        """Check the rules from a file. A learner that calls a kernel must check every shape."""
        return True

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        """Guess the time to score a row. It sizes the tasks, and never changes a result."""
        return 1e-8 * n_components * n_classes

    def seconds_to_vote(self, rules: Rules) -> float:
        """Guess the time that a fitted block takes for a row."""
        return 1e-9 + 2e-10 * sum(values[0].size for values in rules.values())

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        """Count the directions that a fitted block keeps, and roughly its other values."""
        return n_components, n_classes * n_components**2


def has_shapes(rules: Rules, dtype: type, **shapes: tuple[int, ...]) -> bool:
    """Tell whether the named arrays have this type, and these shapes for each block."""
    return all(
        rules[name].dtype == dtype and rules[name].shape[1:] == shape
        for name, shape in shapes.items()
    )


def count_in_turn(
    projected: Floats, count: Callable[[int, Floats, int], tuple[int, int]]
) -> Bounds:
    """Score slow candidates one by one.

    `count(block, rows, to_beat)` returns a lower and an upper bound on one candidate's errors. It
    may stop once they reach `to_beat`, which is the fewest in its block so far.
    """
    lower = np.empty(projected.shape[:2], np.int64)
    upper = np.empty_like(lower)
    for block, candidates in enumerate(projected):
        to_beat = UNKNOWN
        for i, rows in enumerate(candidates):
            stop_if_cancelled()
            lower[block, i], upper[block, i] = count(block, rows, to_beat)
            to_beat = min(to_beat, int(upper[block, i]))
    return lower, upper
