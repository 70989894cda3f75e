"""Run a fit's searches as Dask tasks, through its checkpoint if it has one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rpdask._files import PathLike
from rpdask._typing import RandomStateLike
from rpdask.data.seeds import derive_seed, draw_seed
from rpdask.ensemble.blocks import Blocks, join
from rpdask.ensemble.rounds import run_in_rounds
from rpdask.ensemble.search import Search
from rpdask.execution.batches import split
from rpdask.execution.executors import active_executor
from rpdask.execution.journal import open_journal
from rpdask.fitting.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from rpdask.fitting.tasks import BlockBatch, blocks_of


@dataclass(frozen=True)
class RunOptions:
    """How a fit runs. Only `random_state` can change its result."""

    random_state: RandomStateLike = None
    n_jobs: int | None = None
    blocks_per_task: int | None = None  # None leaves it to the executor.
    progress: bool | None = None
    checkpoint: PathLike | None = None


class Runner:
    """Fits the blocks of one fit, on its executor."""

    def __init__(self, options: RunOptions, seed: int, checkpoint: Checkpoint | None) -> None:
        self.seed = seed
        self.checkpoint = checkpoint
        self.executor = active_executor(options.n_jobs)
        self.options = options

    def run(self, jobs: dict[str, tuple[Search, int]]) -> dict[str, Blocks]:
        """Fit the given number of blocks of each named search, all in one graph."""
        searches = [search for search, _ in jobs.values()]
        checkpoint = self.checkpoint
        if checkpoint is not None:
            keys = [checkpoint.key(search) for search in searches]
            searches = [
                replace(search, known_winners=checkpoint.winners(search, key, name))
                for search, key, name in zip(searches, keys, jobs, strict=True)
            ]

        def record(batch: BlockBatch, fitted: Blocks) -> None:
            known = searches[batch.search].known_winners
            if checkpoint is not None and any(block not in known for block in batch.blocks):
                checkpoint.add(keys[batch.search], batch.blocks.start, fitted.winners)

        batches = self._batches(list(jobs.values()))
        progress = self.options.progress
        results = self.executor.map(blocks_of, searches, batches, "block", progress, record)
        parts: list[list[Blocks]] = [[] for _ in searches]
        for batch in batches:
            parts[batch.search].append(results.pop(0))
        return dict(zip(jobs, map(join, parts), strict=True))

    def run_in_rounds(
        self, searches: dict[str, Search], n_blocks: int, n_rounds: int
    ) -> dict[str, Blocks]:
        """Draw the blocks of each search `n_rounds` times, and return those of the last round."""

        def job(name: str, round_: int) -> tuple[str, Search, int]:
            search = searches[name]
            if round_ > 0:
                name += f", round {round_ + 1} of {n_blocks} blocks"
            return name, replace(search, seed=derive_seed(search.seed, round_)), n_blocks

        last = run_in_rounds(dict.fromkeys(searches, n_rounds), job, self.run)
        return {name: round_.blocks for name, round_ in last.items()}

    def migrate_checkpoint(
        self, estimator: str, arguments: Mapping[str, object], search: Search
    ) -> None:
        """Let a plain ensemble resume from a checkpoint of format version 1."""
        if self.checkpoint is not None:
            self.checkpoint.migrate_version_1(estimator, arguments, self.seed, search)

    def _batches(self, jobs: list[tuple[Search, int]]) -> list[BlockBatch]:
        seconds = sum(n_blocks * search.seconds_per_block for search, n_blocks in jobs)
        batches = []
        for position, (search, n_blocks) in enumerate(jobs):
            size = self.options.blocks_per_task
            if size is None:
                size = self.executor.batch_size(seconds, search.seconds_per_block)
            batches += [BlockBatch(position, blocks) for blocks in split(n_blocks, size)]
        return batches


@contextmanager
def open_runner(
    options: RunOptions, digest_data: Callable[[], str], kind: type[Runner] = Runner
) -> Iterator[Runner]:
    """Draw the fit's seed, and hold its checkpoint open and locked.

    `digest_data` reads all the data, so it is called only if there is a checkpoint.
    """
    seed = draw_seed(options.random_state)
    if options.checkpoint is None:
        yield kind(options, seed, None)
        return
    with open_journal(options.checkpoint, CHECKPOINT_FORMAT, seed=seed) as journal:
        checkpoint = Checkpoint(journal, digest_data())
        if options.random_state is None:  # Otherwise a fit with no seed could never resume.
            seed = checkpoint.seed
        yield kind(options, seed, checkpoint)
