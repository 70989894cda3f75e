"""What the ensemble classifiers share: every output follows from the vote matrix."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from rpdask._typing import Floats, Integers, Matrix, Votes
from rpdask.ensemble import voting
from rpdask.estimators.base import Estimator, TakesSparse, by_chunks, lazy_on_dask


class Voter(TakesSparse, ClassifierMixin, Estimator):
    """A classifier whose blocks vote. Given a Dask array or frame, each method stays lazy."""

    classes_: NDArray[Any]
    offsets_: Floats
    sharpness_: float

    @property
    @abstractmethod
    def _n_voters(self) -> int:
        """The number of fitted blocks."""

    @property
    @abstractmethod
    def _seconds_per_row(self) -> float:
        """A guess at the time that all the blocks take to vote on a row."""

    @abstractmethod
    def _vote(self, X: Matrix) -> Votes:
        """Compute the votes on checked rows, of shape (n_blocks, n_rows)."""

    def _count_votes(self, X: Matrix) -> Integers:
        """Count the votes on checked rows, as an array of shape (n_rows, n_classes)."""
        return voting.count_votes(self._vote(X), len(self.classes_))

    @property
    def alpha_(self) -> float | None:
        """The share of votes above which a row gets the second class, or None with more classes."""
        return float(self.offsets_[1]) if len(self.offsets_) == 2 else None

    @lazy_on_dask
    def vote_matrix(self, X: Any) -> Votes:
        """Compute each block's vote on each row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        votes : ndarray of shape (n_samples, n_blocks)
            Indices into `classes_`.
        """
        return self._by_chunks(lambda rows: self._vote(rows).T, X)

    @lazy_on_dask
    def vote_shares(self, X: Any) -> Floats:
        """Compute the share of blocks that vote for each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        shares : ndarray of shape (n_samples, n_classes)
            Each row adds up to 1. The columns follow `classes_`.
        """
        return self._by_chunks(lambda rows: self._count_votes(rows) / self._n_voters, X)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Compute each row's margin of votes.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        margins : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the share of blocks that vote for `classes_[1]`, minus `alpha_`. A
            positive margin predicts that class. With more, each class's share minus its entry in
            `offsets_`.
        """
        margins = voting.margins(self.vote_shares(X), self.offsets_)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            They rise with the shares of votes, and the largest is that of the predicted class.
            With two classes, a share of `alpha_` gives one half.
        """
        _, probabilities = self.decide(self.vote_shares(X))
        return probabilities

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        classes : ndarray of shape (n_samples,)
            The class with the largest margin, of the same type as the training labels.
        """
        margins = voting.margins(self.vote_shares(X), self.offsets_)
        return self.classes_[margins.argmax(axis=1)]

    def decide(self, shares: Floats) -> tuple[NDArray[Any], Floats]:
        """Turn shares of votes into classes and probabilities, without voting again.

        Parameters
        ----------
        shares : ndarray of shape (n_samples, n_classes)
            The result of `vote_shares`.

        Returns
        -------
        classes : ndarray of shape (n_samples,)
            What `predict` would return.
        probabilities : ndarray of shape (n_samples, n_classes)
            What `predict_proba` would return.
        """
        margins = voting.margins(shares, self.offsets_)
        classes = self.classes_[margins.argmax(axis=1)]
        return classes, voting.probabilities(margins, self.sharpness_)

    def _by_chunks(self, function: Callable[[Matrix], NDArray[Any]], X: Any) -> NDArray[Any]:
        floats_per_row = self._n_voters // 4  # A vote takes a quarter of a float's bytes.
        return by_chunks(self, function, X, self._seconds_per_row, floats_per_row)
