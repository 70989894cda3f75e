"""The memory that a fit adds to its rows, beside rpdask's estimate, and the size of the model.

    python benchmarks/memory.py

Each case runs in a process of its own, on Linux.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from report import print_table

CASES = [
    ("auto", 20_000, 1000, "float32"),
    ("auto", 2000, 10_000, "float32"),
    ("auto", 200, 100_000, "float32"),
    ("auto", 200_000, 100, "float32"),
    ("auto", 100, 20_000, "float64"),
    ("auto", 1000, 2000, "float64"),
    ("lda", 20_000, 1000, "float64"),
    ("knn", 100, 20_000, "float64"),
    ("knn", 4000, 20, "float64"),
    ("qda", 100_000, 20, "float64"),
]


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def added_by(job):
    """Run a job, and return how far it raised the resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    job()
    return round(megabytes("VmHWM") - before)


def measure(base, n_rows, n_features, dtype):
    import rpdask
    from rpdask.estimators.footprint import fit_bytes

    y = np.arange(n_rows) % 2
    X = np.random.default_rng(0).standard_normal((n_rows, n_features), dtype)
    X[:, :20] += 0.5 * y[:, None]
    plain = base != "auto"
    model = rpdask.RPEnsembleClassifier(base) if plain else rpdask.AutoRPEnsembleClassifier()
    model.set_params(random_state=0).fit(X[:60, :30], y[:60])  # Loads the kernels.
    found = {
        "rows": round(X.nbytes / 1e6),
        "estimate": round(fit_bytes(model, X) / 1e6),
        "fit adds": added_by(lambda: model.fit(X, y)),
        "predict adds": added_by(lambda: model.predict(X[:20_000])),
    }
    with tempfile.TemporaryDirectory() as folder:
        rpdask.save(model, f"{folder}/model.rpd")
        return found | {"saved": round(Path(folder, "model.rpd").stat().st_size / 1e6, 1)}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(*CASES[int(sys.argv[1])])))
    else:
        results = {}
        for i, (base, n_rows, n_features, _) in enumerate(CASES):
            printed = subprocess.check_output([sys.executable, __file__, str(i)])
            results[f"{base}, {n_rows:,} x {n_features:,}"] = json.loads(printed)
        print_table("Megabytes", pd.DataFrame(results, dtype=object).T)
