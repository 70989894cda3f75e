"""Open a file of cells: its labels and groups are read, and its matrix stays on disk."""

import errno
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask._typing import Integers
from rpdask._validation import check_count
from rpdask.cells.anndata_files import open_anndata
from rpdask.cells.formats import CellFile, cell_format
from rpdask.cells.genes import make_unique
from rpdask.data.folds import sample_rows
from rpdask.data.seeds import shuffler
from rpdask.data.sources import ChunkedSource
from rpdask.messages import OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.alignment import Schema
from rpdask.tables.batches import with_batches
from rpdask.tables.cells import show
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.groups import find_groups
from rpdask.tables.labels import clean_labels, keep_classes
from rpdask.tables.preparation import Preparation
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet, join_labels
from rpdask.tables.table import Table

ID_NAME = "cell"
_CELLS_PER_CLASS = 100  # With fewer, the labels may be amounts, and a sample ignores them.


@dataclass(frozen=True)
class Cells:
    """Cells whose matrix stays in its file. `read_cells` makes one.

    Attributes
    ----------
    X : matrix of shape (n_cells, n_genes), read in chunks
        What an estimator's `fit` and `predict` take. It has `shape` and `feature_names`, and
        `X.take(rows)` brings the rows with these increasing numbers into memory.
    labels : Series of shape (n_cells,) or None
        The classes, as text.
    groups : Series of shape (n_cells,) or None
        Cells with the same value belong together, as one donor's do.
    ids : DataFrame of shape (n_cells, 1)
        The cells' names, or barcodes.
    notes : list of str
        What the reader decided, in sentences.
    """

    matrix: ChunkedSource  # All of the file's rows.
    table: Table  # The cells that are kept. Its one feature is each one's row in `matrix`.
    read_ids: Callable[[], pd.DataFrame]  # Of all the file's rows. A fit does not need them.
    known_preparation: Preparation | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'cell')} of {counted(self.matrix.n_features, 'gene')}>"

    @cached_property
    def X(self) -> ChunkedSource:
        return self.matrix.subset(self._rows)

    @property
    def ids(self) -> pd.DataFrame:
        return self.read_ids().iloc[self._rows].reset_index(drop=True)

    @property
    def _rows(self) -> Integers:
        return self.table.numbers.iloc[:, 0].to_numpy(np.int64)

    @property
    def labels(self) -> "pd.Series[Any] | None":
        return self.table.labels

    @property
    def groups(self) -> "pd.Series[Any] | None":
        return self.table.groups

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    def sample(self, n_cells: int, random_state: int = 0) -> "Cells":
        """Keep about this many cells, in the classes' proportions.

        Parameters
        ----------
        n_cells : int
            How many to keep. A rare class keeps at least ten, and small groups are kept whole.
        random_state : int, default=0
            The seed.

        Returns
        -------
        Cells
            The sample, in the file's order.
        """
        strata = np.zeros(len(self), np.int64)
        if self.labels is not None and self.labels.nunique() * _CELLS_PER_CLASS <= len(self):
            strata = pd.factorize(self.labels)[0]
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        rows = sample_rows(strata, check_count("n_cells", n_cells), shuffler(random_state), groups)
        return replace(self, table=self.table.take(rows))

    def preparation(self) -> Preparation:
        """Describe the columns for a model, with the medians that stand in for absent ones."""
        if self.known_preparation is not None:
            return self.known_preparation
        genes = list(self.matrix.feature_names or ())
        rows = self.X.glimpse
        medians = np.median(rows if isinstance(rows, np.ndarray) else rows.toarray(), axis=0)
        label = None if self.labels is None else str(self.labels.name)
        return Preparation(Schema(genes, [], [ID_NAME], label, genes), medians.astype(float), {})


def table_of(rows: Table | Cells) -> Table:
    """Return the table that holds the labels, groups and batches of either kind of rows."""
    return rows.table if isinstance(rows, Cells) else rows


