"""Find a delimited file's separator, title rows and header, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rpdask.tables.cells import Notation, is_number, is_word
from rpdask.tables.names import LABEL_NAMES, is_id_name, loose
from rpdask.tables.table import Format

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_EDGE = 60  # This many columns at each end of a wide file speak for the rest.


class Record(NamedTuple):
    """A row that is not blank."""

    line: int  # The last line that it takes, counting from 1.
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """Where the data lie in a delimited file."""

    names: list[str] | None  # One for each column; "" where the header has none.
    width: int
    lines_before: int  # Titles and header.
    n_titles: int
    sample: list[list[str]]  # Some columns of the first rows.


def split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Give each row's cells."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def read_records(lines: list[str], separator: str) -> list[Record]:
    """Give the rows that are not blank, with their cells trimmed."""
    reader = split_lines(lines, separator)
    records = (Record(reader.line_num, list(map(str.strip, cells))) for cells in reader)  # type: ignore[attr-defined]
    return [record for record in records if any(record.cells)]


def find_separator(lines: list[str]) -> str:
    """Of the separators that split most rows alike, take the one that frees most numbers."""
    body = [line for line in lines if line.strip()]
    body, scores = body[len(body) // 2 :][-20:], {}
    for separator in SEPARATORS:
        if not any(separator in line for line in body) or (separator == " " and "\t" in scores):
            continue
        try:
            rows = [record.cells for record in read_records(body, separator)]
        except csv.Error:
            continue
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            scores[separator] = sum(is_number(cell) for row in rows for cell in row[:_EDGE])
    return max(scores, key=scores.__getitem__, default=",")


def find_layout(records: list[Record], given: Format, hints: Collection[str]) -> Layout:
    """Tell titles from header from data. `hints` are loose names that a header may hold."""
    body = [record.cells for record in records[len(records) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    edges = [j for j in range(width) if j < _EDGE or j >= width - _EDGE]
    typical = [row for row in body if len(row) == width]
    numeric = [
        j
        for j in edges
        if sum(is_number(row[j]) for row in typical) > sum(is_word(row[j]) for row in typical)
    ]
    filled = max(_filled(row) for row in typical)

    first = 0
    if given.skip_rows is None:
        while first < len(records) - 1 and _is_title(records, first, filled, numeric, hints):
            first += 1
    top = records[first].cells
    header = given.header
    if header is None:
        header = given.genes_in_rows or _is_header(top, width, numeric, hints, records[first + 1 :])
    rows = [record.cells for record in records[first + header :]]
    names = None
    if header:
        # R's write.table names every column but the first, which holds the row names.
        starts = [row[0] for row in rows]
        one_short = _filled(top) == filled - 1 and len(top) < width
        if one_short and (filled > 2 or is_word(starts[0])) and len(set(starts)) == len(starts):
            top = ["", *top]
        elif _filled(top) < filled and len(top) < width:
            raise ValueError(
                f"the header on line {records[first].line} has {len(top)} names, but the rows "
                f"have {filled} cells. Check the separator (--separator) and --skip-rows."
            )
        width = max(_filled(top), filled)
        names = (top + [""] * width)[:width]
    else:
        width = max(_filled(row) for row in rows if len(row) == width)
    lines_before = records[first + header - 1].line if first + header else 0
    sample = [[row[j] for row in rows if j < len(row)] for j in edges]
    return Layout(names, width, lines_before, first, sample)


def _filled(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)


def _is_wordy(cells: list[str], numeric: list[int]) -> bool:
    """Tell whether a row has words in most of the columns that hold numbers elsewhere."""
    present = [cells[j] for j in numeric if j < len(cells) and cells[j]]
    return sum(map(is_word, present)) > len(present) / 2


def _has_hint(cells: list[str], hints: Collection[str]) -> bool:
    some = cells if len(cells) <= 2 * _EDGE else cells[:_EDGE] + cells[-_EDGE:]
    known = [cell for cell in some if cell and loose(cell) in hints]
    return any(map(is_word, known)) or len(set(known)) >= max(len(some) / 2, 2)


def _is_title(
    records: list[Record], i: int, filled: int, numeric: list[int], hints: Collection[str]
) -> bool:
    cells, following = records[i].cells, records[i + 1].cells
    if cells[0].startswith("!"):  # GEO's notes, some of which are as wide as the table.
        return True
    if is_number(next(filter(None, cells))) and _filled(cells) > 1:
        return False
    above_header = _filled(following) >= filled - 1 and _is_wordy(following, numeric)
    if above_header and _has_hint(following, hints) and _filled(following) <= max(filled, 1) + 1:
        return True
    if len(cells) == 1 and filled == len(following) == 2 and is_word(following[0]):
        # R's write.table gives a single column a header of one name.
        return (
            above_header or is_id_name(following[0]) or _has_hint(following, {*hints, *LABEL_NAMES})
        )
    if _filled(cells) < min(filled, max(filled - 1, 2)):
        # Just above the data, a row with half the names is a faulty header, not a title.
        is_data = _filled(following) == filled and not _is_wordy(following, numeric)
        return not (is_data and _filled(cells) > max(filled / 2, 1) and numeric)
    return above_header and _is_wordy(cells, numeric) and not _has_hint(cells, hints)


def _is_header(
    cells: list[str], width: int, numeric: list[int], hints: Collection[str], rest: list[Record]
) -> bool:
    if not numeric or _is_wordy(cells, numeric) or _has_hint(cells, hints):
        return True
    if cells[-1].casefold() in LABEL_NAMES and all(cells[-1] != row.cells[-1] for row in rest):
        return True
    if not cells[0] and all(row.cells[0] for row in rest) and len(rest) > 1:
        return True
    if _is_axis(cells, numeric, rest):
        return True
    numbers = [cell for cell in cells if re.fullmatch(r"\d+", cell)]  # As pandas names columns.
    return len(numbers) >= max(width - 2, 3) and numbers == list(map(str, range(len(numbers))))


def _is_axis(cells: list[str], numeric: list[int], rest: list[Record]) -> bool:
    """Tell whether a row of numbers names the columns, as wavelengths do."""
    rows = [cells, *(record.cells for record in rest)]
    picked = pd.DataFrame(
        [[row[j] for j in numeric] for row in rows if len(row) == len(cells) > numeric[-1]]
    )
    if len(picked) < 2 or len(numeric) < 4:
        return False
    values = Notation(certain=False).parse(
        pd.Series(picked.to_numpy().ravel()).str.replace(",", ".")
    )[0]
    top, *below = values.reshape(picked.shape)
    steps = np.diff(top[np.isfinite(top)])
    ordered = len(steps) >= 3 and ((steps > 0).all() or (steps < 0).all())
    regular = ordered and (len(steps) >= 9 or np.allclose(steps, steps[0]))
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    return bool(regular and np.mean((top < 2 * low - high) | (top > 2 * high - low)) > 0.5)
