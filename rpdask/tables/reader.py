"""Read a whole table, and give each column its role."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask.execution.memory import check_memory
from rpdask.messages import counted, examples
from rpdask.tables import names
from rpdask.tables.cells import tidy_levels
from rpdask.tables.labels import clean_labels, join_labels
from rpdask.tables.sheet import Sheet, as_text
from rpdask.tables.sources import blaming, open_sheet
from rpdask.tables.table import Format, Table

_ID_COLUMNS = 5  # Serial numbers are looked for this far from either end.
_COPIES_IN_A_FIT = 4  # As read, filled, scaled, and in float32.
_QUANTITY = re.compile(r"[^\w\s]?\s*-?[\d.,]+(?:[eE][-+]?\d+)?\s*(?:[^\W\d_]|[%$€£°/])*")


def read_table(
    path: PathLike,
    label: str | None = None,
    *,
    labels_file: PathLike | None = None,
    labels_sheet: str | None = None,
    id_column: str | bool | None = None,
    groups: str | None = None,
    drop: Sequence[str] = (),
    encode: Sequence[str] = (),
    all_text: bool = False,
    labelled: bool = True,
    **form: Any,
) -> Table:
    """Read CSV or TSV (gzipped too), Excel, Parquet or ARFF.

    A column is given by its name, its number from 1, "first" or "last".

    Parameters
    ----------
    path : path
    label : str, optional
        The column of classes. None takes one named label, class or target, or else the last
        column of an ARFF file or of a file with no header.
    labels_file : path, optional
        A second table, with sample IDs, that holds `label` and `groups`.
    labels_sheet : str, optional
        Its worksheet.
    id_column : str or False, optional
        The column that identifies rows. None looks for one, and False says that none does.
    groups : str, optional
        The column that tells which rows belong together.
    drop, encode : sequence of str
        Columns to leave out, and columns to keep as text features.
    all_text : bool, default=False
        Whether to keep every column of text as a feature, instead of asking which.
    labelled : bool, default=True
        False reads a table that need have no classes, and keeps rows that lack one.
    **form
        `separator`, `decimal`, `encoding`, `header`, `skip_rows`, `sheet`, `genes_in_rows`.

    Returns
    -------
    Table
        With `features`, `labels`, `ids`, `groups`, and `notes` on what was decided.
    """
    given = Format(**form)
    drop, encode = ([x] if isinstance(x, str) else x for x in (drop, encode))
    if given.genes_in_rows and labelled and labels_file is None:
        raise ValueError("With --genes-in-rows, give the samples' classes with --labels FILE.")
    inside = labels_file is None
    wanted = {"--label": label if inside else None, "--groups": groups if inside else None}
    with blaming(path):
        hints = [name for name in (*wanted.values(), id_column, *drop) if isinstance(name, str)]
        hints += names.LABEL_NAMES if label is None and labelled and inside else ()
        sheet = open_sheet(
            path, given, filter(lambda name: not name.lstrip("-").isdecimal(), hints)
        )
        if labelled and inside and label is None:
            wanted["--label"] = _usual_label(sheet)
        size = sheet.n_rows * len(sheet.names) * 8 * _COPIES_IN_A_FIT
        check_memory(size, f"a fit to its {sheet.n_rows:,} rows", "Fit to a sample of them.")
        if given.genes_in_rows and id_column is None:
            id_column = "first"
        table = _assign_roles(sheet, wanted, id_column, drop, encode, all_text)
        table = transpose(table) if given.genes_in_rows else table
    if labels_file is not None:
        table = join_labels(table, labels_file, labels_sheet, label, groups)
    with blaming(labels_file or path):
        table = clean_labels(table, required=labelled)
    return replace(table, notes=[_summary(path, sheet, table), *table.notes])


def _usual_label(sheet: Sheet) -> str:
    usual = [name for name in sheet.names if name.casefold() in names.LABEL_NAMES]
    if len(usual) == 1:
        return usual[0]
    if names.is_numbered(sheet.names) or sheet.names[-1] in sheet.nominal:
        return "last"
    raise ValueError(
        f"name the column of classes with --label. The columns are {examples(sheet.names, 8)}, "
        f"ending with {sheet.names[-1]!r}."
    )


def find_columns(wanted: Sequence[str], sheet: Sheet, option: str) -> set[int]:
    """Find the columns of a repeatable option, where each value may be a list with commas."""
    each = (x for value in wanted for x in ([value] if value in sheet.names else value.split(",")))
    return {names.find_column(name, sheet.names, option) for name in each}


def _assign_roles(
    sheet: Sheet,
    wanted: dict[str, str | None],
    id_column: str | bool | None,
    drop: Sequence[str],
    encode: Sequence[str],
    all_text: bool,
) -> Table:
    special = {
        option: names.find_column(name, sheet.names, option)
        for option, name in wanted.items()
        if name is not None
    }
    dropped = find_columns(drop, sheet, "--drop")
    words = find_columns(encode, sheet, "--encode")
    if special.get("--label") in dropped | words:
        raise ValueError("the label column cannot be dropped or encoded too.")
    taken = {*special.values(), *dropped, *words}
    ids = (
        {names.find_column(id_column, sheet.names, "--id")} if isinstance(id_column, str) else set()
    )
    if id_column is not False:
        ids |= {j for j, name in enumerate(sheet.names) if sheet.identifies(name)} - taken
    if all_text:
        words |= {j for j, name in enumerate(sheet.names) if name in sheet.nominal} - taken - ids

    as_written = {*special.values(), *ids, *words}
    chunks = sheet.chunks(as_written)
    first = next(chunks, None)
    if first is None:
        raise ValueError("it has a header, but no rows.")
    rest = sorted(set(range(len(sheet.names))) - taken - ids - words)
    dtypes = first.dtypes.tolist()
    text = [j for j in rest if dtypes[j].kind not in "biuf" and sheet.holds_text(first[j])]
    if id_column is not False:
        ids.update(
            j for j in rest[:_ID_COLUMNS] + rest[-_ID_COLUMNS:] if numbers_rows(first[j], j == 0)
        )
        if id_column is None:
            ids.update([j for j in text if looks_like_id(first[j])][:1])
    text = [j for j in text if j not in ids]
    if text and not all_text:
        quoted = [f"{sheet.names[j]!r} (such as {_a_word(first[j])})" for j in text[:8]]
        raise ValueError(
            f"{counted(len(text), 'column')} of text cannot be used as numbers: {', '.join(quoted)}"
            ". For each, give --drop COLUMN to leave it out, --encode COLUMN to use its levels, or "
            "--id COLUMN if it names the rows."
        )
    words.update(text)
    numeric = [j for j in rest if j not in ids and j not in words]
    if not numeric and not words:
        raise ValueError("it has no feature columns. Check the separator (--separator).")

    kept, numbers, texts = sorted({*special.values(), *ids, *words}), [], []
    for chunk in sheet.resume(first, chunks, as_written, {*ids, *words}):
        numbers.append(sheet.numbers(chunk, numeric))
        texts.append(chunk[kept].apply(as_text))
    cells = pd.concat(texts, ignore_index=True).set_axis([sheet.names[j] for j in kept], axis=1)
    values = numbers[0] if len(numbers) == 1 else np.concatenate(numbers)
    labels, groups = (
        cells[sheet.names[special[option]]] if option in special else None for option in wanted
    )
    return Table(
        pd.DataFrame(values, columns=[sheet.names[j] for j in numeric], copy=False),
        pd.DataFrame(
            {sheet.names[j]: _levels(sheet, cells[sheet.names[j]]) for j in sorted(words)},
            cells.index,
        ),
        cells[[sheet.names[j] for j in sorted(ids)]],
        labels,
        groups,
        sheet.names,
    )


def _levels(sheet: Sheet, cells: "pd.Series[Any]") -> "pd.Series[Any]":
    if cells.name in sheet.nominal:  # The file lists them, the unused ones too.
        return cells.where(cells != "").astype(pd.CategoricalDtype(sheet.nominal[str(cells.name)]))
    return tidy_levels(cells)


def numbers_rows(cells: "pd.Series[Any]", leading: bool) -> bool:
    """Tell whether a column holds serial numbers, which on sorted rows give the class away."""
    if cells.dtype.kind not in "iuf" or len(cells) < 10:
        return False
    values = cells.to_numpy(np.float64)
    rising = (np.diff(values) > 0).all() and (values == values.round()).all()
    return bool(rising or (leading and (np.diff(np.sort(values)) == 1).all()))


def looks_like_id(cells: "pd.Series[Any]") -> bool:
    """Tell whether a text column names its rows. Amounts such as "5.1 cm" do not."""
    some = as_text(cells.iloc[:1000]).str.strip()
    amounts = sum(_QUANTITY.fullmatch(cell) is not None for cell in some)
    return some.nunique() > 0.9 * len(some) and amounts <= len(some) / 2


def _a_word(cells: "pd.Series[Any]") -> str:
    return examples(cells.dropna().tolist()[:1])


def transpose(table: Table) -> Table:
    """Turn a table of genes by samples into one of samples by genes."""
    if table.ids.shape[1] == 0 or table.words.size:
        raise ValueError(
            "with --genes-in-rows, one column names the genes, and the rest are numbers."
        )
    genes = names.keep_apart(table.ids.iloc[:, -1].str.strip().tolist())
    samples = table.numbers.columns.tolist()
    if repeated := [name for name in samples if names.is_copy(name)]:
        raise ValueError(f"some samples stand twice in its header: {examples(repeated)}.")
    numbers = pd.DataFrame(table.numbers.to_numpy().T, columns=genes, copy=False)
    return Table(numbers, numbers[[]], pd.DataFrame({"id": samples}, dtype=object), columns=genes)


def _summary(path: PathLike, sheet: Sheet, table: Table) -> str:
    n_features = table.numbers.shape[1] + table.words.shape[1]
    how = f" ({', '.join(sheet.notes)})" if sheet.notes else ""
    parts = [
        f"Read {counted(len(table), 'row')} and {counted(n_features, 'feature')} from {path}{how}."
    ]
    if table.ids.shape[1]:
        named = [name for name in table.ids if name]
        ids = ["the unnamed first column"] * ("" in table.ids) + [examples(named)] * bool(named)
        parts.append(f"ID: {' and '.join(ids)}.")
    if table.labels is not None:
        parts.append(f"Label: {table.labels.name!r}.")
    if copies := [name for name in table.numbers if names.is_copy(name)]:
        parts.append(f"Repeated names are kept apart: {examples(copies)}.")
    return " ".join(parts)
