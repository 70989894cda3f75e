"""The third step of reading: build the table, and account for each row of the file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpdask._typing import Floats
from rpdask.messages import OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import MISSING, as_text, blank_out, show, tidy_levels
from rpdask.tables.grid import Grid, Record
from rpdask.tables.roles import Request, Roles, assign_by_cells, assign_by_name, assign_samples
from rpdask.tables.table import Entry, Role, Table, leave_out, make_account, noted

_MAX_FOOTER_ROWS = 10
_SUMMARY = re.compile(
    r"(?i)(grand |column )?(mean|average|avg|median|total|sum|std?\.? ?dev\w*\.?|std|"
    r"standard (deviation|error))s?:?"
)
# These could be a sample or a gene, so they count only beside one of the above.
_SHORT_SUMMARY = re.compile(r"(?i)(s\.?d\.?|sem?|cv|n|count|min(imum)?|max(imum)?|var(iance)?):?")
_UNASSIGNED_READS = re.compile(
    r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|no_feature|alignment_not_unique|too_low_aQual|not_aligned|ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
_SAMPLE_ANNOTATIONS = (*names.LABEL_NAMES, "group", "condition", "batch", "phenotype")


def build_from_rows(grid: Grid, request: Request) -> Table:
    """Build the table of a file that has a sample in each row."""
    roles = assign_by_name(grid, request)
    written = roles.textual()
    first, rest = grid.start(written)
    assign_by_cells(roles, request, first)
    numeric = [j for j in roles.having("feature") if j not in roles.encoded]
    parts: list[Floats] = []
    texts: list[pd.DataFrame] = []
    for chunk in grid.resume(first, rest, written, roles.textual()):
        parts.append(grid.numbers(chunk, numeric))
        texts.append(pd.DataFrame({j: grid.text(chunk, j) for j in written}, chunk.index))
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    cells = pd.concat(texts)
    lines = cells.index
    cells = cells.reset_index(drop=True)

    def column(j: int | None) -> "pd.Series[Any] | None":
        return None if j is None else grid.labels(cells[j], j).rename(grid.names[j])

    words = {grid.names[j]: grid.levels(cells[j], j) for j in sorted(roles.encoded)}
    ids = pd.DataFrame({grid.names[j]: cells[j] for j in roles.ids()}, cells.index)
    row_names = cells[roles.main_id or roles.ids()[0]].tolist() if roles.ids() else ""
    table = Table(
        pd.DataFrame(values, columns=[grid.names[j] for j in numeric], copy=False),
        pd.DataFrame(words, cells.index),
        ids,
        column(roles.label),
        column(roles.groups),
        grid.names,
        account=_account(roles, lines, row_names, "sample", []),
        missing=grid.given.missing,
        batches=column(roles.batch),
    )
    if described := [record.line for record in grid.declared.annotation_rows]:
        where = ", ".join(map(str, described))
        table = noted(table, f"The header goes on below the names, at {grid.row_noun} {where}.")
    return leave_out(table, _footer_of(table), "of summaries or notes below the data")


def _footer_of(table: Table) -> NDArray[np.bool_]:
    """Mark the last rows if they sum the others up, or have no values, and have no class."""
    footer = np.zeros(len(table), bool)
    values = table.numbers.to_numpy()
    start = max(len(table) - _MAX_FOOTER_ROWS, 2)
    text = [table.ids[name] for name in table.ids] + [table.words[name] for name in table.words]
    if table.labels is not None:
        text.append(table.labels)
        for i in range(start, len(table)):
            label = table.labels.iloc[i]
            if pd.notna(label) and label.strip() not in MISSING and not _is_summary_word(label):
                start = i + 1
    words = [[show(cells.iloc[i]).strip() for cells in text] for i in range(start, len(table))]
    footer[len(table) - _count_named_summaries(words) :] = True
    for i in range(start, len(table)):
        is_note = not table.words.size and np.isnan(values[i:]).all() and table.labels is not None
        if is_note or _sums_up(values[i, :50], values[:i, :50]):
            footer[i:] = True
            break
    return footer


def _is_summary_word(word: str) -> bool:
    return bool(_SUMMARY.fullmatch(word) or _SHORT_SUMMARY.fullmatch(word))


def _count_named_summaries(rows: Sequence[Sequence[str]]) -> int:
    """Count the last rows that are named Mean, SD and the like. Each is given by its text."""
    n_rows = 0
    while n_rows < len(rows) and any(map(_is_summary_word, rows[-1 - n_rows])):
        n_rows += 1
    certain = any(_SUMMARY.fullmatch(word) for row in rows[len(rows) - n_rows :] for word in row)
    return n_rows if certain else 0


def _sums_up(row: Floats, above: Floats) -> bool:
    """Tell whether a row is the mean or the sum of those above, in columns enough to be sure."""
    if len(above) > 10_000:
        return False
    usable = np.isfinite(row) & np.isfinite(above).all(axis=0) & (np.abs(above) < 1e100).all(axis=0)
    row, above = row[usable], above[:, usable]
    tolerance = above.std(axis=0) / 100
    if (tolerance > 0).sum() < 4 or len(above) < 6:
        return False
    summaries = (above.mean(axis=0), above.sum(axis=0))
    return any((np.abs(row - summary) <= tolerance + 1e-12).all() for summary in summaries)


def build_from_columns(grid: Grid, request: Request, known_genes: Collection[str] = ()) -> Table:
    """Build the table of a file that has a gene in each row, and a sample in each column."""
    written = {0}
    first, rest = grid.start(written)
    request, dropped, kept = _split_off_rows(grid, request)
    roles = assign_samples(grid, request, first, known_genes)
    assert roles.main_id is not None
    samples = roles.having("sample")
    sample_names = [grid.names[j] for j in samples]
    if repeated := [name for name in sample_names if names.is_copy(name)]:
        raise ValueError(f"some samples stand twice in its header: {examples(repeated)}.")
    sample_names = [grid.declared.sample_names.get(j, grid.names[j]) for j in samples]

    chunks = list(grid.resume(first, rest, written, {roles.main_id}))
    genes = pd.concat([grid.text(chunk, roles.main_id) for chunk in chunks]).str.strip()
    if grid.declared.n_rows not in (None, len(genes)):
        raise ValueError(f"it declares {grid.declared.n_rows:,} rows, but has {len(genes):,}.")
    others = _find_other_rows(genes, request, dropped, kept, grid)
    needed = set(known_genes)  # A model's feature is one, whatever its name.
    others = {line: role for line, role in others.items() if genes[line] not in needed}
    records = [
        record._replace(cells=[record.cells[roles.main_id] or record.cells[0], *record.cells[1:]])
        for record in grid.declared.annotation_rows
    ]
    parts = []
    for chunk in chunks:
        is_other = chunk.index.isin(list(others))
        for line in chunk.index[is_other]:
            if others[line][0] == "annotation":
                cells = as_text(chunk.loc[line].astype(object)).tolist()
                records.append(Record(line, [genes[line], *cells[1:]]))
        parts.append(grid.numbers(chunk[~is_other] if is_other.any() else chunk, samples))
    other_entries: list[Entry] = [
        (grid.row_noun, line, genes[line], *role) for line, role in others.items()
    ]
    genes = genes.drop(list(others))
    if genes.empty:
        raise ValueError("it has no rows of features.")
    features = names.keep_apart(genes.tolist())
    numbers = pd.DataFrame(np.concatenate(parts).T, columns=features, copy=False)
    table = Table(
        numbers,
        numbers[[]],
        pd.DataFrame({"id": sample_names}, dtype=object),
        columns=features,
        account=_account(roles, genes.index, features, "feature", other_entries),
        missing=grid.given.missing,
    )
    for reason in dict.fromkeys(reason for role, reason in others.values() if role == "left out"):
        which = [entry[2] for entry in other_entries if entry[4] == reason]
        table = noted(table, f"Left out {counted(len(which), 'row')} {reason}: {examples(which)}.")
    return _with_annotation_rows(table, records, samples, request, grid)


def _split_off_rows(grid: Grid, request: Request) -> tuple[Request, list[str], list[str]]:
    """Take out of `drop` and `keep` the values that name no column, since they may name rows."""
    of_columns: dict[str, Any] = {"drop": [], "keep": []}
    of_rows: dict[str, list[str]] = {"drop": [], "keep": []}
    for option in of_columns:
        for name in names.split_lists(getattr(request, option), grid.names):
            try:
                names.find_columns([name], grid.names, option)
            except OptionError:
                of_rows[option].append(name)
            else:
                of_columns[option].append(name)
    return replace(request, **of_columns), of_rows["drop"], of_rows["keep"]


def _find_other_rows(
    genes: "pd.Series[Any]", request: Request, dropped: list[str], kept: list[str], grid: Grid
) -> dict[int, tuple[Role, str]]:
    """Find the rows that are no genes, by their line, and give each its role and the reason."""
    row_names = genes.tolist()
    above = [record.cells[0] for record in grid.declared.annotation_rows]
    named = (request.label, request.groups, request.batch)
    wanted = {names.loose(x) for x in named if isinstance(x, str)}
    wanted.update(_SAMPLE_ANNOTATIONS)
    found: dict[int, tuple[Role, str]] = {}
    for i, name in enumerate(row_names):
        if _UNASSIGNED_READS.fullmatch(name):
            found[i] = ("left out", "of reads that no gene was given")
        elif names.loose(name) in wanted or names.is_subject_name(name):
            found[i] = ("annotation", "it describes the samples")
    n_summaries = _count_named_summaries([[name] for name in row_names[-_MAX_FOOTER_ROWS:]])
    for i in range(len(row_names) - n_summaries, len(row_names)):
        found[i] = ("left out", "of summaries below the data")

    def rows_of(values: list[str], option: str) -> list[int]:
        try:
            places = names.find_columns(values, row_names + above, option)
        except OptionError:  # It is no row either, so it is reported as a column that is absent.
            places = names.find_columns(values, grid.names + row_names + above, option)
        return [i for i in places if i < len(row_names)]

    for i in rows_of(kept, "keep"):
        found.pop(i, None)
    for i in rows_of(dropped, "drop"):
        found[i] = ("left out", "as asked")
    return {int(genes.index[i]): found[i] for i in sorted(found)}


def _with_annotation_rows(
    table: Table, records: list[Record], samples: list[int], request: Request, grid: Grid
) -> Table:
    """Keep the rows that describe the samples, and take the labels and groups from among them."""
    row_names = names.keep_apart([x.cells[0] or f"{grid.row_noun} {x.line}" for x in records])
    cells = {
        name: blank_out(pd.Series([x.cells[j] for j in samples], dtype=object), grid.given.missing)
        for name, x in zip(row_names, records, strict=True)
    }
    label = None if request.has_sheet else request.label
    if label is None and not request.has_sheet:
        usual = [name for name in row_names if name.casefold() in names.LABEL_NAMES]
        if not usual and request.labelled and len(row_names) == 1:
            usual = [x for x in row_names if 1 < tidy_levels(cells[x]).nunique() < len(samples)]
        label = usual[0] if len(usual) == 1 else None
    account = table.account.copy()
    found: dict[str, Any] = {}
    for part, option, wanted in ("labels", "label", label), ("groups", "groups", request.groups):
        place = names.find_name(wanted, row_names, option) if isinstance(wanted, str) else None
        if place is not None:
            found[part] = cells.pop(row_names[place], None)
            found[part] = found["labels"] if found[part] is None else found[part]
            found[part] = found[part].rename(row_names[place])
            entry = (account["kind"] != "column") & (account["number"] == records[place].line)
            role = "label" if part == "labels" else "group"
            account.loc[entry, ["name", "role", "reason"]] = [row_names[place], role, ""]
        elif not request.has_sheet and (wanted or (part == "labels" and request.labelled)):
            raise OptionError(
                "it has no row {wanted}. With genes in rows, name a row with {label} or {groups}, "
                "or give a sample sheet with {labels_file}. Such rows here: {rows}.",
                wanted=repr(wanted) if wanted else "of classes",
                rows=examples(row_names[::-1], 40) or "none",
            )
    if cells and grid.declared.format != "GEO series matrix":
        table = noted(table, f"Rows that describe the samples: {examples(list(cells))}.")
    annotations = pd.DataFrame(cells) if cells else None
    return replace(table, **found, annotations=annotations, account=account)


def _account(
    roles: Roles, lines: pd.Index, row_names: list[str] | str, role: Role, others: list[Entry]
) -> pd.DataFrame:
    """List the columns and then the rows. Those at `lines` have `role`."""
    grid = roles.grid
    noun = grid.row_noun
    columns = [
        (kind, number, grid.declared.sample_names.get(number - 1, name), *rest)
        for kind, number, name, *rest in roles.entries()
    ]
    others = [
        *((noun, line, "", *found) for line, found in grid.above.items()),
        *((noun, line, "", "left out", "empty") for line in grid.empty_rows),
        *others,
    ]
    data = {"kind": noun, "number": lines, "name": row_names, "role": role, "reason": ""}
    rows = pd.DataFrame(data)
    if others:
        rows = pd.concat([make_account(others), rows]).sort_values("number", kind="stable")
    return pd.concat([make_account(columns), rows], ignore_index=True)  # type: ignore[arg-type]
