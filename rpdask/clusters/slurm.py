"""Workers that are SLURM jobs. dask-jobqueue writes the script, from its options and config."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
from dask_jobqueue.slurm import SLURMJob

from rpdask._validation import check_count
from rpdask.clusters.launcher import WORKER_MODULE, ClusterError, Launcher, log_tail, worker_input
from rpdask.clusters.processes import MAX_WORKERS
from rpdask.clusters.security import Credentials

_NEVER_STARTS = re.compile(
    r"BadConstraints|Invalid(Account|QOS)|PerJob|DependencyNeverSatisfied|launch.failed"
    r"|Partition(Config|TimeLimit|Inactive) in [^,]*$"  # Of several partitions, another may do.
)
_ANOTHER_CLUSTER = re.compile(r"^#SBATCH\s+(-M|--clusters?\b)", re.MULTILINE)
# SLURM's commands read these. A driver that is itself a job must not pass its own share of the node
# on to the workers, and a user's habitual filters must not hide them.
_NOT_INHERITED = (
    *("SLURM_MEM_PER_", "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_CPU_BIND"),
    *("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX"),
)
_OVERRULED_BY = {  # These variables would beat an option's line in the script.
    "queue": "SBATCH_PARTITION",
    "account": "SBATCH_ACCOUNT",
    "walltime": "SBATCH_TIMELIMIT",
    "memory": "SBATCH_MEM_PER_",
}
_SLURMS_WORDS = {
    "partition": "queue",
    "time": "walltime",
    "mem": "memory",
    "cpus_per_task": "cores",
}
_SHORTEST_POLL, _LONGEST_POLL = 0.5, 30.0  # Seconds. The controller is everyone's.
# It waits for its input to end, which even SIGKILL of the driver brings about.
_JANITOR = """trap : TERM HUP; read -r pause; sleep "${pause:-1}"
scancel --name="$1" --user="$2"; rm -rf -- "$3"
"""


class Slurm(Launcher):
    """One worker a job. A private folder on the shared file system holds the key and the logs."""

    timeout = 900

    def __init__(
        self,
        jobs: int | None = None,
        *,
        workers: int | None = None,
        threads: int | None = None,
        host: str | None = None,
        **site: Any,
    ) -> None:
        self.n_slots = check_count(
            "jobs", next(n for n in (jobs, workers, 1) if n is not None), MAX_WORKERS
        )
        config = dask.config.get(f"jobqueue.{site.get('config_name', 'slurm')}")

        hidden = (*_NOT_INHERITED, *(_OVERRULED_BY[x] for x in _OVERRULED_BY if site.get(x)))
        self._env = {name: x for name, x in os.environ.items() if not name.startswith(hidden)}

        def take(option: str, default: Any = None) -> Any:
            return site.pop(option, None) or config.get(option.replace("_", "-")) or default

        cores = take("cores", 4)
        self.threads = check_count("cores", threads or cores)
        self._host, self._interface = host, take("interface")
        self._name = f"{take('job_name', 'rpdask')}-{uuid4().hex[:8]}"
        self._folder = _path(take("shared_temp_directory", ".")) / f".{self._name}"
        self._logs = _path(take("log_directory", self._folder))
        if site.pop("processes", 1) != 1:
            raise ValueError(
                "Each job runs one worker with a thread a core, so processes must be 1."
            )
        scratch = take("local_directory")
        self._options = {
            "cores": self.threads,
            "memory": take("memory", f"{2 * self.threads}GiB"),
            "job_name": self._name,
            "python": f"exec {shlex.quote(os.path.expanduser(take('python', sys.executable)))}",
            "interface": self._interface and shlex.quote(self._interface),
            "local_directory": scratch and shlex.quote(str(scratch)),
            "worker_extra_args": [
                *_lines(take("worker_extra_args", [])),
                f"< {shlex.quote(str(self._folder / 'key'))}",
            ],
            **{
                option: _lines(take(option, []))
                for option in ("job_script_prologue", "job_extra_directives", "job_directives_skip")
            },
            **site,
        }
        if config.get("log-directory"):  # dask-jobqueue would take a "~" in it literally.
            self._options["log_directory"] = str(self._logs)
        for option, value in self._options.items():
            if option != "job_script_prologue" and any(map(_has_break, _lines(value))):
                raise ValueError(f"{option} holds a line break, which would end its directive.")
        if "," in self._name:
            raise ValueError("job_name holds a comma, which squeue would read as two names.")
        if _ANOTHER_CLUSTER.search(self.script("tls://ADDRESS", "NAME")):
            raise ValueError(
                "With --clusters as a directive, squeue and scancel would not find the jobs. "
                "Export SLURM_CLUSTERS instead."
            )
        self._jobs: dict[str, str] = {}  # Each worker's job ID.
        self._reasons: dict[str, str] = {}
        self._janitor: subprocess.Popen[bytes] | None = None
        self._next_poll, self._interval, self._connected = 0.0, _SHORTEST_POLL, set[str]()

    def script(self, address: str, name: str) -> str:
        """Give the job script."""
        fixed = {"processes": 1, "worker_command": WORKER_MODULE}
        try:
            job = SLURMJob(address, name, **{**self._options, **fixed})
        except TypeError as error:
            unknown = str(error).rpartition("argument ")[2]
            meant = _SLURMS_WORDS.get(unknown.strip("'"))
            hint = f" It is called {meant!r} here." * bool(meant)
            raise ValueError(f"A SLURM cluster has no option {unknown}.{hint}") from None
        return str(job.job_script())

    def scheduler_address(self) -> dict[str, str]:
        if self._interface and not self._host:
            return {"interface": self._interface}
        return {"host": self._host or socket.gethostname()}

    def start(self, slot: int, name: str, address: str, credentials: Credentials) -> None:
        if self._janitor is None:
            self._set_up(credentials)
        log = f"{str(self._logs / self._name).replace('%', '%%')}-%j.log"
        options = [f"--job-name={self._name}", f"--output={log}", f"--error={log}"]
        answer = self._run(["sbatch", "--parsable", *options], self.script(address, name))
        self._jobs[name] = answer.strip().splitlines()[-1].split(";")[0]
        self._poll_soon()

    def _set_up(self, credentials: Credentials) -> None:
        if shutil.which("sbatch") is None:
            raise ClusterError("There is no sbatch command here. Run this on a login node.")
        try:
            self._folder.mkdir(mode=0o700, parents=True)
            self._logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise ClusterError(
                f"Cannot make {error.filename}. Set shared_temp_directory and log_directory to "
                "writable folders that the nodes see too."
            ) from None
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "rpdask-janitor", self._name, str(os.getuid()), self._folder],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        (self._folder / "key").touch(mode=0o600)
        (self._folder / "key").write_bytes(worker_input(credentials, lifeline=False))

    def _poll_soon(self) -> None:
        self._next_poll, self._interval = time.monotonic() + _SHORTEST_POLL, _SHORTEST_POLL

    def ended(self, connected: Collection[str]) -> dict[str, str]:
        if self._connected - set(connected):
            self._poll_soon()
        self._connected = set(connected)
        if time.monotonic() < self._next_poll or self._connected >= set(self._jobs):
            return {}
        self._interval = min(1.5 * self._interval, _LONGEST_POLL)
        self._next_poll = time.monotonic() + self._interval
        try:
            queue = self._queue()
        except ClusterError:  # The controller is busy or restarting, which ends no job.
            return {}
        causes = {}
        for name, job in list(self._jobs.items()):
            if job not in queue:
                causes[name] = f"SLURM job {job} ended.\n{self._log(job)}"
            elif _NEVER_STARTS.search(queue[job]):
                causes[name] = f"SLURM job {job} can never start: {queue[job]}."
                with suppress(ClusterError):
                    self._run(["scancel", job])
        self._jobs = {name: job for name, job in self._jobs.items() if name not in causes}
        self._reasons = queue
        return causes

    def _queue(self) -> dict[str, str]:
        options = [f"--name={self._name}", f"--user={os.getuid()}", "--format=%i %T, %r in %P"]
        lines = self._run(["squeue", "--noheader", "--all", *options]).splitlines()
        return {job: state for job, _, state in (line.partition(" ") for line in lines)}

    def _log(self, job: str) -> str:
        try:
            with (self._logs / f"{self._name}-{job}.log").open("rb") as log:
                return log_tail(log)
        except OSError:
            return (
                f"  It left no log, so perhaps the nodes do not see {self._folder.parent}. "
                "Set shared_temp_directory to a folder that they do."
            )

    def waiting_for(self) -> str:
        for job, state in self._reasons.items():
            log = f"\n{self._log(job)}" if state.startswith("RUNNING") else ""
            return f"SLURM job {job} is {state.replace(', None in', ' in')}.{log}"
        return "SLURM has not yet said why."

    def close(self) -> None:
        if self._janitor is None:
            return
        self._janitor.communicate(b"0\n")
        deadline = time.monotonic() + 5
        with suppress(ClusterError):
            while self._queue() and time.monotonic() < deadline:
                time.sleep(_SHORTEST_POLL / 2)

    def _run(self, command: list[str], script: str = "") -> str:
        try:
            done = subprocess.run(
                command, input=script, env=self._env, capture_output=True, text=True, timeout=120
            )
        except (subprocess.TimeoutExpired, OSError) as error:
            raise ClusterError(f"{command[0]} gave no answer: {error}") from None
        if done.returncode != 0:
            raise ClusterError(done.stderr.strip() or f"{command[0]} failed.")
        return done.stdout


def _path(given: Any) -> Path:
    return Path(os.path.expandvars(given)).expanduser().absolute()


def _lines(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _has_break(value: Any) -> bool:
    return "\n" in str(value) or "\r" in str(value)
