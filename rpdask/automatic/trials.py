"""Turn members into searches: on folds, to try them, and on all the rows, to keep them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpdask._typing import Floats, Integers, Matrix
from rpdask.automatic.members import Member
from rpdask.data.folds import Fold
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import Scaling
from rpdask.ensemble import voting
from rpdask.ensemble.rounds import Run, run_in_rounds
from rpdask.ensemble.rowspace import cheapest_space
from rpdask.ensemble.search import Search
from rpdask.ensemble.space import Space
from rpdask.kernels.scoring import ClassBounds

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Split:
    """Rows to fit on, and rows to vote on."""

    name: str
    train: Integers
    held_out: Integers


@dataclass(frozen=True)
class Trial:
    """What a member did on the folds."""

    shares: Floats  # (n_held_out, n_classes), fold after fold
    won: Integers  # The axes that won its last round but one, in all folds.


class Bench:
    """The training rows in each scaling, prepared once for all members and folds."""

    def __init__(
        self,
        views: dict[str, tuple[Matrix, Scaling]],
        labels: Integers,
        class_order: tuple[int, ...],
        seed: int,
    ) -> None:
        self._scalings = {name: scaling for name, (_, scaling) in views.items()}
        self._rows = {
            name: scale_rows(*view, np.arange(len(labels))) for name, view in views.items()
        }
        self._labels, self._class_order, self._seed = labels, class_order, seed
        self._spaces: dict[tuple[str, str], Space] = {}
        self._restricted: dict[tuple[int, str], tuple[Space, ClassBounds]] = {}

    def dimension(self, member: Member, split: Split) -> int:
        """Give the member's d on these rows, or 0 if it cannot be fitted to them."""
        sizes, p = np.bincount(self._labels[split.train]), self._rows[member.scaling].n_features
        return member.n_components(p, sizes, member.learner(p, len(split.train), self._class_order))

    def search(self, member: Member, split: Split, name: str) -> Search:
        """Build a search whose seed follows from its name."""
        rows, key = self._rows[member.scaling], (member.scaling, member.projection)
        if key not in self._spaces:
            self._spaces[key] = cheapest_space(rows, member.projection, 1)
        whole = self._spaces[key]
        if (part := (id(whole.rows), split.name)) not in self._restricted:
            self._restricted[part] = whole.restrict(self._labels, Fold(split.train, split.held_out))
        restricted, layout = self._restricted[part]
        space = replace(whole, rows=restricted.rows, n_components=self.dimension(member, split))
        # A discriminant cannot leave out a class's only row.
        leave_out = member.block_size > 1 and int(np.diff(layout.train).min()) > 1
        return Search(
            space,
            layout._replace(leave_out=leave_out or member.base == "knn"),
            member.learner(rows.n_features, len(split.train), self._class_order),
            member.n_candidates(len(split.train)),
            self._seed + zlib.crc32(name.encode()),
            self._scalings[member.scaling],
            NO_ROWS,
            origin=(member.scaling, split.train, split.held_out),
        )

    def try_members(
        self, members: Sequence[Member], folds: Sequence[Split], effort: float, run: Run
    ) -> list[Trial]:
        """Fit each member to each fold's training rows, redrawing included; vote on the rest."""

        def job(key: tuple[Member, int], round_: int) -> tuple[str, Search, int]:
            member, fold = key[0], folds[key[1]]
            name = f"{member.name}, {fold.name}, round {round_ + 1}"
            return (
                name,
                self.search(member, fold, name),
                max(round(member.trial_blocks * effort), 1),
            )

        n_rounds = {(member, i): member.n_rounds for member in members for i in range(len(folds))}
        last, trials = run_in_rounds(n_rounds, job, run), []
        for member in members:
            rounds = [last[member, i] for i in range(len(folds))]
            votes = np.hstack([blocks.votes for blocks, _ in rounds])
            won = np.concatenate([favoured.ravel() for _, favoured in rounds])
            trials.append(
                Trial(voting.count_votes(votes, len(self._class_order)) / len(votes), won)
            )
        return trials
