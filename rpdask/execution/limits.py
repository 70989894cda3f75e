"""Refuse at once a count that is out of range, or a job that cannot fit in memory."""

from math import inf
from numbers import Integral
from typing import Any

import psutil


def check_count(name: str, value: Any, most: float = inf) -> int:
    """Give `value` if it is a whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        limit = "of at least 1" if most == inf else f"from 1 to {most:,}"
        raise ValueError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(value)


def check_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise if `job` needs more than the machine has."""
    memory = psutil.virtual_memory().total
    if n_bytes > memory:
        raise ValueError(
            f"{job} would take {n_bytes / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:,.0f} GB. {remedy}"
        )
