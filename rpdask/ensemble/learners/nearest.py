"""k nearest neighbours as a base learner, with k chosen from a grid."""

from dataclasses import dataclass

import numpy as np

from rpdask.ensemble.learners.base import Bounds, Learner, Rules, count_in_turn, has_shapes
from rpdask.kernels import knn
from rpdask.kernels.draws import Keys, subsets
from rpdask.kernels.pruning import grow_tree, spatial_order
from rpdask.kernels.scoring import UNKNOWN, Floats, Integers, Layout, Tally, Votes

_TREE_POINTS = 4000  # From here on, a tree beats meeting every point,
_TREE_QUERIES = 256  # given enough queries to repay it.


@dataclass(frozen=True)
class Nearest(Learner):
    """Each block settles a complete tie by its own shuffle of `class_order`."""

    name = "knn"
    error_estimates = ("loo", "split")

    grid: tuple[int, ...] = ()
    class_order: tuple[int, ...] = ()

    def count_errors(self, projected: Floats, layout: Layout, keys: Keys) -> Bounds:
        precedence = self._precedence(keys)
        if layout.train[-1] < _TREE_POINTS:
            tally, _ = knn.assess(projected, layout, np.array(self.grid), precedence)
            return tally.floors, tally.ceilings

        def count(block: int, rows: Floats, limit: int) -> tuple[int, int]:
            rows = rows.take(_order_for_tree(rows, layout), axis=1)
            tally, _ = self._assess_by_tree(rows, layout, precedence[block], limit)
            return tally.floors.item(), tally.ceilings.item()

        return count_in_turn(projected, count)

    def fit(self, projected: Floats, layout: Layout, keys: Keys) -> tuple[Votes, Rules]:
        precedence, n_train = self._precedence(keys), layout.train[-1]
        points = projected[..., :n_train].copy()
        if n_train < _TREE_POINTS:
            tally, ks = knn.assess(projected[:, None], layout, np.array(self.grid), precedence)
            votes = tally.votes
        else:
            begin = layout.scored[0]
            votes = np.empty((len(keys), layout.scored[-1] - begin), np.int16)
            ks = np.empty(len(keys), np.int64)
            for block, rows in enumerate(projected):
                order = _order_for_tree(rows, layout)
                rows = rows.take(order, axis=1)
                tally, (ks[block],) = self._assess_by_tree(rows, layout, precedence[block], UNKNOWN)
                votes[block, order[begin : layout.scored[-1]] - begin] = tally.votes[
                    0, : votes.shape[1]
                ]
                points[block] = rows[:, :n_train]
        bounds = np.tile(layout.train, (len(keys), 1))
        return votes, {"points": points, "bounds": bounds, "ks": ks, "precedence": precedence}

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        points, ks, precedence = rules["points"], rules["ks"], rules["precedence"]
        bounds, n_queries = rules["bounds"][0], projected.shape[2]
        if bounds[-1] < _TREE_POINTS or n_queries < _TREE_QUERIES:
            return knn.vote(projected, points, bounds, ks, precedence)
        votes = np.empty((len(projected), n_queries), np.int16)
        for block, queries in enumerate(projected):
            order, one = spatial_order(queries, np.array([0, n_queries])), slice(block, block + 1)
            queries, tree = queries.take(order, axis=1), grow_tree(points[block], bounds)
            votes[block, order] = knn.vote(
                queries[None], points[one], bounds, ks[one], precedence[one], tree
            )
        return votes

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 2e-11 * (n_components + 6) * (min(n_train, _TREE_POINTS) + 50 * n_classes)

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

    def _assess_by_tree(
        self, rows: Floats, layout: Layout, precedence: Integers, limit: int
    ) -> tuple[Tally, Integers]:
        grid, tree = np.array(self.grid), grow_tree(rows, layout.train)
        return knn.assess(rows[None, None], layout, grid, precedence[None], tree, limit)


def _order_for_tree(rows: Floats, layout: Layout) -> Integers:
    return spatial_order(rows, np.union1d(layout.train, layout.scored))
