"""Linear and quadratic discriminant analysis as base learners."""

from typing import ClassVar

import numpy as np

from rpdask._typing import Floats, Integers, Keys, Votes
from rpdask.ensemble.learners.base import Bounds, Learner, Rules, has_shapes
from rpdask.kernels import discriminants
from rpdask.kernels.scoring import ClassBounds


class _Discriminant(Learner):
    screens = True
    affine_invariant = True
    quadratic: ClassVar[bool]
    kept: ClassVar[tuple[str, ...]]  # The parts of a fit that voting needs.

    def count_errors(self, projected: Floats, layout: ClassBounds, keys: Keys) -> Bounds:
        tally, _ = discriminants.assess(projected, layout, self.quadratic)
        return tally.lower_bounds, tally.upper_bounds

    def fit(self, projected: Floats, layout: ClassBounds, keys: Keys) -> tuple[Votes, Rules]:
        tally, fitted = discriminants.assess(projected[:, None], layout, self.quadratic)
        return tally.votes, {name: getattr(fitted, name) for name in self.kept}

    def vote(self, projected: Floats, rules: Rules) -> Votes:
        unused = np.empty((len(projected), 0, 0))
        parts = {"slopes": unused, "means": unused, "whiteners": unused[..., None], **rules}
        return discriminants.vote(projected, discriminants.Discriminants(**parts))

    def seconds_per_row(self, n_train: int, n_components: int, n_classes: int) -> float:
        products = n_components * n_classes if self.quadratic else n_components + n_classes
        return 5e-11 * (n_components + 3) * products


class Linear(_Discriminant):
    """Normal classes with one pooled covariance."""

    name = "lda"
    error_estimates = ("training", "loo", "split")
    quadratic = False
    kept = ("intercepts", "slopes")

    def footprint(self, n_train: int, n_components: int, n_classes: int) -> tuple[int, int]:
        return min(n_components, n_classes - 1), n_classes * n_components

    def max_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        return int(sizes.sum()) - len(sizes) - leave_out, None

    def slopes(self, rules: Rules) -> Floats:
        return rules["slopes"]

    def narrow(self, rules: Rules) -> tuple[Floats | None, Rules]:
        slopes = rules["slopes"]
        if slopes.shape[1] > slopes.shape[2]:
            return None, rules
        basis = np.linalg.qr(slopes[:, 1:].mT).Q
        return basis.mT, {**rules, "slopes": slopes @ basis}

    def accepts(self, rules: Rules, n_components: int) -> bool:
        n_classes = rules["intercepts"].shape[-1]
        return (
            n_classes > 1
            and set(rules) == set(self.kept)
            and has_shapes(
                rules, np.float64, intercepts=(n_classes,), slopes=(n_classes, n_components)
            )
        )


class Quadratic(_Discriminant):
    """Normal classes, each with a covariance of its own."""

    name = "qda"
    error_estimates = ("loo", "training", "split")
    quadratic = True
    kept = ("intercepts", "means", "whiteners")

    def max_components(self, sizes: Integers, leave_out: bool) -> tuple[float, int | None]:
        return int(sizes.min()) - 1 - leave_out, int(sizes.argmin())

    def accepts(self, rules: Rules, n_components: int) -> bool:
        n_classes = rules["intercepts"].shape[-1]
        return (
            n_classes > 1
            and set(rules) == set(self.kept)
            and has_shapes(
                rules,
                np.float64,
                intercepts=(n_classes,),
                means=(n_classes, n_components),
                whiteners=(n_classes, n_components, n_components),
            )
        )
