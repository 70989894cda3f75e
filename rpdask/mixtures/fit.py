"""A mixture's whole fit: choose the number of clusters, search on a sample, finish on all rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.messages import OptionError
from rpdask.mixtures import search
from rpdask.mixtures.em import Expect, Fit, expectation_over, run_em
from rpdask.mixtures.encoding import Encoding
from rpdask.mixtures.search import RunAll, Settings
from rpdask.mixtures.units import Start, scale_start

MAX_SEARCH_ROWS = 30_000  # Starts are sought on a sample, and only the best meets every row.
_N_RESTARTS = 10
_N_RESTARTS_FOR_BIC = 3
_N_NESTS = 4


@dataclass(frozen=True)
class Plan:
    """The checked arguments of `MixtureModel`."""

    n_components: int | None
    covariance: str
    search: str
    n_init: int | None
    max_iter: int
    tol: float
    max_passes: int
    criterion: str
    seed: int


class Result(NamedTuple):
    """A finished fit. Its log-likelihoods are those of the scaled columns."""

    fit: Fit
    n_passes: int  # The E steps of all runs at the chosen number of clusters.
    scores: dict[int, float]  # The criterion at each number of clusters that was tried.


def fit_mixture(
    columns: Floats,
    encoding: Encoding,
    plan: Plan,
    run_all: RunAll,
    start: Start | None = None,
    expect_all: Expect | None = None,
) -> Result:
    """Fit encoded rows of shape (n_features, n_rows).

    A `start` replaces the search. If the rows are only a sample, `expect_all` takes the E step
    over all of them.
    """
    n_rows = columns.shape[1]
    if expect_all is None and n_rows > MAX_SEARCH_ROWS:
        expect_all = expectation_over(columns)
        rows = np.random.default_rng(plan.seed).choice(n_rows, MAX_SEARCH_ROWS, replace=False)
        columns = columns.take(rows, axis=1)

    family = encoding.family(plan.covariance)
    search_family = family._replace(floors=encoding.search_floors)
    settings = Settings(search_family, k=1, max_iter=plan.max_iter, tol=plan.tol, seed=plan.seed)
    if plan.n_components is None:
        scores = _score_numbers_of_clusters(columns, settings, plan.criterion, run_all)
        k = max(scores, key=scores.__getitem__)
    else:
        scores = {}
        k = plan.n_components
        _check_distinct_rows(columns, k)

    if start is None:
        fit, n_passes = _search(columns, replace(settings, k=k), plan, run_all)
        mixture = fit.mixture
        if expect_all is None and not search_family.is_at_a_floor(mixture):
            return Result(fit, n_passes, scores)
    else:
        mixture = scale_start(start, columns, encoding, family)
        n_passes = 0
    fit = run_em(expect_all or expectation_over(columns), family, mixture, plan.max_iter, plan.tol)
    return Result(fit, n_passes + fit.n_iter, scores)


def _score_numbers_of_clusters(
    columns: Floats, settings: Settings, criterion: str, run_all: RunAll
) -> dict[int, float]:
    def score(k: int) -> float:
        with_k = replace(settings, k=k)
        if criterion == "bic":
            return search.penalised_likelihood(columns, with_k, _N_RESTARTS_FOR_BIC, run_all)
        return search.held_out_likelihood(columns, with_k, run_all)

    n_distinct = _count_distinct_rows(columns, enough=search.MAX_CHOSEN)
    max_k = max(min(n_distinct, columns.shape[1] // 2), 1)
    return search.choose_k(score, max_k, patience=2 if criterion == "bic" else 1)


def _search(columns: Floats, settings: Settings, plan: Plan, run_all: RunAll) -> tuple[Fit, int]:
    if plan.search == "cuckoo" and settings.k > 1:
        n_nests = plan.n_init or _N_NESTS
        return search.cuckoo_search(columns, settings, n_nests, plan.max_passes, run_all)
    return search.best_restart(columns, settings, plan.n_init or _N_RESTARTS, run_all)


def _check_distinct_rows(columns: Floats, k: int) -> None:
    n_distinct = _count_distinct_rows(columns, enough=k)
    if n_distinct < k:
        raise OptionError(
            "There are {n} distinct rows, too few for {k} clusters. Lower {n_components}.",
            n=n_distinct,
            k=k,
        )


def _count_distinct_rows(columns: Floats, enough: int) -> int:
    found = set()
    for row in columns.T:
        found.add(np.where(np.isnan(row), np.inf, row + 0.0).tobytes())  # Adding 0 turns -0 into 0.
        if len(found) == enough:
            break
    return len(found)
