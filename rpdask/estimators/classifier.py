"""The random-projection ensemble classifier."""

from typing import Any, Self

from dask.delayed import Delayed
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from rpdask._files import PathLike
from rpdask._typing import Floats, Matrix, RandomStateLike, Votes
from rpdask.data.seeds import draw_seed
from rpdask.ensemble import voting
from rpdask.ensemble.importance import importances
from rpdask.ensemble.projections import ProjectionKind
from rpdask.ensemble.search import fit_blocks
from rpdask.estimators.base import all_or_nothing, public
from rpdask.estimators.problem import check_problem
from rpdask.estimators.settings import (
    check_run_options,
)
from rpdask.estimators.voter import Voter, check_rate
from rpdask.execution.batches import split
from rpdask.execution.executors import delayed_batches
from rpdask.fitting.runner import open_runner


@public
class RPEnsembleClassifier(Voter):
    """Cannings and Samworth's random-projection ensemble classifier.

    Each of `n_blocks` blocks tries `block_size` random projections, and keeps the one on which
    the base classifier makes the fewest errors. The blocks then vote.

    Parameters
    ----------
    base : {"lda", "qda", "knn", "logistic"} or scikit-learn classifier, default="lda"
        The classifier of projected rows.
    n_components : int, default=None
        The projected dimension, d. None is 5, or less where the data allow no more.
    n_blocks : int, default=500
        The number of voters, B1.
    block_size : int, default=50
        The projections that each block tries, B2.
    projection : {"gaussian", "haar", "axis", "sparse"} or callable, default="gaussian"
        "axis" picks d features, and "sparse" is a Gaussian projection of a few random features.
        A callable gets `(n_features, n_components, rng)`, with a NumPy generator, and returns a
        matrix of shape (n_features, n_components).
    n_rounds : int, default=1
        With "axis" or "sparse", how often the blocks are drawn. Each round favours the features
        that won the one before, and the last is kept. Two or three rounds suit data in which few
        features matter.
    error_estimate : {"auto", "training", "loo", "split", "cv"}, default="auto"
        How projections are compared. "auto" is "split" if `fit` gets validation rows, and else
        "training" for LDA and logistic, "loo" for QDA and kNN, and "cv" (five folds) for any other.
    n_neighbors : int or sequence of int, default=(3, 5, 7, 9, 11)
        The grid from which each kNN block takes its k. Values that the rows cannot supply are
        left out.
    alpha : "auto" or float, default="auto"
        With two classes, the share of votes above which a row gets the second. "auto" minimises
        the estimated risk.
    priors : array-like of shape (n_classes,), dict or "equal", default=None
        The classes' probabilities in that risk. None takes their shares of `y`.
    costs : array-like of shape (n_classes,) or (n_classes, n_classes), or dict, default=None
        The cost of an error in each true class, or a matrix by true and then predicted class.
    unassigned : float, default=None
        A rate of false alarms, such as 0.05. `predict` then gives `unassigned_label_` to rows that
        are unlike every class, and to that share of ordinary rows. 0 only enables `unusualness`.
    standardize : bool, default=False
        Whether to give each feature unit variance first.
    blocks_per_task : "auto" or int, default="auto"
        The most blocks in a Dask task. It never changes the result.
    n_jobs : int, default=None
        The number of threads, or -1 for all. None fits on the active Dask client if there is
        one, and else on a thread for each allowed core.
    progress : bool, default=None
        Whether a long fit shows progress. None does in a terminal, a notebook or a SLURM job.
    checkpoint : path, default=None
        A file that records finished blocks, from which an interrupted fit resumes.
    random_state : int or RandomState, default=None
        An integer gives the same votes on any executor.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order.
    alpha_ : float or None
        The threshold in use, or None with more than two classes.
    offsets_ : ndarray of shape (n_classes,)
        What is taken off each class's share of votes before the largest wins.
    train_votes_ : ndarray of shape (n_samples, n_blocks)
        Votes on the rows that set alpha, as indices into `classes_`, in the caller's row order.
        Of more than 100,000 rows that were never gathered, those are a sample of that size.
    block_errors_ : ndarray of shape (n_blocks,)
        Each winner's estimated error. The winners were chosen for it, so neither this nor
        `train_votes_` estimates the error on new rows.
    feature_importances_ : ndarray of shape (n_features,)
        How much each feature matters, as shares that add up to 1.
    n_components_ : int
        The projected dimension that was used.
    error_estimate_ : str
        The error estimate that was used.
    blocks_ : Blocks
        The fitted projections and base classifiers.
    n_features_in_ : int
        The number of features in the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only when X has column names.

    See Also
    --------
    AutoRPEnsembleClassifier : Chooses and blends its own kinds of block.

    References
    ----------
    .. [1] T. I. Cannings and R. J. Samworth (2017), "Random-projection ensemble classification",
       Journal of the Royal Statistical Society B 79, 959-1035.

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
        base: str | BaseEstimator = "lda",
        *,
        n_components: int | None = None,
        n_blocks: int = 500,
        block_size: int = 50,
        projection: ProjectionKind = "gaussian",
        n_rounds: int = 1,
        error_estimate: str = "auto",
        n_neighbors: ArrayLike = (3, 5, 7, 9, 11),
        alpha: float | str = "auto",
        priors: Any = None,
        costs: Any = None,
        unassigned: float | None = None,
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.base = base
        self.n_components = n_components
        self.n_blocks = n_blocks
        self.block_size = block_size
        self.projection = projection
        self.n_rounds = n_rounds
        self.error_estimate = error_estimate
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.priors = priors
        self.costs = costs
        self.unassigned = unassigned
        self.standardize = standardize
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the blocks, and then alpha. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows. With LDA or QDA, large Dask collections and `read_cells` data are
            never gathered, and give the same votes.
        y : array-like of shape (n_samples,)
            Their classes.
        X_val : {array-like, sparse matrix} of shape (n_validation, n_features), default=None
            Validation rows, which choose the projections and alpha under "split".
        y_val : array-like of shape (n_validation,), default=None
            Their classes.

        Returns
        -------
        self : RPEnsembleClassifier
            The fitted estimator.
        """
        check_rate(self.unassigned)
        problem = check_problem(self, X, y, X_val, y_val)
        settings = problem.settings
        options = check_run_options(self)
        plan = problem.plan()
        with open_runner(options, problem.digest, problem.runner_class) as runner:
            search = plan.seeded(runner.seed)
            runner.migrate_checkpoint(type(self).__name__, self.get_params(), search)
            fitted = runner.run_in_rounds({"all": search}, settings.n_blocks, settings.n_rounds)

        self.classes_ = problem.classes
        self.blocks_ = fitted["all"]
        counts = voting.count_votes(self.blocks_.votes, len(self.classes_))
        self.offsets_ = problem.risk.fit_offsets(counts, problem.voted_labels(search))
        self.sharpness_ = voting.default_sharpness(len(self.classes_))
        self.feature_importances_ = importances(self.blocks_, plan.statistics.deviations)
        self._fit_novelty(problem.train.source, problem.train.labels, None, runner.seed)
        self.n_components_ = settings.n_components
        self.error_estimate_ = settings.error_estimate
        return self

    @property
    def train_votes_(self) -> Votes:
        """The votes on the rows that set alpha, of shape (n_samples, n_blocks)."""
        return self.blocks_.votes.T

    @property
    def block_errors_(self) -> Floats:
        """Each winner's estimated error, of shape (n_blocks,)."""
        return self.blocks_.errors

    @property
    def holds_training_rows_(self) -> bool:
        """Whether the model contains the projected training rows, as with kNN, or may do so."""
        return self.blocks_.learner.holds_rows()

    @property
    def _n_voters(self) -> int:
        return len(self.blocks_)

    @property
    def _seconds_per_row(self) -> float:
        return self.blocks_.seconds_per_row

    def _vote(self, X: Matrix) -> Votes:
        return self.blocks_.vote(X)

    def _is_consistent(self) -> bool:
        return (
            len(self.blocks_.scaling.center) == self.n_features_in_
            and self._has_consistent_novelty()
        )


