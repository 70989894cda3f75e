"""Timing and printing that the benchmarks share."""

import time

import pandas as pd


def best_seconds(job, repeats=5):
    """Give the shortest of a few runs, after one that warms the caches."""
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(title, table):
    """Print a data frame as Markdown."""
    print(f"\n### {title}\n\n| {table.index.name or ''} | {' | '.join(map(str, table.columns))} |")
    print("|---" + "|--:" * table.shape[1] + "|")
    for name, *cells in table.itertuples():
        print(f"| {name} | {' | '.join('' if pd.isna(cell) else str(cell) for cell in cells)} |")
