"""Record which candidate won each block, so that an interrupted fit can resume.

A winner is one small number, whatever the base learner. On resuming, only that candidate of the
block is fitted again. Each record is keyed by a digest of the search that produced it, so a record
of any other work is simply never found. A pass over many rows records its sum so far instead.
"""

import base64
import io
import time
from collections import defaultdict
from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np

from rpdask._typing import Integers
from rpdask.data.chunks import Sums
from rpdask.data.seeds import DRAWS_VERSION
from rpdask.ensemble.search import Search
from rpdask.execution.fingerprints import describe, fingerprint
from rpdask.execution.journal import Journal, JournalFormat, Record

CHECKPOINT_FORMAT = JournalFormat("checkpoint", 2)

_SECONDS_TO_FIRST_SUM = 5.0  # A sum may take megabytes, so each wait is twice the last.
_MAX_SECONDS_BETWEEN_SUMS = 600.0

Winners = dict[int, int]  # The number of the winning candidate, by the number of the block.


class Checkpoint:
    """The winners that a journal holds, for searches on the data with this digest."""

    def __init__(self, journal: Journal, data_digest: str) -> None:
        self._journal = journal
        self._data_digest = data_digest
        self._winners: dict[str, Winners] = defaultdict(dict)
        self._trusts_names = False
        self._sums: dict[str, tuple[int, str]] = {}
        for record in journal.records():
            match record:
                case {"search": str(key), "first": int(first), "winners": list(winners)}:
                    if all(isinstance(winner, int) and winner >= 0 for winner in winners):
                        self._winners[key].update(enumerate(winners, first))
                case {"pass": str(key), "tasks": int(n_tasks), "sums": str(encoded)}:
                    self._sums[key] = n_tasks, encoded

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

    def partial_sums(self, *identity: object) -> "SavedSums":
        """Look up the pass that these arrays and settings decide, together with the data."""
        key = fingerprint(self._data_digest, identity)
        return SavedSums(self._journal, key, self._sums.get(key))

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


class SavedSums:
    """The sum so far of one pass over the rows. A record holds it as an npz file in Base64."""

    def __init__(self, journal: Journal, key: str, found: tuple[int, str] | None) -> None:
        self._journal = journal
        self._key = key
        self._found = found
        self._wait = _SECONDS_TO_FIRST_SUM
        self._saved_at = time.monotonic()

    def load(self) -> tuple[int, Sums] | None:
        """Return the number of tasks that were added up, and their sum."""
        if self._found is None:
            return None
        n_tasks, encoded = self._found
        try:
            with np.load(io.BytesIO(base64.b64decode(encoded))) as arrays:
                return n_tasks, tuple(arrays.values())
        except (ValueError, EOFError, BadZipFile):  # The pass is only done again.
            return None

    def save(self, n_tasks: int, sums: Sums, is_last: bool) -> None:
        """Record the sum of the first `n_tasks` tasks, if it is the last or a record is due."""
        if not is_last and time.monotonic() < self._saved_at + self._wait:
            return
        file = io.BytesIO()
        np.savez(file, *sums)
        encoded = base64.b64encode(file.getbuffer()).decode()
        self._journal.add({"pass": self._key, "tasks": n_tasks, "sums": encoded})
        self._wait = min(2 * self._wait, _MAX_SECONDS_BETWEEN_SUMS)
        self._saved_at = time.monotonic()
