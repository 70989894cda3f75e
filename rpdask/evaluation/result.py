"""The result of `evaluate`: its tables, and the files that they are written to."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rpdask._files import PathLike, atomic_write, check_output
from rpdask.evaluation import wording
from rpdask.evaluation.batches import BatchEffect
from rpdask.evaluation.findings import Findings
from rpdask.evaluation.methods import describe_methods
from rpdask.evaluation.permutations import PermutationTest
from rpdask.evaluation.samples import beside_samples
from rpdask.evaluation.scores import score_frame
from rpdask.evaluation.summary import Origin, summarize
from rpdask.evaluation.verdict import verdict
from rpdask.messages import examples
from rpdask.tables.writer import write_table

if TYPE_CHECKING:
    from rpdask.reports.figures import Figure

OUTPUTS = ("report.html", "scores.json", "predictions.csv", "features.csv")


class Evaluation:
    """What `rpdask.evaluate` found. Printing it gives the verdict and the tables of scores."""

    def __init__(self, findings: Findings, origin: Origin | None = None) -> None:
        self.findings = findings
        self.origin = origin or Origin()

    @property
    def verdict(self) -> str:
        """Whether the model beats chance and the majority class, and which classes it misses."""
        return "\n".join(verdict(self.findings, self.origin.spell))

    @property
    def beats_chance(self) -> bool:
        """Whether there is evidence of any signal. If not, the features are meaningless."""
        return self.findings.beats_chance

    @property
    def methods(self) -> str:
        """A paragraph for a paper, with the versions and the seed."""
        return describe_methods(self.findings)

    @property
    def seed(self) -> int:
        """The `random_state` that repeats this evaluation."""
        return self.findings.splits.seed

    @property
    def positive(self) -> Any:
        """The class that sensitivity is about, or None."""
        positive = self.findings.work.positive
        return None if positive is None else self.findings.splits.train.classes.tolist()[positive]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each score's `estimate`, `standard_error`, `low`, `high`, and `baseline` of guessing."""
        recalls = {f"recall_{name}": score for name, score in self.findings.recalls.items()}
        return score_frame(self.findings.scores | recalls)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each sample in each repeat: its IDs, `repeat`, `fold`, `label` and `prediction`.

        `probability_CLASS` follows for each class, or `score_CLASS` if the model gives none.
        """
        findings = self.findings
        samples = findings.splits.scored
        values, scores = findings.predicted
        columns = {
            "repeat": np.arange(len(values)).repeat(len(samples)) + 1,
            "fold": findings.splits.fold_numbers().ravel() + 1,
            "label": np.tile(samples.y, len(values)),
            "prediction": samples.classes[values.ravel()] if findings.classes else values.ravel(),
        }
        prefix = "probability" if findings.outcomes[0].has_probabilities else "score"
        for g, name in enumerate(findings.classes):
            columns[f"{prefix}_{name}"] = scores[:, :, g].ravel()
        if findings.operating_point:
            columns["positive_at_threshold"] = findings.called_at_threshold.ravel()
        return beside_samples(samples, columns, len(values))

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each `feature`, best first: its `importance`, `top_share`, `higher_in`, `correlation`.

        Each `panel_SIZE` is the share of fits that chose it. A `note` marks a model at chance.
        """
        return self.findings.features.reset_index(drop=True)

    @property
    def confusion(self) -> pd.DataFrame | None:
        """The number of samples by true class, and by the class that most repeats predict."""
        if not self.findings.classes:
            return None
        classes = self.findings.splits.train.classes
        index = pd.Index(classes, name="label")
        return pd.DataFrame(self.findings.confusion, index, pd.Index(classes, name="prediction"))

    @property
    def operating_point(self) -> pd.DataFrame | None:
        """The scores at the threshold for the wanted `sensitivity`, laid out as `scores`."""
        return score_frame(self.findings.operating_point) if self.findings.operating_point else None

    @property
    def panels(self) -> pd.DataFrame | None:
        """The main scores for each size of panel, indexed by `n_features` and `score`."""
        frames = {size: score_frame(scores) for size, scores in self.findings.panels.items()}
        return pd.concat(frames, names=["n_features"]) if frames else None

    @property
    def comparison(self) -> pd.DataFrame | None:
        """By `method` and `score`: its `estimate`, and the model's `difference` from that.

        `low` and `high` bound the difference.
        """
        rows = [
            (method, name, own.estimate, difference.estimate, difference.low, difference.high)
            for method, scores in self.findings.comparison.items()
            for name, (own, difference) in scores.items()
        ]
        columns = ["method", "score", "estimate", "difference", "low", "high"]
        return pd.DataFrame(rows, columns=columns).set_index(columns[:2]) if rows else None

    @property
    def permutations(self) -> PermutationTest | None:
        """The permutation test: its `p_value`, `statistic`, `observed` and `shuffled` values."""
        return self.findings.permutations

    @property
    def p_value(self) -> float | None:
        """The permutation test's p-value, or None if there was no test."""
        return None if self.permutations is None else self.permutations.p_value

    @property
    def batches(self) -> BatchEffect | None:
        """The batches' `confounding` with the label, and their `table` and `scores` left out."""
        return self.findings.batches

    def to_json(self) -> str:
        """Return the scores as JSON.

        Returns
        -------
        text : str
            What ``scores.json`` holds. An undefined score is null.
        """
        return json.dumps(summarize(self.findings, self.origin), indent=2, allow_nan=False)

    def write_report(self, path: PathLike) -> None:
        """Write the report alone, as one HTML file.

        Parameters
        ----------
        path : str or path-like
            The file.
        """
        from rpdask.evaluation.report import write_report  # Importing Matplotlib is slow.

        write_report(path, self.findings, self._figures, self.origin)

    def write(self, folder: PathLike) -> None:
        """Write report.html, scores.json, predictions.csv, features.csv and figures/*.svg.

        Parameters
        ----------
        folder : str or path-like
            It is made if need be. The files of an earlier study there are replaced.
        """
        from rpdask.evaluation.figures import FIGURE_NAMES
        from rpdask.reports.figures import write_figures

        prepare_folder(folder)
        figures = self._figures  # Drawn first, so that a failure leaves an earlier study whole.
        write_table([self.predictions], Path(folder, "predictions.csv"))
        write_table([self.features], Path(folder, "features.csv"))
        with atomic_write(Path(folder, "scores.json")) as file:
            file.write(f"{self.to_json()}\n".encode())
        write_figures(figures.values(), Path(folder, "figures"))
        for name in set(FIGURE_NAMES) - set(figures):
            Path(folder, "figures", f"{name}.svg").unlink(missing_ok=True)
        self.write_report(Path(folder, "report.html"))

    @cached_property
    def _figures(self) -> "dict[str, Figure]":
        from rpdask.evaluation.figures import draw_figures

        return draw_figures(self.findings)

    def __repr__(self) -> str:
        findings = self.findings
        scores = wording.as_text(wording.score_rows(findings))
        parts = [self.verdict, f"Scored by {findings.splits.describe()}.\n{scores}"]
        if self.beats_chance:
            parts.append(f"Top features: {examples(self.features['feature'][:10].tolist(), 10)}.")
        if findings.panels:
            parts.append(wording.as_text(wording.panel_rows(findings)))
        if findings.comparison:
            parts.append(wording.as_text(wording.comparison_rows(findings, findings.error_name)))
        return "\n\n".join(parts)


def prepare_folder(folder: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Make a study's folder, and refuse one where an output would replace an input."""
    Path(folder, "figures").mkdir(parents=True, exist_ok=True)
    inputs = list(inputs)
    for name in OUTPUTS:
        check_output(Path(folder, name), inputs)
