"""Check the rows and labels that users bring, and learn their scaling."""

from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import column_or_1d, validate_data

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.rows import Scaling

MAX_CLASSES = 1000
_LARGEST = 1e150  # Variances of larger values overflow.
_DOMINANCE = 1e4
_SMALLEST = 1e-250


def in_memory(*data: Any) -> tuple[Any, ...]:
    """Compute those of the arguments that are Dask collections."""
    return dask.compute(*data, traverse=False) if any(map(dask.is_dask_collection, data)) else data


def check_rows(estimator: Any, X: Any, reset: bool, name: str = "X") -> Matrix:
    """Give X as finite numbers. With `reset`, its columns become the estimator's."""
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    if X.dtype.kind not in "biuf":
        X = X.astype(np.float64)
    values = X.data if sparse.issparse(X) else X
    if not _is_finite(values):
        if sparse.issparse(X):
            cells = X.tocoo()
            places = np.transpose(cells.coords)[~np.isfinite(cells.data)]
        else:
            places = np.argwhere(~np.isfinite(X))
        row, column = places[np.lexsort(places.T[::-1])[0]]
        names = getattr(estimator, "feature_names_in_", None)
        raise ValueError(
            f"{name} has NaN or infinity in {len(places)} of its cells, first at row {row}, column "
            f"{column}{'' if names is None else f' ({names[column]!r})'}, counting from 0. "
            "Fill missing cells first, for example with sklearn.impute.SimpleImputer in a pipeline."
        )
    return X


def _is_finite(values: NDArray[Any]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):  # The sum is quick, but it can overflow.
        return bool(
            values.dtype.kind != "f" or np.isfinite(values.sum()) or np.isfinite(values).all()
        )


def check_targets(y: Any, n_rows: int, name: str = "y") -> NDArray[Any]:
    """Give one value for each row, none of them missing."""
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


def check_amounts(y: Any, n_rows: int) -> Floats:
    """Give one finite number for each row."""
    amounts = check_targets(y, n_rows).astype(np.float64)
    if not (np.abs(amounts) <= _LARGEST).all():
        raise ValueError(f"y holds infinity, or a value above the limit of {_LARGEST:g}.")
    return amounts


def encode_classes(y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Give the sorted classes, and each row's index among them."""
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
    """Give each validation row's index among the training classes, all of which must occur."""
    index = {label: i for i, label in enumerate(classes.tolist())}
    present = dict.fromkeys(y_val.tolist())
    if unknown := [label for label in present if label not in index]:
        raise ValueError(f"y_val has the class {unknown[0]!r}, which y lacks.")
    if absent := [label for label in index if label not in present]:
        raise ValueError(f"y_val has no row of class {absent[0]!r}, so its errors are unknown.")
    return np.array([index[label] for label in y_val.tolist()])


class Columns(NamedTuple):
    """What the training rows tell about each feature."""

    means: Floats
    deviations: Floats
    low: Floats
    high: Floats

    def scaling(
        self,
        standardize: bool,
        center: bool = True,
        rescale: bool = True,
        within: int | None = None,
    ) -> Scaling:
        """Give a scaling. To `rescale` is to bring all values below 1, by one power of two.

        A covariance of d components cannot resolve a feature that dwarfs the d-th largest, so
        `within=d` shrinks any such. It still dominates, and an affine learner cannot tell.
        """
        means, factor = self.means * center, np.ones_like(self.means)
        if standardize:
            # A constant has no unit, so a new value in its column must count for nothing.
            factor /= np.where(self.deviations > _SMALLEST, self.deviations, np.inf)
        elif within is not None and (varying := self.deviations[self.deviations > 0]).size:
            most = _DOMINANCE * np.sort(varying)[-within:][0]
            factor /= np.maximum(self.deviations / most, 1)
        if rescale:
            reach = (np.maximum(self.high - means, means - self.low) * factor).max()
            factor = np.ldexp(factor, -max(np.frexp(reach)[1], -900))
        return Scaling(means, factor)


def describe_columns(X: Matrix) -> Columns:
    """Find each feature's mean, deviation and range."""
    low, high = (
        np.asarray(extreme.toarray() if sparse.issparse(X) else extreme, np.float64).ravel()
        for extreme in (X.min(axis=0), X.max(axis=0))
    )
    if (largest := np.maximum(high, -low)).max() > _LARGEST:
        raise ValueError(
            f"Column {largest.argmax()} of X holds a value of size {largest.max():.3g}, and the "
            f"limit is {_LARGEST:g}. Is it a code for a missing cell?"
        )
    # Clipping makes a constant column exactly zero.
    means = np.clip(X.sum(axis=0, dtype=np.float64) / X.shape[0], low, high)
    ranges = np.maximum(high - low, _SMALLEST)  # In this unit, no square underflows.
    # What varies only by rounding is constant, and standardizing must not blow it up.
    varies = high - low > 1e-14 * largest
    if sparse.issparse(X):
        variances = mean_variance_axis(sparse.csr_array(X * (varies / ranges)), axis=0)[1]
    else:
        chunks = ((rows - means) / ranges for rows in np.array_split(X, X.size // 2**18 + 1))
        variances = sum(np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks) / len(X)
    return Columns(means, np.sqrt(variances) * ranges * varies, low, high)
