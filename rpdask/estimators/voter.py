"""What the ensemble classifiers share: every output follows from the vote matrix."""

from abc import abstractmethod
from collections.abc import Callable
from math import ceil
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from rpdask._typing import Floats, Integers, Matrix, RowsLike, Votes
from rpdask.data.sources import RowSource
from rpdask.ensemble import voting
from rpdask.ensemble.novelty import Novelty, fit_novelty
from rpdask.estimators.base import Estimator, TakesSparse, by_chunks, lazy_on_dask
from rpdask.messages import Option, OptionError


class Voter(TakesSparse, ClassifierMixin, Estimator):
    """A classifier whose blocks vote. Given a Dask array or frame, each method stays lazy."""

    classes_: NDArray[Any]
    offsets_: Floats
    sharpness_: float
    unassigned: float | None = None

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

    def _shares(self, X: Matrix) -> Floats:
        return self._count_votes(X) / self._n_voters

    def _margins(self, X: Matrix) -> Floats:
        return voting.margins(self._shares(X), self.offsets_)

    @property
    def alpha_(self) -> float | None:
        """The share of votes above which a row gets the second class, or None with more classes."""
        return float(self.offsets_[1]) if len(self.offsets_) == 2 else None

    @property
    def unassigned_label_(self) -> str | int:
        """What stands for no class: "unassigned", or if classes are numbers, -1 or a lower one."""
        first = self.classes_.tolist()[0]
        return min(int(first) - 1, -1) if isinstance(first, int | float) else "unassigned"

    @lazy_on_dask
    def unusualness(self, X: RowsLike) -> Floats:
        """Measure how unlike every class each row is. The fit must have had `unassigned`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        shares : ndarray of shape (n_samples,)
            The share of held-out training rows that were less unusual. Among rows of the known
            classes it is spread evenly from 0 to 1.
        """
        novelty = self._novelty()
        return by_chunks(
            self, lambda rows: novelty.unusualness(self._normalize(rows)), X, 3e-5, 2000
        )

    def leave_unassigned(self, classes: NDArray[Any], unusualness: Floats) -> NDArray[Any]:
        """Replace the classes of the rows that are too unusual for the rate `unassigned`.

        Parameters
        ----------
        classes : ndarray of shape (n_samples,)
            The classes from `decide`.
        unusualness : ndarray of shape (n_samples,)
            The result of `unusualness`.

        Returns
        -------
        classes : ndarray of shape (n_samples,)
            What `predict` would return.
        """
        rate = self._checked_rate()
        if not rate:
            return classes
        return np.where(unusualness >= 1 - rate - 1e-12, np.array(self.unassigned_label_), classes)

    @lazy_on_dask
    def vote_matrix(self, X: RowsLike) -> Votes:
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
    def vote_shares(self, X: RowsLike) -> Floats:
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
        return self._by_chunks(self._shares, X)

    @lazy_on_dask
    def decision_function(self, X: RowsLike) -> Floats:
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
        margins = self._by_chunks(self._margins, X)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    @lazy_on_dask
    def predict_proba(self, X: RowsLike) -> Floats:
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
        return self._by_chunks(
            lambda rows: voting.probabilities(self._margins(rows), self.sharpness_), X
        )

    @lazy_on_dask
    def predict(self, X: RowsLike) -> NDArray[Any]:
        """Predict each row's class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        classes : ndarray of shape (n_samples,)
            The class with the largest margin, of the same type as the training labels. With
            `unassigned`, rows that are unlike every class get `unassigned_label_`.
        """
        winners = self._by_chunks(lambda rows: self._margins(rows).argmax(axis=1), X)
        classes = self.classes_[winners]
        return self.leave_unassigned(classes, self.unusualness(X)) if self.unassigned else classes

    def decide(self, shares: Floats) -> tuple[NDArray[Any], Floats]:
        """Turn shares of votes into classes and probabilities, without voting again.

        Parameters
        ----------
        shares : ndarray of shape (n_samples, n_classes)
            The result of `vote_shares`.

        Returns
        -------
        classes : ndarray of shape (n_samples,)
            What `predict` would return, before it leaves any row unassigned.
        probabilities : ndarray of shape (n_samples, n_classes)
            What `predict_proba` would return.
        """
        margins = voting.margins(shares, self.offsets_)
        classes = self.classes_[margins.argmax(axis=1)]
        return classes, voting.probabilities(margins, self.sharpness_)

    def _fit_novelty(
        self, source: RowSource, labels: Integers, groups: Integers | None, seed: int
    ) -> None:
        if self.unassigned is not None:
            self.novelty_ = fit_novelty(source, labels, groups, seed)
            self._checked_rate()

    def _novelty(self) -> Novelty:
        if not hasattr(self, "novelty_"):
            raise OptionError("This model cannot tell unusual rows. Fit it with {unassigned}.")
        return self.novelty_

    def _checked_rate(self) -> float:
        rate = check_rate(self.unassigned)
        if 0 < rate < self._novelty().min_rate:
            raise OptionError(
                "{given} needs at least {needed:,} held-out rows, and the fit had {n:,}. Choose a "
                "higher rate.",
                given=Option("unassigned", rate),
                needed=ceil(1 / rate) - 1,
                n=len(self.novelty_.reference),
            )
        return rate

    def _has_consistent_novelty(self) -> bool:
        sizes = self.n_features_in_, len(self.classes_)
        return not hasattr(self, "novelty_") or self.novelty_.fits(*sizes)

    def _by_chunks(self, function: Callable[[Matrix], NDArray[Any]], X: RowsLike) -> NDArray[Any]:
        # A vote takes a quarter of a float's bytes, and each class a few floats on the way.
        floats_per_row = self._n_voters // 4 + 4 * len(self.classes_)
        return by_chunks(self, function, X, self._seconds_per_row, floats_per_row)


def check_rate(unassigned: object) -> float:
    """Return the rate of false alarms, which is 0 for None."""
    if unassigned is None:
        return 0.0
    if not (isinstance(unassigned, Real) and 0 <= float(unassigned) < 1):
        raise OptionError(
            "{unassigned} must be a rate of false alarms below 1, such as 0.05, not {it!r}.",
            it=unassigned,
        )
    return float(unassigned)
