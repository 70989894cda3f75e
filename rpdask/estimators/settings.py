"""Turn the estimator's arguments into a learner, an error estimate and a dimension."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from rpdask._typing import Integers, Matrix
from rpdask._validation import check_count, check_n_jobs
from rpdask.ensemble.learners import BUILT_IN, Learner, Nearest
from rpdask.ensemble.learners.external import External, by_class_index
from rpdask.ensemble.projections import PROJECTIONS
from rpdask.fitting.runner import RunOptions

MAX_BLOCKS = MAX_CANDIDATES = 1_000_000
DEFAULT_COMPONENTS = 5


def check_sizes(estimator: Any) -> tuple[int, int]:
    """Give B1 and B2."""
    return (
        check_count("n_blocks", estimator.n_blocks, MAX_BLOCKS),
        check_count("block_size", estimator.block_size, MAX_CANDIDATES),
    )


def check_run_options(estimator: Any) -> RunOptions:
    """Read the arguments that say how a fit runs."""
    blocks_per_task = None
    if estimator.blocks_per_task != "auto":
        blocks_per_task = check_count("blocks_per_task", estimator.blocks_per_task)
    return RunOptions(
        random_state=estimator.random_state,
        n_jobs=check_n_jobs(estimator.n_jobs),
        blocks_per_task=blocks_per_task,
        progress=estimator.progress,
        checkpoint=estimator.checkpoint,
    )


def check_rounds(estimator: Any) -> int:
    """Give the number of times that the blocks are drawn."""
    n_rounds = check_count("n_rounds", estimator.n_rounds, 100)
    if n_rounds > 1 and estimator.projection != "axis":
        raise ValueError("n_rounds above 1 redraws features, so it needs projection='axis'.")
    return n_rounds


def learner_class(base: Any) -> type[Learner]:
    """Look up the learner for a `base` argument."""
    if isinstance(base, str) and base in BUILT_IN:
        return BUILT_IN[base]
    if isinstance(base, type) or not (hasattr(base, "__sklearn_tags__") and is_classifier(base)):
        raise ValueError(
            f"base must be one of {list(BUILT_IN)} or an instance of a scikit-learn classifier, "
            f"not {base!r}."
        )
    return External


def check_projection(projection: Any, learner: Learner) -> Any:
    """Give the cheapest kind of projection that has the same effect on this learner."""
    if not (callable(projection) or (isinstance(projection, str) and projection in PROJECTIONS)):
        raise ValueError(
            f"projection must be one of {list(PROJECTIONS)} or a function "
            f"(n_features, n_components, rng), not {projection!r}."
        )
    return "gaussian" if projection == "haar" and learner.affine_invariant else projection


def check_error_estimate(estimate: Any, base: Any, has_validation: bool) -> str:
    """Resolve "auto", and refuse an estimate that does not go with the base or the data."""
    allowed = learner_class(base).error_estimates
    if estimate == "auto":
        estimate = "split" if has_validation else allowed[0]
    if estimate not in allowed:
        why = " Each row would be its own neighbour." if estimate == "training" else ""
        raise ValueError(
            f"With base={base!r}, error_estimate must be one of {['auto', *allowed]}, "
            f"not {estimate!r}.{why}"
        )
    if estimate == "split" and not has_validation:
        raise ValueError("error_estimate='split' needs validation rows: fit(X, y, X_val, y_val).")
    if estimate != "split" and has_validation:
        raise ValueError(f"X_val and y_val go with error_estimate='split', not {estimate!r}.")
    return str(estimate)


def make_learner(
    estimator: Any, estimate: str, X: Matrix, classes: NDArray[Any], labels: Integers
) -> Learner:
    """Build the learner, with the settings that concern it."""
    kind = learner_class(estimator.base)
    if kind is External:
        return External(by_class_index(estimator.base, classes.tolist()), estimate)
    if kind is Nearest:
        grid = _check_grid(estimator.n_neighbors, len(labels) - (estimate == "loo"))
        return Nearest(grid, order_by_content(X, labels))
    return kind()


def _check_grid(n_neighbors: Any, n_candidates: int) -> tuple[int, ...]:
    ks = [check_count("n_neighbors", k) for k in np.ravel(np.array(n_neighbors, object))]
    if not ks:
        raise ValueError("n_neighbors is empty.")
    if min(ks) > n_candidates:
        raise ValueError(
            f"n_neighbors starts at {min(ks)}, but a row has only {n_candidates} others to choose "
            "from. Lower it, or bring more rows."
        )
    return tuple(sorted({k for k in ks if k <= n_candidates}))


def order_by_content(X: Matrix, labels: Integers) -> tuple[int, ...]:
    """Order the classes by their rows, so that renaming them cannot change who wins a tie."""

    def content(g: int) -> list[float]:
        rows = X[labels == g]
        return [rows.shape[0], *rows.sum(axis=0, dtype=np.float64).tolist()]

    return tuple(sorted(range(labels.max() + 1), key=content))


def check_components(
    wanted: Any,
    n_features: int,
    learner: Learner,
    estimate: str,
    classes: NDArray[Any],
    sizes: Integers,
    usual: int = DEFAULT_COMPONENTS,
) -> int:
    """Give d. Refuse one that is too large, or classes too small, and name the cause."""
    d = 1 if wanted is None else check_count("n_components", wanted)
    if d > n_features:
        raise ValueError(f"n_components={d} is more than X has features (n_features={n_features}).")
    if estimate in ("loo", "cv") and sizes.min() < 2:
        raise ValueError(
            f"Class {classes.tolist()[sizes.argmin()]!r} has 1 row, and error_estimate="
            f"{estimate!r} needs at least 2. Merge or drop that class, or use base='lda'."
        )
    most, culprit = learner.most_components(sizes, estimate == "loo")
    if d > most:
        needs = f"base={learner.name!r} with error_estimate={estimate!r} and n_components={d} needs"
        remedy = f"Lower n_components to {most}" if most >= 1 else "Bring more rows"
        if culprit is None:
            among = f" in {len(sizes)} classes" * (len(sizes) > 1)
            raise ValueError(
                f"There are {sizes.sum()} rows{among}, and {needs} at least "
                f"{sizes.sum() + d - most}. {remedy}."
            )
        raise ValueError(
            f"Class {classes.tolist()[culprit]!r} has {sizes[culprit]} "
            f"row{'s' * int(sizes[culprit] > 1)}, and {needs} at least "
            f"{sizes[culprit] + d - most} in each class. {remedy}, or use base='lda'."
        )
    return int(min(usual, n_features, most)) if wanted is None else d