def delayed_blocks(
    estimator: RPEnsembleClassifier, X: Any, y: Any, X_val: Any = None, y_val: Any = None
) -> list[Delayed]:
    """Build one `dask.delayed` for each block that `estimator.fit` would fit.

    Parameters
    ----------
    estimator : RPEnsembleClassifier
        The settings, with `n_rounds=1`. It is left unfitted.
    X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Their classes.
    X_val : {array-like, sparse matrix} of shape (n_validation, n_features), default=None
        Validation rows, for the error estimate "split".
    y_val : array-like of shape (n_validation,), default=None
        Their classes.

    Returns
    -------
    list of Delayed
        Each computes to one fitted block. Its `votes` are on the rows that set alpha, `errors`
        holds its estimated error, and `vote(X)` classifies new rows.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 100, random_state=0)
    >>> tasks = rpdask.delayed_blocks(rpdask.RPEnsembleClassifier(n_blocks=3), X, y)
    >>> tasks[0].compute().votes.shape
    (1, 100)
    """
    problem = check_problem(clone(estimator), X, y, X_val, y_val, may_pass_over_chunks=False)
    if problem.settings.n_rounds > 1:
        raise ValueError("With n_rounds above 1, blocks depend on each other. Use fit.")
    search = problem.plan().seeded(draw_seed(estimator.random_state))
    return delayed_batches(fit_blocks, search, split(problem.settings.n_blocks, 1))
