"""What the automatic classifier and the automatic regressor share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rpdask._files import PathLike
from rpdask._typing import Integers, Matrix, RandomStateLike
from rpdask._validation import check_count
from rpdask.automatic.fit import AutomaticFit, fit_automatic
from rpdask.automatic.members import (
    DISCRIMINANT,
    MAX_ROWS,
    Member,
    Shape,
    within_components,
    worth_trying,
)
from rpdask.automatic.targets import Target
from rpdask.data.normalizing import Normalization, NormalizedSource, choose_normalization
from rpdask.data.sources import RowSource
from rpdask.estimators import inputs
from rpdask.estimators.footprint import check_automatic_memory
from rpdask.estimators.settings import MAX_BLOCKS, check_run_options
from rpdask.execution.fingerprints import digest
from rpdask.fitting.runner import open_runner
from rpdask.messages import Option, OptionError

# Each argument that narrows the members, and the member's attribute that it chooses among.
_NARROWING = {"bases": "base", "projections": "projection", "scalings": "view"}


class AutomaticMixin:
    """Checks the arguments, runs `fit_automatic`, and keeps its result."""

    n_blocks: int
    normalize: str | None
    bases: Sequence[str] | None
    projections: Sequence[str] | None
    scalings: Sequence[str] | None
    max_components: int | None
    blocks_per_task: int | str
    n_jobs: int | None
    progress: bool | None
    checkpoint: PathLike | None
    random_state: RandomStateLike
    n_features_in_: int
    normalization_: Normalization

    @property
    def members_(self) -> pd.DataFrame:
        """Each member that was tried, with its held-out error and its weight, heaviest first."""
        table = pd.DataFrame(self.table_)
        return table.sort_values(
            ["weight", "held_out_error"], ascending=[False, True], ignore_index=True
        )

    @property
    def normalize_(self) -> str | None:
        """The normalisation that is applied to every row, or None."""
        return self.normalization_.kind

    @property
    def holds_training_rows_(self) -> bool:
        """Whether the model contains training rows, so that it must be shared as they would be."""
        return self.blend_.holds_rows

    def _fit_members(
        self, source: RowSource, target: Target, groups: ArrayLike | None, known: list[Member]
    ) -> AutomaticFit:
        n_blocks = check_count("n_blocks", self.n_blocks, MAX_BLOCKS)
        options = check_run_options(self)
        shape = Shape.of(source, target.strata)
        members = self._choose_members(known, shape)
        group_indices = inputs.encode_groups(inputs.in_memory(groups)[0], shape.n_rows)
        self.normalization_ = choose_normalization(self.normalize, source)
        if members != [DISCRIMINANT]:  # That holds no sample of the rows.
            check_automatic_memory(source, self.normalization_, shape.n_classes)
        normalized = NormalizedSource(source, self.normalization_)

        def digest_data() -> str:
            return f"{normalized.fingerprint()} {digest(target.strata)}"

        with open_runner(options, digest_data) as runner:
            fitted = fit_automatic(
                normalized, target, group_indices, members, n_blocks, runner, shape
            )
            self._fit_novelty(normalized, target.strata, group_indices, runner.seed)
        self.blend_ = fitted.blend
        self.table_: dict[str, Any] = fitted.table
        self.feature_importances_ = fitted.importances
        return fitted

    def _choose_members(self, known: list[Member], shape: Shape) -> list[Member]:
        if all(getattr(self, name) is None for name in (*_NARROWING, "max_components")):
            return worth_trying(known, shape)
        members = known
        if shape.n_rows <= MAX_ROWS and not shape.has_cells and self.bases is None:
            members = [member for member in known if member != DISCRIMINANT]
        for argument, attribute in _NARROWING.items():
            given = getattr(self, argument)
            if given is None:
                continue
            wanted = set(np.ravel(given).tolist())
            choices = {getattr(member, attribute) for member in known}
            if not wanted <= choices:
                raise OptionError(
                    "{option} must be among {choices}, not {given!r}.",
                    option=Option(argument),
                    choices=sorted(choices),
                    given=given,
                )
            members = [member for member in members if getattr(member, attribute) in wanted]
        if self.max_components is not None:
            limit = check_count("max_components", self.max_components)
            members = within_components(members, limit, shape)
        if not members:
            raise OptionError(
                "No member has that base, projection and scaling, within {max_components}. "
                "There are {names}.",
                names=sorted({f"{x.base}/{x.projection}/{x.view}" for x in known}),
            )
        return members

    def _fit_novelty(
        self, source: RowSource, labels: Integers, groups: Integers | None, seed: int
    ) -> None:
        """Do nothing. A classifier overrides this."""

    def _normalize(self, X: Matrix) -> Matrix:
        return self.normalization_.apply(X)

    def _is_consistent(self) -> bool:
        return self.blend_.fits(self.n_features_in_)
