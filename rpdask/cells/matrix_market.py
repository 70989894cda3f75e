"""A Matrix Market file, with the lists of its genes and cells beside it, as 10x writes them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import mminfo

from rpdask._files import PathLike
from rpdask.cells.formats import CellFile, matrix_market_files
from rpdask.cells.genes import gene_expression_only
from rpdask.cells.sorting import ENTRIES_AT_ONCE, Entries, sort_into_rows
from rpdask.messages import examples


def open_matrix_market(path: Path, scratch: PathLike | None) -> CellFile:
    """Open a matrix or its folder. The lengths of the lists tell whether genes are its rows."""
    matrices = matrix_market_files(path) if path.is_dir() else [path]
    if len(matrices) > 1:
        raise ValueError(f"it holds several matrices. Name one: {examples(matrices)}.")
    (matrix,) = matrices
    height, width, n_stored, layout, field, symmetry = mminfo(matrix)
    if (layout, symmetry) != ("coordinate", "general") or field not in ("integer", "real"):
        raise ValueError(f"its matrix is {layout}, {field} and {symmetry}, and not one of counts.")
    features = _read_list(matrix, "features", "genes")
    barcodes = _read_list(matrix, "barcodes", "cells")[0]
    shape = len(barcodes), len(features)
    if shape not in ((width, height), (height, width)):
        raise ValueError(
            f"its matrix is {height:,} x {width:,}, but it lists {shape[1]:,} genes and "
            f"{shape[0]:,} cells. The lists must have one line for each, and no header."
        )
    pieces = _read_entries(matrix, n_stored, genes_in_rows=shape == (width, height))
    dtype = np.float32 if field == "integer" else np.float64
    source = sort_into_rows(pieces, shape, n_stored, dtype, scratch)
    # 10x lists each gene's Ensembl ID, its symbol, and from version 3 its type.
    genes = pd.DataFrame({"name": features.get(1, features[0]), "gene_ids": features[0]})
    if 2 in features:
        genes["feature_types"] = features[2]
    return gene_expression_only(CellFile(source, genes, [], pd.Series, barcodes.tolist))


def _read_list(matrix: Path, *words: str) -> pd.DataFrame:
    """Read the list whose name starts as the matrix's does, as in GSM1_barcodes.tsv.gz."""
    prefix = matrix.name.removesuffix(".gz").removesuffix(".mtx").removesuffix("matrix")
    stems = [start + word for start in (prefix, f"{prefix}_", f"{prefix}.", "") for word in words]
    for stem in stems:
        for ending in ".tsv", ".tsv.gz", ".txt", ".txt.gz":
            if (path := matrix.with_name(stem + ending)).is_file():
                return pd.read_csv(path, sep="\t", header=None, dtype=object, na_filter=False)
    raise ValueError(f"there is no {words[0]}.tsv or {words[1]}.tsv beside {matrix.name}.")


def _read_entries(matrix: Path, n_stored: int, genes_in_rows: bool) -> Iterator[Entries]:
    n_read = 0
    with pd.read_csv(
        matrix,
        sep=r"\s+",
        comment="%",
        header=0,  # The line of the matrix's sizes.
        names=["row", "column", "value"],
        dtype={"row": np.int64, "column": np.int64, "value": np.float64},
        chunksize=ENTRIES_AT_ONCE,
    ) as pieces:
        for piece in pieces:
            rows = piece["row"].to_numpy() - 1
            columns = piece["column"].to_numpy() - 1
            cells, genes = (columns, rows) if genes_in_rows else (rows, columns)
            n_read += len(piece)
            yield Entries(cells, genes, piece["value"].to_numpy())
    if n_read != n_stored:
        raise ValueError(f"it is damaged: its matrix has {n_read:,} of {n_stored:,} entries.")