def read_cells(
    path: PathLike,
    label: str | None = None,
    *,
    layer: str | None = None,
    groups: str | bool | None = None,
    batch: str | None = None,
    classes: Sequence[str] = (),
    labels_file: PathLike | None = None,
    labels_sheet: str | None = None,
    labels_id: str | None = None,
    labelled: bool = False,
    scratch: PathLike | None = None,
) -> Cells:
    """Open single-cell data of any size. The matrix is read later, a chunk at a time.

    Parameters
    ----------
    path : str or path-like
        An h5ad file or a zarr store of AnnData, a Cell Ranger h5 file, or a 10x or Matrix Market
        folder. All but the last need the extra "cells".
    label : str, optional
        The column of `obs`, or of `labels_file`, that holds the classes. Cells that have none are
        left out. None reads no labels from `obs`, as for prediction.
    layer : str, optional
        The name of a layer, or "raw" for `.raw`. None takes `X`.
    groups : str or False, optional
        The column that tells which cells belong together. None takes one that is named like a
        donor or a patient, and False says that the cells are independent.
    batch : str, optional
        The column of each cell's batch, site or study, for `evaluate`.
    classes : sequence of str, default=()
        If given, the cells of all other classes are left out.
    labels_file : str or path-like, optional
        A table with the cells' barcodes, that holds `label` and `groups`.
    labels_sheet : str, optional
        The worksheet of that table.
    labels_id : str, optional
        The column of that table to join on. None takes the one that names the cells.
    labelled : bool, default=False
        Whether to refuse a call that names no labels, and list the columns that could hold them.
    scratch : str or path-like, optional
        The folder for a temporary copy of a CSC or Matrix Market matrix, sorted by cell. On a
        cluster, the workers must see it. None takes the system's temporary folder.

    Returns
    -------
    Cells
        With `X`, `labels`, `groups` and `notes`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from scipy import io, sparse
    >>> from rpdask import read_cells
    >>> with TemporaryDirectory() as folder:
    ...     io.mmwrite(Path(folder, "matrix.mtx"), sparse.coo_array([[3, 0, 1], [0, 2, 0]]))
    ...     _ = Path(folder, "genes.tsv").write_text("CD3E\\nCD19\\n")
    ...     _ = Path(folder, "barcodes.tsv").write_text("AAC\\nAAG\\nAAT\\n")
    ...     cells = read_cells(folder)
    >>> cells.X.shape, cells.X.feature_names
    ((3, 2), ['CD3E', 'CD19'])
    """
    file = open_cell_file(path, layer, scratch)
    group_name = groups if isinstance(groups, str) else None
    sheet = None
    if labels_file is not None:
        sheet = SampleSheet(labels_file, labels_sheet, labels_id, label, group_name)
    with naming_file(path):
        if labelled and label is None and sheet is None:
            raise _ask_for_label(file.obs_columns)
        table = _read_obs(file, label, groups, sheet is not None)
        if batch is not None and (sheet is None or batch in file.obs_columns):
            table = replace(table, batches=_read_column(file, batch, "batch").astype(object))
    table = settle_labels(table, path, sheet, Request(groups=groups, batch=batch), classes)
    genes = make_unique(file.genes.iloc[:, 0])
    summary = f"Opened {path}: {counted(len(table), 'cell')} and {counted(len(genes), 'gene')}."
    table = replace(table, notes=[summary, *file.notes, *table.notes])
    return Cells(replace(file.matrix, feature_names=genes), table, partial(read_ids, file))


def read_ids(file: CellFile) -> pd.DataFrame:
    """Read the names of all a file's cells, as the one column of a frame."""
    return pd.DataFrame({ID_NAME: file.read_ids()}, dtype=object)


