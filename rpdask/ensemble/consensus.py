"""Merge blocks whose clusters are numbered each in its own way."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from rpdask._typing import Floats, Integers, Votes

_SWEEPS = 3


def align(votes: Votes, errors: Floats, k: int) -> Integers:
    """Give, for each block, the consensus cluster that each of its own stands for.

    The best block goes first, and each is matched to the average of the others so far.
    """
    numbering, rows = np.tile(np.arange(k), (len(votes), 1)), np.arange(votes.shape[1])
    tally = np.zeros((len(rows), k))
    for sweep in range(_SWEEPS):
        for block in np.argsort(errors, kind="stable"):
            tally[rows, numbering[block, votes[block]]] -= sweep > 0
            overlaps = np.array([np.bincount(votes[block], column, k) for column in tally.T]).T
            numbering[block] = linear_sum_assignment(overlaps, maximize=True)[1]
            tally[rows, numbering[block, votes[block]]] += 1
    largest_first = np.argsort(-np.bincount(tally.argmax(axis=1), minlength=k), kind="stable")
    return np.argsort(largest_first)[numbering]
