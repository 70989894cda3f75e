"""Multinomial logistic regression by Newton's method, with approximate leave-one-out.

The rows are whitened first. A faint ridge on the whitened weights then keeps them finite on
separable data, and leaves the fit unchanged by any invertible map of the rows.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import (
    count,
    exp,
    first,
    full,
    load,
    load_first,
    log,
    maximum,
    scratch,
    store,
    total,
    where,
    width,
)
from rpdask.kernels.covariance import dot, three_sums, whiten, whiten_all
from rpdask.kernels.discriminants import no_ranking, rank
from rpdask.kernels.scoring import ClassBounds, Tally, empty_tally, labels_of

RIDGE = 1e-6
_MAX_STEPS = 100
_CONVERGED = 1e-7  # Newton's decrement before the last step, which squares it.


class _Workspace(NamedTuple):
    """Below, c is one less than the number of classes, and m is c * (n_components + 1)."""

    labels: Floats  # Of the training rows,
    scored_labels: Floats  # and of the scored ones.
    design: Floats  # (n_components + 1, tiles, lanes): whitened rows, then ones; zero past the end
    chances: Floats  # (c, tiles, lanes)
    weighted: Floats  # (tiles, lanes)
    mean: Floats
    scatter: Floats
    variances: Floats
    whitener: Floats
    weights: Floats  # (m,)
    gradient: Floats  # (m,)
    step: Floats  # (m,)
    hessian: Floats  # (m, m)
    diagonal: Floats  # (m,)
    inverse_root: Floats  # (m, m)
    scores: Floats  # (c, lanes)
    images: Floats  # (c, m, lanes)
    leverages: Floats  # (c, c, lanes)
    system: Floats  # (c, c + 1, lanes)


def assess(projected: Floats, layout: ClassBounds) -> tuple[Tally, Floats, Floats]:
    """Count each candidate's errors. Give each block's last one as scores, of which the lowest
    wins: intercepts (n_blocks, n_classes) and slopes (n_blocks, n_classes, n_components)."""
    n_blocks, _, d, _ = projected.shape
    c, tiles = len(layout.train) - 2, int(layout.train[-1]) // 8 + 1
    m = c * (d + 1)
    work = _Workspace._make(
        (
            *(labels_of(bounds).astype(np.float64) for bounds in (layout.train, layout.scored)),
            *(
                scratch(*shape, dtype=np.float64)
                for shape in ((d + 1, tiles), (c, tiles), (tiles,))
            ),
            *(np.zeros(shape) for shape in (d, (d, d), d, (d, d), m, m, m, (m, m), m, (m, m))),
            *(scratch(*shape, dtype=np.float64) for shape in ((c,), (c, m), (c, c), (c, c + 1))),
        )
    )
    intercepts, slopes = np.zeros((n_blocks, c + 1)), np.zeros((n_blocks, c + 1, d))
    tally = empty_tally(projected, layout.n_scored)
    _assess(projected, layout, work, tally, intercepts, slopes)
    return tally, intercepts, slopes


@kernel
def _assess(
    projected: Floats,
    layout: ClassBounds,
    work: _Workspace,
    tally: Tally,
    intercepts: Floats,
    slopes: Floats,
) -> None:
    for block in range(projected.shape[0]):
        for candidate in range(projected.shape[1]):
            rows = projected[block, candidate]
            _set_design(rows, layout.train[-1], work)
            _maximise(work)
            _unwhiten(work, intercepts[block], slopes[block])
            errors = _count_errors(
                rows, layout, intercepts[block], slopes[block], work, tally.votes[block]
            )
            tally.floors[block, candidate] = tally.ceilings[block, candidate] = errors


@subroutine
def _set_design(rows: Floats, n_rows: int, work: _Workspace) -> None:
    design, d = work.design, len(rows)
    whiten_all(rows, n_rows, design, work.mean, work.scatter, work.variances, work.whitener)
    for tile in range(design.shape[1]):
        for j in range(d - 1, -1, -1):
            x = full(rows, 0.0)
            for k in range(j + 1):
                x += load(design, (k, tile)) * work.whitener[j, k]
            store(design, (j, tile), x)
        store(design, (d, tile), where(first(rows, n_rows - tile * width(rows)), 1.0, 0.0))


@subroutine
def _maximise(work: _Workspace) -> None:
    weights, step, root = work.weights, work.step, work.inverse_root
    for i in range(len(weights)):
        weights[i] = step[i] = 0.0
    lowest, decrement = np.inf, np.inf
    for _ in range(_MAX_STEPS):
        loss = _evaluate(work)
        if decrement < _CONVERGED:
            return
        if not loss <= lowest:  # The step overshot: take half of it back.
            for i in range(len(weights)):
                step[i] /= 2
                weights[i] -= step[i]
            continue
        _differentiate(work)
        whiten(work.hessian, 1, work.diagonal, 1e-14, root)
        lowest, decrement = loss, 0.0
        for i in range(len(weights)):
            whitened, step[i] = dot(root[i], work.gradient, i + 1), 0.0
            for k in range(i + 1):
                step[k] += whitened * root[i, k]
            decrement += whitened * whitened
        for i in range(len(weights)):
            weights[i] += step[i]


@subroutine
def _evaluate(work: _Workspace) -> float:
    """Set each row's chances, and give the penalised negative log-likelihood."""
    design, scores, n_terms = work.design, work.scores, len(work.design)
    loss = full(design, 0.0)
    for tile in range(design.shape[1]):
        start = tile * width(design)
        labels = load_first(work.labels, start, len(work.labels) - start)
        top = own = full(design, 0.0)
        for a in range(len(scores)):
            score = full(design, 0.0)
            for j in range(n_terms):
                score += load(design, (j, tile)) * work.weights[a * n_terms + j]
            store(scores, a, score)
            top, own = maximum(top, score), where(labels == a + 1, score, own)
        sums = exp(0.0 - top)
        for a in range(len(scores)):
            store(scores, a, exp(load(scores, a) - top))
            sums += load(scores, a)
        for a in range(len(scores)):
            store(work.chances, (a, tile), load(scores, a) / sums)
        loss += load(design, (n_terms - 1, tile)) * (top - own + log(sums))
    penalty = 0.0
    for i in range(len(work.weights)):
        penalty += work.weights[i] ** 2 * (i % n_terms < n_terms - 1)
    return total(loss) + RIDGE / 2 * penalty


