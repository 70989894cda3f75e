"""K-means as a base learner. Its votes are clusters, in an order of each block's own."""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats, Keys, Votes
from rpdask.ensemble.learners.base import Bounds, Learner, Rules, has_shapes
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.draws import child_keys, subsets
from rpdask.kernels.kmeans import kmeans, nearest_centers
from rpdask.kernels.scoring import ClassBounds

_SHARE_OF_ROWS = 0.5  # With more, even an arbitrary cut through one cluster would be stable.
_MAX_ROWS_PER_CLUSTER = 100
_TRIAL_STARTS = 2
_MAX_STARTS = 10


@dataclass(frozen=True)
class KMeans(Learner):
    """Each block clusters its own sample of the rows, and then assigns them all.

    Its error is the share of the sample's sum of squares that lies within the clusters.
    """

    name = "kmeans"
    error_estimates = ("training",)

    k: int

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        by_candidate = [
            self._fit(rows, keys, _TRIAL_STARTS)["errors"] for rows in projected.swapaxes(0, 1)
        ]
        errors = np.transpose(by_candidate)
        return errors, errors

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        n_starts = min(self.k + 1, _MAX_STARTS)  # More clusters have more local optima.
        rules = self._fit(projected, keys, n_starts)
        return self.vote(projected, rules), rules

    def errors(self, votes: Votes, rules: Rules, layout: ClassBounds) -> Floats:
        return rules["errors"]

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        return nearest_centers(projected, rules["centers"]).astype(np.int16)

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 5e-5 / n_train + 1e-8 * self.k * n_components

    def accepts(self, rules: Rules, n_components: int) -> bool:
        return self.k > 0 and has_shapes(rules, np.float64, centers=(self.k, n_components))

    def _fit(self, projected: Floats, keys: Keys, n_starts: int) -> Rules:
        stop_if_cancelled()
        n_rows = projected.shape[2]
        size = int(np.clip(_SHARE_OF_ROWS * n_rows, self.k, _MAX_ROWS_PER_CLUSTER * (self.k + 3)))
        sampling_keys, starting_keys = child_keys(keys, range(2)).T
        samples = subsets(sampling_keys, size, n_rows)
        fits = [
            kmeans(rows[:, sample], self.k, n_starts, key)
            for rows, sample, key in zip(projected, samples, starting_keys, strict=True)
        ]
        centers, errors = zip(*fits, strict=True)
        return {"centers": np.array(centers), "errors": np.array(errors)}
