"""Read a whole table, and say what was read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rpdask._files import PathLike
from rpdask.execution.memory import check_memory
from rpdask.messages import counted, examples
from rpdask.tables import labels, leaks, names
from rpdask.tables.batches import ask_about_batches, with_batches
from rpdask.tables.building import build_from_rows
from rpdask.tables.formats.opening import naming_file, open_grid
from rpdask.tables.genes_in_rows import build_from_columns
from rpdask.tables.grid import Grid
from rpdask.tables.groups import find_groups
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet, join_labels
from rpdask.tables.table import Format, Table

_COPIES_IN_A_FIT = 4  # As read, filled, scaled, and in float32.


def read_table(
    path: PathLike,
    label: str | None = None,
    *,
    labels_file: PathLike | None = None,
    labels_sheet: str | None = None,
    labels_id: str | None = None,
    id_column: str | bool | None = None,
    groups: str | bool | None = None,
    batch: str | None = None,
    classes: Sequence[str] = (),
    drop: Sequence[str] = (),
    encode: Sequence[str] = (),
    keep: Sequence[str] = (),
    columns: Sequence[str] = (),
    missing: Sequence[str] = (),
    all_text: bool = False,
    labelled: bool = True,
    **form: Any,
) -> Table:
    """Read CSV or TSV (gzipped too), Excel, Parquet or ARFF.

    A column is given by its name, its number from 1, "first" or "last". In `drop`, `encode`,
    `keep` and `columns`, a * stands for any text. What is given always beats what is detected.

    Parameters
    ----------
    path : str or path-like
        The file, or a folder of Parquet files.
    label : str, optional
        The column of classes, or with genes in rows the row. None takes one named label, class or
        target, or else the last column of an ARFF file or of a file with no header.
    labels_file : str or path-like, optional
        A sample sheet, with sample IDs, that holds `label` and `groups`. Or a CLS file.
    labels_sheet : str, optional
        The worksheet of the sample sheet.
    labels_id : str, optional
        The column of the sample sheet to join on. None takes the one that names the samples.
    id_column : str or False, optional
        The column that identifies rows. None looks for one, and False says that none does.
    groups : str or False, optional
        The column that tells which samples belong together. None takes an ID that repeats, such
        as a subject's, and False says that the samples are independent.
    batch : str, optional
        The column of each sample's batch, site or study. It is no feature.
    classes : sequence of str, default=()
        If given, the samples of all other classes are left out.
    drop : sequence of str, default=()
        Columns to leave out. With genes in rows, they may be rows too.
    encode : sequence of str, default=()
        Columns to use as levels, in `Table.words`.
    keep : sequence of str, default=()
        Columns to use as numbers, even if they look like IDs or annotations.
    columns : sequence of str, default=()
        If given, only these columns are features, or with genes in rows, samples.
    missing : sequence of str, default=()
        More words or numbers that stand for a missing value, such as "-999", "<LOD" or "<*".
    all_text : bool, default=False
        Whether to use every column of text as levels, instead of asking which.
    labelled : bool, default=True
        False reads a table that need have no classes, and keeps rows that lack one.
    **form
        How the file is written, where that is not to be detected: `genes_in_rows` and `header`
        (bool), `separator`, `decimal`, `encoding` and `sheet` (str), and `skip_rows` (int).

    Returns
    -------
    Table
        With `features`, `labels`, `ids` and `groups`. Its `notes` say what was decided, and its
        `account` gives the role of every row and column.

    Raises
    ------
    ValueError
        If the file is faulty, or can be read in more than one way. The message names the line or
        column, and the argument that settles it.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from rpdask import read_table
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "rows.csv")
    ...     _ = path.write_text("id;dose;state\\np1;1,5;ill\\np2;<LOD;well\\np3;2,25;ill\\n")
    ...     table = read_table(path, "state", missing=["<LOD"])
    >>> table.features["dose"].tolist()
    [1.5, nan, 2.25]
    >>> table.labels.tolist()
    ['ill', 'well', 'ill']
    """
    given = Format(**form, missing=_as_list(missing))
    request = Request(
        label=label,
        id_column=id_column,
        groups=groups,
        batch=batch,
        drop=_as_list(drop),
        encode=_as_list(encode),
        keep=_as_list(keep),
        columns=_as_list(columns),
        all_text=all_text,
        labelled=labelled,
        has_sheet=labels_file is not None,
    )
    sheet = None
    if labels_file is not None:
        sheet = SampleSheet(labels_file, labels_sheet, labels_id, label, _name(groups))
    hints = sheet.sample_names() if sheet and given.genes_in_rows else _header_hints(request, given)
    with naming_file(path):
        grid = open_grid(path, given, hints)
        size = grid.n_rows * len(grid.names) * 8 * _COPIES_IN_A_FIT
        check_memory(size, f"a fit to its {grid.n_rows:,} rows", "Fit to a sample of them.")
        build = build_from_columns if grid.genes_in_rows else build_from_rows
        table = build(grid, request)
    if sheet is not None:
        ours = None
        if isinstance(id_column, str) and not grid.genes_in_rows:
            ours = grid.names[names.find_column(id_column, grid.names, "id_column")]
        table = join_labels(table, sheet, ours)
    with naming_file(labels_file or path):
        table = labels.clean_labels(table, required=labelled)
        if len(chosen := _as_list(classes)) and table.labels is not None:
            table = labels.keep_classes(table, chosen)
        if batch is not None:
            table = with_batches(table, batch)
    if grid.genes_in_rows:
        kept = names.split_lists(request.keep, table.columns)
    else:
        kept = [grid.names[j] for j in names.find_columns(request.keep, grid.names, "keep")]
    table = leaks.without_coded_labels(table, kept, grid.genes_in_rows)
    if groups is not False and labelled:
        table = find_groups(table)
    with naming_file(path):
        if id_column is not False and not grid.genes_in_rows:
            leaks.ask_about_hidden_ids(table, kept)
        if labelled:
            ask_about_batches(table, kept)
        if labelled and groups is None and not grid.genes_in_rows:
            leaks.ask_about_hidden_subjects(table, kept)
    return replace(table, notes=[_summary(path, grid, table), *table.notes])


def _as_list(values: Sequence[str]) -> list[str]:
    return [str(values)] if isinstance(values, str | int | float) else list(map(str, values))


def _name(value: str | bool | None) -> str | None:
    return value if isinstance(value, str) else None


def _header_hints(request: Request, given: Format) -> list[str]:
    """List the names that the options lead one to expect in the header."""
    hints = [_name(request.id_column)]
    if not given.genes_in_rows:
        hints += [*request.drop, *request.encode, *request.keep]
    if not (request.has_sheet or given.genes_in_rows):
        hints += [request.label, _name(request.groups)]
        if request.label is None:
            hints += names.LABEL_NAMES
    positions = ("first", "last")
    return [x for x in hints if x and x not in positions and not x.lstrip("-").isdecimal()]


def _summary(path: PathLike, grid: Grid, table: Table) -> str:
    """Sum up the account of the columns. Rows that were left out have notes of their own."""
    samples = counted(len(table), "sample" if grid.genes_in_rows else "row")
    features = counted(table.numbers.shape[1] + table.words.shape[1], "feature")
    how = [*grid.notes, "genes in rows"] if grid.genes_in_rows else grid.notes
    source = f"{path} ({', '.join(how)})" if how else path
    parts = [f"Read {samples} and {features} from {source}."]
    columns = table.account[table.account["kind"] == "column"]
    if ids := columns["name"][columns["role"] == "ID"].tolist():
        shown = ", ".join(examples([name]) if name else "the unnamed first column" for name in ids)
        parts.append(f"{'Feature names' if grid.genes_in_rows else 'ID'}: {shown}.")
    if table.labels is not None:
        parts.append(f"Label: {table.labels.name!r}.")
    if table.groups is not None:
        parts.append(f"Groups: {table.groups.nunique():,} of {table.groups.name!r}.")
    for role, heading in ("annotation", "Annotation columns"), ("left out", "Columns left out"):
        if found := columns["name"][columns["role"] == role].tolist():
            parts.append(f"{heading}: {examples(found)}.")
    if copies := [name for name in table.numbers if names.is_copy(name)]:
        parts.append(f"Repeated names are kept apart: {examples(copies)}.")
    return " ".join(parts)
