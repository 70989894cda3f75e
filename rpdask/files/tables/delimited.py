"""Text files with one row a line."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from typing import TextIO

import pandas as pd

from rpdask.files.tables import layout, names
from rpdask.files.tables.cells import MISSING, Notation, find_notation
from rpdask.files.tables.sheet import MOST_COLUMNS, Sheet
from rpdask.files.tables.table import Format, counted

_LONGEST_LINE = 50 * MOST_COLUMNS
_CHUNK_CHARACTERS = 2**24
_QUOTED = re.compile(r'"[^"]*"')


class Delimited(Sheet):
    """The shape of each row is checked here, since pandas pads a short one in silence."""

    row_noun = "line"

    def __init__(
        self, open_text: Callable[[], TextIO], size: int, given: Format, hints: Collection[str]
    ) -> None:
        self._open, self._skipped = open_text, given.skip_rows or 0
        with open_text() as file:
            head = _head(islice(_lines(file), self._skipped, None))
        self.separator = given.separator or layout.find_separator(head)
        records = layout.read_records(head, self.separator)
        if not records:
            raise ValueError("it has no rows.")
        self._layout = found = layout.find_layout(records, given, hints)
        self.names = names.numbered(found.width)
        if found.names is not None:
            self.names[1:] = (a or b for a, b in zip(found.names[1:], self.names[1:], strict=True))
            self.names = names.keep_apart([found.names[0], *self.names[1:]])
        self.notation = (
            Notation(given.decimal)
            if given.decimal
            else find_notation(found.sample, self.separator)
        )
        self.n_rows = size // max(map(len, head))
        self.notes = [
            *[f"{counted(found.n_titles, 'title row')} skipped"] * (found.n_titles > 0),
            *["no header"] * (found.names is None),
            *[f"separated by {layout.SEPARATORS.get(self.separator, repr(self.separator))}"]
            * (self.separator != ","),
            *["decimal commas"] * (self.notation.decimal == ","),
        ]

    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        most = max(_CHUNK_CHARACTERS, min(4000 * len(self.names), 2**28))
        rows: dict[int, str] = {}
        size = 0
        for number, row in self._rows():
            rows[number] = row
            size += len(row)
            if size > most:
                yield self._parse(rows, as_text)
                rows, size = {}, 0
        if rows:
            yield self._parse(rows, as_text)

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Yield each data row's line number and text, with just as many cells as columns."""
        separator, width = self.separator, len(self.names)
        # GEO ends its tables with a marker.
        blank, n_empty = re.compile(rf'(!\w+_table_end)?[\s"{re.escape(separator)}]*'), 0
        with self._open() as file:
            lines = islice(
                enumerate(_lines(file), 1), self._skipped + self._layout.lines_before, None
            )
            for number, line in lines:
                if blank.fullmatch(line):
                    n_empty += separator in line.strip("\n ")
                    continue
                self.n_empty_rows = n_empty
                bare = _QUOTED.sub("q", line) if '"' in line else line
                n_cells = len(bare.split()) if separator == " " else bare.count(separator) + 1
                if n_cells != width or '"' in bare:
                    line = self._rewrite(number, chain([line], (more for _, more in lines)))
                yield number, line

    def _rewrite(self, number: int, lines: Iterator[str]) -> str:
        """Read a row that has trailing separators, or quotes that span lines."""
        width = len(self.names)
        try:
            cells = next(layout.split_lines(lines, self.separator))
        except csv.Error:
            raise ValueError(f"line {number} opens a quote that is never closed.") from None
        if len(cells) < width:
            raise ValueError(
                f"line {number} has {counted(len(cells), 'cell')} of {width}: it ends before "
                f"column {len(cells) + 1} ({self.names[len(cells)]!r}). Complete or delete it"
                + "; if the table starts further down, give --skip-rows" * (number < 100)
                + "."
            )
        if any(map(str.strip, cells[width:])):
            raise ValueError(
                f"line {number} has {len(cells)} cells, and goes on past the last column, {width} "
                f"({self.names[-1]!r}). Clear the stray cell, or quote one that holds a separator."
            )
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, quoting=csv.QUOTE_ALL).writerow(cells[:width])
        return text.getvalue()

    def _parse(self, rows: dict[int, str], as_text: Collection[int]) -> pd.DataFrame:
        chunk = pd.read_csv(
            io.BytesIO("".join(rows.values()).encode()),
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            decimal=self.notation.decimal,
            converters=dict.fromkeys(as_text, "_{}".format),  # Else an ID such as NA would be lost.
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
        if chunk.shape != (len(rows), len(self.names)):
            raise ValueError(
                f"a stray quote between lines {min(rows)} and {max(rows)} joins cells."
            )
        for j in set(as_text):
            chunk.isetitem(j, chunk[j].str[1:])
        chunk.index = pd.Index(list(rows))
        return chunk


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters.")
        if "\0" in line:
            raise ValueError("it is not a text table. If it is UTF-16, give --encoding utf-16-le.")
        yield line


def _head(lines: Iterator[str]) -> list[str]:
    head, size, n_long = [], 0, 0
    for line in islice(lines, 300):
        head.append(line)
        size, n_long = size + len(line), n_long + (len(line) > 1000)
        if size > 2**20 and n_long >= 6:
            break
    return head
