"""Write scores for a reader, in sentences and in tables."""

import numpy as np
import pandas as pd

from rpdask.evaluation.findings import Findings
from rpdask.evaluation.intervals import Score

_TITLES = {"auc": "AUC", "r_squared": "R squared"}
_FORMATS = {
    "auc": ".3f",
    "r_squared": ".3f",
    "root_mean_squared_error": ".4g",
    "mean_absolute_error": ".4g",
}


def title(name: str) -> str:
    """Turn a score's key into words."""
    return _TITLES.get(name, name.replace("_", " "))


def number_format(name: str) -> str:
    """Return the format code of a score. Most are percentages."""
    return _FORMATS.get(name, ".1%")


def number(name: str, value: float, sign: str = "") -> str:
    """Write one value of the named score."""
    return "undefined" if np.isnan(value) else format(value, sign + number_format(name))


def interval(name: str, score: Score, sign: str = "") -> str:
    """Write a score's interval."""
    if np.isnan(score.estimate):
        return ""
    return f"{number(name, score.low, sign)} to {number(name, score.high, sign)}"


def with_interval(name: str, score: Score, sign: str = "") -> str:
    """Write a score, and its interval in brackets."""
    estimate = number(name, score.estimate, sign)
    return estimate if np.isnan(score.estimate) else f"{estimate} ({interval(name, score, sign)})"


def score_rows(findings: Findings) -> pd.DataFrame:
    """Tabulate the model's scores as text."""
    named = [(title(name), name, score) for name, score in findings.scores.items()]
    if len(findings.classes) > 2:  # With two, they are the sensitivity and the specificity.
        named += [(f"recall of {name}", "recall", x) for name, x in findings.recalls.items()]
    rows = [
        (heading, number(name, x.estimate), interval(name, x), number(name, x.baseline))
        for heading, name, x in named
    ]
    guess = "majority class" if findings.classes else "the mean"
    return pd.DataFrame(rows, columns=["score", "estimate", "95% interval", guess])


def operating_rows(findings: Findings) -> pd.DataFrame:
    """Tabulate the scores at the operating point as text."""
    rows = [
        (title(name), number(name, score.estimate), interval(name, score))
        for name, score in findings.operating_point.items()
    ]
    return pd.DataFrame(rows, columns=["score", "estimate", "95% interval"])


def panel_rows(findings: Findings) -> pd.DataFrame:
    """Tabulate the scores of each panel, and of all the features."""
    rows = {str(size): scores for size, scores in findings.panels.items()}
    everything = f"all {len(findings.splits.train.names):,}"
    rows[everything] = findings.scorer.main_scores(findings.predicted)
    return pd.DataFrame(
        {"features": size} | {title(name): with_interval(name, x) for name, x in scores.items()}
        for size, scores in rows.items()
    )


def comparison_rows(findings: Findings, name: str) -> pd.DataFrame:
    """Tabulate one score of each method, and the model's difference from it."""
    rows = [("this model", number(name, findings.scores[name].estimate), "")]
    for method, scores in findings.comparison.items():
        own, difference = scores[name]
        rows.append((method, number(name, own.estimate), with_interval(name, difference, "+")))
    return pd.DataFrame(rows, columns=["method", title(name), "this model minus it"])


def as_text(rows: pd.DataFrame) -> str:
    """Align a table for a terminal, with its first column to the left."""
    first, *others = ([name, *cells] for name, cells in rows.items())
    columns = [[cell.ljust(max(map(len, first))) for cell in first]]
    columns += [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in others]
    return "\n".join("   ".join(line).rstrip() for line in zip(*columns, strict=True))
