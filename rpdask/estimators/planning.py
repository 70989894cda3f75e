"""Everything about a fit that is decided, and so can fail, before any task runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import get_tags

from rpdask._typing import Floats, Integers, Matrix
from rpdask._validation import check_flag
from rpdask.data.rows import scale_rows
from rpdask.ensemble.folds import sort_by_class
from rpdask.ensemble.learners import Learner
from rpdask.ensemble.learners.external import External
from rpdask.ensemble.rowspace import cheapest_space
from rpdask.ensemble.search import Search
from rpdask.estimators import inputs, settings
from rpdask.estimators.decision import Stakes, check_stakes
from rpdask.execution.memory import check_memory
from rpdask.kernels.scoring import ClassBounds


@dataclass(frozen=True)
class Plan:
    """A fit that lacks only its seed."""

    search: Search
    n_blocks: int
    n_rounds: int
    error_estimate: str
    classes: NDArray[Any]
    scored_labels: Integers  # Of the rows that set alpha, in the caller's order.
    stakes: Stakes
    deviations: Floats
    data: tuple[Any, ...]  # What a checkpoint must match.

    def seeded(self, seed: int) -> Search:
        """Give the search."""
        return replace(self.search, seed=seed)


def plan_fit(estimator: Any, X: Any, y: Any, X_val: Any, y_val: Any) -> Plan:
    """Check the arguments and the data, and lay the rows out for the search."""
    n_blocks, block_size = settings.check_sizes(estimator)
    n_rounds = settings.check_rounds(estimator)
    standardize = check_flag("standardize", estimator.standardize)
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    has_validation = X_val is not None
    estimate = settings.check_error_estimate(
        estimator.error_estimate, estimator.base, has_validation
    )

    X, y, X_val, y_val = inputs.in_memory(X, y, X_val, y_val)
    X = inputs.check_rows(estimator, X, reset=True)
    classes, labels = inputs.encode_classes(inputs.check_targets(y, X.shape[0]))
    stakes = check_stakes(estimator, classes, labels)
    learner = settings.make_learner(estimator, estimate, X, classes, labels)
    kind = settings.check_projection(estimator.projection, learner)
    d = settings.check_components(
        estimator.n_components, X.shape[1], learner, estimate, classes, np.bincount(labels)
    )
    # A user's classifier may care about scale, or take no negative values.
    external = isinstance(learner, External)
    positive_only = external and get_tags(estimator.base).input_tags.positive_only
    columns = inputs.describe_columns(X)
    scaling = columns.scaling(
        standardize, not positive_only, not external, _mixed(learner, kind, d)
    )

    order, train = sort_by_class(labels)
    scored_labels, scored_order, scored = labels, order, train
    if has_validation:
        X_val = inputs.check_rows(estimator, X_val, reset=False, name="X_val")
        y_val = inputs.check_targets(y_val, X_val.shape[0], "y_val")
        scored_labels = inputs.encode_validation_labels(y_val, classes)
        scored_order, scored = sort_by_class(scored_labels)
        order, scored = np.concatenate([order, scored_order + len(labels)]), scored + len(labels)
        X = _stack(X, X_val)
    space = cheapest_space(scale_rows(X, scaling, order), kind, d)
    layout = ClassBounds(train, scored, estimate == "loo")
    search = Search(space, layout, learner, block_size, 0, scaling, np.argsort(scored_order))
    search = _within_memory(search, n_blocks)
    data = X, labels, scored_labels
    return Plan(
        search,
        n_blocks,
        n_rounds,
        estimate,
        classes,
        scored_labels,
        stakes,
        columns.deviations,
        data,
    )


def plan_unlabelled(
    estimator: Any, X: Matrix, learner: Learner, usual_components: int, standardize: bool, seed: int
) -> tuple[Search, NDArray[np.bool_]]:
    """Give the search for rows that have no classes, and tell which features vary."""
    (n, p), (n_blocks, block_size) = X.shape, settings.check_sizes(estimator)
    kind, estimate = (
        settings.check_projection(estimator.projection, learner),
        learner.error_estimates[0],
    )
    d = settings.check_components(
        estimator.n_components, p, learner, estimate, np.zeros(1), np.array([n]), usual_components
    )
    columns = inputs.describe_columns(X)
    scaling = columns.scaling(standardize, within=_mixed(learner, kind, d))
    space = cheapest_space(scale_rows(X, scaling, np.arange(n)), kind, d)
    layout = ClassBounds(np.array([0, n]), np.array([0, n]), estimate == "loo")
    search = Search(space, layout, learner, block_size, seed, scaling, np.arange(n))
    return _within_memory(search, n_blocks), columns.deviations > 0


def _mixed(learner: Learner, kind: Any, d: int) -> int | None:
    return d if learner.affine_invariant and kind == "gaussian" else None


def _within_memory(search: Search, n_blocks: int) -> Search:
    check_memory(n_blocks * search.bytes_per_block, "The model", "Lower n_blocks or n_components.")
    return search


def _stack(X: Matrix, X_val: Matrix) -> Matrix:
    if sparse.issparse(X) or sparse.issparse(X_val):
        return sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_val)], format="csr")
    return np.concatenate([X, X_val])
