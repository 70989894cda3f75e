"""The random-projection ensemble classifier."""

from typing import Any, Self

import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rpdask.ensemble import voting
from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.projections import Projection
from rpdask.ensemble.rows import Matrix
from rpdask.ensemble.search import fit_blocks
from rpdask.estimators.inputs import check_rows
from rpdask.estimators.planning import Plan, plan_fit
from rpdask.estimators.settings import check_count, check_n_jobs
from rpdask.execution.batches import split
from rpdask.execution.executors import Task, active_executor, delayed_batches, local_executor
from rpdask.kernels.scoring import Floats, Integers, Votes

_CELLS_PER_CHUNK = 2**22


class RPEnsembleClassifier(ClassifierMixin, BaseEstimator):
    """Cannings and Samworth's random-projection ensemble classifier.

    Each of `n_blocks` blocks tries `block_size` random projections, and keeps the one on which
    the base classifier makes the fewest errors. The blocks then vote.

    Parameters
    ----------
    base : {"lda", "qda", "knn"} or scikit-learn classifier, default="lda"
        The classifier of projected rows.
    n_components : int, default=None
        The projected dimension, d. None is 5, or less where the data allow no more.
    n_blocks : int, default=500
        The number of voters, B1.
    block_size : int, default=50
        The projections that each block tries, B2.
    projection : {"gaussian", "haar", "axis"} or callable, default="gaussian"
        A callable gets `(n_features, n_components, rng)`, with a NumPy generator, and returns a
        matrix of shape (n_features, n_components).
    error_estimate : {"auto", "training", "loo", "split", "cv"}, default="auto"
        How projections are compared. "auto" is "split" if `fit` gets validation rows, and else
        "training" for LDA, "loo" for QDA and kNN, and "cv" (five folds) for any other base.
    n_neighbors : int or sequence of int, default=(3, 5, 7, 9, 11)
        The grid from which each kNN block takes its k. Values that the rows cannot supply are
        left out.
    alpha : "auto" or float, default="auto"
        With two classes, the share of votes above which a row gets the second. "auto" minimises
        the estimated risk.
    priors : array-like of shape (n_classes,) or dict, default=None
        The classes' probabilities in that risk. None takes their shares of `y`.
    costs : array-like of shape (n_classes,) or (n_classes, n_classes), or dict, default=None
        The cost of an error in each true class, or a matrix by true and then predicted class.
    standardize : bool, default=False
        Whether to give each feature unit variance first.
    blocks_per_task : "auto" or int, default="auto"
        The most blocks in a Dask task. It never changes the result.
    n_jobs : int, default=None
        The number of threads, or -1 for all. None fits on the active Dask client if there is
        one, and else on a thread for each allowed core.
    progress : bool, default=None
        Whether to show a bar. None shows one after two seconds, in a terminal or notebook.
    random_state : int or RandomState, default=None
        An integer gives the same votes on any executor.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    alpha_ : float or None
        The threshold in use, or None with more than two classes.
    offsets_ : ndarray of shape (n_classes,)
        What is taken off each class's share of votes before the largest wins.
    train_votes_ : ndarray of shape (n_rows, n_blocks)
        Votes on the rows that set alpha, as indices into `classes_`, in the caller's row order.
    block_errors_ : ndarray of shape (n_blocks,)
        Each winner's estimated error. The winners were chosen for it, so neither this nor
        `train_votes_` estimates the error on new rows.
    n_components_ : int
    error_estimate_ : str
    blocks_ : Blocks
        The fitted projections and base classifiers.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Defined only when X has column names.

    Examples
    --------
    >>> from rpdask import RPEnsembleClassifier
    >>> from rpdask.datasets import make_paper_model
    >>> X, y = make_paper_model(2, 1200, random_state=0)
    >>> clf = RPEnsembleClassifier(random_state=0).fit(X[:200], y[:200])
    >>> clf.score(X[200:], y[200:]) > 0.9
    True
    """

    def __init__(
        self,
        base: Any = "lda",
        *,
        n_components: int | None = None,
        n_blocks: int = 500,
        block_size: int = 50,
        projection: Projection = "gaussian",
        error_estimate: str = "auto",
        n_neighbors: ArrayLike = (3, 5, 7, 9, 11),
        alpha: float | str = "auto",
        priors: Any = None,
        costs: Any = None,
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.base = base
        self.n_components = n_components
        self.n_blocks = n_blocks
        self.block_size = block_size
        self.projection = projection
        self.error_estimate = error_estimate
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.priors = priors
        self.costs = costs
        self.standardize = standardize
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the blocks, and then alpha. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        X_val, y_val : optional
            Validation rows, which choose the projections and alpha under "split".
        """
        before = dict(vars(self))
        try:
            plan = plan_fit(self, X, y, X_val, y_val)
            self.blocks_ = self._fit_blocks(plan)
            counts = voting.count_votes(self.blocks_.votes, len(plan.classes))
            self.offsets_ = plan.stakes.fit_offsets(counts, plan.scored_labels)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        self.classes_ = plan.classes
        self.n_components_ = plan.search.space.n_components
        self.error_estimate_ = plan.error_estimate
        return self

    def _fit_blocks(self, plan: Plan) -> Blocks:
        executor = active_executor(check_n_jobs(self.n_jobs))
        if self.blocks_per_task == "auto":
            batches = executor.batches(plan.n_blocks, plan.search.seconds_per_block)
        else:
            most = check_count("blocks_per_task, unless 'auto',", self.blocks_per_task)
            batches = split(plan.n_blocks, most)
        return join(executor.map(fit_blocks, plan.search, batches, "block", self.progress))

    @property
    def alpha_(self) -> float | None:
        return float(self.offsets_[1]) if len(self.offsets_) == 2 else None

    @property
    def train_votes_(self) -> Votes:
        return self.blocks_.votes.T

    @property
    def block_errors_(self) -> Floats:
        return self.blocks_.errors

    def vote_matrix(self, X: Any) -> Votes:
        """Give each block's vote: shape (n_rows, n_blocks), as indices into `classes_`."""
        return self._by_chunks(_vote_matrix, X)

    def vote_shares(self, X: Any) -> Floats:
        """Give the share of blocks that vote for each class: shape (n_rows, n_classes)."""
        return self._by_chunks(_vote_counts, X) / len(self.blocks_)

    def decision_function(self, X: Any) -> Floats:
        """Give the second class's share less alpha, or with more classes each less its offset."""
        margins = self._margins(X)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def predict_proba(self, X: Any) -> Floats:
        """Give probabilities that rise with the shares of votes, and are even at alpha."""
        return voting.probabilities(self._margins(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Give each row's class."""
        winners = self._margins(X).argmax(axis=1)
        return self.classes_[winners]

    def _margins(self, X: Any) -> Floats:
        return voting.margins(self.vote_shares(X), self.offsets_)

    def _by_chunks(self, task: Task, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        X, blocks = check_rows(self, X, reset=False), self.blocks_
        executor = local_executor(check_n_jobs(self.n_jobs))
        most = max(_CELLS_PER_CHUNK // (X.size // X.shape[0] + len(blocks) // 4 + 1), 64)
        chunks = executor.batches(X.shape[0], blocks.seconds_per_row, most)
        shared = (blocks, X, len(self.classes_))
        quiet = False if self.progress is False else None
        return np.concatenate(executor.map(task, shared, chunks, "row", quiet))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _vote_matrix(shared: tuple[Blocks, Matrix, int], rows: range) -> Votes:
    blocks, X, _ = shared
    return blocks.vote(X[rows.start : rows.stop]).T


def _vote_counts(shared: tuple[Blocks, Matrix, int], rows: range) -> Integers:
    return voting.count_votes(_vote_matrix(shared, rows).T, shared[2])


def delayed_blocks(
    estimator: RPEnsembleClassifier, X: Any, y: Any, X_val: Any = None, y_val: Any = None
) -> list[Delayed]:
    """Give one `dask.delayed` for each block that `estimator.fit` would fit.

    Each computes to a `Blocks` of length 1: `votes` are on the rows that set alpha, `errors` is
    its estimated error, and `vote(X)` classifies new rows. The estimator is left unfitted.
    """
    plan = plan_fit(clone(estimator), X, y, X_val, y_val)
    return delayed_batches(fit_blocks, plan.search, split(plan.n_blocks, 1))
