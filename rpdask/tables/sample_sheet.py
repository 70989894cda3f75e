"""Bring in labels from a second file: a sample sheet, or the CLS file of a GCT."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask._typing import Integers
from rpdask.messages import Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import blank_out, is_word
from rpdask.tables.formats.opening import naming_file, open_grid
from rpdask.tables.formats.text import TextFile
from rpdask.tables.table import Format, Table, leave_out, noted


@dataclass(frozen=True)
class SampleSheet:
    """A file of labels, and what the user said of it. The fields are as in `read_table`."""

    path: PathLike
    worksheet: str | None = None
    key: str | None = None
    label: str | None = None
    groups: str | None = None

    @property
    def is_cls(self) -> bool:
        """Whether it lists the classes in the samples' order, with no IDs."""
        return Path(self.path).name.lower().removesuffix(".gz").endswith(".cls")

    def read(self, header: bool | None = None) -> pd.DataFrame:
        """Read every cell as text."""
        hints = [name for name in (self.key, self.label, self.groups) if name]
        given = Format(decimal=".", header=header, sheet=self.worksheet, genes_in_rows=False)
        try:
            grid = open_grid(self.path, given, hints)
        except OptionError:
            if header is not None:
                raise
            return self.read(header=True)  # If that is a sample, the join will show it.
        columns = range(len(grid.names))
        first, rest = grid.start(columns)
        chunks = [pd.concat([grid.text(x, j) for j in columns], axis=1) for x in (first, *rest)]
        return pd.concat(chunks, ignore_index=True)

    def sample_names(self) -> list[str]:
        """List the cells that may name samples, which help to find the data's header."""
        if self.is_cls:
            return []
        with naming_file(self.path):
            cells = self.read()
        distinct = [x for _, x in cells.items() if x.is_unique]
        return [cell for column in distinct for cell in column]


class _Join(NamedTuple):
    """One way to match the data's samples with the rows of a sheet."""

    ours: str
    key: str
    places: Integers  # The sheet's row for each sample, or -1.
    is_weak: bool  # Row numbers and measurements match by accident, so they are a last resort.
    counts_rows: bool  # Whether either side is only the row numbers of R or pandas.

    @property
    def n_matched(self) -> int:
        return int((self.places >= 0).sum())


def join_labels(table: Table, sheet: SampleSheet, id_column: str | None = None) -> Table:
    """Join on sample ID, and list the samples that only one file has."""
    with naming_file(sheet.path):
        if sheet.is_cls:
            return _join_cls(table, sheet)
        ids = table.ids if id_column is None else table.ids[[id_column]]
        if ids.shape[1] == 0:
            raise OptionError(
                "the data have no ID column to join these labels on. Name it with {id_column}."
            )
        cells = sheet.read()
        join = _choose_join(ids, cells, sheet.key)
        samples = ids[join.ours].str.strip().tolist()
        # What looked like a header may be a sample and its class.
        if 0 in names.match(samples, [join.key]) or (
            not sheet.label and cells.columns[-1] in set(cells.iloc[:, -1])
        ):
            cells = sheet.read(header=False)
            join = _choose_join(ids, cells, sheet.key)
        theirs = cells[join.key].str.strip()
        if not join.n_matched:
            raise OptionError(
                "none of its samples ({theirs}) is in the data ({ours}). Name the columns to join "
                "with {labels_id} and {id_column}, or if each column of the data is a sample, give "
                "{transposed}.",
                theirs=examples(theirs.tolist()),
                ours=examples(samples),
                transposed=Option("genes_in_rows", True),
            )
        if twice := theirs[theirs.duplicated() & (theirs != "")].tolist():
            raise ValueError(f"some samples stand twice: {examples(twice)}.")
        found = join.places >= 0
        table = noted(table, f"Joined {sheet.path} on its column {join.key or 1!r}.")
        table = leave_out(table, ~found, f"not in {sheet.path}", "sample")
        table = _with_columns(table, cells.iloc[join.places[found]], sheet, join.key)
    if unused := list(filter(None, np.delete(theirs.to_numpy(), join.places[found]))):
        count = counted(len(unused), "sample")
        table = noted(table, f"{sheet.path} has {count} not in the data: {examples(unused, 20)}.")
    return table


