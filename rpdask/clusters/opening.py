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
from rpdask.clusters.security import new_credentials
from rpdask.clusters.servers import PrivateScheduler
from rpdask.clusters.slurm import Slurm
from rpdask.clusters.supervisor import Supervisor
from rpdask.execution.streaming import SupervisedClient

_LAUNCHERS: dict[str, type[Launcher]] = {"local": LocalProcesses, "ssh": SSH, "slurm": Slurm}
_OWN_OPTIONS = ("timeout", "wait_for", "dashboard", "port")
_DEATHS_TO_BLAME_A_TASK = 10
_SECONDS_TO_CONNECT = 30
_SECONDS_FOR_WORKERS = 90

logger = logging.getLogger("rpdask")


class ClusterClient(SupervisedClient):
    """A client that owns its cluster. Closing it ends every worker, job and key."""

    _owned: ExitStack | None = None

    def close(self, *args: Any, **options: Any) -> Any:
        owned = self._owned
        self._owned = None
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
    """Start a Dask cluster, on which estimators then fit until its client is closed.

    Use it in a `with` block, or keep the client and call `close()`. A worker that ends or stops
    answering is replaced. Closing the client ends every worker and job that it started.

    Parameters
    ----------
    kind : {"local", "ssh", "slurm"}, path or address, default="local"
        Where the workers run. A .toml file holds `kind` and options. An address such as
        "tls://host:8786", or a .json scheduler file, joins a cluster that is already running.
    **options
        These replace a .toml file's own. docs/clusters.md has all the defaults.

        - For all kinds: `wait_for` is the number of workers to wait for, and `timeout` the seconds
          to wait. A cluster that is started here also takes `dashboard` and `port`, and one that
          is joined takes Dask's `security`.
        - For "local": `workers` and `threads`.
        - For "ssh": `hosts`, `threads`, `python`, `ssh_options`, and `host` or `interface`.
        - For "slurm": `jobs`, `python`, `host` or `interface`, and dask-jobqueue's options for a
          job, such as `cores`, `memory`, `queue`, `account` and `walltime`.

    Returns
    -------
    client : distributed.Client
        The cluster's client, which is now Dask's default.

    Raises
    ------
    RuntimeError
        If the workers cannot be started. The message gives the cause and the usual remedy.

    See Also
    --------
    job_script : Show what would be submitted to SLURM.

    Examples
    --------
    >>> from rpdask import RPEnsembleClassifier, open_cluster
    >>> from rpdask.datasets import make_paper_model
    >>> X, y = make_paper_model(2, 100, random_state=0)
    >>> with open_cluster("local", workers=1):
    ...     clf = RPEnsembleClassifier(n_blocks=20).fit(X, y)
    >>> clf.train_votes_.shape
    (100, 20)
    """
    kind, options = _resolve(kind, options)
    if kind not in _LAUNCHERS:
        return _join(kind, **options)
    own = {name: options.pop(name) for name in _OWN_OPTIONS if name in options}
    return _start(_launcher(kind, options), **own)


def job_script(kind: str | Path = "slurm", **options: Any) -> str:
    """Write the script that `open_cluster` would submit for each SLURM job, and submit nothing.

    Parameters
    ----------
    kind : "slurm" or path, default="slurm"
        A .toml file holds ``kind = "slurm"`` and options.
    **options
        The options of a SLURM cluster, such as `cores`, `memory`, `queue` and `walltime`.

    Returns
    -------
    script : str
        The shell script. ADDRESS and NAME stand for the scheduler's address and the worker's name.

    See Also
    --------
    open_cluster : Submit the jobs, and fit on them.

    Examples
    --------
    >>> from rpdask import job_script
    >>> script = job_script(queue="short", memory="64G")
    >>> [line for line in script.splitlines() if "short" in line or "--mem=" in line]
    ['#SBATCH -p short', '#SBATCH --mem=64G']
    """
    kind, options = _resolve(kind, options)
    if kind != "slurm":
        raise ValueError(f"Only a SLURM cluster has a job script, and this one is {kind!r}.")
    site = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
    return Slurm(**site).template.script("tls://ADDRESS", "NAME")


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


def _join(where: str, timeout: float | None = None, wait_for: int = 1, **options: Any) -> Client:
    if unknown := set(options) - {"security"}:
        raise ValueError(f"A cluster that is already running takes no option {unknown.pop()!r}.")
    if wait_for != 0:
        check_count("wait_for", wait_for)
    if "://" not in where and not Path(where).exists():  # Dask would wait for it without end.
        raise ClusterError(f"There is no scheduler file {where}. Has the scheduler started?")
    contact = {"address" if "://" in where else "scheduler_file": where}
    try:
        client = Client(**contact, timeout=timeout or _SECONDS_TO_CONNECT, **options)
    except (OSError, TypeError) as error:
        _release_config()
        raise ClusterError(
            f"Cannot join {where}: {error}\nCheck that the scheduler runs and, for TLS, that "
            "Dask's config names your certificate."
        ) from None
    with ExitStack() as on_failure:
        on_failure.callback(client.close)
        if wait_for > 0:
            _wait_for_workers(client, wait_for, timeout or _SECONDS_FOR_WORKERS)
        on_failure.pop_all()
    return client


def _wait_for_workers(client: Client, n_workers: int, timeout: float) -> None:
    if len(client.nthreads()) >= n_workers:
        return
    address = client.scheduler.address
    logger.warning("Waiting for workers to join the cluster at %s.", address)
    demand = client.submit(int, pure=False)  # An adaptive cluster starts workers only for work.
    try:
        client.wait_for_workers(n_workers, timeout)
    except TimeoutError as error:
        raise ClusterError(
            f"The cluster at {address} lacks workers: {error}\n"
            "Raise timeout, or set wait_for to 0 to let each fit wait for them."
        ) from None
    finally:
        demand.release()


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
        "worker_ttl": "365 days",  # The supervisor judges instead, and can tell busy from frozen.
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
        supervisor = Supervisor(launcher, scheduler, credentials)
        stack.callback(supervisor.close)
        client = ClusterClient(cluster)
        try:
            supervisor.start(wait_for, timeout, client.fail_all)
        except BaseException:
            client.close()
            raise
        client.expected_workers = launcher.n_slots
        client.expected_threads = launcher.n_slots * (launcher.threads or scheduler.total_nthreads)
        client.explain_absences = supervisor.explain_absences
        client._owned = stack.pop_all()
    return client
