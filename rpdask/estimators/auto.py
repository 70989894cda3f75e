"""The classifier that chooses its own configuration."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from rpdask._files import PathLike
from rpdask._typing import Integers, Matrix, RandomStateLike, Votes
from rpdask.automatic.fit import DEFAULT_BLOCKS
from rpdask.automatic.members import classifier_members
from rpdask.automatic.targets import Classes
from rpdask.data.sources import RowSource
from rpdask.estimators import inputs
from rpdask.estimators.automatic import AutomaticMixin
from rpdask.estimators.base import all_or_nothing, public
from rpdask.estimators.decision import check_risk
from rpdask.estimators.large_inputs import check_source
from rpdask.estimators.voter import Voter, check_rate


@public
class AutoRPEnsembleClassifier(AutomaticMixin, Voter):
    """A random-projection ensemble with nothing to tune.

    It tries members that differ in base learner, projection and scaling by five-fold
    cross-validation. It weighs them by their held-out predictions, and then shares `n_blocks`
    blocks among them in proportion.

    Parameters
    ----------
    n_blocks : int, default=1000
        The number of voters. The trials grow with it.
    normalize : {"auto", "log_cpm", "clr", "center"} or None, default="auto"
        What is done to each row first, in training and in prediction. "log_cpm" takes log counts
        per million, with the row's mean as the pseudocount. "clr" takes centred log-ratios, and
        "center" subtracts the row's mean. "auto" is "log_cpm" for raw sequencing counts, and
        otherwise None.
    bases : sequence of str, default=None
        Try only members with these of "ridge", "kernel", "lda", "logistic", "qda", "knn", "tree"
        and "discriminant". None tries those that suit the data.
    projections : sequence of {"gaussian", "axis"}, default=None
        Try only members with these projections.
    scalings : sequence of {"raw", "standard", "rank", "row"}, default=None
        Try only members that see the rows in these forms.
    max_components : int, default=None
        A limit on every member's projected dimension. Ridges and kernels use all the features,
        so they are left out if there are more than this.
    priors : array-like of shape (n_classes,), dict or "equal", default=None
        The classes' probabilities among new rows. None takes their shares of `y`.
    costs : array-like of shape (n_classes,) or (n_classes, n_classes), or dict, default=None
        The cost of an error in each true class, or a matrix by true and then predicted class.
    unassigned : float, default=None
        A rate of false alarms, such as 0.05. `predict` then gives `unassigned_label_` to rows that
        are unlike every class, and to that share of ordinary rows. 0 only enables `unusualness`.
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
        An integer gives the same result on any executor.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order.
    members_ : DataFrame
        Each member that was tried, with its held-out error, its weight and its blocks.
    normalize_ : str or None
        The normalisation that was chosen.
    holds_training_rows_ : bool
        Whether the model contains training rows, as kernels and kNN do. If so, share it only as
        you would share the data.
    alpha_ : float or None
        The share of votes above which a row gets the second class, fitted to held-out votes.
        It lies outside 0 to 1 if no share outweighs the priors. None with more than two classes.
    offsets_ : ndarray of shape (n_classes,)
        What is taken off each class's share of votes before the largest wins.
    feature_importances_ : ndarray of shape (n_features,)
        How much each feature matters, as shares that add up to 1.
    n_features_in_ : int
        The number of features in the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only when X has column names.

    See Also
    --------
    RPEnsembleClassifier : The method as published, with one kind of block.

    Examples
    --------
    >>> from rpdask import AutoRPEnsembleClassifier
    >>> from rpdask.datasets import make_paper_model
    >>> X, y = make_paper_model(1, 1200, random_state=0)
    >>> clf = AutoRPEnsembleClassifier(random_state=0).fit(X[:200], y[:200])
    >>> clf.score(X[200:], y[200:]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        n_blocks: int = DEFAULT_BLOCKS,
        normalize: str | None = "auto",
        bases: Sequence[str] | None = None,
        projections: Sequence[str] | None = None,
        scalings: Sequence[str] | None = None,
        max_components: int | None = None,
        priors: Any = None,
        costs: Any = None,
        unassigned: float | None = None,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_blocks = n_blocks
        self.normalize = normalize
        self.bases = bases
        self.projections = projections
        self.scalings = scalings
        self.max_components = max_components
        self.priors = priors
        self.costs = costs
        self.unassigned = unassigned
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Try the members, weigh them, and fit their blocks to all the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows. Large Dask collections and `read_cells` data are never gathered.
        y : array-like of shape (n_samples,)
            Their classes.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, where rows are replicates. A group is never split between
            training and held-out rows, which would make the probabilities far too confident.

        Returns
        -------
        self : AutoRPEnsembleClassifier
            The fitted estimator.
        """
        check_rate(self.unassigned)
        source = check_source(self, X)
        (y,) = inputs.in_memory(y)
        self.classes_, labels = inputs.encode_classes(inputs.check_targets(y, source.shape[0]))
        target = Classes(labels, check_risk(self, self.classes_, labels))
        fitted = self._fit_members(source, target, groups, classifier_members())
        self.sharpness_, self.offsets_ = target.calibrate(fitted.held_out, fitted.weights)
        return self

    def _fit_novelty(
        self, source: RowSource, labels: Integers, groups: Integers | None, seed: int
    ) -> None:
        Voter._fit_novelty(self, source, labels, groups, seed)

    @property
    def _n_voters(self) -> int:
        return len(self.blend_)

    @property
    def _seconds_per_row(self) -> float:
        return self.blend_.seconds_per_row

    def _vote(self, X: Matrix) -> Votes:
        return self.blend_.vote(self._normalize(X))

    def _count_votes(self, X: Matrix) -> Integers:
        return self.blend_.count_votes(self._normalize(X), len(self.classes_))

    def _is_consistent(self) -> bool:
        return super()._is_consistent() and self._has_consistent_novelty()
