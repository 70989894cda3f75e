"""One interface to a fit's rows, wherever they are: in a NumPy array, a CSR matrix or on Dask.

An algorithm asks a source for a sample, or for something that adds up over chunks. So it never
needs all the rows in one place, and copies only those that it takes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from rpdask._typing import Integers, Matrix
from rpdask.data.scaling import ColumnStatistics, describe_columns, pool_statistics
from rpdask.execution.batches import split
from rpdask.execution.fingerprints import digest

Result = TypeVar("Result")
# Called with a chunk, the numbers of its rows, and what all chunks share.
ChunkFunction = Callable[[Matrix, range, Any], Result]

_CELLS_PER_CHUNK = 2**21


class RowSource(ABC):
    """Finite numbers of shape (n_rows, n_features)."""

    shape: tuple[int, int]
    is_sparse: bool

    @abstractmethod
    def map_chunks(self, function: ChunkFunction[Result], shared: object = None) -> list[Result]:
        """Apply a function to each chunk of rows, where that chunk is. Results come in order."""

    def take(self, rows: Integers) -> Matrix:
        """Bring into memory the rows with these increasing numbers. Do not change the result."""
        return stack_rows(self.map_chunks(_take_from_chunk, rows))

    def column_statistics(self) -> ColumnStatistics:
        """Find each feature's mean, deviation and range."""
        return pool_statistics(self.map_chunks(_describe_chunk))

    def fingerprint(self) -> str:
        """Digest the values."""
        return "".join(self.map_chunks(_digest_chunk))


class MemorySource(RowSource):
    """Rows in a NumPy array or a CSR matrix."""

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.shape = X.shape
        self.is_sparse = sparse.issparse(X)

    def map_chunks(self, function: ChunkFunction[Result], shared: object = None) -> list[Result]:
        cells_per_row = max(self.X.size // self.shape[0], 1)  # Of a sparse matrix, those stored.
        chunks = split(self.shape[0], _CELLS_PER_CHUNK // cells_per_row)
        return [function(self.X[rows.start : rows.stop], rows, shared) for rows in chunks]

    def take(self, rows: Integers) -> Matrix:
        return self.X if len(rows) == self.shape[0] else self.X[rows]

    def column_statistics(self) -> ColumnStatistics:
        return describe_columns(self.X)

    def fingerprint(self) -> str:
        return digest(self.X)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Put matrices one below the other. The result is sparse if any of them is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def _take_from_chunk(chunk: Matrix, numbers: range, wanted: Integers) -> Matrix:
    start, stop = np.searchsorted(wanted, [numbers.start, numbers.stop])
    return chunk[wanted[start:stop] - numbers.start]


def _describe_chunk(chunk: Matrix, numbers: range, shared: None) -> ColumnStatistics:
    return describe_columns(chunk)


def _digest_chunk(chunk: Matrix, numbers: range, shared: None) -> str:
    return digest(chunk)
