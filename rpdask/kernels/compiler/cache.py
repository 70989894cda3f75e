"""Where compiled kernels are kept.

Numba's own store numbers its files through an index, so workers that compile at the same time can
swap each other's code, and a full disk or a damaged file fails the call. Here each version of a
kernel has a file named after it, which starts with a checksum. Any trouble only means compiling
again.
"""

import hashlib
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba

# Another installed version may share the folder, so a file goes only when nothing uses it.
MAX_UNUSED_DAYS = 60
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Store:
    """One kernel's versions. A key holds the types of the arguments, and the processor."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder = Path(folder)
        self._name = name

    def load(self, key: object) -> Any:
        """Return what was saved, or None if it is absent or damaged."""
        path = self._path(key)
        try:
            contents = path.read_bytes()
        except OSError:
            return None
        checksum, pickled = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(pickled).digest():
            return None
        with suppress(OSError):
            os.utime(path)  # Many file systems do not record reads.
        return pickle.loads(pickled)

    def save(self, key: object, compiled: Any) -> None:
        """Write the file whole, or not at all."""
        self._remove_unused_files()
        pickled = pickle.dumps(compiled)
        draft = self._folder / f"{self._name}-{uuid4().hex}.draft"
        with suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)

    def _remove_unused_files(self) -> None:
        cutoff = time.time() - MAX_UNUSED_DAYS * 24 * 3600
        for path in self._folder.glob("rpdask.kernels.*"):
            with suppress(OSError):
                status = path.stat()
                if max(status.st_atime, status.st_mtime) < cutoff:
                    path.unlink()

    def _path(self, key: object) -> Path:
        version = repr((key, numba.__version__, sys.implementation.cache_tag))
        digest = hashlib.sha256(version.encode()).hexdigest()[:24]
        return self._folder / f"{self._name}-{digest}.nbc"
