"""Check that a cluster's workers can do what this machine can."""

import platform
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

import numpy as np
from distributed import Client

import rpdask
from rpdask.execution.network import check_network, find_unreachable, run_on_workers
from rpdask.execution.streaming import SupervisedClient

_PACKAGES = ("rpdask", "numpy", "scipy", "numba", "sklearn", "pandas", "dask", "distributed")
_SECONDS_FOR_LATE_WORKERS = 10
_SECONDS_TO_IMPORT = 180


def versions() -> dict[str, str]:
    """Import what the tasks need, and give each version, or the reason that there is none."""
    found = {"python": ".".join(platform.python_version_tuple()[:2])}
    for name in _PACKAGES:
        try:
            found[name] = import_module(name).__version__
        except Exception as error:
            found[name] = f"no version that imports ({error})"
    return found


def examine(client: Client) -> Iterator[str]:
    """Yield each check that passes, and raise at the first that does not."""
    expected = client.expected_workers if isinstance(client, SupervisedClient) else 0
    with suppress(TimeoutError):
        client.wait_for_workers(max(expected, 1), _SECONDS_FOR_LATE_WORKERS)
    threads = client.nthreads()
    expected = max(expected, len(threads))
    yield f"Workers: {len(threads)} of {expected}. Threads: {sum(threads.values())}."

    if isinstance(client, SupervisedClient):
        if gap := find_unreachable(client, list(threads)):
            yield f"{gap}, so data between them will pass through this machine."
    else:
        check_network(client, list(threads))

    ours = versions()
    reports = run_on_workers(client, versions, list(threads), _SECONDS_TO_IMPORT)
    if silent := set(threads) - set(reports):
        raise RuntimeError(
            f"The worker at {min(silent)} did not answer within {_SECONDS_TO_IMPORT} s. "
            "It has ended or frozen, or its file system is very slow."
        )
    for address, theirs in reports.items():
        if odd := [f"{x} {theirs[x]}, not {ours[x]}" for x in ours if theirs[x] != ours[x]]:
            raise RuntimeError(
                f"The worker at {address} has {'; '.join(odd)}. Use one environment everywhere."
            )
    yield f"Each has the same {', '.join(f'{name} {version}' for name, version in ours.items())}."

    X, y = rpdask.datasets.make_paper_model(1, 100, random_state=0)
    clf = rpdask.RPEnsembleClassifier(n_blocks=4 * sum(threads.values()), random_state=0)
    there = clf.set_params(blocks_per_task=1).fit(X, y).train_votes_
    if not np.array_equal(there, clf.set_params(n_jobs=1).fit(X, y).train_votes_):
        raise RuntimeError(
            "The workers' votes differ from this machine's. Check their NumPy build."
        )
    yield f"{clf.n_blocks} blocks fitted there give the same votes as here."
