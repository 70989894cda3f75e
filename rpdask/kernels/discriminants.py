"""Linear and quadratic discriminants, with leave-one-out in closed form.

A class's score is -2 log posterior up to a constant, so the lowest wins. See docs/method.md.
"""

from typing import Any, NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import kernel, subroutine
from rpdask.kernels.compiler.lanes import count, log, maximum, minimum, where
from rpdask.kernels.compiler.tiles import first, full, load, repeat, scratch, store, width
from rpdask.kernels.covariance import RIDGE, add_moments, mahalanobis, whiten
from rpdask.kernels.scoring import (
    UNKNOWN,
    ClassBounds,
    Tally,
    empty_tally,
    empty_votes,
    fill_tile,
    is_float32,
)

_FLOAT32_ERROR = 3e-7  # A few times float32's rounding error, per unit of condition number.
_MIN_LEVERAGE_GAP = 1e-10


class Discriminants(NamedTuple):
    """One fitted rule a block. Linear rules vote with `slopes`, quadratic ones without."""

    intercepts: Floats  # (n_blocks, n_classes)
    slopes: Floats  # (n_blocks, n_classes, n_components), zero for the first class
    means: Floats  # (n_blocks, n_classes, n_components)
    whiteners: Floats  # (n_blocks, n_classes or 1, n_components, n_components)


class Workspace(NamedTuple):
    """Memory for one candidate."""

    tile: Floats  # (n_components, lanes)
    offsets: Floats  # (n_components, lanes): the tile less a mean
    scores: Floats  # (n_classes, lanes)
    centered: Floats  # (n_components, tiles, lanes): a class less its mean
    scatters: Floats  # (n_classes or 1, n_components, n_components)
    whitener: Floats  # (n_components, n_components)
    variances: Floats  # (n_components,), over all classes
    penalties: Floats  # (n_classes,): -2 log prior
    separations: Floats  # (n_classes,): squared distances from one class's mean to the others


def workspace(bounds: Integers, d: int, n_covariances: int, dtype: Any) -> Workspace:
    """Make room to classify, and to fit as many covariances."""
    sizes = np.diff(bounds)
    tile, offsets = scratch(2, d, dtype=dtype)
    n_tiles = int(sizes.max()) // tile.shape[1] + 1 if n_covariances else 1
    return Workspace(
        tile=tile,
        offsets=offsets,
        scores=scratch(len(sizes), dtype=dtype),
        centered=scratch(d, n_tiles, dtype=dtype),
        scatters=np.empty((n_covariances, d, d)),
        whitener=np.empty((d, d)),
        variances=np.empty(d),
        penalties=-2 * np.log(sizes / bounds[-1]),
        separations=np.empty(len(sizes)),
    )


def assess(projected: Floats, layout: ClassBounds, quadratic: bool) -> tuple[Tally, Discriminants]:
    """Count each candidate's errors, and fit each block's last candidate."""
    n_blocks, _, d, _ = projected.shape
    n_classes = len(layout.train) - 1
    dtype = projected.dtype
    n_covariances = n_classes if quadratic else 1
    rules = Discriminants(
        intercepts=np.zeros((n_blocks, n_classes), dtype),
        slopes=np.zeros((n_blocks, n_classes, d), dtype),
        means=np.zeros((n_blocks, n_classes, d), dtype),
        whiteners=np.zeros((n_blocks, n_covariances, d, d), dtype),
    )
    tally = empty_tally(projected, layout.n_scored)
    _assess(projected, layout, rules, workspace(layout.train, d, n_covariances, dtype), tally)
    return tally, rules


def vote(projected: Floats, rules: Discriminants) -> Votes:
    """Classify rows of shape (n_blocks, n_components, n_rows), each block by its own rule."""
    n_blocks, d, n_rows = projected.shape
    votes = empty_votes(n_blocks, n_rows)
    tile, offsets = scratch(2, d, dtype=np.float64)
    _vote(projected, rules, tile, offsets, votes)
    return votes[:, :n_rows]


@kernel
def _assess(
    projected: Floats, layout: ClassBounds, rules: Discriminants, work: Workspace, tally: Tally
) -> None:
    for block in range(projected.shape[0]):
        rule = rule_of(rules, block)
        limit = np.int64(UNKNOWN)
        for candidate in range(projected.shape[1]):
            rows = projected[block, candidate]
            rounding = _fit(rows, layout.train, rule, work)
            if not is_float32(rows):
                rounding = 0.0
            elif not rounding < 0.01:
                continue
            lower, upper = count_errors(
                rows, layout, rule, work, rounding, limit, tally.votes[block]
            )
            tally.lower_bounds[block, candidate] = lower
            tally.upper_bounds[block, candidate] = upper
            limit = min(limit, upper)


