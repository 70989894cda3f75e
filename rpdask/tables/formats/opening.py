"""Open a file as a grid, by the ending of its name."""

import csv
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rpdask._files import PathLike
from rpdask.messages import OptionError
from rpdask.tables import names
from rpdask.tables.formats.arff import Arff
from rpdask.tables.formats.delimited import Delimited
from rpdask.tables.formats.text import TextFile
from rpdask.tables.grid import MAX_COLUMNS, Grid
from rpdask.tables.table import Format

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq", ".parq")


@contextmanager
def naming_file(path: PathLike) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    try:
        yield
    except UnicodeError as error:
        raise OptionError(
            "{path}: it is not a text table, or needs {encoding} ({cause}).", path=path, cause=error
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged, or is not gzipped: {error}.") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise ValueError(f"{path} is damaged: {str(error).strip()}") from None  # As Arrow says it.
    except (ValueError, csv.Error) as error:
        raise OptionError("{path}: {cause}", path=path, cause=error) from None


def open_grid(path: PathLike, given: Format, hints: Iterable[str] = ()) -> Grid:
    """Open a table. `hints` are names that its header may hold."""
    path = Path(path)
    expected = {names.loose(hint) for hint in hints}
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError("it is a pipe or a device, not a file.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    grid: Grid
    if suffix in _WORKBOOKS:
        from rpdask.tables.formats.workbook import Worksheet

        grid = Worksheet(path, given, expected)
    elif path.is_dir() or suffix in _PARQUET or _starts_as_parquet(path):
        from rpdask.tables.formats.parquet import Parquet

        grid = Parquet(path, given)
    elif suffix == ".arff":
        grid = Arff(TextFile(path, given.encoding), given)
    else:
        grid = Delimited(TextFile(path, given.encoding), given, expected)
    if len(grid.names) > MAX_COLUMNS:
        raise ValueError(f"it has {len(grid.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    return grid


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"  # A column of text could be named PAR1.
