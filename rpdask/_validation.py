"""Checks of single arguments. Each returns the value, or raises an error that names it."""

from collections.abc import Sequence
from math import inf
from numbers import Integral, Real

import numpy as np

from rpdask.messages import Option, OptionError


def _refusal(name: str, wanted: str, value: object) -> OptionError:
    return OptionError(
        "{option} must be {wanted}, not {value!r}.", option=Option(name), wanted=wanted, value=value
    )


def check_count(name: str, value: object, most: float = inf) -> int:
    """Accept a whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = "of at least 1" if most == inf else f"from 1 to {most:,}"
        raise _refusal(name, f"a whole number {limit}", value)
    return int(value)


def check_flag(name: str, value: object) -> bool:
    """Accept True or False."""
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return bool(value)


def check_choice(name: str, value: object, allowed: Sequence[str]) -> str:
    """Accept one of the `allowed` words."""
    if not (isinstance(value, str) and value in allowed):
        raise _refusal(name, f"one of {list(allowed)}", value)
    return value


def check_amount(name: str, value: object) -> float:
    """Accept a finite number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) < inf:
        raise _refusal(name, "a number of at least 0", value)
    return float(value)


def check_n_jobs(n_jobs: object) -> int | None:
    """Accept a number of threads in scikit-learn's convention."""
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise _refusal("n_jobs", "None, a number of threads, or -1", n_jobs)
    return int(n_jobs)
