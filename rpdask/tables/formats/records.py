"""Split lines of text into cells, and find the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from rpdask.tables.cells import is_number
from rpdask.tables.grid import MAX_COLUMNS, Record

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
LONGEST_LINE = 50 * MAX_COLUMNS
QUOTED = re.compile(r'"[^"\n]*"')
_CELLS_TO_JUDGE = 60

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class StrayQuoteError(ValueError):
    """A quote opens a cell, and would take in other rows or the rest of the file."""


def count_cells(line: str, separator: str) -> int:
    """Count a line's cells. A quote that the line does not close is taken for text."""
    bare = QUOTED.sub("q", line) if '"' in line else line
    return len(bare.split()) if separator == " " else bare.count(separator) + 1


def split_row(line: str, following: Iterator[str], separator: str, width: int) -> list[str]:
    """Split the row that starts with `line`, taking more lines while a quote is open.

    A quoted cell may span lines, but not lines that are whole rows of `width` cells themselves.
    """

    def lines() -> Iterator[str]:
        yield line
        is_whole = max(line.count(separator) + 1, count_cells(line, separator)) >= width
        for more in following:
            if is_whole and count_cells(more, separator) >= width:
                break
            yield more
        raise StrayQuoteError

    spaced = (x.strip().replace("\t", " ") + "\n" for x in lines()) if separator == " " else lines()
    return next(csv.reader(spaced, delimiter=separator, skipinitialspace=True))


def read_records(lines: list[str], separator: str, n_skipped: int = 0) -> list[Record]:
    """Split a file's first lines into the rows that are not blank, with their cells trimmed."""
    width = max((count_cells(line, separator) for line in lines), default=1)
    records = []
    start = 0
    while start < len(lines):
        numbered = enumerate(islice(lines, start + 1, None), start + 1)
        try:
            cells = split_row(lines[start], (line for _, line in numbered), separator, width)
            end = next(numbered, (len(lines), ""))[0]
        except StrayQuoteError:  # It does no harm in a title, and is reported in the data.
            cells = lines[start].split(separator)
            end = start + 1
        cells = list(map(str.strip, cells))
        if any(cells):
            records.append(Record(n_skipped + start + 1, cells, end - start))
        start = end
    return records


def find_separator(lines: list[str]) -> str:
    """Choose, of those that split rows evenly and cut no quotes, what frees most numbers."""
    scores: dict[str, tuple[bool, bool, float]] = {}
    filled = [line for line in lines if line.strip()]
    later = filled[len(filled) // 2 :][-20:]
    for separator in SEPARATORS:
        if not any(separator in line for line in later) or (separator == " " and "\t" in scores):
            continue
        # Only quotes can make a row depend on the lines before it.
        if any('"' in line for line in later):
            records = read_records(filled, separator)
            records = records[len(records) // 2 :][-20:]
        else:
            records = read_records(later, separator)
        rows = [record.cells[:_CELLS_TO_JUDGE] for record in records]
        if sum(len(row) > 1 for row in rows) > len(rows) / 2:
            n_cut = sum(any(cell.count('"') % 2 for cell in row) for row in rows)
            n_numbers = sum(is_number(cell) for row in rows for cell in row)
            n_alike = max(Counter(len(record.cells) for record in records).values())
            is_even = n_numbers > 0 and n_alike >= 0.8 * len(rows)
            scores[separator] = (n_cut <= len(rows) / 4, is_even, n_numbers / len(rows))
            # Between tabs, a cell may list numbers, as featureCounts does with a gene's exons.
            is_padding = any(row[0].endswith((",", ";", "|")) for row in rows)
            if separator == "\t" and all(scores[separator]) and not is_padding:
                return separator
    return max(scores, key=scores.__getitem__, default=",")
