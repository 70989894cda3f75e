"""Workers that are SLURM jobs: submit them, watch the queue, and cancel them."""

import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rpdask._validation import check_count
from rpdask.clusters.job_scripts import JobTemplate
from rpdask.clusters.launcher import ClusterError, Launcher, log_tail, worker_input
from rpdask.clusters.processes import MAX_WORKERS
from rpdask.clusters.security import Credentials

# Reasons from https://slurm.schedmd.com/job_reason_codes.html that no waiting can cure.
# InvalidAccount is not one: without an accounting database, SLURM 23.11 shows it for sound jobs.
_NEVER_STARTS = re.compile(
    r"BadConstraints|InvalidQOS|DependencyNeverSatisfied|JobHoldMaxRequeue|launch.failed"
    r"|(QOS|Assoc)Max\w+Per(Job|Node)|QOSMin"
)
# These hold for one partition. If the job lists several, another may do.
_NEVER_STARTS_IN_PARTITION = re.compile(
    r"Partition(Config|TimeLimit|Inactive)|MaxMemPerLimit|(QOS|Account)NotAllowed"
    r"|not permitted to use this partition"
)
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
_SHORTEST_POLL = 0.5
_LONGEST_POLL = 30.0  # Seconds. The controller is everyone's.
# It waits for its input to end, which even SIGKILL of the driver brings about.
_JANITOR = """trap : TERM HUP; read -r pause; sleep "${pause:-1}"
scancel --name="$1" --user="$2"; rm -rf -- "$3"
"""


class _Job(NamedTuple):
    number: str
    cluster: str  # Empty for the local SLURM cluster. Each cluster numbers its own jobs.


