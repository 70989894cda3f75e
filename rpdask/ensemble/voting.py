"""From a vote matrix to alpha, or to one offset for each class, and then to probabilities.

`losses[i, g]` is what it adds to the estimated risk to give row i the class g.
"""

import numpy as np
from scipy import special

from rpdask._typing import Floats, Integers, Votes

_MAX_SWEEPS = 10
_EVIDENCE = 2.0  # Standard errors by which an offset must lower the risk, or it only fits noise.


def count_votes(votes: Votes, n_classes: int) -> Integers:
    """Turn votes (n_blocks, n_rows) into counts (n_rows, n_classes)."""
    counts = np.empty((votes.shape[1], n_classes), np.int64)
    for g in range(1, n_classes):
        counts[:, g] = np.add.reduce(votes == g, axis=0, dtype=np.int32)
    counts[:, 0] = len(votes) - counts[:, 1:].sum(axis=1)
    return counts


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
    """Give the two offsets that put the boundary at alpha."""
    return np.array([1 - alpha, alpha])


def fit_offsets(counts: Integers, losses: Floats, priors: Floats) -> Floats:
    """Find the share of votes to take off each class before the largest wins.

    From plain plurality, each class in turn gets the scan that finds alpha, while the risk
    clearly falls.
    """
    n_blocks, n_classes = int(counts[0].sum()), counts.shape[1]
    # Fractions of a vote hand a tie to the likelier class.
    fractions = np.argsort(np.argsort(-priors, kind="stable")) / n_classes
    steps, rows = np.zeros(n_classes, np.int64), np.arange(len(counts))
    for _ in range(_MAX_SWEEPS):
        before = steps.copy()
        for g in np.argsort(fractions):
            scores = counts - fractions - steps
            scores[:, g] = -np.inf
            rivals = scores.argmax(axis=1)
            leads = np.ceil(counts[:, g] - fractions[g] - scores[rows, rivals]).astype(np.int64)
            levels = np.clip(leads + n_blocks, 0, 2 * n_blocks + 1)
            changes = losses[:, g] - losses[rows, rivals]
            risks = _risks_of_cuts(levels, changes, 2 * n_blocks + 1)[:-1]
            old, new = steps[g] + n_blocks, _central_minimiser(risks)
            moved = changes[(levels > min(old, new)) & (levels <= max(old, new))]
            if risks[old] - risks[new] > _EVIDENCE * np.linalg.norm(moved) + 1e-12:
                steps[g] = new - n_blocks
        if (steps == before).all():
            break
    offsets = (steps + fractions) / n_blocks
    return offsets - offsets.mean() + 1 / n_classes


def margins(shares: Floats, offsets: Floats) -> Floats:
    """Take the offsets off the shares. The largest margin wins, and the first on a tie."""
    if len(offsets) == 2:  # Mirrored, so that rounding cannot move a share across alpha.
        return np.outer(shares[:, 1] - offsets[1], [-1, 1])
    return shares - offsets


def usual_sharpness(n_classes: int) -> float:
    """Give the log-odds for each unit between two margins that had the best Brier score."""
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
