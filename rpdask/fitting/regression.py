"""Average blocks of least squares into one linear model, and undo the average's shrinkage."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats
from rpdask.data.folds import N_FOLDS, deal_folds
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
    folds = deal_folds(one_class, shuffler(whole.seed))
    searches = {}
    for number, fold in enumerate(folds, start=1):
        space, layout = whole.space.restrict(one_class, fold)
        searches[f"fold {number}"] = replace(
            whole,
            space=space,
            layout=layout,
            learner=LeastSquares(targets[fold.train]),
            seed=derive_seed(whole.seed, _SEEDS_PER_FOLD * number),
            origin=(fold.train,),
        )
    n_blocks = max(settings.n_blocks // N_FOLDS, 1)
    fitted = runner.run_in_rounds(searches, n_blocks, settings.n_rounds)

    products = 0.0
    squares = 0.0
    for fold, blocks in zip(folds, fitted.values(), strict=True):
        mean = targets[fold.train].mean()
        predicted = blocks.votes.mean(axis=0) - mean
        products += predicted @ (targets[fold.held_out] - mean)
        squares += predicted @ predicted
    return max(products / squares, 0.0) if squares > 0 else 1.0
