"""Record which candidate won each block, so that an interrupted fit can resume.

A winner is one small number, whatever the base learner. On resuming, only that candidate of the
block is fitted again. Each record is keyed by a digest of the search that produced it, so a record
of any other work is simply never found.
"""

from collections import defaultdict
from collections.abc import Mapping

from rpdask._typing import Integers
from rpdask.data.seeds import DRAWS_VERSION
from rpdask.ensemble.search import Search
from rpdask.execution.fingerprints import describe, fingerprint
from rpdask.execution.journal import Journal, JournalFormat, Record

CHECKPOINT_FORMAT = JournalFormat("checkpoint", 2)

Winners = dict[int, int]  # The number of the winning candidate, by the number of the block.


class Checkpoint:
    """The winners that a journal holds, for searches on the data with this digest."""

    def __init__(self, journal: Journal, data_digest: str) -> None:
        self._journal = journal
        self._data_digest = data_digest
        self._winners: dict[str, Winners] = defaultdict(dict)
        self._trusts_names = False
        for record in filter(_is_well_formed, journal.records()):
            self._winners[record["search"]].update(enumerate(record["winners"], record["first"]))

    @property
    def seed(self) -> int:
        """The seed of the fit that began the file."""
        seed = self._journal.header.get("seed")
        if not isinstance(seed, int) or not 0 <= seed < 2**63:
            raise ValueError(f"The checkpoint {self._journal.path} is damaged: it has no seed.")
        return seed

    def key(self, search: Search) -> str:
        """Digest all that decides the winners of a search."""
        return fingerprint(DRAWS_VERSION, self._data_digest, search.identity())

    def winners(self, search: Search, key: str, name: str) -> Winners:
        """Look up the winners that are known."""
        found = dict(self._winners[key])
        if self._trusts_names:
            found.update(self._winners[name])
        return {block: winner for block, winner in found.items() if winner < search.block_size}

    def add(self, key: str, first_block: int, winners: Integers) -> None:
        """Record the winners of consecutive blocks."""
        self._journal.add({"search": key, "first": first_block, "winners": winners.tolist()})

    def migrate_version_1(
        self, estimator: str, arguments: Mapping[str, object], seed: int, search: Search
    ) -> None:
        """Use the records of a version 1 file, if its header proves that they are this fit's.

        That version keyed records by the names of searches, and kept the fit's identity in its
        header. The identity is enough only for the plain classifier and regressor.
        """
        stored = dict(self._journal.header)
        del stored["format"]
        if stored.pop("version") != 1:
            return
        ours: Record = {name: describe(value) for name, value in arguments.items()}
        ours.update(estimator=estimator, data=self._data_digest, seed=seed)
        if callable(search.space.kind):
            ours["projection"] += search.space.digest_of_a_draw()
        self._trusts_names = stored.items() <= ours.items()


def _is_well_formed(record: Record) -> bool:
    match record:
        case {"search": str(), "first": int(), "winners": list(winners)}:
            return all(isinstance(winner, int) and winner >= 0 for winner in winners)
    return False
