"""Dask's own worker command, with its keys read from standard input instead of from files.

The first line of input is a JSON object. If it asks for a lifeline, the worker leaves when the
input ends, so that it cannot outlive a driver that was killed.
"""

import json
import os
import runpy
import signal
import sys
import threading
import time

import rpdask

_SECONDS_TO_LEAVE = 2


def main() -> None:
    """Run a worker for the scheduler whose address is the first argument."""
    settings = json.loads(sys.stdin.readline())
    if settings["version"] != rpdask.__version__:
        sys.exit(f"This worker has rpdask {rpdask.__version__}, not {settings['version']}.")
    for library in "OMP", "OPENBLAS", "MKL":  # Tasks are the only parallelism.
        os.environ[f"{library}_NUM_THREADS"] = "1"

    import dask
    import numpy  # noqa: F401
    from distributed.comm import get_address_host
    from distributed.utils import get_ip

    from rpdask.execution.memory import memory_limit

    if sys.platform == "win32":
        import scipy.linalg  # noqa: F401

    # On Windows, loading NumPy's or SciPy's BLAS can hang while another thread reads the input.
    if settings["lifeline"]:
        threading.Thread(target=_hold_lifeline, daemon=True).start()

    dask.config.set(settings["config"])
    # A worker that paused for lack of memory would stall the fit; one that dies is replaced.
    for reaction in "target", "spill", "pause", "terminate":
        dask.config.set({f"distributed.worker.memory.{reaction}": False})
    # A site's scratch folder, such as $TMPDIR, is known only on the node.
    arguments = [os.path.expandvars(argument) for argument in sys.argv[1:]]
    if "--local-directory" in arguments:
        place = arguments.index("--local-directory")
        if "$" in arguments[place + 1]:  # This node does not set it.
            del arguments[place : place + 2]
    if not any(x.startswith(("--host", "--interface", "--listen-address")) for x in arguments):
        arguments += ["--host", get_ip(get_address_host(arguments[0]))]
    worker_class = "rpdask.clusters.servers.PrivateWorker"
    sys.argv[1:] = [*arguments, "--no-nanny", "--no-dashboard", "--worker-class", worker_class]
    sys.argv += ["--memory-limit", str(memory_limit())]  # The driver checks its data against this.
    runpy.run_module("distributed.cli.dask_worker", run_name="__main__")


def _hold_lifeline() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SECONDS_TO_LEAVE)
    os._exit(0)


if __name__ == "__main__":
    main()
