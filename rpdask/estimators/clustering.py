"""Clustering of wide data by mixtures on random projections."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from rpdask._typing import Floats, Integers, Votes
from rpdask._validation import check_choice, check_count
from rpdask.ensemble import voting
from rpdask.ensemble.consensus import align
from rpdask.ensemble.learners.mixture import Clusters
from rpdask.ensemble.projections import ProjectionKind
from rpdask.estimators import inputs, settings
from rpdask.estimators.base import (
    Estimator,
    TakesSparse,
    all_or_nothing,
    by_chunks,
    lazy_on_dask,
    public,
)
from rpdask.estimators.mixture_checks import MAX_COMPONENTS
from rpdask.execution.fingerprints import digest
from rpdask.fitting.planning import LabelledRows, plan_search
from rpdask.fitting.runner import open_runner
from rpdask.mixtures.em import COVARIANCES


@public
class RPEnsembleClustering(TakesSparse, ClusterMixin, Estimator):
    """Mixtures on random projections, merged into a consensus.

    After Anderlucci, Fortunato and Montanari. Each block keeps the projection on which a mixture
    gains most BIC over one normal. The blocks' clusters are matched up, and the blocks vote.

    Parameters
    ----------
    n_clusters : int, default=2
    n_components : int, default=None
        The projected dimension. None is 10 ln(n_clusters), or less where the data allow no more.
    n_blocks : int, default=100
    block_size : int, default=10
    covariance : {"diag", "tied", "full"}, default="tied"
    projection, standardize, blocks_per_task, n_jobs, progress, checkpoint, random_state
        As in `RPEnsembleClassifier`, but "haar" is the default.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. The largest is 0.
    n_components_ : int
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_components: int | None = None,
        n_blocks: int = 100,
        block_size: int = 10,
        covariance: str = "tied",
        projection: ProjectionKind = "haar",
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.n_blocks = n_blocks
        self.block_size = block_size
        self.covariance = covariance
        self.projection = projection
        self.standardize = standardize
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the blocks, and match up their clusters."""
        k = check_count("n_clusters", self.n_clusters, MAX_COMPONENTS)
        check_choice("covariance", self.covariance, COVARIANCES)
        X = inputs.check_rows(self, inputs.in_memory(X)[0], reset=True)
        learner = Clusters(k, self.covariance)
        most, _ = learner.max_components(np.array([X.shape[0]]), leave_out=False)
        if most < 1:
            raise ValueError(f"n_samples={X.shape[0]} is too few for {k} clusters.")
        usual = max(min(int(np.ceil(10 * np.log(k))), int(most) // 2), 1)
        sizes = np.array([X.shape[0]])
        d = settings.check_components(
            self.n_components, X.shape[1], learner, "training", sizes, default=usual
        )
        checked = settings.check_ensemble(self, learner, d, "training")
        plan = plan_search(checked, LabelledRows(X, np.zeros(X.shape[0], np.int64)))
        with (
            open_runner(settings.check_run_options(self), lambda: digest(X)) as runner,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            search = plan.seeded(runner.seed)
            self.blocks_ = runner.run({"all": (search, int(self.n_blocks))})["all"]
        self.numbering_ = align(self.blocks_.votes, self.blocks_.errors, k)
        self.labels_ = self._shares(self.blocks_.votes).argmax(axis=1)
        self.n_components_ = search.space.n_components
        return self

    @lazy_on_dask
    def vote_shares(self, X: Any) -> Floats:
        """Give the share of blocks that put each row in each cluster."""
        blocks = self.blocks_
        return by_chunks(
            self,
            lambda rows: self._shares(blocks.vote(rows)),
            X,
            blocks.seconds_per_row,
            len(blocks),
        )

    @lazy_on_dask
    def predict(self, X: Any) -> Integers:
        """Give each row's cluster."""
        return self.vote_shares(X).argmax(axis=1)

    def _shares(self, votes: Votes) -> Floats:
        renumbered = np.take_along_axis(self.numbering_, votes, axis=1).astype(np.int16)
        return voting.count_votes(renumbered, self.numbering_.shape[1]) / len(votes)