@kernel
def _vote(
    projected: Floats, rules: Discriminants, tile: Floats, offsets: Floats, votes: Votes
) -> None:
    n_blocks, _, n_rows = projected.shape
    for block in range(n_blocks):
        rule = rule_of(rules, block)
        for start in range(0, n_rows, width(tile)):
            fill_tile(tile, projected[block], start, n_rows)
            ranking = no_ranking(tile)
            for g in range(len(rule.intercepts)):
                ranking = rank(ranking, g, _score(tile, rule, g, offsets))
            store(votes, (block, start), ranking[0])


@subroutine
def rule_of(rules: Discriminants, block: int) -> Discriminants:
    """Return one block's rule."""
    return Discriminants(
        rules.intercepts[block], rules.slopes[block], rules.means[block], rules.whiteners[block]
    )


@subroutine
def _fit(rows: Floats, bounds: Integers, rule: Discriminants, work: Workspace) -> float:
    """Fit `rule`, and return the relative error that float32 would leave in its scores."""
    n_classes, d = rule.means.shape
    quadratic = len(rule.whiteners) > 1
    for g in range(n_classes):
        scatter = work.scatters[g if quadratic else 0]
        if quadratic or g == 0:
            for j in range(d):
                for k in range(j + 1):
                    scatter[j, k] = 0.0
        add_moments(rows, bounds[g], bounds[g + 1], work.centered, rule.means[g], scatter)
    return fit_to_moments(bounds, rule, work)


@subroutine
def fit_to_moments(bounds: Integers, rule: Discriminants, work: Workspace) -> float:
    """Finish `_fit`, from the means in `rule` and the scatters in `work`."""
    n_classes, d = rule.means.shape
    n_rows = bounds[-1]
    quadratic = len(rule.whiteners) > 1
    for j in range(d):
        offsets = squares = 0.0
        for g in range(n_classes):
            size = bounds[g + 1] - bounds[g]
            offset = rule.means[g, j] - rule.means[0, j]
            offsets += size * offset
            squares += size * offset * offset
        for g in range(len(work.scatters)):
            squares += work.scatters[g, j, j]
        work.variances[j] = (squares - offsets * offsets / n_rows) / n_rows
        if is_float32(rule.means) and work.variances[j] < 1e-25:  # Squares this small underflow.
            return np.inf

    rounding = 0.0
    for g in range(len(rule.whiteners)):
        freedom = bounds[g + 1] - bounds[g] - 1 if quadratic else n_rows - n_classes
        scatter = work.scatters[g]
        ridge = 0.0
        log_determinant = np.nan
        while np.isnan(log_determinant) and ridge <= RIDGE:
            log_determinant = whiten(scatter, freedom, work.variances, ridge, work.whitener)
            ridge += RIDGE
        rule.intercepts[g] = work.penalties[g] + (log_determinant if quadratic else 0.0)
        within = overall = 0.0
        for j in range(d):
            precision = 0.0
            for i in range(j, d):
                rule.whiteners[g, i, j] = work.whitener[i, j]
                precision += work.whitener[i, j] ** 2
            within += precision * scatter[j, j]
            overall += precision * (work.variances[j] + rule.means[g, j] ** 2)
        rounding += np.inf if ridge > RIDGE else within / freedom + np.sqrt(overall)
    if not quadratic:
        _set_slopes(rule, work)
    return _FLOAT32_ERROR * rounding / len(rule.whiteners)


@subroutine
def _set_slopes(rule: Discriminants, work: Workspace) -> None:
    """Expand each class's squared distance less the first class's, which is linear."""
    means, whitener = rule.means, work.whitener
    for g in range(1, len(means)):
        slopes = rule.slopes[g]
        intercept = work.penalties[g]
        for j in range(len(slopes)):
            whitened = slopes[j] = 0.0
            for k in range(j + 1):
                whitened += whitener[j, k] * (means[g, k] - means[0, k])
            for k in range(j + 1):
                slopes[k] -= 2 * whitened * whitener[j, k]
        for j in range(len(slopes)):
            intercept -= slopes[j] * (means[g, j] + means[0, j]) / 2
        rule.intercepts[g] = intercept


