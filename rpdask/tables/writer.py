"""Write tables of results, so that users' text stays text in a spreadsheet."""

import gzip
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from rpdask._files import PathLike, atomic_write, naming_full_disk
from rpdask.tables.names import keep_apart

# A spreadsheet runs such a cell as a formula, unless it is a number or a bare sign.
_FORMULA = re.compile(r"(?![-+]?[\d.]+(?:[eE][-+]?\d+)?$)\s*[-+=@].|[\t\r]", re.DOTALL)


def beside_ids(ids: pd.DataFrame, results: dict[str, Any]) -> pd.DataFrame:
    """Put the rows' IDs before the results, whose names win any clash."""
    named = keep_apart([*results, *(name or "id" for name in ids)])[len(results) :]
    return pd.concat([ids.set_axis(named, axis=1), pd.DataFrame(results, ids.index)], axis=1)


def write_table(chunks: Iterable[pd.DataFrame], path: PathLike | None) -> int:
    """Write CSV, TSV (gzipped too) or Parquet, or CSV to standard output. Count the rows."""
    n_rows = 0
    with table_writer(path) as write:
        for chunk in chunks:
            write(chunk)
            n_rows += len(chunk)
    return n_rows


@contextmanager
def table_writer(path: PathLike | None) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that adds a chunk of rows to the table that `write_table` describes."""
    name = "" if path is None else Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".arff"):
        raise ValueError(f"Cannot write {path}: name a .csv, .tsv or .parquet file.")
    with naming_full_disk(path or "standard output"), ExitStack() as stack:
        file: Any = sys.stdout.buffer if path is None else stack.enter_context(atomic_write(path))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="wb", compresslevel=3))
        writer = None
        is_first = True

        def write(chunk: pd.DataFrame) -> None:
            nonlocal writer, is_first
            if suffix in (".parquet", ".pq"):
                import pyarrow.parquet

                columns = pyarrow.Table.from_pandas(chunk, preserve_index=False)
                writer = writer or stack.enter_context(
                    pyarrow.parquet.ParquetWriter(file, columns.schema)
                )
                writer.write_table(columns)
            else:
                separator = "\t" if suffix == ".tsv" else ","
                text = escape_formulas(chunk).to_csv(sep=separator, index=False, header=is_first)
                file.write(text.encode())
            is_first = False

        yield write
        file.flush()


def escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each name or cell that a spreadsheet would run."""
    frame = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map({cell: _escape(cell) for cell in frame[name].unique()})
    return frame.rename(columns=_escape)


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
