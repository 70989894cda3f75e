"""The random-projection ensemble classifier."""

from typing import Any, Self

from dask.delayed import Delayed
from numpy.typing import ArrayLike
from sklearn.base import clone

from rpdask._typing import Floats, Matrix, Votes
from rpdask.data.seeds import draw_seed
from rpdask.ensemble import voting
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.importance import importances
from rpdask.ensemble.projections import Projection
from rpdask.ensemble.search import fit_blocks
from rpdask.estimators.base import all_or_nothing, public
from rpdask.estimators.planning import plan_fit
from rpdask.estimators.settings import check_run_options
from rpdask.estimators.voter import Voter
from rpdask.execution.batches import split
from rpdask.execution.executors import delayed_batches
from rpdask.execution.fingerprints import digest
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
    projection : {"gaussian", "haar", "axis"} or callable, default="gaussian"
        A callable gets `(n_features, n_components, rng)`, with a NumPy generator, and returns a
        matrix of shape (n_features, n_components).
    n_rounds : int, default=1
        With "axis", how often the blocks are drawn. Each round favours the features that won the
        one before, and the last is kept. Two or three suit data in which few features matter.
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
    alpha_ : float or None
        The threshold in use, or None with more than two classes.
    offsets_ : ndarray of shape (n_classes,)
        What is taken off each class's share of votes before the largest wins.
    train_votes_ : ndarray of shape (n_rows, n_blocks)
        Votes on the rows that set alpha, as indices into `classes_`, in the caller's row order.
    block_errors_ : ndarray of shape (n_blocks,)
        Each winner's estimated error. The winners were chosen for it, so neither this nor
        `train_votes_` estimates the error on new rows.
    feature_importances_ : ndarray of shape (n_features,)
        Shares that add up to 1.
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
        n_rounds: int = 1,
        error_estimate: str = "auto",
        n_neighbors: ArrayLike = (3, 5, 7, 9, 11),
        alpha: float | str = "auto",
        priors: Any = None,
        costs: Any = None,
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        random_state: Any = None,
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
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        X_val, y_val : optional
            Validation rows, which choose the projections and alpha under "split".
        """
        plan = plan_fit(self, X, y, X_val, y_val)
        with open_runner(check_run_options(self), lambda: digest(*plan.data)) as runner:
            search = plan.seeded(runner.seed)
            if runner.checkpoint is not None:
                name = type(self).__name__
                runner.checkpoint.migrate_version_1(name, self.get_params(), runner.seed, search)
            fitted = runner.run_in_rounds({"all": search}, plan.n_blocks, plan.n_rounds)
        self.blocks_ = fitted["all"]
        counts = voting.count_votes(self.blocks_.votes, len(plan.classes))
        self.offsets_ = plan.stakes.fit_offsets(counts, plan.scored_labels)
        self.sharpness_ = voting.usual_sharpness(len(plan.classes))
        self.feature_importances_ = importances(self.blocks_, plan.deviations)
        self.classes_ = plan.classes
        self.n_components_ = search.space.n_components
        self.error_estimate_ = plan.error_estimate
        return self

    @property
    def train_votes_(self) -> Votes:
        return self.blocks_.votes.T

    @property
    def block_errors_(self) -> Floats:
        return self.blocks_.errors

    def _all_blocks(self) -> list[Blocks]:
        return [self.blocks_]

    def _vote(self, X: Matrix) -> Votes:
        return self.blocks_.vote(X)


def delayed_blocks(
    estimator: RPEnsembleClassifier, X: Any, y: Any, X_val: Any = None, y_val: Any = None
) -> list[Delayed]:
    """Give one `dask.delayed` for each block that `estimator.fit` would fit.

    Each computes to a `Blocks` of length 1: `votes` are on the rows that set alpha, `errors` is
    its estimated error, and `vote(X)` classifies new rows. The estimator is left unfitted.
    """
    plan = plan_fit(clone(estimator), X, y, X_val, y_val)
    if plan.n_rounds > 1:
        raise ValueError("With n_rounds above 1, blocks depend on each other. Use fit.")
    search = plan.seeded(draw_seed(estimator.random_state))
    return delayed_batches(fit_blocks, search, split(plan.n_blocks, 1))
