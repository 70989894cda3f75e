"""Newton's method for multinomial logistic regression, on rows that are already whitened.

The first class has the score 0. Below, c counts the other classes, and m = c * (n_components + 1)
counts their weights.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.compiler.jit import subroutine
from rpdask.kernels.compiler.lanes import exp, log, maximum, total, where
from rpdask.kernels.compiler.tiles import full, load, load_first, repeat, scratch, store, width
from rpdask.kernels.covariance import add_multiple, dot
from rpdask.kernels.scoring import ClassBounds, labels_of

RIDGE = 1e-6
_MAX_STEPS = 100
_CONVERGED = 1e-7  # Newton's decrement before the last step, which squares it.
_MIN_PIVOT = 1e-14  # As a share of the Hessian's diagonal entry.
_LANES = 8


class Workspace(NamedTuple):
    """Memory for one candidate."""

    labels: Floats  # (n_train,)
    scored_labels: Floats  # (n_scored,)
    design: Floats  # (n_components + 1, tiles, lanes): whitened rows, then ones; zero past the end
    probabilities: Floats  # (c, tiles, lanes)
    mean: Floats  # (n_components,)
    scatter: Floats  # (n_components, n_components)
    variances: Floats  # (n_components,)
    whitener: Floats  # (n_components, n_components)
    weights: Floats  # (m,)
    gradient: Floats  # (m,)
    step: Floats  # (m,)
    hessian: Floats  # (m, m + padding): its upper triangle, and at last its whole inverse
    factor: Floats  # (m, m + padding): the upper triangular U for which U'U is the Hessian
    scores: Floats  # (c, lanes)
    leverages: Floats  # (c, c, lanes)
    system: Floats  # (c, c + 1, lanes)


def workspace(layout: ClassBounds, d: int) -> Workspace:
    """Make room to fit rows of d components."""
    c = len(layout.train) - 2
    m = c * (d + 1)
    n_tiles = int(layout.train[-1]) // _LANES + 1
    n_padded = m // _LANES + 3  # Rows of the matrices are worked on two tiles at a time.
    return Workspace(
        labels=labels_of(layout.train).astype(np.float64),
        scored_labels=labels_of(layout.scored).astype(np.float64),
        design=scratch(d + 1, n_tiles, dtype=np.float64),
        probabilities=scratch(c, n_tiles, dtype=np.float64),
        mean=np.zeros(d),
        scatter=np.zeros((d, d)),
        variances=np.zeros(d),
        whitener=np.zeros((d, d)),
        weights=np.zeros(m),
        gradient=np.zeros(m),
        step=np.zeros(m),
        hessian=scratch(m, n_padded, dtype=np.float64).reshape(m, -1),
        factor=scratch(m, n_padded, dtype=np.float64).reshape(m, -1),
        scores=scratch(c, dtype=np.float64),
        leverages=scratch(c, c, dtype=np.float64),
        system=scratch(c, c + 1, dtype=np.float64),
    )


@subroutine
def maximise(work: Workspace) -> None:
    """Find the weights with the largest penalised likelihood."""
    weights, step = work.weights, work.step
    for i in range(len(weights)):
        weights[i] = step[i] = 0.0
    lowest_loss = decrement = np.inf
    for _ in range(_MAX_STEPS):
        loss = _evaluate(work)
        if decrement < _CONVERGED:
            return
        if not loss <= lowest_loss:  # The step overshot: take half of it back.
            for i in range(len(weights)):
                step[i] /= 2
                weights[i] -= step[i]
            continue
        lowest_loss = loss
        _differentiate(work)
        _factorise(work.hessian, work.factor)
        for i in range(len(weights)):
            step[i] = work.gradient[i]
        _solve(work.factor, step)
        decrement = 0.0
        for i in range(len(weights)):
            decrement += step[i] * work.gradient[i]
            weights[i] += step[i]


@subroutine
def _evaluate(work: Workspace) -> float:
    """Set each row's probabilities, and give the penalised negative log-likelihood."""
    design, scores = work.design, work.scores
    n_terms = len(design)
    loss = full(design, 0.0)
    for tile in range(design.shape[1]):
        start = tile * width(design)
        labels = load_first(work.labels, start, len(work.labels) - start)
        top = own = full(design, 0.0)
        for a in range(len(scores)):
            score = full(design, 0.0)
            for j in range(n_terms):
                score += load(design, (j, tile)) * repeat(work.weights, a * n_terms + j)
            store(scores, a, score)
            top = maximum(top, score)
            own = where(labels == a + 1, score, own)
        sums = exp(0.0 - top)
        for a in range(len(scores)):
            store(scores, a, exp(load(scores, a) - top))
            sums += load(scores, a)
        for a in range(len(scores)):
            store(work.probabilities, (a, tile), load(scores, a) / sums)
        loss += load(design, (n_terms - 1, tile)) * (top - own + log(sums))
    penalty = 0.0
    for a in range(len(scores)):
        for j in range(n_terms - 1):  # The intercepts have no ridge.
            penalty += work.weights[a * n_terms + j] * work.weights[a * n_terms + j]
    return total(loss) + RIDGE / 2 * penalty


