"""Clustering of wide data by a consensus of random projections."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from rpdask._files import PathLike
from rpdask._typing import Floats, Integers, Matrix, RandomStateLike, Votes
from rpdask._validation import check_choice, check_count
from rpdask.consensus import merging
from rpdask.consensus.fit import (
    MAX_ROWS,
    Candidate,
    count_coordinates,
    fit_clustering,
)
from rpdask.consensus.markers import marker_effects
from rpdask.data.folds import random_rows
from rpdask.data.seeds import shuffler
from rpdask.ensemble.learners.kmeans import KMeans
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
from rpdask.execution.batches import split
from rpdask.execution.fingerprints import digest
from rpdask.execution.memory import check_memory
from rpdask.fitting.runner import open_runner
from rpdask.mixtures.em import COVARIANCES
from rpdask.tables.preparation import prepare_for
from rpdask.tables.table import Table

_MAX_CHOSEN = 50
_MIN_ROWS_PER_CHOSEN_CLUSTER = 3


@public
class RPEnsembleClustering(TakesSparse, ClusterMixin, Estimator):
    """Find subtypes in wide data, by a consensus of clusterings of random projections.

    The rows are normalised, and reduced to the principal components of the features that carry
    structure. Each block clusters a random projection of those. The blocks are merged by how
    often rows fall together, and then vote on each row.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. None chooses it by stability, and gives one cluster if the rows
        look like a sample of one normal distribution.
    max_clusters : int, default=10
        The largest number that is tried if `n_clusters` is None.
    normalize : {"auto", "log_cpm", "clr", "center"} or None, default="auto"
        What is done to each row by itself. "auto" recognises counts and intensities among rows
        of 200 features or more, and takes out each row's depth or level.
    n_components : int, default=None
        The dimension of each projection. None is 5 more than the number of clusters.
    n_blocks : int, default=100
        The number of blocks that vote.
    block_size : int, default=3
        The projections that each block tries. It keeps the one with the clearest clusters.
    covariance : {"spherical", "diag", "tied", "full"}, default="spherical"
        The shape of the clusters. With "spherical", each block runs k-means on a sample of the
        rows. With the others, it fits a normal mixture to all of them, which is slower.
    projection : {"haar", "gaussian", "axis", "sparse"} or callable, default="haar"
        How projections are drawn. A function takes `(n_features, n_components, rng)`, and
        returns a matrix of shape (n_features, n_components).
    standardize : bool, default=False
        Whether each feature gets unit variance. Use it if the features differ in their units.
    blocks_per_task : int or "auto", default="auto"
        The blocks that share a Dask task. It never changes the result.
    n_jobs : int, default=None
        The number of threads. None uses the active Dask client, or else every core.
    progress : bool, default=None
        Whether to show a progress bar. None shows one for long fits on a terminal.
    checkpoint : path, default=None
        A file from which an interrupted fit resumes.
    random_state : int, RandomState or None, default=None
        The seed. A seed gives the same result on every executor.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster. The largest is 0.
    n_clusters_ : int
        The number of clusters. If it was chosen, 1 means that the data show no clusters.
    stabilities_ : ndarray of shape (n_clusters_,)
        How well the blocks find each cluster again, as a mean Jaccard index from 0 to 1.
    selection_ : dict of ndarray
        For each `n_clusters` that was tried, the `stability` of its least stable cluster and its
        `p_value` against one normal distribution. Empty if the number was given.
    n_components_ : int
        The dimension of each projection.

    References
    ----------
    Fern and Brodley (2003), "Random projection for high dimensional data clustering".

    Hennig (2007), "Cluster-wise assessment of cluster stability".

    Examples
    --------
    >>> import numpy as np
    >>> from rpdask import RPEnsembleClustering
    >>> X = np.random.default_rng(0).normal(size=(60, 1000))
    >>> RPEnsembleClustering(None, random_state=0).fit(X).n_clusters_
    1
    >>> X[:20, :50] += 3
    >>> model = RPEnsembleClustering(None, random_state=0).fit(X)
    >>> np.bincount(model.labels_)
    array([40, 20])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        max_clusters: int = 10,
        normalize: str | None = "auto",
        n_components: int | None = None,
        n_blocks: int = 100,
        block_size: int = 3,
        covariance: str = "spherical",
        projection: ProjectionKind = "haar",
        standardize: bool = False,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.normalize = normalize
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
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows. Of more than 2,000, a sample is clustered and the others are assigned.
        y : None
            Ignored. It is here for scikit-learn's pipelines.

        Returns
        -------
        self : RPEnsembleClustering
            The fitted model.
        """
        check_choice("covariance", self.covariance, ("spherical", *COVARIANCES))
        rows = inputs.check_rows(self, inputs.in_memory(X)[0], reset=True)
        n_rows, n_features = rows.shape
        n_sampled = min(n_rows, MAX_ROWS)
        candidates = [self._candidate(k, n_sampled, n_features) for k in self._numbers(n_sampled)]
        with (
            open_runner(settings.check_run_options(self), lambda: digest(rows)) as runner,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            sample = rows
            if n_sampled < n_rows:
                sample = rows[random_rows(n_rows, MAX_ROWS, shuffler(runner.seed))]
            fitted = fit_clustering(sample, candidates, self.normalize, runner)
        self.embedding_ = fitted.embedding
        self.blocks_, self.numbering_, self.stabilities_ = fitted.consensus
        self.selection_ = fitted.selection
        self.n_components_ = self.blocks_.projections.shape[1]
        if n_sampled < n_rows:
            chunks = split(n_rows, MAX_ROWS)
            self.labels_ = np.concatenate([self._assign(rows[x.start : x.stop]) for x in chunks])
        else:
            self.labels_ = merging.vote_shares(self.blocks_.votes, self.numbering_).argmax(axis=1)
        return self

    @property
    def n_clusters_(self) -> int:
        """The number of clusters."""
        return int(self.numbering_.shape[1])

    @lazy_on_dask
    def vote_shares(self, X: ArrayLike) -> Floats:
        """Compute the share of blocks that put each row in each cluster.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows, or new ones.

        Returns
        -------
        shares : ndarray of shape (n_samples, n_clusters_)
            Each row adds up to 1. Its largest share is the confidence in its cluster.
        """
        return by_chunks(
            self,
            lambda rows: merging.vote_shares(self._vote(rows), self.numbering_),
            X,
            self.blocks_.seconds_per_row + 1e-8 * self.n_features_in_,
            len(self.blocks_),
        )

    @lazy_on_dask
    def predict(self, X: ArrayLike) -> Integers:
        """Assign each row to the cluster that most blocks vote for.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows, or new ones.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The clusters, from 0.
        """
        return self.vote_shares(X).argmax(axis=1)

    def consensus_matrix(self, X: ArrayLike) -> Floats:
        """Compute how often each pair of rows falls together.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows, or new ones.

        Returns
        -------
        consensus : ndarray of shape (n_samples, n_samples)
            The share of blocks that put both rows in one cluster.
        """
        rows = self._check_new_rows(X)
        check_memory(16 * rows.shape[0] ** 2, "The consensus matrix", "Use a sample of the rows.")
        return merging.consensus_matrix(self._vote(rows))

    def markers(self, X: ArrayLike, n_markers: int = 10) -> pd.DataFrame:
        """List the features that differ most between each cluster and the other rows.

        Markers that are found on the clustered rows carry no p-value, since the clusters were
        made to differ. Confirm them on other rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows, or new ones.
        n_markers : int, default=10
            How many to list for each cluster.

        Returns
        -------
        markers : DataFrame
            The columns are `cluster`, `feature` and `effect`, which is the difference in means
            of the normalised feature, in standard deviations. It is positive if the feature is
            higher in the cluster.
        """
        n_markers = check_count("n_markers", n_markers)
        rows = self._check_new_rows(X)
        labels = self._assign(rows)
        rows = self._normalize(rows)
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        clusters = np.unique(labels)
        found = []
        for cluster in clusters if len(clusters) > 1 else []:
            effects = marker_effects(rows, labels, cluster)
            strongest = np.argsort(-np.abs(effects), kind="stable")[:n_markers]
            found += [(cluster, names[j], effects[j]) for j in strongest]
        return pd.DataFrame(found, columns=["cluster", "feature", "effect"])

    def _check_new_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        if isinstance(X, Table):
            X = prepare_for(self, X)
        return inputs.check_rows(self, inputs.in_memory(X)[0], reset=False)

    def _normalize(self, X: Matrix) -> Matrix:
        return self.embedding_.normalize(X) if hasattr(self, "embedding_") else X

    def _assign(self, rows: Matrix) -> Integers:
        return merging.vote_shares(self._vote(rows), self.numbering_).argmax(axis=1)

    def _vote(self, rows: Matrix) -> Votes:
        if hasattr(self, "embedding_"):  # The blocks of format version 1 project the features.
            components = self.embedding_.components(rows)
            rows = self.embedding_.coordinates(components, len(self.blocks_.scaling.center))
        return self.blocks_.vote(rows)

    def _numbers(self, n_rows: int) -> range:
        """List the numbers of clusters to fit."""
        most = check_count("max_clusters", self.max_clusters, _MAX_CHOSEN)
        if self.n_clusters is not None:
            k = check_count("n_clusters", self.n_clusters, MAX_COMPONENTS)
            return range(k, k + 1)
        if n_rows < 2 * _MIN_ROWS_PER_CHOSEN_CLUSTER:
            raise ValueError(f"n_samples={n_rows} is too few to choose the number of clusters.")
        return range(1, min(most, n_rows // _MIN_ROWS_PER_CHOSEN_CLUSTER) + 1)

    def _candidate(self, k: int, n_rows: int, n_features: int) -> Candidate:
        """Check the arguments for k clusters, and resolve their defaults."""
        learner = KMeans(k) if self.covariance == "spherical" else Clusters(k, self.covariance)
        sizes = np.array([n_rows])
        most, _ = learner.max_components(sizes, leave_out=False)
        if most < 1 or n_rows <= k:
            raise ValueError(f"n_samples={n_rows} is too few for {k} clusters.")
        usual = int(max(min(k + 5, most / 2), 1))
        d = settings.check_components(
            self.n_components, n_features, learner, "training", sizes, default=usual
        )
        n_coordinates = min(max(count_coordinates(k), d), n_features)
        return Candidate(k, n_coordinates, settings.check_ensemble(self, learner, d, "training"))

    def _is_consistent(self) -> bool:
        width = len(self.blocks_.scaling.center)
        if not hasattr(self, "embedding_"):
            return width == self.n_features_in_
        return self.embedding_.fits(self.n_features_in_, width)
