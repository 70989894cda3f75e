"""What the supervisor asks of each kind of cluster."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import BinaryIO, ClassVar

import rpdask
from rpdask.clusters.security import Credentials

WORKER_MODULE = "rpdask.clusters.worker"

_REMEDIES = {
    "Host key verification failed": "Log in there once with ssh, and check its host key. If your "
    "config keeps no known hosts, set UserKnownHostsFile in ssh_options.",
    "Permission denied (": "Set up a login that needs no password: ssh-copy-id, and ssh-agent.",
    "Could not resolve hostname": "Check the host's name.",
    "ssh: connect to host": "Check that the host is up, and that you can reach it with ssh.",
    "No module named": "Install rpdask there, or set python to an environment that has it.",
    "This worker has rpdask": "Install the same version everywhere.",
    "PartitionTimeLimit": "Lower walltime, or set queue to a partition that allows it.",
    "partition": "Set queue to a partition that sinfo lists, within its limits.",
    "account": "Set account to one that you may charge.",
    "Memory specification": "Lower memory, or if the site refuses --mem, add it to "
    "job_directives_skip.",
    "configuration is not available": "Lower cores or memory to what one node has.",
    "timed out": "The worker cannot reach this machine. Set interface or host to a network that "
    "both are on.",
    "No such file or directory": "Set python to a path that exists there.",
    "not found": "Set python to a path that exists there.",
}


class ClusterError(RuntimeError):
    """Workers could not be started."""


def with_remedy(cause: str) -> str:
    """Add the usual remedy to the message of ssh, sbatch or a worker."""
    known = (remedy for sign, remedy in _REMEDIES.items() if sign.lower() in cause.lower())
    return f"{cause}\n{next(known, '')}".rstrip()


def log_tail(log: BinaryIO) -> str:
    """Give the last lines of a worker's output."""
    log.seek(max(log.seek(0, 2) - 4000, 0))
    lines = [line.strip() for line in log.read().decode(errors="replace").splitlines()]
    return "\n".join(f"  {line}" for line in [x for x in lines if x and " INFO " not in x][-4:])


def worker_input(credentials: Credentials, lifeline: bool) -> bytes:
    """Give the line that a worker reads first."""
    config = credentials.dask_config()
    settings = {"version": rpdask.__version__, "lifeline": lifeline, "config": config}
    return json.dumps(settings).encode() + b"\n"


class Launcher(ABC):
    """Starts and stops workers, one in each of `n_slots`. Only one thread uses it at a time."""

    timeout: ClassVar[float]  # The default wait for the first worker, in seconds.
    n_slots: int
    threads: int | None  # Of each worker, if that is known beforehand.

    @abstractmethod
    def scheduler_address(self) -> dict[str, str]:
        """Give the `host` or `interface` on which the workers can reach this machine."""

    @abstractmethod
    def start(self, slot: int, name: str, address: str, credentials: Credentials) -> None:
        """Start a worker without waiting for it, or raise ClusterError."""

    @abstractmethod
    def ended(self, connected: Collection[str]) -> dict[str, str]:
        """Give the name of each worker that has ended since the last call, and the cause."""

    @abstractmethod
    def waiting_for(self) -> str:
        """Say why no worker has arrived yet."""

    @abstractmethod
    def close(self) -> None:
        """Stop every worker, and leave nothing behind."""
