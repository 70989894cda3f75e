"""Find the rows that belong together, as one subject's replicates do."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rpdask.tables import names
from rpdask.tables.cells import is_number, tidy_labels
from rpdask.tables.table import Table, noted

_MIN_GROUPS_OF_OTHER_IDS = 5  # Fewer, in a column such as plate_id, are batches and not subjects.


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
