"""The labelled rows of an evaluation, whether they came as a table, a frame or a matrix."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from rpdask._typing import Floats, Integers, Matrix
from rpdask.cells.genes import match_features
from rpdask.cells.reading import Cells, table_of
from rpdask.data.folds import find_originals
from rpdask.estimators import inputs
from rpdask.estimators.base import Estimator
from rpdask.execution.fingerprints import digest, fingerprint
from rpdask.messages import OptionError, examples
from rpdask.tables.alignment import AbsentFeaturesError, Schema, align, in_levels
from rpdask.tables.cells import respell
from rpdask.tables.labels import with_amounts
from rpdask.tables.preparation import Passthrough, Preparation
from rpdask.tables.table import Table
from rpdask.tables.writer import beside_ids

Features: TypeAlias = Matrix | pd.DataFrame  # What an estimator is given.
Data: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix | pd.DataFrame | Table | Cells


@dataclass(frozen=True)
class Samples:
    """Rows, and what is known of each. `X` is a table only if it must be filled or encoded."""

    X: Features | Table
    names: NDArray[np.object_]  # Of the features.
    y: NDArray[Any]
    classes: NDArray[Any]  # Sorted. A regression has none.
    ids: pd.DataFrame
    groups: "pd.Series[Any] | None"
    label_name: str

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_regression(self) -> bool:
        """Whether `y` holds amounts, and not classes."""
        return len(self.classes) == 0

    @property
    def labels(self) -> Integers:
        """Each row's index among the classes. In a regression, all are zero."""
        if self.is_regression:
            return np.zeros(len(self), np.int64)
        return pd.Index(self.classes).get_indexer(self.y)

    @property
    def truth(self) -> NDArray[Any]:
        """What is to be predicted: the amounts, or the indices of the classes."""
        return self.y if self.is_regression else self.labels

    @property
    def targets(self) -> Floats:
        """The amounts as one column, or a column of zeros and ones for each class."""
        return self.y[:, None] if self.is_regression else np.eye(len(self.classes))[self.labels]

    @property
    def group_numbers(self) -> Integers | None:
        """Each row's group, numbered from zero."""
        return None if self.groups is None else pd.factorize(self.groups)[0]

    def take(self, rows: Integers) -> "Samples":
        """Select rows by their positions."""
        return replace(
            self,
            X=self.X.take(rows) if isinstance(self.X, Table | pd.DataFrame) else self.X[rows],
            y=self.y[rows],
            ids=self.ids.iloc[rows].reset_index(drop=True),
            groups=None if self.groups is None else self.groups.iloc[rows].reset_index(drop=True),
        )

    def select(self, columns: Integers) -> "Samples":
        """Select features by their positions, which must be increasing."""
        names = self.names[columns]
        if isinstance(self.X, Table):
            return replace(self, X=select_features(self.X, names), names=names)
        X = self.X.iloc[:, columns] if isinstance(self.X, pd.DataFrame) else self.X[:, columns]
        return replace(self, X=X, names=names)

    def fingerprint(self) -> str:
        """Digest the features, the labels and the groups."""
        X = self.X.features if isinstance(self.X, Table) else self.X
        if isinstance(X, pd.DataFrame):
            hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
            X = hashes.view(np.uint32)  # Halves, which floats hold exactly.
        return fingerprint(digest(X), self.truth, self.classes, self.group_numbers)


def beside_samples(samples: Samples, columns: dict[str, Any], n_repeats: int = 1) -> pd.DataFrame:
    """Put the samples' IDs and groups before columns that have a row for each sample and repeat."""
    ids = samples.ids
    if samples.groups is not None and samples.groups.name not in ids:
        ids = pd.concat([ids, samples.groups], axis=1)
    return beside_ids(pd.concat([ids] * n_repeats, ignore_index=True), columns)


def select_features(table: Table, names: NDArray[np.object_]) -> Table:
    """Keep only these features of a table."""
    numbers = table.numbers.loc[:, table.numbers.columns.isin(names)]
    words = table.words.loc[:, table.words.columns.isin(names)]
    return replace(table, numbers=numbers, words=words)


def gather_samples(
    estimator: BaseEstimator, X: Data, y: ArrayLike | None, groups: ArrayLike | None
) -> Samples:
    """Check what the user gave, before any fold could fail on it."""
    _check_estimator(estimator)
    samples = _gather(estimator, X, y, groups)
    if samples.groups is None:
        samples = replace(samples, groups=_sets_of_copies(samples.X))
    if is_regressor(estimator):
        if np.ptp(samples.y) == 0:
            raise ValueError("All the labels are the same, so there is nothing to predict.")
        return samples
    return replace(samples, classes=inputs.encode_classes(samples.y)[0])


def _sets_of_copies(X: Features | Table) -> "pd.Series[Any] | None":
    """Group the copies of each row, if there are any, since a copy would give its twin away."""
    rows = X.numbers if isinstance(X, Table) else X
    if isinstance(rows, pd.DataFrame):
        rows = rows.select_dtypes("number").to_numpy(np.float64)
    if rows.dtype.kind not in "iuf":
        return None
    numbers, distinct = pd.factorize(find_originals(rows))
    return None if len(distinct) == len(numbers) else pd.Series(numbers, name="set of copies")


