"""Check the arguments that the ensembles share, and resolve their defaults."""

from typing import Any, Protocol

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

from rpdask._files import PathLike
from rpdask._typing import Integers, RandomStateLike
from rpdask._validation import check_count, check_flag, check_n_jobs
from rpdask.ensemble.learners import BUILT_IN, Learner
from rpdask.ensemble.learners.external import External
from rpdask.ensemble.projections import PROJECTIONS, ProjectionKind
from rpdask.fitting.planning import EnsembleSettings
from rpdask.fitting.runner import RunOptions
from rpdask.messages import Message, Option, OptionError, SmallClassError, counted

MAX_BLOCKS = 1_000_000
MAX_CANDIDATES = 1_000_000
MAX_ROUNDS = 100
DEFAULT_COMPONENTS = 5


class RunsBlocks(Protocol):
    """An estimator with the arguments that say how a fit runs."""

    blocks_per_task: int | str
    n_jobs: int | None
    progress: bool | None
    checkpoint: PathLike | None
    random_state: RandomStateLike


class PlainEnsemble(Protocol):
    """An estimator whose blocks are all of one kind."""

    n_components: int | None
    n_blocks: int
    block_size: int
    projection: ProjectionKind
    standardize: bool


def check_run_options(estimator: RunsBlocks) -> RunOptions:
    """Check the arguments that say how a fit runs."""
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


def check_ensemble(
    estimator: PlainEnsemble,
    learner: Learner,
    n_components: int,
    error_estimate: str,
    n_rounds: int = 1,
) -> EnsembleSettings:
    """Check the arguments that every plain ensemble has."""
    projection = _check_projection(estimator.projection, learner)
    if check_count("n_rounds", n_rounds, MAX_ROUNDS) > 1 and projection not in ("axis", "sparse"):
        raise OptionError(
            "{n_rounds} above 1 redraws features, so it needs {axis} or {sparse}.",
            axis=Option("projection", "axis"),
            sparse=Option("projection", "sparse"),
        )
    return EnsembleSettings(
        learner=learner,
        projection=projection,
        n_components=n_components,
        n_blocks=check_count("n_blocks", estimator.n_blocks, MAX_BLOCKS),
        block_size=check_count("block_size", estimator.block_size, MAX_CANDIDATES),
        n_rounds=int(n_rounds),
        error_estimate=error_estimate,
        standardize=check_flag("standardize", estimator.standardize),
    )


def _check_projection(projection: ProjectionKind, learner: Learner) -> ProjectionKind:
    """Choose the cheapest kind of projection that has the same effect on this learner."""
    if not (callable(projection) or (isinstance(projection, str) and projection in PROJECTIONS)):
        raise OptionError(
            "{projection} must be one of {known} or a function (n_features, n_components, rng), "
            "not {given!r}.",
            known=list(PROJECTIONS),
            given=projection,
        )
    return "gaussian" if projection == "haar" and learner.affine_invariant else projection


def learner_class(base: str | BaseEstimator) -> type[Learner]:
    """Look up the learner for a `base` argument."""
    if isinstance(base, str) and base in BUILT_IN:
        return BUILT_IN[base]
    if isinstance(base, type) or not (hasattr(base, "__sklearn_tags__") and is_classifier(base)):
        raise OptionError(
            "{base} must be one of {known} or an instance of a scikit-learn classifier, "
            "not {given!r}.",
            known=list(BUILT_IN),
            given=base,
        )
    return External


def check_error_estimate(estimate: str, base: str | BaseEstimator, has_validation: bool) -> str:
    """Resolve "auto", and refuse an estimate that does not go with the base or the data."""
    allowed = learner_class(base).error_estimates
    split = Option("error_estimate", "split")
    if estimate == "auto":
        estimate = "split" if has_validation else allowed[0]
    if estimate not in allowed:
        is_own_neighbour = estimate == "training" and base == "knn"
        raise OptionError(
            "With {chosen}, {error_estimate} must be one of {allowed}, not {given!r}.{why}",
            chosen=Option("base", base),
            allowed=["auto", *allowed],
            given=estimate,
            why=" Each row would be its own neighbour." if is_own_neighbour else "",
        )
    if estimate == "split" and not has_validation:
        raise OptionError("{split} needs validation rows: fit(X, y, X_val, y_val).", split=split)
    if estimate != "split" and has_validation:
        raise OptionError("X_val and y_val go with {split}, not {it!r}.", split=split, it=estimate)
    return str(estimate)


def check_components(
    wanted: int | None,
    n_features: int,
    learner: Learner,
    estimate: str,
    class_sizes: Integers,
    classes: NDArray[Any] | None = None,
    default: int = DEFAULT_COMPONENTS,
) -> int:
    """Resolve d. Refuse one that is too large, or classes that are too small for it."""
    least = 1 if wanted is None else check_count("n_components", wanted)
    if least > n_features:
        raise OptionError(
            "{given} is more than X has features (n_features={n}).",
            given=Option("n_components", least),
            n=n_features,
        )
    names = [] if classes is None else classes.tolist()
    if names and estimate in ("loo", "cv") and class_sizes.min() < 2:
        raise SmallClassError(
            "Class {name!r} has 1 row, and {estimate} needs at least 2. Merge or drop that class, "
            "or use {lda}.",
            name=names[class_sizes.argmin()],
            estimate=Option("error_estimate", estimate),
            lda=Option("base", "lda"),
        )
    most, limiting_class = learner.max_components(class_sizes, estimate == "loo")
    if least <= most:
        return int(min(default, n_features, most)) if wanted is None else least

    settings = Message(
        "{chosen} with {estimate} and {dimension}",
        chosen=Option("base", learner.name),
        estimate=Option("error_estimate", estimate),
        dimension=Option("n_components", least),
    )
    remedy = Message("Lower {n_components} to {most}", most=most)
    if most < 1:
        remedy = Message("Bring more rows")
    if limiting_class is None:
        raise OptionError(
            "There are {n_rows} rows{among}, and {settings} needs at least {needed}. {remedy}.",
            n_rows=class_sizes.sum(),
            among=f" in {len(names)} classes" if names else "",
            settings=settings,
            needed=class_sizes.sum() + least - most,
            remedy=remedy,
        )
    raise SmallClassError(
        "Class {name!r} has {rows}, and {settings} needs at least {needed} in each class. "
        "{remedy}, or use {lda}.",
        name=names[limiting_class],
        rows=counted(int(class_sizes[limiting_class]), "row"),
        settings=settings,
        needed=class_sizes[limiting_class] + least - most,
        remedy=remedy,
        lda=Option("base", "lda"),
    )
