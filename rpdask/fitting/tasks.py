"""What a worker runs. Importing this module loads neither scikit-learn nor pandas."""

from collections.abc import Sequence
from dataclasses import dataclass

from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.search import Search, fit_blocks


@dataclass(frozen=True)
class BlockBatch:
    """The blocks that one task fits: some of those of the search at this position."""

    search: int
    blocks: range

    def __len__(self) -> int:
        return len(self.blocks)


def blocks_of(searches: Sequence[Search], batch: BlockBatch) -> Blocks:
    """Fit one task's blocks."""
    return fit_blocks(searches[batch.search], batch.blocks)
