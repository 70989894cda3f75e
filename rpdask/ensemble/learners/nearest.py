"""k nearest neighbours as a base learner, with k chosen from a grid."""

from dataclasses import dataclass

import numpy as np

from rpdask.ensemble.learners.base import Bounds, Learner, Rules, count_in_turn, has_shapes
from rpdask.kernels import knn
from rpdask.kernels.draws import Keys, subsets
from rpdask.kernels.scoring import UNKNOWN, Floats, Integers, Layout, Tally, Votes

# A tree beats meeting every point from 700 of them, and from 30% more for each dimension,
_TREE_POINTS, _TREE_GROWTH = 700, 1.3
_TREE_QUERIES = 512  # given enough queries to repay it.
_SLOW_POINTS = 20_000  # From here on, candidates are scored one by one, so that Ctrl-C is heard.


@dataclass(frozen=True)
class Nearest(Learner):
    """Each block settles a complete tie by its own shuffle of `class_order`."""

    name = "knn"
    error_estimates = ("loo", "split")

    grid: tuple[int, ...] = ()
    class_order: tuple[int, ...] = ()

    def count_errors(self, projected: Floats, layout: Layout, keys: Keys) -> Bounds:
        precedence = self._precedence(keys)
        if layout.train[-1] < _SLOW_POINTS:
            tally, _ = self._assess(projected, layout, precedence)
            return tally.floors, tally.ceilings

        def count(block: int, rows: Floats, limit: int) -> tuple[int, int]:
            tally, _ = self._assess(rows[None, None], layout, precedence[block, None], limit)
            return tally.floors.item(), tally.ceilings.item()

        return count_in_turn(projected, count)

    def fit(self, projected: Floats, layout: Layout, keys: Keys) -> tuple[Votes, Rules]:
        precedence, points = self._precedence(keys), projected[..., : layout.train[-1]].copy()
        tally, ks = self._assess(projected[:, None], layout, precedence)
        bounds = np.tile(layout.train, (len(keys), 1))
        return tally.votes, {"points": points, "bounds": bounds, "ks": ks, "precedence": precedence}

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        bounds = rules["bounds"][0]
        by_tree = _repays_a_tree(bounds[-1], *projected.shape[1:])
        return knn.vote(
            projected, rules["points"], bounds, rules["ks"], rules["precedence"], by_tree
        )

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        n_met = min(n_train, _least_for_a_tree(n_components))
        return 2e-11 * (n_components + 6) * (n_met + 50 * n_classes)

    def seconds_to_vote(self, rules: Rules) -> float:
        _, n_components, n_points = rules["points"].shape
        return 2 * self.seconds_per_row(n_points, n_components, len(self.class_order))

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        return n_components, n_train * n_components

    def accepts(self, rules: Rules, n_components: int) -> bool:
        n_points, bounds = rules["points"].shape[-1], rules["bounds"]
        n_classes = bounds.shape[-1] - 1
        return bool(
            has_shapes(rules, np.float64, points=(n_components, n_points))
            and has_shapes(rules, np.int64, bounds=(n_classes + 1,), ks=(), precedence=(n_classes,))
            and (bounds[:, [0, -1]] == [0, n_points]).all()
            and (np.diff(bounds) > 0).all()
            and ((rules["ks"] >= 1) & (rules["ks"] <= n_points)).all()
            and (np.sort(rules["precedence"]) == np.arange(n_classes)).all()
        )

    def _precedence(self, keys: Keys) -> Integers:
        n_classes = len(self.class_order)
        return np.array(self.class_order)[subsets(keys, n_classes, n_classes)]

    def _assess(
        self, projected: Floats, layout: Layout, precedence: Integers, limit: int = UNKNOWN
    ) -> tuple[Tally, Integers]:
        n_scored = layout.scored[-1] - layout.scored[0]
        by_tree = _repays_a_tree(layout.train[-1], projected.shape[2], n_scored)
        return knn.assess(projected, layout, np.array(self.grid), precedence, by_tree, limit)


def _least_for_a_tree(n_components: int) -> float:
    return _TREE_POINTS * _TREE_GROWTH ** min(n_components, 20)


def _repays_a_tree(n_points: int, n_components: int, n_queries: int) -> bool:
    return n_points >= _least_for_a_tree(n_components) and n_queries >= _TREE_QUERIES
