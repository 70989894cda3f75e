"""A file to which finished work is added as it arrives, so that a killed run can resume.

It has one JSON object a line: a header, then the records. A line that a kill cut short is ignored.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import portalocker

from rpdask._files import PathLike

_SECONDS_BETWEEN_SYNCS = 5
_MAX_HEADER_BYTES = 2**20

Record = dict[str, Any]


class JournalFormat(NamedTuple):
    """What a journal holds. Files of this version and of all earlier ones open."""

    kind: str
    version: int


class Journal:
    """A journal that is open for adding, and locked against any other run."""

    def __init__(self, path: Path, file: BinaryIO, header: Record) -> None:
        self.path = path
        self.header = header
        self._file = file
        self._synced_at = 0.0

    def records(self) -> Iterator[Record]:
        """Yield the records, oldest first. Add none before the last has been read."""
        self._file.seek(0)
        with open(self._file.fileno(), "rb", closefd=False) as buffered:
            buffered.readline()
            yield from filter(None, map(_parse, buffered))

    def add(self, record: Record) -> None:
        """Add a record. It outlives this process at once, and the machine within seconds."""
        line = json.dumps(record).encode() + b"\n"
        try:
            if self._ends_in_a_cut_line():
                line = b"\n" + line
            while line:  # A disk that is nearly full takes only a part.
                line = line[self._file.write(line) :]
            if time.monotonic() > self._synced_at + _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced_at = time.monotonic()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None

    def _ends_in_a_cut_line(self) -> bool:
        size = self._file.seek(0, os.SEEK_END)
        self._file.seek(max(size - 1, 0))
        return self._file.read(1) not in (b"", b"\n")


@contextmanager
def open_journal(path: PathLike, form: JournalFormat, **about: Any) -> Iterator[Journal]:
    """Open and lock a journal. If it is new, its header also holds `about`.

    The file stays open, so records never reach another file that later takes its name.
    """
    with open(path, "a+b", buffering=0) as file, _locked(file, path, form.kind):
        if file.seek(0, os.SEEK_END) > 0:
            yield Journal(Path(path), file, _read_header(file, path, form))
            return
        header = {"format": f"rpdask {form.kind}", "version": form.version, **about}
        journal = Journal(Path(path), file, header)
        try:
            journal.add(header)
        except OSError:
            file.truncate(0)  # Half a header would make the file unrecognisable.
            raise
        yield journal


def read_journal(path: PathLike, form: JournalFormat) -> Iterator[Record]:
    """Yield the records, oldest first, of a journal that a run may still be adding to."""
    with open(path, "rb") as file:
        _read_header(file, path, form)
        yield from filter(None, map(_parse, file))


@contextmanager
def _locked(file: BinaryIO, path: PathLike, kind: str) -> Iterator[None]:
    try:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        raise RuntimeError(
            f"The {kind} {path} is in use by another run. Wait for that to end, or choose "
            "another name."
        ) from None
    except portalocker.LockException:
        # Some cluster file systems have no locks. Each record names the work that produced it,
        # so two runs there can only repeat work, never mix it.
        yield
        return
    try:
        yield
    finally:
        portalocker.unlock(file)  # Closing is not enough while a forked child has the file too.


def _read_header(file: BinaryIO, path: PathLike, form: JournalFormat) -> Record:
    file.seek(0)
    header = _parse(file.readline(_MAX_HEADER_BYTES)) or {}
    version = header.get("version")
    if header.get("format") != f"rpdask {form.kind}" or not isinstance(version, int):
        raise ValueError(f"{path} exists, and is not an rpdask {form.kind}. Choose another name.")
    if version > form.version:
        raise ValueError(f"{path} is from a newer rpdask. Upgrade this one.")
    return header


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
