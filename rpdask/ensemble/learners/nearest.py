"""k nearest neighbours as a base learner, with k chosen from a grid."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rpdask._typing import Floats, Integers, Keys, Matrix, Votes
from rpdask._validation import check_count
from rpdask.ensemble.copies import find_copies, has_copies
from rpdask.ensemble.learners.base import (
    Bounds,
    Learner,
    Rules,
    TrainingShape,
    count_in_turn,
    has_shapes,
)
from rpdask.kernels.compiler.processor import TUNING
from rpdask.kernels.draws import subsets
from rpdask.kernels.knn import classify as knn
from rpdask.kernels.knn.classify import Queries
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, Tally
from rpdask.messages import OptionError

# A k-d tree beats brute force from some number of points, which grows by a factor with each
# dimension, provided that there are enough queries to make up for building it.
_TREE_POINTS = TUNING.min_tree_points
_TREE_GROWTH = 1.3
_TREE_QUERIES = 512
_SLOW_POINTS = 20_000  # From here on, candidates are scored one by one, so that Ctrl-C is heard.


@dataclass(frozen=True)
class Nearest(Learner):
    """k nearest neighbours. Each candidate takes the k of `grid` that makes the fewest errors.

    Where classes tie completely, each block prefers them in its own shuffle of `class_order`.
    """

    name = "knn"
    error_estimates = ("loo", "split")
    screens = True

    grid: tuple[int, ...] = ()
    class_order: tuple[int, ...] = ()

    @classmethod
    def for_data(
        cls, shape: TrainingShape, n_neighbors: ArrayLike = (1, 3, 5, 9), **options: Any
    ) -> Self:
        """Keep those of `n_neighbors` that the rows can supply."""
        given = np.ravel(np.array(n_neighbors, object))
        grid = sorted({check_count("n_neighbors", k) for k in given})
        if not grid:
            raise OptionError("{n_neighbors} is empty.")
        if grid[0] > shape.n_rows:
            raise OptionError(
                "{n_neighbors} starts at {k}, but a row has only {n} others to choose from. "
                "Lower it, or bring more rows.",
                k=grid[0],
                n=shape.n_rows,
            )
        return cls(tuple(k for k in grid if k <= shape.n_rows), shape.class_order)

    def holds_rows(self) -> bool:
        return True

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        precedence = self._precedence(keys)
        queries = knn.scored_rows(layout)
        # Float32 gives up on ties at once, so only float64 needs to know of copies.
        copied = projected.dtype == np.float64 and has_copies(projected)
        if layout.train[-1] < _SLOW_POINTS and not copied:
            tally, _ = self._assess(projected, layout, queries, precedence)
            return tally.lower_bounds, tally.upper_bounds
        assess = self._assess_originals if copied else self._assess

        def count(block: int, rows: Floats, limit: int) -> tuple[int, int]:
            tally, _ = assess(rows[None, None], layout, queries, precedence[block, None], limit)
            return tally.lower_bounds.item(), tally.upper_bounds.item()

        return count_in_turn(projected, count)

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        precedence = self._precedence(keys)
        queries = knn.scored_rows(layout)
        if has_copies(projected):
            each = zip(projected[:, None, None], precedence[:, None], strict=True)
            parts = [self._assess_originals(rows, layout, queries, order) for rows, order in each]
        else:
            parts = [self._assess(projected[:, None], layout, queries, precedence)]
        votes = np.concatenate([tally.votes[:, : layout.n_scored] for tally, _ in parts])
        return votes, {
            "points": projected[..., : layout.train[-1]].copy(),
            "bounds": np.tile(layout.train, (len(keys), 1)),
            "ks": np.concatenate([ks for _, ks in parts]),
            "precedence": precedence,
        }

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        if not has_copies(projected):
            return _vote(projected, rules, slice(None))
        votes = np.empty((len(projected), projected.shape[2]), np.int16)
        for block, rows in enumerate(projected):
            originals, groups = find_copies(rows)
            fewer = rows.take(originals, axis=1)[None]
            votes[block] = _vote(fewer, rules, slice(block, block + 1))[0, groups]
        return votes

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        n_compared = min(n_train, _min_points_for_tree(n_components))
        return 2e-11 * (n_components + 6) * (n_compared + 50 * n_classes)

    def seconds_to_vote(self, rules: Rules) -> float:
        _, n_components, n_points = rules["points"].shape
        return 2 * self.seconds_per_row(n_points, n_components, len(self.class_order))

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        return n_components, n_train * n_components

    def accepts(self, rules: Rules, n_components: int) -> bool:
        n_points = rules["points"].shape[-1]
        bounds = rules["bounds"]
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
        """Draw each block's order of preference among tied classes."""
        n_classes = len(self.class_order)
        return np.array(self.class_order)[subsets(keys, n_classes, n_classes)]

    def _assess(
        self,
        projected: Floats,
        layout: ClassBounds,
        queries: Queries,
        precedence: Integers,
        limit: int = UNKNOWN,
    ) -> tuple[Tally, Integers]:
        grid = np.array(self.grid)
        n_queries = len(queries.classes)
        by_tree = n_queries == layout.n_scored and _is_tree_faster(
            layout.train[-1], projected.shape[2], n_queries
        )
        return knn.assess(projected, layout.train, queries, grid, precedence, by_tree, limit)

    def _assess_originals(
        self,
        candidate: Floats,
        layout: ClassBounds,
        queries: Queries,
        precedence: Integers,
        limit: int = UNKNOWN,
    ) -> tuple[Tally, Integers]:
        """Classify one row of each group of copies, since each would meet all the others."""
        rows = candidate[0, 0]
        scored = rows[:, layout.scored[0] : layout.scored[-1]]
        originals, groups = find_copies(scored, queries.classes)
        if len(originals) > min(layout.n_scored / 2, _min_points_for_tree(len(rows))):
            return self._assess(candidate, layout, queries, precedence, limit)
        own_points = originals if layout.leave_out else originals[:0]
        fewer = Queries(rows.shape[1], queries.classes[originals], np.bincount(groups), own_points)
        rows = np.hstack([rows, scored.take(originals, axis=1)])
        tally, ks = self._assess(rows[None, None], layout, fewer, precedence, limit)
        return tally._replace(votes=tally.votes[:, groups]), ks


def order_by_content(X: Matrix, labels: Integers) -> tuple[int, ...]:
    """Order the classes by their rows, so that renaming them cannot change who wins a tie."""
    sizes = np.bincount(labels)
    shares_its_size = np.bincount(sizes)[sizes] > 1

    def content(label: int) -> list[float]:
        if not shares_its_size[label]:
            return [sizes[label]]
        return [sizes[label], *X[labels == label].sum(axis=0, dtype=np.float64).tolist()]

    return tuple(sorted(range(len(sizes)), key=content))


def _vote(projected: Floats, rules: Rules, blocks: slice) -> Votes:
    points, ks, precedence = (rules[name][blocks] for name in ("points", "ks", "precedence"))
    by_tree = _is_tree_faster(points.shape[2], *projected.shape[1:])
    return knn.vote(projected, points, rules["bounds"][0], ks, precedence, by_tree)


def _min_points_for_tree(n_components: int) -> float:
    # Real rows seldom fill more dimensions than this.
    return _TREE_POINTS * _TREE_GROWTH ** min(n_components, 9)


def _is_tree_faster(n_points: int, n_components: int, n_queries: int) -> bool:
    return n_points >= _min_points_for_tree(n_components) and n_queries >= _TREE_QUERIES
