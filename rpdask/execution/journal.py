"""A file to which finished work is added as it arrives, so that a killed run can resume.

It has one JSON object a line: a header, then the records. A line that a kill cut short is ignored.
"""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
_SECONDS_BETWEEN_SYNCS = 5

Record = dict[str, Any]


class Journal:
    """The records of one `kind` of work."""

    def __init__(self, path: str | os.PathLike[str], kind: str) -> None:
        self.path, self._kind, self._synced = Path(path), kind, 0.0
        self.header: Record | None = None
        if self.path.exists() and self.path.stat().st_size:
            with self.path.open("rb") as file:
                self.header = _parse(file.readline(2**20))
            if self.header is None or self.header.get("format") != f"rpdask {kind}":
                raise ValueError(
                    f"{path} exists, and is not an rpdask {kind}. Choose another name."
                )
            if self.header.get("version") != FORMAT_VERSION:
                raise ValueError(f"{path} is from a newer rpdask. Upgrade this one.")

    def begin(self, identity: Record) -> None:
        """Start the file, or refuse one that was started with another identity."""
        if self.header is None:
            self.header = {"format": f"rpdask {self._kind}", "version": FORMAT_VERSION, **identity}
            self.add(self.header)
        stated = json.loads(json.dumps(identity))
        if changed := [name for name in stated if self.header.get(name) != stated[name]]:
            raise ValueError(
                f"The {self._kind} {self.path} is from a run that differed in: "
                f"{', '.join(changed)}. Restore that, or delete the file to start afresh."
            )

    def records(self) -> Iterator[Record]:
        """Yield the records, oldest first."""
        with self.path.open("rb") as file:
            file.readline()
            yield from filter(None, map(_parse, file))

    def add(self, record: Record) -> None:
        """Add a record. It outlives this process at once, and the machine within seconds."""
        with self.path.open("a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * torn + json.dumps(record).encode() + b"\n")
            if time.monotonic() > self._synced + _SECONDS_BETWEEN_SYNCS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
