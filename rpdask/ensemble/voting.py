"""From a vote matrix to alpha, or to one offset for each class, and then to probabilities.

`losses[i, g]` is what it adds to the estimated risk to give row i the class g.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rpdask._typing import Floats, Integers, Votes

_MAX_SWEEPS = 10
_MAX_CLASSES_IN_TURN = 12  # Up to here, one pass over the votes for each class is quickest.
_EVIDENCE = 2.0  # Standard errors by which an offset must lower the risk, or it only fits noise.


@dataclass(frozen=True)
class Risk:
    """What the user has said about the decision, as the risk that the offsets minimise."""

    priors: Floats  # (n_classes,)
    costs: Floats  # (n_classes, n_classes): by true class, then by predicted class
    alpha: float | None = None  # If it is fixed, nothing is fitted.

    def fit_offsets(self, counts: Integers, labels: Integers) -> Floats:
        """Find the share to take off each class's votes. Of two classes, the second's is alpha."""
        if self.alpha is not None:
            return alpha_offsets(self.alpha)
        losses = row_losses(labels, self.priors, self.costs)
        if len(self.priors) == 2:
            return alpha_offsets(fit_alpha(counts, losses))
        return fit_offsets(counts, losses, self.priors)


def count_votes(votes: Votes, n_classes: int) -> Integers:
    """Turn votes (n_blocks, n_rows) into counts (n_rows, n_classes)."""
    n_rows = votes.shape[1]
    if n_classes > _MAX_CLASSES_IN_TURN:
        cells = votes + n_classes * np.arange(n_rows)
        return np.bincount(cells.ravel(), minlength=n_rows * n_classes).reshape(n_rows, n_classes)
    counts = np.empty((n_rows, n_classes), np.int64)
    for g in range(1, n_classes):
        counts[:, g] = np.add.reduce(votes == g, axis=0, dtype=np.int32)
    counts[:, 0] = len(votes) - counts[:, 1:].sum(axis=1)
    return counts


def nearest_shares(scores: Floats) -> Floats:
    """Project each row of scores onto the simplex: shares that are not negative, and add to 1."""
    scores = scores - scores.max(axis=1, keepdims=True)
    excesses = np.sort(scores, axis=1)[:, ::-1].cumsum(axis=1) - 1
    cuts = (excesses / np.arange(1, scores.shape[1] + 1)).max(axis=1, keepdims=True)
    return np.maximum(scores - cuts, 0)


def apportion(shares: Floats, n_blocks: int) -> Integers:
    """Turn each row's shares into whole votes that add up to `n_blocks`."""
    bounds = np.rint(n_blocks * shares.cumsum(axis=1)).astype(np.int64)
    return np.diff(bounds, axis=1, prepend=0)


def spell_out(counts: Integers) -> Votes:
    """List votes of shape (n_blocks, n_rows) that have these counts (n_rows, n_classes)."""
    classes = np.tile(np.arange(counts.shape[1], dtype=np.int16), len(counts))
    return classes.repeat(counts.ravel()).reshape(len(counts), -1).T


def row_losses(labels: Integers, priors: Floats, costs: Floats) -> Floats:
    """Share each class's prior among its rows. `costs` is indexed by true class, then given."""
    return (priors / np.bincount(labels, minlength=len(priors)))[labels, None] * costs[labels]


def fit_alpha(counts: Integers, losses: Floats) -> float:
    """Find the share of votes above which a row is best given the second of two classes."""
    n_blocks = int(counts[0].sum())
    risks = _risks_of_cuts(counts[:, 1], losses[:, 1] - losses[:, 0], n_blocks)
    if len(_minimisers(risks)) == 1 and risks.argmin() == n_blocks:
        return 1.0
    return (_central_minimiser(risks[:-1]) + 0.5) / n_blocks


def alpha_offsets(alpha: float) -> Floats:
    """Compute the two offsets that put the boundary at alpha."""
    return np.array([1 - alpha, alpha])


