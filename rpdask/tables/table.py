"""A table after reading, and the options that steer the reading."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rpdask.messages import counted, examples

Role = Literal["feature", "sample", "ID", "label", "group", "annotation", "header", "left out"]
Entry = tuple[str, int, str, Role, str]
_PARTS = ("numbers", "words", "ids", "labels", "groups", "annotations", "batches")


def make_account(entries: Iterable[Entry] = ()) -> pd.DataFrame:
    """Build `Table.account`, or a part of it."""
    return pd.DataFrame(list(entries), columns=["kind", "number", "name", "role", "reason"])


@dataclass(frozen=True)
class Format:
    """How a file is written. None leaves it to the reader."""

    separator: str | None = None  # " " stands for any run of spaces.
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    genes_in_rows: bool | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    """Samples and their features, with what identifies and labels them.

    `read_table` makes one. Estimators take it in place of both `X` and `y`.

    Parameters
    ----------
    numbers : DataFrame of shape (n_samples, n_numeric_features)
        The numeric features. A missing cell is NaN.
    words : DataFrame of shape (n_samples, n_text_features)
        The features whose values are levels.
    ids : DataFrame of shape (n_samples, n_id_columns)
        The columns that identify samples, as text.
    labels : Series of shape (n_samples,) or None
        The classes, as text.
    groups : Series of shape (n_samples,) or None
        Samples with the same value belong together, as one subject's replicates do.
    columns : list of str
        All of the file's columns in order, or with genes in rows, the genes.
    notes : list of str
        What the reader decided, in sentences.
    annotations : DataFrame of shape (n_samples, n_annotations) or None
        What a sample sheet, or the rows above the genes, also say of each sample.
    account : DataFrame
        An entry for each row and column of the file: its `kind` (line, row or column), `number`
        from 1, `name`, `role`, and the `reason` for a role that is not the usual one.
    missing : sequence of str
        The further words that were read as missing. A model remembers them.
    batches : Series of shape (n_samples,) or None
        The batch, site or study of each sample, if one was named.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from rpdask import read_table
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "rows.csv")
    ...     _ = path.write_text("id,dose,class\\np1,1.5,ill\\np2,2.5,\\np3,0.5,well\\n")
    ...     table = read_table(path)
    >>> len(table), list(table.features)
    (2, ['dose'])
    >>> table.account.query("role == 'left out'")
       kind  number name      role         reason
    5  line       3   p2  left out  with no label
    """

    numbers: pd.DataFrame
    words: pd.DataFrame
    ids: pd.DataFrame
    labels: "pd.Series[Any] | None" = None
    groups: "pd.Series[Any] | None" = None
    columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    annotations: pd.DataFrame | None = None
    account: pd.DataFrame = field(default_factory=make_account, repr=False)
    missing: Sequence[str] = ()
    batches: "pd.Series[Any] | None" = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def features(self) -> pd.DataFrame:
        """The numeric features and then the text ones, of shape (n_samples, n_features)."""
        return pd.concat([self.numbers, self.words], axis=1) if self.words.size else self.numbers

    def take(self, rows: ArrayLike) -> "Table":
        """Select some samples.

        Parameters
        ----------
        rows : array-like of int or bool
            Their positions, or a mask of shape (n_samples,).

        Returns
        -------
        Table
            Those samples. Its `account` is empty, since it no longer stands for a file.
        """
        parts = {name: getattr(self, name) for name in _PARTS}
        kept = {
            name: part.iloc[np.asarray(rows)].reset_index(drop=True)
            for name, part in parts.items()
            if part is not None
        }
        return replace(self, **kept, account=make_account())


def join_chunks(chunks: list[Table]) -> Table:
    """Put together the chunks of one file."""
    if len(chunks) == 1:
        return chunks[0]
    parts = {
        name: [getattr(x, name) for x in chunks] for name in ("numbers", "words", "ids", "labels")
    }
    return Table(
        **{k: pd.concat(v, ignore_index=True) for k, v in parts.items() if v[0] is not None}
    )


def noted(table: Table, *notes: str) -> Table:
    """Add sentences to a table's notes."""
    return replace(table, notes=[*table.notes, *notes])


def leave_out(table: Table, unwanted: ArrayLike, reason: str, noun: str = "row") -> Table:
    """Remove the samples of a mask, and record why. `reason` follows "Left out 2 rows"."""
    mask = np.asarray(unwanted, bool)
    if not mask.any():
        return table
    account = table.account.copy()
    if len(account) and (account["kind"][account["role"] == "sample"] == "column").any():
        noun = "sample"
    note = f"Left out {counted(int(mask.sum()), noun)} {reason}"
    if len(account):
        entries = account.index[account["role"] == "sample"][mask]
        account.loc[entries, ["role", "reason"]] = ["left out", reason]
        if named := list(filter(None, account.loc[entries, "name"])):
            note += f": {examples(named, 20)}"
    return noted(replace(table.take(~mask), account=account), f"{note}.")


def locate(table: Table, position: int) -> str:
    """Say where a sample stands in its file, as in "line 5 ('S04')"."""
    samples = table.account[table.account["role"] == "sample"]
    if samples.empty:
        return f"row {position + 1}"
    kind, number, name = samples.iloc[position][["kind", "number", "name"]]
    return f"{kind} {number} ({name!r})" if name else f"{kind} {number}"
