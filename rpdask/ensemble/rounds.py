"""Draw blocks again and again, each round favouring the axes that won the one before."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from rpdask._typing import Integers
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.search import Search

Key = TypeVar("Key", bound=Hashable)
# From searches by name, each with its number of blocks, to the fitted blocks by name.
Run = Callable[[dict[str, tuple[Search, int]]], dict[str, Blocks]]


class Round(NamedTuple):
    """A round's blocks, and the axes that it favoured."""

    blocks: Blocks
    favoured: Integers


def run_in_rounds(
    n_rounds: dict[Key, int], job: Callable[[Key, int], tuple[str, Search, int]], run: Run
) -> dict[Key, Round]:
    """Fit several ensembles side by side, and return the last round of each.

    Parameters
    ----------
    n_rounds : dict
        The number of rounds for each ensemble, under any key.
    job : callable
        `job(key, round)` returns that round's name, its search and its number of blocks.
    run : callable
        Fits the blocks of all the jobs of one round.
    """
    last: dict[Key, Round] = {}
    for round_ in range(max(n_rounds.values())):
        unfinished = [key for key in n_rounds if n_rounds[key] > round_]
        favoured = {key: _winning_features(last.get(key)) for key in unfinished}
        jobs = {}
        for key in unfinished:
            name, search, n_blocks = job(key, round_)
            jobs[name] = search.favouring(favoured[key]), n_blocks
        for key, blocks in zip(unfinished, run(jobs).values(), strict=True):
            last[key] = Round(blocks, favoured[key])
    return last


def _winning_features(earlier: Round | None) -> Integers:
    """List the features that a round's winners picked. Before the first round there are none."""
    features = None if earlier is None else earlier.blocks.projections.features
    return np.empty(0, np.int64) if features is None else features
