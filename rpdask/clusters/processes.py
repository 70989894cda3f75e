"""Workers that are child processes: on this machine, or at the far end of the system's ssh."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

from distributed.utils import get_ip

from rpdask._validation import check_count
from rpdask.clusters.launcher import WORKER_MODULE, ClusterError, Launcher, log_tail, worker_input
from rpdask.clusters.security import Credentials
from rpdask.execution.executors import allowed_cores

MAX_WORKERS = 2000
_HOST = re.compile(r"\w[\w.@:/-]*", re.ASCII)
_SSH_SETTINGS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=15",
    "ControlMaster=no",  # A master that we started would outlive the cluster.
    "ExitOnForwardFailure=no",  # Another session may hold the user's usual tunnels.
)
# These suit a login, not a worker. An older ssh refuses them, so only those that it lists are set.
_NEWER_SSH_SETTINGS = {
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
}


class _Child(NamedTuple):
    process: "subprocess.Popen[bytes]"
    log: BinaryIO
    where: str


class _Children(Launcher):
    timeout = 90

    def __init__(self) -> None:
        self._children: dict[str, _Child] = {}

    @abstractmethod
    def _command(self, slot: int, arguments: list[str]) -> tuple[str, list[str], dict[str, str]]:
        """Return where Python runs with these arguments, the command, and more environment."""

    def start(self, slot: int, name: str, address: str, credentials: Credentials) -> None:
        arguments = ["-m", WORKER_MODULE, address, "--name", name, "--death-timeout", "30"]
        where, command, more = self._command(slot, [*arguments, f"--nthreads={self.threads or 0}"])
        log = TemporaryFile("a+b")  # noqa: SIM115
        # In a session of its own, a worker does not get the Ctrl-C that is meant for one fit.
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=os.environ | more,
            start_new_session=True,
        )
        self._children[name] = _Child(process, log, where)
        assert process.stdin is not None
        with suppress(BrokenPipeError):  # It has ended already, and `ended` will say why.
            process.stdin.write(worker_input(credentials, lifeline=True))

    def ended(self, connected: Collection[str]) -> dict[str, str]:
        causes = {}
        for name, (process, log, where) in list(self._children.items()):
            if process.poll() is not None:
                causes[name] = f"The worker on {where} ended with status {process.returncode}:\n"
                causes[name] += log_tail(log)
                self._reap(name)
        return causes

    def stop(self, name: str) -> None:
        # Under ssh this ends only our side. If the far side ever wakes, it leaves by its lifeline.
        self._children[name].process.kill()
        self._reap(name)

    def log_size(self, name: str) -> int:
        return os.fstat(self._children[name].log.fileno()).st_size

    def waiting_for(self, name: str) -> str:
        child = self._children[name]
        return f"The worker on {child.where} is still starting.\n{log_tail(child.log)}".rstrip()

    def close(self) -> None:
        for process, *_ in self._children.values():
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # A fork of this process may hold the pipe open too.
                process.stdin.write(b"\n")
        for name in list(self._children):
            self._reap(name)

    def _reap(self, name: str) -> None:
        process, log, _ = self._children.pop(name)
        with process, log:
            try:
                process.wait(timeout=4)
            except subprocess.TimeoutExpired:
                process.kill()


class LocalProcesses(_Children):
    """Workers on this machine, reached on loopback only."""

    def __init__(self, workers: int | None = None, threads: int = 1) -> None:
        super().__init__()
        self.threads = check_count("threads", threads)
        workers = max(allowed_cores() // threads, 1) if workers is None else workers
        self.n_slots = check_count("workers", workers, MAX_WORKERS)

    def scheduler_address(self) -> dict[str, str]:
        return {"host": "127.0.0.1"}

    def _command(self, slot: int, arguments: list[str]) -> tuple[str, list[str], dict[str, str]]:
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
        return "this machine", [sys.executable, "-P", *arguments], {"PYTHONPATH": path}


class SSH(_Children):
    """One worker for each entry of `hosts`, under the user's own SSH settings and known hosts."""

    def __init__(
        self,
        hosts: Sequence[str] | str = (),
        threads: int | None = None,
        python: str = sys.executable,
        ssh_options: Sequence[str] | str = (),
        host: str | None = None,
        interface: str | None = None,
    ) -> None:
        super().__init__()
        self._hosts = hosts.replace(",", " ").split() if isinstance(hosts, str) else list(hosts)
        if not self._hosts:
            raise ValueError("An SSH cluster needs hosts, such as ['node1', 'me@node2'].")
        for name in self._hosts:
            if not _HOST.fullmatch(str(name)):
                raise ValueError(f"{name!r} is not a host name.")
        if shutil.which("ssh") is None:
            raise ClusterError("There is no ssh command here. Install OpenSSH's client.")
        self.n_slots = check_count("The number of hosts", len(self._hosts), MAX_WORKERS)
        if threads is None and len(set(self._hosts)) < len(self._hosts):
            threads = 1  # As in R and MPI, a list that repeats a host has an entry for each core.
        self.threads = None if threads is None else check_count("threads", threads)
        self._python = str(python).removeprefix("~/")  # The command starts in the home folder.
        options = shlex.split(ssh_options) if isinstance(ssh_options, str) else ssh_options
        # ssh keeps the first value of a setting, so the user's own options win.
        self._ssh = ["ssh", *map(str, options), "-T", *(f"-o{x}" for x in _SSH_SETTINGS)]
        self._host = host
        self._interface = interface

    def scheduler_address(self) -> dict[str, str]:
        if self._interface and not self._host:
            return {"interface": self._interface}
        return {"host": self._host or self._facing_hosts()}

    def _facing_hosts(self) -> str:
        """Find this machine's address on the way to the hosts."""
        address = None
        for name in dict.fromkeys(self._hosts):
            with suppress(OSError, KeyError):
                address = get_ip(socket.gethostbyname(self._settings(name)["hostname"]))
                if not address.startswith("127."):
                    break
        return address or socket.gethostname()

    def _command(self, slot: int, arguments: list[str]) -> tuple[str, list[str], dict[str, str]]:
        host = self._hosts[slot]
        remote = shlex.join(["exec", self._python, *arguments])
        listed = self._settings(host)
        newer = (f"-o{name}={x}" for name, x in _NEWER_SSH_SETTINGS.items() if name in listed)
        return host, [*self._ssh, *newer, "--", host, remote], {}

    def _settings(self, host: str) -> dict[str, str]:
        """Ask ssh what the user's config says of a host. It does not connect."""
        shown = subprocess.run([*self._ssh, "-G", "--", host], capture_output=True, text=True)
        return dict(line.partition(" ")[::2] for line in shown.stdout.splitlines())
