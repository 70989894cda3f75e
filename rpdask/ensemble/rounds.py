"""Draw blocks again and again, each round favouring the axes that won the one before."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np

from rpdask._typing import Integers
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.search import Search

Key = TypeVar("Key", bound=Hashable)
Run = Callable[[dict[str, tuple[Search, int]]], dict[str, Blocks]]  # Fits so many blocks of each.


class Round(NamedTuple):
    """A round's blocks, and the axes that it favoured."""

    blocks: Blocks
    favoured: Integers


def run_in_rounds(
    n_rounds: dict[Key, int], job: Callable[[Key, int], tuple[str, Search, int]], run: Run
) -> dict[Key, Round]:
    """Give each key's last round. `job(key, round)` gives a name, a search and its blocks."""
    last: dict[Key, Round] = {}
    for round_ in range(max(n_rounds.values())):
        jobs = {}
        favoured = {}
        for key in (key for key in n_rounds if n_rounds[key] > round_):
            won = last[key].blocks.projections.features if round_ else None
            favoured[key] = np.empty(0, np.int64) if won is None else won
            name, search, n_blocks = job(key, round_)
            jobs[name] = search.favouring(favoured[key]), n_blocks
        for key, blocks in zip(favoured, run(jobs).values(), strict=True):
            last[key] = Round(blocks, favoured[key])
    return last
