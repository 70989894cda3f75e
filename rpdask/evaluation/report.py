"""One self-contained HTML page about an evaluation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask.evaluation import wording
from rpdask.evaluation.features import N_TOP
from rpdask.evaluation.findings import Findings
from rpdask.evaluation.methods import describe_methods
from rpdask.evaluation.samples import beside_samples
from rpdask.evaluation.scores import consensus
from rpdask.evaluation.summary import Origin
from rpdask.evaluation.verdict import verdict
from rpdask.reports.figures import Figure
from rpdask.reports.page import PageTable, tabulate, write_page

_MAX_FEATURES = 200
_MAX_SAMPLES = 200
_N_WORST_PREDICTIONS = 20
_FORMATS = {"row": "d", "line": "d", "label": ".5g", "prediction": ".5g"}


def write_report(
    path: PathLike, findings: Findings, figures: Mapping[str, Figure], origin: Origin
) -> None:
    """Write the page."""
    train = findings.splits.train
    worst = _misclassified(findings) if findings.classes else _largest_errors(findings)
    main_scores = next(iter(findings.comparison.values()), {})

    def pick(*names: str) -> list[Figure]:
        return [figures[name] for name in names if name in figures]

    write_page(
        path,
        "rpdask.evaluation",
        "report.html",
        title=" from ".join(filter(None, [f"Predicting {train.label_name}", origin.source])),
        findings=findings,
        origin=origin,
        pick=pick,
        verdict=verdict(findings, origin.spell),
        scores=tabulate(wording.score_rows(findings)),
        operating_point=tabulate(wording.operating_rows(findings)),
        features=_features(findings),
        n_top=N_TOP,
        panels=tabulate(wording.panel_rows(findings)) if findings.panels else None,
        comparisons=[tabulate(wording.comparison_rows(findings, name)) for name in main_scores],
        batches=_batches(findings),
        n_worst=len(worst),
        worst=tabulate(worst.head(_MAX_SAMPLES), _FORMATS),
        methods=describe_methods(findings),
    )


def _features(findings: Findings) -> PageTable:
    """Tabulate the top features, and any others that panels often chose."""
    table = findings.features.drop(columns="note", errors="ignore")
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    in_panels = [f"panel_{size}" for size in findings.work.panel_sizes]
    is_shown = (table["rank"] <= _MAX_FEATURES) | (table[in_panels] >= 0.5).any(axis=1)
    shown = table[is_shown].rename(columns=lambda name: name.replace("_", " "))
    formats = {name.replace("_", " "): ".0%" for name in ("top_share", *in_panels)}
    formats |= {"importance": ".2%", "correlation": ".2f"}
    return tabulate(shown.astype({"higher in": "string"}), formats)


def _misclassified(findings: Findings) -> pd.DataFrame:
    """List the samples that most repeats get wrong, most confident mistakes first."""
    samples = findings.splits.scored
    labels = samples.labels
    called = consensus(findings.predicted)
    own_scores = findings.predicted.scores.mean(axis=0)[np.arange(len(labels)), labels]
    kind = "probability" if findings.outcomes[0].has_probabilities else "score"
    names = np.array(findings.classes, object)
    columns = {
        "label": names[labels],
        "prediction": names[called],
        "repeats wrong": (findings.predicted.values != labels).sum(axis=0),
        f"{kind} of its label": own_scores,
    }
    wrong = np.flatnonzero(called != labels)
    return beside_samples(samples, columns).iloc[wrong[np.argsort(own_scores[wrong])]]


def _largest_errors(findings: Findings) -> pd.DataFrame:
    samples = findings.splits.scored
    predicted = findings.predicted.values.mean(axis=0)
    residuals = samples.y - predicted
    columns = {"label": samples.y, "prediction": predicted, "residual": residuals}
    largest = np.argsort(-np.abs(residuals))[:_N_WORST_PREDICTIONS]
    return beside_samples(samples, columns).iloc[largest]


def _batches(findings: Findings) -> PageTable | None:
    if findings.batches is None:
        return None
    name = findings.error_name
    heading = f"{wording.title(name)} when left out"
    headings = {f"n_{label}": f"of {label}" for label in findings.classes} | {name: heading}
    table = findings.batches.table.rename(columns=headings).rename(index=str).reset_index()
    return tabulate(table, {heading: wording.number_format(name)})
