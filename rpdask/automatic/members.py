"""The table of members that the automatic ensemble tries. docs/automatic.md says what each is for.

A block member is a plain ensemble, with one base learner and one kind of projection. A ridge
member is the limit of such an ensemble over many large projections, computed in closed form.
"""

from dataclasses import dataclass, replace
from math import ceil, inf, sqrt
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rpdask._typing import Integers
from rpdask.automatic.ridge import Setting
from rpdask.data.normalizing import count_nonzero
from rpdask.data.sources import RowSource
from rpdask.ensemble.learners import BUILT_IN, Learner, TrainingShape

_WIDE = 5  # Data are wide from this many features a row.
_MAX_DENSE_FEATURES = 2000  # Beyond, a block that keeps whole Gaussian projections is too large.
_MAX_LOGISTIC_CLASSES = 12  # Its time grows with their square.
_KNN_FULL_SEARCH_ROWS = 1200  # Beyond, kNN tries fewer candidates, so that its time stays level.

# The rows that one fit of a member takes. Of more rows, it is fitted to several samples.
MAX_ROWS = 20_000
_MAX_KNN_ROWS = 4000
_MAX_GRAM_ROWS = 2500
_MAX_SUPPORT_CELLS = 2**24  # Of the training rows that a kernel keeps.
_MIN_SUPPORT_ROWS = 500

# On single-cell counts, the members that fit samples take a hundred times as long as the
# discriminant, and add nothing to it. Text has fewer words a row, and needs more of its features.
_MIN_CELLS = 1000
_MIN_GENES = 2000
_MIN_COUNTS = 10**7
_MIN_DETECTED = 200
_MAX_DETECTED_SHARE = 0.5


class Shape(NamedTuple):
    """The size of the training data."""

    n_rows: int
    n_features: int
    n_classes: int
    has_cells: bool = False  # Whether they are as large, sparse and deep as single-cell counts.

    @classmethod
    def of(cls, source: RowSource, strata: Integers) -> "Shape":
        """Measure a source, from a few of its rows if it is large."""
        n_rows, n_features = source.shape
        has_cells = False
        if n_rows >= _MIN_CELLS and n_features >= _MIN_GENES and n_rows * n_features >= _MIN_COUNTS:
            n_detected = np.median(count_nonzero(source.glimpse))
            has_cells = bool(_MIN_DETECTED <= n_detected <= _MAX_DETECTED_SHARE * n_features)
        return cls(n_rows, n_features, int(strata.max()) + 1, has_cells)

    @property
    def is_wide(self) -> bool:
        return self.n_features > _WIDE * self.n_rows


# "narrow" members are not worth their time on wide data, and those "on request" nowhere, unless
# the user's choice of bases, projections or scalings rules out better ones.
When = Literal["always", "narrow", "on request"]


@dataclass(frozen=True, kw_only=True)
class BlockMember:
    """Blocks that each keep the best of `block_size` projections, and vote."""

    base: str
    projection: str
    view: str
    size: Literal["small", "medium", "large", "whole"]  # Of d, relative to the data.
    block_size: int = 1
    trial_blocks: int  # In each fold.
    n_rounds: int = 1
    effort: int = 1  # How many cuts a tree tries at a node, in square roots of the features.
    when: When = "always"
    max_components: float = inf

    @property
    def name(self) -> str:
        return f"{self.base} {self.projection} {self.view} {self.size}"

    def max_rows(self, shape: Shape) -> int:
        """Limit the rows that one block is fitted to."""
        return _MAX_KNN_ROWS if self.base == "knn" else MAX_ROWS

    def suits(self, shape: Shape) -> bool:
        """Tell whether its time and its size are bearable on such data."""
        if self.base == "logistic" and shape.n_classes > _MAX_LOGISTIC_CLASSES:
            return False
        is_linear = self.base in ("lda", "logistic")
        return is_linear or self.projection == "axis" or shape.n_features <= _MAX_DENSE_FEATURES

    def n_candidates(self, n_rows: int) -> int:
        """Choose B2 for this many training rows."""
        share = min(_KNN_FULL_SEARCH_ROWS / n_rows, 1) ** 2 if self.base == "knn" else 1
        return max(round(self.block_size * share), 1)

    def learner(self, shape: TrainingShape) -> Learner:
        """Build the base learner."""
        return BUILT_IN[self.base].for_data(shape, effort=self.effort)

    def n_components(self, n_features: int, class_sizes: Integers, learner: Learner) -> int:
        """Choose d for classes of these sizes. It is 0 if they are too small for the learner."""
        n_rows = int(class_sizes.sum())
        wanted = {
            "small": min(5, ceil(0.75 * n_features)),
            "medium": min(14, max(n_rows / 8, 5), ceil(0.75 * n_features)),
            "large": min(40, max(n_rows / 4, 5), ceil(0.9 * n_features)),
            "whole": min(n_features, max(200, (2 + 2 * self.effort) * sqrt(n_features))),
        }[self.size]
        # Half of what the rows allow keeps a covariance well away from singular.
        allowed, _ = learner.max_components(class_sizes, leave_out=True)
        return int(max(min(wanted, allowed / 2, self.max_components), 0))


