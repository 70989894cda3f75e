"""Check the rows and labels that users bring."""

import warnings
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from rpdask._typing import Floats, Integers, Matrix, RowsLike
from rpdask.data import scale_check
from rpdask.data.scaling import MAX_MAGNITUDE
from rpdask.data.sources import ChunkedSource
from rpdask.execution.memory import check_memory
from rpdask.messages import Message, Option, OptionError

MAX_CLASSES = 1000
_MANY_LABELS = 10_000


def in_memory(*data: Any) -> tuple[Any, ...]:
    """Compute those of the arguments that are Dask collections, if they fit in memory."""
    lazy = [part for part in data if dask.is_dask_collection(part)]
    if not lazy:
        return data
    # Putting the chunks together holds them twice.
    n_bytes = 2 * sum(map(_known_bytes, lazy))
    check_memory(n_bytes, "Gathering the Dask input", "Use fewer rows, or a larger machine.")
    return dask.compute(*data, traverse=False)


def _known_bytes(collection: Any) -> float:
    """Find the size of a Dask array with dense chunks of known lengths, and otherwise zero."""
    from dask.array.utils import meta_from_array

    if not hasattr(collection, "map_blocks") or not isinstance(
        meta_from_array(collection), np.ndarray
    ):
        return 0
    return float(np.nan_to_num(collection.nbytes))


def check_rows(estimator: BaseEstimator, X: RowsLike, reset: bool, name: str = "X") -> Matrix:
    """Check that X holds finite numbers, and return it as an array or a CSR matrix.

    A fit passes `reset`, so that the estimator records the columns. Otherwise they must match.
    """
    if isinstance(X, ChunkedSource):
        rows = check_rows(estimator, gather(X), reset, name)
        if reset:
            set_feature_names(estimator, X.feature_names)
        return rows
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    if X.dtype.kind not in "biuf":
        X = X.astype(np.float64)
    values = X.data if sparse.issparse(X) else X
    if not _is_finite(values):
        raise _not_finite_error(X, name, getattr(estimator, "feature_names_in_", None))
    if reset:
        sample_training_rows(estimator, X)
    return X


def _not_finite_error(X: Matrix, name: str, feature_names: Sequence[str] | None) -> ValueError:
    """Build the error that counts the bad cells, and says where the first is."""
    if isinstance(X, np.ndarray):
        places = np.argwhere(~np.isfinite(X))
    else:
        cells = X.tocoo()
        places = np.transpose(cells.coords)[~np.isfinite(cells.data)]
    row, column = places[np.lexsort(places.T[::-1])[0]]
    feature = "" if feature_names is None else f" ({feature_names[column]!r})"
    return ValueError(
        f"{name} has NaN or infinity in {len(places)} of its cells, first at row {row}, column "
        f"{column}{feature}, counting from 0. "
        "Fill missing cells first, for example with sklearn.impute.SimpleImputer in a pipeline."
    )


def gather(source: ChunkedSource) -> Matrix:
    """Bring all of a source's rows into memory, if they fit."""
    # Putting the chunks together holds them twice.
    n_bytes = 2 * source.n_stored * (12 if source.is_sparse else 8)
    remedy = Message(
        "This model needs them all at once. Fit it to a sample, or use {lda}, {qda} or the "
        "automatic ensemble, which never gather them.",
        lda=Option("base", "lda"),
        qda=Option("base", "qda"),
    )
    check_memory(n_bytes, f"Gathering the {len(source):,} rows", remedy)
    return source.read_here().take(np.arange(len(source)))


def set_feature_names(estimator: BaseEstimator, names: Sequence[str] | None) -> None:
    """Keep the columns' names, if there are any, as scikit-learn does."""
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)


def sample_training_rows(estimator: BaseEstimator, X: Matrix) -> None:
    """Set some rows aside, which `summarize_training_rows` takes once the fit has ended."""
    estimator._training_sample = scale_check.spread_rows(X, scale_check.N_TRAINING_ROWS)


