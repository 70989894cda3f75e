"""Text files with one row a line."""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count, islice
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rpdask.messages import OptionError, counted
from rpdask.tables.cells import MISSING, is_word
from rpdask.tables.formats import layout, records
from rpdask.tables.formats.text import TextFile, check_text, read_lines
from rpdask.tables.grid import Grid
from rpdask.tables.table import Format

# The first chunk decides the roles of the columns.
_FIRST_CHARACTERS = 2**21
_LATER_CHARACTERS = 2**22
_MAX_COLUMNS_FOR_ARROW = 1000
_CHARACTERS_PER_COLUMN = 4000  # Fewer would not repay what pandas spends on a column.


class Delimited(Grid):
    """The shape of each row is checked here, since pandas pads a short one in silence."""

    row_noun = "line"

    def __init__(self, file: TextFile, given: Format, hints: Collection[str]) -> None:
        super().__init__(given)
        self._file = file
        n_skipped = given.skip_rows or 0
        with file.open() as opened:
            head = _head(islice(read_lines(opened), n_skipped, None))
        self.separator = given.separator or records.find_separator(head)
        top = records.read_records(head, self.separator, n_skipped)
        data = layout.lay_out(self, top, hints, file.tail.replace(self.separator, "\t"))
        if self.separator != ",":
            spelled = records.SEPARATORS.get(self.separator, repr(self.separator))
            self.notes.append(f"separated by {spelled}")
        layout.choose_notation(self, [record.cells for record in data], self.separator)
        # GEO ends its tables with a marker. A comment starts with #, and is a single cell.
        between = re.escape(self.separator)
        comment = rf"|#[^\d{between}][^{between}]*" if len(self.names) > 1 else ""
        self._blank = re.compile(rf'(?:"?!\w+_table_end{comment})?[\s"{between}]*')
        self.n_rows = file.size // max(map(len, head))

    def chunks(self, as_written: Collection[int]) -> Iterator[pd.DataFrame]:
        least = min(_CHARACTERS_PER_COLUMN * len(self.names), 2**28)
        size = _FIRST_CHARACTERS
        self._n_lines = self.n_lines_above
        self._numeric: set[int] = set()  # The columns that have held only numbers.
        with self._file.open() as file:
            deque(islice(read_lines(file), self._n_lines), maxlen=0)
            while text := check_text(file.read(max(size, least))) + next(read_lines(file), ""):
                chunk = self._parse_if_plain(text, as_written)
                if chunk is None and (rows := dict(self._rows(text, file))):
                    chunk = self._parse("".join(rows.values()).encode(), list(rows), as_written)
                if chunk is not None:
                    size = _LATER_CHARACTERS
                    if len(self.names) <= _MAX_COLUMNS_FOR_ARROW:
                        self._numeric = {j for j, x in enumerate(chunk.dtypes) if x.kind in "iuf"}
                    yield chunk

    def _parse_if_plain(self, text: str, as_written: Collection[int]) -> pd.DataFrame | None:
        """Parse lines all at once, unless any of them may need a closer look."""
        if self.separator == " " or not self.separator.isascii():
            return None
        data = text.encode()
        bare = records.QUOTED.sub("q", text) if '"' in text else text
        lines = bare.removesuffix("\n").split("\n")
        if '"' in bare or any(map(self._blank.fullmatch, lines)):
            return None
        if bare is not text and any(map(self._blank.fullmatch, text.splitlines())):
            return None
        rows = range(self._n_lines + 1, self._n_lines + 1 + len(lines))
        chunk = self._parse_with_arrow(data, rows, as_written)
        if chunk is None:
            # With the right total, a short row implies a long one, which pandas does refuse.
            if bare.count(self.separator) != len(lines) * (len(self.names) - 1):
                return None
            try:
                chunk = self._parse(data, rows, as_written)
            except ValueError:
                return None
        self._n_lines += len(lines)
        return chunk

    def _parse_with_arrow(
        self, data: bytes, rows: range, as_written: Collection[int]
    ) -> pd.DataFrame | None:
        """Parse a tall file's later chunks twice as fast, if the columns keep their types."""
        numeric = self._numeric.difference(as_written)
        starts = (b"\n ", f"{self.separator} ".encode())  # pandas drops a cell's leading spaces.
        padded = b" " in data and (data.startswith(b" ") or any(x in data for x in starts))
        if not numeric or padded:
            return None
        types = {
            str(j): pa.float64() if j in numeric else pa.string() for j in range(len(self.names))
        }
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=list(types)),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=MISSING, decimal_point=self.notation.decimal
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(rows):
            return None
        chunk = table.to_pandas(use_threads=False).rename(columns=int)
        return chunk.set_axis(pd.Index(rows))

    def _rows(self, text: str, file: TextIO) -> Iterator[tuple[int, str]]:
        """Yield each data row's line number and text, with just as many cells as columns."""
        own = read_lines(io.StringIO(text))
        for line in self._counting(own):
            number = self._n_lines
            if self._blank.fullmatch(line):
                self.empty_rows.add(number)
            elif '"' in line or records.count_cells(line, self.separator) != len(self.names):
                following = self._counting(chain(own, read_lines(file)))
                yield number, self._rewrite(number, line, following)
            else:
                yield number, line

    def _counting(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._n_lines += 1
            yield line

    def _rewrite(self, number: int, line: str, following: Iterator[str]) -> str:
        """Read a row that has quotes or trailing separators, and write it plainly."""
        width = len(self.names)
        try:
            cells = records.split_row(line, following, self.separator, width)
        except records.StrayQuoteError:
            raise ValueError(
                f"line {number} opens a quote that it never closes. Close it, or delete it."
            ) from None
        if len(cells) < width:
            raise OptionError(
                "line {number} has {cells} of {width}: it ends before column {column} ({name!r}). "
                "Complete or delete it; if the table starts further down, give {skip_rows}.",
                number=number,
                cells=counted(len(cells), "cell"),
                width=width,
                column=len(cells) + 1,
                name=self.names[len(cells)],
            )
        if any(map(str.strip, cells[width:])):
            raise ValueError(
                f"line {number} has {len(cells)} cells, and goes on past the last column, {width} "
                f"({self.names[-1]!r}). Clear the stray cell, or quote one that holds a separator."
            )
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, quoting=csv.QUOTE_ALL).writerow(cells[:width])
        return text.getvalue()

    def _parse(self, data: bytes, rows: Sequence[int], as_written: Collection[int]) -> pd.DataFrame:
        # Text passes through pandas as numbers, since it would lose an ID such as NA.
        codes: dict[str, int] = defaultdict(count().__next__)
        missing_words = filter(is_word, self.given.missing)  # A number could be one of the codes.
        chunk = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if self.separator == " " else self.separator,
            header=None,
            decimal=self.notation.decimal,
            converters=dict.fromkeys(as_written, codes.__getitem__),
            na_values=[*MISSING, *missing_words],
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
        if chunk.shape != (len(rows), len(self.names)):
            raise ValueError(
                f"lines {min(rows)} to {max(rows)} do not each split into {len(self.names)} cells."
            )
        texts = np.array(list(codes), object)
        for j in set(as_written):
            chunk.isetitem(j, pd.Series(texts[chunk[j].to_numpy()], dtype=object))
        chunk.index = pd.Index(rows)
        # pandas holds each column apart until a copy joins them, and wide tables then slice slowly.
        return chunk.copy() if len(self.names) > _MAX_COLUMNS_FOR_ARROW else chunk


def _head(lines: Iterator[str]) -> list[str]:
    """Take enough lines to lay the table out: fewer if they are long, and more after comments."""
    head: list[str] = []
    size = n_long = n_rows = 0
    for line in islice(lines, 100 * layout.N_HEAD_ROWS):
        head.append(line)
        if line.strip() and not line.startswith(("!", "#")):
            size += len(line)
            n_long += len(line) > 1000
            n_rows += 1
        enough = n_rows >= layout.N_HEAD_ROWS or (size > 2**20 and n_long >= 8)
        if enough and n_rows > len(head) / 2:
            break
    return head
