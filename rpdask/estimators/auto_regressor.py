"""The regressor that chooses its own configuration."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from rpdask._files import PathLike
from rpdask._typing import Floats, Matrix, RandomStateLike
from rpdask.automatic.amounts import Amounts, half_width
from rpdask.automatic.fit import DEFAULT_BLOCKS
from rpdask.automatic.regressors import regressor_members
from rpdask.automatic.views import looks_like_curves
from rpdask.data.sources import spaced_rows
from rpdask.estimators import inputs
from rpdask.estimators.automatic import AutomaticMixin
from rpdask.estimators.base import (
    Estimator,
    TakesSparse,
    all_or_nothing,
    by_chunks,
    lazy_on_dask,
    public,
)
from rpdask.estimators.large_inputs import check_source
from rpdask.fitting.regression import TargetScale
from rpdask.messages import OptionError

_MIN_ROWS = 3
_ROWS_TO_INSPECT = 50


@public
class AutoRPEnsembleRegressor(AutomaticMixin, TakesSparse, RegressorMixin, Estimator):
    """A random-projection regressor with nothing to tune, and with prediction intervals.

    Its members are ridges and kernel ridges, which are what least squares on many large random
    projections tends to. They differ in how they scale and weigh the features. It tries them by
    cross-validation, and averages them with the weights that predict held-out rows best.

    Parameters
    ----------
    n_blocks : int, default=1000
        The number of equal shares in which the members' weights are counted.
    normalize : {"auto", "log_cpm", "clr", "center"} or None, default="auto"
        What is done to each row first, in training and in prediction. "log_cpm" takes log counts
        per million, "clr" takes centred log-ratios, and "center" subtracts the row's mean.
        "auto" is "log_cpm" for raw sequencing counts, and otherwise None.
    level : float, default=0.9
        The share of new rows that prediction intervals cover. It may be changed after the fit.
    bases : sequence of {"ridge", "kernel"}, default=None
        Try only members with these bases. With only "ridge", the model holds no training rows.
    scalings : sequence of {"standard", "soft", "rank", "slope"}, default=None
        Try only members that see the rows in these forms.
    blocks_per_task : "auto" or int, default="auto"
        The most fits of a member in a Dask task. It never changes the result.
    n_jobs : int, default=None
        The number of threads, or -1 for all. None fits on the active Dask client if there is
        one, and else on a thread for each allowed core.
    progress : bool, default=None
        Whether a long fit shows progress. None does in a terminal, a notebook or a SLURM job.
    checkpoint : path, default=None
        A file that records the seed, so that an interrupted fit is repeated with the same result.
        Ridges are quick, so they are fitted again.
    random_state : int or RandomState, default=None
        It deals the folds. An integer gives the same result on any executor, up to rounding.

    Attributes
    ----------
    members_ : DataFrame
        Each member that was tried, with its weight. Its `held_out_error` is the mean squared
        error over the variance of `y`.
    residuals_ : ndarray of shape (n_held_out,)
        The held-out rows' targets less their predictions, in increasing order.
    normalize_ : str or None
        The normalisation that was chosen.
    holds_training_rows_ : bool
        Whether the model contains training rows, as kernels do. If so, share it only as you
        would share the data.
    feature_importances_ : ndarray of shape (n_features,)
        How much each feature matters, as shares that add up to 1.
    n_features_in_ : int
        The number of features in the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only when X has column names.

    See Also
    --------
    RPEnsembleRegressor : An average of least squares on selected projections.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from rpdask import AutoRPEnsembleRegressor
    >>> X, y = make_regression(200, 500, n_informative=5, noise=10, random_state=0)
    >>> model = AutoRPEnsembleRegressor(random_state=0).fit(X[:100], y[:100])
    >>> model.score(X[100:], y[100:]) > 0.9
    True
    >>> model.predict_interval(X[100:], level=0.9).shape
    (100, 2)
    """

    # Every member is a ridge on all the features, so these narrow nothing.
    projections = None
    max_components = None

    def __init__(
        self,
        *,
        n_blocks: int = DEFAULT_BLOCKS,
        normalize: str | None = "auto",
        level: float = 0.9,
        bases: Sequence[str] | None = None,
        scalings: Sequence[str] | None = None,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_blocks = n_blocks
        self.normalize = normalize
        self.level = level
        self.bases = bases
        self.scalings = scalings
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Try the members, weigh them, and fit them to all the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            The number to predict for each.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, where rows are replicates. A group is never split between
            training and held-out rows, which would make the intervals far too narrow.

        Returns
        -------
        self : AutoRPEnsembleRegressor
            The fitted estimator.
        """
        _check_level(self.level)
        source = check_source(self, X)
        amounts = inputs.check_amounts(inputs.in_memory(y)[0], source.shape[0])
        if len(amounts) < _MIN_ROWS:
            raise ValueError(f"Holding rows out needs {_MIN_ROWS}, and n_samples={len(amounts)}.")
        scale = TargetScale.of(amounts)
        target = Amounts(scale.apply(amounts))
        some_rows = source.take(spaced_rows(len(amounts), _ROWS_TO_INSPECT))
        are_curves = self.scalings is not None or looks_like_curves(some_rows)
        members = regressor_members(are_curves, has_groups=groups is not None)
        # The lasso only weighs the features for a ridge, so it need not converge fully.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = self._fit_members(source, target, groups, members)
        residuals, self.n_independent_ = target.blend_residuals(fitted.held_out, fitted.weights)
        self.residuals_ = np.sort(residuals) * scale.unit
        self.target_mean_ = float(scale.mean)
        self.target_unit_ = float(scale.unit)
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
            The members' weighted mean.
        """

        def predict_chunk(rows: Matrix) -> Floats:
            (scores,) = self.blend_.mean_scores(self._normalize(rows)).T
            return self.target_mean_ + self.target_unit_ * scores

        return by_chunks(self, predict_chunk, X, self.blend_.seconds_per_row, len(self.residuals_))

    def predict_interval(self, X: Any, level: float | None = None) -> Floats:
        """Predict a range for each row, from the residuals of held-out training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows.
        level : float, default=None
            The share of new rows, drawn like the training rows, that their intervals cover. None
            takes the estimator's `level`.

        Returns
        -------
        intervals : ndarray of shape (n_samples, 2)
            The lower and upper ends. All have the same width. A Dask X gives a Dask array.
        """
        margin = self.interval_margin(level)
        predictions = self.predict(X)
        if hasattr(predictions, "to_dask_array"):
            predictions = predictions.to_dask_array()
        return predictions[:, None] + np.array([-margin, margin])

    def interval_margin(self, level: float | None = None) -> float:
        """Compute how far an interval reaches on each side of its prediction.

        Parameters
        ----------
        level : float, default=None
            The share of new rows that their intervals cover. None takes the estimator's `level`.

        Returns
        -------
        margin : float
            Half the width of an interval, in the units of `y`.
        """
        check_is_fitted(self)
        level = _check_level(self.level if level is None else level)
        return half_width(self.residuals_, self.n_independent_, level)


def _check_level(level: object) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise OptionError("{level} must lie between 0 and 1, such as 0.9, not {it!r}.", it=level)
    return float(level)
