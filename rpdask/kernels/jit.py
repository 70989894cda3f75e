"""How every kernel is compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

# Callers own all memory. Without Numba's runtime (_nrt), a slice costs no reference count.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_DIGEST = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, on first use, a function that Python calls, and cache it on disk."""
    # Numba's cache misses an edit to a callee in another file, but it is keyed by this name.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    compiled = njit(**_FLAGS)(function)
    with suppress(RuntimeError):  # Nowhere is writable, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function)
