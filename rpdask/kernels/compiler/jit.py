"""How every kernel is compiled."""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NoReturn

import numba
from numba.core import event

from rpdask.kernels.compiler import processor
from rpdask.kernels.compiler.cache import Store
from rpdask.kernels.compiler.pipelines import KernelPipeline, SubroutinePipeline

Function = Callable[..., Any]

njit: Function = numba.njit  # Its own hints lack the options below.
# Callers own all memory. Without Numba's runtime (_nrt), a slice costs no reference count.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_SOURCE_DIGEST = zlib.crc32(b"".join(source.read_bytes() for source in _SOURCES))


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls, and cache it on disk."""
    return _compile_and_cache(function, pipeline_class=KernelPipeline)


def vectorized_kernel(function: Function) -> Function:
    """Make a kernel whose long loops over single numbers are left for LLVM to vectorise."""
    return _compile_and_cache(function)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "forceinline": True}
    return njit(**_FLAGS, **options, pipeline_class=SubroutinePipeline)(function)


def _compile_and_cache(function: Function, **options: Any) -> Function:
    compiled = njit(**_FLAGS, **options)(function)
    if compiled is function:
        return _refuse_to_interpret
    with suppress(RuntimeError):  # Nowhere is writable, so each process compiles for itself.
        compiled.enable_caching()
        # Numba's key covers neither an edit to a callee in another file, nor our constants.
        digest = zlib.crc32(repr(processor.TUNING).encode(), _SOURCE_DIGEST)
        name = f"{function.__module__}.{function.__name__}-{digest:08x}"
        compiled._cache._cache_file = Store(compiled.stats.cache_path, name)
    return compiled


def _refuse_to_interpret(*arguments: object) -> NoReturn:
    raise ValueError(
        "NUMBA_DISABLE_JIT is set, and rpdask's kernels run only when Numba compiles them. "
        "Unset that variable, and start Python again."
    )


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
