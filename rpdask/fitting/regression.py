"""Average blocks of least squares into one linear model, and undo the average's shrinkage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.data.folds import N_FOLDS, Fold, deal_folds
from rpdask.data.scaling import ColumnStatistics
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.learners.regression import LeastSquares
from rpdask.ensemble.search import Search
from rpdask.fitting.planning import EnsembleSettings
from rpdask.fitting.runner import Runner

_SEEDS_PER_FOLD = 1000  # More than there can be rounds, each of which takes a seed.


class TargetScale(NamedTuple):
    """Targets are fitted as (y - mean) / unit, so that no square overflows or underflows."""

    mean: float
    unit: float

    @classmethod
    def of(cls, y: Floats) -> "TargetScale":
        """Learn the scale of these targets."""
        return cls(y.mean(), max(np.ptp(y), np.finfo(float).tiny))

    def apply(self, y: Floats) -> Floats:
        """Centre and scale targets."""
        return (y - self.mean) / self.unit


def average_blocks(
    blocks: Blocks, statistics: ColumnStatistics, scale: TargetScale, stretch: float
) -> tuple[Floats, float]:
    """Compute the coefficients and the intercept of the blocks' mean, in the caller's units."""
    slopes = blocks.rules["slopes"][:, None]
    (weights,) = blocks.projections.feature_weights(slopes, len(statistics.means))
    # Without a constant's own weight, nothing new in that column can move a prediction.
    varies = statistics.deviations > 0
    coefficients = weights * varies * blocks.scaling.factor * (stretch * scale.unit / len(blocks))
    return coefficients, float(scale.mean - blocks.scaling.center @ coefficients)


def needs_a_stretch(n_rows: int, n_features: int, n_components: int) -> bool:
    """Tell whether the average is shrunk, and the rows suffice to estimate by how much."""
    n_train = n_rows - n_rows // N_FOLDS - 1
    return n_components < n_features and n_train >= n_components + 2


def estimate_stretch(
    whole: Search, targets: Floats, settings: EnsembleSettings, runner: Runner
) -> float:
    """Regress held-out targets on the predictions of ensembles that never saw them."""
    one_class = np.zeros(len(targets), np.int64)
    folds = []
    searches = {}
    for name, fold, seed in stretch_folds(len(targets), whole.seed):
        folds.append(fold)
        space, layout = whole.space.restrict(one_class, fold)
        searches[name] = replace(
            whole,
            space=space,
            layout=layout,
            learner=LeastSquares(targets[fold.train]),
            seed=seed,
            origin=(fold.train,),
        )
    n_blocks = max(settings.n_blocks // N_FOLDS, 1)
    fitted = runner.run_in_rounds(searches, n_blocks, settings.n_rounds)
    return regress_on_held_out(targets, folds, [x.votes.mean(axis=0) for x in fitted.values()])


def stretch_folds(n_rows: int, seed: int) -> Iterator[tuple[str, Fold, int]]:
    """Yield each fold with its name, and the seed of its search."""
    folds = deal_folds(np.zeros(n_rows, np.int64), shuffler(seed))
    for number, fold in enumerate(folds, start=1):
        yield f"fold {number}", fold, derive_seed(seed, _SEEDS_PER_FOLD * number)


def regress_on_held_out(targets: Floats, folds: list[Fold], predictions: list[Floats]) -> float:
    """Find the slope of the held-out targets on their predictions, about each fold's mean."""
    products = 0.0
    squares = 0.0
    for fold, values in zip(folds, predictions, strict=True):
        mean = targets[fold.train].mean()
        predicted = values - mean
        products += predicted @ (targets[fold.held_out] - mean)
        squares += predicted @ predicted
    return max(products / squares, 0.0) if squares > 0 else 1.0
