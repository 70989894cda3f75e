"""Lay out the rows for a plain ensemble's search. All that can fail does so before a task runs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rpdask._typing import Integers, Matrix
from rpdask.data.folds import sort_by_class
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import ColumnStatistics, Scaling, describe_columns
from rpdask.data.sources import stack_rows
from rpdask.ensemble.learners import Learner
from rpdask.ensemble.projections import ProjectionKind
from rpdask.ensemble.rowspace import cheapest_space
from rpdask.ensemble.search import Search
from rpdask.execution.memory import check_memory
from rpdask.kernels.scoring import ClassBounds
from rpdask.messages import Message

# While the tasks' blocks are joined, the allocator keeps much of the memory that they had.
PEAK_PER_MODEL_BYTE = 1.5


@dataclass(frozen=True)
class EnsembleSettings:
    """A plain ensemble's arguments, checked and with every default resolved."""

    learner: Learner
    projection: ProjectionKind
    n_components: int
    n_blocks: int
    block_size: int
    n_rounds: int
    error_estimate: str
    standardize: bool

    def scaling(self, statistics: ColumnStatistics) -> Scaling:
        """Choose the scaling of features with these statistics."""
        mixes_all = self.learner.affine_invariant and self.projection == "gaussian"
        return statistics.scaling(
            self.standardize,
            center=self.learner.allows_centring(),
            rescale=self.learner.allows_rescaling(),
            n_mixed=self.n_components if mixes_all else None,
        )


class LabelledRows(NamedTuple):
    """Rows, and the index of each one's class. Without classes, every index is zero."""

    X: Matrix
    labels: Integers


class Plan(NamedTuple):
    """A search that lacks only its seed, and what its rows told about the features."""

    search: Search
    statistics: ColumnStatistics

    def seeded(self, seed: int) -> Search:
        """Complete the search."""
        return replace(self.search, seed=seed)


def plan_search(
    settings: EnsembleSettings, train: LabelledRows, validation: LabelledRows | None = None
) -> Plan:
    """Scale the rows and sort them by class, with any validation rows after the training rows."""
    X = train.X
    statistics = describe_columns(X)
    scaling = settings.scaling(statistics)
    order, train_bounds = sort_by_class(train.labels)
    scored_order = order
    scored_bounds = train_bounds
    if validation is not None:
        scored_order, scored_bounds = sort_by_class(validation.labels)
        scored_bounds += len(order)
        order = np.concatenate([order, scored_order + len(order)])
        X = stack_rows([X, validation.X])

    n_bytes = X.size * X.dtype.itemsize + bytes_of_scaled_rows(X)
    check_memory(n_bytes, "The fit", "Use fewer rows or features, or allow more memory.")
    rows = scale_rows(X, scaling, order)
    search = Search(
        space=cheapest_space(rows, settings.projection, settings.n_components),
        layout=ClassBounds(train_bounds, scored_bounds, settings.error_estimate == "loo"),
        learner=settings.learner,
        block_size=settings.block_size,
        seed=0,
        scaling=scaling,
        positions=np.argsort(scored_order),
    )
    model_bytes = settings.n_blocks * search.bytes_per_block
    check_memory(model_bytes, "The model", Message("Lower {n_blocks} or {n_components}."))
    peak = n_bytes + PEAK_PER_MODEL_BYTE * model_bytes
    check_memory(peak, "The fit", Message("Lower {n_blocks}."))
    return Plan(search, statistics)


def bytes_of_scaled_rows(X: Matrix) -> int:
    """Count the copies that a search holds: in float64 and float32, or sparse and transposed."""
    return X.size * (2 * 12 if sparse.issparse(X) else 8 + 4)
