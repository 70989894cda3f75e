"""The ensemble that chooses its own configuration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rpdask._typing import Floats, Integers, Matrix, Votes
from rpdask._validation import check_count
from rpdask.automatic import blend
from rpdask.automatic.members import MEMBERS, Member
from rpdask.automatic.trials import NO_ROWS, Bench, Split, Trial
from rpdask.data.folds import deal_folds, sample_rows
from rpdask.data.ranking import learn_knots, to_ranks
from rpdask.data.scaling import Scaling, describe_columns
from rpdask.ensemble.importance import importances
from rpdask.ensemble.learners.nearest import order_by_content
from rpdask.ensemble.voting import Risk
from rpdask.estimators import inputs, settings
from rpdask.estimators.base import all_or_nothing, public
from rpdask.estimators.decision import check_risk
from rpdask.estimators.voter import Voter
from rpdask.execution.batches import split
from rpdask.execution.fingerprints import digest
from rpdask.execution.memory import check_memory
from rpdask.fitting.runner import Runner, open_runner

_USUAL_BLOCKS = 1000
_MAX_TRIAL_ROWS = 2000
_ROWS_AT_FULL_EFFORT = 400  # More rows steady a trial as more blocks would.
_MAX_SAMPLES = 10


@public
class AutoRPEnsembleClassifier(Voter):
    """A random-projection ensemble with nothing to tune.

    It tries members that differ in base, projection, scaling and dimension by five-fold
    cross-validation, weighs them by how well their held-out votes predict together, and then
    shares `n_blocks` blocks among them in proportion.

    Parameters
    ----------
    n_blocks : int, default=1000
        The number of voters. The trials grow with it.
    bases : sequence of {"lda", "logistic", "qda", "knn", "tree"}, default=None
    projections : sequence of {"gaussian", "axis"}, default=None
    scalings : sequence of {"raw", "standard", "rank"}, default=None
        These narrow the members. None allows all.
    max_components : int, default=None
        A limit on every member's d.
    priors, costs, blocks_per_task, n_jobs, progress, checkpoint, random_state
        As in `RPEnsembleClassifier`.

    Attributes
    ----------
    members_ : DataFrame
        Each member that was tried, with its held-out error, weight and blocks.
    classes_, alpha_, offsets_, feature_importances_
        As in `RPEnsembleClassifier`, but alpha is fitted to held-out votes.
    """

    def __init__(
        self,
        *,
        n_blocks: int = _USUAL_BLOCKS,
        bases: Sequence[str] | None = None,
        projections: Sequence[str] | None = None,
        scalings: Sequence[str] | None = None,
        max_components: int | None = None,
        priors: Any = None,
        costs: Any = None,
        blocks_per_task: int | str = "auto",
        n_jobs: int | None = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        random_state: Any = None,
    ) -> None:
        self.n_blocks = n_blocks
        self.bases = bases
        self.projections = projections
        self.scalings = scalings
        self.max_components = max_components
        self.priors = priors
        self.costs = costs
        self.blocks_per_task = blocks_per_task
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Try the members, weigh them, and fit their blocks to all the rows."""
        n_blocks = check_count("n_blocks", self.n_blocks, settings.MAX_BLOCKS)
        members = self._members()
        X, y = inputs.in_memory(X, y)
        X = inputs.check_rows(self, X, reset=True)
        self.classes_, labels = inputs.encode_classes(inputs.check_targets(y, X.shape[0]))
        risk = check_risk(self, self.classes_, labels)
        groups = inputs.encode_groups(inputs.in_memory(groups)[0], len(labels))
        with open_runner(settings.check_run_options(self), lambda: digest(X, labels)) as runner:
            return self._fit(X, labels, groups, members, n_blocks, risk, runner)

    def _fit(
        self,
        X: Matrix,
        labels: Integers,
        groups: Integers | None,
        members: list[Member],
        n_blocks: int,
        risk: Risk,
        runner: Runner,
    ) -> Self:
        rng = np.random.RandomState(runner.seed % 2**32)

        self.knots_ = learn_knots(X)
        scaled, deviations = self._scale(X, {member.scaling for member in members})
        bench = Bench(scaled, labels, order_by_content(X, labels), runner.seed)
        tried = sample_rows(labels, _MAX_TRIAL_ROWS, rng, groups)
        folds = [
            Split(f"fold {i + 1}", tried[train], tried[held_out])
            for i, (train, held_out) in enumerate(
                deal_folds(labels[tried], rng, None if groups is None else groups[tried])
            )
        ]
        members = self._feasible(members, bench, folds, X.shape[1])
        effort = n_blocks / _USUAL_BLOCKS * min(_ROWS_AT_FULL_EFFORT / len(tried), 1) ** 0.5
        trials = bench.try_members(members, folds, min(effort, 100), runner.run)

        truth = labels[np.concatenate([fold.held_out for fold in folds])]
        shares = np.array([trial.shares for trial in trials])
        counts = blend.allot(blend.weigh_members(shares, truth, risk.priors), n_blocks)
        self._calibrate(np.tensordot(counts / n_blocks, shares, 1), truth, risk)
        chosen = dict(zip(members, zip(trials, counts.tolist(), strict=True), strict=True))
        self._fit_blocks(chosen, bench, labels, rng, runner)
        self.feature_importances_ = sum(
            len(blocks) / n_blocks * importances(blocks, deviations[scaling])
            for blocks, scaling in zip(self.blocks_, self.views_, strict=True)
        )
        self.knots_ = self.knots_ if "rank" in self.views_ else self.knots_[:0]
        everything = Split("all", np.arange(len(labels)), NO_ROWS)
        self.table_ = {
            **{x: [getattr(m, x) for m in members] for x in ("base", "projection", "scaling")},
            "n_components": [bench.dimension(member, everything) for member in members],
            "block_size": [m.n_candidates(min(len(labels), m.most_rows)) for m in members],
            "n_rounds": [member.n_rounds for member in members],
            "held_out_error": (shares.argmax(axis=2) != truth).mean(axis=1),
            "weight": counts / n_blocks,
            "n_blocks": counts,
        }
        return self

    def _members(self) -> list[Member]:
        members = list(MEMBERS)
        for part in "base", "projection", "scaling":
            if (given := getattr(self, f"{part}s")) is not None:
                wanted, known = set(np.ravel(given).tolist()), {getattr(m, part) for m in MEMBERS}
                if not wanted <= known:
                    raise ValueError(f"{part}s must be among {sorted(known)}, not {given!r}.")
                members = [member for member in members if getattr(member, part) in wanted]
        if not members:
            known = {f"{m.base}/{m.projection}/{m.scaling}" for m in MEMBERS}
            raise ValueError(
                f"No member has that base, projection and scaling. There are {sorted(known)}."
            )
        if self.max_components is None:
            return members
        most = check_count("max_components", self.max_components)
        return [replace(member, most_components=most) for member in members]

    def _scale(
        self, X: Matrix, names: set[str]
    ) -> tuple[dict[str, tuple[Matrix, Scaling]], dict[str, Floats]]:
        """Give the rows and the scaling of each named view, and its features' deviations."""
        scaled, deviations = dict[str, tuple[Matrix, Scaling]](), dict[str, Floats]()
        for alike in filter(None, (names - {"rank"}, names & {"rank"})):
            view = self._view(X, min(alike))
            columns = describe_columns(view)
            scaled |= {name: (view, columns.scaling(name == "standard")) for name in alike}
            deviations |= dict.fromkeys(alike, columns.deviations)
        return scaled, deviations

    def _feasible(
        self, members: list[Member], bench: Bench, folds: list[Split], p: int
    ) -> list[Member]:
        if not folds:
            raise ValueError(
                "Every class has only 1 row, so none can be held out. Bring more rows."
            )
        possible = [m for m in members if all(bench.dimension(m, fold) for fold in folds)]
        if not possible:
            raise ValueError(
                f"The classes are too small for {sorted({m.base for m in members})} once a fifth "
                "is held out. Allow more bases, or bring more rows."
            )
        return [member for member in possible if member.suits(p, len(self.classes_))] or possible

    def _calibrate(self, blended: Floats, truth: Integers, risk: Risk) -> None:
        self.sharpness_, self.offsets_ = blend.calibrate(blended, truth, risk.priors)
        if self.costs is None:
            return
        regrets = risk.costs - risk.costs.diagonal()[:, None]
        worst = regrets.max(axis=1)
        if (regrets == worst[:, None] * (1 - np.eye(len(worst)))).all() and worst.all():
            # With one cost for each true class, Bayes's rule shifts the log-odds by its logarithm.
            self.offsets_ -= (np.log(worst) - np.log(worst).mean()) / self.sharpness_
        else:
            counts = np.array([blend.allot(row, _USUAL_BLOCKS) for row in blended])
            self.offsets_ = risk.fit_offsets(counts, truth)

    def _fit_blocks(
        self,
        chosen: dict[Member, tuple[Trial, int]],
        bench: Bench,
        labels: Integers,
        rng: np.random.RandomState,
        runner: Runner,
    ) -> None:
        jobs, self.views_ = {}, []
        for member, (trial, n_blocks) in chosen.items():
            n_samples = min(-(-len(labels) // member.most_rows), _MAX_SAMPLES)
            for i, blocks in enumerate(split(n_blocks, -(-n_blocks // n_samples))):
                rows = sample_rows(labels, member.most_rows, rng)
                part = Split(f"sample {i + 1} of {len(rows)} rows", rows, NO_ROWS)
                name = f"{member.name}, {part.name}"
                jobs[name] = bench.search(member, part, name).favouring(trial.won), len(blocks)
                self.views_.append(member.scaling)
        size = sum(search.bytes_per_block * n_blocks for search, n_blocks in jobs.values())
        check_memory(size, "The model", "Lower n_blocks.")
        self.blocks_ = list(runner.run(jobs).values())

    @property
    def members_(self) -> pd.DataFrame:
        table = pd.DataFrame(self.table_)
        return table.sort_values(
            ["weight", "held_out_error"], ascending=[False, True], ignore_index=True
        )

    def _view(self, X: Matrix, scaling: str) -> Matrix:
        return to_ranks(X, self.knots_) if scaling == "rank" else X

    def _is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        ranked = self.knots_.shape[:-1] == (self.n_features_in_,) and self.knots_.shape[-1] > 1
        return len(self.views_) == len(self.blocks_) and (ranked or "rank" not in self.views_)

    @property
    def _n_voters(self) -> int:
        return sum(map(len, self.blocks_))

    @property
    def _seconds_per_row(self) -> float:
        return sum(blocks.seconds_per_row for blocks in self.blocks_)

    def _vote(self, X: Matrix) -> Votes:
        views = {name: self._view(X, name) for name in set(self.views_)}
        pairs = zip(self.blocks_, self.views_, strict=True)
        return np.concatenate([blocks.vote(views[name]) for blocks, name in pairs])
