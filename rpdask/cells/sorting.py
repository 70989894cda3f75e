"""Sort a sparse matrix into chunks of rows on disk, from entries that come in any order.

A chunk of a CSC or Matrix Market file can be found only by reading the whole file. So that is done
once, with little memory, and each entry is added to the temporary file of its chunk.
"""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from rpdask._files import PathLike, naming_full_disk
from rpdask._typing import Matrix
from rpdask.cells.readers import check_visible
from rpdask.data.chunks import Chunk, Chunks
from rpdask.data.sources import ChunkedSource, chunk_spans

ENTRIES_AT_ONCE = 2**22


class Entries(NamedTuple):
    """Some of the stored cells of a sparse matrix."""

    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any]


def sort_into_rows(
    pieces: Iterable[Entries],
    shape: tuple[int, int],
    n_stored: int,
    dtype: DTypeLike,
    scratch: PathLike | None,
) -> ChunkedSource:
    """Write the entries to a hidden folder in `scratch`, which lasts as long as the source."""
    folder = TemporaryDirectory(prefix=".rpdask-", dir=scratch)
    record = np.dtype([("row", np.int32), ("column", np.int32), ("value", dtype)])
    files = [_ChunkFile(folder, span, shape[1], record) for span in chunk_spans(shape[0], n_stored)]
    starts = np.array([file.span.start for file in files])
    try:
        with naming_full_disk(folder.name):
            for file in files:
                file.path.touch()
            for piece in pieces:
                _check_bounds(piece, shape)
                _distribute(piece, files, starts)
    except BaseException:
        folder.cleanup()
        raise
    return ChunkedSource(Chunks([Chunk(file, file.span) for file in files]), shape[1], True)


class _ChunkFile:
    """The entries of one chunk. It reads any of the chunk's rows."""

    def __init__(
        self, folder: "TemporaryDirectory[str]", span: range, n_features: int, record: np.dtype[Any]
    ) -> None:
        self.path = Path(folder.name, f"{span.start}.entries").resolve()
        self.span = span
        self.n_features = n_features
        self.record = record
        self._folder = folder

    def __getstate__(self) -> dict[str, Any]:
        # A worker's copy must not remove the folder when it is dropped.
        return {**vars(self), "_folder": None}

    def __call__(self, span: range) -> Matrix:
        check_visible(self.path)
        entries = np.fromfile(self.path, self.record)
        places = entries["row"], entries["column"]
        X = sparse.csr_array((entries["value"], places), (len(self.span), self.n_features))
        return X[span.start - self.span.start : span.stop - self.span.start]


def _check_bounds(piece: Entries, shape: tuple[int, int]) -> None:
    for indices, length in zip((piece.rows, piece.columns), shape, strict=True):
        if indices.size and not (0 <= indices.min() <= indices.max() < length):
            raise ValueError(f"it is damaged: an entry lies outside its matrix of shape {shape}.")


def _distribute(piece: Entries, files: list[_ChunkFile], starts: NDArray[Any]) -> None:
    chunk_of_entry = np.searchsorted(starts, piece.rows, side="right") - 1
    # The smallest type lets NumPy use its radix sort.
    order = np.argsort(chunk_of_entry.astype(np.min_scalar_type(len(files))), kind="stable")
    counts = np.bincount(chunk_of_entry, minlength=len(files))
    for file, some in zip(files, np.split(order, counts.cumsum()[:-1]), strict=True):
        if not len(some):
            continue
        entries = np.empty(len(some), file.record)
        entries["row"] = piece.rows[some] - file.span.start
        entries["column"] = piece.columns[some]
        entries["value"] = piece.values[some]
        with file.path.open("ab") as opened:
            opened.write(entries.tobytes())
