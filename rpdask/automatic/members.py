"""The configurations that the automatic ensemble tries."""

from dataclasses import dataclass

import numpy as np

from rpdask.ensemble.learners import BUILT_IN, Learner, Nearest
from rpdask.ensemble.learners.tree import Tree
from rpdask.kernels.scoring import Integers

_GRID = (1, 3, 5, 9)


@dataclass(frozen=True)
class Member:
    """One kind of block."""

    base: str
    projection: str
    scaling: str  # "raw", "standard" or "rank"
    size: str  # Of d, relative to the data: see `n_components`.
    block_size: int
    trial_blocks: int  # In each fold.
    n_rounds: int = 1

    @property
    def name(self) -> str:
        return f"{self.base} {self.projection} {self.scaling} {self.size} {self.block_size}x{self.n_rounds}"

    def learner(self, n_features: int, n_rows: int, class_order: tuple[int, ...]) -> Learner:
        """Build the learner for this many training rows."""
        if self.base == "tree":
            return Tree(int(np.ceil(np.sqrt(n_features) * (3 if self.size == "all3" else 1))))
        if self.base == "knn":
            return Nearest(tuple(k for k in _GRID if k < n_rows), class_order)
        return BUILT_IN[self.base]()

    def n_components(self, n_features: int, sizes: Integers, learner: Learner) -> int:
        """Give d for classes of these sizes, or 0 if they are too small."""
        n, p = int(sizes.sum()), n_features
        wanted = {
            "tiny": min(2, p),
            "small": min(5, np.ceil(0.75 * p)),
            "medium": min(14, max(n / 8, 5), np.ceil(0.75 * p)),
            "large": min(40, max(n / 4, 5), np.ceil(0.9 * p)),
            "all": min(p, max(200, 4 * np.sqrt(p))),
            "all3": min(p, max(200, 8 * np.sqrt(p))),
        }[self.size]
        most, _ = learner.most_components(sizes, True)
        return int(max(min(wanted, most // 2 if most < np.inf else most), 0))
