"""How every kernel is compiled."""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from rpdask.kernels.compiler.cache import Store

njit: Callable[..., Any] = numba.njit  # Its own hints lack the options below.
# Callers own all memory. Without Numba's runtime (_nrt), a slice costs no reference count.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_SOURCE_DIGEST = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile, on first use, a function that Python calls, and cache it on disk."""
    compiled = njit(**_FLAGS)(function)
    with suppress(RuntimeError):  # Nowhere is writable, so each process compiles for itself.
        compiled.enable_caching()
        # The digest covers an edit to a callee in another file, which Numba's key does not.
        name = f"{function.__module__}.{function.__name__}-{_SOURCE_DIGEST:08x}"
        compiled._cache._cache_file = Store(compiled.stats.cache_path, name)
    return compiled


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function)


class _Announcer(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _: Any) -> None:
        while self._pending:
            self._pending.pop()()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compile(announce: Callable[[], None]) -> AbstractContextManager[Any]:
    """Call `announce` once if, inside the block, a kernel is not found in the cache."""
    return event.install_listener("numba:compile", _Announcer(announce))
