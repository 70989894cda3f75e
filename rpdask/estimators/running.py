"""Run an estimator's searches on its executor, through its checkpoint if it has one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.projections import draw_projections
from rpdask.ensemble.rounds import run_in_rounds
from rpdask.ensemble.search import Search, fit_blocks
from rpdask.estimators.settings import MOST_BLOCKS, USUAL_COMPONENTS, check_n_jobs
from rpdask.execution.batches import split
from rpdask.execution.executors import active_executor
from rpdask.execution.fingerprints import describe, digest
from rpdask.execution.journal import Journal
from rpdask.execution.limits import check_count

# These decide how blocks run, how many, or what is made of their votes, but not what a block is.
_FREE_TO_CHANGE = (
    *("blocks_per_task", "n_jobs", "progress", "checkpoint", "random_state", "n_blocks"),
    *("n_rounds", "alpha", "priors", "costs", "stretch"),
)


def draw_seed(random_state: Any) -> int:
    """Draw the number from which all of a fit's draws follow."""
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


class Runner:
    """One fit's way of running blocks.

    A checkpoint records only which candidate won each block. That is tiny, needs no pickle
    whatever the base, and leaves one candidate of each block to fit again on resuming.
    """

    def __init__(self, estimator: Any, data: Sequence[Any], **also_fixed: Any) -> None:
        self._executor = active_executor(check_n_jobs(estimator.n_jobs))
        self._progress, self._per_task = estimator.progress, None
        if estimator.blocks_per_task != "auto":
            self._per_task = check_count(
                "blocks_per_task, unless 'auto',", estimator.blocks_per_task
            )
        self.seed = draw_seed(estimator.random_state)
        self._journal, self._winners = None, dict[str, dict[int, int]]()
        if estimator.checkpoint is not None:
            self._journal = journal = Journal(estimator.checkpoint, "checkpoint")
            if estimator.random_state is None and journal.header is not None:
                self.seed = int(journal.header["seed"])
            settings = estimator.get_params().items()
            fixed = {name: describe(x) for name, x in settings if name not in _FREE_TO_CHANGE}
            if callable(estimator.get_params().get("projection")):  # Its name tells too little.
                p = data[0].shape[1]
                d, key = estimator.n_components or min(USUAL_COMPONENTS, p), np.zeros(1, np.uint64)
                fixed["projection"] += digest(draw_projections(estimator.projection, key, d, p))
            kind = type(estimator).__name__
            journal.begin(
                {"estimator": kind, "data": digest(*data), "seed": self.seed, **fixed, **also_fixed}
            )
            for record in journal.records():
                known = self._winners.setdefault(record["search"], {})
                known.update(enumerate(record["winners"], record["first"]))

    def run_in_rounds(
        self, searches: dict[str, Search], n_blocks: int, n_rounds: int
    ) -> dict[str, Blocks]:
        """Give the last round's blocks of each search."""

        def job(name: str, round_: int) -> tuple[str, Search, int]:
            # A later round depends on how many blocks the earlier ones had.
            suffix, search = f", round {round_ + 1} of {n_blocks} blocks", searches[name]
            return (
                name + suffix * (round_ > 0),
                replace(search, seed=search.seed + round_),
                n_blocks,
            )

        last = run_in_rounds(dict.fromkeys(searches, n_rounds), job, self.run)
        return {name: blocks for name, (blocks, _) in last.items()}

    def run(self, jobs: dict[str, tuple[Search, int]]) -> dict[str, Blocks]:
        """Fit so many blocks of each named search, all in one graph."""
        names, searches, batches = list(jobs), [], []
        seconds = sum(n_blocks * search.seconds_per_block for search, n_blocks in jobs.values())
        for i, (name, (search, n_blocks)) in enumerate(jobs.items()):
            searches.append(replace(search, known_winners=dict(self._winners.get(name, {}))))
            size = self._per_task or self._executor.batch_size(seconds, search.seconds_per_block)
            start = i * MOST_BLOCKS
            batches += [range(start + x.start, start + x.stop) for x in split(n_blocks, size)]

        def record(batch: range, fitted: Blocks) -> None:
            i, first = divmod(batch.start, MOST_BLOCKS)
            known = searches[i].known_winners
            if self._journal and not all(first + j in known for j in range(len(batch))):
                winners = fitted.winners.tolist()
                self._journal.add({"search": names[i], "first": first, "winners": winners})

        results = self._executor.map(blocks_of, searches, batches, "block", self._progress, record)
        parts: dict[str, list[Blocks]] = {name: [] for name in names}
        for batch in batches:
            parts[names[batch.start // MOST_BLOCKS]].append(results.pop(0))
        return {name: join(parts[name]) for name in names}


def blocks_of(searches: Sequence[Search], batch: range) -> Blocks:
    """Fit one task's blocks. Search i has the numbers from i * MOST_BLOCKS on."""
    i, first = divmod(batch.start, MOST_BLOCKS)
    return fit_blocks(searches[i], range(first, first + len(batch)))
