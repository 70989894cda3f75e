"""RPEnsemble and rpdask on the same splits, for the cells that differ from the paper's table.

    python benchmarks/same_splits.py DATA_FOLDER

Both use 100 blocks, since R is slow. R must be able to load RPEnsemble.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from report import print_table, run_r

from rpdask import rpensemble as rp
from rpdask.studies.ingredients import file_data

B1, GRID = 100, (3, 5, 7, 9, 11)
CELLS = [  # Data, training rows, base, splits.
    ("ionosphere", 50, "knn", 20),
    ("musk2", 100, "LDA", 15),
    ("musk2", 100, "knn", 10),
    ("musk2", 200, "knn", 5),
    ("mice", 500, "knn", 3),
]


def errors(data, n, base, seed):
    X, y, X_test, y_test, _ = data.split(n, 1000, seed)
    y, y_test = (1 + (labels == max(data.y)) for labels in (y, y_test))
    estimate, p1 = "training" if base == "LDA" else "loo", np.mean(y == 1)
    block = f"RPChoose(X, c(y), X_test, 5, 50, '{base}', c{GRID}, 'Gaussian', '{estimate}')"
    code = f"set.seed({seed}); out <- replicate({B1}, {block}); cat(RPalpha(out, c(y), {p1}), out)"
    their_alpha, *votes = map(float, run_r("RPEnsemble", code, X=X, y=y, X_test=X_test).split())
    theirs = np.reshape(votes, (B1, -1)).T
    ours = rp.rp_parallel(X, y, XTest=X_test, d=5, B1=B1, base=base, estmethod=estimate, k=GRID)
    cases = {
        "rpdask": (ours, rp.rp_alpha(ours, y, p1)),
        "R's votes, our alpha": (theirs, rp.rp_alpha(theirs, y, p1)),
        "R": (theirs, their_alpha),
    }
    return {
        name: 100 * np.mean(rp.rp_ensemble_class(out, n, alpha=alpha) != y_test)
        for name, (out, alpha) in cases.items()
    }


if __name__ == "__main__":
    rows = {}
    for name, n, base, n_splits in CELLS:
        data = file_data(Path(sys.argv[1], f"{name}.csv.gz"), fill="mean")
        found = pd.DataFrame([errors(data, n, base, seed) for seed in range(n_splits)])
        gap = found["rpdask"] - found["R"]
        difference = f"{gap.mean():+.1f} ({gap.sem():.1f})"
        rows[f"{name}, {n}, {base}"] = {
            "splits": n_splits,
            **found.mean().round(1),
            "rpdask less R": difference,
        }
    print_table("Test error (%) on the same splits", pd.DataFrame(rows).T)
