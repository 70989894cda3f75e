"""Logistic regression as a base learner."""

from rpdask._typing import Floats, Keys, Votes
from rpdask.ensemble.learners.base import Bounds, Rules
from rpdask.ensemble.learners.discriminant import Linear
from rpdask.kernels import logistic
from rpdask.kernels.scoring import ClassBounds


class Logistic(Linear):
    """A linear rule like LDA's, fitted by maximum likelihood. Its "loo" is approximate."""

    name = "logistic"
    screens = False

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        tally, _, _ = logistic.assess(projected, layout)
        return tally.lower_bounds, tally.upper_bounds

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        tally, intercepts, slopes = logistic.assess(projected[:, None], layout)
        return tally.votes, {"intercepts": intercepts, "slopes": slopes}

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        n_weights = (n_classes - 1) * (n_components + 1)
        return 2e-8 * n_classes + 5e-10 * n_weights**2 * (1 + 5 * n_weights / n_train)
