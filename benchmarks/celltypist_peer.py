"""Train CellTypist with its defaults, for cells.py, and save its seconds and its predictions.

CellTypist 1.7 needs a scikit-learn before 1.8, so this runs in an environment of its own.
"""

import sys
import time
from pathlib import Path

import anndata
import celltypist
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

folder = Path(sys.argv[1])
X, X_test = (sparse.csr_matrix(sparse.load_npz(folder / f"{name}.npz")) for name in ("X", "X_test"))
labels = np.load(folder / "y.npy").astype(str)
genes = [f"gene{j}" for j in range(X.shape[1])]
with threadpool_limits(1):
    start = time.perf_counter()
    model = celltypist.train(X, labels, genes, n_jobs=1)
    seconds = time.perf_counter() - start
test = anndata.AnnData(X_test, var=pd.DataFrame(index=genes))
predicted = celltypist.annotate(test, model).predicted_labels["predicted_labels"]
np.savez(folder / "result.npz", seconds=seconds, predicted=predicted.to_numpy().astype(int))