def open_cell_file(path: PathLike, layer: str | None, scratch: PathLike | None) -> CellFile:
    """Open a file of any single-cell format."""
    if not Path(path).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    whole_path = Path(path).resolve()  # Workers may run in another folder.
    with naming_file(path):
        match cell_format(path):
            case None:
                raise ValueError("it is not h5ad, zarr, 10x or Matrix Market. Is it a table?")
            case "matrix market" if layer is not None:
                raise OptionError("it has one matrix, so {layer} does not apply.")
            case "matrix market":
                from rpdask.cells.matrix_market import open_matrix_market  # It is slow to import.

                file = open_matrix_market(Path(path), scratch)
            case _:
                file = open_anndata(whole_path, layer, scratch)
        n_cells, n_genes = file.matrix.shape
        if not (n_cells and n_genes):
            raise ValueError(f"it has {counted(n_cells, 'cell')} and {counted(n_genes, 'gene')}.")
        if n_genes != len(file.genes):
            raise ValueError(f"it is damaged: it names {len(file.genes):,} of {n_genes:,} genes.")
    return file


def _read_obs(
    file: CellFile, label: str | None, groups: str | bool | None, has_sheet: bool
) -> Table:
    table = row_numbers_only(len(file.matrix))
    if has_sheet:
        table = replace(table, ids=read_ids(file))
    elif label is not None:
        table = replace(table, labels=_read_column(file, label, "label"))
    if isinstance(groups, str):
        if not has_sheet or names.match([groups], file.obs_columns) != [None]:
            table = replace(table, groups=_read_column(file, groups, "groups"))
    elif groups is None and (has_sheet or label is not None):
        subjects = [x for x in file.obs_columns if names.is_subject_name(x) and x != label]
        columns = {name: _read_column(file, name, "groups").astype(object) for name in subjects}
        table = replace(table, annotations=pd.DataFrame(columns, table.ids.index).fillna(""))
    return table


def settle_labels(
    table: Table,
    path: PathLike,
    sheet: SampleSheet | None,
    request: Request,
    classes: Sequence[str],
) -> Table:
    """Join any table of labels, leave out the rows that have none, and look for groups."""
    if sheet is not None:
        table = join_labels(table, sheet)
    with naming_file(path if sheet is None else sheet.path):
        table = clean_labels(table)
        if len(classes) and table.labels is not None:
            table = keep_classes(table, [classes] if isinstance(classes, str) else classes)
        if request.batch is not None:
            table = with_batches(table, request.batch)
    return find_groups(table) if request.groups is None else table


def _read_column(file: CellFile, wanted: str, option: str) -> "pd.Series[Any]":
    """Read a column of `obs` as levels of text, each spelled as in the file."""
    if not file.obs_columns:
        raise OptionError(
            "it has no columns that describe its cells. Give {labels_file} a table that has their "
            "barcodes and the column {wanted!r}.",
            wanted=wanted,
        )
    name = file.obs_columns[names.find_column(wanted, file.obs_columns, option)]
    codes, values = pd.factorize(file.read_obs(name))
    if len(codes) != len(file.matrix):
        raise ValueError(f"it is damaged: {name!r} describes {len(codes):,} of its cells.")
    texts = [show(value) for value in values.tolist()]
    levels = pd.Categorical.from_codes(codes, pd.Index(texts, object))
    # Turning a column into text, as is common before saving, spells a missing value as "nan".
    blanks = [text for text in texts if text.strip() in ("", "nan")]
    return pd.Series(levels.remove_categories(blanks), name=name)


def _ask_for_label(columns: Sequence[str]) -> OptionError:
    if not columns:
        return OptionError("it has no labels. Give {labels_file} a table of barcodes and classes.")
    return OptionError("name its classes with {label}: {known}.", known=examples(columns, 20))


def row_numbers_only(n_rows: int) -> Table:
    """Begin a `Cells.table`."""
    rows = pd.DataFrame({"row": np.arange(n_rows, dtype=np.float64)})
    return Table(rows, rows[[]], rows[[]])
