"""What all the estimators share: a fit that is all or nothing, and prediction by chunks."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from math import ceil
from typing import Any, Self, TypeVar, cast

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from rpdask._typing import Matrix, RowsLike
from rpdask._validation import check_n_jobs
from rpdask.cells.reading import Cells
from rpdask.data.normalizing import Normalization
from rpdask.data.sources import ChunkedSource
from rpdask.estimators.inputs import check_rows, summarize_training_rows, warn_of_other_scale
from rpdask.estimators.large_inputs import in_models_columns, open_rows
from rpdask.execution.batches import split
from rpdask.execution.executors import Executor, local_executor
from rpdask.execution.memory import check_memory
from rpdask.persistence.migrations import state_from_version_1
from rpdask.persistence.schema import FORMAT_VERSION
from rpdask.persistence.states import State, get_state, set_state
from rpdask.tables.labels import with_amounts
from rpdask.tables.preparation import Preparation, preparation_of, prepare_for
from rpdask.tables.table import Table

Method = TypeVar("Method", bound=Callable[..., Any])
Public = TypeVar("Public")

_CELLS_PER_CHUNK = 2**22


class Estimator(BaseEstimator):
    """The base of the public estimators. It pickles a model as its documented state."""

    _takes_raw_cells = False  # Whether it takes missing cells and text as they are.

    def __getstate__(self) -> State:
        return get_state(self)

    def __setstate__(self, state: State) -> None:
        if "fitted" not in state:
            state = state_from_version_1(type(self), state)
        elif state["version"] > FORMAT_VERSION:
            raise ValueError("This model was pickled by a newer rpdask. Upgrade this one.")
        set_state(self, state)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate

    def _normalize(self, X: Matrix) -> Matrix:
        """Apply what the fitted model does to each row first. Scales are compared after that."""
        return X

    def _is_consistent(self) -> bool:
        """Tell whether the parts that were loaded fit each other."""
        return True


def public(cls: type[Public]) -> type[Public]:
    """Make pickles name an estimator as `rpdask.Name`, so that its file is free to move."""
    cls.__module__ = "rpdask"
    return cls


class TakesSparse:
    """A mixin that tells scikit-learn that an estimator accepts sparse matrices."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags


def all_or_nothing(fit: Method) -> Method:
    """Make `fit` forget the last fit if it succeeds, and change nothing if it fails.

    The fit then also takes a `Table` or `Cells`, and keeps a summary of its training values.
    """

    @wraps(fit)
    def guarded(self: Estimator, *args: Any, **options: Any) -> Estimator:
        if not args and "X" in options:
            args = (options.pop("X"),)
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("__"):
                    delattr(self, name)
            if args and isinstance(args[0], Table):
                _fit_to_table(fit, self, *args, **options)
            elif args and isinstance(args[0], Cells):
                _fit_to_cells(fit, self, *args, **options)
            else:
                fit(self, *args, **options)
            summarize_training_rows(self)
            return self
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    return cast(Method, guarded)


def _fit_to_table(
    fit: Callable[..., Any], estimator: Any, table: Table, y: Any = None, *args: Any, **options: Any
) -> None:
    """Fit to a table's features, and to its labels and groups unless others are given."""
    y = _add_labels(estimator, table, y, args, options)
    estimator.preparation_ = Preparation.learn(table)

    def prepared(argument: Any) -> Any:
        """Prepare validation rows as the training rows are."""
        return prepare_for(estimator, argument) if isinstance(argument, Table) else argument

    args = tuple(map(prepared, args))
    options = {name: prepared(value) for name, value in options.items()}
    fit(estimator, preparation_of(estimator).apply(table), y, *args, **options)
    normalize = getattr(estimator, "normalize_", None)
    estimator.preparation_ = replace(estimator.preparation_, normalize=normalize)


def _fit_to_cells(
    fit: Callable[..., Any], estimator: Any, cells: Cells, y: Any = None, *args: Any, **options: Any
) -> None:
    """Fit to cells as to a table."""
    y = _add_labels(estimator, cells.table, y, args, options)
    fit(estimator, cells.X, y, *args, **options)
    preparation = cells.preparation()
    estimator.preparation_ = replace(preparation, normalize=getattr(estimator, "normalize_", None))


