"""What a worker runs to read its rows from an HDF5 file or a zarr store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from rpdask._typing import Matrix


def import_extra(name: str) -> ModuleType:
    """Import a package of the extra "cells", or say how to get it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"Reading this file needs the package {name} ({error}). Install rpdask's extra "
            '"cells" on every machine, or run: pip install anndata zarr'
        ) from None


def check_visible(path: Path) -> None:
    """Explain a file that the driver has, and a worker lacks."""
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is gone, or a worker cannot see it. Workers read their own rows, so on a "
            "cluster it must be on a file system that they all share."
        )


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """Open the root group for reading. h5py and zarr index groups and arrays alike."""
    check_visible(path)
    if path.is_dir():
        yield import_extra("zarr").open_group(path, mode="r")
        return
    # Cluster file systems often have no locks, and reading needs none.
    with import_extra("h5py").File(path, "r", locking=False) as file:
        yield file


@dataclass(frozen=True)
class StoredRows:
    """Reads rows of the dense array, or the CSR matrix, that a store holds under `key`."""

    path: Path
    key: str
    n_features: int

    def __call__(self, span: range) -> Matrix:
        with open_store(self.path) as root:
            stored = root[self.key]
            if hasattr(stored, "shape"):
                return stored[span.start : span.stop]
            bounds = stored["indptr"][span.start : span.stop + 1]
            cells = slice(int(bounds[0]), int(bounds[-1]))
            values = stored["data"][cells]
            columns = stored["indices"][cells]
        index_type = np.int32 if len(values) < 2**31 else np.int64
        arrays = values, columns, (bounds - bounds[0]).astype(index_type)
        try:
            X = sparse.csr_array(arrays, (len(span), self.n_features))
            X.check_format()  # SciPy's routines trust every index.
        except ValueError as error:
            raise ValueError(f"{self.path}: its matrix {self.key} is damaged ({error}).") from None
        return X
