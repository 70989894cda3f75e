"""Check the arguments that steer the decision: priors, costs and alpha."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Floats, Integers
from rpdask.ensemble.voting import Risk
from rpdask.messages import Option, OptionError


def check_risk(estimator: Any, classes: NDArray[Any], labels: Integers) -> Risk:
    """Read the estimator's `priors` and `costs`, and its `alpha` if it has one."""
    return Risk(
        alpha=check_alpha(getattr(estimator, "alpha", "auto"), len(classes)),
        priors=check_priors(estimator.priors, classes, labels),
        costs=check_costs(estimator.costs, classes),
    )


def check_alpha(alpha: Any, n_classes: int) -> float | None:
    """Return a fixed alpha, or None if it is to be fitted."""
    if isinstance(alpha, str) and alpha == "auto":
        return None
    if not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
        raise OptionError(
            "{alpha} must be 'auto' or a share between 0 and 1, not {it!r}.", it=alpha
        )
    if n_classes > 2:
        raise OptionError(
            "A fixed {alpha} needs two classes, and there are {n}. Use {priors} or {costs} to "
            "favour a class.",
            n=n_classes,
        )
    return float(alpha)


def check_priors(priors: Any, classes: NDArray[Any], labels: Integers) -> Floats:
    """Return one probability for each class."""
    if priors is None:
        return np.bincount(labels) / len(labels)
    if isinstance(priors, str) and priors == "equal":
        return np.full(len(classes), 1 / len(classes))
    values = _by_class("priors", priors, classes)
    if values.ndim != 1 or not np.isclose(values.sum(), 1, atol=1e-3):
        raise OptionError(
            "{priors} must be one share for each class, adding up to 1: got {it}.", it=priors
        )
    return values / values.sum()


def check_costs(costs: Any, classes: NDArray[Any]) -> Floats:
    """Return a matrix of costs, by true class and then by predicted class."""
    wrong = 1 - np.eye(len(classes))
    if costs is None:
        return wrong
    values = _by_class("costs", costs, classes)
    if not values.any():
        raise OptionError("{costs} are all zero, so no decision is better than another.")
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
            raise OptionError(
                "{option} has the keys {keys}, but the classes are {names}.",
                option=Option(name),
                keys=list(given),
                names=names,
            )
        rows = (given[label] for label in names)
        given = [_by_class(name, row, classes) if isinstance(row, Mapping) else row for row in rows]
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise OptionError(
            "{option} must be numbers, not {it!r}.", option=Option(name), it=given
        ) from None
    if values.shape not in ((len(names),), (len(names),) * 2):
        raise OptionError(
            "{option} has shape {shape}, but the classes are {names}.",
            option=Option(name),
            shape=values.shape,
            names=names,
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise OptionError(
            "{option} must be finite and not negative: got {it}.",
            option=Option(name),
            it=values.tolist(),
        )
    return values