@subroutine
def count_errors(
    rows: Floats,
    layout: ClassBounds,
    rule: Discriminants,
    work: Workspace,
    rounding: float,
    limit: int,
    votes: Votes,
) -> tuple[int, int]:
    """Bound the errors from below and above, stopping once `limit` of them are certain."""
    tile = work.tile
    errors = doubts = 0
    for own in range(len(rule.intercepts)):
        usual_score = len(tile) + find_separations(rule, own, work.separations)
        stop = layout.scored[own + 1]
        for start in range(layout.scored[own], stop, width(tile)):
            fill_tile(tile, rows, start, stop)
            (winner, best, second), gap = classify(layout, rule, own, work)
            store(votes, start - layout.scored[0], winner)
            counted = first(tile, stop - start)
            if is_float32(rows):
                size = usual_score + maximum(second, 0.0 - best)
                margin = (second - best) * gap
                certain = rounding * size < margin
                doubts += count(counted) - count(counted & certain)
                counted &= certain
            errors += count(counted & (winner != own))
            if errors >= limit:
                return errors, UNKNOWN
    return errors, errors + doubts


@subroutine
def find_separations(rule: Discriminants, own: int, separations: Floats) -> float:
    """Find the squared distances between class means under a linear rule, and the largest."""
    largest = 0.0
    for g in range(len(separations)):
        distance = 0.0
        for j in range(rule.means.shape[1]):
            slope = rule.slopes[g, j] - rule.slopes[own, j]
            distance += slope * (rule.means[own, j] - rule.means[g, j]) / 2
        separations[g] = distance
        largest = max(largest, distance)
    return largest


@subroutine
def classify(layout: ClassBounds, rule: Discriminants, own: int, work: Workspace) -> Any:
    """Rank the classes for a tile of class `own`. Also give h, one less each row's leverage."""
    tile = work.tile
    n_classes, d = rule.means.shape
    quadratic = len(rule.whiteners) > 1
    ranking = no_ranking(tile)
    if not layout.leave_out:
        for g in range(n_classes):
            score = _score(tile, rule, g, work.offsets)
            store(work.scores, g, score)
            ranking = rank(ranking, g, score)
        return ranking, full(tile, 1.0)

    size = layout.train[own + 1] - layout.train[own]
    freedom = size - 1 if quadratic else layout.train[-1] - n_classes
    growth = size / (size - 1)
    shrink = (freedom - 1) / freedom
    whitener = rule.whiteners[own if quadratic else 0]
    distance = mahalanobis(tile, rule.means[own], whitener, work.offsets)
    h = maximum(1 - (growth / freedom) * distance, _MIN_LEVERAGE_GAP)
    stretch = 1 / h
    for g in range(n_classes):
        if g == own:
            score = (shrink * growth**2) * distance * stretch
            if quadratic:
                score += rule.intercepts[g] + log(h) - d * log(full(tile, shrink))
            else:
                score += work.penalties[g]
        elif quadratic:
            score = _score(tile, rule, g, work.offsets)
        else:
            linear = full(tile, 0.0)
            for j in range(d):
                linear += load(work.offsets, j) * (rule.slopes[g, j] - rule.slopes[own, j])
            t = distance + 0.5 * linear
            to_class = distance + linear + work.separations[g]
            score = shrink * (to_class + (growth / freedom) * t * t * stretch) + work.penalties[g]
        store(work.scores, g, score)
        ranking = rank(ranking, g, score)
    return ranking, h


@subroutine
def _score(tile: Floats, rule: Discriminants, g: int, offsets: Floats) -> Any:
    score = repeat(rule.intercepts, g)
    if len(rule.whiteners) > 1:
        return score + mahalanobis(tile, rule.means[g], rule.whiteners[g], offsets)
    if g > 0:
        for j in range(len(tile)):
            score += load(tile, j) * repeat(rule.slopes, (g, j))
    return score


@subroutine
def no_ranking(tile: Floats) -> Any:
    """Start a ranking of classes for each lane."""
    return full(tile, 0.0), full(tile, np.inf), full(tile, np.inf)


@subroutine
def rank(ranking: Any, g: int, score: Any) -> Any:
    """Update the winning class, its score and the runner-up's score."""
    winner, best, second = ranking
    second = minimum(second, maximum(score, best))
    return where(score < best, g, winner), minimum(score, best), second
