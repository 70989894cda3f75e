"""Text files with one row a line."""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, count, islice
from typing import TextIO

import numpy as np
import pandas as pd

from rpdask.messages import counted
from rpdask.tables import layout, names
from rpdask.tables.cells import MISSING, Notation, find_notation
from rpdask.tables.sheet import MAX_COLUMNS, Sheet
from rpdask.tables.table import Format

_LONGEST_LINE = 50 * MAX_COLUMNS
# The first chunk decides the columns' roles, so it is large. Later ones are quicker in cache.
_FIRST_CHARACTERS, _LATER_CHARACTERS = 2**24, 2**21
_CHARACTERS_PER_COLUMN = 4000  # Fewer would not repay what pandas spends on a column.
_QUOTED = re.compile(r'"[^"\n]*"')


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
        # GEO ends its tables with a marker.
        self._blank = re.compile(rf'(?:!\w+_table_end)?[\s"{re.escape(self.separator)}]*')
        self.n_rows = size // max(map(len, head))
        self.notes = [
            *[f"{counted(found.n_titles, 'title row')} skipped"] * (found.n_titles > 0),
            *["no header"] * (found.names is None),
            *[f"separated by {layout.SEPARATORS.get(self.separator, repr(self.separator))}"]
            * (self.separator != ","),
            *["decimal commas"] * (self.notation.decimal == ","),
        ]

    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        least, size = min(_CHARACTERS_PER_COLUMN * len(self.names), 2**28), _FIRST_CHARACTERS
        self._n_lines, self._n_empty = self._skipped + self._layout.lines_before, 0
        with self._open() as file:
            deque(islice(_lines(file), self._n_lines), maxlen=0)
            while text := _checked(file.read(max(size, least))) + next(_lines(file), ""):
                chunk = self._parse_if_plain(text, as_text)
                if chunk is None and (rows := dict(self._rows(text, file))):
                    chunk = self._parse("".join(rows.values()).encode(), list(rows), as_text)
                if chunk is not None:
                    size = _LATER_CHARACTERS
                    yield chunk

    def _parse_if_plain(self, text: str, as_text: Collection[int]) -> pd.DataFrame | None:
        """Parse lines all at once, unless any of them may need a closer look."""
        if self.separator == " ":
            return None
        text = text.removesuffix("\n")
        bare = _QUOTED.sub("q", text) if '"' in text else text
        data = text.encode()
        codes = np.frombuffer(data if bare is text else bare.encode(), np.uint8)
        n_rows = int(np.count_nonzero(codes == ord("\n"))) + 1
        # With the right total, a short row implies a long one, which pandas does refuse.
        n_cells = np.count_nonzero(codes == ord(self.separator)) + n_rows
        if n_cells != n_rows * len(self.names) or '"' in bare:
            return None
        if re.search(rf"\n{self._blank.pattern}\n", f"\n{text}\n"):
            return None
        try:
            chunk = self._parse(data, range(self._n_lines + 1, self._n_lines + 1 + n_rows), as_text)
        except ValueError:
            return None
        self._n_lines, self.n_empty_rows = self._n_lines + n_rows, self._n_empty
        return chunk

    def _rows(self, text: str, file: TextIO) -> Iterator[tuple[int, str]]:
        """Yield each data row's line number and text, with just as many cells as columns."""
        separator, width, own = self.separator, len(self.names), _lines(io.StringIO(text))
        for line in self._counting(own):
            if self._blank.fullmatch(line):
                self._n_empty += separator in line.strip("\n ")
                continue
            number, self.n_empty_rows = self._n_lines, self._n_empty
            bare = _QUOTED.sub("q", line) if '"' in line else line
            n_cells = len(bare.split()) if separator == " " else bare.count(separator) + 1
            if n_cells != width or '"' in bare:
                line = self._rewrite(
                    number, chain([line], self._counting(chain(own, _lines(file))))
                )
            yield number, line

    def _counting(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._n_lines += 1
            yield line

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

    def _parse(self, data: bytes, rows: Sequence[int], as_text: Collection[int]) -> pd.DataFrame:
        # Text passes through pandas as numbers, since it would lose an ID such as NA.
        codes: dict[str, int] = defaultdict(count().__next__)
        chunk = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            decimal=self.notation.decimal,
            converters=dict.fromkeys(as_text, codes.__getitem__),
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
        if chunk.shape != (len(rows), len(self.names)):
            raise ValueError(
                f"a stray quote between lines {min(rows)} and {max(rows)} joins cells."
            )
        texts = np.array(list(codes), object)
        for j in set(as_text):
            chunk.isetitem(j, pd.Series(texts[chunk[j].to_numpy()], dtype=object))
        chunk.index = pd.Index(rows)
        return chunk


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters.")
        yield _checked(line)


def _checked(text: str) -> str:
    if "\0" in text:
        raise ValueError("it is not a text table. If it is UTF-16, give --encoding utf-16-le.")
    return text


def _head(lines: Iterator[str]) -> list[str]:
    head, size, n_long = [], 0, 0
    for line in islice(lines, 300):
        head.append(line)
        size, n_long = size + len(line), n_long + (len(line) > 1000)
        if size > 2**20 and n_long >= 6:
            break
    return head
