"""A mixture model, fitted by EM."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from rpdask._typing import Floats, Integers
from rpdask._validation import check_amount, check_choice, check_count, check_n_jobs
from rpdask.data.seeds import draw_seed
from rpdask.estimators.base import Estimator, all_or_nothing, lazy_on_dask, public
from rpdask.estimators.inputs import in_memory, sample_training_rows, warn_of_other_scale
from rpdask.estimators.mixture_views import MixtureViews
from rpdask.estimators.tall import TallRows
from rpdask.execution.batches import split
from rpdask.execution.blas import one_blas_thread
from rpdask.execution.executors import active_executor
from rpdask.execution.memory import check_memory
from rpdask.kernels.expectation import memberships
from rpdask.mixtures import fitting
from rpdask.mixtures.em import COVARIANCES, Family, Fit, Mixture, expectation_over, run_em
from rpdask.mixtures.encoding import Encoding, split_columns
from rpdask.mixtures.starts import kmeans_start

MAX_COMPONENTS = 1000
_MAX_SEARCH_ROWS = 30_000  # Starts are sought on a sample, and only the best meets every row.
_CELLS_PER_CHUNK = 2**19


@public
class MixtureModel(MixtureViews, DensityMixin, Estimator):
    """A mixture of normals, which with diagonal covariances also takes levels and missing cells.

    Parameters
    ----------
    n_components : int, default=None
        The number of clusters. None tries 1, 2, ... and chooses by `criterion`.
    covariance : {"diag", "tied", "full"}, default="diag"
    search : {"restarts", "cuckoo"}, default="restarts"
        Cuckoo search finds better optima when there are many clusters.
    n_init : int, default=None
        The number of restarts or nests. None is 10 restarts, or 4 nests.
    max_iter : int, default=100
    tol : float, default=1e-6
        EM stops when the mean log-likelihood gains less.
    max_passes : int, default=1000
        The E steps that cuckoo search may spend.
    criterion : {"cv", "bic"}, default="cv"
        Ten-fold held-out log-likelihood, or BIC.
    nominal : sequence of int or str, default=None
        Columns that hold levels, besides a data frame's text, boolean and categorical ones.
    weights_init, means_init, precisions_init : array-like, default=None
        A start, as for `GaussianMixture`, which replaces the search. It needs `means_init`.
    n_jobs, progress, random_state
        As in `RPEnsembleClassifier`.

    Attributes
    ----------
    n_components_ : int
    weights_, means_, covariances_, precisions_ : ndarray
        As in `GaussianMixture`, over the numeric columns.
    n_iter_, converged_, lower_bound_
        Of the last run of EM.
    n_passes_ : int
        The E steps of all runs at the chosen number of clusters.
    scores_ : dict
        The criterion, per row and higher for better, at each number of clusters that was tried.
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
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: Any = None,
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
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit an array, a data frame, or a numeric Dask array, which is never gathered."""
        self._check_settings()
        seed, tall = draw_seed(self.random_state), None
        if dask.is_dask_collection(X) and hasattr(X, "map_blocks") and self.nominal is None:
            tall = TallRows(X)
            X, extremes = tall.sample(_MAX_SEARCH_ROWS, seed)
        nominal = None if self.nominal is None else list(self.nominal)
        numbers, words = split_columns(self, in_memory(X)[0], nominal, reset=True)
        witnesses = np.vstack([numbers, extremes]) if tall else numbers
        self._check_cells(witnesses, words)
        sample_training_rows(self, numbers)
        self.encoding_ = encoding = Encoding.learn(witnesses, words, self._names())
        self.family_ = family = Family(self.covariance, encoding.floors, encoding.level_counts)
        check_memory(
            8 * len(numbers) * encoding.level_counts.sum(), "The levels", "Merge rare ones."
        )
        columns = sample = encoding.columns(numbers, words)
        if not tall and len(numbers) > _MAX_SEARCH_ROWS:
            rows = np.random.default_rng(seed).choice(len(numbers), _MAX_SEARCH_ROWS, replace=False)
            sample = columns.take(rows, axis=1)

        base = fitting.Settings(
            family._replace(floors=encoding.search_floors), 1, self.max_iter, self.tol, seed
        )
        stretch = float(encoding.log_stretch(numbers).mean())
        scores = self._score_sizes(sample, base)
        self.scores_ = {k: score + stretch for k, score in scores.items()}
        self.n_components_ = k = self.n_components or max(scores, key=scores.__getitem__)
        expect = partial(tall.expect, encoding) if tall else expectation_over(columns)
        if self.means_init is not None:
            start, self.n_passes_ = self._given_start(sample, k), 0
        else:
            fit, self.n_passes_ = self._search(sample, replace(base, k=k))
            start = fit.mixture
        if self.means_init is not None or tall or sample is not columns or base.family.binds(start):
            fit = run_em(expect, family, start, self.max_iter, self.tol)
            self.n_passes_ += fit.n_iter
        self.mixture_, self.n_iter_, self.converged_ = fit.mixture, fit.n_iter, bool(fit.converged)
        self.lower_bound_ = fit.likelihood + stretch
        return self

    def _check_settings(self) -> None:
        check_choice("covariance", self.covariance, COVARIANCES)
        check_choice("search", self.search, ("restarts", "cuckoo"))
        check_choice("criterion", self.criterion, ("cv", "bic"))
        for name, most in ("n_components", MAX_COMPONENTS), ("n_init", 10**5):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), most)
        check_count("max_iter", self.max_iter)
        check_count("max_passes", self.max_passes)
        check_amount("tol", self.tol)
        given = [x is not None for x in (self.means_init, self.weights_init, self.precisions_init)]
        if any(given) and not (given[0] and self.n_components):
            raise ValueError("A start needs both means_init and n_components.")

    def _check_cells(self, numbers: Floats, words: dict[int, Any]) -> None:
        if self.covariance == "diag":
            return
        if words:
            name = self._names()[next(iter(words))]
            raise ValueError(f"Column {name!r} holds levels, which need covariance='diag'.")
        if np.isnan(numbers).any():
            raise ValueError("X has missing cells (NaN). Fill them, or use covariance='diag'.")
        n_cells = (self.n_components or 1) * numbers.shape[1] ** 2
        check_memory(
            80 * n_cells, "Full covariances", "Use covariance='diag', or RPEnsembleClustering."
        )

    def _score_sizes(self, columns: Floats, base: fitting.Settings) -> dict[int, float]:
        n_distinct = _count_distinct(columns, 2 * (self.n_components or fitting.MAX_CHOSEN))
        if self.n_components is not None:
            if self.n_components > n_distinct:
                raise ValueError(
                    f"There are {n_distinct} distinct rows, "
                    f"too few for {self.n_components} clusters. Ask for fewer."
                )
            return {}

        def score(k: int) -> float:
            if self.criterion == "bic":
                return fitting.penalised_likelihood(columns, replace(base, k=k), 3, self._run_all)
            return fitting.held_out_likelihood(columns, replace(base, k=k), self._run_all)

        most = max(min(n_distinct, columns.shape[1] // 2), 1)
        return fitting.choose_k(score, most, patience=2 if self.criterion == "bic" else 1)

    def _search(self, columns: Floats, chosen: fitting.Settings) -> tuple[Fit, int]:
        if self.search == "cuckoo" and chosen.k > 1:
            return fitting.cuckoo_search(
                columns, chosen, self.n_init or 4, self.max_passes, self._run_all
            )
        return fitting.best_restart(columns, chosen, self.n_init or 10, self._run_all)

    def _run_all(
        self, jobs: Sequence[Callable[[Floats], Any]], columns: Floats, seconds: float
    ) -> list[Any]:
        executor = active_executor(check_n_jobs(self.n_jobs))
        batches = split(len(jobs), executor.batch_size(len(jobs) * seconds, seconds))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            results = executor.map(em_runs, (jobs, columns), batches, "run", self.progress)
        return [result for batch in results for result in batch]

    def _given_start(self, columns: Floats, k: int) -> Mixture:
        start = kmeans_start(columns, self.family_, 1, 1, 0)
        return self._from_units(Mixture(*(part.repeat(k, axis=0) for part in start)))

    @lazy_on_dask
    def predict(self, X: Any) -> Integers:
        """Give each row's likeliest cluster."""
        return self._by_chunks(X, lambda _, members: members.argmax(axis=1))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Give each row's membership of each cluster."""
        return self._by_chunks(X, lambda _, members: members)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Floats:
        """Give each row's log density. It ignores missing cells, new levels and constants."""
        return self._by_chunks(X, lambda log_densities, _: log_densities())

    def fit_predict(self, X: Any, y: Any = None) -> Integers:
        """Fit, and give each row's cluster."""
        return self.fit(X).predict(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log-likelihood."""
        return float(in_memory(self.score_samples(X).mean())[0])

    def bic(self, X: Any) -> float:
        """Give the Bayesian information criterion, which is lower for better."""
        return self._penalised(X, np.log(len(X)))

    def aic(self, X: Any) -> float:
        """Give Akaike's information criterion, which is lower for better."""
        return self._penalised(X, 2)

    def _penalised(self, X: Any, price: float) -> float:
        return -2 * len(X) * self.score(X) + price * self.family_.n_parameters(self.n_components_)

    def _by_chunks(self, X: Any, reduce: Callable[[Callable[[], Floats], Floats], Any]) -> Any:
        encoding, densities = self.encoding_, self.mixture_.densities()
        numbers, words = split_columns(self, X, list(encoding.levels), reset=False)
        self._check_cells(numbers, words)
        warn_of_other_scale(self, numbers)
        width = numbers.shape[1] + int(encoding.level_counts.sum()) + self.n_components_

        def of_chunk(rows: slice) -> Any:
            columns = encoding.columns(numbers[rows], {j: x.iloc[rows] for j, x in words.items()})
            scaled, members = memberships(columns, densities)
            return reduce(lambda: scaled + encoding.log_stretch(numbers[rows]), members)

        chunks = split(len(numbers), max(_CELLS_PER_CHUNK // width, 32))
        return np.concatenate([of_chunk(slice(chunk.start, chunk.stop)) for chunk in chunks])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.covariance == "diag"
        return tags


def em_runs(shared: tuple[Sequence[Callable[[Floats], Any]], Floats], batch: range) -> list[Any]:
    """Do one task's restarts, flights or folds."""
    jobs, columns = shared
    return [jobs[i](columns) for i in batch]


def _count_distinct(columns: Floats, enough: int) -> int:
    found = set()
    for row in columns.T:
        found.add(np.where(np.isnan(row), np.inf, row + 0.0).tobytes())  # Adding 0 turns -0 into 0.
        if len(found) == enough:
            break
    return len(found)
