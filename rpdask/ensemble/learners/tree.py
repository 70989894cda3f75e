"""A randomised tree as a base learner, for the automatic ensemble."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.ensemble.learners.base import Learner, Rules, TrainingShape, has_shapes
from rpdask.kernels import trees
from rpdask.kernels.scoring import ClassBounds, labels_of


@dataclass(frozen=True)
class Tree(Learner):
    """Grown until its leaves are pure, so only validation rows can tell its error."""

    name = "tree"
    error_estimates = ("split",)

    n_tries: int  # The random cuts among which a node chooses.

    @classmethod
    def for_data(cls, shape: TrainingShape, effort: float = 1, **options: Any) -> Self:
        """Try the square root of the number of features at each node, times `effort`."""
        return cls(int(np.ceil(effort * np.sqrt(shape.n_features))))

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        grown = trees.grow(projected, labels_of(layout.train), self.n_tries, keys)
        votes = trees.vote(projected, grown)
        return votes[:, layout.scored[0] : layout.scored[-1]], grown._asdict()

    def drop_idle_components(self, rules: Rules) -> tuple[Integers, Rules]:
        tested = rules["components"]
        is_split = tested >= 0
        blocks = np.arange(len(tested))[:, None]
        is_used = np.zeros(rules["gains"].shape, bool)
        is_used[np.nonzero(is_split)[0], tested[is_split]] = True
        n_used = np.maximum(is_used.sum(axis=1, keepdims=True), 1)
        kept = np.argsort(~is_used, axis=1, kind="stable")[:, : n_used.max()]
        # A tree that uses fewer than the others repeats its first.
        kept = np.where(np.arange(kept.shape[1]) < n_used, kept, kept[:, :1])
        new_places = is_used.cumsum(axis=1) - 1
        components = np.where(is_split, new_places[blocks, tested], -1).astype(np.int32)
        return kept, rules | {"components": components, "gains": rules["gains"][blocks, kept]}

    def gains(self, rules: Rules) -> Floats:
        return rules["gains"]

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        return trees.vote(projected, trees.Trees(**rules))

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 2e-8 * (self.n_tries + 3)

    def seconds_to_vote(self, rules: Rules) -> float:
        return 3e-8

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        return n_components, n_components + 2 * min(2 * n_train, trees.MAX_NODES)

    def accepts(self, rules: Rules, n_components: int) -> bool:
        components, targets = rules["components"], rules["targets"]
        n_nodes = components.shape[-1]
        onwards = (targets > np.arange(n_nodes)) & (targets < n_nodes - 1)
        return bool(
            n_nodes > 0
            and has_shapes(rules, np.int32, components=(n_nodes,), targets=(n_nodes,))
            and has_shapes(rules, np.float64, thresholds=(n_nodes,), gains=(n_components,))
            and ((components < 0) | (onwards & (components < n_components))).all()
        )
