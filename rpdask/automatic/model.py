"""A fitted automatic ensemble, and its votes on new rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rpdask._typing import Floats, Integers, Matrix, Votes
from rpdask.automatic.ridge import Ridge
from rpdask.automatic.views import LevelRange, View
from rpdask.data.rows import Rows, scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble import voting
from rpdask.ensemble.blocks import Blocks


@dataclass(frozen=True)
class RidgeBlocks:
    """Ridges that were fitted to the same rows, in the same view.

    A ridge gives a row a share for each class, and its blocks split their votes in those shares.
    """

    scaling: Scaling
    ridges: list[Ridge]
    n_blocks: Integers  # (n_ridges,)
    features: Integers  # Those that any of the kernels uses.
    support: Floats  # The scaled training rows, for the kernels: (len(features), n_train).

    def __len__(self) -> int:
        return int(self.n_blocks.sum())

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that the ridges take for a row."""
        return 3e-9 * len(self.scaling.center) + 5e-11 * self.support.size * len(self.ridges)

    def scores(self, rows: Rows) -> Iterator[tuple[Floats, int]]:
        """Yield each ridge's scores on scaled rows, with its number of blocks."""
        for ridge, n_blocks in zip(self.ridges, self.n_blocks.tolist(), strict=True):
            if ridge.precisions is None:
                yield ridge.linear_scores(rows), n_blocks
            else:
                yield ridge.kernel_scores(rows, self.features, self.support), n_blocks

    def is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together."""
        n_features = len(self.scaling.center)
        for ridge in self.ridges:
            n_inputs = n_features if ridge.precisions is None else self.support.shape[1]
            if ridge.coefficients.shape != (len(ridge.intercepts), n_inputs):
                return False
        return len(self.ridges) == len(self.n_blocks) and len(self.features) == len(self.support)


@dataclass(frozen=True)
class Blend:
    """The blocks of all the members that were kept."""

    views: list[View]
    parts: list[Blocks | RidgeBlocks]
    view_names: list[str]  # Of each part.
    level_range: LevelRange | None = None

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def seconds_per_row(self) -> float:
        """A guess at the time that all the blocks take to vote on a row."""
        return sum(part.seconds_per_row for part in self.parts)

    @property
    def holds_rows(self) -> bool:
        """Whether training rows could be recovered from it, wholly or as projections."""
        return any(
            part.learner.holds_rows() if isinstance(part, Blocks) else part.support.size > 0
            for part in self.parts
        )

    def vote(self, X: Matrix) -> Votes:
        """Compute the votes, of shape (n_blocks, n_rows)."""
        votes = []
        for part, rows in self.with_rows(X):
            if isinstance(part, Blocks):
                votes.append(part.vote_on_scaled(rows))
            else:
                votes += map(voting.spell_out, _counts_of_ridges(part, rows))
        return np.concatenate(votes)

    def count_votes(self, X: Matrix, n_classes: int) -> Integers:
        """Count the votes without listing them, as an array of shape (n_rows, n_classes)."""
        counts = np.zeros((X.shape[0], n_classes), np.int64)
        for part, rows in self.with_rows(X):
            if isinstance(part, Blocks):
                counts += voting.count_votes(part.vote_on_scaled(rows), n_classes)
            else:
                counts += sum(_counts_of_ridges(part, rows))
        return counts

    def mean_scores(self, X: Matrix) -> Floats:
        """Average the scores of a blend of ridges, to the shape (n_rows, n_targets)."""
        weighted = []
        for part, rows in self.with_rows(X):
            assert isinstance(part, RidgeBlocks)
            weighted += [scores * n_blocks for scores, n_blocks in part.scores(rows)]
        return np.array(weighted).sum(axis=0) / len(self)

    def with_rows(self, X: Matrix) -> Iterator[tuple[Blocks | RidgeBlocks, Rows]]:
        """Yield each part with the rows as it sees them. Parts with one scaling share them."""
        if self.level_range is not None:
            X = self.level_range.hold(X)
        views = {view.name: view for view in self.views}
        last_name = None
        last_center = None
        for part, name in zip(self.parts, self.view_names, strict=True):
            if name != last_name:
                transformed = views[name].transform(X)
            if name != last_name or part.scaling.center is not last_center:
                rows = scale_rows(transformed, part.scaling, np.arange(X.shape[0]))
            last_name = name
            last_center = part.scaling.center
            yield part, rows

    def fits(self, n_features: int) -> bool:
        """Tell whether a blend from a file is whole, and suits rows of this width."""
        widths = {view.name: view.n_outputs(n_features) for view in self.views}
        expected = [widths.get(name) for name in self.view_names]
        found = [len(part.scaling.center) for part in self.parts]
        return bool(found) and found == expected and all(x.fits(n_features) for x in self.views)


def _counts_of_ridges(part: RidgeBlocks, rows: Rows) -> Iterator[Integers]:
    for scores, n_blocks in part.scores(rows):
        yield voting.apportion(voting.nearest_shares(scores), n_blocks)
