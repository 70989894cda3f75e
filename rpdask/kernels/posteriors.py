"""One discriminant on all the features, with every class's score for every row."""

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.kernels import discriminants
from rpdask.kernels.compiler.jit import kernel
from rpdask.kernels.compiler.tiles import MAX_LANES, load, store, width
from rpdask.kernels.discriminants import (
    Discriminants,
    Workspace,
    classify,
    find_separations,
    rule_of,
)
from rpdask.kernels.scoring import ClassBounds, fill_tile


def fit(columns: Floats, bounds: Integers, quadratic: bool) -> Discriminants:
    """Fit rows of shape (n_features, n_rows), which are sorted by class."""
    nothing_scored = ClassBounds(bounds, np.zeros_like(bounds), False)
    return discriminants.assess(columns[None, None], nothing_scored, quadratic)[1]


def score(columns: Floats, rules: Discriminants, layout: ClassBounds | None = None) -> Floats:
    """Find (n_classes, n_rows) scores: of training rows left out, or with no layout of new rows."""
    n_classes = rules.intercepts.shape[1]
    n_rows = columns.shape[1]
    if layout is None:
        # New rows have no class, so they are all scored with the first.
        scored = np.append(0, np.full(n_classes, n_rows))
        layout = ClassBounds(np.arange(n_classes + 1), scored, leave_out=False)
    scores = np.empty((n_classes, n_rows + MAX_LANES))
    work = discriminants.workspace(layout.train, len(columns), 0, columns.dtype)
    _score(columns, layout, rules, work, scores)
    return scores[:, :n_rows]


@kernel
def _score(
    columns: Floats, layout: ClassBounds, rules: Discriminants, work: Workspace, scores: Floats
) -> None:
    rule = rule_of(rules, np.int64(0))
    for own in range(len(scores)):
        find_separations(rule, own, work.separations)
        for start in range(layout.scored[own], layout.scored[own + 1], width(columns)):
            fill_tile(work.tile, columns, start, layout.scored[own + 1])
            classify(layout, rule, own, work)
            for g in range(len(scores)):
                store(scores, (g, start), load(work.scores, g))
