"""Keep BLAS and OpenMP to one thread for each task."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

# The limit is the whole process's, so the first task in sets it and the last one out lifts it.
_lock = Lock()
_limit = ExitStack()
_n_inside = 0


@cache
def _libraries(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


def forget_other_threads() -> None:
    """Start afresh in a forked child, where a thread that held the lock no longer exists."""
    global _lock
    _lock = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS while any thread is inside."""
    global _n_inside
    with _lock:
        if _n_inside == 0:
            _limit.enter_context(_libraries("blas").limit(limits=1))
        _n_inside += 1
    try:
        with _libraries("openmp").limit(limits=1):  # This limit is each thread's own.
            yield
    finally:
        with _lock:
            _n_inside -= 1
            if _n_inside == 0:
                _limit.close()
