"""The base learners whose fits add up over chunks of rows: LDA, QDA and least squares.

Each finds the moments of a chunk, fits rules to the pooled moments, and scores a chunk by those
rules. Projected rows have shape (n_projections, n_components, n_rows). `targets` are class indices
in increasing order, or for least squares the numbers to predict.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers
from rpdask.ensemble.learners.base import Rules
from rpdask.kernels.chunked import Moments, find_moments, fit_rules, score_rows
from rpdask.kernels.discriminants import Discriminants
from rpdask.kernels.scoring import ClassBounds

_MIN_LEVERAGE_GAP = 1e-10


class ChunkedLearner(ABC):
    """The steps of a fit that never sees all its rows at once. It holds nothing of the rows."""

    @abstractmethod
    def moments(self, projected: Floats, targets: NDArray[Any]) -> Moments:
        """Describe one chunk."""

    @abstractmethod
    def fit(self, moments: Moments) -> Rules:
        """Fit each projection's rule, with all that `score` needs."""

    @abstractmethod
    def score(
        self, projected: Floats, targets: NDArray[Any], rules: Rules
    ) -> tuple[Floats, NDArray[Any]]:
        """Return each projection's total error on one chunk, and the votes that were counted."""

    @abstractmethod
    def for_voting(self, rules: Rules) -> Rules:
        """Keep the rules that the learner in memory would have fitted."""


@dataclass(frozen=True)
class ChunkedDiscriminant(ChunkedLearner):
    """LDA or QDA."""

    bounds: Integers  # Of the classes, if all the training rows were sorted by class.
    quadratic: bool
    leave_out: bool
    kept: tuple[str, ...]

    def moments(self, projected: Floats, targets: Integers) -> Moments:
        return find_moments(projected, self._bounds_of(targets), pooled=not self.quadratic)

    def fit(self, moments: Moments) -> Rules:
        return fit_rules(moments)._asdict()

    def score(
        self, projected: Floats, targets: Integers, rules: Rules
    ) -> tuple[Floats, NDArray[Any]]:
        layout = ClassBounds(self.bounds, self._bounds_of(targets), self.leave_out)
        return score_rows(projected, layout, Discriminants(**rules))

    def for_voting(self, rules: Rules) -> Rules:
        return {name: rules[name] for name in self.kept}

    def _bounds_of(self, labels: Integers) -> Integers:
        return np.searchsorted(labels, np.arange(len(self.bounds)))


@dataclass(frozen=True)
class ChunkedLeastSquares(ChunkedLearner):
    """Least squares, scored by its squared leave-one-out residuals."""

    n_rows: int

    def moments(self, projected: Floats, targets: Floats) -> Moments:
        """Treat the targets as one more component."""
        n_projections, _, n_rows = projected.shape
        last = np.broadcast_to(targets, (n_projections, 1, n_rows))
        return find_moments(np.concatenate([projected, last], axis=1), np.array([0, n_rows]), True)

    def fit(self, moments: Moments) -> Rules:
        sizes, means, scatters = moments
        # A discriminant of one class has the whitener, with its care for collinear components.
        of_components = Moments(sizes, means[..., :-1], scatters[..., :-1, :-1])
        whiteners = fit_rules(of_components).whiteners[:, 0]
        covariances = scatters[:, 0, -1, :-1, None] / (self.n_rows - 1)
        slopes = (whiteners.mT @ (whiteners @ covariances))[..., 0]
        centers = means[:, 0, :-1]
        intercepts = means[:, 0, -1] - (slopes * centers).sum(axis=1)
        return {
            "intercepts": intercepts,
            "slopes": slopes,
            "means": centers,
            "whiteners": whiteners,
        }

    def score(self, projected: Floats, targets: Floats, rules: Rules) -> tuple[Floats, Floats]:
        fitted = rules["intercepts"][:, None] + (rules["slopes"][:, None] @ projected)[:, 0]
        whitened = rules["whiteners"] @ (projected - rules["means"][..., None])
        distances = np.einsum("pdn,pdn->pn", whitened, whitened)
        leverages = 1 / self.n_rows + distances / (self.n_rows - 1)
        residuals = (targets - fitted) / np.maximum(1 - leverages, _MIN_LEVERAGE_GAP)
        return np.einsum("pn,pn->p", residuals, residuals), fitted

    def for_voting(self, rules: Rules) -> Rules:
        return {name: rules[name] for name in ("intercepts", "slopes")}
