"""Draw the README's plot from the tables in the docs.

python benchmarks/plot.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
N_REAL = 15  # The real sets come first in their table.


def table_under(page, heading):
    section = (DOCS / page).read_text().partition(heading)[2]
    lines = next(part for part in section.split("\n\n") if part.startswith("|")).splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return pd.DataFrame(rows, columns=head).set_index(head[0]).astype(str)


def draw_speed(ax):
    ratios = table_under("benchmarks.md", "## Against R")["times R"].astype(int)[::-1]
    ax.bar_label(ax.barh(ratios.index, ratios, 0.6), padding=3)
    ax.set(xlabel="Times as fast as R's RPEnsemble, on one core", xlim=(0, 1.12 * ratios.max()))
    ax.set_title("Speed, by base and rows x features", loc="left")


def draw_accuracy(ax):
    errors = table_under("automatic.md", "### Up to 200 training rows")
    errors = errors[~errors.index.str.startswith("**")].astype(float)
    real, ends = np.arange(len(errors)) < N_REAL, (0, 60)
    for rows, name, marker in (real, "real data", "o"), (~real, "simulated", "^"):
        ax.scatter(errors["forest"][rows], errors["auto"][rows], 24, marker=marker, label=name)
    ax.plot(ends, ends, color="grey", linewidth=0.8, zorder=0)
    ax.text(43, 46, "equal error", color="grey", ha="right")
    ax.set(xlabel="Random forest's test error, %", ylabel="Automatic ensemble's, %")
    ax.set(xlim=(-1, 60), ylim=(-1, 60))
    ax.set_title(f"Accuracy on {len(errors)} sets of up to 200 rows", loc="left")
    ax.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    figure = Figure((9, 3.4), dpi=130, layout="constrained")
    for draw, ax in zip((draw_speed, draw_accuracy), figure.subplots(1, 2), strict=True):
        draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "headline.png", metadata={"Software": None})
