"""Check the arguments and the tables that users give to `MixtureModel`."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from rpdask._typing import Floats
from rpdask._validation import check_amount, check_choice, check_count
from rpdask.data.filling import MAX_LEVELS
from rpdask.data.seeds import draw_seed
from rpdask.execution.memory import check_memory
from rpdask.messages import Message, Option, OptionError
from rpdask.mixtures.em import COVARIANCES
from rpdask.mixtures.encoding import Encoding, NominalColumns
from rpdask.mixtures.fit import Plan
from rpdask.mixtures.units import Start

if TYPE_CHECKING:
    from rpdask.estimators.mixture import MixtureModel

MAX_COMPONENTS = 1000
_MAX_N_INIT = 10**5
_DIAG = Option("covariance", "diag")


class Cells(NamedTuple):
    """A table, split by the kind of its columns. Missing cells are NaN."""

    numbers: Floats  # (n_rows, n_numeric)
    nominal: NominalColumns


def check_plan(model: "MixtureModel") -> Plan:
    """Check the arguments that do not depend on the data."""
    k, n_init = model.n_components, model.n_init
    starts = model.means_init, model.weights_init, model.precisions_init
    if any(part is not None for part in starts) and (model.means_init is None or k is None):
        raise OptionError("A start needs both {means_init} and {n_components}.")
    return Plan(
        n_components=None if k is None else check_count("n_components", k, MAX_COMPONENTS),
        covariance=check_choice("covariance", model.covariance, COVARIANCES),
        search=check_choice("search", model.search, ("restarts", "cuckoo")),
        n_init=None if n_init is None else check_count("n_init", n_init, _MAX_N_INIT),
        max_iter=check_count("max_iter", model.max_iter),
        tol=check_amount("tol", model.tol),
        max_passes=check_count("max_passes", model.max_passes),
        criterion=check_choice("criterion", model.criterion, ("cv", "bic")),
        seed=draw_seed(model.random_state),
    )


def check_start(model: "MixtureModel", n_numeric: int) -> Start | None:
    """Check the start that the user gave, if any."""
    if model.means_init is None or model.n_components is None:
        return None
    k, p = model.n_components, n_numeric
    means = _check_shape("means_init", model.means_init, (k, p))
    weights = precisions = None
    if model.weights_init is not None:
        weights = _check_shape("weights_init", model.weights_init, (k,))
        if (weights <= 0).any():
            raise OptionError("{weights_init} must be positive.")
    if model.precisions_init is not None:
        shape = {"diag": (k, p), "tied": (p, p), "full": (k, p, p)}[model.covariance]
        precisions = _check_shape("precisions_init", model.precisions_init, shape)
        if model.covariance == "diag":
            precisions = precisions[..., None] * np.eye(p)
        precisions = np.broadcast_to(precisions, (k, p, p))
        if (np.linalg.eigvalsh(precisions) <= 0).any():
            raise OptionError("{precisions_init} must be positive definite.")
    return Start(means, weights, precisions)


def _check_shape(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    values = np.array(given, np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise OptionError(
            "{option} must be finite, with the shape {shape}, not {found}.",
            option=Option(name),
            shape=shape,
            found=values.shape,
        )
    return values


def split_columns(
    estimator: BaseEstimator, X: Any, nominal: Sequence[int | str], reset: bool
) -> Cells:
    """Split X. With `reset`, a frame's text, boolean and categorical columns are nominal too."""
    if hasattr(X, "to_pandas"):  # A table of polars or Arrow.
        X = X.to_pandas()
    is_frame = isinstance(X, pd.DataFrame)
    if not is_frame and not nominal:
        return Cells(validate_data(estimator, X, reset=reset, ensure_all_finite="allow-nan"), {})
    frame = X if is_frame else pd.DataFrame(np.asarray(X, object))
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    positions = _positions(nominal, frame)
    if reset and is_frame:
        positions |= {j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "bO"}
    columns = {j: _storable(frame.iloc[:, j]) for j in sorted(positions)}
    rest = frame.iloc[:, [j for j in range(frame.shape[1]) if j not in positions]]
    if columns and len(frame) and not rest.shape[1]:
        return Cells(np.empty((len(frame), 0)), columns)
    return Cells(check_array(rest, dtype=np.float64, ensure_all_finite="allow-nan"), columns)


def _positions(nominal: Sequence[int | str], frame: pd.DataFrame) -> set[int]:
    names = frame.columns.tolist()
    positions = set()
    for column in nominal:
        if isinstance(column, str) and column in names:
            positions.add(names.index(column))
        elif column in range(len(names)):
            positions.add(int(column))
        else:
            raise OptionError(
                "{nominal} holds {column!r}, which is no column's name or position.", column=column
            )
    return positions


def _storable(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Write levels such as intervals or dates as text, which a model file can hold."""
    as_text = {x: str(x) for x in _levels_of(cells) if not isinstance(x, str | Real | np.bool_)}
    return cells.map(lambda x: as_text.get(x, x)) if as_text else cells


def _levels_of(cells: "pd.Series[Any]") -> list[Any]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return list(cells.cat.categories.tolist())
    return sorted(cells.dropna().unique().tolist(), key=str)


def check_cells(cells: Cells, names: list[Any], covariance: str, n_components: int) -> None:
    """Refuse what only diagonal covariances can model."""
    if covariance == "diag":
        return
    if cells.nominal:
        name = names[next(iter(cells.nominal))]
        raise OptionError("Column {name!r} holds levels, which need {diag}.", name=name, diag=_DIAG)
    if np.isnan(cells.numbers).any():
        raise OptionError("X has missing cells (NaN). Fill them, or use {diag}.", diag=_DIAG)
    n_bytes = 80 * n_components * cells.numbers.shape[1] ** 2
    remedy = Message("Use {diag}, or RPEnsembleClustering.", diag=_DIAG)
    check_memory(n_bytes, "Full covariances", remedy)


def learn_encoding(cells: Cells, names: list[Any]) -> Encoding:
    """Learn the encoding of training rows, or refuse them if a mixture can learn nothing."""
    numeric_names = [name for j, name in enumerate(names) if j not in cells.nominal]
    empty = [numeric_names[j] for j in np.flatnonzero(np.isnan(cells.numbers).all(axis=0))]
    empty += [names[j] for j, column in cells.nominal.items() if column.isna().all()]
    if empty:
        raise ValueError(f"Column {empty[0]!r} has no values at all. Leave it out.")
    levels = {j: _levels_of(column) for j, column in cells.nominal.items()}
    for j, found in levels.items():
        if len(found) > MAX_LEVELS:
            raise ValueError(f"Column {names[j]!r} has more than {MAX_LEVELS} levels. Is it an ID?")

    n_rows = len(cells.numbers)
    encoding = Encoding.learn(cells.numbers, levels)
    if not levels and not len(encoding.varying):
        raise ValueError(f"No column varies among the rows (n_samples={n_rows}).")
    check_memory(8 * n_rows * encoding.level_counts.sum(), "The levels", "Merge rare ones.")
    return encoding
