"""Identify settings and data, so that stored work is reused only where it still holds."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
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


def fingerprint(*parts: object) -> str:
    """Digest any nest of arrays, settings and estimators, alike in every process."""
    return hashlib.sha256(repr(_canonical(parts)).encode()).hexdigest()[:32]


def _canonical(value: Any) -> object:
    """Reduce a value to containers and text whose `repr` holds all of it."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return digest(np.atleast_1d(value))
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_canonical(item) for item in value]
    if isinstance(value, Mapping):
        return sorted((repr(key), _canonical(item)) for key, item in value.items())
    if not isinstance(value, type):
        if hasattr(value, "get_params"):
            return type(value).__qualname__, _canonical(value.get_params(deep=False))
        if dataclasses.is_dataclass(value):
            return type(value).__qualname__, _canonical(vars(value))
    from dask.tokenize import tokenize

    return tokenize(value)  # Such as a function, whose name tells too little.
