"""What the supervisor asks of each kind of cluster."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import BinaryIO, ClassVar

import rpdask
from rpdask.clusters.security import Credentials

WORKER_MODULE = "rpdask.clusters.worker"

# A worker that gives no sign of life for this long is replaced.
SECONDS_TO_ANSWER = 60.0

_LOWER_THE_REQUEST = "Lower cores, memory or walltime to what your account and queue allow."
# The first pattern that matches a message gives its remedy.
_REMEDIES = {
    "Host key verification failed": "Log in there once with ssh, and check its host key. If your "
    "config keeps no known hosts, set UserKnownHostsFile in ssh_options.",
    r"Permission denied \(": "Set up a login that needs no password: ssh-copy-id, and ssh-agent.",
    "Could not resolve hostname": "Check the host's name.",
    "ssh: connect to host": "Check that the host is up, and that you can reach it with ssh.",
    "No module named": "Install rpdask there, or set python to an environment that has it.",
    "This worker has rpdask": "Install the same version everywhere.",
    "Socket timed out on send/recv|Unable to contact slurm controller|gave no answer": "SLURM's "
    "controller is busy or down. Try again when squeue answers.",
    r"(Max|Grp)(Submit)?Jobs|MaxSubmitJob": "You are at the site's limit on the number of jobs. "
    "Lower jobs, or wait for your other jobs to end.",
    "PartitionTimeLimit|MaxWall": "Lower walltime, or set queue to a partition that allows it.",
    r"(QOS|Assoc)Max\w+Per(Job|Node)|MaxMemPerLimit": _LOWER_THE_REQUEST,
    "QOSMin": "The job asks for less than its QOS demands. Raise cores or memory, or choose "
    "another queue or QOS.",
    "QOSNotAllowed|Invalid ?QOS": "Choose a QOS that you may use in this queue, with --qos in "
    "job_extra_directives.",
    "violates accounting/QOS policy": f"Lower jobs. If that does not help: {_LOWER_THE_REQUEST}",
    "AccountNotAllowed|Invalid ?account": "Set account to one that you may charge in this queue.",
    "JobHoldMaxRequeue": "The job failed to launch again and again. Tell the site's staff.",
    r"invalid partition|partition specified|Partition(Config|Down|Inactive|NodeLimit)": "Set queue "
    "to a partition that sinfo lists as up, within its limits.",
    "Memory specification": "Lower memory, or if the site refuses --mem, add it to "
    "job_directives_skip.",
    "configuration is not available": "Lower cores or memory to what one node has.",
    "timed out": "The worker cannot reach this machine. Set interface or host to a network that "
    "both are on.",
    "No such file or directory|not found": "Set python to a path that exists there.",
}


class ClusterError(RuntimeError):
    """Workers could not be started."""


def with_remedy(cause: str) -> str:
    """Add the usual remedy to the message of ssh, sbatch or a worker."""
    known = (remedy for sign, remedy in _REMEDIES.items() if re.search(sign, cause, re.IGNORECASE))
    return f"{cause}\n{next(known, '')}".rstrip()


def log_tail(log: BinaryIO) -> str:
    """Return the last lines of a worker's output."""
    log.seek(max(log.seek(0, 2) - 4000, 0))
    lines = [line.strip() for line in log.read().decode(errors="replace").splitlines()]
    telling = [line for line in lines if line and " INFO " not in line]
    return "\n".join(f"  {line}" for line in telling[-4:])


def worker_input(credentials: Credentials, lifeline: bool) -> bytes:
    """Return the line that a worker reads first."""
    config = credentials.dask_config()
    config["rpdask.seconds-to-answer"] = SECONDS_TO_ANSWER
    settings = {"version": rpdask.__version__, "lifeline": lifeline, "config": config}
    return json.dumps(settings).encode() + b"\n"


class Launcher(ABC):
    """Starts and stops workers, one in each of `n_slots`. Only one thread uses it at a time."""

    timeout: ClassVar[float]  # The default wait for the first worker, in seconds.
    n_slots: int
    threads: int | None  # Of each worker, if that is known beforehand.

    @abstractmethod
    def scheduler_address(self) -> dict[str, str]:
        """Return the `host` or `interface` on which the workers can reach this machine."""

    @abstractmethod
    def start(self, slot: int, name: str, address: str, credentials: Credentials) -> None:
        """Start a worker without waiting for it, or raise ClusterError."""

    @abstractmethod
    def ended(self, connected: Collection[str]) -> dict[str, str]:
        """Return the name of each worker that has ended since the last call, and the cause."""

    @abstractmethod
    def stop(self, name: str) -> None:
        """End a worker that does not answer, and forget it."""

    @abstractmethod
    def log_size(self, name: str) -> int:
        """Count the bytes that a worker has printed. A worker too busy to answer still prints."""

    def is_queued(self, name: str) -> bool:
        """Tell whether a worker is waiting for its turn to start."""
        return False

    @abstractmethod
    def waiting_for(self, name: str) -> str:
        """Say why a worker has not arrived yet."""

    @abstractmethod
    def close(self) -> None:
        """Stop every worker, and leave nothing behind."""
