"""The discriminants' fit in three steps, for rows that come in chunks.

The first step and the third see one chunk, and their results add up over chunks. All three run the
code of `discriminants`, in float64.
"""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Votes
from rpdask.kernels.compiler.jit import kernel
from rpdask.kernels.covariance import add_moments
from rpdask.kernels.discriminants import (
    Discriminants,
    Workspace,
    count_errors,
    fit_to_moments,
    rule_of,
    workspace,
)
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, empty_votes


class Moments(NamedTuple):
    """What some rows tell about each of some projections."""

    sizes: Integers  # (n_classes,)
    means: Floats  # (n_projections, n_classes, n_components)
    scatters: Floats  # (n_projections, n_classes or 1, n_components, n_components), lower triangles


def find_moments(projected: Floats, bounds: Integers, pooled: bool) -> Moments:
    """Describe rows of shape (n_projections, n_components, n_rows). A class may have none."""
    n_projections, d, _ = projected.shape
    n_classes = len(bounds) - 1
    means = np.zeros((n_projections, n_classes, d))
    scatters = np.zeros((n_projections, 1 if pooled else n_classes, d, d))
    with np.errstate(divide="ignore"):  # Only its room for centred rows is used.
        work = workspace(bounds, d, 1, np.float64)
    _find_moments(projected, bounds, work.centered, means, scatters)
    return Moments(np.diff(bounds), means, scatters)


def pool_moments(first: Moments, second: Moments) -> Moments:
    """Describe the rows of both, with no difference of large sums (Chan, Golub and LeVeque)."""
    sizes = first.sizes + second.sizes
    shares = second.sizes / np.maximum(sizes, 1)
    gaps = second.means - first.means
    weighted = gaps * (first.sizes * shares)[:, None]
    if first.scatters.shape[1] == 1:
        between = (weighted.mT @ gaps)[:, None]
    else:
        between = weighted[..., :, None] * gaps[..., None, :]
    scatters = first.scatters + second.scatters + np.tril(between)
    return Moments(sizes, first.means + gaps * shares[:, None], scatters)


def fit_rules(moments: Moments) -> Discriminants:
    """Fit each projection's discriminant to the moments of all the rows."""
    n_projections, n_classes, d = moments.means.shape
    rules = Discriminants(
        intercepts=np.zeros((n_projections, n_classes)),
        slopes=np.zeros((n_projections, n_classes, d)),
        means=np.array(moments.means, order="C"),
        whiteners=np.zeros(moments.scatters.shape),
    )
    bounds = np.cumsum([0, *moments.sizes])
    work = workspace(bounds, d, 0, np.float64)
    work = work._replace(scatters=np.empty(moments.scatters.shape[1:]))
    _fit_rules(np.array(moments.scatters, order="C"), bounds, rules, work)
    return rules


def score_rows(
    projected: Floats, layout: ClassBounds, rules: Discriminants
) -> tuple[Integers, Votes]:
    """Return each projection's errors and votes on a chunk.

    `layout.scored` bounds the chunk's classes, and `layout.train` those of all the rows.
    """
    n_projections, d, n_rows = projected.shape
    errors = np.empty(n_projections, np.int64)
    votes = empty_votes(n_projections, n_rows)
    # Arrays that came over the network are read-only, for which Numba would compile again.
    rules = Discriminants._make(np.array(part) for part in rules)
    layout = layout._replace(train=np.array(layout.train))
    _score_rows(projected, layout, rules, workspace(layout.train, d, 0, np.float64), errors, votes)
    return errors, votes[:, :n_rows]


@kernel
def _find_moments(
    projected: Floats, bounds: Integers, centered: Floats, means: Floats, scatters: Floats
) -> None:
    for i in range(len(projected)):
        for g in range(len(bounds) - 1):
            if bounds[g] < bounds[g + 1]:
                scatter = scatters[i, min(g, scatters.shape[1] - 1)]
                add_moments(projected[i], bounds[g], bounds[g + 1], centered, means[i, g], scatter)


@kernel
def _fit_rules(scatters: Floats, bounds: Integers, rules: Discriminants, work: Workspace) -> None:
    n_projections, n_covariances, d, _ = scatters.shape
    for i in range(n_projections):
        for g in range(n_covariances):
            for j in range(d):
                for k in range(j + 1):
                    work.scatters[g, j, k] = scatters[i, g, j, k]
        fit_to_moments(bounds, rule_of(rules, i), work)


@kernel
def _score_rows(
    projected: Floats,
    layout: ClassBounds,
    rules: Discriminants,
    work: Workspace,
    errors: Integers,
    votes: Votes,
) -> None:
    no_limit = np.int64(UNKNOWN)
    for i in range(len(projected)):
        rule = rule_of(rules, i)
        errors[i], _ = count_errors(projected[i], layout, rule, work, 0.0, no_limit, votes[i])
