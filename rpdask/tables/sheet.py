"""A file's named columns, whatever its format, and their reading as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rpdask.messages import examples
from rpdask.tables.cells import Notation
from rpdask.tables.names import is_id_name

MAX_COLUMNS = 2_000_000


class Sheet(ABC):
    """Columns that can be read in chunks of rows."""

    names: list[str]  # Distinct. The first is "" if it has no name.
    n_rows: int  # A guess, to refuse early what cannot fit in memory.
    notes: list[str]
    notation = Notation()
    row_noun = "row"
    n_empty_rows = 0  # Of separators only, between rows of data. It is known once they are read.
    index: Collection[str] = ()  # Columns that the file itself declares to identify rows.
    nominal: Mapping[str, Sequence[str]] = {}  # The levels that the file itself declares.

    @abstractmethod
    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        """Yield rows, indexed by their number in the file, with columns numbered from 0.

        The columns in `as_text` hold the cells as written; the others may be parsed already.
        It is read anew for each chunk, which `resume` relies on.
        """

    def resume(
        self, first: pd.DataFrame, rest: Iterator[pd.DataFrame], as_text: set[int], more: set[int]
    ) -> Iterator[pd.DataFrame]:
        """Give all the chunks of a reading begun with `as_text`, which now gains `more` columns.

        It starts again if the first chunk may have lost a leading zero, or an ID such as NA.
        """
        late = more - as_text
        as_text |= late
        if any(first[j].dtype.kind in "iu" or first[j].hasnans for j in late):
            return self.chunks(as_text)
        return chain([first], rest)

    def numbers(self, chunk: pd.DataFrame, columns: Sequence[int]) -> Any:
        """Give these columns as floats, or name the first cell that is no number."""
        part = chunk.iloc[:, list(columns)]
        unparsed = [j for j, dtype in enumerate(part.dtypes) if dtype.kind not in "biuf"]
        if unparsed:
            parsed = np.setdiff1d(np.arange(len(columns)), unparsed)
            values = np.empty(part.shape)
            values[:, parsed] = part.iloc[:, parsed].to_numpy(np.float64, na_value=np.nan)
            cells = pd.Series(part.iloc[:, unparsed].to_numpy(object).ravel())
            numbers, strays = self.notation.parse(self._as_written(cells))
            values[:, unparsed] = np.where(strays, np.inf, numbers).reshape(len(part), -1)
        else:
            values = part.to_numpy(np.float64)
        if np.isinf(values).any():
            row, j = np.argwhere(np.isinf(values))[0]
            raise ValueError(
                f"{self.row_noun} {part.index[row]}, column {columns[j] + 1} "
                f"({self.names[columns[j]]!r}) holds {examples([part.iat[row, j]])}, which is not "
                "a finite number. Correct it, or empty it to mark it as missing."
            )
        return values

    def identifies(self, name: str) -> bool:
        """Tell, from its name alone, whether a column identifies rows."""
        return is_id_name(name) or name in self.index

    def holds_text(self, cells: "pd.Series[Any]") -> bool:
        """Tell whether a column has more words than numbers."""
        if cells.dtype.kind in "biuf":
            return False
        numbers, words = self.notation.parse(self._as_written(cells.iloc[:1000]))
        return bool(words.sum() > np.isfinite(numbers).sum())

    def _as_written(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        return cells.astype(object).where(cells.notna(), "")


def as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Write a column of any type as a spreadsheet would show it."""
    if cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    shown = {value: show(value) for value in cells.dropna().unique()}
    return cells.astype(object).map(shown).fillna("").astype(object)


def show(value: Any) -> str:
    """Write a value, with no ".0" on a whole number."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
