"""Least squares as a base learner. Its votes are numbers, and all rows are of one class."""

from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats, Integers, Keys
from rpdask.ensemble.learners.base import Bounds, Learner, Rules
from rpdask.kernels import least_squares
from rpdask.kernels.scoring import ClassBounds


@dataclass(frozen=True)
class LeastSquares(Learner):
    """Its error is the mean squared leave-one-out residual."""

    name = "least squares"
    error_estimates = ("loo",)
    affine_invariant = True

    targets: Floats

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        errors, _, _ = least_squares.assess(projected, self.targets)
        return errors, errors

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Floats, Rules]:
        errors, intercepts, slopes = least_squares.assess(projected[:, None], self.targets)
        rules = {"intercepts": intercepts, "slopes": slopes, "errors": errors[:, 0]}
        return self.vote(projected, rules).astype(np.float32), rules

    def errors(self, votes: Floats, rules: Rules, layout: ClassBounds) -> Floats:
        return rules["errors"]

    def vote(self, projected: Floats, rules: Rules) -> Floats:
        return rules["intercepts"][:, None] + (rules["slopes"][:, None] @ projected)[:, 0]

    def narrow(self, rules: Rules) -> tuple[Floats | None, Rules]:
        basis, lengths = np.linalg.qr(rules["slopes"][..., None])
        return basis.mT, {**rules, "slopes": lengths[:, 0]}

    def max_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        return int(sizes.sum()) - 2, None

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        return 1, n_components

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 2e-10 * (n_components + 3) * n_components
