"""The random-projection ensemble over least squares."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from rpdask._files import PathLike
from rpdask._typing import Floats, Matrix, RandomStateLike
from rpdask._validation import check_amount
from rpdask.ensemble.learners.regression import LeastSquares
from rpdask.ensemble.projections import ProjectionKind
from rpdask.estimators import inputs
from rpdask.estimators.base import (
    Estimator,
    TakesSparse,
    all_or_nothing,
    by_chunks,
    lazy_on_dask,
    public,
)
from rpdask.estimators.large_inputs import adopt_columns, is_searched_in_chunks, open_rows
from rpdask.estimators.settings import (
    DEFAULT_COMPONENTS,
    check_components,
    check_ensemble,
    check_run_options,
)
from rpdask.execution.fingerprints import digest
from rpdask.fitting.chunked import ChunkedRunner, ChunkedSearch, Targeted, plan_chunked_search
from rpdask.fitting.chunked_regression import estimate_chunked_stretch
from rpdask.fitting.planning import LabelledRows, plan_search
from rpdask.fitting.regression import TargetScale, average_blocks, estimate_stretch, needs_a_stretch
from rpdask.fitting.runner import open_runner


@public
class RPEnsembleRegressor(TakesSparse, RegressorMixin, Estimator):
    """Least squares on random projections, averaged into one linear model.

    Each block keeps the projection with the lowest leave-one-out error. An average of such fits
    is shrunk towards the mean, so it is stretched by a factor that five-fold cross-validation
    of the whole ensemble estimates. With `n_components` equal to the number of features, this is
    ordinary least squares.

    Parameters
    ----------
    n_components : int, default=None
        The projected dimension, d. None is 5, or less where the data allow no more.
    n_blocks : int, default=500
        The number of fits that are averaged, B1.
    block_size : int, default=50
        The projections that each block tries, B2.
    projection : {"gaussian", "haar", "axis", "sparse"} or callable, default="gaussian"
        "axis" picks d features, and "sparse" is a Gaussian projection of a few random features.
        A callable gets `(n_features, n_components, rng)`, with a NumPy generator, and returns a
        matrix of shape (n_features, n_components).
    n_rounds : int, default=1
        With "axis" or "sparse", how often the blocks are drawn. Each round favours the features
        that won the one before, and the last is kept.
    stretch : "auto" or float, default="auto"
        The factor. 1 leaves the plain average, and nearly halves the time.
    standardize : bool, default=False
        Whether to give each feature unit variance first.
    blocks_per_task : "auto" or int, default="auto"
        The most blocks in a Dask task. It never changes the result.
    n_jobs : int, default=None
        The number of threads, or -1 for all. None fits on the active Dask client if there is
        one, and else on a thread for each allowed core.
    progress : bool, default=None
        Whether a long fit shows progress. None does in a terminal, a notebook or a SLURM job.
    checkpoint : path, default=None
        A file that records finished blocks, from which an interrupted fit resumes.
    random_state : int or RandomState, default=None
        An integer gives the same result on any executor.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weight of each feature.
    intercept_ : float
        The prediction for a row of zeros.
    stretch_ : float
        The factor that was used.
    block_errors_ : ndarray of shape (n_blocks,)
        Each winner's mean squared leave-one-out residual, which its selection makes optimistic.
    n_components_ : int
        The projected dimension that was used.
    n_features_in_ : int
        The number of features in the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only when X has column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from rpdask import RPEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RPEnsembleRegressor(random_state=0).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.4
    True
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        n_blocks: int = 500,
        block_size: int = 50,
        projection: ProjectionKind = "gaussian",
        n_rounds: int = 1,
        stretch: float | str = "auto",
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_components = n_components
        self.n_blocks = n_blocks
        self.block_size = block_size
        self.projection = projection
        self.n_rounds = n_rounds
        self.stretch = stretch
        self.standardize = standardize
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Fit the blocks, and then the stretch.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows. Large Dask collections and `read_cells` data are never gathered.
        y : array-like of shape (n_samples,)
            The number to predict for each.

        Returns
        -------
        self : RPEnsembleRegressor
            The fitted estimator.
        """
        stretch = None if self.stretch == "auto" else check_amount("stretch", self.stretch)
        X = open_rows(self, X)
        in_chunks = is_searched_in_chunks(self, X)
        X = adopt_columns(self, X) if in_chunks else inputs.check_rows(self, X, reset=True)
        (y,) = inputs.in_memory(y)
        y = inputs.check_amounts(y, X.shape[0])
        n_rows, n_features = X.shape
        if n_rows < 3:
            raise ValueError(f"Leave-one-out needs at least 3 rows, and n_samples={n_rows}.")
        scale = TargetScale.of(y)
        learner = LeastSquares(scale.apply(y))
        d = check_components(self.n_components, n_features, learner, "loo", np.array([n_rows]))
        settings = check_ensemble(self, learner, d, "loo", self.n_rounds)
        if (self.n_components or DEFAULT_COMPONENTS) >= n_features:
            # With d = p the scaling cannot change the fit, only how well it is conditioned.
            settings = replace(settings, standardize=True)

        options = check_run_options(self)
        if in_chunks:
            plan = plan_chunked_search(settings, Targeted(X, learner.targets))
            running = open_runner(options, X.fingerprint, ChunkedRunner)
        else:
            plan = plan_search(settings, LabelledRows(X, np.zeros(n_rows, np.int64)))
            running = open_runner(options, lambda: digest(X, y))
        with running as runner:
            search = plan.seeded(runner.seed)
            runner.migrate_checkpoint(type(self).__name__, self.get_params(), search)
            fitted = runner.run_in_rounds({"all": search}, settings.n_blocks, settings.n_rounds)
            if stretch is None and needs_a_stretch(n_rows, n_features, d):
                if isinstance(search, ChunkedSearch):
                    stretch = estimate_chunked_stretch(search, settings, runner)
                else:
                    stretch = estimate_stretch(search, learner.targets, settings, runner)

        blocks = fitted["all"]
        self.n_components_ = d
        self.stretch_ = 1.0 if stretch is None else stretch
        self.coef_, self.intercept_ = average_blocks(blocks, plan.statistics, scale, self.stretch_)
        self.block_errors_ = blocks.errors * scale.unit * scale.unit
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Predict a number for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            `X @ coef_ + intercept_`.
        """

        def predict_chunk(rows: Matrix) -> Floats:
            return rows @ self.coef_ + self.intercept_

        return by_chunks(self, predict_chunk, X, 1e-9 * len(self.coef_), 0)
