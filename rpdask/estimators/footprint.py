"""Estimate the memory that a fit adds to its data. benchmarks/memory.py checks these figures."""

import numpy as np
from sklearn.base import BaseEstimator

from rpdask._typing import Matrix
from rpdask.automatic.fit import MAX_TRIAL_ROWS
from rpdask.automatic.members import MAX_ROWS
from rpdask.automatic.samples import MAX_SMALL_CELLS
from rpdask.data.normalizing import Normalization
from rpdask.data.sources import MemorySource, RowSource
from rpdask.ensemble.learners import BUILT_IN, TrainingShape
from rpdask.ensemble.search import bytes_per_block
from rpdask.estimators.settings import DEFAULT_COMPONENTS
from rpdask.execution.memory import check_memory
from rpdask.fitting.planning import PEAK_PER_MODEL_BYTE, bytes_of_scaled_rows

_WORKSPACE = 30e6  # For candidates, votes and other arrays that do not grow with the data.


def fit_bytes(estimator: BaseEstimator, X: Matrix, n_classes: int = 2) -> float:
    """Estimate what fitting any estimator to these rows adds to them."""
    if hasattr(estimator, "normalize") and hasattr(estimator, "scalings"):
        # "auto" may become "log_cpm", which is the dearer of its two choices.
        kind = "log_cpm" if estimator.normalize == "auto" else estimator.normalize
        return automatic_bytes(MemorySource(X), Normalization(kind), n_classes)
    n_rows, n_features = X.shape
    model_bytes = _bytes_of_blocks(estimator, n_rows, n_features, n_classes)
    return _WORKSPACE + bytes_of_scaled_rows(X) + PEAK_PER_MODEL_BYTE * model_bytes


def _bytes_of_blocks(estimator: BaseEstimator, n_rows: int, n_features: int, n_classes: int) -> int:
    """Estimate the size of a plain ensemble's blocks. Any other estimator has none."""
    arguments = estimator.get_params(deep=False)
    if not {"projection", "n_blocks", "n_components"} <= set(arguments):
        return 0
    base = arguments.get("base", "lda")  # A regressor's block is as small as that of two classes.
    built_in = BUILT_IN.get(base) if isinstance(base, str) else None
    learner = (built_in or BUILT_IN["qda"]).for_data(TrainingShape(n_rows, n_features, ()))
    n_components = arguments["n_components"] or DEFAULT_COMPONENTS
    width = 1 if arguments["projection"] in ("axis", "sparse") else n_features
    footprint = learner.footprint(n_rows, n_components, max(n_classes, 2))
    return arguments["n_blocks"] * bytes_per_block(footprint, width, n_rows)


def automatic_bytes(source: RowSource, normalization: Normalization, n_classes: int) -> float:
    """Estimate the peak of an automatic fit, which holds one sample of the rows at a time."""
    n_rows, n_features = source.shape
    n_trial_rows = min(n_rows, MAX_TRIAL_ROWS)
    workspace = _WORKSPACE
    cells_per_row = float(n_features)
    if source.is_sparse and normalization.keeps_zeros:
        some = source.take(np.arange(min(n_rows, 100)))
        cells_per_row = 3 * some.size / some.shape[0]  # A stored cell is float64, with its index.
        # The features that trees pick, some multiple of the square root, are made dense.
        workspace += 1000 * n_trial_rows * n_features**0.5
    n_cells = min(n_rows, MAX_ROWS) * cells_per_row
    bytes_per_cell = 25 if n_cells <= MAX_SMALL_CELLS else 5
    if normalization.kind is not None or n_rows > MAX_ROWS:
        bytes_per_cell += 6  # For the copy, which is float32 or float64.
    pairs_of_rows = 15 * n_trial_rows**2
    held_out_scores = 800 * n_trial_rows * n_classes  # Of every member and setting.
    by_feature = 400 * n_features
    return workspace + bytes_per_cell * n_cells + pairs_of_rows + held_out_scores + by_feature


def check_automatic_memory(source: RowSource, normalization: Normalization, n_classes: int) -> None:
    """Refuse an automatic fit that cannot fit in memory."""
    n_bytes = automatic_bytes(source, normalization, n_classes)
    if isinstance(source, MemorySource):
        n_bytes += source.X.size * source.X.dtype.itemsize
    check_memory(n_bytes, "The fit", "Use fewer features, or allow more memory.")
