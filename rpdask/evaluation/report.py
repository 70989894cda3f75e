"""One self-contained HTML page about an evaluation."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import rpdask
from rpdask import plotting
from rpdask._files import PathLike, atomic_write
from rpdask.evaluation.cross_validation import Evaluation, score_table
from rpdask.tables.preparation import Preparation
from rpdask.tables.table import Table

_STYLE: Any = {**plotting.LITERAL_TEXT, "axes.spines.top": False, "axes.spines.right": False}
_MAX_CURVES = 10
_MAX_COUNTS = 15  # A larger confusion matrix has no room for numbers.


def write_report(
    path: PathLike,
    title: str,
    result: Evaluation,
    table: Table,
    notes: list[str],
    settings: dict[str, Any],
) -> None:
    """Write the page. The evaluation must have been made `in_detail`."""
    outcomes, classes = result.outcomes, result.classes
    alpha = float(np.mean([x.alpha or 0 for x in outcomes])) if len(classes) == 2 else None
    importances = pd.concat([x.importances for x in outcomes], axis=1).fillna(0).mean(axis=1)
    rows = Preparation.learn(table).apply(table)
    figures = {
        "Held-out votes": (
            plotting.VoteDisplay(result.pooled("shares"), result.truth, classes, alpha).plot,
            "How the ensemble's voters, called blocks, voted on rows that they never saw."
            + f" A row is called {classes[-1]} above the threshold alpha, here averaged over fits."
            * (alpha is not None),
        ),
        "ROC curve": (
            lambda ax: _draw_roc(result, ax),
            "The folds and repeats are pooled, so the area can differ a little from the table's."
            + " Each class is against the rest." * (alpha is None),
        ),
        "Confusion matrix": (lambda ax: _draw_confusion(result, ax), "Counts over all repeats."),
        "Error against blocks": (
            plotting.ConvergenceDisplay(_pool_curves(result)).plot,
            "Once the curve is level, more blocks would change little. The band is how far chance "
            "moves one fit's error.",
        ),
        "Top features": (
            plotting.ImportanceDisplay(importances).plot,
            "Averaged over the fits. Correlated features share their credit.",
        ),
        "The classes in two dimensions": (
            lambda ax: plotting.ClassViewDisplay.from_data(rows, table.labels, ax=ax),
            "Principal components of the standardised features, found without the labels.",
        ),
    }
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("rpdask.evaluation", ""), autoescape=True
    )
    page = pages.get_template("report.html").render(
        title=title,
        method=result.method,
        scores=score_table(result.scores),
        notes=notes,
        figures=[(name, _picture(draw), caption) for name, (draw, caption) in figures.items()],
        settings=settings,
        version=rpdask.__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _picture(draw: Callable[[Axes], object]) -> str:
    image = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The page's own text has the name in full.
        figure = Figure((5.6, 4.2), dpi=140, layout="constrained")
        draw(figure.subplots())
        figure.savefig(image, format="png", metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()


def _pool_curves(result: Evaluation) -> pd.DataFrame:
    """Average the fits' curves, and their variances."""
    curves = [x.convergence for x in result.outcomes if x.convergence is not None]
    errors, spreads = (np.array([curve[part] for curve in curves]) for part in ("error", "spread"))
    pooled = {"error": errors.mean(axis=0), "spread": np.sqrt((spreads**2).mean(axis=0))}
    return pd.DataFrame(pooled, curves[0].index)


def _draw_roc(result: Evaluation, ax: Axes) -> None:
    proba, handles, names = result.pooled("proba"), [], []
    for g, name in list(enumerate(result.classes))[len(result.classes) == 2 :][:_MAX_CURVES]:
        if 0 < np.mean(result.truth == name) < 1:
            curve = plotting.RocCurveDisplay.from_predictions(
                result.truth == name, proba[:, g], ax=ax
            )
            handles.append(curve.line_)
            names.append(f"{plotting.short(name)}: {curve.roc_auc:.3f}")
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    plotting.add_legend(ax, handles, names, loc="lower right", title="AUC")


def _draw_confusion(result: Evaluation, ax: Axes) -> None:
    plotting.ConfusionMatrixDisplay.from_predictions(
        result.truth,
        result.pooled("predicted"),
        labels=result.classes,
        display_labels=list(map(plotting.short, result.classes)),
        include_values=len(result.classes) <= _MAX_COUNTS,
        xticks_rotation="vertical" if len(result.classes) > 3 else "horizontal",
        values_format="d",
        text_kw={"fontsize": "small"},
        cmap="Blues",
        colorbar=False,
        ax=ax,
    )