class _Status(NamedTuple):
    state: str
    partitions: str
    reason: str

    def can_never_start(self) -> bool:
        if _NEVER_STARTS.search(self.reason):
            return True
        return "," not in self.partitions and bool(_NEVER_STARTS_IN_PARTITION.search(self.reason))

    def __str__(self) -> str:
        reason = "" if self.reason == "None" else f", {self.reason}"
        return f"{self.state}{reason} in {self.partitions}"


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
        if jobs is None:
            jobs = 1 if workers is None else workers
        self.n_slots = check_count("jobs", jobs, MAX_WORKERS)
        self.template = JobTemplate(threads, site)
        self.threads = self.template.cores
        self._host = host
        self._env = _environment(site)
        self._jobs: dict[str, _Job] = {}  # By the name of the worker.
        self._statuses: dict[_Job, _Status] = {}
        self._queue_error = ""
        self._connected: set[str] = set()
        self._janitor: subprocess.Popen[bytes] | None = None
        self._interval = _SHORTEST_POLL
        self._next_poll = 0.0

    def scheduler_address(self) -> dict[str, str]:
        if self.template.interface and not self._host:
            return {"interface": self.template.interface}
        return {"host": self._host or socket.gethostname()}

    def start(self, slot: int, name: str, address: str, credentials: Credentials) -> None:
        if self._janitor is None:
            self._set_up(credentials)
        log = str(self.template.logs / self.template.name).replace("%", "%%") + "-%j.log"
        options = [f"--job-name={self.template.name}", f"--output={log}", f"--error={log}"]
        answer = self._run(["sbatch", "--parsable", *options], self.template.script(address, name))
        number, _, cluster = answer.strip().splitlines()[-1].partition(";")
        self._jobs[name] = _Job(number, cluster)
        self._poll_soon()

    def ended(self, connected: Collection[str]) -> dict[str, str]:
        if self._connected - set(connected):
            self._poll_soon()
        self._connected = set(connected)
        if time.monotonic() < self._next_poll or self._connected >= set(self._jobs):
            return {}
        self._interval = min(1.5 * self._interval, _LONGEST_POLL)
        self._next_poll = time.monotonic() + self._interval
        try:
            self._statuses = self._queue()
        except ClusterError as error:  # The controller is busy or restarting, which ends no job.
            self._queue_error = str(error)
            return {}
        self._queue_error = ""
        causes = {}
        for name, job in list(self._jobs.items()):
            status = self._statuses.get(job)
            if status is None:
                causes[name] = f"SLURM job {job.number} ended.\n{self._log(job)}"
                del self._jobs[name]
            elif status.can_never_start():
                causes[name] = f"SLURM job {job.number} can never start: {status}."
                self.stop(name)
        return causes

    def stop(self, name: str) -> None:
        job = self._jobs.pop(name)
        with suppress(ClusterError):  # The janitor tries again at the end.
            self._run(["scancel", *_choose(job.cluster), job.number])

    def log_size(self, name: str) -> int:
        try:
            with self._log_path(self._jobs[name]).open("rb") as log:  # NFS caches a mere stat.
                return log.seek(0, os.SEEK_END)
        except OSError:
            return 0

    def is_queued(self, name: str) -> bool:
        if name in self._connected:
            return False
        status = self._statuses.get(self._jobs[name])
        # A job on a node that has hung can stay COMPLETING for hours.
        return status is None or status.state not in ("RUNNING", "COMPLETING")

    def waiting_for(self, name: str) -> str:
        job = self._jobs[name]
        status = self._statuses.get(job)
        if self._queue_error or status is None:
            return f"SLURM has not said why job {job.number} waits. {self._queue_error}".rstrip()
        log = f"\n{self._log(job)}" if status.state == "RUNNING" else ""
        return f"SLURM job {job.number} is {status}.{log}"

    def close(self) -> None:
        if self._janitor is None:
            return
        self._janitor.communicate(b"0\n")
        deadline = time.monotonic() + 5
        with suppress(ClusterError):
            while self._queue() and time.monotonic() < deadline:
                time.sleep(_SHORTEST_POLL / 2)

    def _set_up(self, credentials: Credentials) -> None:
        if shutil.which("sbatch") is None:
            raise ClusterError("There is no sbatch command here. Run this on a login node.")
        folder = self.template.folder
        try:
            folder.mkdir(mode=0o700, parents=True)
            self.template.logs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise ClusterError(
                f"Cannot make {error.filename}. Set shared_temp_directory and log_directory to "
                "writable folders that the nodes see too."
            ) from None
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "rpdask-janitor", self.template.name, str(os.getuid()), folder],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.template.key_file.touch(mode=0o600)
        self.template.key_file.write_bytes(worker_input(credentials, lifeline=False))

    def _poll_soon(self) -> None:
        self._interval = _SHORTEST_POLL
        self._next_poll = time.monotonic() + _SHORTEST_POLL

    def _queue(self) -> dict[_Job, _Status]:
        """Ask each SLURM cluster that has one of our jobs for their states."""
        command = ["squeue", "--noheader", "--all", "--format=%i %T %P %r"]
        command += [f"--name={self.template.name}", f"--user={os.getuid()}"]
        statuses = {}
        for cluster in {job.cluster for job in self._jobs.values()}:
            for line in self._run([*command, *_choose(cluster)]).splitlines():
                match line.split(maxsplit=3):  # A heading, such as "CLUSTER: name", is shorter.
                    case [number, state, partitions, reason]:
                        statuses[_Job(number, cluster)] = _Status(state, partitions, reason)
        return statuses

    def _log_path(self, job: _Job) -> Path:
        return self.template.logs / f"{self.template.name}-{job.number}.log"

    def _log(self, job: _Job) -> str:
        try:
            with self._log_path(job).open("rb") as log:
                return log_tail(log)
        except OSError:
            return (
                f"  It left no log, so perhaps the nodes do not see {self.template.folder.parent}. "
                "Set shared_temp_directory to a folder that they do."
            )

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


def _environment(site: dict[str, Any]) -> dict[str, str]:
    """Choose the variables that sbatch, squeue and scancel see."""
    overruling = [name for option, name in _OVERRULED_BY.items() if site.get(option) is not None]
    hidden = (*_NOT_INHERITED, *overruling)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    if variables.get("SBATCH_CLUSTERS"):  # Only sbatch reads this one, and all three the other.
        variables.setdefault("SLURM_CLUSTERS", variables["SBATCH_CLUSTERS"])
    return variables


def _choose(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []
