"""Read new rows as a model's features, and predict them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor

from rpdask._files import PathLike
from rpdask.jobs.fitting import Say
from rpdask.messages import OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.alignment import Schema, in_levels, read_aligned
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.labels import clean_labels, find_groups
from rpdask.tables.preparation import Preparation
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet, join_labels
from rpdask.tables.table import Format, Table
from rpdask.tables.writer import beside_ids

_DIGITS = 6


def read_like(
    path: PathLike, train: Table, options: dict[str, Any], say: Say, fill_absent: bool = False
) -> Table:
    """Read labelled test rows as the training table's columns. `options` are `read_table`'s."""
    form = Format(**{name: options[name] for name in vars(Format()) if name in options})
    groups = options.get("groups") or None
    sheet = None
    if "labels_file" in options:
        sheet = SampleSheet(
            options["labels_file"],
            options.get("labels_sheet"),
            options.get("labels_id"),
            options.get("label"),
            groups,
        )
    preparation = Preparation.learn(train)
    # The column of groups is read as one more ID.
    subject = [] if train.groups is None else [str(train.groups.name)]
    schema = replace(preparation.schema, ids=preparation.schema.ids + subject)
    request = Request(
        label=options.get("label"),
        id_column=None if subject and not form.genes_in_rows else options.get("id_column"),
        groups=groups,
        drop=options.get("drop", ()),
        columns=options.get("columns", ()),
        labelled=False,
        has_sheet=sheet is not None,
    )
    table = _join_chunks(list(read_aligned(path, schema, form, request, say, fill_absent)))
    table = in_levels(table, preparation.levels)
    if groups and (place := names.match(subject, list(table.ids))[0]) is not None:
        table = replace(table, groups=table.ids.iloc[:, place])
    if sheet is not None:
        table = join_labels(replace(table, missing=form.missing), sheet)
    with naming_file(path):
        if table.labels is None:
            raise OptionError(
                "it has no column {name!r} to score the predictions against. If its labels are in "
                "another file, give {test_labels}.",
                name=schema.label,
            )
        if groups and table.groups is None:
            raise OptionError("it has no column {name!r} for {groups}.", name=groups)
        table = clean_labels(table)
    if "groups" not in options:
        table = find_groups(table)
    for note in table.notes:
        say(note)
    return table


def _join_chunks(chunks: list[Table]) -> Table:
    if len(chunks) == 1:
        return chunks[0]
    parts = {
        name: [getattr(x, name) for x in chunks] for name in ("numbers", "words", "ids", "labels")
    }
    return Table(
        **{k: pd.concat(v, ignore_index=True) for k, v in parts.items() if v[0] is not None}
    )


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
    model: Any, path: PathLike, given: Format, say: Say, fill_absent: bool = False, **options: Any
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file's rows, in order, a chunk at a time."""
    preparation = getattr(model, "preparation_", None) or _Unprepared(model)
    levels = preparation.levels
    request = Request(**options, labelled=False)
    n_missing = 0
    unseen: set[str] = set()
    for chunk in read_aligned(path, preparation.schema, given, request, say, fill_absent):
        table = in_levels(chunk, levels)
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