def fit_offsets(counts: Integers, losses: Floats, priors: Floats) -> Floats:
    """Find the share of votes to take off each class before the largest wins.

    From plain plurality, each class in turn gets the scan that finds alpha, while the risk
    clearly falls.
    """
    n_blocks = int(counts[0].sum())
    n_classes = counts.shape[1]
    # Fractions of a vote hand a tie to the likelier class.
    fractions = np.argsort(np.argsort(-priors, kind="stable")) / n_classes
    standings = _Standings(counts, fractions)
    steps = standings.steps
    losses_by_class = np.ascontiguousarray(losses.T)
    for _ in range(_MAX_SWEEPS):
        before = steps.copy()
        for g in np.argsort(fractions):
            leads, rivals = standings.leads_of(g)
            levels = np.clip(leads + n_blocks, 0, 2 * n_blocks + 1)
            changes = losses_by_class[g] - losses[np.arange(len(losses)), rivals]
            risks = _risks_of_cuts(levels, changes, 2 * n_blocks + 1)[:-1]
            old = steps[g] + n_blocks
            new = _central_minimiser(risks)
            moved = changes[(levels > min(old, new)) & (levels <= max(old, new))]
            if risks[old] - risks[new] > _EVIDENCE * np.linalg.norm(moved) + 1e-12:
                standings.set_step(g, new - n_blocks)
        if (steps == before).all():
            break
    offsets = (steps + fractions) / n_blocks
    return offsets - offsets.mean() + 1 / n_classes


class _Standings:
    """Each row's two leading classes, so that a scan need not look at all the others."""

    def __init__(self, counts: Integers, fractions: Floats) -> None:
        self.steps = np.zeros(len(fractions), np.int64)  # Whole votes taken off each class.
        self._counts = counts
        self._counts_by_class = np.ascontiguousarray(counts.T, np.int32)
        self._fractions = fractions
        self._leaders = np.empty((2, len(counts)), np.int64)
        self._scores = np.empty((2, len(counts)))
        self._rank(np.arange(len(counts)))

    def leads_of(self, g: int) -> tuple[Integers, Integers]:
        """Find by how many votes class g leads its best rival in each row, and that rival."""
        is_first = self._leaders[0] == g
        rivals = np.where(is_first, self._leaders[1], self._leaders[0])
        rival_scores = np.where(is_first, self._scores[1], self._scores[0])
        leads = np.ceil(self._counts_by_class[g] - self._fractions[g] - rival_scores)
        return leads.astype(np.int64), rivals

    def set_step(self, g: int, step: int) -> None:
        """Take `step` votes off class g, and rank again the rows where that can matter."""
        self.steps[g] = step
        scores = self._counts_by_class[g] - self._fractions[g] - step
        self._rank(np.flatnonzero((self._leaders == g).any(axis=0) | (scores > self._scores[1])))

    def _rank(self, rows: Integers) -> None:
        scores = self._counts[rows] - self._fractions
        scores -= self.steps
        each = np.arange(len(rows))
        for place in range(2):
            leaders = scores.argmax(axis=1)
            self._leaders[place, rows] = leaders
            self._scores[place, rows] = scores[each, leaders]
            scores[each, leaders] = -np.inf


def margins(shares: Floats, offsets: Floats) -> Floats:
    """Take the offsets off the shares. The largest margin wins, and the first on a tie."""
    if len(offsets) == 2:  # Mirrored, so that rounding cannot move a share across alpha.
        return np.outer(shares[:, 1] - offsets[1], [-1, 1])
    return shares - offsets


def default_sharpness(n_classes: int) -> float:
    """Return the factor from margins to log-odds that had the best Brier score on real data."""
    return 3.0 if n_classes == 2 else 7.0


def probabilities(margins: Floats, sharpness: float) -> Floats:
    """Map vote shares less offsets to probabilities that rank the classes as the margins do."""
    return special.softmax(sharpness * margins, axis=1)


def _risks_of_cuts(levels: Integers, changes: Floats, top: int) -> Floats:
    """For each cut from 0 to `top`, add up the changes of the rows whose level is above it."""
    at_level = np.bincount(levels, changes, top + 1)
    return at_level.sum() - at_level.cumsum()


def _minimisers(risks: Floats) -> Integers:
    return np.flatnonzero(risks <= risks.min() + 1e-11 * np.abs(risks).max())


def _central_minimiser(risks: Floats) -> int:
    cuts = _minimisers(risks)
    return int(cuts[np.abs(2 * cuts - cuts[0] - cuts[-1]).argmin()])
