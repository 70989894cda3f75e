"""Build the table of a file that has a gene in each row, and a sample in each column."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask.messages import OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.building import account_for
from rpdask.tables.cells import as_text, blank_out, tidy_levels
from rpdask.tables.footers import MAX_FOOTER_ROWS, count_named_summaries
from rpdask.tables.grid import Grid, Record
from rpdask.tables.roles import Request, assign_samples
from rpdask.tables.table import Entry, Role, Table, noted

_EDGE = 10  # Rows of words are looked for this far from the top and the bottom.
_CELLS_TO_JUDGE = 1000
_UNASSIGNED_READS = re.compile(
    r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|no_feature|alignment_not_unique|too_low_aQual|not_aligned|ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)
# A group stays if any of its proteins is of the searched organism.
_DECOYS = re.compile(r"(REV|CON)__[^;]*(;(REV|CON)__[^;]*)*")
_SAMPLE_ANNOTATIONS = (*names.LABEL_NAMES, "group", "condition", "batch", "phenotype")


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
    wordy = _find_rows_of_words(grid, chunks, samples)
    others = _find_other_rows(genes, wordy, request, dropped, kept, grid)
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
        account=account_for(roles, genes.index, features, "feature", other_entries),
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


def _find_rows_of_words(grid: Grid, chunks: list[pd.DataFrame], samples: list[int]) -> set[int]:
    """Return the lines, near the top or bottom, that hold words and no numbers."""
    found = set()
    some = samples[:_CELLS_TO_JUDGE]
    for edge in chunks[0].iloc[:_EDGE, some], chunks[-1].iloc[-_EDGE:, some]:
        if all(dtype.kind in "biuf" for dtype in edge.dtypes):
            continue
        for line, cells in zip(edge.index, edge.to_numpy(object), strict=True):
            numbers, words = grid.notation.parse(pd.Series(cells, dtype=object))
            # One word throughout, such as "Filtered", may be a gene that was never measured.
            if np.isnan(numbers).all() and len(set(cells[words])) > 1:
                found.add(line)
    return found


def _find_other_rows(
    genes: "pd.Series[Any]",
    wordy: set[int],
    request: Request,
    dropped: list[str],
    kept: list[str],
    grid: Grid,
) -> dict[int, tuple[Role, str]]:
    """Find the rows that are no genes, by their line, and give each its role and the reason."""
    row_names = genes.tolist()
    above = [record.cells[0] for record in grid.declared.annotation_rows]
    named = (request.label, request.groups, request.batch)
    wanted = {names.loose(x) for x in named if isinstance(x, str)}
    wanted.update(_SAMPLE_ANNOTATIONS)
    found: dict[int, tuple[Role, str]] = {}
    for i, (line, name) in enumerate(genes.items()):
        if _UNASSIGNED_READS.fullmatch(name):
            found[i] = ("left out", "of reads that no gene was given")
        elif grid.declared.format == "MaxQuant" and _DECOYS.fullmatch(name):
            found[i] = ("left out", "of decoys and contaminants")
        elif line in wordy or names.loose(name) in wanted or names.is_subject_name(name):
            found[i] = ("annotation", "it describes the samples")
    n_summaries = count_named_summaries([[name] for name in row_names[-MAX_FOOTER_ROWS:]])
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
