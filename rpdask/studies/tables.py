"""A study's table of mean errors, in the forms that papers and notebooks take."""

import html
import re
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from rpdask import plotting
from rpdask._files import atomic_write
from rpdask.tables.writer import write_table

OUTPUTS = ("runs.csv", "table.csv", "table.txt", "table.md", "table.tex", "errors.png")
SCORES = {"error": "Test error", "balanced_error": "Balanced test error", "auc": "Test AUC"}
_MAX_PANELS = 24
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "\n": " "}
_LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's mean scores and their standard errors, in per cent, and count its runs."""
    cells = (100 * runs[list(SCORES)]).groupby(
        [runs[x] for x in ("data", "n", "method")], sort=False
    )
    table = cells["error"].agg(
        error_pct="mean", se="sem", runs="count", failed=lambda x: x.isna().sum()
    )
    for score in list(SCORES)[1:]:
        table[f"{score}_pct"] = cells[score].mean()
        table[f"{score}_se"] = cells[score].sem()
        table[f"{score}_runs"] = cells[score].count()
    return table.round(4).reset_index()


def grid(runs: pd.DataFrame, score: str = "error") -> list[list[str]]:
    """Write one score as text, with a column for each method. The first row is the heading."""
    methods = list(dict.fromkeys(runs["method"]))
    rows: dict[tuple[str, int], list[str]] = {}
    n_failed = summarise(runs)["failed"]
    for cell in summarise(runs.assign(error=runs[score])).assign(failed=n_failed).itertuples():
        parts = []
        if cell.runs > 0:
            parts.append(f"{cell.error_pct:.2f}")
        if cell.runs > 1:
            parts.append(f"({cell.se:.2f})")
        if cell.failed > 0:
            parts.append(f"[{cell.failed} failed]")
        rows.setdefault((cell.data, cell.n), []).append(" ".join(parts))
    return [["data", "n", *methods], *([data, str(n), *cells] for (data, n), cells in rows.items())]


def as_text(rows: list[list[str]], score: str = "error") -> str:
    """Align the grid."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows)
    return "\n".join([f"{SCORES[score]} (%): mean (standard error)", *lines, ""])


def as_markdown(rows: list[list[str]]) -> str:
    """Write the grid as a Markdown table."""
    safe = [
        [re.sub(r"([\\`*_\[\]|$])", r"\\\1", html.escape(" ".join(x.split()))) for x in row]
        for row in rows
    ]
    safe.insert(1, ["---", *["--:"] * (len(rows[0]) - 1)])
    return "".join(f"| {' | '.join(row)} |\n" for row in safe)


def as_latex(rows: list[list[str]]) -> str:
    """Write the grid as a LaTeX tabular."""
    head, *body = (
        " & ".join(x.translate(str.maketrans(_LATEX)) for x in row) + r" \\" for row in rows
    )
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def write_results(runs: pd.DataFrame, folder: Path, score: str) -> None:
    """Write the runs, the table in each form, and the plot."""
    write_table([runs], folder / "runs.csv")
    write_table([summarise(runs)], folder / "table.csv")
    rows = grid(runs, score)
    texts = {"txt": as_text(rows, score), "md": as_markdown(rows), "tex": as_latex(rows)}
    for suffix, text in texts.items():
        with atomic_write(folder / f"table.{suffix}") as file:
            file.write(text.encode())
    names = list(dict.fromkeys(runs["data"]))[:_MAX_PANELS]
    across = 2 if len(names) == 4 else min(len(names), 3)
    down = -(-len(names) // across)
    with mpl.rc_context(plotting.LITERAL_TEXT), atomic_write(folder / "errors.png") as file:
        figure = Figure((4.2 * across, 3.4 * down), dpi=130, layout="constrained")
        for i, name in enumerate(names):
            ax = figure.add_subplot(down, across, i + 1)
            plotting.StudyDisplay.from_results(runs.assign(error=runs[score]), name, ax=ax)
            ax.set_ylabel(SCORES[score])
        figure.savefig(file, format="png")
