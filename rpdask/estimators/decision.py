"""Check priors, costs and alpha, and fit the offsets that turn votes into labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers
from rpdask.ensemble import voting


@dataclass(frozen=True)
class Stakes:
    """What the user has said about the decision."""

    alpha: float | None
    priors: Floats  # (n_classes,)
    costs: Floats  # (n_classes, n_classes): by true class, then by predicted class

    def fit_offsets(self, counts: Integers, labels: Integers) -> Floats:
        """Give the share to take off each class's votes. Of two, the second is alpha."""
        if self.alpha is not None:
            return voting.alpha_offsets(self.alpha)
        losses = voting.row_losses(labels, self.priors, self.costs)
        if len(self.priors) == 2:
            return voting.alpha_offsets(voting.fit_alpha(counts, losses))
        return voting.fit_offsets(counts, losses, self.priors)


def check_stakes(estimator: Any, classes: NDArray[Any], labels: Integers) -> Stakes:
    """Read the estimator's `alpha`, `priors` and `costs`."""
    return Stakes(
        check_alpha(getattr(estimator, "alpha", "auto"), len(classes)),
        check_priors(estimator.priors, classes, labels),
        check_costs(estimator.costs, classes),
    )


def check_alpha(alpha: Any, n_classes: int) -> float | None:
    """Give a fixed alpha, or None if it is to be fitted."""
    if isinstance(alpha, str) and alpha == "auto":
        return None
    if not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
        raise ValueError(f"alpha must be 'auto' or a share between 0 and 1, not {alpha!r}.")
    if n_classes > 2:
        raise ValueError(
            f"A fixed alpha needs two classes, and y has {n_classes}. "
            "Use priors or costs to favour a class."
        )
    return float(alpha)


def check_priors(priors: Any, classes: NDArray[Any], labels: Integers) -> Floats:
    """Give one probability for each class."""
    if priors is None:
        return np.bincount(labels) / len(labels)
    if isinstance(priors, str) and priors == "equal":
        return np.full(len(classes), 1 / len(classes))
    values = _by_class("priors", priors, classes)
    if values.ndim != 1 or not np.isclose(values.sum(), 1, atol=1e-3):
        raise ValueError(f"priors must be one share for each class, adding up to 1: got {priors}.")
    return values / values.sum()


def check_costs(costs: Any, classes: NDArray[Any]) -> Floats:
    """Give a matrix by true class, then predicted. A vector prices an error in each true class."""
    wrong = 1 - np.eye(len(classes))
    if costs is None:
        return wrong
    values = _by_class("costs", costs, classes)
    if not values.any():
        raise ValueError("costs are all zero, so no decision is better than another.")
    return values if values.ndim == 2 else values[:, None] * wrong


def _by_class(name: str, given: Any, classes: NDArray[Any]) -> Floats:
    """Read a vector or square matrix in the order of `classes`, or a mapping from them."""
    names = classes.tolist()
    if hasattr(given, "to_dict") and given.ndim == 1 and set(given.index) == set(names):
        given = given.to_dict()  # Such as y.value_counts(), which is sorted by count.
    elif hasattr(given, "loc") and given.ndim == 2 and set(given.index) == set(given) == set(names):
        given = given.to_dict("index")
    if isinstance(given, Mapping):
        spelled = {str(label): label for label in names}  # TOML's keys can only be text.
        given = {spelled.get(key, key): value for key, value in given.items()}
        if set(given) != set(names):
            raise ValueError(f"{name} has the keys {list(given)}, but the classes are {names}.")
        rows = (given[label] for label in names)
        given = [_by_class(name, row, classes) if isinstance(row, Mapping) else row for row in rows]
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, not {given!r}.") from None
    if values.shape not in ((len(names),), (len(names),) * 2):
        raise ValueError(f"{name} has shape {values.shape}, but the classes are {names}.")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative: got {values.tolist()}.")
    return values