@subroutine
def residual(work: Workspace, a: int, tile: int) -> Any:
    """Return 1 for a row of class a + 1 and 0 for any other, less the probability of that class."""
    start = tile * width(work.design)
    labels = load_first(work.labels, start, len(work.labels) - start)
    return where(labels == a + 1, 1.0, 0.0) - load(work.probabilities, (a, tile))


@subroutine
def _differentiate(work: Workspace) -> None:
    """Set the gradient, and the upper triangle of the Hessian."""
    design = work.design
    n_terms, n_tiles, _ = design.shape
    for a in range(len(work.probabilities)):
        for b in range(a, len(work.probabilities)):
            for j in range(0, n_terms, 2):
                for k in range(j - j % 3, n_terms, 3):
                    _set_six_entries(work.hessian, design, work.probabilities, a, b, j, k)
        for j in range(n_terms):
            sums = full(design, 0.0)
            for tile in range(n_tiles):
                sums += residual(work, a, tile) * load(design, (j, tile))
            i = a * n_terms + j
            ridge = RIDGE if j < n_terms - 1 else 0.0
            work.gradient[i] = total(sums) - ridge * work.weights[i]
            work.hessian[i, i] += ridge


@subroutine
def _set_six_entries(
    hessian: Floats, design: Floats, probabilities: Floats, a: int, b: int, j: int, k: int
) -> None:
    """Set two rows from j and three columns from k, in the symmetric block of classes a and b.

    Six sums share their reads, and still fit in the registers of AVX2.
    """
    n_terms, n_tiles, _ = design.shape
    js = j, min(j + 1, n_terms - 1)
    ks = k, min(k + 1, n_terms - 1), min(k + 2, n_terms - 1)
    same_class = 1.0 if a == b else 0.0
    s00 = s01 = s02 = s10 = s11 = s12 = full(design, 0.0)
    for tile in range(n_tiles):
        weight = load(probabilities, (a, tile)) * (same_class - load(probabilities, (b, tile)))
        x = weight * load(design, (js[0], tile))
        s00 += x * load(design, (ks[0], tile))
        s01 += x * load(design, (ks[1], tile))
        s02 += x * load(design, (ks[2], tile))
        x = weight * load(design, (js[1], tile))
        s10 += x * load(design, (ks[0], tile))
        s11 += x * load(design, (ks[1], tile))
        s12 += x * load(design, (ks[2], tile))
    entries = (total(s00), total(s01), total(s02)), (total(s10), total(s11), total(s12))
    top, left = a * n_terms, b * n_terms
    for row in range(2):
        for column in range(3):
            entry = entries[row][column]
            hessian[np.uint64(top + js[row]), np.uint64(left + ks[column])] = entry
            hessian[np.uint64(top + ks[column]), np.uint64(left + js[row])] = entry


@subroutine
def _factorise(hessian: Floats, factor: Floats) -> None:
    """Find Cholesky's factor, a row at a time. What lies below its diagonal means nothing."""
    m, n_lanes = len(hessian), width(hessian)
    for i in range(m):
        for start in range(i - i % n_lanes, m, 2 * n_lanes):
            left = load(hessian, (i, start))
            right = load(hessian, (i, start + n_lanes))
            for k in range(i):
                above = repeat(factor, (k, i))
                left -= above * load(factor, (k, start))
                right -= above * load(factor, (k, start + n_lanes))
            store(factor, (i, start), left)
            store(factor, (i, start + n_lanes), right)
        least = _MIN_PIVOT * hessian[i, i]
        # A weight with no curvature at all takes no step.
        root = np.sqrt(max(factor[i, i] + least, least)) if least > 0 else np.inf
        for start in range(i - i % n_lanes, m, n_lanes):
            store(factor, (i, start), load(factor, (i, start)) * (1 / root))
        factor[i, i] = root


@subroutine
def _solve(factor: Floats, vector: Floats) -> None:
    """Multiply `vector`, in place, by the inverse of the Hessian."""
    m = len(vector)
    for i in range(m):
        vector[i] /= factor[i, i]
        add_multiple(vector[i + 1 :], -vector[i], factor[i, i + 1 :], m - i - 1)
    for i in range(m - 1, -1, -1):
        vector[i] -= dot(factor[i, i + 1 :], vector[i + 1 :], m - i - 1)
        vector[i] /= factor[i, i]


@subroutine
def invert_hessian(work: Workspace) -> None:
    """Replace the Hessian of the last step by its inverse, from the last row up."""
    inverse, factor = work.hessian, work.factor
    m, n_lanes = len(inverse), width(inverse)
    for i in range(m - 1, -1, -1):
        scale = 1 / factor[i, i]
        for start in range(i - i % n_lanes, m, n_lanes):
            sums = full(inverse, 0.0)
            for k in range(i + 1, m):
                sums -= repeat(factor, (i, k)) * load(inverse, (k, start))
            store(inverse, (i, start), sums * scale)
        diagonal = scale
        for k in range(i + 1, m):
            inverse[k, i] = inverse[i, k]
            diagonal -= factor[i, k] * inverse[i, k]
        inverse[i, i] = diagonal * scale
