"""Keep a forked child from waiting on threads that only its parent has."""

import sys
from threading import Lock

import dask
import dask.threaded

from rpdask.execution import blas


def reset_after_fork() -> None:
    """Drop the parent's thread pools and its client, so that the child starts its own threads."""
    blas.forget_other_threads()
    # Dask caches its pools, and has no public way to drop them.
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()
    dask.threaded.pools_lock = Lock()
    if _has_client():
        dask.config.set(scheduler="threads")


def _has_client() -> bool:
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return False
    try:
        distributed.default_client()
    except ValueError:
        return False
    return True
