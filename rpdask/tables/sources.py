"""Open a file as a sheet, by the ending of its name."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import arff
import pandas as pd
from bs4 import UnicodeDammit

from rpdask._files import PathLike
from rpdask.messages import examples
from rpdask.tables import names
from rpdask.tables.delimited import Delimited
from rpdask.tables.sheet import MAX_COLUMNS, Sheet, as_text, show
from rpdask.tables.table import Format

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BYTES_TO_TELL_ENCODING = 2**26
_CELLS_PER_CHUNK = 2**21


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path}: it is not a text table, or needs --encoding ({error})."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged, or is not gzipped: {error}.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def open_sheet(path: PathLike, given: Format, hints: Iterable[str] = ()) -> Sheet:
    """Open a table. `hints` are names that its header may hold."""
    path, expected = Path(path), {names.loose(hint) for hint in hints}
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder or a pipe, not a file.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    sheet: Sheet
    if suffix in _WORKBOOKS:
        sheet = _workbook(path, given, expected)
    elif suffix in (".parquet", ".pq"):
        sheet = _Parquet(path)
    else:
        text = _Text(path, given.encoding)
        sheet = (
            _Arff(text) if suffix == ".arff" else Delimited(text.open, text.size, given, expected)
        )
    if len(sheet.names) > MAX_COLUMNS:
        raise ValueError(f"it has {len(sheet.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    return sheet


class _Text:
    """A file of text, gzipped or not, that can be opened more than once."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with self._opener(path, "rb") as file:
            start = file.read(_BYTES_TO_TELL_ENCODING)
            self.size = (
                len(start) * path.stat().st_size // (getattr(file, "fileobj", file).tell() or 1)
            )
        if len(start) == _BYTES_TO_TELL_ENCODING:
            start = start.rstrip(bytes(range(128, 256)))  # Half a character would mislead.
        self._encoding = encoding or (
            UnicodeDammit(start, user_encodings=["utf-8", "cp1252"]).original_encoding
        )

    def open(self) -> TextIO:
        file = self._opener(self._path, "rt", encoding=self._encoding or "utf-8")
        if file.read(1) != "\N{BYTE ORDER MARK}":
            file.seek(0)
        return file


def _workbook(path: Path, given: Format, hints: Collection[str]) -> Sheet:
    """Read a worksheet as the CSV that it would be saved as, so that the same rules hold."""
    from python_calamine import CalamineError, CalamineWorkbook

    path.stat()
    try:
        book = CalamineWorkbook.from_path(path)
        tabs, read = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
        if given.sheet is None:
            tabs = [tab for tab in tabs if read(tab).height] if tabs[1:] else tabs
            if len(tabs) != 1:
                raise ValueError(
                    f"choose a worksheet with --sheet, or for labels --labels-sheet: "
                    f"{examples(book.sheet_names)}."
                )
        elif given.sheet not in tabs:
            raise ValueError(f"it has no worksheet {given.sheet!r}, only {examples(tabs)}.")
        tab = read(given.sheet or tabs[0])
    except CalamineError as error:
        raise ValueError(f"it is damaged, or is not a workbook ({error}).") from None
    buffer = io.StringIO("\n" * (tab.start or (0,))[0])
    buffer.seek(0, io.SEEK_END)
    csv.writer(buffer, lineterminator="\n").writerows(map(show, row) for row in tab.to_python())
    text = buffer.getvalue()
    sheet = Delimited(lambda: io.StringIO(text), len(text), replace(given, separator=","), hints)
    sheet.row_noun = "row"
    return sheet


class _Typed(Sheet):
    """A format whose columns have names and types of their own."""

    def _numbered(self, frames: Iterable[pd.DataFrame], text: Collection[int]) -> Iterator[Any]:
        start = 1
        for frame in frames:
            frame = frame.set_axis(range(frame.shape[1]), axis=1)
            frame.index = pd.RangeIndex(start, start + len(frame))
            for j in text:
                frame[j] = as_text(frame[j])
            start += len(frame)
            yield frame


class _Parquet(_Typed):
    def __init__(self, path: Path) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        self.names = names.keep_apart([name.strip() for name in self._file.schema_arrow.names])
        self.n_rows, self.notes = self._file.metadata.num_rows, []
        schema = self._file.schema_arrow
        self.index = (schema.pandas_metadata or {}).get("index_columns", ())
        self._nested = {
            field.name: "(a list or record)" for field in schema if field.type.num_fields
        }

    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        size = max(_CELLS_PER_CHUNK // len(self.names), 500)
        batches = self._file.iter_batches(size, use_threads=False)
        return self._numbered(
            (x.to_pandas(ignore_metadata=True).assign(**self._nested) for x in batches), as_text
        )


class _Arff(_Typed):
    def __init__(self, text: _Text) -> None:
        with text.open() as file:
            try:
                content = arff.load(map(_plainer_types, file))
            except (arff.ArffException, IndexError) as error:
                raise ValueError(f"it is not valid ARFF: {error}") from None
        kinds = dict(content["attributes"])
        self.nominal = {name: kind for name, kind in kinds.items() if isinstance(kind, list)}
        self._frame = pd.DataFrame(content["data"], columns=list(kinds))
        self.names, self.n_rows, self.notes = list(kinds), len(self._frame), []

    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        return self._numbered([self._frame] * (len(self._frame) > 0), as_text)


def _plainer_types(line: str) -> str:
    """Have integers read as reals, which keeps any fraction, and dates as text."""
    declared = re.match(r"(?i)(\s*@attribute\s.*?\s)(integer|date(?:\s+\S.*)?)\s*$", line)
    if declared is None or "{" in line:
        return line
    return declared[1] + ("real" if declared[2].lower() == "integer" else "string")
