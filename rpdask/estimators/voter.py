"""What the ensemble classifiers share: every output follows from the vote matrix."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from rpdask._typing import Floats, Matrix, Votes
from rpdask.ensemble import voting
from rpdask.ensemble.blocks import Blocks
from rpdask.estimators.base import Estimator, TakesSparse, by_chunks, lazy_on_dask


class Voter(TakesSparse, ClassifierMixin, Estimator):
    """A classifier whose blocks vote. Given a Dask array or frame, each method stays lazy."""

    classes_: NDArray[Any]
    offsets_: Floats
    sharpness_: float
    _all_blocks: Callable[[], list[Blocks]]
    _vote: Callable[[Matrix], Votes]  # (n_blocks, n_rows)

    @property
    def alpha_(self) -> float | None:
        return float(self.offsets_[1]) if len(self.offsets_) == 2 else None

    @lazy_on_dask
    def vote_matrix(self, X: Any) -> Votes:
        """Give each block's vote: shape (n_rows, n_blocks), as indices into `classes_`."""
        return self._from_votes(X, lambda votes: votes.T)

    @lazy_on_dask
    def vote_shares(self, X: Any) -> Floats:
        """Give the share of blocks that vote for each class: shape (n_rows, n_classes)."""
        n_classes = len(self.classes_)
        return self._from_votes(X, lambda votes: voting.count_votes(votes, n_classes) / len(votes))

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Give the second class's share less alpha, or with more classes each less its offset."""
        margins = voting.margins(self.vote_shares(X), self.offsets_)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Give probabilities that rise with the shares of votes, and are even at alpha."""
        return self.decide(self.vote_shares(X))[1]

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class."""
        return self.decide(self.vote_shares(X))[0]

    def decide(self, shares: Floats) -> tuple[NDArray[Any], Floats]:
        """Give the classes and probabilities that follow from `vote_shares`."""
        margins = voting.margins(shares, self.offsets_)
        return self.classes_[margins.argmax(axis=1)], voting.probabilities(margins, self.sharpness_)

    def _from_votes(self, X: Any, reduce: Callable[[Votes], NDArray[Any]]) -> NDArray[Any]:
        everything = self._all_blocks()
        seconds = sum(blocks.seconds_per_row for blocks in everything)
        width = sum(map(len, everything)) // 4
        return by_chunks(self, lambda rows: reduce(self._vote(rows)), X, seconds, width)
