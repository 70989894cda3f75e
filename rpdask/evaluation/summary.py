"""An evaluation as plain values, for JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

from rpdask.evaluation.findings import Findings
from rpdask.evaluation.intervals import Score
from rpdask.evaluation.verdict import Spell, verdict
from rpdask.messages import spell_for_python


@dataclass(frozen=True)
class Origin:
    """What only the caller knows: where the data came from, and how the run was started."""

    source: str | None = None
    notes: Sequence[str] = ()
    command: str | None = None
    spell: Spell = spell_for_python


def summarize(findings: Findings, origin: Origin) -> dict[str, Any]:
    """Collect the scores. A part that was not asked for is left out."""
    test = findings.permutations
    positive = findings.work.positive
    summary: dict[str, Any] = {
        "verdict": verdict(findings, origin.spell),
        "beats_chance": findings.beats_chance,
        "method": findings.splits.describe(),
        "rows": len(findings.splits.train),
        "classes": findings.classes,
        "positive": None if positive is None else findings.classes[positive],
        "seed": findings.splits.seed,
        **findings.scores,
        "p_value": None if test is None else test.p_value,
    }
    if findings.classes:
        summary["recall"] = findings.recalls
        summary["confusion"] = findings.confusion.tolist()
    if test is not None:
        summary["permutations"] = {
            "count": len(test.shuffled),
            "statistic": test.statistic,
            "observed": test.observed,
        }
    if findings.with_equal_priors is not None:
        scores = findings.scorer.main_scores(findings.with_equal_priors)
        recalls = findings.scorer.recalls(findings.with_equal_priors.values)
        summary["with_equal_priors"] = {**scores, "recall": recalls}
    if findings.operating_point:
        summary["operating_point"] = {
            "wanted_sensitivity": findings.work.sensitivity,
            "threshold": findings.threshold,
            **findings.operating_point,
        }
    if findings.panels:
        summary["panels"] = findings.panels
    if findings.comparison:
        summary["comparison"] = {
            method: {name: {**own._asdict(), "difference": x} for name, (own, x) in scores.items()}
            for method, scores in findings.comparison.items()
        }
    if findings.batches is not None:
        summary["batches"] = {
            "name": findings.batches.name,
            "confounding": findings.batches.confounding,
            **findings.batches.scores,
            "each": findings.batches.table.to_dict("index"),
        }
    return _plain(summary)


def _plain(value: Any) -> Any:
    if isinstance(value, Score):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value
