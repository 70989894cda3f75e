"""The scores of held-out predictions. Predictions have a first axis of repeats throughout."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers
from rpdask.evaluation import intervals
from rpdask.evaluation.fits import Predicted
from rpdask.evaluation.intervals import Sampling, Score, Statistic, weighted_mean
from rpdask.evaluation.samples import Samples

Scores = dict[str, Score]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Scorer:
    """Scores predictions of the `scored` rows, beside guessing from the `train` rows' labels."""

    train: Samples
    scored: Samples
    sampling: Sampling

    @property
    def commonest(self) -> int:
        """The class that guessing would always answer."""
        return int(np.bincount(self.train.labels).argmax())

    def main_scores(self, predicted: Predicted) -> Scores:
        """Return error, balanced error and AUC, or for amounts two errors and R squared."""
        guessed = main_statistics(self.scored.truth, self._guess())
        scores = {}
        for name, statistic in main_statistics(self.scored.truth, predicted).items():
            baseline = guessed[name].estimate
            if name == "r_squared":
                scores[name] = self._r_squared(statistic, baseline)
            elif self.scored.is_regression:
                scores[name] = intervals.size_score(statistic, self.sampling, baseline)
            else:
                scores[name] = intervals.share_score(statistic, self.sampling, baseline)
        return scores

    def recalls(self, predicted: Integers) -> Scores:
        """Return the share of each class that is found, by the name of the class."""
        labels = self.scored.labels
        return {
            str(self.scored.classes[g]): intervals.share_score(
                weighted_mean(predicted == g, labels == g), self.sampling, g == self.commonest
            )
            for g in np.unique(labels)
        }

    def diagnostic_scores(self, called: Mask, positive: int) -> Scores:
        """Score calls of the positive class. A blind call's predictive value is the prevalence."""
        actual = self.scored.labels == positive
        parts = {
            "sensitivity": (actual, positive == self.commonest),
            "specificity": (~actual, positive != self.commonest),
            "positive_predictive_value": (called, actual.mean()),
            "negative_predictive_value": (~called, 1 - actual.mean()),
        }
        right = called == actual
        return {
            name: intervals.share_score(weighted_mean(right, among), self.sampling, baseline)
            for name, (among, baseline) in parts.items()
        }

    def differences(self, first: Predicted, second: Predicted) -> Scores:
        """Return each main score of the first predictions, minus that of the second."""
        firsts = main_statistics(self.scored.truth, first)
        seconds = main_statistics(self.scored.truth, second)
        of_shares = not self.scored.is_regression
        return {
            name: intervals.difference_score(firsts[name], seconds[name], self.sampling, of_shares)
            for name in firsts
        }

    def _guess(self) -> Predicted:
        guess = self.train.y.mean() if self.train.is_regression else self.commonest
        shape = (1, len(self.scored))
        return Predicted(np.full(shape, guess), np.zeros((*shape, len(self.scored.classes))))

    def _r_squared(self, statistic: Statistic, baseline: float) -> Score:
        unexplained = statistic._replace(estimate=1 - statistic.estimate)
        size = intervals.size_score(unexplained, self.sampling, 1 - baseline)
        return Score(statistic.estimate, size.standard_error, 1 - size.high, 1 - size.low, baseline)


def main_statistics(truth: Integers | Floats, predicted: Predicted) -> dict[str, Statistic]:
    """Compute the main scores. One that these rows leave undefined is left out."""
    if predicted.scores.shape[-1] == 0:
        return _amount_statistics(truth, predicted.values)
    wrong = predicted.values != truth
    present = np.unique(truth)
    statistics = {
        "error": weighted_mean(wrong, np.ones(len(truth))),
        "balanced_error": intervals.average([weighted_mean(wrong, truth == g) for g in present]),
    }
    if len(present) > 1:
        distinct = present[1:] if predicted.scores.shape[-1] == 2 else present
        areas = [_area(truth == g, predicted.scores[:, :, g]) for g in distinct]
        statistics["auc"] = intervals.average(areas)
    return statistics


def consensus(predicted: Predicted) -> Integers:
    """Return each row the class that most repeats predict. The mean score settles ties."""
    n_classes = predicted.scores.shape[-1]
    votes = sum(np.eye(n_classes, dtype=np.int16)[repeat] for repeat in predicted.values)
    is_tied = votes == np.max(votes, axis=1, keepdims=True)
    return np.where(is_tied, predicted.scores.mean(axis=0), -np.inf).argmax(axis=1)


def score_frame(scores: Mapping[str, Score]) -> pd.DataFrame:
    """Tabulate scores, with a row for each."""
    return pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="score"))


def _amount_statistics(truth: Floats, predicted: Floats) -> dict[str, Statistic]:
    everyone = np.ones(len(truth))
    squared = weighted_mean(np.square(predicted - truth), everyone)
    root = float(np.sqrt(squared.estimate))
    statistics = {
        "root_mean_squared_error": Statistic(root, squared.influence / (2 * root or 1), everyone),
        "mean_absolute_error": weighted_mean(np.abs(predicted - truth), everyone),
    }
    if np.ptp(truth) > 0:
        variance = weighted_mean(np.square(truth - truth.mean())[None], everyone)
        unexplained = squared.estimate / variance.estimate
        influence = (unexplained * variance.influence - squared.influence) / variance.estimate
        statistics["r_squared"] = Statistic(1 - unexplained, influence, everyone)
    return statistics


def _area(positive: Mask, scores: Floats) -> Statistic:
    """Compute each repeat's area under the ROC curve, with DeLong's influences, and average."""
    wins = np.empty(scores.shape)
    for repeat, values in enumerate(scores):
        wins[repeat, positive] = _share_below(values[positive], values[~positive])
        wins[repeat, ~positive] = 1 - _share_below(values[~positive], values[positive])
    of_positives = weighted_mean(wins, positive)
    of_negatives = weighted_mean(wins, ~positive)
    return Statistic(
        of_positives.estimate,
        of_positives.influence + of_negatives.influence,
        positive / positive.sum() + ~positive / (~positive).sum(),
    )


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, find the share of the others that are lower. A tie counts as half."""
    ordered = np.sort(others)
    n_below = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return n_below / (2 * len(others))
