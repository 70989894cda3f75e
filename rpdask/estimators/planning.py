"""Everything that is decided, and so can fail, before any task runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_random_state, get_tags

from rpdask.ensemble.learners.external import External
from rpdask.ensemble.rows import Matrix, scale_rows
from rpdask.ensemble.rowspace import cheapest_space
from rpdask.ensemble.search import Search
from rpdask.estimators import inputs, settings
from rpdask.estimators.decision import Stakes, check_stakes
from rpdask.execution.blas import one_blas_thread
from rpdask.execution.memory import check_memory
from rpdask.kernels.scoring import Integers, Layout


@dataclass(frozen=True)
class Plan:
    """A fit that is ready to run."""

    search: Search
    n_blocks: int
    error_estimate: str
    classes: NDArray[Any]
    scored_labels: Integers  # Of the rows that set alpha, in the caller's order.
    stakes: Stakes


def plan_fit(estimator: Any, X: Any, y: Any, X_val: Any, y_val: Any) -> Plan:
    """Check the arguments and the data, and lay the rows out for the search."""
    n_blocks = settings.check_count("n_blocks", estimator.n_blocks, settings.MOST_BLOCKS)
    block_size = settings.check_count("block_size", estimator.block_size, settings.MOST_CANDIDATES)
    if not isinstance(estimator.standardize, bool | np.bool_):
        raise ValueError(f"standardize must be True or False, not {estimator.standardize!r}.")
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    has_validation = X_val is not None
    estimate = settings.check_error_estimate(
        estimator.error_estimate, estimator.base, has_validation
    )

    X = inputs.check_rows(estimator, X, reset=True)
    classes, labels = inputs.encode_classes(inputs.check_labels(y, X.shape[0]))
    stakes = check_stakes(estimator, classes, labels)
    learner = settings.make_learner(estimator, estimate, X, labels)
    kind = settings.check_projection(estimator.projection, learner)
    d = settings.check_components(
        estimator.n_components, X.shape[1], learner, estimate, classes, np.bincount(labels)
    )
    # A user's classifier may care about scale, or take no negative values.
    external = isinstance(learner, External)
    positive_only = external and get_tags(estimator.base).input_tags.positive_only
    scaling = inputs.learn_scaling(X, estimator.standardize, not positive_only, not external)

    order, train = _sort_by_class(labels)
    scored_labels, scored_order, scored = labels, order, train
    if has_validation:
        X_val = inputs.check_rows(estimator, X_val, reset=False, name="X_val")
        y_val = inputs.check_labels(y_val, X_val.shape[0], "y_val")
        scored_labels = inputs.encode_validation_labels(y_val, classes)
        scored_order, scored = _sort_by_class(scored_labels)
        order, scored = np.concatenate([order, scored_order + len(labels)]), scored + len(labels)
        X = _stack(X, X_val)
    with one_blas_thread():
        space = cheapest_space(scale_rows(X, scaling, order), kind, d)
    seed = int(check_random_state(estimator.random_state).randint(2**63 - 1, dtype=np.int64))
    layout = Layout(train, scored, estimate == "loo")
    search = Search(space, layout, learner, block_size, seed, scaling, np.argsort(scored_order))
    check_memory(n_blocks * search.bytes_per_block, "The model", "Lower n_blocks or n_components.")
    return Plan(search, n_blocks, estimate, classes, scored_labels, stakes)


def _sort_by_class(labels: Integers) -> tuple[Integers, Integers]:
    return np.argsort(labels, kind="stable"), np.cumsum([0, *np.bincount(labels)])


def _stack(X: Matrix, X_val: Matrix) -> Matrix:
    if sparse.issparse(X) or sparse.issparse(X_val):
        return sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_val)], format="csr")
    return np.concatenate([X, X_val])
