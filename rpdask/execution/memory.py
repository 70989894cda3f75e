"""Refuse at once a job that cannot fit in memory."""

import psutil


def check_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise if `job` needs more than the machine has."""
    memory = psutil.virtual_memory().total
    if n_bytes > memory:
        raise ValueError(
            f"{job} would take {n_bytes / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:,.0f} GB. {remedy}"
        )
