"""Timing and printing that the benchmarks share."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import psutil


def best_seconds(job, repeats=5, warm=True):
    """Give the shortest of a few runs, after one that warms the caches."""
    if warm:
        job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def rows_for(n, p, classes=2, form=None, seed=0):
    """Draw normal rows whose classes differ in the first eight features."""
    X, y = np.random.default_rng(seed).normal(size=(n, p)), np.arange(n) % classes
    X[:, :8] += np.random.default_rng(0).normal(0, 0.6, (classes, min(p, 8)))[y]
    return X if form is None else form(X), y


def rounded(number):
    """Write two significant digits, with no exponent."""
    return np.format_float_positional(number, 2, fractional=False, trim="-")


def print_table(title, table):
    """Print a data frame as Markdown."""
    print(f"\n### {title}\n\n| {table.index.name or ''} | {' | '.join(map(str, table.columns))} |")
    print("|---" + "|--:" * table.shape[1] + "|")
    for name, *cells in table.itertuples():
        print(f"| {name} | {' | '.join('' if pd.isna(cell) else str(cell) for cell in cells)} |")


def seconds_in_r(package, call, repeats=3, **arrays):
    """Time an R call. None if R lacks the package."""
    code = f"cat(min(replicate({repeats + 1}, system.time({call})[[3]])))"
    printed = run_r(package, code, **arrays)
    return printed and float(printed)


def run_r(package, code, **arrays):
    """Give what R prints, on one thread with the arrays as variables. None without the package."""
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"suppressMessages(library({package}))"]
        for name, values in arrays.items():
            np.asarray(values, float).T.tofile(f"{folder}/{name}")
            lines.append(
                f"{name} <- matrix(readBin('{name}', 'double', {values.size}), {len(values)})"
            )
        lines.append(code)
        if shutil.which("Rscript") is None:
            return None
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", "-e", "; ".join(lines)]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if "there is no package called" in done.stderr:
        return None
    done.check_returncode()
    return done.stdout


def run_command(*arguments):
    """Run `rpdask` with these arguments. Give its seconds, and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "rpdask", *map(str, arguments)]
    peak = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6
