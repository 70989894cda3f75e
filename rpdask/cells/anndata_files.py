"""AnnData's h5ad files and zarr stores, and the HDF5 files of Cell Ranger."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rpdask._files import PathLike
from rpdask.cells.formats import CellFile
from rpdask.cells.genes import gene_expression_only
from rpdask.cells.readers import StoredRows, import_extra, open_store
from rpdask.cells.sorting import ENTRIES_AT_ONCE, Entries, sort_into_rows
from rpdask.data.chunks import Chunks
from rpdask.data.sources import ChunkedSource, MemorySource, cut_into_chunks
from rpdask.execution.memory import check_memory
from rpdask.messages import OptionError, examples


def open_anndata(path: Path, layer: str | None, scratch: PathLike | None) -> CellFile:
    """Open a file or store, and read only its genes."""
    import_extra("anndata")
    try:
        with open_store(path) as root:
            if "matrix/barcodes" in root and "matrix/features" in root:
                _choose_layer(layer, ["X"])
                return _open_cell_ranger(path, root["matrix"])
            if "obs" not in root or "var" not in root:
                raise ValueError("it holds neither AnnData nor a matrix of Cell Ranger 3 or later.")
            if "column-order" in root["obs"].attrs:
                return _open_current(path, root, layer, scratch)
        return _open_early(path, layer)
    except (KeyError, OSError) as error:
        if getattr(error, "errno", None):  # Such as a full disk, which needs no explaining.
            raise
        raise ValueError(f"it is damaged, or is not HDF5 or zarr ({error}).") from None


def _open_current(path: Path, root: Any, layer: str | None, scratch: PathLike | None) -> CellFile:
    keys = {"X": "X", "raw": "raw/X"}
    keys |= {name: f"layers/{name}" for name in root.get("layers", ())}
    keys = {name: key for name, key in keys.items() if _is_matrix(root, key)}
    chosen = _choose_layer(layer, list(keys))
    var = _read_element(root["raw/var" if keys[chosen] == "raw/X" else "var"])
    obs = root["obs"].attrs
    return CellFile(
        matrix=_open_matrix(path, root, keys[chosen], scratch),
        genes=_gene_names(var),
        obs_columns=list(obs["column-order"]),
        read_obs=partial(_read_obs, path),
        read_ids=partial(_read_ids, path, obs["_index"]),
        notes=_other_layers(chosen, list(keys)) if layer is None else [],
    )


def _open_early(path: Path, layer: str | None) -> CellFile:
    """Read whole a file from before anndata 0.7, whose layout only anndata knows."""
    check_memory(2 * path.stat().st_size, "Reading it", "Save it again with a newer anndata.")
    anndata = import_extra("anndata")
    with warnings.catch_warnings(action="ignore"):  # They all say that the layout is old.
        data = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
    matrices = {"X": data.X, "raw": data.raw and data.raw.X, **data.layers}
    present = [name for name, X in matrices.items() if X is not None]
    chosen = _choose_layer(layer, present)
    X = matrices[chosen]
    source = MemorySource(sparse.csr_array(X) if sparse.issparse(X) else X)
    is_raw = chosen == "raw" and "raw" not in data.layers
    return CellFile(
        matrix=source.as_chunked(),
        genes=_gene_names(data.raw.var if is_raw else data.var),
        obs_columns=list(data.obs),
        read_obs=lambda name: data.obs[name].reset_index(drop=True),
        read_ids=data.obs_names.tolist,
        notes=_other_layers(chosen, present) if layer is None else [],
    )


def _open_cell_ranger(path: Path, matrix: Any) -> CellFile:
    """Its CSC matrix of genes by cells is a CSR matrix of cells by genes."""
    n_genes, n_cells = map(int, matrix["shape"][:])
    reader = StoredRows(path, "matrix", n_genes)
    chunks = Chunks(cut_into_chunks(reader, n_cells, matrix["data"].shape[0]))
    features = matrix["features"]
    fields = {"name": "name", "gene_ids": "id", "feature_types": "feature_type"}
    genes = pd.DataFrame({ours: features[theirs].asstr()[:] for ours, theirs in fields.items()})
    barcodes = matrix["barcodes"].asstr()[:]
    source = ChunkedSource(chunks, n_genes, True)
    return gene_expression_only(CellFile(source, genes, [], pd.Series, barcodes.tolist))


def _is_matrix(root: Any, key: str) -> bool:
    if key not in root:
        return False
    return len(getattr(root[key], "shape", None) or root[key].attrs.get("shape", ())) == 2


def _choose_layer(layer: str | None, present: list[str]) -> str:
    chosen = "raw" if layer == ".raw" else layer or "X"
    if chosen not in present:
        raise OptionError(
            "it has no matrix {chosen!r}. Give {layer} one of those that it has: {present}.",
            chosen=chosen,
            present=examples(present, 20) or "none",
        )
    return chosen


def _other_layers(chosen: str, present: list[str]) -> list[str]:
    others = [name for name in present if name != chosen]
    return [f"Using the matrix X. The other layers are {examples(others)}."] if others else []


def _open_matrix(path: Path, root: Any, key: str, scratch: PathLike | None) -> ChunkedSource:
    stored = root[key]
    is_dense = hasattr(stored, "shape")
    n_cells, n_genes = map(int, stored.shape if is_dense else stored.attrs["shape"])
    n_stored = n_cells * n_genes if is_dense else int(stored["data"].shape[0])
    if not is_dense and stored.attrs["encoding-type"] == "csc_matrix":
        dtype = stored["data"].dtype
        return sort_into_rows(_by_columns(stored), (n_cells, n_genes), n_stored, dtype, scratch)
    chunks = cut_into_chunks(StoredRows(path, key, n_genes), n_cells, n_stored)
    return ChunkedSource(Chunks(chunks), n_genes, not is_dense)


def _by_columns(stored: Any) -> Iterator[Entries]:
    bounds = stored["indptr"][:].astype(np.int64)
    for start in range(0, bounds[-1], ENTRIES_AT_ONCE):
        stop = min(start + ENTRIES_AT_ONCE, int(bounds[-1]))
        columns = np.arange(len(bounds) - 1).repeat(np.diff(bounds.clip(start, stop)))
        yield Entries(stored["indices"][start:stop], columns, stored["data"][start:stop])


def _gene_names(var: pd.DataFrame) -> pd.DataFrame:
    aliases = {str(name): x.astype(str).to_numpy() for name, x in var.items() if _is_text(x)}
    return pd.DataFrame({"_index": var.index.astype(str).to_numpy()} | aliases)


def _is_text(cells: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(cells.astype(object)) == "string"


def _read_element(element: Any) -> Any:
    return import_extra("anndata.io").read_elem(element)


def _read_obs(path: Path, name: str) -> "pd.Series[Any]":
    with open_store(path) as root:
        obs = root["obs"]
        values = _read_element(obs[name])
        if f"__categories/{name}" in obs:  # As anndata 0.7 stored a categorical column.
            values = pd.Categorical.from_codes(values, _read_element(obs[f"__categories/{name}"]))
    return pd.Series(values, name=name)


def _read_ids(path: Path, name: str) -> list[str]:
    return _read_obs(path, name).astype(str).tolist()