def _with_columns(table: Table, rows: pd.DataFrame, sheet: SampleSheet, key: str) -> Table:
    """Take the labels, groups and annotations from the sheet's rows, one for each sample."""
    rows = rows.reset_index(drop=True)
    columns = list(rows)

    def column(name: str, option: str) -> "pd.Series[Any]":
        return blank_out(rows.iloc[:, names.find_column(name, columns, option)], table.missing)

    groups = table.groups
    if sheet.groups and (groups is None or names.match([sheet.groups], columns) != [None]):
        groups = column(sheet.groups, "groups")
    taken = [key] if groups is None else [key, str(groups.name)]
    labels = column(sheet.label or _usual_label(columns, taken), "label")
    annotations = rows.drop(columns=[key, str(labels.name)])
    if table.annotations is not None:
        annotations = table.annotations.assign(**dict(annotations.items()))
    return replace(table, labels=labels, groups=groups, annotations=annotations)


def _usual_label(columns: list[str], taken: list[str]) -> str:
    others = [name for name in columns if name not in taken and not names.is_id_name(name)]
    usual = [name for name in others if name.casefold() in names.LABEL_NAMES] or others
    if len(usual) != 1:
        raise OptionError(
            "name the column of classes with {label}: {columns}.", columns=examples(columns, 8)
        )
    return usual[0]


def _choose_join(ids: pd.DataFrame, cells: pd.DataFrame, wanted: str | None) -> _Join:
    """Find the pair of ID columns that match best, or ask if another would match differently."""
    columns = list(cells)
    keys = columns if wanted is None else [columns[names.find_column(wanted, columns, "labels_id")]]
    joins = []
    for ours, key in product(list(ids), keys):
        samples = ids[ours].str.strip().tolist()
        theirs = cells[key].str.strip().tolist()
        named = key in (columns[0], ours) or names.is_id_name(key) or any(map(is_word, theirs))
        counts_rows = _is_row_number(ours, samples) or _is_row_number(key, theirs)
        places = _match_samples(samples, theirs)
        joins.append(_Join(ours, key, places, counts_rows or not named, counts_rows))
    matching = [join for join in joins if join.n_matched]
    if strong := [join for join in matching if not join.is_weak]:
        # Numbers under any name are no accident if they match as many samples as an ID does,
        # unless that ID is plainly the sample's own.
        enough = max(join.n_matched for join in strong)
        is_plain = any(
            names.is_own_id_name(x.key) or names.loose(x.key) == names.loose(x.ours) for x in strong
        )
        doubts = [x for x in matching if x.is_weak and not x.counts_rows and x.n_matched >= enough]
        matching = strong if is_plain else strong + doubts
    unique = [x for x in matching if not cells[x.key][cells[x.key] != ""].duplicated().any()]
    most = max((join.n_matched for join in matching), default=0)
    rivals = [join for join in unique if join.n_matched > most / 2] or matching
    if not rivals:
        return min(joins, key=lambda join: join.is_weak)
    # A sheet's row names, or a column that both files name alike, is meant to be joined on.
    meant = [x for x in rivals if not x.key or names.loose(x.key) == names.loose(x.ours) != "id"]
    rivals = [join for join in meant if join.n_matched == most] or rivals
    for one, other in combinations(rivals, 2):
        if ((one.places != other.places) & (one.places >= 0) & (other.places >= 0)).any():
            in_sheet = one.key != other.key
            raise OptionError(
                "{whose} columns {one!r} and {other!r} would give the samples different rows. "
                "Name the one to join on with {option}.",
                whose="its" if in_sheet else "the data's",
                one=one.key if in_sheet else one.ours,
                other=other.key if in_sheet else other.ours,
                option=Option("labels_id" if in_sheet else "id_column"),
            )
    return max(rivals, key=lambda join: join.n_matched)


