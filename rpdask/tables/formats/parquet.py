"""A Parquet file, or a folder of them."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, parquet

from rpdask.tables import names
from rpdask.tables.grid import Grid
from rpdask.tables.table import Format

_CELLS_PER_CHUNK = 2**21


class Parquet(Grid):
    """The columns as stored, then a folder's partition keys, then any named range index."""

    def __init__(self, path: Path, given: Format) -> None:
        super().__init__(given)
        self._folder = None
        try:
            if path.is_dir():
                self._folder = dataset.dataset(path, format="parquet", partitioning="hive")
                schema = self._folder.schema
                self.n_rows = self._folder.count_rows()
            else:
                self._file = parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
                schema = self._file.schema_arrow
                self.n_rows = self._file.metadata.num_rows
        except pa.ArrowException as error:
            raise ValueError(f"it is damaged, or is not Parquet ({error}).") from None
        if not schema.names:
            raise ValueError("it holds no Parquet columns.")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores an index that counts evenly as its start, stop and step alone.
        ranges = {
            str(x["name"]): range(x["start"], x["stop"], x["step"])
            for x in index
            if isinstance(x, dict) and (x["name"] or (x["start"], x["step"]) != (0, 1))
        }
        self._ranges = {name: x for name, x in ranges.items() if len(x) == self.n_rows}
        stored = [*schema.names, *("index" if name == "None" else name for name in self._ranges)]
        self.names = names.keep_apart([name.strip() for name in stored])
        for j, name in enumerate(stored):
            if name in index or j >= len(schema.names):
                self.declared.roles[j] = "ID"
        self._nested = [j for j, field in enumerate(schema) if field.type.num_fields]

    def chunks(self, as_written: Collection[int]) -> Iterator[pd.DataFrame]:
        start = 0
        for batch in self._batches():
            end = start + batch.num_rows
            numbered = batch.rename_columns(list(map(str, range(batch.num_columns))))
            frame = numbered.to_pandas(ignore_metadata=True).rename(columns=int)
            for j in self._nested:
                frame[j] = "(a list or record)"
            for j in as_written:  # Beside a null, long integers would be rounded to floats.
                if j < batch.num_columns and pa.types.is_integer(batch.column(j).type):
                    frame[j] = pd.Series(batch.column(j).to_pylist(), dtype=object)
            for j, values in enumerate(self._ranges.values(), batch.num_columns):
                frame[j] = values[start:end]
            frame.index = pd.RangeIndex(start + 1, end + 1)
            start = end
            yield frame

    def _batches(self) -> Iterator[pa.RecordBatch]:
        size = max(_CELLS_PER_CHUNK // len(self.names), 500)
        if self._folder is None:
            yield from self._file.iter_batches(size, use_threads=False)
            return
        # Small partitions are joined, so that the first chunk can decide the columns' roles.
        waiting: list[pa.RecordBatch] = []
        n_waiting = 0
        for batch in self._folder.to_batches(batch_size=size, use_threads=False):
            waiting.append(batch)
            n_waiting += batch.num_rows
            if n_waiting >= size:
                yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
                waiting.clear()
                n_waiting = 0
        if n_waiting:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
