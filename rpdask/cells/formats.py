"""Tell the formats apart, and say what an open file offers whatever its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from rpdask._files import PathLike
from rpdask.data.sources import ChunkedSource

CellFormat = Literal["hdf5", "zarr", "matrix market"]


@dataclass(frozen=True)
class CellFile:
    """A matrix of cells by genes, and what the file says of each."""

    matrix: ChunkedSource
    genes: pd.DataFrame  # Its first column holds their usual names, and any others their aliases.
    obs_columns: Sequence[str]
    read_obs: Callable[[str], "pd.Series[Any]"]  # Reads one of those columns.
    read_ids: Callable[[], Sequence[str]]
    notes: Sequence[str] = ()


def cell_format(path: PathLike) -> CellFormat | None:
    """Name the single-cell format of a file or folder, or return None if it has none."""
    path = Path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".h5ad", ".h5"):
        return "hdf5"
    if suffix == ".zarr" or (path / "zarr.json").is_file() or (path / ".zgroup").is_file():
        return "zarr"
    if suffix == ".mtx" or (path.is_dir() and matrix_market_files(path)):
        return "matrix market"
    return None


def matrix_market_files(folder: Path) -> list[Path]:
    """List a folder's matrices."""
    found = [*folder.glob("*.mtx"), *folder.glob("*.mtx.gz")]
    return sorted(path for path in found if not path.name.startswith("."))
