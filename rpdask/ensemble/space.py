"""Where a block draws and tries its candidates."""

from dataclasses import dataclass, field, replace

import numpy as np

from rpdask._typing import Floats, Integers, Keys
from rpdask.data.folds import Fold, sort_by_class
from rpdask.data.rows import Rows
from rpdask.ensemble.projections import (
    ProjectionKind,
    Projections,
    count_picked,
    draw_projections,
)
from rpdask.execution.fingerprints import digest
from rpdask.kernels.scoring import ClassBounds


@dataclass(frozen=True)
class Space:
    """Candidates that act on the features themselves. `RowSpace` is the shortcut for wide rows."""

    rows: Rows
    kind: ProjectionKind
    n_components: int
    # Of the features' chances to be picked. None makes them equal.
    cumulative_weights: Floats | None = field(default=None, kw_only=True)

    @property
    def n_picked(self) -> int | None:
        """The number of features that a candidate picks, or None if it mixes them all."""
        return count_picked(self.kind, self.n_components, self.rows.n_features)

    def values_per_component(self, n_features: int) -> int:
        """Count what is drawn, and stored, for one component of a projection of this width."""
        if self.kind == "axis":
            return 1
        return self.n_picked or n_features

    @property
    def cells_per_candidate(self) -> int:
        """The number of values that trying one candidate holds in memory."""
        drawn = self.n_components * self.values_per_component(self.rows.n_features)
        return drawn + (self.n_picked or self.n_components) * self.rows.n_rows

    @property
    def seconds_per_candidate(self) -> float:
        """A guess at the time to draw a candidate and project the rows."""
        n_drawn = self.values_per_component(self.rows.n_features)
        n_products = self.rows.n_stored if self.n_picked is None else n_drawn * self.rows.n_rows
        return self.n_components * (1e-9 * n_drawn + 1.5e-11 * n_products)

    def draw(self, keys: Keys) -> Projections:
        """Draw one candidate for each key."""
        n_features = self.rows.n_features
        return draw_projections(
            self.kind, keys, self.n_components, n_features, self.cumulative_weights
        )

    def lift(self, winners: Projections, keys: Keys) -> Projections:
        """Turn each block's winner into a projection of the original features."""
        return winners

    def digest_of_a_draw(self) -> str:
        """Identify a user's projection function by what it draws, as its name tells too little."""
        return digest(self.draw(np.zeros(1, np.uint64)).weights)

    def restrict(self, labels: Integers, fold: Fold) -> tuple["Space", ClassBounds]:
        """Keep a fold's training rows, sorted by class, followed by its held-out rows."""
        order, bounds = sort_by_class(labels[fold.train])
        rows = self.rows.take(np.concatenate([fold.train[order], fold.held_out]))
        return replace(self, rows=rows), ClassBounds(bounds, bounds, leave_out=True)
