"""Helpers for tests that start, watch and kill processes."""

import subprocess
import sys
import textwrap
import time

import numpy as np
import psutil
from samples import blobs

from rpdask import RPEnsembleClassifier

X, y = blobs(60)


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def python(code, **options):
    """Start a script, with the tests' helpers on its path."""
    head = f"import sys; sys.path[:0] = {sys.path!r}\n"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", head + textwrap.dedent(code)], **pipes | options)


def workers(address=""):
    """The living processes that are, or lead to, workers of the scheduler at `address`."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if f"-m rpdask.clusters.worker {address}" in " ".join(process.info["cmdline"] or ())
    ]


def slow_classifier(seconds, **options):
    """A classifier whose blocks take about this long."""

    def dawdle(n_features, n_components, rng):
        time.sleep(seconds / 2)
        return rng.normal(size=(n_features, n_components))

    options = {"block_size": 2, "blocks_per_task": 1, "random_state": 0, **options}
    return RPEnsembleClassifier(projection=dawdle, **options)


def votes_of(clf):
    new = clf.fit(X, y).vote_matrix(X + 0.5)
    return np.vstack([getattr(clf, "train_votes_", new), new])


def count_lines(path):
    return len(path.read_bytes().splitlines()) if path.exists() else 0
