"""Tidy a table's labels and groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask.messages import OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import find_notation, respell, tidy_labels
from rpdask.tables.table import Table, leave_out, locate, noted


def _tidy(cells: "pd.Series[Any]") -> tuple["pd.Series[Any]", list[str]]:
    if isinstance(cells.dtype, pd.CategoricalDtype):  # The file lists its levels.
        return cells.astype(object), []
    return tidy_labels(cells)


def clean_labels(table: Table, required: bool = True) -> Table:
    """Merge spellings, and leave out rows that have no label."""
    if table.labels is not None:
        labels, merged = _tidy(table.labels)
        table = noted(replace(table, labels=labels), *(f"One class: {x}." for x in merged))
        if required and labels.isna().all():
            raise ValueError(f"the label column {labels.name!r} is empty.")
        if required:
            table = leave_out(table, labels.isna(), "with no label")
        elif labels.isna().all():
            table = replace(table, labels=None)
    if table.groups is not None:
        groups, _ = _tidy(table.groups)
        if len(lacking := np.flatnonzero(groups.isna())):
            raise ValueError(
                f"{groups.name!r} has no group in {counted(len(lacking), 'row')}, starting with "
                f"{locate(table, lacking[0])}. Give each row its group."
            )
        table = replace(table, groups=groups)
    return table


def with_amounts(table: Table) -> Table:
    """Read the labels as numbers, for regression."""
    assert table.labels is not None
    if table.labels.dtype.kind == "f":
        return table
    notation = find_notation([table.labels.iloc[:1000]], ";")
    amounts, _ = notation.parse(table.labels)
    if strays := table.labels[~np.isfinite(amounts)].tolist():
        raise OptionError(
            "Regression needs numbers in {name!r}, not {strays}.",
            name=table.labels.name,
            strays=examples(strays),
        )
    return replace(table, labels=pd.Series(amounts, name=table.labels.name))


def keep_classes(table: Table, wanted: Sequence[str], require_all: bool = True) -> Table:
    """Leave out the rows of all other classes. A wanted name may be a list with commas."""
    assert table.labels is not None
    present = sorted(table.labels.dropna().unique())
    listed = pd.Series([name.strip() for name in names.split_lists(wanted, present)], dtype=object)
    chosen = respell(listed, present)
    absent = chosen[~chosen.isin(present)].tolist()
    if absent and (require_all or len(absent) == len(chosen)):
        raise OptionError(
            "{classes} names {absent}, but the classes are {present}.",
            absent=examples(absent),
            present=examples(present, 30),
        )
    return leave_out(table, ~table.labels.isin(chosen), "of other classes")
