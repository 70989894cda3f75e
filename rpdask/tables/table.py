"""A table after reading, and the options that steer the reading."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Format:
    """How a file is written. None leaves it to the reader."""

    separator: str | None = None  # " " stands for any run of spaces.
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    genes_in_rows: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of features, with what identifies and labels them. Missing cells are NaN."""

    numbers: pd.DataFrame
    words: pd.DataFrame  # Text features.
    ids: pd.DataFrame  # Text, as the file has it.
    labels: "pd.Series[Any] | None" = None
    groups: "pd.Series[Any] | None" = None
    columns: list[str] = field(default_factory=list)  # All of the file's, in order.
    notes: list[str] = field(default_factory=list)  # What the reader decided, a sentence each.

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def features(self) -> pd.DataFrame:
        """The numeric features, then the text ones."""
        return pd.concat([self.numbers, self.words], axis=1) if self.words.size else self.numbers

    def take(self, rows: Any) -> "Table":
        """Keep the rows at these positions, or where this mask holds."""
        parts = {
            name: getattr(self, name) for name in ("numbers", "words", "ids", "labels", "groups")
        }
        kept = {
            name: part.iloc[rows].reset_index(drop=True)
            for name, part in parts.items()
            if part is not None
        }
        return replace(self, **kept)
