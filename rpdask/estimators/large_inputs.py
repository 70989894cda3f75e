"""Take rows that stay in a file or on Dask: check their columns, or gather them if that is best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rpdask._validation import check_count, check_n_jobs
from rpdask.cells.genes import match_features
from rpdask.data.collections import from_collection, is_chunked_collection
from rpdask.data.sources import ChunkedSource, MemorySource
from rpdask.ensemble.rowspace import saves_work
from rpdask.estimators import inputs
from rpdask.estimators.settings import DEFAULT_COMPONENTS, PlainEnsemble
from rpdask.execution.memory import memory_limit
from rpdask.tables.preparation import preparation_of

# Fewer stored cells are gathered, since each later pass would cost more than that one.
MAX_GATHERED_CELLS = 2**22
_BYTES_PER_CELL_IN_A_FIT = 36


def open_rows(estimator: Any, X: Any) -> Any:
    """Turn a Dask array or frame into a source that runs as the estimator does. Leave the rest."""
    if is_chunked_collection(X):
        X = from_collection(X)
    if isinstance(X, ChunkedSource):
        n_jobs = check_n_jobs(getattr(estimator, "n_jobs", None))
        return X.running(n_jobs, getattr(estimator, "progress", False))
    return inputs.in_memory(X)[0]


def is_large(X: Any) -> bool:
    """Tell whether what `open_rows` returned is better left where it is."""
    return isinstance(X, ChunkedSource) and X.n_stored > MAX_GATHERED_CELLS


def is_searched_in_chunks(estimator: PlainEnsemble, X: Any) -> bool:
    """Tell whether a plain ensemble should pass over X, where its learner can.

    A few thousand very wide rows are gathered if they fit, for the search in their row space.
    """
    if not is_large(X):
        return False
    fits = _BYTES_PER_CELL_IN_A_FIT * X.n_stored < memory_limit()
    n_components = check_count("n_components", estimator.n_components or DEFAULT_COMPONENTS)
    return not (fits and saves_work(X.shape, X.n_stored, estimator.projection, n_components))


def check_source(estimator: Any, X: Any) -> MemorySource | ChunkedSource:
    """Open the training rows as a source. Their columns become the estimator's."""
    X = open_rows(estimator, X)
    if is_large(X):
        return adopt_columns(estimator, X)
    return MemorySource(inputs.check_rows(estimator, X, reset=True), check_n_jobs(estimator.n_jobs))


def adopt_columns(estimator: Any, source: ChunkedSource) -> ChunkedSource:
    """Make a source's columns the estimator's, as `check_rows` does for rows in memory."""
    estimator.n_features_in_ = source.n_features
    inputs.set_feature_names(estimator, source.feature_names)
    inputs.sample_training_rows(estimator, source.glimpse)
    return source


def in_models_columns(model: Any, source: ChunkedSource) -> ChunkedSource:
    """Match a source's columns with a model's: by name, or else by position."""
    names: Sequence[str] | None = getattr(model, "feature_names_in_", None)
    if names is not None and source.feature_names is not None:
        if np.array_equal(names, source.feature_names):
            return source
        return match_features(source, preparation_of(model))
    if source.n_features != model.n_features_in_:
        raise ValueError(
            f"X has {source.n_features} features, but the model was fitted to "
            f"{model.n_features_in_}, and they cannot be matched by name."
        )
    return source
