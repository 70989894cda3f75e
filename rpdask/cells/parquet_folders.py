"""A folder of Parquet that is too large to gather. Each row group is a chunk, read as a table."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import dataset

from rpdask._files import PathLike
from rpdask._typing import Floats
from rpdask.cells.readers import check_visible
from rpdask.cells.reading import Cells, row_numbers_only, settle_labels
from rpdask.data.chunks import Chunk, Chunks
from rpdask.data.sources import ChunkedSource, spaced_rows
from rpdask.messages import counted
from rpdask.tables.alignment import in_levels, stream_aligned
from rpdask.tables.building import build_from_rows
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.formats.parquet import Parquet
from rpdask.tables.grid import Declared
from rpdask.tables.preparation import Preparation
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet
from rpdask.tables.table import Format, Table, join_chunks

MAX_GATHERED_CELLS = 2**26  # A smaller folder is read whole, as any table is.
_CELLS_IN_SAMPLE = 2**22
_GROUPS_IN_SAMPLE = 8


class RowGroups(Parquet):
    """A folder as a grid that can be narrowed to some of its row groups."""

    def __init__(self, path: Path, given: Format) -> None:
        super().__init__(path.resolve(), given)
        self._path = path.resolve()
        self._max_rows: int | None = None  # Of each row group.

    def split(self) -> list["RowGroups"]:
        """Make one grid of each row group that has rows."""
        parts = []
        start = 0
        for group in self._groups():
            part = self._narrowed([group])
            stop = start + part.n_rows
            part._ranges = {name: values[start:stop] for name, values in self._ranges.items()}
            parts.append(part)
            start = stop
        return parts

    def sample(self) -> "RowGroups":
        """Keep the first rows of a few evenly spaced row groups."""
        groups = self._groups()
        places = spaced_rows(len(groups), _GROUPS_IN_SAMPLE)
        part = self._narrowed([groups[place] for place in places])
        part._max_rows = max(_CELLS_IN_SAMPLE // (len(self.names) * len(places)), 20)
        return part

    def only(self, wanted: Collection[str | None]) -> "RowGroups":
        """Keep the columns with these names, so that no others are read."""
        whole: Any = self._folder
        stored = [j for j in range(len(whole.schema)) if self.names[j] in wanted]
        kept = [*stored, *range(len(whole.schema), len(self.names))]
        part = copy(self)
        part._folder = whole.replace_schema(pa.schema([whole.schema[j] for j in stored]))
        part._nested = [place for place, j in enumerate(kept) if j in self._nested]
        part.names = [self.names[j] for j in kept]
        roles = self.declared.roles
        part.declared = Declared(roles={i: roles[j] for i, j in enumerate(kept) if j in roles})
        return part

    def _groups(self) -> list[Any]:
        assert self._folder is not None
        groups = (x for file in self._folder.get_fragments() for x in file.split_by_row_group())
        return [group for group in groups if group.row_groups[0].num_rows]

    def _narrowed(self, groups: list[Any]) -> "RowGroups":
        whole: Any = self._folder
        part = copy(self)
        part._folder = dataset.FileSystemDataset(groups, whole.schema, whole.format)
        part.n_rows = sum(group.row_groups[0].num_rows for group in groups)
        return part

    def _batches(self) -> Iterator[pa.RecordBatch]:
        check_visible(self._path)
        if self._max_rows is None:
            yield from super()._batches()
            return
        folder: Any = self._folder
        heads = [x.scanner(folder.schema).head(self._max_rows) for x in folder.get_fragments()]
        yield from pa.concat_tables(heads).combine_chunks().to_batches()


def open_large_folder(path: PathLike, given: Format) -> RowGroups | None:
    """Open a folder of Parquet, if it is one and is large."""
    if not Path(path).is_dir() or given.genes_in_rows:
        return None
    grid = RowGroups(Path(path), given)
    return grid if grid.n_rows * len(grid.names) > MAX_GATHERED_CELLS else None


def read_large_folder(
    path: PathLike,
    grid: RowGroups,
    request: Request,
    sheet: SampleSheet | None,
    classes: Sequence[str],
) -> Cells:
    """Open a folder of Parquet, whose columns have the roles that they would in `read_table`."""
    with naming_file(path):
        matrix, table, preparation = _read_folder(grid, request)
    table = replace(table, words=table.words[[]])
    all_ids = table.ids
    table = settle_labels(table, path, sheet, request, classes)
    summary = f"Opened {path}: {len(table):,} rows and {counted(matrix.n_features, 'feature')}."
    return Cells(matrix, replace(table, notes=[summary, *table.notes]), all_ids.copy, preparation)


def _read_folder(grid: RowGroups, request: Request) -> tuple[ChunkedSource, Table, Preparation]:
    """Learn the columns' roles and medians from a sample, and then read all but the numbers."""
    sample = build_from_rows(grid.sample(), request)
    preparation = Preparation.learn(sample)
    schema = preparation.schema
    # The columns of groups and batches are read as more IDs.
    columns = {"groups": sample.groups, "batches": sample.batches}
    named = {role: str(cells.name) for role, cells in columns.items() if cells is not None}
    others = replace(schema, numeric=[], ids=list(dict.fromkeys([*schema.ids, *named.values()])))
    narrow = grid.only({*others.ids, *others.text, others.label})
    table = row_numbers_only(grid.n_rows)
    if narrow.names:
        table = join_chunks(list(stream_aligned(narrow, others, None, False)))
    for role, name in named.items():
        cells: Any = grid.labels(table.ids[name], grid.names.index(name))
        table = replace(table, **{role: cells})
    table = replace(table, ids=table.ids[schema.ids], notes=sample.notes, missing=sample.missing)

    table = replace(table, numbers=row_numbers_only(grid.n_rows).numbers)
    levels = Preparation.learn(table).levels  # The sample may lack some.
    preparation = replace(preparation, levels=levels)
    names = list(preparation.apply(sample.take([0])))
    parts = grid.split()
    stops = np.cumsum([part.n_rows for part in parts]).tolist()
    chunks = []
    for part, stop in zip(parts, stops, strict=True):
        start = stop - part.n_rows
        chunks.append(Chunk(_PreparedRows(part, preparation, start), range(start, stop)))
    return ChunkedSource(Chunks(chunks), len(names), False, names), table, preparation


@dataclass(frozen=True)
class _PreparedRows:
    """Reads rows of one row group, with missing cells filled and levels encoded."""

    grid: RowGroups
    preparation: Preparation
    first_row: int

    def __call__(self, span: range) -> Floats:
        schema = replace(self.preparation.schema, label=None)
        rows = np.empty((len(span), 0))
        start = self.first_row
        for table in stream_aligned(self.grid, schema, False, False):
            wanted = np.arange(max(span.start, start), min(span.stop, start + len(table)))
            if len(wanted):
                some = in_levels(table.take(wanted - start), self.preparation.levels)
                values = self.preparation.apply(some).to_numpy()
                if not rows.size:
                    rows = np.empty((len(span), values.shape[1]))
                rows[wanted - span.start] = values
            start += len(table)
            if start >= span.stop:
                break
        return rows
