"""Multinomial logistic regression on each candidate, with approximate leave-one-out.

The rows are whitened first. A faint ridge on the whitened weights then keeps them finite on
separable data, and leaves the fit unchanged by any invertible map of the rows.
"""

import numpy as np

from rpdask._typing import Floats, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import count, maximum, where
from rpdask.kernels.compiler.tiles import first, full, load, load_first, repeat, store, width
from rpdask.kernels.covariance import whiten_all
from rpdask.kernels.discriminants import no_ranking, rank
from rpdask.kernels.newton import RIDGE, Workspace, invert_hessian, maximise, residual, workspace
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, Tally, empty_tally

__all__ = ["RIDGE", "assess"]


def assess(projected: Floats, layout: ClassBounds) -> tuple[Tally, Floats, Floats]:
    """Count each candidate's errors, and fit each block's last candidate.

    The fit gives scores, of which the lowest wins, by intercepts (n_blocks, n_classes) and slopes
    (n_blocks, n_classes, n_components).
    """
    n_blocks, _, d, _ = projected.shape
    n_classes = len(layout.train) - 1
    intercepts = np.zeros((n_blocks, n_classes))
    slopes = np.zeros((n_blocks, n_classes, d))
    tally = empty_tally(projected, layout.n_scored)
    _assess(projected, layout, workspace(layout, d), tally, intercepts, slopes)
    return tally, intercepts, slopes


@kernel
def _assess(
    projected: Floats,
    layout: ClassBounds,
    work: Workspace,
    tally: Tally,
    intercepts: Floats,
    slopes: Floats,
) -> None:
    for block in range(projected.shape[0]):
        limit = np.int64(UNKNOWN)
        for candidate in range(projected.shape[1]):
            rows = projected[block, candidate]
            _set_design(rows, layout.train[-1], work)
            maximise(work)
            _unwhiten(work, intercepts[block], slopes[block])
            errors = _count_errors(
                rows, layout, intercepts[block], slopes[block], work, limit, tally.votes[block]
            )
            tally.lower_bounds[block, candidate] = errors
            if errors < limit:
                tally.upper_bounds[block, candidate] = limit = errors


@subroutine
def _set_design(rows: Floats, n_rows: int, work: Workspace) -> None:
    design = work.design
    d = len(rows)
    whiten_all(rows, n_rows, design, work.mean, work.scatter, work.variances, work.whitener)
    for tile in range(design.shape[1]):
        for j in range(d - 1, -1, -1):
            x = full(rows, 0.0)
            for k in range(j + 1):
                x += load(design, (k, tile)) * repeat(work.whitener, (j, k))
            store(design, (j, tile), x)
        store(design, (d, tile), where(first(rows, n_rows - tile * width(rows)), 1.0, 0.0))


@subroutine
def _unwhiten(work: Workspace, intercepts: Floats, slopes: Floats) -> None:
    d = len(work.mean)
    for g in range(1, len(intercepts)):
        start = (g - 1) * (d + 1)
        intercept = -work.weights[start + d]
        for k in range(d):
            slope = 0.0
            for j in range(k, d):
                slope -= work.weights[start + j] * work.whitener[j, k]
            slopes[g, k] = slope
            intercept -= slope * work.mean[k]
        intercepts[g] = intercept


@subroutine
def _count_errors(
    rows: Floats,
    layout: ClassBounds,
    intercepts: Floats,
    slopes: Floats,
    work: Workspace,
    limit: int,
    votes: Votes,
) -> int:
    """Count the errors, stopping once there are `limit` of them."""
    if layout.leave_out:
        invert_hessian(work)
    errors = 0
    for start in range(0, len(work.scored_labels), width(rows)):
        n_left = len(work.scored_labels) - start
        row = layout.scored[0] + start
        for g in range(1, len(intercepts)):
            score = repeat(intercepts, g)
            for j in range(len(rows)):
                score += load_first(rows, (j, row), n_left) * repeat(slopes, (g, j))
            store(work.scores, g - 1, score)
        if layout.leave_out:
            _find_leverages(work, start // width(rows))
            _leave_out(work, start // width(rows))
        ranking = rank(no_ranking(rows), np.int64(0), full(rows, 0.0))
        for g in range(1, len(intercepts)):
            ranking = rank(ranking, g, load(work.scores, g - 1))
        winner = ranking[0]
        store(votes, start, winner)
        wrong = winner != load_first(work.scored_labels, start, n_left)
        errors += count(wrong & first(rows, n_left))
        if errors >= limit:
            break
    return errors


@subroutine
def _find_leverages(work: Workspace, tile: int) -> None:
    """Find Q, whose entry (a, b) is x' B x for the block B of the Hessian's inverse at (a, b)."""
    design = work.design
    n_terms = len(design)
    for a in range(len(work.scores)):
        for b in range(a + 1):
            leverage = full(design, 0.0)
            for j in range(n_terms):
                product = full(design, 0.0)
                for k in range(n_terms):
                    entry = repeat(work.hessian, (a * n_terms + j, b * n_terms + k))
                    product += entry * load(design, (k, tile))
                leverage += product * load(design, (j, tile))
            store(work.leverages, (a, b), leverage)
            store(work.leverages, (b, a), leverage)


@subroutine
def _leave_out(work: Workspace, tile: int) -> None:
    """Move the scores by one Newton step away from each row: Q (I - W Q)^-1 (y - p)."""
    q = work.leverages
    system = work.system
    c = len(q)
    for b in range(c):
        mean = full(q, 0.0)
        for a in range(c):
            mean += load(work.probabilities, (a, tile)) * load(q, (a, b))
        for a in range(c):
            x = load(work.probabilities, (a, tile)) * (load(q, (a, b)) - mean)
            store(system, (a, b), (1.0 if a == b else 0.0) - x)
        store(system, (b, c), residual(work, b, tile))
    for pivot in range(c):  # Gaussian elimination.
        scale = 1 / maximum(load(system, (pivot, pivot)), 1e-12)
        for b in range(pivot + 1, c + 1):
            x = load(system, (pivot, b)) * scale
            store(system, (pivot, b), x)
            for a in range(pivot + 1, c):
                store(system, (a, b), load(system, (a, b)) - load(system, (a, pivot)) * x)
    for pivot in range(c - 1, -1, -1):  # Back substitution.
        x = load(system, (pivot, c))
        for a in range(pivot):
            store(system, (a, c), load(system, (a, c)) - load(system, (a, pivot)) * x)
        for a in range(c):
            store(work.scores, a, load(work.scores, a) + load(q, (a, pivot)) * x)
