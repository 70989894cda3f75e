"""Refuse at once a job that cannot fit in memory."""

import psutil

from rpdask.messages import Message, OptionError


def memory_limit() -> int:
    """Find the bytes that this process may use."""
    return int(psutil.virtual_memory().total)


def check_memory(n_bytes: float, job: str, remedy: str | Message) -> None:
    """Raise if `job` needs more memory than this process may use."""
    limit = memory_limit()
    if n_bytes > limit:
        raise OptionError(
            "{job} would take {needed:,.0f} GB, and this machine has {limit:,.0f} GB. {remedy}",
            job=job,
            needed=n_bytes / 1e9,
            limit=limit / 1e9,
            remedy=remedy,
        )
