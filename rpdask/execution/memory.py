"""Refuse at once a job that cannot fit in memory."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

from rpdask.messages import Message, OptionError


class Limit(NamedTuple):
    """A limit on memory, and the words for it, which "4 GB" can follow."""

    n_bytes: int
    source: str


def memory_limit() -> int:
    """Find the bytes that this process may use."""
    return tightest_limit().n_bytes


def tightest_limit() -> Limit:
    """Find the lowest of the limits that SLURM, the cgroup, `ulimit` and the machine set."""
    limits = [*_slurm_limits(), *_fixed_limits(), *_ulimits()]
    return min(limits, key=lambda limit: limit.n_bytes)


def check_memory(n_bytes: float, job: str, remedy: str | Message) -> None:
    """Raise if `job` needs more memory than this process may use."""
    check_limit(tightest_limit(), n_bytes, job, remedy)


def check_limit(limit: Limit, n_bytes: float, job: str, remedy: str | Message) -> None:
    """Raise if `job` needs more memory than `limit`."""
    if n_bytes > limit.n_bytes:
        raise OptionError(
            "{job} would take {needed}, and {source} {allowed}. {remedy}",
            job=job,
            needed=_in_words(n_bytes),
            source=limit.source,
            allowed=_in_words(limit.n_bytes),
            remedy=remedy,
        )


def _in_words(n_bytes: float) -> str:
    if n_bytes < 1e9:
        return f"{n_bytes / 1e6:,.0f} MB"
    decimals = 1 if n_bytes < 1e11 else 0
    return f"{n_bytes / 1e9:,.{decimals}f} GB"


def _slurm_limits() -> Iterator[Limit]:
    """Read the job's allocation, which some sites enforce without a cgroup."""

    def number(name: str) -> int:
        text = os.environ.get(name, "")
        return int(text) if text.isdecimal() else 0

    mebibytes = number("SLURM_MEM_PER_NODE")
    if mebibytes == 0:
        mebibytes = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    if mebibytes > 0:  # --mem=0 asks for all of the node's.
        yield Limit(mebibytes * 2**20, "this SLURM job (--mem) has")


def _ulimits() -> Iterator[Limit]:
    if sys.platform == "win32":
        return
    import resource

    kinds = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA, "-m": resource.RLIMIT_RSS}
    for flag, kind in kinds.items():
        soft_limit = resource.getrlimit(kind)[0]
        if soft_limit > 0:  # "Unlimited" is negative, or else huge.
            yield Limit(soft_limit, f"ulimit {flag} allows")


@cache
def _fixed_limits() -> list[Limit]:
    machine = Limit(psutil.virtual_memory().total, "this machine has")
    return [machine, *_cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))]


def _cgroup_limits(membership: Path, mount: Path) -> Iterator[Limit]:
    """Read the limits of this process's cgroup and of those above it.

    Dask reads only the topmost, which is right in a container but not under SLURM or systemd.
    """
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "":  # Version 2 of cgroups.
            root, file = mount, "memory.max"
        elif "memory" in controllers.split(","):
            root, file = mount / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # The level is hidden, or its limit is "max".
                n_bytes = int((root / level / file).read_text())
                yield Limit(n_bytes, "this container or job (its cgroup) may use")
