"""A file's named columns of typed cells, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rpdask._typing import Floats
from rpdask.messages import Option, OptionError, examples
from rpdask.tables.cells import Notation, as_text, blank_out, tidy_levels
from rpdask.tables.names import is_id_name
from rpdask.tables.table import Format, Role

MAX_COLUMNS = 2_000_000
_NO_GEO_VALUES = " Look for the values in the supplementary files of the series."


class Record(NamedTuple):
    """A row that is not blank, as text."""

    line: int  # Its first line, counting from 1.
    cells: list[str]
    n_lines: int = 1


@dataclass
class Declared:
    """What a file says of itself. Columns are given by their position."""

    format: str = ""
    genes_in_rows: bool = False
    roles: dict[int, Role] = field(default_factory=dict)
    levels: dict[int, list[str] | None] = field(default_factory=dict)  # None if they are unlisted.
    missing: dict[int, str] = field(default_factory=dict)  # A column's own code for missing.
    sample_names: dict[int, str] = field(default_factory=dict)  # Where the header adds to them.
    annotation_rows: list[Record] = field(default_factory=list)  # They describe the columns.
    n_header_rows: int | None = None  # Below the row of names.
    n_rows: int | None = None
    label_is_last: bool = False


class Grid(ABC):
    """Columns that can be read in chunks of rows."""

    names: list[str]  # Distinct. The first is "" if it has no name.
    n_rows: int  # A guess, to refuse early what cannot fit in memory.
    row_noun = "row"
    n_lines_above = 0  # Titles and headers.

    def __init__(self, given: Format) -> None:
        self.given = given
        self.notation = Notation(given.decimal or ".", missing=given.missing)
        self.declared = Declared()
        self.notes: list[str] = []
        self.above: dict[int, tuple[Role, str]] = {}  # The role of each row above the data.
        self.empty_rows: set[int] = set()  # Below the header. They are known once they are read.

    @property
    def genes_in_rows(self) -> bool:
        """Whether each column is a sample."""
        explicit = self.given.genes_in_rows
        return self.declared.genes_in_rows if explicit is None else explicit

    @abstractmethod
    def chunks(self, as_written: Collection[int]) -> Iterator[pd.DataFrame]:
        """Yield rows, indexed by their number in the file, with columns numbered from 0.

        The columns in `as_written` are not parsed; the others may be.
        It is consulted anew for each chunk, which `resume` relies on.
        """

    def start(self, as_written: Collection[int]) -> tuple[pd.DataFrame, Iterator[pd.DataFrame]]:
        """Read the first chunk, and give it with the rest."""
        chunks = self.chunks(as_written)
        first = next(chunks, None)
        if first is None:
            why = _NO_GEO_VALUES if self.declared.format == "GEO series matrix" else ""
            raise ValueError(f"it has a header, but no rows.{why}")
        return first, chunks

    def resume(
        self, first: pd.DataFrame, rest: Iterator[pd.DataFrame], written: set[int], more: set[int]
    ) -> Iterator[pd.DataFrame]:
        """Return all the chunks of a reading begun with `written`, which now gains `more` columns.

        It starts again if the first chunk may have lost a leading zero, or an ID such as NA.
        """
        late = more - written
        written |= late
        if any(first[j].dtype.kind in "biuf" or first[j].hasnans for j in late):
            return self.chunks(written)
        return chain([first], rest)

    def numbers(self, chunk: pd.DataFrame, columns: Sequence[int]) -> Floats:
        """Return these columns as floats, or name the first cell that is no number."""
        part = chunk.iloc[:, list(columns)]
        unparsed = [j for j, dtype in enumerate(part.dtypes) if dtype.kind not in "biuf"]
        if unparsed:
            parsed = np.setdiff1d(np.arange(len(columns)), unparsed)
            values = np.empty(part.shape)
            values[:, parsed] = part.iloc[:, parsed].to_numpy(np.float64, na_value=np.nan)
            cells = part.iloc[:, unparsed].to_numpy(object).ravel()
            numbers, strays = self.notation.parse(pd.Series(cells, dtype=object))
            values[:, unparsed] = np.where(strays, np.inf, numbers).reshape(-1, len(unparsed))
        else:
            values = part.to_numpy(np.float64)
        if self.notation.missing:
            values = np.where(np.isin(values, self.notation.missing_numbers()), np.nan, values)
        if np.isinf(values).any():
            row, j = np.argwhere(np.isinf(values))[0]
            if part.iat[row, j] == self.names[columns[j]]:
                raise ValueError(
                    f"{self.row_noun} {part.index[row]} repeats the header. Delete it."
                )
            raise OptionError(
                "{where} ({name!r}) holds {cell}, which is not a finite number. Correct it, or if "
                "it stands for a missing value, give {option}.",
                where=f"{self.row_noun} {part.index[row]}, column {columns[j] + 1}",
                name=self.names[columns[j]],
                cell=examples([part.iat[row, j]]),
                option=Option("missing", str(part.iat[row, j])[:60]),
            )
        return values

    def text(self, chunk: pd.DataFrame, column: int) -> "pd.Series[Any]":
        """Return a column as text, in which a missing cell is empty."""
        cells = as_text(chunk[column]).rename(self.names[column])
        if (code := self.declared.missing.get(column)) is not None:
            return cells.mask(cells.str.strip() == code, "")
        return cells

    def levels(self, cells: "pd.Series[Any]", column: int) -> "pd.Series[Any]":
        """Read a text column as levels. Those that the file lists are kept exactly."""
        cells = blank_out(cells, self.given.missing)
        if listed := self.declared.levels.get(column):
            return cells.where(cells != "").astype(pd.CategoricalDtype(listed))
        return tidy_levels(cells)

    def labels(self, cells: "pd.Series[Any]", column: int) -> "pd.Series[Any]":
        """Read a text column as labels, which `clean_labels` will tidy unless they are listed."""
        if self.declared.levels.get(column):
            return self.levels(cells, column)
        return blank_out(cells, self.given.missing)

    def identifies(self, column: int) -> bool:
        """Tell, without its cells, whether a column identifies rows."""
        if column in self.declared.roles:
            return self.declared.roles[column] == "ID"
        return is_id_name(self.names[column])

    def holds_text(self, cells: "pd.Series[Any]") -> bool:
        """Tell whether a column has more words than numbers."""
        if cells.dtype.kind in "biuf":
            return False
        numbers, words = self.notation.parse(cells.iloc[:1000])
        return bool(words.sum() > np.isfinite(numbers).sum())
