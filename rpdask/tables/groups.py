"""Find the rows that belong together, as one subject's replicates do."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from rpdask.messages import Option, OptionError, examples
from rpdask.tables import names
from rpdask.tables.cells import is_number, tidy_labels
from rpdask.tables.table import Table, noted

# How an ID ends when it numbers a replicate: 309_1, M4-rep2, M4rep2, P7.b or P7b.
_REPLICATE = re.compile(
    r"(?i)(?<=.)(?:[ _.-]?(?:tech[ _.-]?)?rep(?:licate)?[ _.-]?\d+|[ _.-][a-z]?\d\d?|[ _.-][a-z]"
    r"|(?<=\d)(?:[a-z]|r\d))$"
)
_MIN_SUBJECTS = 6  # With fewer values, a measurement could keep to the classes by chance.
_MIN_GROUPS_OF_OTHER_IDS = 5  # Fewer, in a column such as plate_id, are batches and not subjects.


def find_groups(table: Table) -> Table:
    """Take an ID that repeats for the groups, since one subject's rows give each other away."""
    if table.labels is None:
        return table
    if table.groups is not None:  # If each row has a value of its own, it may number replicates.
        return _by_stems(table, [table.groups]) if table.groups.is_unique else table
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
        if names.is_subject_name(str(cells.name)) and _is_written_once(groups, table.labels):
            raise OptionError(
                "{name!r} is empty in many rows, as if each subject were named only in its first. "
                "Fill it in, or if the rows are independent, give {none}.",
                name=cells.name,
                none=Option("groups", False),
            )
        alone = pd.Series([f"(row {i + 1})" for i in range(len(groups))], dtype=object)
        groups = groups.where(groups.notna(), alone)
        if groups.is_unique or groups.nunique() == 1:
            continue
        least = 2 if names.is_subject_name(str(cells.name)) else _MIN_GROUPS_OF_OTHER_IDS
        (usable if _can_split(groups, table.labels, least) else too_few).append(groups)
    if usable:
        # Another ID, such as a plate's, must not split a subject.
        subjects = [x for x in usable if names.is_subject_name(str(x.name))]
        whole = [x for x in usable if all(_is_within(subject, x) for subject in subjects)]
        coarsest = min(whole or subjects, key=pd.Series.nunique)
        note = f"{coarsest.name!r} repeats, so it is taken for the groups, which are never split."
        return noted(replace(table, groups=coarsest), note)
    table = _by_stems(table, [cells for cells in columns if cells.is_unique])
    if table.groups is not None:
        return table
    for groups in too_few:
        table = noted(
            table,
            f"{groups.name!r} repeats, but has too few values to be taken for the groups. If its "
            "rows belong together, name it as the groups, or the error will be too low.",
        )
    for name, cells in () if table.annotations is None else table.annotations.items():
        if name not in [x.name for x in too_few] and looks_like_subjects(cells, table.labels):
            table = noted(
                table,
                f"{name!r} repeats each of its values within one class, as a subject's ID does. If "
                "it is one, name it as the groups, or the error will be too low.",
            )
    return table


def note_shared_groups(test: Table, train: Table) -> Table:
    """Name the training groups that a test table has too. Two cohorts may reuse the numbers."""
    if train.groups is None:
        return test
    name = train.groups.name
    ours = test.ids.get(name) if test.groups is None else test.groups
    if ours is None or not (shared := sorted(set(ours) & set(train.groups))):
        return test
    return noted(
        test,
        f"The training and test rows share values of {name!r}: {examples(shared)}. If these are "
        "the same subjects, the error will be too low.",
    )


def looks_like_subjects(cells: "pd.Series[Any]", labels: "pd.Series[Any] | None") -> bool:
    """Tell whether a column's values each keep to one class, in runs or in equal numbers."""
    sizes = cells.value_counts()
    if labels is None or not _MIN_SUBJECTS <= len(sizes) <= len(cells) / 2:
        return False
    in_runs = (cells != cells.shift()).sum() == len(sizes)
    is_regular = (in_runs and sizes.median() > 1) or sizes.nunique() == 1
    return bool(is_regular and 1 < labels.nunique() <= len(sizes) / 3 and _is_within(cells, labels))


def _by_stems(table: Table, columns: list["pd.Series[Any]"]) -> Table:
    """Take for the groups what IDs such as 309_1 and 309_2 share, if they number replicates."""
    assert table.labels is not None
    for cells in columns:
        if not cells.iloc[:100].str.contains(_REPLICATE).any():
            continue
        stems = cells.str.strip().str.replace(_REPLICATE, "", regex=True).rename(cells.name or "ID")
        repeats = stems.duplicated(keep=False)
        if (
            repeats.mean() > 0.5
            and _is_within(stems, table.labels)
            and _can_split(stems, table.labels, _MIN_GROUPS_OF_OTHER_IDS)
        ):
            alike = examples(cells[stems == stems[repeats].iloc[0]].tolist()[:2])
            note = f"IDs such as {alike} are taken for replicates, which are never split."
            return noted(replace(table, groups=stems.astype(object)), note)
    return table


def _is_written_once(groups: "pd.Series[Any]", labels: "pd.Series[Any]") -> bool:
    """Tell whether empty cells seem to stand for the value above them."""
    if groups.isna().mean() < 0.5 or pd.isna(groups.iloc[0]) or groups.nunique() < 4:
        return False
    return _is_within(groups.notna().cumsum(), labels)


def _is_within(inner: "pd.Series[Any]", outer: "pd.Series[Any]") -> bool:
    """Tell whether rows that share a value of `inner` always share one of `outer`."""
    return bool((outer.groupby(inner.to_numpy()).nunique() <= 1).all())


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
