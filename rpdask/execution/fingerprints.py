"""Identify settings and data, so that stored work is reused only where it still holds."""

import hashlib
import re
from typing import Any

import numpy as np
from scipy import sparse


def describe(setting: Any) -> str:
    """Write a setting so that it reads the same in another process, and otherwise if it differs."""
    if hasattr(setting, "get_params"):
        return type(setting).__name__  # Its own settings are listed beside it.
    if isinstance(setting, list | tuple | range | np.ndarray):
        return f"[{', '.join(map(describe, setting))}]"
    if hasattr(setting, "__qualname__"):
        return str(setting.__qualname__)
    return re.sub(r" at 0x\w+", "", str(setting))


def digest(*arrays: Any) -> str:
    """Fingerprint numbers by their values, whatever their type and order in memory."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(repr(tuple(map(int, array.shape))).encode())
        parts = [array]
        if sparse.issparse(array):
            canonical = array.tocsr(copy=True)
            canonical.sum_duplicates()
            parts = [canonical.indptr, canonical.indices, canonical.data]
        for part in parts:
            for rows in np.array_split(part, part.size // 2**22 + 1):
                state.update(np.ascontiguousarray(rows, "<f8").data)
    return state.hexdigest()
