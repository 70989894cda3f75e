"""Simulated single-cell counts: lineages that differ much, subtypes that differ little, and
programmes of genes that vary together in every class."""

import numba
import numpy as np
import pandas as pd
from scipy import sparse

CELLS_AT_ONCE = 50


class Tissue:
    """One `number` always has the same classes. Class c is of lineage c // n_subtypes."""

    def __init__(self, number, n_genes=20_000, n_lineages=6, n_subtypes=4, depth=1500):
        rng = np.random.default_rng(number)

        def effects(n_effects, share, size):
            shape = n_effects, n_genes
            return rng.normal(0, size, shape) * (rng.random(shape) < share)

        means = rng.normal(0, 1.9, n_genes)
        means = means + np.repeat(effects(n_lineages, 0.05, 1.2), n_subtypes, axis=0)
        self.means = (means + effects(len(means), 0.012, 0.7)).astype(np.float32)
        self.programmes = effects(10, 0.1, 0.3).astype(np.float32)
        self.shares = rng.dirichlet(np.full(len(means), 2.0))
        self.n_subtypes = n_subtypes
        self.depth = depth

    def draw(self, n_cells, seed):
        """Draw cells as CSR counts, and their classes."""
        rng = np.random.default_rng(seed)
        classes = rng.choice(len(self.means), n_cells, p=self.shares)
        parts = []
        for some in np.array_split(classes, -(-n_cells // CELLS_AT_ONCE)):
            activities = rng.standard_normal((len(some), len(self.programmes)), np.float32)
            rates = np.exp(self.means[some] + activities @ self.programmes)
            depths = rng.lognormal(np.log(self.depth), 0.4, len(some))
            arrays = _poisson_rows(rates, rates.sum(axis=1) / depths, rng)
            parts.append(sparse.csr_array(arrays, rates.shape, copy=True))
        return sparse.vstack(parts, format="csr"), classes

    def write(self, path, n_cells, seed):
        """Write cells to an h5ad file, 10,000 at a time, with their class as `cell_type`."""
        import anndata
        import h5py

        classes = []
        with h5py.File(path, "w") as file:
            for start in range(0, n_cells, 10_000):
                X, some = self.draw(min(n_cells - start, 10_000), [seed, start])
                classes.append(some)
                if start == 0:
                    anndata.io.write_elem(file, "X", X, dataset_kwargs={"indptr_dtype": "int64"})
                else:
                    anndata.io.sparse_dataset(file["X"]).append(X)
            names = pd.Index([f"type {c:02}" for c in range(len(self.means))], object)
            labels = pd.Categorical.from_codes(np.concatenate(classes), names)
            cells = pd.Index([f"cell{i}" for i in range(n_cells)], object)
            genes = pd.Index([f"gene{j}" for j in range(X.shape[1])], object)
            anndata.io.write_elem(file, "obs", pd.DataFrame({"cell_type": labels}, cells))
            anndata.io.write_elem(file, "var", pd.DataFrame(index=genes))
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})


def log_normalized(X):
    """Scale each row to 10,000 counts, and take log(1 + x)."""
    X = X.copy()
    X.data = np.log1p(X.data * np.repeat(1e4 / X.sum(axis=1), np.diff(X.indptr)))
    return X


@numba.njit
def _poisson_rows(rates, gaps, rng):
    """Count the arrivals of a Poisson process in intervals as long as the rates.

    That takes one random number for each count, where a draw for each gene would take 13 times
    as many. `gaps` holds each row's mean time between arrivals.
    """
    counts = np.empty(rates.size, np.float32)
    genes = np.empty(rates.size, np.int32)
    bounds = np.zeros(len(rates) + 1, np.int32)
    n_stored = 0
    for row in range(len(rates)):
        wait = rng.standard_exponential() * gaps[row]
        for gene in range(rates.shape[1]):
            wait -= rates[row, gene]
            if wait < 0:
                count = 0
                while wait < 0:
                    count += 1
                    wait += rng.standard_exponential() * gaps[row]
                counts[n_stored] = count
                genes[n_stored] = gene
                n_stored += 1
        bounds[row + 1] = n_stored
    return counts[:n_stored], genes[:n_stored], bounds
