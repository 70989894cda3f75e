"""Draw the README's plot from the tables in the docs.

python benchmarks/plot.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def table_under(page, heading):
    section = (DOCS / page).read_text().partition(heading)[2]
    lines = next(part for part in section.split("\n\n") if part.startswith("|")).splitlines()
    head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return pd.DataFrame(rows, columns=head).set_index(head[0]).astype(str)


def draw_speed(ax):
    ratios = table_under("benchmarks.md", "## Against R")[::-1]
    places = np.arange(len(ratios))
    for name, shift in ("AVX-512", 0.2), ("AVX2", -0.2):
        bars = ax.barh(places + shift, ratios[name].astype(int), 0.38, label=name)
        ax.bar_label(bars, padding=3, fontsize=8)
    ax.set_yticks(places, ratios.index)
    ax.set(xlabel="Times as fast as R's RPEnsemble, on one core", xmargin=0.12)
    ax.set_title("Speed, by base and rows x features", loc="left")
    ax.legend(frameon=False, loc="center right")


def draw_accuracy(ax):
    errors = table_under("automatic.md", "### Every set")
    errors = errors[~errors.index.str.startswith("**")].astype(float)
    aside = errors.index.str.endswith("†")
    for rows, name, marker in (~aside, "tuned on", "o"), (aside, "set aside", "^"):
        ax.scatter(errors["logistic"][rows], errors["rpdask"][rows], 24, marker=marker, label=name)
    ax.plot((0, 48), (0, 48), color="grey", linewidth=0.8, zorder=0)
    ax.text(41, 43, "equal error", color="grey", ha="right")
    ax.set(xlabel="Logistic regression's test error, %", ylabel="Automatic ensemble's, %")
    ax.set(xlim=(-1, 48), ylim=(-1, 48))
    ax.set_title(f"Accuracy on {len(errors)} real wide sets", loc="left")
    ax.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    figure = Figure((9, 3.4), dpi=130, layout="constrained")
    for draw, ax in zip((draw_speed, draw_accuracy), figure.subplots(1, 2), strict=True):
        draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "headline.png", metadata={"Software": None})