def _is_row_number(name: str, cells: list[str]) -> bool:
    """Tell whether a column holds the numbers that R and pandas give to rows with no names."""
    unnamed = not name or name.casefold().startswith(("unnamed", "index", "__index"))
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    return unnamed and len(numbers) == len(cells) and min(numbers) <= max(len(cells) // 2, 1)


def _match_samples(samples: list[str], theirs: list[str]) -> Integers:
    """Find each sample's row. If none is found, try without what all names of a side share."""

    def match(wanted: list[str], present: list[str]) -> Integers:
        found = zip(wanted, names.match(wanted, present), strict=True)
        return np.array([-1 if j is None or not name else j for name, j in found])

    places = match(samples, theirs)
    if (places >= 0).any():
        return places
    tries = [match(x, theirs) for x in _without_affixes(samples)]
    tries += [match(samples, x) for x in _without_affixes(theirs)]
    # Bare numbers that remain would match by accident, so most of the samples must be found.
    good = [x for x in tries if (x >= 0).sum() > min(len(samples), len(theirs)) / 2]
    return max(good, key=lambda x: (x >= 0).sum(), default=places)


def _without_affixes(cells: Sequence[str]) -> Iterator[list[str]]:
    """Yield the names without words that all start or end with, as in "bam/S01.sorted.bam"."""
    if len(set(cells)) < 2:
        return
    prefix = os.path.commonprefix(list(cells))  # noqa: RUF071 (These are no paths.)
    suffix = os.path.commonprefix([cell[::-1] for cell in cells])  # noqa: RUF071
    starts = [0, *(x.end() for x in re.finditer(r"[\W_]+", prefix))][-4:]
    # The suffix is reversed. A capital starts a word too, as in STAR's "S01Aligned.out".
    ends = [0, *(x.end() for x in re.finditer(r"[\W_]+|[a-z]{2}[A-Z]", suffix))][-4:]
    for start, end in product(starts, ends):
        shorter = [cell[start : len(cell) - end] for cell in cells]
        if start or end:
            yield shorter


def _join_cls(table: Table, sheet: SampleSheet) -> Table:
    """Read a CLS file: its sizes, a # and the names of the classes, and each sample's class."""
    with TextFile(Path(sheet.path), None).open() as file:
        lines = [line.strip() for line in file if line.strip()]
    if len(lines) < 3 or not lines[1].startswith("#"):
        raise ValueError("it is not a CLS file, whose second of three lines starts with #.")
    classes = lines[1][1:].split()
    labels = " ".join(lines[2:]).split()
    if len(labels) > len(table) and "\t" in lines[2]:  # Between tabs, names may hold spaces.
        classes = lines[1][1:].strip().split("\t")
        labels = "\t".join(lines[2:]).split("\t")
    if len(labels) != len(table):
        raise ValueError(f"it has {len(labels):,} labels for {counted(len(table), 'sample')}.")
    used = list(dict.fromkeys(labels))
    if lines[0] != "#numeric" and not set(used) <= set(classes):
        # GenePattern numbers the classes from 0, and GSEA takes them in order of appearance.
        out_of_order = all(map(str.isdecimal, used)) and used != sorted(used, key=int)
        if len(used) != len(classes) or out_of_order:
            raise ValueError(
                f"it is unclear which of {examples(used)} is which of {examples(classes)}. "
                "Write the names of the classes on its third line."
            )
        labels = [classes[used.index(label)] for label in labels]
    if sheet.groups and table.groups is None:
        raise OptionError("a CLS file holds no {groups}. Give a sample sheet instead.")
    table = noted(table, f"Took the classes from {sheet.path}, in the samples' order.")
    return replace(table, labels=pd.Series(labels, dtype=object, name="class"))
