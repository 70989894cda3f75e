"""Merge blocks, whose clusters are numbered each in its own way, by how often rows fall together.

Votes have the shape (n_blocks, n_rows).
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.utils.extmath import randomized_svd

from rpdask._typing import Floats, Integers, Votes
from rpdask.ensemble.voting import count_votes
from rpdask.execution.blas import one_blas_thread
from rpdask.kernels.kmeans import kmeans, nearest_centers

_STARTS = 20


def consensus_matrix(votes: Votes) -> Floats:
    """Find, for each pair of rows, the share of blocks that put them in one cluster."""
    members = _memberships(votes, int(votes.max()) + 1).toarray()
    return members @ members.T / len(votes)


@one_blas_thread()
def merge(votes: Votes, k: int, seed: int) -> Integers:
    """Find the consensus cluster that each cluster of each block stands for.

    The consensus is k-means on the leading eigenvectors of the consensus matrix. They are the
    singular vectors of the blocks' memberships, so that the matrix itself is never formed.

    Returns an array of shape (n_blocks, k). The largest consensus cluster is 0.
    """
    vectors, lengths, _ = randomized_svd(_memberships(votes, k), k + 1, random_state=seed % 2**32)
    columns = (vectors * lengths).T
    centers, _ = kmeans(columns, k, _STARTS, np.uint64(seed))
    overlaps = _overlaps(votes, nearest_centers(columns, centers), k)
    numbering = np.array([linear_sum_assignment(table, maximize=True)[1] for table in overlaps])
    sizes = np.bincount(vote_shares(votes, numbering).argmax(axis=1), minlength=k)
    largest_first = np.argsort(-sizes, kind="stable")
    return np.argsort(largest_first)[numbering]


def vote_shares(votes: Votes, numbering: Integers) -> Floats:
    """Find the share of blocks that put each row in each consensus cluster."""
    renumbered = np.take_along_axis(numbering, votes, axis=1).astype(np.int16)
    return count_votes(renumbered, numbering.shape[1]) / len(votes)


def cluster_stabilities(votes: Votes, labels: Integers, k: int) -> Floats:
    """Average, over the blocks, each cluster's Jaccard index with its best match (Hennig 2007)."""
    both = _overlaps(votes, labels, k)
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=2, keepdims=True) - both
    return (both / np.maximum(either, 1)).max(axis=1).mean(axis=0)


def _memberships(votes: Votes, k: int) -> sparse.csr_array:
    """Mark each row's cluster in each block, in a matrix of shape (n_rows, n_blocks * k)."""
    n_blocks, n_rows = votes.shape
    columns = (votes.T + k * np.arange(n_blocks)).ravel()
    starts = n_blocks * np.arange(n_rows + 1)
    return sparse.csr_array((np.ones(votes.size), columns, starts), (n_rows, n_blocks * k))


def _overlaps(votes: Votes, labels: Integers, k: int) -> Floats:
    """Count the rows of each block's clusters in each of `labels`: (n_blocks, k, k)."""
    return (_memberships(votes, k).T @ np.eye(k)[labels]).reshape(len(votes), k, k)
