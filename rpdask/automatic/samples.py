"""Rows that have been taken into memory, and the searches and ridges that members run on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rpdask._typing import Integers, Matrix
from rpdask.automatic.members import BlockMember, Member
from rpdask.automatic.targets import Target
from rpdask.automatic.views import View, ViewedRows
from rpdask.data.folds import Fold
from rpdask.data.seeds import derive_seed
from rpdask.ensemble.learners import Learner, TrainingShape
from rpdask.ensemble.learners.nearest import order_by_content
from rpdask.ensemble.rowspace import cheapest_space
from rpdask.ensemble.search import Search
from rpdask.ensemble.space import Space
from rpdask.kernels.scoring import ClassBounds

NO_ROWS = np.empty(0, np.int64)
MAX_FLOAT64_CELLS = 2**19  # A larger sample holds its views in float32.
MAX_SMALL_CELLS = 2**22  # A larger sample holds one view at a time.


@dataclass
class Sample:
    """Some of the training rows. Folds count rows within the sample."""

    X: Matrix
    numbers: Integers  # Of its rows, among all the training rows.
    target: Target
    groups: Integers | None  # Of all the training rows.
    views: dict[str, View]  # Shared by all samples, and learnt from the first that needs each.

    def __post_init__(self) -> None:
        self.labels = self.target.strata[self.numbers]
        self._viewed: dict[str, ViewedRows] = {}
        self._spaces: dict[tuple[str, str], Space] = {}
        self._restricted: dict[tuple[int, bytes], tuple[Space, ClassBounds]] = {}

    @property
    def everything(self) -> Fold:
        """The fold that trains on all the rows."""
        return Fold(np.arange(len(self.numbers)), NO_ROWS)

    def in_turns(self, members: Sequence[Member]) -> Iterator[list[Member]]:
        """Yield the members in sets whose views can be in memory together."""
        if self.X.size <= MAX_SMALL_CELLS:
            yield list(members)
            return
        for view in dict.fromkeys(member.view for member in members):
            yield [member for member in members if member.view == view]
            self.forget_views()

    def forget_views(self) -> None:
        """Free the memory of all that can be computed again."""
        self._viewed.clear()
        self._spaces.clear()
        self._restricted.clear()

    def viewed(self, name: str) -> ViewedRows:
        """Bring the rows into a view."""
        if name not in self.views:
            self.views[name] = View.learn(name, self.X)
        if name not in self._viewed:
            dtype = np.float64 if self.X.size <= MAX_FLOAT64_CELLS else np.float32
            self._viewed[name] = ViewedRows.of(self.X, self.views[name], dtype)
        return self._viewed[name]

    def n_components(self, member: BlockMember, fold: Fold) -> int:
        """Choose the member's d on a fold's training rows. It is 0 if they are too few."""
        class_sizes = np.bincount(self.labels[fold.train])
        return member.n_components(self.X.shape[1], class_sizes, self._learner(member, fold))

    def search(self, member: BlockMember, fold: Fold, seed: int, name: str) -> Search:
        """Build the search for a member's blocks. Its seed follows from its name."""
        viewed = self.viewed(member.view)
        if (member.view, member.projection) not in self._spaces:
            whole = cheapest_space(viewed.rows, member.projection, 1)
            self._spaces[member.view, member.projection] = whole
        whole = self._spaces[member.view, member.projection]
        key = id(whole.rows), fold.held_out.tobytes()
        if key not in self._restricted:
            self._restricted[key] = whole.restrict(self.labels, fold)
        restricted, layout = self._restricted[key]

        learner = self._learner(member, fold)
        must_leave_out = "training" not in learner.error_estimates
        # A discriminant cannot leave out a class's only row.
        can_leave_out = member.block_size > 1 and int(np.diff(layout.train).min()) > 1
        leave_out = "loo" in learner.error_estimates and (must_leave_out or can_leave_out)
        return Search(
            space=replace(
                whole, rows=restricted.rows, n_components=self.n_components(member, fold)
            ),
            layout=layout._replace(leave_out=leave_out),
            learner=learner,
            block_size=member.n_candidates(len(fold.train)),
            seed=derive_seed(seed, name),
            scaling=viewed.scaling,
            positions=NO_ROWS,
            origin=(viewed.view, self.numbers[fold.train], self.numbers[fold.held_out]),
        )

    @cached_property
    def _class_order(self) -> tuple[int, ...]:
        return order_by_content(self.X, self.labels)

    def _learner(self, member: BlockMember, fold: Fold) -> Learner:
        n_others = max(len(fold.train) - 1, 1)
        return member.learner(TrainingShape(n_others, self.X.shape[1], self._class_order))
