"""Search for the best mixture, with restarts, nests and folds as tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rpdask._typing import Floats
from rpdask.kernels.expectation import memberships
from rpdask.mixtures import cuckoo
from rpdask.mixtures.em import Family, Fit, expectation_over, run_em
from rpdask.mixtures.starts import kmeans_start

# Calls function(columns) for each function, given the seconds that one may take.
RunAll = Callable[[Sequence[Callable[[Floats], Any]], Floats, float], list[Any]]

MAX_CHOSEN = 50
_KMEANS_RUNS = 10
_KMEANS_RUNS_IN_FOLD = 3
_FOLDS = 10
_ABANDONMENT = 0.25  # The chance, each round, that the worst nest starts again from the best.


@dataclass(frozen=True)
class Settings:
    """What decides one run of EM, besides its rows."""

    family: Family
    k: int
    max_iter: int
    tol: float
    seed: int

    def seconds(self, columns: Floats, n_iter: int) -> float:
        """Guess the time of a run."""
        per_row = 3 + self.family.n_parameters(1) / 5
        return n_iter * (3e-5 + 1e-9 * per_row * self.k * columns.shape[1])


def restart(settings: Settings, number: int, n_runs: int, columns: Floats) -> Fit:
    """Run EM from the best of `n_runs` runs of k-means."""
    family = settings.family
    seed = settings.seed + number
    start = kmeans_start(columns, family, settings.k, n_runs, seed, by_range=number % 2 == 0)
    return run_em(expectation_over(columns), family, start, settings.max_iter, settings.tol)


def restarts(columns: Floats, settings: Settings, n_init: int, run_all: RunAll) -> list[Fit]:
    """Run EM `n_init` times. The first start is the careful one, and the others add variety."""
    runs = [partial(restart, settings, i, _KMEANS_RUNS if i == 0 else 1) for i in range(n_init)]
    return run_all(runs, columns, settings.seconds(columns, min(settings.max_iter, 40)))


def best_restart(
    columns: Floats, settings: Settings, n_init: int, run_all: RunAll
) -> tuple[Fit, int]:
    """Return the best run, and the E passes of all."""
    fits = restarts(columns, settings, n_init if settings.k > 1 else 1, run_all)
    return max(fits, key=lambda fit: fit.quality), sum(fit.n_iter for fit in fits)


def cuckoo_search(
    columns: Floats, settings: Settings, n_nests: int, max_passes: int, run_all: RunAll
) -> tuple[Fit, int]:
    """Return the best nest, run to convergence, and the E passes spent."""
    rng = np.random.default_rng(settings.seed)
    nests = restarts(columns, replace(settings, max_iter=2 * cuckoo.ITERATIONS), n_nests, run_all)
    costs: dict[int, Floats] = {}  # Of removing each component, for the nests that are unchanged.
    n_passes = sum(nest.n_iter for nest in nests)
    reserve = n_nests * (cuckoo.ITERATIONS + 1) + min(settings.max_iter, max_passes // 20)
    while n_passes + reserve <= max_passes:
        order = sorted(range(n_nests), key=lambda i: nests[i].quality)
        if rng.random() < _ABANDONMENT:
            nests[order[0]] = nests[order[-1]]
            costs.pop(order[0], None)
        flights = [
            partial(_flight, settings, nest, costs.get(i), [settings.seed, n_passes, i])
            for i, nest in enumerate(nests)
        ]
        n_passes += n_nests - len(costs)
        results = run_all(flights, columns, settings.seconds(columns, 8))
        for i, (fit, nest_costs) in enumerate(results):
            costs[i] = nest_costs
            n_passes += fit.n_iter
            if fit.quality > nests[i].quality:
                nests[i] = fit
                del costs[i]
    best = max(nests, key=lambda nest: nest.quality).mixture
    remaining = int(np.clip(max_passes - n_passes, 1, settings.max_iter))
    fit = run_em(expectation_over(columns), settings.family, best, remaining, settings.tol)
    return fit, n_passes + fit.n_iter


def _flight(
    settings: Settings, nest: Fit, costs: Floats | None, seed: list[int], columns: Floats
) -> tuple[Fit, Floats]:
    costs = cuckoo.removal_costs(columns, nest.mixture) if costs is None else costs
    return cuckoo.fly(columns, settings.family, nest, costs, settings.tol, seed), costs


def held_out_likelihood(columns: Floats, settings: Settings, run_all: RunAll) -> float:
    """Return the mean log-likelihood of a row under the fit to the other nine tenths."""
    folds = [partial(_fold, settings, fold) for fold in range(min(_FOLDS, columns.shape[1]))]
    return sum(run_all(folds, columns, settings.seconds(columns, 40))) / columns.shape[1]


def _fold(settings: Settings, fold: int, columns: Floats) -> float:
    held_out = np.random.default_rng(settings.seed).permutation(columns.shape[1]) % _FOLDS == fold
    fit = restart(settings, fold, _KMEANS_RUNS_IN_FOLD, columns.compress(~held_out, axis=1))
    log_densities, _ = memberships(columns.compress(held_out, axis=1), fit.mixture.densities())
    return float(log_densities.sum())


def penalised_likelihood(
    columns: Floats, settings: Settings, n_init: int, run_all: RunAll
) -> float:
    """Return -BIC / 2 for each row."""
    fit, _ = best_restart(columns, settings, n_init, run_all)
    if fit.collapsed and settings.k > 1:
        return -np.inf
    n_rows = columns.shape[1]
    penalty = settings.family.n_parameters(settings.k) * np.log(n_rows) / 2
    return float(fit.likelihood - penalty / n_rows)


def choose_k(score: Callable[[int], float], max_k: int, patience: int) -> dict[int, float]:
    """Score 1, 2, ... components, until `patience` in a row bring no gain."""
    scores: dict[int, float] = {}
    for k in range(1, min(max_k, MAX_CHOSEN) + 1):
        scores[k] = score(k)
        if k - max(scores, key=scores.__getitem__) >= patience:
            break
    return scores
