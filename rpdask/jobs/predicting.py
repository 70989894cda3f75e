"""Read new rows as a model's features, and predict them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor

from rpdask._files import PathLike
from rpdask.data.scale_check import N_NEW_ROWS, ScaleWarning
from rpdask.jobs.fitting import Say
from rpdask.messages import Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.alignment import in_levels, read_aligned
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.groups import find_groups, note_shared_groups
from rpdask.tables.labels import clean_labels
from rpdask.tables.preparation import Preparation, preparation_of
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet, join_labels
from rpdask.tables.table import Format, Table, join_chunks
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
    # A row of classes may have been found without its name, as the only one of its kind.
    is_unusual = sheet is None and str(schema.label).casefold() not in names.LABEL_NAMES
    request = Request(
        label=options.get("label") or (schema.label if is_unusual else None),
        id_column=None if subject and not form.genes_in_rows else options.get("id_column"),
        groups=groups,
        drop=options.get("drop", ()),
        columns=options.get("columns", ()),
        labelled=False,
        has_sheet=sheet is not None,
    )
    table = join_chunks(list(read_aligned(path, schema, form, request, say, fill_absent)))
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
    if options.get("groups") is not False:
        table = find_groups(table)
    for note in note_shared_groups(table, train).notes:
        say(note)
    return table


def classify(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """Return classes, probabilities, and vote shares if the model has any, from one pass."""
    if not hasattr(model, "vote_shares"):
        return model.predict(X), model.predict_proba(X), None
    shares = model.vote_shares(X)
    return *model.decide(shares), shares


@contextmanager
def checking_scale(path: PathLike, refuse: bool) -> Iterator[None]:
    """Turn the estimators' warning of another scale into a refusal, or else silence it."""
    with warnings.catch_warnings(action="error" if refuse else "ignore", category=ScaleWarning):
        try:
            yield
        except ScaleWarning as mismatch:
            raise OptionError(
                "{path}: {mismatch} To go on all the same, give {option}.",
                path=path,
                mismatch=mismatch,
                option=Option("any_scale", True),
            ) from None


def predict_file(
    model: Any,
    path: PathLike,
    given: Format,
    say: Say,
    fill_absent: bool = False,
    any_scale: bool = False,
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file's rows, in order, a chunk at a time."""
    for i, (ids, X) in enumerate(prepared_chunks(model, path, given, say, fill_absent, **options)):
        speaks_for_file = i == 0 or len(ids) >= N_NEW_ROWS  # The last chunk may be one outlier.
        with checking_scale(path, refuse=speaks_for_file and not any_scale):
            results = prediction_columns(model, X)
        yield beside_ids(ids, results)


def prepared_chunks(
    model: Any, path: PathLike, given: Format, say: Say, fill_absent: bool = False, **options: Any
) -> Iterator[tuple[pd.DataFrame, Any]]:
    """Yield the IDs of each chunk of a file's rows, and the rows as the model takes them."""
    preparation = preparation_of(model)
    levels = preparation.levels
    request = Request(**options, labelled=False)
    n_missing = 0
    unseen: set[str] = set()
    for chunk in read_aligned(path, preparation.schema, given, request, say, fill_absent):
        table = in_levels(chunk, levels)
        for name in table.words:
            found = set(table.words[name].dropna())
            unseen.update(f"{name}={level}" for level in found - set(levels[name]))
        n_missing += preparation.count_missing(table)
        yield table.ids, preparation.apply(table)
    if n_missing:
        say(f"Filled {counted(n_missing, 'missing cell')} with the training medians.")
    if unseen:
        say(f"Treated as missing, since training had none: {examples(sorted(unseen))}.")


def prediction_columns(model: Any, X: Any) -> dict[str, Any]:
    """Return the output's columns for any of the estimators."""
    if is_regressor(model):
        predicted = model.predict(X)
        if not hasattr(model, "interval_margin"):
            return {"prediction": predicted}
        margin = model.interval_margin()
        return {
            "prediction": predicted,
            f"lower_{100 * model.level:g}": predicted - margin,
            f"upper_{100 * model.level:g}": predicted + margin,
        }
    if is_classifier(model):
        (predicted, proba, shares), classes = classify(model, X), model.classes_
    else:
        voted = hasattr(model, "vote_shares")
        values = model.vote_shares(X) if voted else model.predict_proba(X)
        proba, shares = (None, values) if voted else (values, None)
        predicted, classes = values.argmax(axis=1), range(values.shape[1])
    columns = {"prediction" if is_classifier(model) else "cluster": predicted}
    if hasattr(model, "novelty_"):
        unusualness = model.unusualness(X)
        columns["prediction"] = model.leave_unassigned(predicted, unusualness)
        columns["unusualness"] = unusualness.round(_DIGITS)
    for prefix, values in ("probability", proba), ("votes", shares):
        if values is not None:
            columns |= {
                f"{prefix}_{name}": values[:, g].round(_DIGITS) for g, name in enumerate(classes)
            }
    return columns
