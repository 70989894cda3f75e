"""Our errors beside the paper's. It runs studies/paper_real_data.toml, or resumes it.

python benchmarks/paper.py DATA_FOLDER RESULTS_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from report import print_table

from rpdask import run_study
from rpdask.studies.tables import summarise

if __name__ == "__main__":
    data, results = sys.argv[1:]
    runs = run_study(
        Path(__file__).parents[1] / "studies/paper_real_data.toml", results, data_folder=data
    )
    ours = summarise(runs).assign(base=lambda table: table["method"].str[3:].str.lower())
    paper = pd.read_csv(Path(data, "paper_errors.csv")).rename(columns={"dataset": "data"})
    both = ours.merge(paper, on=["data", "n", "base"], suffixes=("", "_paper"))
    far = (both["error_pct"] - both["error_pct_paper"]).abs() > 3 * np.hypot(
        both["se"], both["se_paper"]
    )
    text = "{error_pct:.1f} ({se:.2f}) / {error_pct_paper:.1f}"
    both["cell"] = [text.format(**row) + " **\\***" * bool(far[i]) for i, row in both.iterrows()]
    both["row"] = both["data"] + ", " + both["n"].astype(str)
    table = both.pivot_table("cell", "row", "method", "first", sort=False).rename_axis(None)
    print_table("Test error (%): ours (standard error) / the paper's", table)
    print(f"\n{far.sum()} of {len(both)} cells differ by more than three combined standard errors.")
    print(f"The fits took {runs['seconds'].sum() / 60:.0f} core-minutes.")
