"""Open a cluster, and hand back a client that takes it down again."""

import inspect
import logging
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, Scheduler, SpecCluster

from rpdask._validation import check_count
from rpdask.clusters.launcher import ClusterError, Launcher
from rpdask.clusters.processes import SSH, LocalProcesses
from rpdask.clusters.security import PrivateScheduler, new_credentials
from rpdask.clusters.slurm import Slurm
from rpdask.clusters.supervisor import Supervisor

_LAUNCHERS: dict[str, type[Launcher]] = {"local": LocalProcesses, "ssh": SSH, "slurm": Slurm}
_OWN_OPTIONS = ("timeout", "wait_for", "dashboard", "port")
_DEATHS_TO_BLAME_A_TASK = 10


class ClusterClient(Client):
    """A client that owns its cluster. Closing it ends every worker, job and key."""

    expected_workers = 0
    expected_threads = 0  # Work is cut up for the workers to come, not only for those here.
    _owned: ExitStack | None = None

    def close(self, *args: Any, **options: Any) -> Any:
        owned, self._owned = self._owned, None
        with owned or ExitStack():
            return super().close(*args, **options)

    def shutdown(self) -> Any:
        return self.close()

    def fail_all(self, cause: str) -> None:
        """End every wait for a result."""
        if self.futures and self.status == "running":
            self.cancel(
                [Future(key, self) for key in list(self.futures)], reason="no workers", msg=cause
            )


def open_cluster(kind: str | Path = "local", **options: Any) -> Client:
    """Start a cluster, and make it the one on which estimators fit until the client is closed.

    Use it in a `with` block, or keep the client and call `close()`. docs/clusters.md has all
    the options.

    Parameters
    ----------
    kind : {"local", "ssh", "slurm"}, path or address
        A .toml file holds `kind` and options. An address such as "tls://host:8786", or a .json
        scheduler file, joins a cluster that is already running.
    **options
        For "local": `workers`, `threads`. For "ssh": `hosts`, `threads`, `python`, `ssh_options`.
        For "slurm": `jobs`, and dask-jobqueue's `cores`, `memory`, `queue`, `walltime` and so on.
        For all: `timeout` in seconds, `wait_for` (a number of workers), `dashboard`, `port`.

    Returns
    -------
    distributed.Client
    """
    kind, options = _resolve(kind, options)
    if kind not in _LAUNCHERS:
        return _join(kind, **options)
    own = {name: options.pop(name) for name in _OWN_OPTIONS if name in options}
    return _start(_launcher(kind, options), **own)


def job_script(kind: str | Path = "slurm", **options: Any) -> str:
    """Give the script that `open_cluster` would submit for each SLURM job."""
    kind, options = _resolve(kind, options)
    if kind != "slurm":
        raise ValueError(f"Only a SLURM cluster has a job script, and this one is {kind!r}.")
    site = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
    return Slurm(**site).script("tls://ADDRESS", "NAME")


def _resolve(given: str | Path, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    kind = str(given)
    if kind.lower().endswith(".toml"):
        try:
            stored = tomllib.loads(Path(kind).read_text("utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{kind} is not valid TOML: {error}") from None
        if "kind" not in stored:
            raise ValueError(f'{kind} needs a line such as kind = "slurm".')
        kind = str(stored.pop("kind"))
        options = {name.replace("-", "_"): value for name, value in stored.items()} | options
    if kind.lower() not in _LAUNCHERS and "://" not in kind and not kind.endswith(".json"):
        raise ValueError(
            f"A cluster is one of {list(_LAUNCHERS)}, a .toml file, an address such as "
            f"tls://host:8786, or a .json scheduler file, not {kind!r}."
        )
    return kind.lower() if kind.lower() in _LAUNCHERS else kind, options


def _launcher(kind: str, options: dict[str, Any]) -> Launcher:
    known = list(inspect.signature(_LAUNCHERS[kind]).parameters)
    if kind != "slurm" and (unknown := [name for name in options if name not in known]):
        raise ValueError(
            f"A cluster of kind {kind!r} has no option {unknown[0]!r}, "
            f"only {[*known, *_OWN_OPTIONS]}."
        )
    return _LAUNCHERS[kind](**options)


def _release_config() -> None:
    """Dask leaves its config demanding a client if one fails, or is closed inside its block."""
    if dask.config.get("scheduler", None) == "dask.distributed":
        dask.config.set(scheduler=None)


def _join(where: str, timeout: float = 30, **options: Any) -> Client:
    if unknown := set(options) - {"security", "wait_for"}:
        raise ValueError(f"A cluster that is already running takes no option {unknown.pop()!r}.")
    if "://" not in where and not Path(where).exists():  # Dask would wait for it without end.
        raise ClusterError(f"There is no scheduler file {where}. Has the scheduler started?")
    contact = {"address" if "://" in where else "scheduler_file": where}
    try:
        client = Client(**contact, timeout=timeout, security=options.get("security"))
    except (OSError, TypeError) as error:
        _release_config()
        raise ClusterError(
            f"Cannot join {where}: {error}\nCheck that the scheduler runs and, for TLS, that "
            "Dask's config names your certificate."
        ) from None
    try:
        client.wait_for_workers(options.get("wait_for", 1), timeout)
    except TimeoutError as error:
        client.close()
        raise ClusterError(f"The cluster at {where} lacks workers: {error}") from None
    return client


def _start(
    launcher: Launcher,
    timeout: float | None = None,
    wait_for: int | None = None,
    dashboard: bool | int = False,
    port: int = 0,
) -> Client:
    if wait_for is None:
        wait_for = launcher.n_slots if isinstance(launcher, LocalProcesses) else 1
    wait_for = check_count("wait_for", wait_for, launcher.n_slots)
    timeout = launcher.timeout if timeout is None else float(timeout)
    credentials = new_credentials()
    settings = {
        **launcher.scheduler_address(),
        "port": port,
        "protocol": "tls",
        "security": credentials.security(),
        "allowed_failures": _DEATHS_TO_BLAME_A_TASK,
        "dashboard": bool(dashboard),
        "dashboard_address": f"127.0.0.1:{0 if dashboard is True else int(dashboard)}",
    }
    with ExitStack() as stack:
        try:
            cluster = SpecCluster(
                scheduler={
                    "cls": Scheduler if dashboard else PrivateScheduler,
                    "options": settings,
                },
                security=settings["security"],
                silence_logs=logging.CRITICAL,  # Errors reach the caller, and need no echo.
                name="rpdask",
            )
        except RuntimeError as error:
            raise ClusterError(f"{error}\nCheck the options host, interface and port.") from None
        stack.callback(_release_config)
        stack.callback(cluster.close)
        scheduler = cluster.scheduler
        supervisor = Supervisor(
            launcher,
            scheduler.address,
            credentials,
            lambda: [str(worker.name) for worker in list(scheduler.workers.values())],
        )
        stack.callback(supervisor.close)
        client = ClusterClient(cluster)
        try:
            supervisor.start(wait_for, timeout, client.fail_all)
        except BaseException:
            client.close()
            raise
        client.expected_workers = launcher.n_slots
        client.expected_threads = launcher.n_slots * (launcher.threads or scheduler.total_nthreads)
        client._owned = stack.pop_all()
    return client