def gather_test(
    estimator: BaseEstimator, test: Table | Cells | tuple[Any, ...], train: Samples
) -> Samples:
    """Check the test rows, and give them the features and classes of the training rows."""
    if isinstance(test, Table | Cells):
        test = (test, None)
    if not isinstance(test, tuple) or len(test) not in (2, 3):
        raise OptionError("{test} must be a table, (X, y) or (X, y, groups).")
    X, y, groups = (*test, None)[:3]
    if isinstance(X, Table):
        X = _with_features_of(X, as_table(train))
    elif isinstance(X, Cells):
        schema = Schema(train.names.tolist(), [], [], None, train.names.tolist())
        X = replace(X, matrix=match_features(X.matrix, Passthrough(schema, {})))
    elif isinstance(X, pd.DataFrame) and set(train.names) <= set(map(str, X.columns)):
        X = X.iloc[:, X.columns.map(str).get_indexer(train.names)]
    samples = _gather(estimator, X, y, groups)
    are_named = isinstance(X, pd.DataFrame) and train.names.tolist() != _numbered(len(train.names))
    if len(samples.names) != len(train.names) or (are_named and any(samples.names != train.names)):
        absent = examples(train.names[~pd.Index(train.names).isin(samples.names)].tolist())
        raise ValueError(
            f"The test rows have {len(samples.names):,} features, and the training rows "
            f"{len(train.names):,}.{f' They lack {absent}.' if absent else ''}"
        )
    if train.is_regression:
        return samples
    truth = pd.Series(samples.y)
    if isinstance(X, Table | Cells):
        truth = respell(truth, train.classes.tolist())
    if unknown := truth[~truth.isin(train.classes)].unique().tolist():
        raise ValueError(
            f"The test rows have classes that the model was not fitted to: {examples(unknown)}. "
            "Delete those rows, or empty their labels."
        )
    return replace(samples, y=truth.to_numpy(), classes=train.classes)


def _check_estimator(estimator: object) -> None:
    """Refuse what is neither a classifier nor a regressor."""
    is_instance = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_instance and (is_classifier(estimator) or is_regressor(estimator))):
        raise TypeError(
            "The first argument must be a classifier or a regressor, such as "
            f"rpdask.AutoRPEnsembleClassifier(), and not a {type(estimator).__name__}."
        )


def as_table(samples: Samples) -> Table:
    """Return the features as a table, which can be filled and encoded."""
    if isinstance(samples.X, Table):
        return samples.X
    values = samples.X.toarray() if isinstance(samples.X, sparse.csr_array) else samples.X
    numbers = pd.DataFrame(np.asarray(values), columns=samples.names)
    return Table(numbers, numbers.iloc[:, :0], samples.ids, columns=samples.names.tolist())


def _with_features_of(table: Table, train: Table) -> Table:
    """Return a table the names, order and levels of the training table's features."""
    preparation = Preparation.learn(train)
    try:
        table = in_levels(align(table, preparation.schema), preparation.levels)
    except AbsentFeaturesError as error:
        raise ValueError(f"The test table does not fit: {error.fields['cause']}") from None
    return with_columns_of(table, train)


def with_columns_of(table: Table, train: Table) -> Table:
    """Put a table's features in the order of another's. An absent one becomes missing."""
    numbers = table.numbers.reindex(columns=train.numbers.columns)
    return replace(table, numbers=numbers, words=table.words.reindex(columns=train.words.columns))


def _gather(
    estimator: BaseEstimator, X: Any, y: ArrayLike | None, groups: ArrayLike | None
) -> Samples:
    X, y, groups = inputs.in_memory(X, y, groups)
    if isinstance(X, Table | Cells):
        table = table_of(X)
        if y is None and table.labels is not None:
            y = (with_amounts(table) if is_regressor(estimator) else table).labels
        groups = table.groups if groups is None else groups
        ids = X.ids if X.ids.shape[1] else _places_in_file(table)
        if isinstance(X, Cells):
            names = list(X.X.feature_names or ())
            X = inputs.gather(X.X)
        else:
            names = [*X.numbers, *X.words]
            X = _table_features(X)
    else:
        ids = _index_as_ids(X)
        given_names = getattr(X, "columns", None)
        X = _checked_features(estimator, X)
        names = _numbered(X.shape[1]) if given_names is None else list(map(str, given_names))
    n_rows = len(X) if isinstance(X, Table) else X.shape[0]
    check = inputs.check_amounts if is_regressor(estimator) else inputs.check_targets
    if groups is not None:
        group_name = getattr(groups, "name", None) or "group"
        groups = pd.Series(inputs.check_targets(groups, n_rows, "groups"), name=str(group_name))
    return Samples(
        X=X,
        names=np.array(names, object),
        y=check(y, n_rows),
        classes=np.empty(0),
        ids=ids if ids.shape[1] else pd.DataFrame({"row": np.arange(n_rows)}),
        groups=groups,
        label_name=str(getattr(y, "name", None) or "label"),
    )


def _table_features(table: Table) -> Features | Table:
    values = table.numbers.to_numpy()
    if table.words.shape[1] or np.isnan(values).any():
        return table
    return np.ascontiguousarray(values)


def _checked_features(estimator: BaseEstimator, X: Any) -> Features:
    if isinstance(estimator, Estimator):
        return inputs.check_rows(clone(estimator), X, reset=True)
    # Another estimator may be a pipeline that picks columns by name, or fills cells itself.
    if isinstance(X, pd.DataFrame):
        return X
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two axes, and it has {X.ndim}.")
    return X


def _places_in_file(table: Table) -> pd.DataFrame:
    """Identify samples by their line or row in the file, if the table still accounts for one."""
    entries = table.account[table.account["role"] == "sample"]
    if len(entries) != len(table):
        return pd.DataFrame()
    return pd.DataFrame({entries["kind"].iloc[0]: entries["number"].to_numpy(np.int64)})


def _index_as_ids(X: object) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame) or X.index.equals(pd.RangeIndex(len(X))):
        return pd.DataFrame()
    return X.index.to_frame(index=False).set_axis([str(x or "id") for x in X.index.names], axis=1)


def _numbered(n_features: int) -> list[str]:
    """Name unnamed features as scikit-learn does."""
    return [f"x{j}" for j in range(n_features)]