def summarize_training_rows(estimator: BaseEstimator) -> None:
    """Keep the scale of the training rows, as the fitted estimator normalizes them."""
    sample = vars(estimator).pop("_training_sample", None)
    summary = None if sample is None else scale_check.summarize(estimator._normalize(sample))
    if summary is not None:
        estimator.value_summary_ = summary


def warn_of_other_scale(estimator: BaseEstimator, X: Matrix) -> None:
    """Warn if most rows are far from the scale of the training rows."""
    if hasattr(estimator, "value_summary_"):
        rows = estimator._normalize(scale_check.spread_rows(X, scale_check.N_NEW_ROWS))
        if mismatch := scale_check.describe_mismatch(estimator.value_summary_, rows):
            warnings.warn(mismatch, scale_check.ScaleWarning, stacklevel=2)


def _is_finite(values: NDArray[Any]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):  # The sum is quick, but it can overflow.
        return bool(
            values.dtype.kind != "f" or np.isfinite(values.sum()) or np.isfinite(values).all()
        )


def check_targets(y: Any, n_rows: int, name: str = "y") -> NDArray[Any]:
    """Check that y has one value for each row and none is missing. Return it as an array."""
    if y is None:
        raise ValueError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    # scikit-learn would turn pandas' nullable integers and booleans into floats.
    y = column_or_1d(y.to_numpy() if isinstance(y, pd.Series) else y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"{name} has {len(y)} labels for {n_rows} rows.")
    missing = np.flatnonzero(~np.isfinite(y) if y.dtype.kind == "f" else pd.isna(y))
    if missing.size:
        raise ValueError(
            f"{name} has None, NaN or infinity for {len(missing)} of its labels, first at row "
            f"{missing[0]}, counting from 0. Leave those rows out."
        )
    return y


def check_amounts(y: ArrayLike | None, n_rows: int) -> Floats:
    """Check that y has one finite number for each row. Return it as an array of floats."""
    amounts = check_targets(y, n_rows).astype(np.float64)
    if not (np.abs(amounts) <= MAX_MAGNITUDE).all():
        raise ValueError(f"y holds infinity, or a value above the limit of {MAX_MAGNITUDE:g}.")
    return amounts


def encode_classes(y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the sorted classes, and each row's index among them."""
    if y.dtype == object and len(y) > _MANY_LABELS:
        codes, distinct = pd.factorize(y)  # Sorting so many Python objects would be slow.
        with warnings.catch_warnings(action="ignore"):  # It would take them for a measurement.
            check_classification_targets(distinct)
        classes, places = np.unique(distinct, return_inverse=True)
        labels = places[codes]
    else:
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. Two or more are needed.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, and the limit is {MAX_CLASSES}. "
            "Is it an ID or a measurement?"
        )
    return classes, labels


def encode_validation_labels(y_val: NDArray[Any], classes: NDArray[Any]) -> Integers:
    """Find each validation row's index among the training classes, all of which must occur."""
    index = {label: i for i, label in enumerate(classes.tolist())}
    present = dict.fromkeys(y_val.tolist())
    if unknown := [label for label in present if label not in index]:
        raise ValueError(f"y_val has the class {unknown[0]!r}, which y lacks.")
    if absent := [label for label in index if label not in present]:
        raise ValueError(f"y_val has no row of class {absent[0]!r}, so its errors are unknown.")
    return np.array([index[label] for label in y_val.tolist()])


def encode_groups(groups: ArrayLike | None, n_rows: int) -> Integers | None:
    """Number the groups in the order in which they appear, so that their names cannot matter."""
    if groups is None:
        return None
    indices, _ = pd.factorize(check_targets(groups, n_rows, "groups"))
    if indices.max() == 0:
        raise OptionError("All rows are in one group, so none can be held out. Check {groups}.")
    return indices
