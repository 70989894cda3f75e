"""Worksheets of Excel and OpenDocument, whose cells have types of their own."""

import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from rpdask.messages import OptionError, examples
from rpdask.tables.cells import show
from rpdask.tables.formats import layout
from rpdask.tables.grid import Grid, Record
from rpdask.tables.table import Format

_MAX_EMPTY_CELLS = 5_000_000
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)')


class Worksheet(Grid):
    """One worksheet, which is read whole."""

    def __init__(self, path: Path, given: Format, hints: Collection[str]) -> None:
        super().__init__(given)
        path.stat()
        try:
            cells, first_row, first_column = _read_cells(path, given.sheet)
        except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
            raise ValueError(f"it is damaged, or is not a workbook ({error}).") from None
        rows = {
            number: row
            for number, row in enumerate(cells, first_row + 1)
            if number > (given.skip_rows or 0) and any(show(cell).strip() for cell in row)
        }
        numbers = list(rows)
        top = [Record(i, [show(x).strip() for x in rows[i]]) for i in numbers[: layout.N_HEAD_ROWS]]
        tail = "\n".join("\t".join(map(show, rows[i][:2])) for i in numbers[-6:])
        data = layout.lay_out(self, top, hints, tail)
        texts = [[x.strip() if isinstance(x, str) else "" for x in rows[i]] for i, *_ in data]
        layout.choose_notation(self, texts, ",")

        width = len(self.names)
        below = range(self.n_lines_above + 1, numbers[-1] + 1)
        self.empty_rows = set(below) - set(rows)
        body = {number: rows[number] for number in below if number in rows}
        for number, row in body.items():
            for j, cell in enumerate(row[width:], width):
                if show(cell).strip():
                    raise ValueError(
                        f"cell {_letters(first_column + j)}{number} lies beside the table, whose "
                        f"last column is {self.names[-1]!r}. Clear it, or name its column."
                    )
        values = np.array([row[:width] for row in body.values()], object).reshape(-1, width)
        values[values == ""] = np.nan
        self._frame = pd.DataFrame(values, index=list(body), dtype=object).infer_objects()
        self.n_rows = len(body)

    def chunks(self, as_written: Collection[int]) -> Iterator[pd.DataFrame]:
        if self.n_rows:
            yield self._frame


def _read_cells(path: Path, wanted: str | None) -> tuple[list[list[Any]], int, int]:
    """Read the chosen worksheet's cells, and the row and column where they start, from 0."""
    book = CalamineWorkbook.from_path(path)
    if wanted is not None and wanted not in book.sheet_names:
        raise ValueError(f"it has no worksheet {wanted!r}, only {examples(book.sheet_names)}.")
    can_merge = path.suffix.lower() != ".ods"
    filled = []
    for name in book.sheet_names if wanted is None else [wanted]:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            _refuse_far_cells(path, name)
        tab = book.get_sheet_by_name(name, load_merged_cells=can_merge)
        if tab.height:
            filled.append(tab)
        if len(filled) > 1:
            raise OptionError(
                "choose a worksheet with {sheet}, or for labels {labels_sheet}: {names}.",
                names=examples(book.sheet_names),
            )
    if not filled:
        raise ValueError("it has no rows.")
    cells = filled[0].to_python()
    top, left = filled[0].start or (0, 0)
    for (row, column), (last_row, last_column) in filled[0].merged_cell_ranges if can_merge else ():
        if not (0 <= row - top < len(cells) and 0 <= column - left < len(cells[0])):
            continue
        value = cells[row - top][column - left]
        if sum(cell != "" for cell in cells[row - top]) == 1 and last_column > column:
            continue  # A title across the table stays one cell.
        for covered in cells[row - top : last_row - top + 1]:
            span = slice(column - left, last_column - left + 1)
            covered[span] = [value] * len(covered[span])
    return cells, top, left


def _refuse_far_cells(path: Path, name: str) -> None:
    """Name a cell that lies far from the others, since all the cells between would be stored."""
    with zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        attributes = {sheet.get("name"): sheet.attrib for sheet in sheets}[name]
        target = targets[next((v for k, v in attributes.items() if k.endswith("}id")), None)]
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    most = _MAX_EMPTY_CELLS + len(xml)
    declared = _DIMENSION.search(xml[:4096])
    if declared and _column_number(declared[1]) * int(declared[2]) <= most:
        return
    cells = [(_column_number(x[1]), int(x[2])) for x in _FILLED_CELL.finditer(xml)]
    if cells and np.prod(np.ptp(cells, axis=0) + 1) > most:
        column, row = cells[int(np.argmax((cells / np.median(cells, axis=0)).max(axis=1)))]
        raise ValueError(
            f"cell {_letters(column - 1)}{row} of worksheet {name!r} lies far from the table. "
            "Clear it."
        )


def _column_number(letters: bytes) -> int:
    return sum((code - ord("A") + 1) * 26**i for i, code in enumerate(reversed(letters)))


def _letters(column: int) -> str:
    """Write a column's position, from 0, as a spreadsheet does."""
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)
