"""`evaluate`: check the arguments, run each part of the study, and gather what they found."""

import secrets
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from rpdask._files import PathLike
from rpdask._typing import RandomStateLike
from rpdask._validation import check_count, check_flag
from rpdask.cells.reading import Cells, table_of
from rpdask.data.scale_check import ScaleWarning
from rpdask.data.seeds import draw_seed
from rpdask.estimators.base import Estimator
from rpdask.evaluation.batches import assess_batches, check_batches, predict_fold
from rpdask.evaluation.cross_validation import FoldWork
from rpdask.evaluation.findings import Findings
from rpdask.evaluation.panels import check_sizes
from rpdask.evaluation.permutations import MAX_PERMUTATIONS, open_checkpoint, run_permutations
from rpdask.evaluation.positive import choose_positive
from rpdask.evaluation.result import Evaluation
from rpdask.evaluation.samples import Data, Samples, gather_samples, gather_test
from rpdask.evaluation.scheduling import Scheduler, plan_tasks
from rpdask.evaluation.splitting import split_for_test, split_into_folds
from rpdask.messages import OptionError
from rpdask.tables.table import Table

DEFAULT_FOLDS = 5
MAX_FOLDS = 10_000
MAX_REPEATS = 1000


def evaluate(
    estimator: BaseEstimator,
    X: Data,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_folds: int = DEFAULT_FOLDS,
    n_repeats: int = 3,
    positive: object = None,
    compare: bool = False,
    n_permutations: int = 0,
    panels: int | Sequence[int] = (),
    random_state: RandomStateLike = None,
    *,
    sensitivity: float | None = None,
    batch: ArrayLike | None = None,
    test: Table | tuple[Any, ...] | None = None,
    refit_all: bool = False,
    checkpoint: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Estimate how well a model predicts new samples, and which features it needs.

    Everything that is learnt is learnt inside each fold, and groups stay whole throughout. The
    folds and permutations are Dask tasks, which go to the active cluster if there is one.

    Parameters
    ----------
    estimator : classifier or regressor
        One of rpdask's, or any that follows scikit-learn's rules. It is copied, and not fitted.
    X : {array-like, sparse matrix, DataFrame, Table} of shape (n_samples, n_features)
        The samples. A data frame's index identifies them. A table from `read_table` brings its
        own IDs, labels, groups and batches, and its missing cells are filled within each fold.
    y : array-like of shape (n_samples,), default=None
        The classes or amounts. None takes a table's labels.
    groups : array-like of shape (n_samples,), default=None
        The subject of each sample, where samples are replicates.
    n_folds : int, default=5
        The number of folds. With fewer than five groups, the default gives each its own fold.
    n_repeats : int, default=3
        The number of times that the samples are dealt into folds.
    positive : class, default=None
        The class that sensitivity is about. Of two classes, None takes the one that is not named
        like a control, or else the rarer.
    compare : bool, default=False
        Whether to fit an elastic net, a random forest and a linear SVM to the same folds.
    n_permutations : int, default=0
        The number of shuffles of the labels, for a p-value. It is at least 1 / (1 + this).
    panels : int or sequence of int, default=()
        Numbers of features. In each fold, the model is fitted again to so many of its best.
    random_state : int or RandomState, default=None
        It decides the folds, the fits and the shuffles. None takes the estimator's, or that of
        the run which began the checkpoint, or else draws one.
    sensitivity : float, default=None
        A wanted sensitivity, such as 0.9. Each fold chooses the threshold for it by an inner
        cross-validation.
    batch : array-like of shape (n_samples,), default=None
        The batch, site or study of each sample. Each is also predicted from the others.
    test : Table, (X, y) or (X, y, groups), default=None
        Score one fit on these samples, instead of cross-validating.
    refit_all : bool, default=False
        Whether each permutation refits the whole automatic ensemble, and not only its ridge
        members. Any other estimator is always refitted whole.
    checkpoint : path, default=None
        A file that records finished permutations, from which an interrupted run resumes.
    n_jobs : int, default=None
        The number of local threads. Setting it keeps the work off an active cluster. None takes
        that of an rpdask estimator.
    progress : bool, default=None
        Whether to show progress. By default it shows in a terminal, a notebook or a SLURM job.

    Returns
    -------
    result : Evaluation
        `verdict` is a text, and `scores`, `predictions` and `features` are data frames.
        `p_value`, `panels`, `comparison`, `operating_point` and `batches` are None unless they
        were asked for. `write(folder)` writes the report, the tables and the figures.

    See Also
    --------
    fit_panel : Fit the model that needs only a panel of features.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 60, random_state=0)
    >>> model = rpdask.RPEnsembleClassifier(n_blocks=20, block_size=10)
    >>> result = rpdask.evaluate(model, X, y, n_repeats=1, random_state=0)
    >>> result.beats_chance
    True
    >>> list(result.scores.columns)
    ['estimate', 'standard_error', 'low', 'high', 'baseline']
    """
    samples = gather_samples(estimator, X, y, groups)
    n_folds = _check_folds(n_folds, samples)
    n_repeats = check_count("n_repeats", n_repeats, MAX_REPEATS)
    if n_permutations != 0:
        n_permutations = check_count("n_permutations", n_permutations, MAX_PERMUTATIONS)
    refit_all = check_flag("refit_all", refit_all)
    positive_index, reason = choose_positive(samples, positive)
    work = FoldWork(
        panel_sizes=check_sizes(panels, samples),
        compare=check_flag("compare", compare),
        positive=positive_index,
        sensitivity=_check_sensitivity(sensitivity, positive_index),
    )
    if batch is None and isinstance(X, Table | Cells):
        batch = table_of(X).batches
    batches = None if batch is None else check_batches(batch, samples)
    test_samples = None if test is None else gather_test(estimator, test, samples)
    if isinstance(estimator, Estimator):
        own = estimator.get_params(deep=False)
        n_jobs = own.get("n_jobs") if n_jobs is None else n_jobs
        progress = own.get("progress") if progress is None else progress
        estimator = clone(estimator).set_params(**{"n_jobs": n_jobs} if "n_jobs" in own else {})
    scheduler = plan_tasks(estimator, samples, n_jobs, progress)

    given_seed = _given_seed(estimator, random_state)
    new_seed = secrets.randbelow(10**6) if given_seed is None else given_seed
    with (
        open_checkpoint(checkpoint if n_permutations else None, new_seed) as (journal, old_seed),
        warnings.catch_warnings(),
    ):
        if test is None:  # A few held-out rows may stray from the others by chance.
            warnings.simplefilter("ignore", ScaleWarning)
        if work.compare:  # The other methods' limits are not the user's to raise.
            warnings.simplefilter("ignore", ConvergenceWarning)
        seed = old_seed if given_seed is None else given_seed
        if test_samples is None:
            splits = split_into_folds(samples, n_folds, n_repeats, seed)
        else:
            splits = split_for_test(samples, test_samples, seed)
        outcomes = splits.run(work, estimator, scheduler)
        findings = _try_equal_priors(Findings(estimator, splits, work, reason, outcomes), scheduler)
        if batches is not None:
            effect = assess_batches(estimator, samples, batches, seed, scheduler)
            findings = replace(findings, batches=effect)
        if n_permutations:
            permutations = run_permutations(
                estimator, splits, findings.predicted, n_permutations, refit_all, scheduler, journal
            )
            findings = replace(findings, permutations=permutations)
    return Evaluation(findings)


def _given_seed(estimator: BaseEstimator, random_state: RandomStateLike) -> int | None:
    """Return the seed that was asked for, by the argument or else by the estimator."""
    if random_state is None:
        random_state = getattr(estimator, "random_state", None)
    if random_state is None:
        return None
    drawn = draw_seed(random_state) % 2**32  # This also refuses what is no seed.
    return int(random_state) if isinstance(random_state, Integral) else drawn


def _check_folds(n_folds: int, samples: Samples) -> int:
    if check_count("n_folds", n_folds, MAX_FOLDS) < 2:
        raise OptionError("{n_folds} must be at least 2.")
    if n_folds == DEFAULT_FOLDS and samples.groups is not None:
        return int(np.clip(samples.groups.nunique(), 2, DEFAULT_FOLDS))
    return int(n_folds)


def _check_sensitivity(sensitivity: float | None, positive: int | None) -> float | None:
    if sensitivity is None:
        return None
    if not isinstance(sensitivity, Real) or not 0 < sensitivity <= 1:
        raise OptionError(
            "{sensitivity} must be a share above 0 and at most 1, such as 0.9, not {it!r}.",
            it=sensitivity,
        )
    if positive is None:
        raise OptionError("{sensitivity} needs two classes, or one that is named by {positive}.")
    return float(sensitivity)


def _try_equal_priors(findings: Findings, scheduler: Scheduler) -> Findings:
    """If a rare class is all but never found, fit the same folds again with equal priors."""
    estimator = findings.estimator
    is_adjustable = isinstance(estimator, Estimator) and getattr(estimator, "priors", "") is None
    if not findings.classes or not is_adjustable or getattr(estimator, "alpha", "auto") != "auto":
        return findings
    sizes = np.bincount(findings.splits.train.labels)
    is_lost = [
        sizes[g] < 2 / 3 * sizes.max() and findings.recalls[findings.classes[g]].estimate < 0.25
        for g in findings.missed_classes
    ]
    if not any(is_lost):
        return findings
    equal = clone(estimator).set_params(priors="equal")
    parts = findings.splits.run(predict_fold, equal, scheduler)
    return replace(findings, with_equal_priors=findings.splits.pool_predictions(parts))