@dataclass(frozen=True, kw_only=True)
class RidgeMember:
    """A ridge on weighted features. Held-out rows choose among its settings."""

    view: str
    weighting: str  # A key of `weighting.WEIGHTINGS`.
    settings: tuple[Setting, ...]
    when: When = "always"

    projection = "gaussian"

    @property
    def has_kernel(self) -> bool:
        return self.settings[0].gamma is not None

    @property
    def base(self) -> str:
        return "kernel" if self.has_kernel else "ridge"

    @property
    def name(self) -> str:
        return f"{self.base} {self.view} {self.weighting}"

    def max_rows(self, shape: Shape) -> int:
        """Limit the rows of one fit, so that no matrix of all their pairs grows too large."""
        if self.has_kernel:
            in_support = max(_MAX_SUPPORT_CELLS // shape.n_features, _MIN_SUPPORT_ROWS)
            return min(_MAX_GRAM_ROWS, in_support)
        return MAX_ROWS if shape.n_features <= _MAX_GRAM_ROWS else _MAX_GRAM_ROWS

    def suits(self, shape: Shape) -> bool:
        """Tell whether its time and its size are bearable on such data."""
        n_cells = min(shape.n_rows, _MIN_SUPPORT_ROWS) * shape.n_features
        return not self.has_kernel or n_cells <= _MAX_SUPPORT_CELLS


@dataclass(frozen=True)
class DiscriminantMember:
    """A shrunk linear discriminant on screened features. It alone is fitted to all of many rows."""

    base = "discriminant"
    projection = "axis"
    view = "standard"
    weighting = "screened"
    when = "many rows"
    name = "discriminant"

    def max_rows(self, shape: Shape) -> int:
        """Set no limit on the rows."""
        return shape.n_rows

    def suits(self, shape: Shape) -> bool:
        """Tell that its time and its size are bearable on any data."""
        return True


Member: TypeAlias = BlockMember | RidgeMember | DiscriminantMember
DISCRIMINANT = DiscriminantMember()

LINEAR = (Setting(penalty=0.01), Setting(penalty=0.1), Setting(penalty=1), Setting(penalty=10))
SMOOTH = (Setting(penalty=0.01, gamma=1), Setting(penalty=0.3, gamma=1))
LOCAL = tuple(Setting(penalty=0.3, gamma=gamma) for gamma in (1, 3, 10))

# fmt: off
CLASSIFIER_MEMBERS: tuple[Member, ...] = (
    RidgeMember(view="standard", weighting="equal", settings=LINEAR),
    RidgeMember(view="standard", weighting="reweighted", settings=LINEAR),
    RidgeMember(view="standard", weighting="screened", settings=LINEAR),
    RidgeMember(view="standard", weighting="equal", settings=SMOOTH),
    RidgeMember(view="standard", weighting="relief", settings=LOCAL, when="narrow"),
    RidgeMember(view="row", weighting="equal", settings=LINEAR),
    RidgeMember(view="row", weighting="reweighted", settings=LINEAR),
    RidgeMember(view="row", weighting="screened", settings=SMOOTH),
    RidgeMember(view="row", weighting="sharply screened", settings=SMOOTH),

    BlockMember(base="tree", projection="axis", view="rank", size="whole",
                trial_blocks=50, effort=3),
    BlockMember(base="qda", projection="axis", view="standard", size="small",
                block_size=50, trial_blocks=50, n_rounds=3),
    BlockMember(base="qda", projection="gaussian", view="standard", size="medium",
                block_size=5, trial_blocks=40, when="narrow"),
    BlockMember(base="knn", projection="gaussian", view="raw", size="medium",
                block_size=8, trial_blocks=25, when="narrow"),
    BlockMember(base="knn", projection="gaussian", view="standard", size="medium",
                block_size=8, trial_blocks=25, when="narrow"),
    BlockMember(base="knn", projection="axis", view="rank", size="small",
                block_size=25, trial_blocks=16, n_rounds=3, when="narrow"),

    BlockMember(base="lda", projection="gaussian", view="raw", size="large",
                trial_blocks=60, when="on request"),
    BlockMember(base="lda", projection="gaussian", view="standard", size="large",
                trial_blocks=100, when="on request"),
    BlockMember(base="lda", projection="gaussian", view="rank", size="large",
                trial_blocks=100, when="on request"),
    BlockMember(base="lda", projection="axis", view="standard", size="medium",
                block_size=20, trial_blocks=40, when="on request"),
    BlockMember(base="logistic", projection="gaussian", view="standard", size="medium",
                trial_blocks=30, when="on request"),
    BlockMember(base="tree", projection="axis", view="standard", size="whole",
                trial_blocks=70, when="on request"),
)
# fmt: on


def classifier_members() -> list[Member]:
    """List the table's members, and one for each registered learner that it does not mention."""
    mentioned = {member.base for member in CLASSIFIER_MEMBERS}
    added = [
        BlockMember(
            base=base,
            projection="gaussian",
            view="standard",
            size="medium",
            block_size=5,
            trial_blocks=30,
            when="always",
        )
        for base in BUILT_IN
        if base not in mentioned
    ]
    return [*CLASSIFIER_MEMBERS, *added, DISCRIMINANT]


def worth_trying(members: list[Member], shape: Shape) -> list[Member]:
    """Choose the members for data of this shape, when the user has not narrowed them."""
    if shape.has_cells and DISCRIMINANT in members:
        return [DISCRIMINANT]
    occasions = ["always"] if shape.is_wide else ["always", "narrow"]
    if shape.n_rows > MAX_ROWS:
        occasions.append("many rows")
    return [member for member in members if member.when in occasions]


def within_components(members: list[Member], limit: int, shape: Shape) -> list[Member]:
    """Limit every member's d. A ridge uses all the dimensions, so it is kept only if they fit."""
    limited: list[Member] = []
    for member in members:
        if isinstance(member, BlockMember):
            limited.append(replace(member, max_components=limit))
        elif shape.n_features <= limit:
            limited.append(member)
    return limited
