"""Guard against features that only restate the labels, or name the samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask._typing import Floats, Integers
from rpdask.messages import Option, OptionError, examples
from rpdask.tables.groups import looks_like_subjects
from rpdask.tables.table import Table, noted

_MIN_ROWS_TO_JUDGE = 8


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
    whole = _whole_columns(values)
    among_counts = whole.mean() > 0.5
    # Among counts, a marker gene may do the same. There an ID stands at an edge, and is a long
    # number that barely changes from one sample to the next.
    candidates = np.flatnonzero(whole)
    if among_counts:
        candidates = np.union1d(candidates[:3], candidates[-3:])
    for j in candidates:
        name = table.numbers.columns[j]
        if name in kept or len(np.unique(values[:100, j], equal_nan=False)) < len(values[:100]):
            continue
        order = np.argsort(values[:, j])[: np.isfinite(values[:, j]).sum()]  # NaN sorts last.
        if len(order) < 0.8 * len(values):
            continue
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


def ask_about_hidden_subjects(table: Table, kept: Sequence[str]) -> None:
    """Refuse a column of whole numbers that repeat as a subject's ID does over its replicates."""
    values = table.numbers.to_numpy()
    if table.labels is None or table.groups is not None or not values.size:
        return
    whole = _whole_columns(values)
    if whole.mean() > 0.5:  # Among counts or grades, a feature may look the same.
        return
    for j in np.flatnonzero(whole):
        name = table.numbers.columns[j]
        if name not in kept and looks_like_subjects(table.numbers[name], table.labels):
            raise OptionError(
                "column {name!r} repeats each of its numbers within one class, as a subject's ID "
                "does over replicates. Give {as_groups} if it is one, or {as_feature} if it is a "
                "measurement.",
                name=name,
                as_groups=Option("groups", name),
                as_feature=Option("keep", name),
            )


def _whole_columns(values: Floats) -> Any:
    """Mark the columns whose first cells are whole numbers, or missing."""
    return (_is_whole(values[:100]) | np.isnan(values[:100])).all(axis=0)


def without_coded_labels(table: Table, kept: Sequence[str], genes_in_rows: bool) -> Table:
    """Set aside a feature, among the first or last, that only numbers the classes."""
    codes = _class_codes(table)
    values = table.numbers.to_numpy()
    if codes is None:
        return table
    coded = []
    for j in sorted({*range(values.shape[1])[:5], *range(values.shape[1])[-5:]}):
        levels = np.unique(values[:, j])
        if len(levels) != codes.max() + 1 or not _is_whole(levels).all():
            continue
        pairs = np.searchsorted(levels, values[:, j]) * len(levels) + codes
        one_to_one = len(np.unique(pairs)) == len(levels)
        # In a table of genotypes or mutations, a real feature may look the same.
        if one_to_one and np.isin(values[:, :1000], levels).mean() < 0.5 and levels.max() < 10:
            coded.append(table.numbers.columns[j])
    coded = [name for name in coded if name not in kept]
    if not coded:
        return table
    account = table.account.copy()
    entries = (account["role"] == "feature") & account["name"].isin(coded)
    account.loc[entries, ["role", "reason"]] = ["annotation", "it numbers the classes"]
    numbers = table.numbers.drop(columns=coded)
    columns = list(numbers) if genes_in_rows else table.columns
    table = replace(table, numbers=numbers, columns=columns, account=account)
    return noted(table, f"Not a feature, since it only numbers the classes: {examples(coded)}.")


def _is_whole(values: Floats) -> Any:
    return (values == np.floor(values)) & (values >= 0)
