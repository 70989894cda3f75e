"""The script of a SLURM job. dask-jobqueue writes it, from its options and its config."""

import inspect
import math
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask
from dask.utils import parse_bytes
from dask_jobqueue.core import Job
from dask_jobqueue.slurm import SLURMJob

from rpdask._validation import check_count
from rpdask.clusters.launcher import WORKER_MODULE

_ANOTHER_CLUSTER = re.compile(r"^#SBATCH\s+(-M|--clusters?\b)", re.MULTILINE)
_SLURM_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT]?)", re.IGNORECASE)
_MEBIBYTES_IN = {"K": 2**-10, "": 1, "M": 1, "G": 2**10, "T": 2**20}
_SMALLEST_COUNT_OF_BYTES = 10**8  # As mebibytes it would be 100 TB, which no node has.
_LISTS = ("job_script_prologue", "job_extra_directives", "job_directives_skip")
_SLURMS_WORDS = {
    "partition": "queue",
    "time": "walltime",
    "mem": "memory",
    "cpus_per_task": "cores",
}


class JobTemplate:
    """What all jobs of one cluster share: their name, their folder and their options."""

    def __init__(self, threads: int | None, site: Mapping[str, Any]) -> None:
        given = dict(site)
        config = dask.config.get(f"jobqueue.{given.get('config_name', 'slurm')}")

        def take(option: str, default: Any = None) -> Any:
            choices = given.pop(option, None), config.get(option.replace("_", "-"))
            return next((value for value in choices if value not in (None, "")), default)

        cores = take("cores", 4)
        self.cores = check_count("cores", threads or cores)
        self.interface: str | None = take("interface")
        self.name = f"{take('job_name', 'rpdask')}-{uuid4().hex[:8]}"
        self.folder = _path(take("shared_temp_directory", ".")) / f".{self.name}"
        self.key_file = self.folder / "key"
        self.logs = _path(take("log_directory", self.folder))
        if given.pop("processes", 1) != 1:
            raise ValueError(
                "Each job runs one worker with a thread a core, so processes must be 1."
            )
        memory = _slurm_memory(take("memory", f"{2 * self.cores}G"))
        python = os.path.expanduser(take("python", sys.executable))
        scratch = take("local_directory")
        self._options = {
            "cores": self.cores,
            "memory": "1GiB",  # dask-jobqueue demands it, but the worker finds its own limit.
            "job_mem": take("job_mem", memory),
            "job_name": self.name,
            "python": f"exec {shlex.quote(python)}",
            "interface": self.interface and shlex.quote(self.interface),
            "local_directory": scratch and shlex.quote(str(scratch)),
            "worker_extra_args": [
                *_as_list(take("worker_extra_args", [])),
                f"< {shlex.quote(str(self.key_file))}",
            ],
            **{option: _as_list(take(option, [])) for option in _LISTS},
            **given,
        }
        if config.get("log-directory"):  # dask-jobqueue would take a "~" in it literally.
            self._options["log_directory"] = str(self.logs)
        self._check()

    def script(self, address: str, name: str) -> str:
        """Write the script that starts a worker of this name for the scheduler at `address`."""
        options = {**self._options, "processes": 1, "worker_command": WORKER_MODULE}
        script = str(SLURMJob(address, name, **options).job_script())
        return re.sub(r" --memory-limit \S+", "", script, count=1)

    def _check(self) -> None:
        known = {*inspect.signature(SLURMJob).parameters, *inspect.signature(Job).parameters}
        for option, value in self._options.items():
            if option not in known:
                meant = _SLURMS_WORDS.get(option)
                hint = f" It is called {meant!r} here." if meant else ""
                raise ValueError(f"A SLURM cluster has no option {option!r}.{hint}")
            has_break = any(re.search("[\r\n]", str(line)) for line in _as_list(value))
            if has_break and option != "job_script_prologue":
                raise ValueError(f"{option} holds a line break, which would end its directive.")
        if "," in self.name:
            raise ValueError("job_name holds a comma, which squeue would read as two names.")
        if _ANOTHER_CLUSTER.search(self.script("tls://ADDRESS", "NAME")):
            raise ValueError(
                "With --clusters as a directive, squeue and scancel would not find the jobs. "
                "Export SLURM_CLUSTERS instead."
            )


def _slurm_memory(given: float | str) -> str:
    """Write a size for --mem. SLURM's spellings, such as 16000 and "64G", keep SLURM's meaning."""
    size = _SLURM_SIZE.fullmatch(str(given).strip())
    if size and float(size[1]) < _SMALLEST_COUNT_OF_BYTES:
        mebibytes = math.ceil(float(size[1]) * _MEBIBYTES_IN[size[2].upper()])
    else:
        try:
            mebibytes = math.ceil(parse_bytes(given) / 2**20)
        except ValueError:
            mebibytes = -1
    if mebibytes < 0:
        raise ValueError(f"memory must be a size such as 16000, '64G' or '8GiB', not {given!r}.")
    if mebibytes == 0:  # It asks for all of the node's memory.
        return "0"
    return f"{mebibytes // 1024}G" if mebibytes % 1024 == 0 else f"{mebibytes}M"


def _path(given: str | Path) -> Path:
    return Path(os.path.expandvars(given)).expanduser().absolute()


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]
