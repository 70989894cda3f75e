"""Read new rows as a model's features, and predict them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor

from rpdask._files import PathLike
from rpdask.jobs.fitting import Say
from rpdask.messages import counted, examples
from rpdask.tables import names
from rpdask.tables.alignment import Schema, read_aligned
from rpdask.tables.cells import respell
from rpdask.tables.labels import clean_labels, join_labels
from rpdask.tables.preparation import Preparation
from rpdask.tables.sources import blaming
from rpdask.tables.table import Format, Table
from rpdask.tables.writer import beside_ids

_DIGITS = 6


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


def classify(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """Give classes, probabilities, and vote shares if the model has any, from one pass."""
    if not hasattr(model, "vote_shares"):
        return model.predict(X), model.predict_proba(X), None
    shares = model.vote_shares(X)
    return *model.decide(shares), shares


class _Unprepared:
    """Stands in for the `Preparation` of a model that takes a table's features as they are."""

    def __init__(self, model: Any) -> None:
        self._named = hasattr(model, "feature_names_in_")
        features = list(getattr(model, "feature_names_in_", names.numbered(model.n_features_in_)))
        self.levels = {features[j]: x for j, x in getattr(model, "levels_", {}).items()}
        numeric = [name for name in features if name not in self.levels]
        self.schema = Schema(numeric, list(self.levels), [], None, features)

    def count_missing(self, table: Table) -> int:
        return 0

    def apply(self, table: Table) -> Any:
        X = table.features.reindex(columns=self.schema.columns)
        return X if self._named else X.to_numpy()


def predict_file(
    model: Any, path: PathLike, given: Format, say: Say, **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file's rows, in order, a chunk at a time."""
    preparation = getattr(model, "preparation_", None) or _Unprepared(model)
    levels, n_missing, unseen = preparation.levels, 0, set[str]()
    for chunk in read_aligned(path, preparation.schema, given, say, **options):
        table = _in_levels(chunk, levels)
        for name, cells in table.words.items():
            unseen.update(f"{name}={x}" for x in set(cells.dropna()) - set(levels[name]))
        n_missing += preparation.count_missing(table)
        yield beside_ids(table.ids, prediction_columns(model, preparation.apply(table)))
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
