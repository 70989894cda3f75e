"""The configurations that the automatic ensemble tries.

They are what was left of a larger pool after dropping, one by one, the member whose loss hurt the
blend least for its time. docs/automatic.md says what each is for.
"""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Integers
from rpdask.ensemble.learners import BUILT_IN, Learner
from rpdask.ensemble.learners.nearest import Nearest
from rpdask.ensemble.learners.tree import Tree

_GRID = (1, 3, 5, 9)
_WIDEST_DENSE = 2000  # Beyond, a block that keeps whole Gaussian projections is too large.
_MAX_LOGISTIC_CLASSES = 12  # Its time grows with their square.
_KNN_FULL_SEARCH_ROWS = 1200  # Beyond, kNN tries fewer candidates, so that its time stays level.


@dataclass(frozen=True)
class Member:
    """One kind of block."""

    base: str
    projection: str
    scaling: str
    size: str  # Of d, relative to the data.
    block_size: int
    trial_blocks: int  # In each fold.
    n_rounds: int = 1
    cuts: int = 1  # That a tree tries at a node, in square roots of the number of features.
    most_components: float = np.inf

    @property
    def name(self) -> str:
        return f"{self.base} {self.projection} {self.scaling} {self.size}"

    @property
    def most_rows(self) -> int:
        """The rows that one block is fitted to. Of more, groups of blocks take samples."""
        return 4000 if self.base == "knn" else 20_000

    def suits(self, n_features: int, n_classes: int) -> bool:
        """Tell whether it is worth trying on such data."""
        if self.base == "logistic" and n_classes > _MAX_LOGISTIC_CLASSES:
            return False
        linear = self.base in ("lda", "logistic")
        return linear or self.projection == "axis" or n_features <= _WIDEST_DENSE

    def n_candidates(self, n_rows: int) -> int:
        """Give B2 for this many training rows."""
        share = min(_KNN_FULL_SEARCH_ROWS / n_rows, 1) ** 2 if self.base == "knn" else 1
        return max(round(self.block_size * share), 1)

    def learner(self, n_features: int, n_rows: int, class_order: tuple[int, ...]) -> Learner:
        """Build the learner for this many training rows."""
        if self.base == "tree":
            return Tree(int(np.ceil(self.cuts * np.sqrt(n_features))))
        if self.base == "knn":
            return Nearest(tuple(k for k in _GRID if k < n_rows), class_order)
        return BUILT_IN[self.base]()

    def n_components(self, n_features: int, sizes: Integers, learner: Learner) -> int:
        """Give d for classes of these sizes, or 0 if they are too small."""
        n, p = int(sizes.sum()), n_features
        wanted = {
            "small": min(5, np.ceil(0.75 * p)),
            "medium": min(14, max(n / 8, 5), np.ceil(0.75 * p)),
            "large": min(40, max(n / 4, 5), np.ceil(0.9 * p)),
            "whole": min(p, max(200, (2 + 2 * self.cuts) * np.sqrt(p))),
        }[self.size]
        # Half of what the rows allow keeps a covariance well away from singular.
        most = learner.max_components(sizes, leave_out=True)[0] / 2
        return int(max(min(wanted, most, self.most_components), 0))


MEMBERS = (
    Member("lda", "gaussian", "raw", "large", 1, 60),
    Member("lda", "gaussian", "standard", "large", 1, 100),
    Member("lda", "gaussian", "rank", "large", 1, 100),
    Member("lda", "gaussian", "standard", "medium", 10, 40),
    Member("lda", "axis", "standard", "medium", 20, 40),
    Member("logistic", "gaussian", "standard", "medium", 1, 30),
    Member("qda", "gaussian", "standard", "small", 30, 30),
    Member("qda", "gaussian", "standard", "medium", 5, 40),
    Member("qda", "axis", "standard", "small", 50, 50, n_rounds=3),
    Member("knn", "gaussian", "raw", "medium", 8, 25),
    Member("knn", "gaussian", "standard", "medium", 8, 25),
    Member("knn", "axis", "rank", "small", 25, 16, n_rounds=3),
    Member("tree", "axis", "standard", "whole", 1, 70),
    Member("tree", "axis", "rank", "whole", 1, 50, cuts=3),
)
