"""Estimate a regressor's stretch from rows that are never gathered."""

from dataclasses import replace

import numpy as np

from rpdask._typing import Floats, Matrix
from rpdask.data.folds import N_FOLDS
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble.learners.regression import LeastSquares
from rpdask.fitting.chunked import ChunkedSearch, one_class_layout
from rpdask.fitting.planning import EnsembleSettings
from rpdask.fitting.regression import regress_on_held_out, stretch_folds
from rpdask.fitting.runner import Runner


def estimate_chunked_stretch(
    whole: ChunkedSearch, settings: EnsembleSettings, runner: Runner
) -> float:
    """Do what `estimate_stretch` does in memory, on the same folds and with the same draws."""
    source, targets = whole.train
    n_blocks = max(settings.n_blocks // N_FOLDS, 1)
    folds = []
    predictions = []
    for name, fold, seed in stretch_folds(len(targets), whole.seed):
        train = whole.train.subset(fold.train)
        search = replace(
            whole,
            layout=one_class_layout(len(fold.train)),
            learner=LeastSquares(train.targets),
            seed=seed,
            origin=(fold.train,),
            train=train,
            scored=train,
        )
        blocks = runner.run_in_rounds({name: search}, n_blocks, settings.n_rounds)[name]
        slopes = blocks.rules["slopes"][:, None]
        weights = blocks.projections.feature_weights(slopes, source.n_features) / n_blocks
        parts = source.subset(fold.held_out).map_chunks(_combine, (whole.scaling, weights))
        folds.append(fold)
        predictions.append(np.concatenate(parts) + blocks.rules["intercepts"].mean())
    return regress_on_held_out(targets, folds, predictions)


def _combine(chunk: Matrix, numbers: range, shared: tuple[Scaling, Floats]) -> Floats:
    scaling, weights = shared
    return scale_rows(chunk, scaling, np.arange(len(numbers))).combine_features(weights)[0]
