"""Everything that an evaluation measured, from which its tables, verdict and report are made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rpdask._typing import Integers
from rpdask.data.normalizing import Normalization
from rpdask.evaluation.batches import BatchEffect
from rpdask.evaluation.cross_validation import FoldWork, Outcome
from rpdask.evaluation.features import feature_table
from rpdask.evaluation.fits import Predicted, Training
from rpdask.evaluation.intervals import Score
from rpdask.evaluation.peers import PEERS
from rpdask.evaluation.permutations import PermutationTest
from rpdask.evaluation.scores import Mask, Scorer, Scores, consensus
from rpdask.evaluation.splitting import Splits

SIGNIFICANCE = 0.05
MEANINGLESS = "meaningless: the model does not beat chance"


@dataclass(frozen=True)
class Findings:
    """The folds' outcomes, and the scores that follow from them."""

    estimator: BaseEstimator
    splits: Splits
    work: FoldWork
    positive_reason: str
    outcomes: list[Outcome]
    permutations: PermutationTest | None = None
    batches: BatchEffect | None = None
    with_equal_priors: Predicted | None = None

    @property
    def classes(self) -> list[str]:
        """The names of the classes. A regression has none."""
        return list(map(str, self.splits.train.classes))

    @cached_property
    def scorer(self) -> Scorer:
        """What scores any predictions of these rows."""
        return Scorer(self.splits.train, self.splits.scored, self.splits.sampling())

    @cached_property
    def normalization(self) -> Normalization:
        """What the estimator does to each row."""
        return Training(self.estimator, self.splits.train).normalization

    @cached_property
    def predicted(self) -> Predicted:
        """The model's held-out predictions, by repeat."""
        return self.splits.pool_predictions([outcome.predicted for outcome in self.outcomes])

    @cached_property
    def scores(self) -> Scores:
        """The main scores, and those of the positive class."""
        scores = self.scorer.main_scores(self.predicted)
        if self.work.positive is None:
            return scores
        called = self.predicted.values == self.work.positive
        return scores | self.scorer.diagnostic_scores(called, self.work.positive)

    @cached_property
    def recalls(self) -> Scores:
        """The share of each class that is found."""
        return self.scorer.recalls(self.predicted.values) if self.classes else {}

    @cached_property
    def confusion(self) -> Integers:
        """The number of samples, by true class and by the class that most repeats predict."""
        return self.count(self.predicted)

    def count(self, predicted: Predicted) -> Integers:
        """Make the confusion matrix of any predictions, counting each sample once."""
        n = len(self.classes)
        cells = self.splits.scored.labels * n + consensus(predicted)
        return np.bincount(cells, minlength=n * n).reshape(n, n)

    @cached_property
    def missed_classes(self) -> list[int]:
        """The classes of which fewer than half of the samples are found, worst first."""
        sizes = self.confusion.sum(axis=1)
        found = self.confusion.diagonal()
        missed = np.flatnonzero(2 * found < sizes).tolist()
        return sorted(missed, key=lambda g: found[g] / sizes[g])

    @property
    def chance(self) -> float:
        """The best balanced error, or R squared, that a model can expect without the features."""
        return 1 - 1 / len(self.recalls) if self.classes else 0.0

    @cached_property
    def decides_better_than_chance(self) -> bool:
        """Whether the interval of the balanced error, or of R squared, excludes guessing."""
        if self.classes:
            return self.scores["balanced_error"].high < self.chance
        return "r_squared" in self.scores and self.scores["r_squared"].low > 0

    @cached_property
    def beats_chance(self) -> bool:
        """The answer of a permutation test of the model if there is one, else of the intervals."""
        test = self.permutations
        if test is not None and test.is_of_model and len(test.shuffled) + 1 > 1 / SIGNIFICANCE:
            return test.p_value < SIGNIFICANCE
        return self.decides_better_than_chance or (
            "auc" in self.scores and self.scores["auc"].low > 0.5
        )

    @cached_property
    def called_at_threshold(self) -> Mask:
        """Whether each row is called positive at its fold's operating point."""
        calls = [x.predicted.scores[:, self.work.positive] >= x.threshold for x in self.outcomes]
        return self.splits.pool(calls)

    @cached_property
    def operating_point(self) -> Scores:
        """The scores at the thresholds that were chosen for the wanted sensitivity."""
        if self.work.positive is None or self.work.sensitivity is None:
            return {}
        return self.scorer.diagnostic_scores(self.called_at_threshold, self.work.positive)

    @property
    def threshold(self) -> float:
        """The median of the folds' thresholds."""
        return float(np.median([x.threshold for x in self.outcomes if x.threshold is not None]))

    @cached_property
    def panels(self) -> dict[int, Scores]:
        """The main scores of each size of panel."""
        pool = self.splits.pool_predictions
        return {
            size: self.scorer.main_scores(pool([x.panels[size][1] for x in self.outcomes]))
            for size in self.work.panel_sizes
        }

    @cached_property
    def comparison(self) -> dict[str, dict[str, tuple[Score, Score]]]:
        """For each other method and main score: its own score, and the model's minus that."""
        comparison = {}
        for name in PEERS if self.work.compare else ():
            theirs = self.splits.pool_predictions([x.peers[name] for x in self.outcomes])
            own = self.scorer.main_scores(theirs)
            differences = self.scorer.differences(self.predicted, theirs)
            comparison[name] = {score: (own[score], differences[score]) for score in own}
        return comparison

    @cached_property
    def features(self) -> pd.DataFrame:
        """Every feature, most important first. The index holds their positions."""
        importances = [outcome.importances for outcome in self.outcomes]
        table = feature_table(self.estimator, self.splits.train, importances)
        for size in self.work.panel_sizes:
            chosen = np.concatenate([outcome.panels[size][0] for outcome in self.outcomes])
            table[f"panel_{size}"] = np.bincount(chosen, minlength=len(table)) / len(self.outcomes)
        if not self.beats_chance:
            table["note"] = MEANINGLESS
        return table.sort_values("importance", ascending=False, kind="stable")

    @property
    def error_name(self) -> str:
        """The score that stands for the error."""
        return "error" if self.classes else "root_mean_squared_error"
