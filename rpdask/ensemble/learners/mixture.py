"""A mixture as a base learner. Its votes are clusters, in an order of each block's own."""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.ensemble.learners.base import Bounds, Learner, Rules, has_shapes
from rpdask.kernels.expectation import Densities, memberships
from rpdask.kernels.scoring import ClassBounds
from rpdask.mixtures.em import Family, Fit
from rpdask.mixtures.search import Settings, restart

_MIN_VARIANCE = 1e-6
_MAX_ITERATIONS = 50
_TOLERANCE = 1e-4
_COLLAPSED = 1e9  # The error of a fit that has a spike in place of a cluster.


@dataclass(frozen=True)
class Clusters(Learner):
    """Its error is the mixture's BIC less that of one normal on the same projection."""

    name = "mixture"
    error_estimates = ("training",)

    k: int
    covariance: str

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        errors = np.array(
            [
                [self._fit(rows, key)[0] for rows in block]
                for block, key in zip(projected, keys, strict=True)
            ]
        )
        return errors, errors

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        errors, fitted = zip(*map(self._fit, projected, keys), strict=True)
        rules = {
            name: np.array([getattr(densities, name) for densities in fitted])
            for name in Densities._fields
        }
        rules["errors"] = np.array(errors)
        return self.vote(projected, rules), rules

    def errors(self, votes: Votes, rules: Rules, layout: ClassBounds) -> Floats:
        return rules["errors"]

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        fitted = map(Densities, *(rules[name] for name in Densities._fields))
        pairs = zip(projected, fitted, strict=True)
        return np.array([memberships(*pair)[1].argmax(axis=1) for pair in pairs], np.int16)

    def max_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        n = int(sizes.sum())
        limit = n // self.k - 1 if self.covariance == "full" else n - self.k
        return limit, None

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 2e-3 / n_train + 2e-9 * self.k * n_components**2

    def accepts(self, rules: Rules, n_components: int) -> bool:
        k = self.k
        d = n_components
        spread = 1 if self.covariance == "diag" else d
        shapes = (k,), (k, d), (k, d, spread), (k, d), (k, 0)
        return k > 0 and has_shapes(
            rules, np.float64, **dict(zip(Densities._fields, shapes, strict=True))
        )

    def _fit(self, rows: Floats, key: np.uint64) -> tuple[float, Densities]:
        d, n = rows.shape
        unit = rows.var(axis=1).mean() or 1.0
        family = Family(self.covariance, np.full(d, _MIN_VARIANCE * unit), np.empty(0, np.int64))
        mixed = restart(Settings(family, self.k, _MAX_ITERATIONS, _TOLERANCE, int(key)), 0, 1, rows)
        single = restart(Settings(family._replace(covariance="full"), 1, 1, 0, 0), 0, 1, rows)

        def bic(fit: Fit, n_parameters: int) -> float:
            return n_parameters * np.log(n) - 2 * n * fit.likelihood

        error = bic(mixed, family.n_parameters(self.k)) - bic(single, d * (d + 3) // 2)
        return error + _COLLAPSED * mixed.collapsed, mixed.mixture.densities()
