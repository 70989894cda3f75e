"""What classification and regression do differently in an automatic fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic import blend
from rpdask.ensemble import voting

_VOTES_FOR_COSTS = 1000


class HeldOut(NamedTuple):
    """The members' predictions for rows that they were not fitted to."""

    rows: Integers  # Their numbers among all the training rows.
    predictions: Floats  # (n_members, n_rows, n_targets)
    groups: Integers | None  # (n_rows,)


class Target(ABC):
    """What is to be predicted, for every training row."""

    # The factors by which held-out rows may move a ridge's scores away from their mean.
    stretch_range: ClassVar[tuple[float, float]] = (0.5, 4.0)
    # The precision in which ridges are fitted.
    dtype: ClassVar[type[np.floating]] = np.float32

    @property
    @abstractmethod
    def strata(self) -> Integers:
        """The indices whose proportions folds and samples keep."""

    @abstractmethod
    def matrix(self, rows: Integers) -> Floats:
        """Return what a ridge is fitted to, of shape (len(rows), n_targets)."""

    @abstractmethod
    def from_scores(self, scores: Floats) -> Floats:
        """Turn a ridge's scores into predictions that can be averaged with any other member's."""

    @abstractmethod
    def standings(self, held_out: HeldOut) -> Floats:
        """Say by how many standard errors each member is behind the best."""

    @abstractmethod
    def weigh(self, held_out: HeldOut, favour: Floats) -> Floats:
        """Return the members weights that add up to 1. `favour` multiplies them."""

    @abstractmethod
    def errors(self, held_out: HeldOut) -> Floats:
        """Compute each member's error, as users are shown it."""


@dataclass(frozen=True)
class Classes(Target):
    """Class indices. Each member predicts shares of votes."""

    labels: Integers
    risk: voting.Risk

    @property
    def strata(self) -> Integers:
        return self.labels

    def matrix(self, rows: Integers) -> Floats:
        return (self.labels[rows, None] == np.arange(len(self.risk.priors))).astype(np.float64)

    def from_scores(self, scores: Floats) -> Floats:
        return voting.nearest_shares(scores)

    def standings(self, held_out: HeldOut) -> Floats:
        _, standings = self._alone(held_out)
        return standings

    def weigh(self, held_out: HeldOut, favour: Floats) -> Floats:
        truth = self.matrix(held_out.rows)
        emphasis = self._emphasis(held_out)
        stacked = blend.stack_weights(held_out.predictions, truth, emphasis, self.risk.priors)
        sharpness, standings = self._alone(held_out)
        return blend.combine_weights(stacked, sharpness * np.exp(-(standings**2) / 2), favour)

    def errors(self, held_out: HeldOut) -> Floats:
        return (held_out.predictions.argmax(axis=2) != self.labels[held_out.rows]).mean(axis=1)

    def calibrate(self, held_out: HeldOut, weights: Floats) -> tuple[float, Floats]:
        """Fit the sharpness and the offsets that turn the blend's shares into probabilities."""
        shares = np.tensordot(weights, held_out.predictions, 1)
        truth = self.matrix(held_out.rows)
        emphasis = self._emphasis(held_out)
        has_every_class = truth.any(axis=0).all()
        if has_every_class:
            sharpness, offsets = blend.calibrate_blend(shares, truth, emphasis, self.risk.priors)
        else:
            proportions = np.bincount(self.labels) / len(self.labels)
            sharpness, offsets = blend.calibrate_in_part(
                shares, truth, emphasis, self.risk.priors, proportions
            )
        regrets = self.risk.costs - self.risk.costs.diagonal()[:, None]
        worst = regrets.max(axis=1)
        is_by_class = worst.all() and (regrets == worst[:, None] * (1 - np.eye(len(worst)))).all()
        if is_by_class or not has_every_class:
            # With one cost for each true class, Bayes's rule shifts the log-odds by its logarithm.
            shifts = np.log(np.maximum(worst, 1e-12))
            return sharpness, offsets - (shifts - shifts.mean()) / sharpness
        counts = voting.apportion(shares, _VOTES_FOR_COSTS)
        return sharpness, self.risk.fit_offsets(counts, self.labels[held_out.rows])

    def _alone(self, held_out: HeldOut) -> tuple[Floats, Floats]:
        """Calibrate each member by itself. Return its sharpness, and its Brier score's standing."""
        truth = self.matrix(held_out.rows)
        emphasis = self._emphasis(held_out)
        sharpnesses = []
        losses = []
        for shares in held_out.predictions:
            sharpness, offsets = blend.calibrate(shares, truth, emphasis, self.risk.priors)
            probabilities = voting.probabilities(shares - offsets, sharpness)
            sharpnesses.append(sharpness)
            losses.append(np.square(probabilities - truth).sum(axis=1))
        return np.array(sharpnesses), blend.standard_errors_behind(np.array(losses), emphasis)

    def _emphasis(self, held_out: HeldOut) -> Floats:
        """Weigh the rows so that the classes have their priors, and replicates count for less."""
        labels = self.labels[held_out.rows]
        sizes = np.bincount(labels, minlength=len(self.risk.priors))
        emphasis = len(labels) * np.maximum(self.risk.priors, 1e-12)[labels] / sizes[labels]
        residuals = self.matrix(held_out.rows) - held_out.predictions.mean(axis=0)
        return emphasis / blend.design_effect(residuals, held_out.groups)
