"""Check the arguments and the data of a plain classifier's fit, and plan its search."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Integers
from rpdask.data.sources import ChunkedSource, MemorySource, stack_rows
from rpdask.ensemble.learners import Learner, TrainingShape
from rpdask.ensemble.learners.external import External, by_class_index
from rpdask.ensemble.learners.nearest import order_by_content
from rpdask.ensemble.search import Search
from rpdask.ensemble.voting import Risk
from rpdask.estimators import inputs, large_inputs
from rpdask.estimators.decision import check_risk
from rpdask.estimators.settings import (
    check_components,
    check_ensemble,
    check_error_estimate,
    learner_class,
)
from rpdask.execution.fingerprints import digest, fingerprint
from rpdask.fitting.chunked import (
    ChunkedRunner,
    ChunkedSearch,
    Targeted,
    adds_up_over_chunks,
    plan_chunked_search,
)
from rpdask.fitting.planning import EnsembleSettings, LabelledRows, Plan, plan_search
from rpdask.fitting.runner import Runner


class LabelledSource(NamedTuple):
    """Rows in memory or in chunks, and the index of each one's class."""

    source: MemorySource | ChunkedSource
    labels: Integers

    def in_memory(self) -> LabelledRows:
        """Return the rows as a matrix. They must be in memory."""
        return LabelledRows(self.source.take(np.arange(len(self.labels))), self.labels)

    def in_chunks(self) -> Targeted:
        """Return the rows as chunks, wherever they are."""
        return Targeted(self.source.as_chunked(), self.labels)


class Problem(NamedTuple):
    """A fit's arguments and data, once they have been checked."""

    settings: EnsembleSettings
    risk: Risk
    classes: NDArray[Any]
    train: LabelledSource
    validation: LabelledSource | None

    @property
    def scored(self) -> LabelledSource:
        """The rows whose votes choose the projections and alpha."""
        return self.validation or self.train

    @property
    def is_in_chunks(self) -> bool:
        return isinstance(self.train.source, ChunkedSource)

    @property
    def runner_class(self) -> type[Runner]:
        return ChunkedRunner if self.is_in_chunks else Runner

    def plan(self) -> Plan:
        """Lay out the search."""
        validation = self.validation
        if self.is_in_chunks:
            chunked = None if validation is None else validation.in_chunks()
            return plan_chunked_search(self.settings, self.train.in_chunks(), chunked)
        gathered = None if validation is None else validation.in_memory()
        return plan_search(self.settings, self.train.in_memory(), gathered)

    def voted_labels(self, search: Search) -> Integers:
        """List the classes of the rows whose votes the blocks keep."""
        labels = self.scored.labels
        return labels[search.positions] if isinstance(search, ChunkedSearch) else labels

    def digest(self) -> str:
        """Digest the rows and the labels, for a checkpoint."""
        parts = [part for part in (self.train, self.validation) if part is not None]
        if self.is_in_chunks:
            return fingerprint([(source.fingerprint(), labels) for source, labels in parts])
        matrices = [part.in_memory().X for part in parts]
        X = matrices[0] if len(matrices) == 1 else stack_rows(matrices)
        return digest(X, self.train.labels, self.scored.labels)


def check_problem(
    estimator: Any, X: Any, y: Any, X_val: Any, y_val: Any, may_pass_over_chunks: bool = True
) -> Problem:
    """Check what `RPEnsembleClassifier.fit` was given. X's columns become the estimator's."""
    if (X_val is None) != (y_val is None):
        raise ValueError("Give both X_val and y_val, or neither.")
    estimate = check_error_estimate(estimator.error_estimate, estimator.base, X_val is not None)
    X = large_inputs.open_rows(estimator, X)
    y, y_val = inputs.in_memory(y, y_val)
    can_pass = may_pass_over_chunks and adds_up_over_chunks(learner_class(estimator.base))
    source: MemorySource | ChunkedSource
    if can_pass and large_inputs.is_searched_in_chunks(estimator, X):
        source = large_inputs.adopt_columns(estimator, X)
    else:
        source = MemorySource(inputs.check_rows(estimator, X, reset=True))
    n_rows, n_features = source.shape
    classes, labels = inputs.encode_classes(inputs.check_targets(y, n_rows))
    train = LabelledSource(source, labels)
    risk = check_risk(estimator, classes, labels)
    learner = _make_learner(estimator, estimate, train, classes)
    n_components = check_components(
        estimator.n_components, n_features, learner, estimate, np.bincount(labels), classes
    )
    settings = check_ensemble(estimator, learner, n_components, estimate, estimator.n_rounds)
    validation = None
    if X_val is not None:
        held_out = _check_validation_rows(estimator, X_val, isinstance(source, ChunkedSource))
        y_val = inputs.check_targets(y_val, held_out.shape[0], "y_val")
        validation = LabelledSource(held_out, inputs.encode_validation_labels(y_val, classes))
    return Problem(settings, risk, classes, train, validation)


def _check_validation_rows(
    estimator: Any, X_val: Any, in_chunks: bool
) -> MemorySource | ChunkedSource:
    X_val = large_inputs.open_rows(estimator, X_val)
    if isinstance(X_val, ChunkedSource):
        X_val = large_inputs.in_models_columns(estimator, X_val)
        return X_val if in_chunks else MemorySource(inputs.gather(X_val))
    return MemorySource(inputs.check_rows(estimator, X_val, reset=False, name="X_val"))


def _make_learner(
    estimator: Any, estimate: str, train: LabelledSource, classes: NDArray[Any]
) -> Learner:
    kind = learner_class(estimator.base)
    if kind is External:
        return External(by_class_index(estimator.base, classes.tolist()), estimate)
    if isinstance(train.source, ChunkedSource):
        return kind()
    n_rows, n_features = train.source.shape
    if estimate == "loo":
        n_rows -= 1
    shape = TrainingShape(n_rows, n_features, order_by_content(*train.in_memory()))
    return kind.for_data(shape, n_neighbors=estimator.n_neighbors)
