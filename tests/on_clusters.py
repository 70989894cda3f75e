"""Helpers for tests on each kind of cluster."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import count_lines, slow_classifier, votes_of, wait_until, workers

SSH = {"ssh_options": ["-F", os.environ.get("RPDASK_TEST_SSH_CONFIG", "")], "threads": 1}
OPTIONS = {
    "local": {"workers": 2},
    "ssh": {"hosts": ["node1", "node2"], **SSH},
    "slurm": {"jobs": 2, "cores": 1},
}
servers = pytest.mark.servers
every_kind = pytest.mark.parametrize(
    "kind", ["local", pytest.param("ssh", marks=servers), pytest.param("slurm", marks=servers)]
)


LOOPBACK = {  # For a LocalCluster.
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


def queue():
    if "SLURM_CONF" not in os.environ:
        return []
    return subprocess.check_output(["squeue", "--noheader", "--format=%i"], text=True).split()


def assert_nothing_remains(folder, address=""):
    wait_until(lambda: not workers(address) and not queue() and not list(folder.glob(".rpdask*")))


def fit_meanwhile(folder, trouble, n_blocks):
    """Make trouble during a fit, and check its votes."""
    path = folder / "fit.checkpoint"
    with ThreadPoolExecutor(1) as pool:
        votes = pool.submit(votes_of, slow_classifier(0.1, n_blocks=n_blocks, checkpoint=path))
        wait_until(lambda: count_lines(path) > 3)
        trouble()
        assert not votes.done(), "the fit was too short for this test"
        expected = votes_of(slow_classifier(0, n_blocks=n_blocks, n_jobs=1))
        np.testing.assert_array_equal(votes.result(timeout=200), expected)
