"""A mixture model, fitted by EM."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from rpdask._typing import Floats, Integers, RandomStateLike
from rpdask._validation import check_count, check_n_jobs
from rpdask.estimators import mixture_checks as checks
from rpdask.estimators.base import Estimator, all_or_nothing, lazy_on_dask, public
from rpdask.estimators.inputs import in_memory, sample_training_rows, warn_of_other_scale
from rpdask.execution.batches import split
from rpdask.execution.blas import one_blas_thread
from rpdask.fitting.mixture import ChunkedRows, JobRunner
from rpdask.kernels.expectation import memberships
from rpdask.mixtures import units
from rpdask.mixtures.fit import MAX_SEARCH_ROWS, fit_mixture

_CELLS_PER_CHUNK = 2**19


@public
class MixtureModel(DensityMixin, Estimator):
    """Find clusters by fitting a mixture of normal distributions with the EM algorithm [1]_.

    With diagonal covariances, the table may also have missing cells, and nominal columns whose
    values are levels such as "red" and "blue". Below, k is the number of clusters, and p is the
    number of numeric columns.

    Parameters
    ----------
    n_components : int, default=None
        The number of clusters. None tries 1, 2, ... and chooses by `criterion`.
    covariance : {"diag", "tied", "full"}, default="diag"
        Whether each cluster has its own variances and no correlations, all clusters share one
        covariance matrix, or each has its own.
    search : {"restarts", "cuckoo"}, default="restarts"
        How to escape poor local optima. Cuckoo search [2]_ does better with many clusters.
    n_init : int, default=None
        The number of restarts, or of nests in cuckoo search. None is 10 restarts, or 4 nests.
    max_iter : int, default=100
        The most iterations in one run of EM.
    tol : float, default=1e-6
        A run stops when the mean log-likelihood gains less than this.
    max_passes : int, default=1000
        The most E steps that cuckoo search may spend in all.
    criterion : {"cv", "bic"}, default="cv"
        How to choose the number of clusters: by ten-fold held-out log-likelihood, or by BIC.
    nominal : sequence of int or str, default=None
        Columns that hold levels, besides a data frame's text, boolean and categorical ones.
    weights_init : array-like of shape (k,), default=None
        The weights to start from. It needs `means_init`. None makes them equal.
    means_init : array-like of shape (k, p), default=None
        The means to start from. One run of EM from there replaces the search.
    precisions_init : array-like, default=None
        The inverse covariances to start from, shaped like `precisions_`. It needs `means_init`.
        None takes those of all the rows.
    n_jobs : int, default=None
        The number of threads, or -1 for all. None fits on the active Dask client if there is
        one, and else on a thread for each allowed core.
    progress : bool, default=None
        Whether a long fit shows progress. None does in a terminal, a notebook or a SLURM job.
    random_state : int or RandomState, default=None
        An integer gives the same fit on any executor.

    Attributes
    ----------
    n_components_ : int
        The number of clusters, given or chosen.
    n_iter_ : int
        The iterations of the run of EM that gave the model.
    converged_ : bool
        Whether that run met `tol`.
    lower_bound_ : float
        The mean log-likelihood of the training rows at its last E step.
    n_passes_ : int
        The E steps of all runs at the chosen number of clusters.
    scores_ : dict of int to float
        The criterion at each number of clusters that was tried: per row, and higher for better.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had any.

    See Also
    --------
    RPEnsembleClustering : Mixtures on random projections, for wide data.

    References
    ----------
    .. [1] Dempster, Laird and Rubin (1977), "Maximum likelihood from incomplete data via the EM
       algorithm", J. R. Statist. Soc. B 39.
    .. [2] Yang and Deb (2009), "Cuckoo search via Lévy flights", World Congress on Nature and
       Biologically Inspired Computing.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rpdask import MixtureModel
    >>> X = load_iris().data
    >>> model = MixtureModel(covariance="full", criterion="bic", random_state=0).fit(X)
    >>> model.n_components_
    2
    >>> model.means_.shape
    (2, 4)
    """

    _takes_raw_cells = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        covariance: str = "diag",
        search: str = "restarts",
        n_init: int | None = None,
        max_iter: int = 100,
        tol: float = 1e-6,
        max_passes: int = 1000,
        criterion: str = "cv",
        nominal: Sequence[int | str] | None = None,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.search = search
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_passes = max_passes
        self.criterion = criterion
        self.nominal = nominal
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    @all_or_nothing
    @one_blas_thread()
    def fit(self, X: Any, y: None = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows. With diagonal covariances, cells may be missing and columns may hold levels. A
            numeric Dask array is visited chunk by chunk, and never gathered.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> model.converged_
        True
        """
        plan = checks.check_plan(self)
        chunked = None
        if dask.is_dask_collection(X) and hasattr(X, "map_blocks") and self.nominal is None:
            chunked = ChunkedRows(X)
            X, extremes = chunked.sample(MAX_SEARCH_ROWS, plan.seed)
        nominal = [] if self.nominal is None else list(self.nominal)
        cells = checks.split_columns(self, in_memory(X)[0], nominal, reset=True)
        sample_training_rows(self, cells.numbers)
        # A sample may miss a rare value or a NaN, and the extremes of all the rows show those.
        seen = checks.Cells(np.vstack([cells.numbers, extremes]), {}) if chunked else cells
        checks.check_cells(seen, self._names(), plan.covariance, plan.n_components or 1)
        self.encoding_ = checks.learn_encoding(seen, self._names())
        self.family_ = self.encoding_.family(plan.covariance)

        result = fit_mixture(
            self.encoding_.columns(cells.numbers, cells.nominal),
            self.encoding_,
            plan,
            JobRunner(check_n_jobs(self.n_jobs), self.progress),
            start=checks.check_start(self, cells.numbers.shape[1]),
            expect_all=partial(chunked.expect, self.encoding_) if chunked else None,
        )
        log_jacobian = float(self.encoding_.log_jacobian(cells.numbers).mean())
        self.mixture_ = result.fit.mixture
        self.n_components_ = len(self.mixture_.weights)
        self.n_iter_ = result.fit.n_iter
        self.converged_ = result.fit.converged
        self.lower_bound_ = result.fit.likelihood + log_jacobian
        self.n_passes_ = result.n_passes
        self.scores_ = {k: score + log_jacobian for k, score in result.scores.items()}
        return self

    def fit_predict(self, X: Any, y: None = None) -> Integers:
        """Fit the mixture, and assign each row to its most probable cluster.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows. With diagonal covariances, cells may be missing and columns may hold levels. A
            numeric Dask array is visited chunk by chunk, and never gathered.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's cluster, counted from 0.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> MixtureModel(2, means_init=[[0], [9]]).fit_predict([[0], [1], [8], [9]])
        array([0, 0, 1, 1])
        """
        return self.fit(X).predict(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Integers:
        """Assign each row to its most probable cluster.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's cluster, counted from 0.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> model.predict([[1.0], [8.0]])
        array([0, 1])
        """
        return self._by_chunks(X, lambda numbers, log_densities, shares: shares.argmax(axis=1))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Compute the posterior probability of each cluster.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples, k)
            The probabilities, which sum to 1 in each row.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> model.predict_proba([[1.0]]).round(2)
        array([[1., 0.]])
        """
        return self._by_chunks(X, lambda numbers, log_densities, shares: shares)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Floats:
        """Compute the log of the mixture's density at each row.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log densities. Missing cells, new levels and constant columns are left out.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> model.score_samples([[0.2]]).round(1)
        array([0.2])
        """

        def in_own_units(numbers: Floats, log_densities: Floats, shares: Floats) -> Floats:
            return log_densities + self.encoding_.log_jacobian(numbers)

        return self._by_chunks(X, in_own_units)

    def score(self, X: Any, y: None = None) -> float:
        """Compute the mean log-likelihood of the rows.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        float
            The mean of `score_samples`. Higher is better.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> round(model.score(X), 1)
        -0.3
        """
        total, n_rows = self._log_likelihood(X)
        return total / n_rows

    def bic(self, X: Any) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        float
            Minus twice the log-likelihood, plus log(n_samples) for each free parameter. Lower is
            better.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> round(model.bic(X), 1)
        12.6
        """
        total, n_rows = self._log_likelihood(X)
        return -2 * total + float(np.log(n_rows)) * self.family_.n_parameters(self.n_components_)

    def aic(self, X: Any) -> float:
        """Compute Akaike's information criterion.

        Parameters
        ----------
        X : {array-like, Table, Dask collection} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        float
            Minus twice the log-likelihood, plus 2 for each free parameter. Lower is better.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> round(model.aic(X), 1)
        13.6
        """
        total, _ = self._log_likelihood(X)
        return -2 * total + 2 * self.family_.n_parameters(self.n_components_)

    def summary(self) -> pd.DataFrame:
        """Tabulate the clusters.

        Returns
        -------
        DataFrame
            A column for each cluster. The rows are its weight, each numeric column's mean and
            standard deviation, and the probability of each level.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> model.summary().loc[0, "mean"].round(1).tolist()
        [0.2, 9.2]
        """
        check_is_fitted(self)
        variances = self.covariances_
        if self.family_.covariance != "diag":
            variances = np.broadcast_to(variances.diagonal(0, -2, -1), self.means_.shape)
        numeric = zip(self.means_.T, np.sqrt(variances.T), strict=True)
        probabilities = units.level_probabilities(self.mixture_, self.encoding_)
        rows = {("", "weight"): self.weights_}
        for position, name in enumerate(self._names()):
            if position in self.levels_:
                for i, level in enumerate(self.levels_[position]):
                    rows[name, level] = probabilities[position][:, i]
            else:
                rows[name, "mean"], rows[name, "sd"] = next(numeric)
        clusters = pd.RangeIndex(self.n_components_, name="cluster")
        return pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows), clusters)

    def sample(self, n_samples: int = 1) -> tuple[Floats | pd.DataFrame, Integers]:
        """Draw random rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.

        Returns
        -------
        X : ndarray or DataFrame of shape (n_samples, n_features)
            The rows, sorted by cluster. They are a data frame if any column holds levels.
        clusters : ndarray of shape (n_samples,)
            The cluster that each row came from.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> X = [[0.0], [0.2], [0.4], [9.0], [9.2], [9.4]]
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit(X)
        >>> rows, clusters = model.sample(100)
        >>> rows.shape
        (100, 1)
        """
        check_is_fitted(self)
        rng = check_random_state(self.random_state)
        drawn = units.sample(
            self.mixture_, self.encoding_, check_count("n_samples", n_samples), rng
        )
        if not self.levels_:
            return drawn.numbers, drawn.clusters
        numeric = [j for j in range(self.n_features_in_) if j not in self.levels_]
        frame = pd.DataFrame(drawn.numbers, columns=numeric)
        for position, codes in drawn.codes.items():
            frame[position] = pd.Categorical.from_codes(codes, self.levels_[position])
        return frame.sort_index(axis=1).set_axis(self._names(), axis=1), drawn.clusters

    @property
    def weights_(self) -> Floats:
        """The clusters' shares of the rows, as an array of shape (k,) that sums to 1.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit([[0], [1], [8], [9]])
        >>> model.weights_.round(2)
        array([0.5, 0.5])
        """
        return self.mixture_.weights

    @property
    def means_(self) -> Floats:
        """The clusters' means of the numeric columns, as an array of shape (k, p).

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit([[0], [1], [8], [9]])
        >>> model.means_.round(2).tolist()
        [[0.5], [8.5]]
        """
        return units.means(self.mixture_, self.encoding_)

    @property
    def covariances_(self) -> Floats:
        """The covariances of the numeric columns. A constant column has the variance 0.

        The shape is (k, p) for "diag", (p, p) for "tied", and (k, p, p) for "full".

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit([[0], [1], [8], [9]])
        >>> model.covariances_.round(2).tolist()
        [[0.25], [0.25]]
        """
        return units.covariances(self.mixture_, self.encoding_, self.family_.covariance)

    @property
    def precisions_(self) -> Floats:
        """The inverses of the covariances, in the same shape. A constant column has zeros.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> model = MixtureModel(2, means_init=[[0], [9]]).fit([[0], [1], [8], [9]])
        >>> model.precisions_.round(2).tolist()
        [[4.0], [4.0]]
        """
        return units.precisions(self.mixture_, self.encoding_, self.family_.covariance)

    @property
    def levels_(self) -> dict[int, list[Any]]:
        """A dictionary from the position of each nominal column to the list of its levels.

        Examples
        --------
        >>> from rpdask import MixtureModel
        >>> model = MixtureModel(1, nominal=[1]).fit([[0, "red"], [1, "blue"]])
        >>> model.levels_
        {1: ['blue', 'red']}
        """
        return self.encoding_.levels

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _log_likelihood(self, X: Any) -> tuple[float, int]:
        """Sum the log densities, and count the rows, which a Dask collection may not know."""
        log_densities = self.score_samples(X)
        total, n_rows = in_memory(log_densities.sum(), (log_densities <= np.inf).sum())
        return float(total), int(n_rows)

    def _by_chunks(
        self, X: Any, result_of: Callable[[Floats, Floats, Floats], NDArray[Any]]
    ) -> NDArray[Any]:
        """Apply `result_of` to each chunk's numbers, scaled log densities and memberships."""
        cells = checks.split_columns(self, X, list(self.levels_), reset=False)
        checks.check_cells(cells, self._names(), self.family_.covariance, self.n_components_)
        warn_of_other_scale(self, cells.numbers)
        densities = self.mixture_.densities()
        n_rows, n_numeric = cells.numbers.shape
        width = n_numeric + int(self.encoding_.level_counts.sum()) + self.n_components_
        results = []
        for chunk in split(n_rows, max(_CELLS_PER_CHUNK // width, 32)):
            rows = slice(chunk.start, chunk.stop)
            numbers = cells.numbers[rows]
            nominal = {position: column.iloc[rows] for position, column in cells.nominal.items()}
            columns = self.encoding_.columns(numbers, nominal)
            results.append(result_of(numbers, *memberships(columns, densities)))
        return np.concatenate(results)

    def _is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        k = len(self.weights_)
        d = len(self.encoding_.varying)
        covariances = (k, d, 1 if self.family_.covariance == "diag" else d)
        shapes = [(k,), (k, d), covariances, (k, self.encoding_.level_counts.sum())]
        return k > 0 and [part.shape for part in self.mixture_] == shapes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.covariance == "diag"
        return tags
