"""The discriminant as a member of the automatic ensemble: its trial, and its place in a blend."""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers
from rpdask.automatic.discriminant import Discriminant, fit_discriminant
from rpdask.automatic.model import RidgeBlocks
from rpdask.automatic.ridge import Ridge
from rpdask.automatic.samples import Sample
from rpdask.automatic.targets import HeldOut
from rpdask.automatic.views import View
from rpdask.data.folds import Fold
from rpdask.data.scaling import Scaling
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.data.sources import MemorySource, RowSource
from rpdask.ensemble import voting
from rpdask.ensemble.importance import as_shares
from rpdask.fitting.runner import Runner

# The log-odds by which a class must lead another to leave it no vote. Beside other members, shares
# should be near probabilities, as theirs are. Alone, they should lose none of the log-odds.
_LEAD_IN_A_BLEND = 2.0
_LEAD_ALONE = 20.0


class AllRowsFit(NamedTuple):
    """The discriminant's blocks, the view that they need, and its own held-out predictions."""

    view: View
    blocks: RidgeBlocks
    importances: Floats  # They add up to 1.
    held_out: HeldOut


def try_discriminant(sample: Sample, fold: Fold, seed: int) -> Floats:
    """Fit to a fold's training rows, and return the shares of the held-out rows."""
    groups = None if sample.groups is None else sample.groups[sample.numbers[fold.train]]
    labels = sample.labels[fold.train]
    rng = shuffler(derive_seed(seed, "discriminant"))
    rule = fit_discriminant(MemorySource(sample.X[fold.train]), labels, groups, rng).rule
    scores = rule.scores(sample.X[fold.held_out]) + np.log(np.bincount(labels))
    return voting.nearest_shares(scores / _LEAD_IN_A_BLEND)


def fit_to_all_rows(
    source: RowSource,
    labels: Integers,
    groups: Integers | None,
    n_blocks: int,
    runner: Runner,
    alone: bool,
) -> AllRowsFit:
    """Fit the discriminant, whose blocks split their votes as a ridge's do."""
    rng = shuffler(derive_seed(runner.seed, "discriminant"))
    rule, rows, scores = fit_discriminant(source, labels, groups, rng, runner.checkpoint)
    lead = _LEAD_ALONE if alone else _LEAD_IN_A_BLEND
    # Alone, it leaves the priors to the ensemble's offsets.
    log_priors = 0.0 if alone else np.log(np.bincount(labels))
    ridge = Ridge(rule.slopes / lead, (rule.intercepts + log_priors) / lead)
    blocks = RidgeBlocks(
        scaling=Scaling(rule.center, 1 / rule.deviations),
        ridges=[ridge],
        n_blocks=np.array([n_blocks]),
        features=np.empty(0, np.int64),
        support=np.empty((0, 0), np.float32),
    )
    shares = voting.nearest_shares((scores + log_priors) / lead)
    held_out = HeldOut(rows, shares[None], None if groups is None else groups[rows])
    importances = _importances(rule, source.shape[1])
    return AllRowsFit(View("screened", features=rule.features), blocks, importances, held_out)


def _importances(rule: Discriminant, n_features: int) -> Floats:
    squares = np.square(rule.slopes - rule.slopes.mean(axis=0)).sum(axis=0)
    return as_shares(np.bincount(rule.features, squares, n_features))