def _add_labels(
    estimator: Any, table: Table, y: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Return the labels, and put the groups among the options, unless others are given."""
    if has_fit_parameter(estimator, "groups") and not args and options.get("groups") is None:
        options["groups"] = table.groups
    if y is None and table.labels is not None:
        return with_amounts(table).labels if is_regressor(estimator) else table.labels
    return y


def lazy_on_dask(method: Method) -> Method:
    """Make a method of rows X take a `Table` or `Cells`, and be lazy on a Dask array or frame."""

    @wraps(method)
    def dispatched(self: Estimator, X: RowsLike) -> Any:
        check_is_fitted(self)
        if isinstance(X, Table):
            X = prepare_for(self, X)
        if isinstance(X, Cells | ChunkedSource):
            return _on_source(self, method.__name__, X.X if isinstance(X, Cells) else X)
        if not dask.is_dask_collection(X):
            return method(self, X)
        serial = serial_copy(self)
        model = dask.delayed(serial, traverse=False)
        name = method.__name__
        # Dask's `meta` is an empty result, from which it learns the result's type and width.
        if hasattr(X, "map_partitions"):
            meta = _on_partition(X._meta, serial, name)
            return X.map_partitions(_on_partition, model, name, meta=meta)
        if not hasattr(X, "map_blocks") or X.ndim != 2:
            raise ValueError("A lazy X must be a Dask data frame, or a Dask array with two axes.")
        meta = _on_chunk(np.empty((0, X.shape[1])), serial, name)
        shape = {"chunks": (X.chunks[0], meta.shape[1:])} if meta.ndim == 2 else {"drop_axis": 1}
        return X.rechunk({1: -1}).map_blocks(_on_chunk, model, name, meta=meta, **shape)

    return cast(Method, dispatched)


def serial_copy(model: Any, checked: bool = False) -> Any:
    """Copy a model for use in tasks. If their rows are `checked` already, it checks them less."""
    serial = copy.copy(model)
    vars(serial).update(n_jobs=1, progress=False)
    if checked:
        for name in "feature_names_in_", "preparation_", "value_summary_":
            vars(serial).pop(name, None)
    return serial


def _on_source(model: Estimator, method: str, source: ChunkedSource) -> NDArray[Any]:
    source = in_models_columns(model, open_rows(model, source))
    warn_of_other_scale(model, source.glimpse)
    return np.concatenate(source.map_chunks(_call, (serial_copy(model, checked=True), method)))


def _call(rows: Matrix, numbers: range, shared: tuple[Any, str]) -> Any:
    return _on_chunk(rows, *shared)


def _on_chunk(rows: Matrix | pd.DataFrame, model: Estimator, method: str) -> NDArray[Any]:
    """Call the model's method on a chunk of rows, which may be empty."""
    if rows.shape[0]:
        return getattr(model, method)(rows)
    one = np.zeros((1, rows.shape[1]))  # scikit-learn refuses an empty matrix.
    named = pd.DataFrame(one, columns=rows.columns) if isinstance(rows, pd.DataFrame) else one
    return getattr(model, method)(named)[:0]


def _on_partition(rows: pd.DataFrame, model: Estimator, method: str) -> pd.Series | pd.DataFrame:
    """Call the model's method on a partition of a Dask frame, and keep its index."""
    values = _on_chunk(rows, model, method)
    if values.ndim == 1:
        dtype = object if values.dtype.kind in "UO" else None
        return pd.Series(values, index=rows.index, dtype=dtype, name=method)
    by_class = method in ("predict_proba", "vote_shares", "decision_function", "expected_loss")
    columns = getattr(model, "classes_", None) if by_class else None
    return pd.DataFrame(values, index=rows.index, columns=columns)


def by_chunks(
    estimator: Estimator,
    function: Callable[[Matrix], NDArray[Any]],
    X: RowsLike,
    seconds_per_row: float,
    floats_per_row: int,
) -> NDArray[Any]:
    """Check X, apply `function` to chunks of its rows on threads, and join the results.

    The last two arguments guess the time and the working memory that `function` needs for a row.
    """
    X = check_rows(estimator, X, reset=False)
    warn_of_other_scale(estimator, X)
    executor = local_executor(check_n_jobs(getattr(estimator, "n_jobs", None)))
    n_rows = X.shape[0]
    if sparse.issparse(X) and not getattr(estimator, "normalization_", Normalization()).keeps_zeros:
        floats_per_row += X.shape[1]
    chunks = split(n_rows, _rows_per_chunk(X, executor, seconds_per_row, floats_per_row))

    def check_size_of_result(chunk: range, result: NDArray[Any]) -> None:
        # Joining the chunks holds them twice.
        n_bytes = 2 * result.nbytes * n_rows / len(chunk)
        remedy = "Predict fewer rows at a time, or pass a Dask array, whose result stays lazy."
        check_memory(n_bytes, f"The result for {n_rows:,} rows", remedy)

    progress = getattr(estimator, "progress", False)
    shared = function, X
    results = executor.map(predict_rows, shared, chunks, "row", progress, check_size_of_result)
    return np.concatenate(results)


def _rows_per_chunk(
    X: Matrix, executor: Executor, seconds_per_row: float, floats_per_row: int
) -> int:
    n_rows = X.shape[0]
    within_time = executor.batch_size(n_rows * seconds_per_row, seconds_per_row)
    # Each chunk reads the whole model, so small ones are wasteful.
    worthwhile = int(np.clip(ceil(n_rows / executor.n_workers), 16, 256))
    within_memory = max(_CELLS_PER_CHUNK // (X.size // n_rows + floats_per_row + 1), 64)
    return min(max(within_time, worthwhile), within_memory)


def predict_rows(shared: tuple[Callable[[Matrix], Any], Matrix], rows: range) -> Any:
    """Apply a function to one task's rows."""
    function, X = shared
    return function(X[rows.start : rows.stop])
