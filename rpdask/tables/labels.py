"""Tidy a table's labels and groups, and guard against features that only restate the labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask._typing import Floats, Integers
from rpdask.messages import Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import find_notation, is_number, respell, tidy_labels
from rpdask.tables.table import Table, leave_out, locate, noted

_MIN_ROWS_TO_JUDGE = 8
_MIN_GROUPS_OF_OTHER_IDS = 5  # Fewer, in a column such as plate_id, are batches and not subjects.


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


def find_groups(table: Table) -> Table:
    """Take an ID that repeats for the groups, since one subject's rows give each other away."""
    if table.labels is None or table.groups is not None:
        return table
    columns = [cells for _, cells in table.ids.items()]
    if table.annotations is not None:
        columns += [
            cells
            for name, cells in table.annotations.items()
            if names.is_id_name(str(name)) or names.is_subject_name(str(name))
        ]
    usable: list[pd.Series[Any]] = []
    too_few: list[pd.Series[Any]] = []
    for cells in columns:
        if cells.is_unique:
            continue
        groups = tidy_labels(cells)[0].rename(cells.name or "ID")
        alone = pd.Series([f"(row {i + 1})" for i in range(len(groups))], dtype=object)
        groups = groups.where(groups.notna(), alone)
        if groups.is_unique or groups.nunique() == 1:
            continue
        least = 2 if names.is_subject_name(str(cells.name)) else _MIN_GROUPS_OF_OTHER_IDS
        (usable if _can_split(groups, table.labels, least) else too_few).append(groups)
    if usable:
        coarsest = min(usable, key=pd.Series.nunique)
        note = f"{coarsest.name!r} repeats, so it is taken for the groups, which are never split."
        return noted(replace(table, groups=coarsest), note)
    for groups in too_few:
        table = noted(
            table,
            f"{groups.name!r} repeats, but has too few values to be taken for the groups. If its "
            "rows belong together, name it as the groups, or the error will be too low.",
        )
    return table


def _can_split(groups: "pd.Series[Any]", labels: "pd.Series[Any]", least: int) -> bool:
    """Tell whether most rows are of classes that have at least this many groups."""
    if groups.nunique() < least:
        return False
    values = labels.dropna().unique()
    if len(values) > 5 and all(map(is_number, values)):  # They are amounts, and not classes.
        return True
    found = groups.groupby(labels.to_numpy()).agg(["nunique", "size"])
    enough = found["nunique"] >= found["size"].clip(upper=least)
    return bool(found["size"][enough].sum() > len(groups) / 2)


def _class_codes(table: Table) -> Integers | None:
    """Number the classes, if there are rows enough for a perfect split to be no accident."""
    if table.labels is None or table.labels.hasnans or len(table) < _MIN_ROWS_TO_JUDGE:
        return None
    codes, classes = pd.factorize(table.labels)
    return codes if 2 <= len(classes) <= len(table) / 3 else None


def ask_about_hidden_ids(table: Table, kept: Sequence[str]) -> None:
    """Refuse a column of distinct whole numbers that could be an ID, and separates the classes."""
    codes = _class_codes(table)
    values = table.numbers.to_numpy()
    if codes is None or not values.size:
        return
    whole = _is_whole(values[:100]).all(axis=0)
    among_counts = whole.mean() > 0.5
    # Among counts, a marker gene may do the same. There an ID stands at an edge, and is a long
    # number that barely changes from one sample to the next.
    candidates = np.flatnonzero(whole)
    if among_counts:
        candidates = np.union1d(candidates[:3], candidates[-3:])
    for j in candidates:
        name = table.numbers.columns[j]
        if name in kept or len(np.unique(values[:100, j])) < len(values[:100]):
            continue
        order = np.argsort(values[:, j])
        ordered = values[order, j]
        gaps = np.diff(ordered)
        if not (_is_whole(ordered).all() and (gaps > 0).all()):
            continue
        if among_counts and np.median(gaps) > np.median(ordered) / 200:
            continue
        n_runs = np.count_nonzero(np.diff(codes[order])) + 1
        if n_runs <= max(codes.max() + 1, min(len(codes) // 10, 3 * (codes.max() + 1))):
            raise OptionError(
                "column {name!r} holds distinct whole numbers that alone separate the classes, as "
                "an ID can. Give {as_id} if it is one, or {as_feature} if it is a measurement.",
                name=name,
                as_id=Option("id_column", name),
                as_feature=Option("keep", name),
            )


def without_coded_labels(table: Table, kept: Sequence[str]) -> Table:
    """With genes in rows, set aside a top or bottom row that only numbers the classes."""
    codes = _class_codes(table)
    values = table.numbers.to_numpy()
    if codes is None:
        return table
    coded = []
    for j in sorted({*range(values.shape[1])[:5], *range(values.shape[1])[-5:]}):
        levels = np.unique(values[:, j])
        pairs = np.unique(np.c_[values[:, j], codes], axis=0)
        one_to_one = _is_whole(levels).all() and len(levels) == len(pairs) == codes.max() + 1
        # In a table of genotypes or mutations, a real feature may look the same.
        if one_to_one and np.isin(values[:, :1000], levels).mean() < 0.5 and levels.max() < 10:
            coded.append(table.numbers.columns[j])
    coded = [name for name in coded if name not in kept]
    if not coded:
        return table
    account = table.account.copy()
    entries = (account["role"] == "feature") & account["name"].isin(coded)
    account.loc[entries, ["role", "reason"]] = ["annotation", "it numbers the classes"]
    columns = [name for name in table.columns if name not in coded]
    table = replace(table, numbers=table.numbers[columns], columns=columns, account=account)
    return noted(table, f"Not a feature, since it only numbers the classes: {examples(coded)}.")


def _is_whole(values: Floats) -> Any:
    return (values == np.floor(values)) & (values >= 0)
