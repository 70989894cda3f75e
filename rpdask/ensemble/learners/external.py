"""Any scikit-learn classifier as a base learner."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.ensemble.learners.base import Bounds, Learner, Rules, count_in_turn
from rpdask.execution.cancellation import stop_if_cancelled
from rpdask.kernels.scoring import UNKNOWN, ClassBounds, labels_of

_FOLDS = 5


def by_class_index(classifier: BaseEstimator, classes: list[Any]) -> BaseEstimator:
    """Copy a classifier, keying its weights of classes by the indices that it will be fitted to."""
    index = {label: i for i, label in enumerate(classes)}
    rekeyed = {
        name: {index[label]: weight for label, weight in weights.items()}
        for name, weights in classifier.get_params().items()
        if name.endswith("class_weight")
        and isinstance(weights, dict)
        and set(weights) <= set(index)
    }
    return clone(classifier).set_params(**rekeyed)


@dataclass(frozen=True)
class External(Learner):
    """A classifier that is cloned and really refitted for every fold."""

    name = "external"
    # Training error is no default here: a tree's is zero on every projection.
    error_estimates = ("cv", "training", "loo", "split")

    classifier: BaseEstimator
    error_estimate: str = "cv"

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        labels = labels_of(layout.scored)
        templates = [self._seeded(key) for key in keys]

        def count(block: int, rows: Floats, limit: int) -> tuple[int, int]:
            errors = 0
            for fold, votes in self._estimate(templates[block], rows, layout):
                errors += int(np.sum(votes != labels[fold]))
                if errors >= limit:
                    return errors, UNKNOWN
            return errors, errors

        return count_in_turn(projected, count)

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        votes = np.empty((len(keys), layout.n_scored), np.int16)
        classifiers = np.empty(len(keys), object)
        labels = labels_of(layout.train)
        for block, rows in enumerate(projected):
            template = self._seeded(keys[block])
            for fold, fold_votes in self._estimate(template, rows, layout):
                votes[block, fold] = fold_votes
            classifiers[block] = template.fit(rows.T[: len(labels)].copy(), labels)
        return votes, {"classifiers": classifiers}

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        pairs = zip(rules["classifiers"], projected, strict=True)
        return np.array([classifier.predict(rows.T) for classifier, rows in pairs], np.int16)

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        return 1e-4

    def seconds_to_vote(self, rules: Rules) -> float:
        return 1e-6

    def allows_centring(self) -> bool:
        return not get_tags(self.classifier).input_tags.positive_only

    def allows_rescaling(self) -> bool:
        return False  # A penalty or a radius has a unit.

    def holds_rows(self) -> bool:
        return True  # It may, as a support vector machine does.

    def _seeded(self, key: np.uint64) -> BaseEstimator:
        """Clone the classifier, and give the block's seed to each part that has none."""
        unseeded = [
            name
            for name, value in self.classifier.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        return clone(self.classifier).set_params(**dict.fromkeys(unseeded, int(key) % 2**31))

    def _estimate(
        self, template: BaseEstimator, rows: Floats, layout: ClassBounds
    ) -> Iterator[tuple[slice | NDArray[np.bool_], Integers]]:
        """Yield the places of some scored rows, and the votes on them, until all have one."""
        labels = labels_of(layout.train)
        train = rows.T[: len(labels)]
        scored = rows.T[layout.scored[0] :]
        if self.error_estimate in ("training", "split"):
            yield slice(None), clone(template).fit(train.copy(), labels).predict(scored.copy())
            return
        n_folds = len(labels) if self.error_estimate == "loo" else min(_FOLDS, len(labels))
        for first in range(n_folds):
            stop_if_cancelled()
            fold = np.arange(len(labels)) % n_folds == first  # Stratified, as rows are by class.
            yield fold, clone(template).fit(train[~fold], labels[~fold]).predict(train[fold])