@subroutine
def _differentiate(work: _Workspace) -> None:
    design, chances, (n_terms, n_tiles, _) = work.design, work.chances, work.design.shape
    for a in range(len(chances)):
        for j in range(n_terms):
            sums, i = full(design, 0.0), a * n_terms + j
            for tile in range(n_tiles):
                sums += _residual(work, a, tile) * load(design, (j, tile))
            for b in range(a + 1):
                for tile in range(n_tiles):
                    weight = load(chances, (a, tile)) * (1.0 * (a == b) - load(chances, (b, tile)))
                    store(work.weighted, tile, weight * load(design, (j, tile)))
                for start in range(0, j + 1, 3):
                    for offset, entry in enumerate(three_sums(work.weighted, design, start, j)):
                        k = min(start + offset, j)
                        work.hessian[i, b * n_terms + k] = entry
                        work.hessian[a * n_terms + k, b * n_terms + j] = entry
            ridge = RIDGE * (j < n_terms - 1)
            work.gradient[i] = total(sums) - ridge * work.weights[i]
            work.hessian[i, i] += ridge
            work.diagonal[i] = work.hessian[i, i]


@subroutine
def _residual(work: _Workspace, a: int, tile: int) -> Any:
    start = tile * width(work.design)
    labels = load_first(work.labels, start, len(work.labels) - start)
    return where(labels == a + 1, 1.0, 0.0) - load(work.chances, (a, tile))


@subroutine
def _unwhiten(work: _Workspace, intercepts: Floats, slopes: Floats) -> None:
    d = len(work.mean)
    for g in range(1, len(intercepts)):
        weights = work.weights[(g - 1) * (d + 1) :]
        intercepts[g] = -weights[d]
        for k in range(d):
            slopes[g, k] = 0.0
            for j in range(k, d):
                slopes[g, k] -= weights[j] * work.whitener[j, k]
            intercepts[g] -= slopes[g, k] * work.mean[k]


@subroutine
def _count_errors(
    rows: Floats,
    layout: ClassBounds,
    intercepts: Floats,
    slopes: Floats,
    work: _Workspace,
    votes: Votes,
) -> int:
    errors, n_scored = 0, len(work.scored_labels)
    for start in range(0, n_scored, width(rows)):
        for g in range(1, len(intercepts)):
            score = full(rows, intercepts[g])
            for j in range(len(rows)):
                score += (
                    load_first(rows, (j, layout.scored[0] + start), n_scored - start) * slopes[g, j]
                )
            store(work.scores, g - 1, score)
        if layout.leave_out:
            _leave_out(work, start // width(rows))
        ranking = rank(no_ranking(rows), np.int64(0), full(rows, 0.0))
        for g in range(1, len(intercepts)):
            ranking = rank(ranking, g, load(work.scores, g - 1))
        store(votes, start, ranking[0])
        wrong = ranking[0] != load_first(work.scored_labels, start, n_scored - start)
        errors += count(wrong & first(rows, n_scored - start))
    return errors


@subroutine
def _leave_out(work: _Workspace, tile: int) -> None:
    """Move the scores by one Newton step away from each row: Q (I - W Q)^-1 (y - p)."""
    q, system, (c, m, _), n_terms = work.leverages, work.system, work.images.shape, len(work.design)
    for a in range(c):
        for i in range(m):
            x = full(q, 0.0)
            for j in range(min(n_terms, i + 1 - a * n_terms)):
                x += load(work.design, (j, tile)) * work.inverse_root[i, a * n_terms + j]
            store(work.images, (a, i), x)
        for b in range(a + 1):
            x = full(q, 0.0)
            for i in range(a * n_terms, m):
                x += load(work.images, (a, i)) * load(work.images, (b, i))
            store(q, (a, b), x)
            store(q, (b, a), x)
    for b in range(c):
        mean = full(q, 0.0)
        for a in range(c):
            mean += load(work.chances, (a, tile)) * load(q, (a, b))
        for a in range(c):
            x = load(work.chances, (a, tile)) * (load(q, (a, b)) - mean)
            store(system, (a, b), 1.0 * (a == b) - x)
        store(system, (b, c), _residual(work, b, tile))
    for pivot in range(c):  # Gauss and Jordan's elimination.
        scale = 1 / maximum(load(system, (pivot, pivot)), 1e-12)
        for b in range(pivot + 1, c + 1):
            x = load(system, (pivot, b)) * scale
            for a in range(c):
                store(system, (a, b), load(system, (a, b)) - load(system, (a, pivot)) * x)
            store(system, (pivot, b), x)
    for a in range(c):
        score = load(work.scores, a)
        for b in range(c):
            score += load(q, (a, b)) * load(system, (b, c))
        store(work.scores, a, score)
