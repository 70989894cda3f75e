"""Open a file of text, gzipped or not."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from bs4 import UnicodeDammit

from rpdask.messages import Option, OptionError
from rpdask.tables.formats.records import LONGEST_LINE

_BYTES_TO_TELL_ENCODING = 2**26
_TAIL_CHARACTERS = 2**16


class TextFile:
    """A file that can be opened more than once."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with self._opener(path, "rb") as file:
            start = file.read(_BYTES_TO_TELL_ENCODING)
            n_stored = getattr(file, "fileobj", file).tell() or 1
        self.size = len(start) * path.stat().st_size // n_stored
        if len(start) == _BYTES_TO_TELL_ENCODING:
            start = start.rstrip(bytes(range(128, 256)))  # Half a character would mislead.
        self._encoding = encoding or (
            UnicodeDammit(start, user_encodings=["utf-8", "cp1252"]).original_encoding
        )
        # Some programs announce themselves in their last rows, which are plain ASCII.
        self.tail = start[-_TAIL_CHARACTERS:].decode("latin-1").partition("\n")[2]

    def open(self) -> TextIO:
        """Open the file at its first character."""
        file = self._opener(self._path, "rt", encoding=self._encoding or "utf-8")
        if file.read(1) != "\N{BYTE ORDER MARK}":
            file.seek(0)
        return file


def read_lines(file: TextIO) -> Iterator[str]:
    """Yield lines, and refuse one that has no end in sight."""
    while line := file.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {LONGEST_LINE:,} characters.")
        yield check_text(line)


def check_text(text: str) -> str:
    """Refuse what was decoded from a binary file."""
    if "\0" in text:
        raise OptionError(
            "it is not a text table. If it is UTF-16, give {option}.",
            option=Option("encoding", "utf-16-le"),
        )
    return text
