"""Single cells: against logistic regression and CellTypist, from large files, and on workers.

    python benchmarks/cells.py FOLDER [--parts peers,unassigned,files,workers] [--shrink N]

FOLDER keeps the simulated h5ad files, which take 5 GB. `--shrink` divides the numbers of cells.
CellTypist is left out unless CELLTYPIST_PYTHON names a Python that has it. The method was tuned on
tissues 1 and 7, which are not among these.
"""

import argparse
import os
import subprocess
import threading
import time
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd
import psutil
from report import best_seconds, print_table, rounded, run_command
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from tissues import Tissue, log_normalized

import rpdask
from rpdask.execution.executors import Cluster

TISSUES = {
    "24 types": {"number": 11},
    "24 other types": {"number": 12},
    "40 types, shallow": {"number": 13, "n_lineages": 8, "n_subtypes": 5, "depth": 900},
    "10 types, deep": {"number": 14, "n_lineages": 5, "n_subtypes": 2, "depth": 4000},
}
CELLTYPIST_PYTHON = os.environ.get("CELLTYPIST_PYTHON")
N_TEST = 2000
BYTES_PER_SECOND = 1e8  # Assumed of the scheduler, for the estimate: a gigabit network.
MAX_SUMMING_TASKS = 512


def automatic(**options):
    return rpdask.AutoRPEnsembleClassifier(random_state=0, **options)


def ours(X, y, X_test):
    return automatic(n_jobs=1).fit(X, y).predict(X_test)


def logistic(X, y, X_test):
    model = LogisticRegression(max_iter=200).fit(log_normalized(X), y)
    return model.predict(log_normalized(X_test))


def celltypist_run(X, y, X_test):
    """Time only CellTypist's training, and return its predictions too."""
    with TemporaryDirectory() as folder:
        sparse.save_npz(f"{folder}/X", log_normalized(X), compressed=False)
        sparse.save_npz(f"{folder}/X_test", log_normalized(X_test), compressed=False)
        np.save(f"{folder}/y", y)
        script = Path(__file__).with_name("celltypist_peer.py")
        subprocess.run([CELLTYPIST_PYTHON, script, folder], check=True)
        with np.load(f"{folder}/result.npz") as result:
            return float(result["seconds"]), result["predicted"]


def timed(method, *data):
    start = time.perf_counter()
    predicted = method(*data)
    return time.perf_counter() - start, predicted


