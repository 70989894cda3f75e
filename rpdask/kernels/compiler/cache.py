"""Where compiled kernels are kept.

Numba's own store numbers its files through an index, so workers that compile at the same time can
swap each other's code, and a full disk or a damaged file fails the call. Here each version of a
kernel has a file named after it, and any trouble only means compiling again.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.serialize import dumps


class Store:
    """One kernel's versions. A key holds the types of the arguments, and the processor."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def load(self, key: Any) -> Any:
        """Give what was saved, or None."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._path(key).read_bytes())
        return None

    def save(self, key: Any, compiled: Any) -> None:
        """Write the file whole, or not at all."""
        draft = self._folder / f"{uuid4().hex}.draft"
        with suppress(OSError):
            try:
                draft.write_bytes(dumps(compiled))
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        version = repr((key, numba.__version__, sys.implementation.cache_tag))
        return (
            self._folder / f"{self._name}-{hashlib.sha256(version.encode()).hexdigest()[:24]}.nbc"
        )
