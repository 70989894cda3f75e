"""One interface to a fit's rows, wherever they are: in memory, in a file or on Dask.

An algorithm asks a source for a sample, or for something that adds up over chunks. So it never
needs all the rows in one place, and copies only those that it takes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from rpdask._typing import Integers, Matrix
from rpdask.data.chunks import Chunk, ChunkFunction, Chunks, Reader, Result, Sums
from rpdask.data.scaling import ColumnStatistics, describe_columns, pool_statistics
from rpdask.execution.batches import split
from rpdask.execution.fingerprints import digest, fingerprint

_CELLS_PER_CHUNK = 2**21
_MAX_ROWS_PER_CHUNK = 2**16
_ROWS_IN_A_GLIMPSE = 200
_RUNS_IN_A_GLIMPSE = 10


class RowSource(ABC):
    """Finite numbers of shape (n_rows, n_features)."""

    shape: tuple[int, int]
    is_sparse: bool

    @abstractmethod
    def chunks(self) -> Chunks:
        """Describe the rows as chunks, over which passes run."""

    def map_chunks(self, function: ChunkFunction[Result], shared: object = None) -> list[Result]:
        """Apply a function to each chunk of rows, where that chunk is. Results come in order."""
        results: list[Result] = []
        self.chunks().for_each(function, shared, results.append)
        return results

    def take(self, rows: Integers) -> Matrix:
        """Bring into memory the rows with these increasing numbers. Do not change the result."""
        parts: list[Matrix] = []
        self.chunks().subset(rows).for_each(_whole_chunk, None, parts.append)
        return stack_rows(parts)

    def column_statistics(self) -> ColumnStatistics:
        """Find each feature's mean, deviation and range."""
        return _unpack(self.chunks().add_up(_describe_chunk, None, combine=_pool))

    def fingerprint(self) -> str:
        """Digest the values, and how they are cut into chunks."""
        return fingerprint(self.map_chunks(_digest_chunk))

    def as_chunked(self) -> "ChunkedSource":
        """Return the rows as a source that can be narrowed without copying any."""
        return ChunkedSource(self.chunks(), self.shape[1], self.is_sparse)

    @cached_property
    def glimpse(self) -> Matrix:
        """A few rows from all over the source, which show what kind of values it holds."""
        return self.take(spaced_rows(self.shape[0], _ROWS_IN_A_GLIMPSE))

    @cached_property
    def n_stored(self) -> int:
        """The number of cells that the rows hold. Of sparse rows, it is estimated from a few."""
        n_rows, n_features = self.shape
        if not self.is_sparse:
            return n_rows * n_features
        return self.glimpse.size * n_rows // self.glimpse.shape[0]


class MemorySource(RowSource):
    """Rows in a NumPy array or a CSR matrix. Passes over them run on `n_jobs` threads."""

    def __init__(self, X: Matrix, n_jobs: int | None = 1) -> None:
        self.X = X
        self.shape = X.shape
        self.is_sparse = sparse.issparse(X)
        self.n_stored = X.size
        self._n_jobs = n_jobs

    def chunks(self) -> Chunks:
        parts = cut_into_chunks(partial(_slice, self.X), self.shape[0], self.X.size)
        return Chunks(parts, in_memory=True, n_jobs=self._n_jobs)

    def take(self, rows: Integers) -> Matrix:
        return self.X if len(rows) == self.shape[0] else self.X[rows]

    def column_statistics(self) -> ColumnStatistics:
        return describe_columns(self.X)

    def fingerprint(self) -> str:
        return digest(self.X)


@dataclass(eq=False, repr=False)
class ChunkedSource(RowSource):
    """Rows that stay in a file or on Dask, and are read again by each pass."""

    stored: Chunks
    n_features: int
    is_sparse: bool
    feature_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        self.shape = sum(part.n_rows for part in self.stored.parts), self.n_features

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        kind = "sparse" if self.is_sparse else "dense"
        return f"<{self.shape[0]:,} x {self.n_features:,} {kind} matrix, read in chunks>"

    def chunks(self) -> Chunks:
        return self.stored

    @cached_property
    def glimpse(self) -> Matrix:
        """A few short runs of rows, since a single row may cost as much to read as its chunk."""
        run = _ROWS_IN_A_GLIMPSE // _RUNS_IN_A_GLIMPSE
        starts = spaced_rows(max(len(self) - run + 1, 1), _RUNS_IN_A_GLIMPSE)
        rows = np.unique(np.minimum(starts[:, None] + np.arange(run), len(self) - 1))
        return self.read_here().take(rows)

    def read_here(self) -> "ChunkedSource":
        """Let this machine read a file, for rows that would come here whole anyway."""
        if self.stored.graph is not None:
            return self
        return self.running(self.stored.n_jobs or -1, self.stored.progress)

    def subset(self, rows: Integers) -> "ChunkedSource":
        """Keep the rows with these increasing numbers, without reading any."""
        if (np.diff(rows) <= 0).any():
            raise ValueError("Rows that are read in chunks must be taken in their own order.")
        return replace(self, stored=self.stored.subset(rows))

    def running(self, n_jobs: int | None, progress: bool | None) -> "ChunkedSource":
        """Say how passes run. The arguments are those of the estimators."""
        return replace(self, stored=replace(self.stored, n_jobs=n_jobs, progress=progress))


def chunk_spans(n_rows: int, n_stored: int) -> list[range]:
    """Cut rows that hold `n_stored` cells in all into runs of a convenient size."""
    cells_per_row = max(n_stored // max(n_rows, 1), 1)
    return split(n_rows, min(_CELLS_PER_CHUNK // cells_per_row, _MAX_ROWS_PER_CHUNK))


def cut_into_chunks(read: Reader, n_rows: int, n_stored: int) -> list[Chunk]:
    """Make the chunks of rows that one reader reads."""
    return [Chunk(read, span) for span in chunk_spans(n_rows, n_stored)]


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Put matrices one below the other. The result is sparse if any of them is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def spaced_rows(n_rows: int, n_wanted: int) -> Integers:
    """Choose up to `n_wanted` evenly spaced rows."""
    return np.unique(np.linspace(0, n_rows - 1, n_wanted).astype(np.int64))


def _slice(X: Matrix, span: range) -> Matrix:
    return X[span.start : span.stop]


def _whole_chunk(chunk: Matrix, numbers: range, shared: None) -> Matrix:
    return chunk


def _describe_chunk(chunk: Matrix, numbers: range, shared: None) -> Sums:
    return tuple(map(np.asarray, describe_columns(chunk)))


def _unpack(sums: Sums) -> ColumnStatistics:
    n_rows, means, deviations, low, high = sums
    return ColumnStatistics(int(n_rows), means, deviations, low, high)


def _pool(first: Sums, second: Sums) -> Sums:
    return tuple(map(np.asarray, pool_statistics([_unpack(first), _unpack(second)])))


def _digest_chunk(chunk: Matrix, numbers: range, shared: None) -> str:
    return digest(chunk)
