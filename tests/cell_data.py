"""Small simulated counts, and the field's files that hold them."""

import gzip

import numpy as np
import pandas as pd
from scipy import io, sparse

TYPES = np.array(["B", "NK", "T", "myeloid"], object)


def draw_cells(n_cells, seed, n_genes=300, depth=900):
    """Draw counts of four types, each with its own markers."""
    fixed = np.random.default_rng(0)
    effects = fixed.normal(0, 1.2, (4, n_genes)) * (fixed.random((4, n_genes)) < 0.15)
    rates = np.exp(fixed.normal(0, 2, n_genes) + effects)
    rates /= rates.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(seed)
    types = rng.integers(4, size=n_cells)
    depths = rng.lognormal(np.log(depth), 0.3, (n_cells, 1))
    return sparse.csr_matrix(rng.poisson(rates[types] * depths).astype(np.float32)), TYPES[types]


def names(prefix, n):
    return pd.Index([f"{prefix}{i}" for i in range(n)], object)


def write_anndata(path, X, obs, genes=None, var=None, raw=None, **more):
    import anndata

    # The anndata that installs beside pandas 3 cannot write its new type of text.
    with pd.option_context("future.infer_string", False):
        genes = names("g", X.shape[1]) if genes is None else pd.Index(list(genes), object)
        cells = pd.DataFrame(obs, names("c", X.shape[0]))
        data = anndata.AnnData(X, cells, pd.DataFrame(var, genes), **more)
        if raw is not None:
            data.raw = anndata.AnnData(raw, var=pd.DataFrame(index=names("r", raw.shape[1])))
        (data.write_zarr if str(path).endswith(".zarr") else data.write_h5ad)(path)


def write_10x(folder, X, feature_types=None):
    """Write what Cell Ranger 3 does: gzipped files, with genes in rows."""
    folder.mkdir()
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, X.T.astype(int), comment="metadata_json: {}")
    features = {
        "id": names("ENSG", X.shape[1]),
        "name": names("g", X.shape[1]),
        "type": "Gene Expression" if feature_types is None else feature_types,
    }
    plain = {"sep": "\t", "header": False, "index": False}
    pd.DataFrame(features).to_csv(folder / "features.tsv.gz", **plain)
    pd.Series(names("c", X.shape[0])).to_csv(folder / "barcodes.tsv.gz", **plain)
