"""Fit a model to a table, and predict the rows of a file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor

from rpdask.files.predictions import beside_ids
from rpdask.files.preparation import Preparation
from rpdask.files.tables import names
from rpdask.files.tables.alignment import Schema, read_aligned
from rpdask.files.tables.cells import find_notation, respell
from rpdask.files.tables.labels import clean_labels, join_labels
from rpdask.files.tables.sources import blaming
from rpdask.files.tables.table import Format, Table, counted, examples
from rpdask.files.writing import PathLike

Say = Callable[[str], None]
_DIGITS = 6


def check_classes(table: Table, least_rows: int, say: Say) -> Table:
    """Say what the classes are, leave out those below `least_rows`, and refuse a measurement."""
    assert table.labels is not None
    counts = table.labels.value_counts().sort_index()
    if len(counts) > max(20, len(table) / 2):
        raise ValueError(
            f"The label column {table.labels.name!r} has {len(counts):,} different values in "
            f"{counted(len(table), 'row')}. Name the column of classes with --label, or give "
            "--regress to predict a number."
        )
    shown = [f"{name!r} {count:,}" for name, count in counts.items()]
    say(f"Classes: {', '.join(shown[:30])}{' and more' * (len(shown) > 30)}.")
    if small := counts.index[counts < least_rows].tolist():
        if len(small) > len(counts) - 2:
            raise ValueError(f"Fewer than two classes have {least_rows} rows.")
        say(f"Left out the classes with fewer than {least_rows} rows: {examples(small, 30)}.")
        return table.take(~table.labels.isin(small).to_numpy())
    return table


def with_amounts(table: Table) -> Table:
    """Read the labels as numbers, for regression."""
    assert table.labels is not None
    notation = find_notation([table.labels.iloc[:1000]], ";")
    amounts, _ = notation.parse(table.labels)
    if strays := table.labels[~np.isfinite(amounts)].tolist():
        raise ValueError(
            f"--regress needs numbers in {table.labels.name!r}, not {examples(strays)}."
        )
    return replace(table, labels=pd.Series(amounts, name=table.labels.name))


def read_like(path: PathLike, train: Table, options: dict[str, Any], say: Say) -> Table:
    """Read labelled test rows as the training table's columns. `options` are `read_table`'s."""
    form = Format(**{name: options[name] for name in vars(Format()) if name in options})
    preparation, groups = Preparation.learn(train), options.get("groups")
    inside = [] if train.groups is None or "labels_file" in options else [str(train.groups.name)]
    schema = replace(preparation.schema, ids=preparation.schema.ids + inside)
    chunks = list(read_aligned(path, schema, form, say, drop=options.get("drop", ())))
    parts = {
        name: [getattr(x, name) for x in chunks] for name in ("numbers", "words", "ids", "labels")
    }
    table = Table(
        **{k: pd.concat(v, ignore_index=True) for k, v in parts.items() if v[0] is not None}
    )
    table = _in_levels(table, preparation.levels)
    if "labels_file" in options:
        tab, label = options.get("labels_sheet"), options.get("label")
        table = join_labels(table, options["labels_file"], tab, label, groups)
    with blaming(path):
        if table.labels is None:
            raise ValueError(f"it has no column {schema.label!r} to score the predictions against.")
        for name in inside:
            place = names.find_column(name, list(table.ids), "--groups")
            table = replace(table, groups=table.ids.iloc[:, place])
        table = clean_labels(table)
    for note in table.notes:
        say(note)
    return table


def _in_levels(table: Table, levels: dict[str, list[Any]]) -> Table:
    words = {name: respell(cells, levels[name]) for name, cells in table.words.items()}
    return replace(table, words=pd.DataFrame(words, table.words.index))


def fit_table(estimator: Any, table: Table, say: Say = lambda note: None) -> Any:
    """Fit a copy of the estimator. It keeps, as `preparation_`, how to fill and encode rows."""
    preparation = Preparation.learn(table)
    if empty := sorted(set(table.numbers) - set(preparation.schema.numeric)):
        say(f"Left out {counted(len(empty), 'feature')} with no values: {examples(empty)}.")
    if n_missing := preparation.count_missing(table):
        say(f"Filled {counted(n_missing, 'missing cell')} with the columns' medians.")
    model = clone(estimator).fit(preparation.apply(table), table.labels)
    model.preparation_ = preparation
    return model


def classify(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """Give classes, probabilities, and vote shares if the model has any, from one pass."""
    if not hasattr(model, "vote_shares"):
        return model.predict(X), model.predict_proba(X), None
    shares = model.vote_shares(X)
    return *model.decide(shares), shares


def schema_of(model: Any) -> Schema:
    """Give the columns that a model expects, also if it was fitted in Python."""
    if hasattr(model, "preparation_"):
        return model.preparation_.schema
    features = list(getattr(model, "feature_names_in_", names.numbered(model.n_features_in_)))
    text = [features[j] for j in getattr(model, "levels_", ())]
    return Schema([name for name in features if name not in text], text, [], None, features)


def predict_file(
    model: Any, path: PathLike, given: Format, say: Say, **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file's rows, in order, a chunk at a time."""
    schema, n_missing, unseen = schema_of(model), 0, set[str]()
    if hasattr(model, "preparation_"):
        levels = model.preparation_.levels
    else:
        levels = {schema.columns[j]: x for j, x in getattr(model, "levels_", {}).items()}
    for chunk in read_aligned(path, schema, given, say, **options):
        table = _in_levels(chunk, levels)
        for name, cells in table.words.items():
            unseen.update(f"{name}={x}" for x in set(cells.dropna()) - set(levels[name]))
        if hasattr(model, "preparation_"):
            n_missing += model.preparation_.count_missing(table)
            X = model.preparation_.apply(table)
        else:
            X = table.features.reindex(columns=schema.columns)
            X = X if hasattr(model, "feature_names_in_") else X.to_numpy()
        yield beside_ids(table.ids, prediction_columns(model, X))
    if n_missing:
        say(f"Filled {counted(n_missing, 'missing cell')} with the training medians.")
    if unseen:
        say(f"Treated as missing, since training had none: {examples(sorted(unseen))}.")


def prediction_columns(model: Any, X: Any) -> dict[str, Any]:
    """Give the output's columns for any of the estimators."""
    if is_regressor(model):
        return {"prediction": model.predict(X)}
    if is_classifier(model):
        (predicted, proba, shares), classes = classify(model, X), model.classes_
    else:
        voted = hasattr(model, "vote_shares")
        values = model.vote_shares(X) if voted else model.predict_proba(X)
        proba, shares = (None, values) if voted else (values, None)
        predicted, classes = values.argmax(axis=1), range(values.shape[1])
    columns = {"prediction" if is_classifier(model) else "cluster": predicted}
    for prefix, values in ("probability", proba), ("votes", shares):
        if values is not None:
            columns |= {
                f"{prefix}_{name}": values[:, g].round(_DIGITS) for g, name in enumerate(classes)
            }
    return columns
