"""The random-projection ensemble over least squares."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from rpdask._typing import Floats
from rpdask._validation import check_amount, check_flag
from rpdask.ensemble.folds import N_FOLDS, deal_folds, restrict
from rpdask.ensemble.importance import feature_weights
from rpdask.ensemble.learners.regression import LeastSquares
from rpdask.ensemble.projections import Projection
from rpdask.ensemble.search import Search
from rpdask.estimators import inputs, settings
from rpdask.estimators.base import (
    Estimator,
    TakesSparse,
    all_or_nothing,
    by_chunks,
    lazy_on_dask,
    public,
)
from rpdask.estimators.planning import plan_unlabelled
from rpdask.execution.fingerprints import digest
from rpdask.fitting.runner import Runner, open_runner


@public
class RPEnsembleRegressor(TakesSparse, RegressorMixin, Estimator):
    """Least squares on random projections, averaged into one linear model.

    Each block keeps the projection with the lowest leave-one-out error. An average of such fits
    is shrunk towards the mean, so it is stretched by a factor that five-fold cross-validation
    of the whole ensemble estimates. With `n_components` equal to the number of features, this is
    ordinary least squares.

    Parameters
    ----------
    stretch : "auto" or float, default="auto"
        The factor. 1 leaves the plain average, and nearly halves the time.
    n_components, n_blocks, block_size, projection, n_rounds, standardize, blocks_per_task, n_jobs,\
 progress, checkpoint, random_state
        As in `RPEnsembleClassifier`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    stretch_ : float
    block_errors_ : ndarray of shape (n_blocks,)
        Each winner's mean squared leave-one-out residual, which its selection makes optimistic.
    n_components_ : int
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        n_blocks: int = 500,
        block_size: int = 50,
        projection: Projection = "gaussian",
        n_rounds: int = 1,
        stretch: float | str = "auto",
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        random_state: Any = None,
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
        """Fit the blocks, and then the stretch."""
        n_blocks, n_rounds = settings.check_sizes(self)[0], settings.check_rounds(self)
        fixed = None if self.stretch == "auto" else check_amount("stretch", self.stretch)
        X, y = inputs.in_memory(X, y)
        X = inputs.check_rows(self, X, reset=True)
        y = inputs.check_amounts(y, X.shape[0])
        with open_runner(settings.check_run_options(self), lambda: digest(X, y)) as runner:
            return self._fit(X, y, n_blocks, n_rounds, fixed, runner)

    def _fit(
        self, X: Any, y: Floats, n_blocks: int, n_rounds: int, fixed: float | None, runner: Runner
    ) -> Self:
        unit = max(np.ptp(y), np.finfo(float).tiny)  # So that no square overflows or underflows.
        targets = (y - y.mean()) / unit
        if len(y) < 3:
            raise ValueError(f"Leave-one-out needs at least 3 rows, and n_samples={len(y)}.")
        # With d = p the scaling cannot change the fit, only how well it is conditioned.
        standardize = check_flag("standardize", self.standardize)
        standardize |= (self.n_components or settings.DEFAULT_COMPONENTS) >= X.shape[1]
        whole, varies = plan_unlabelled(
            self, X, LeastSquares(targets), settings.DEFAULT_COMPONENTS, standardize, runner.seed
        )
        if runner.checkpoint is not None:
            name = type(self).__name__
            runner.checkpoint.migrate_version_1(name, self.get_params(), runner.seed, whole)
        blocks = runner.run_in_rounds({"all": whole}, n_blocks, n_rounds)["all"]

        self.n_components_ = d = whole.space.n_components
        unshrunk = d == X.shape[1] or len(y) - len(y) // N_FOLDS - 1 < d + 2
        if fixed is None and not unshrunk:
            fixed = _estimate_stretch(whole, targets, runner, max(n_blocks // N_FOLDS, 1), n_rounds)
        self.stretch_ = 1.0 if fixed is None else fixed
        (weights,) = feature_weights(
            blocks.projections, blocks.rules["slopes"][:, None], X.shape[1]
        )
        # Without a constant's own weight, nothing new in that column can move a prediction.
        self.coef_ = weights * varies * whole.scaling.factor * (self.stretch_ * unit / n_blocks)
        self.intercept_ = float(y.mean() - whole.scaling.center @ self.coef_)
        self.block_errors_ = blocks.errors * unit * unit
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Give X @ coef_ + intercept_."""
        p = len(self.coef_)
        return by_chunks(self, lambda rows: rows @ self.coef_ + self.intercept_, X, 1e-9 * p, 0)


def _estimate_stretch(
    whole: Search, targets: Floats, runner: Runner, n_blocks: int, n_rounds: int
) -> float:
    """Regress held-out rows on the predictions of ensembles that never saw them."""
    one_class = np.zeros(len(targets), np.int64)
    folds, searches = deal_folds(one_class, np.random.RandomState(whole.seed % 2**32)), {}
    for i, (train, held_out) in enumerate(folds):
        space, layout = restrict(whole.space, one_class, train, held_out)
        learner, seed = LeastSquares(targets[train]), whole.seed + 1000 * (i + 1)
        searches[f"fold {i + 1}"] = replace(
            whole, space=space, layout=layout, learner=learner, seed=seed, origin=(train,)
        )
    fitted = runner.run_in_rounds(searches, n_blocks, n_rounds).values()
    products = squares = 0.0
    for (train, held_out), blocks in zip(folds, fitted, strict=True):
        predicted = blocks.votes.mean(axis=0) - targets[train].mean()
        products += predicted @ (targets[held_out] - targets[train].mean())
        squares += predicted @ predicted
    return max(products / squares, 0.0) if squares > 0 else 1.0
