"""Bring in labels from a second file, and tidy them."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask.messages import counted, examples
from rpdask.tables import names
from rpdask.tables.cells import is_word, tidy_labels
from rpdask.tables.sources import blaming, open_sheet
from rpdask.tables.table import Format, Table


def clean_labels(table: Table, required: bool = True) -> Table:
    """Merge spellings, and leave out rows that have no label."""
    if table.labels is None:
        return table
    labels, merged = tidy_labels(table.labels)
    notes = [*table.notes, *(f"One class: {spellings}." for spellings in merged)]
    table, known = replace(table, labels=labels, notes=notes), labels.notna().to_numpy()
    if not known.any():
        raise ValueError(f"the label column {labels.name!r} is empty.")
    if required and not known.all():
        notes.append(f"Left out {counted(int((~known).sum()), 'row')} with no label.")
        table = table.take(known)
    if table.groups is not None:
        groups, _ = tidy_labels(table.groups)
        if groups.isna().any():
            raise ValueError(
                f"{groups.name!r} has no group in {counted(groups.isna().sum(), 'row')}."
            )
        table = replace(table, groups=groups)
    return table


def join_labels(
    table: Table, path: PathLike, tab: str | None, label: str | None, groups: str | None
) -> Table:
    """Join on sample ID, and list the samples that only one file has."""
    with blaming(path):
        if table.ids.shape[1] == 0:
            raise ValueError(
                "the data have no ID column to join these labels on. Name it with --id."
            )
        cells = _read_all(path, tab, None, [name for name in (label, groups) if name])
        key, samples, places = _best_join(table.ids, cells)
        # What looked like a header may be a sample and its class.
        if 0 in names.match(samples, [key]) or (
            not label and cells.columns[-1] in set(cells.iloc[:, -1])
        ):
            cells = _read_all(path, tab, False, [])
            key, samples, places = _best_join(table.ids, cells)
        theirs = cells[key].str.strip()
        found = places >= 0
        if not found.any():
            raise ValueError(
                f"none of its samples ({examples(theirs.tolist())}) is in the data "
                f"({examples(samples)})."
            )
        twice = theirs[theirs.duplicated() & (theirs != "")].tolist()
        if twice:
            raise ValueError(f"some samples stand twice: {examples(twice)}.")

        def column(name: str, option: str) -> "pd.Series[Any]":
            values = cells.iloc[:, names.find_column(name, cells.columns.tolist(), option)]
            return values.iloc[places[found]].reset_index(drop=True)

        labels = column(label or _usual_label(cells, key), "--label")
        grouping = None if groups is None else column(groups, "--groups")
    notes = [*table.notes, f"Joined {path} on its column {key or 1!r}."]
    if absent := [sample for sample, there in zip(samples, found, strict=True) if not there]:
        notes.append(
            f"Left out {counted(len(absent), 'sample')} not in {path}: {examples(absent, 20)}."
        )
    if unused := np.delete(theirs.to_numpy(), places[found]).tolist():
        notes.append(
            f"{path} has {counted(len(unused), 'sample')} not in the data: {examples(unused, 20)}."
        )
    return replace(table.take(found), labels=labels, groups=grouping, notes=notes)


def _read_all(
    path: PathLike, tab: str | None, header: bool | None, hints: list[str]
) -> pd.DataFrame:
    sheet = open_sheet(path, Format(decimal=".", header=header, sheet=tab), hints)
    chunks = list(sheet.chunks(range(len(sheet.names))))
    if not chunks:
        raise ValueError("it has a header, but no rows.")
    return pd.concat(chunks, ignore_index=True).set_axis(sheet.names, axis=1)


def _best_join(ids: pd.DataFrame, cells: pd.DataFrame) -> tuple[str, list[str], Any]:
    """Find the pair of ID columns that match best. Unnamed row numbers are a last resort."""
    keys = [
        key
        for j, key in enumerate(cells)
        if j == 0
        or key in ids
        or names.is_id_name(key)
        or any(map(is_word, cells[key].str.strip()))
    ]
    joins = []
    for ours, key in product(ids, keys):
        samples, theirs = ids[ours].str.strip().tolist(), cells[key].str.strip().tolist()
        places = np.array([-1 if j is None else j for j in names.match(samples, theirs)])
        n_matched = len(set(places.tolist()) - {-1})
        counting = any(
            not name and x[0].isdecimal() for name, x in ((ours, samples), (key, theirs))
        )
        joins.append(((n_matched > 0 and not counting, n_matched), key, samples, places))
    return max(joins, key=lambda join: join[0])[1:]


def _usual_label(cells: pd.DataFrame, key: str) -> str:
    others = [name for name in cells if name != key and not names.is_id_name(name)]
    usual = [name for name in others if name.casefold() in names.LABEL_NAMES] or others
    if len(usual) != 1:
        raise ValueError(f"name the column of classes with --label: {examples(list(cells), 8)}.")
    return usual[0]