def peers(folder, shrink):
    rows = {}
    for place, (name, settings) in enumerate(TISSUES.items()):
        tissue = Tissue(**settings)
        X_test, y_test = tissue.draw(N_TEST, 1)
        for n_cells in sorted({2000, max(20_000 // shrink, 2000)}):
            data = *tissue.draw(n_cells, 0), X_test
            with threadpool_limits(1), warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                runs = {"rpdask": (best_seconds(lambda d=data: ours(*d), 2), ours(*data))}
                runs["Logistic"] = timed(logistic, *data)
                if CELLTYPIST_PYTHON and (place == 0 or n_cells == 2000):  # It is slow.
                    runs["CellTypist"] = celltypist_run(*data)
            rows[f"{name}, {n_cells:,} cells"] = {
                method: f"{rounded(seconds)} s, {100 * (predicted != y_test).mean():.1f}"
                for method, (seconds, predicted) in runs.items()
            }
    print_table("Fit and predict on one core: time, and error in %", pd.DataFrame(rows).T)


def unassigned(folder, shrink):
    rows = {}
    for name, settings in TISSUES.items():
        tissue = Tissue(**settings)
        X, y = tissue.draw(2500, 0)
        X_test, y_test = tissue.draw(N_TEST, 1)
        found = []
        false = []
        for lineage in np.unique(y // tissue.n_subtypes):
            known = y // tissue.n_subtypes != lineage
            model = automatic(unassigned=0.05).fit(X[known], y[known])
            is_unassigned = model.predict(X_test) == model.unassigned_label_
            is_new = y_test // tissue.n_subtypes == lineage
            found.append(is_unassigned[is_new].mean())
            false.append(is_unassigned[~is_new].mean())
        shares = {"New lineage": np.mean(found), "Worst": min(found), "Known": np.mean(false)}
        rows[name] = {column: f"{100 * share:.1f}" for column, share in shares.items()}
    print_table("Cells left unassigned at a rate of 5%, in %", pd.DataFrame(rows).T)


def cell_file(folder, n_cells, seed=0):
    """Write a file unless it is there. A smaller one holds the first cells of a larger one."""
    path = folder / f"{'test' if seed else 'train'}_{n_cells}.h5ad"
    if not path.exists():
        Tissue(**TISSUES["24 types"]).write(path.with_suffix(".part"), n_cells, seed)
        path.with_suffix(".part").rename(path)
    return path


def files(folder, shrink):
    test = cell_file(folder, 10_000, seed=1)
    truth = rpdask.read_cells(test, "cell_type").labels.to_numpy()
    model = folder / "model.rpd"
    output = folder / "predictions.parquet"
    rows = {}
    for n_cells in 20_000 // shrink, 50_000 // shrink, 500_000 // shrink:
        path = cell_file(folder, n_cells)
        options = "--threads", 1, "--quiet", "-o"
        fit = run_command("fit", path, "--label", "cell_type", "--seed", 0, *options, model)
        predict = run_command("predict", model, path, *options, output)
        run_command("predict", model, test, *options, output)
        error = (pd.read_parquet(output)["prediction"].to_numpy() != truth).mean()
        rows[f"{n_cells:,}"] = {
            "fit": f"{rounded(fit[0])} s, {fit[1]:.0f} MB",
            "predict, the same cells": f"{rounded(predict[0])} s, {predict[1]:.0f} MB",
            "Error on new cells": f"{100 * error:.1f}%",
        }
    print_table("The commands on an h5ad file, on one core", pd.DataFrame(rows).T)


@contextmanager
def counting_traffic():
    """Count the pickled bytes that tasks take and return, and the seconds spent waiting on them."""
    counts = Counter()
    stream = Cluster.stream

    def size(value):
        return len(cloudpickle.dumps(value))

    def counted(self, task, shared, batches, receive, lost=None):
        summed = shared.combine and shared.function.__name__

        def counting(batch, result):
            counts["sums" if summed else "samples"] += size(result)
            counts[f"largest {summed}"] = size(result) if summed else 0
            receive(batch, result)

        counts["shared"] += size(shared)
        counts["tasks"] += size(batches)
        start = time.perf_counter()
        stream(self, task, shared, batches, counting, lost)
        counts["seconds"] += time.perf_counter() - start

    with mock.patch.object(Cluster, "stream", counted):
        yield counts


@contextmanager
def watching_memory(peaks):
    """Keep in `peaks` the most memory of this process, and of any of its workers."""
    is_done = threading.Event()

    def watch():
        this = psutil.Process()
        while not is_done.wait(0.2):
            for process in this, *this.children():
                role = "driver" if process == this else "worker"
                with suppress(psutil.Error):
                    peaks[role] = max(peaks[role], process.memory_info().rss / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    yield
    is_done.set()


def fit_file(path):
    start = time.perf_counter()
    model = automatic().fit(rpdask.read_cells(path, "cell_type"))
    return time.perf_counter() - start, model


def workers(folder, shrink):
    n_cells = 500_000 // shrink
    path = cell_file(folder, n_cells)
    small = cell_file(folder, n_cells // 10)
    test = rpdask.read_cells(cell_file(folder, 10_000, seed=1))
    rows = {}
    expected = None
    for name, n_workers in {"1 worker": 1, "2 workers": 2, "2, of which one is killed": 2}.items():
        peaks = Counter()
        with rpdask.open_cluster(workers=n_workers, threads=1, wait_for=n_workers) as client:
            fit_file(small)[1].predict(test)  # The workers import what they need.
            if "killed" in name:
                victim = psutil.Process(min(client.run(os.getpid).values()))
                threading.Timer(float(rows["2 workers"]["fit, s"]) / 2, victim.kill).start()
            with watching_memory(peaks):
                seconds, model = fit_file(path)
                predict_seconds, _ = timed(model.predict, rpdask.read_cells(path))
            probabilities = model.predict_proba(test)
            if n_workers == 1:
                expected = probabilities
                estimate = estimate_for_an_atlas(small, path, n_cells)
        rows[name] = {
            "fit, s": f"{seconds:.1f}",
            "predict, s": f"{predict_seconds:.1f}",
            "Driver, MB": round(peaks["driver"]),
            "Worker, MB": round(peaks["worker"]),
            "Same probabilities": np.array_equal(probabilities, expected),
        }
    print_table(f"{n_cells:,} cells on a local cluster", pd.DataFrame(rows).T)
    print(estimate)


def estimate_for_an_atlas(small, path, n_cells):
    """Extrapolate one worker's fit to 50 million cells on 100 workers, with nothing overlapping."""
    driver_seconds = []
    for file in small, path:
        with counting_traffic() as counts:
            seconds, _ = fit_file(file)
        driver_seconds.append(seconds - counts["seconds"])
    growth = 50e6 / n_cells
    measured = sum(counts[kind] for kind in ("sums", "samples", "shared", "tasks"))
    one_of_each_sum = sum(size for name, size in counts.items() if name.startswith("largest"))
    n_bytes = MAX_SUMMING_TASKS * one_of_each_sum + counts["samples"]
    n_bytes += 100 * counts["shared"] + growth * counts["tasks"]
    parts = {
        "on each worker": counts["seconds"] * growth / 100,
        "in transfer": n_bytes / BYTES_PER_SECOND,
        "on the driver": max(driver_seconds[1] - driver_seconds[0], 0) / 0.9 * growth,
    }
    return (
        f"\nThrough the scheduler in that fit: {measured / 1e6:,.0f} MB, of a file of "
        f"{path.stat().st_size / 1e6:,.0f} MB.\nAn estimate for 50 million cells on 100 workers: "
        f"{n_bytes / 1e9:.1f} GB, and {sum(parts.values()):.0f} s ("
        f"{', '.join(f'{seconds:.0f} {where}' for where, seconds in parts.items())})."
    )


PARTS = {part.__name__: part for part in (peers, unassigned, files, workers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--shrink", type=int, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts.split(","):
        PARTS[part](arguments.folder, arguments.shrink)
