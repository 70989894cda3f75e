"""Every wait ends, or explains itself."""

import ctypes
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import dask.array as da
import numpy as np
import psutil
import pytest
from chaos import BLOWS, Chaos
from distributed import Client, LocalCluster
from on_clusters import LOOPBACK, OPTIONS, SSH, every_kind, fit_meanwhile, queue, servers
from processes import X, count_lines, python, slow_classifier, votes_of, wait_until, y

from rpdask import RPEnsembleClassifier, open_cluster
from rpdask.clusters import launcher
from rpdask.clusters.launcher import ClusterError
from rpdask.clusters.security import new_credentials
from rpdask.execution import progress
from rpdask.jobs.doctor import examine


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(launcher, "SECONDS_TO_ANSWER", 4)
    monkeypatch.setattr(progress, "_SECONDS_TO_FIRST_REMINDER", 1)


@pytest.fixture
def empty_cluster():
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        yield cluster


def test_chaos(folder):
    chaos = Chaos(folder)
    try:
        for seed in range(2):
            chaos.play(seed, BLOWS[seed::2])
    finally:
        chaos.end()
    assert all(chaos.counts[blow.__name__] == 1 for blow in BLOWS)


@every_kind
def test_a_frozen_worker_is_replaced(folder, impatient, caplog, kind):
    one = {"local": {"workers": 1}, "ssh": {"hosts": ["node1"]}, "slurm": {"jobs": 1}}
    with open_cluster(kind, **OPTIONS[kind] | one[kind]) as client:
        worker = psutil.Process(client.submit(os.getpid).result())
        try:
            fit_meanwhile(folder, worker.suspend, 20)
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    assert "was silent for" in caplog.text
    assert "No result for" in caplog.text


def test_a_worker_that_holds_the_gil_is_left_alone(impatient, caplog):
    def hold_the_gil():
        ctypes.PyDLL(None).sleep(7)
        return os.getpid()

    with open_cluster(workers=1) as client:
        before = client.submit(os.getpid).result()
        assert client.submit(hold_the_gil).result(timeout=90) == before
    assert "Replacing" not in caplog.text


@servers
def test_a_partition_that_goes_down_is_named(folder, impatient, caplog):
    def set_partition(state):
        subprocess.run(["scontrol", "update", "partition=debug", f"state={state}"], check=True)

    def outage():
        set_partition("down")
        try:
            subprocess.run(["scancel", *queue()], check=True)
            wait_until(lambda: "PENDING, PartitionDown" in caplog.text)
        finally:
            set_partition("up")

    with open_cluster("slurm", jobs=1, cores=1):
        fit_meanwhile(folder, outage, 30)
    assert "has had no worker" in caplog.text


def test_a_joined_cluster_without_workers_says_so(empty_cluster, impatient, caplog):
    with pytest.raises(ClusterError, match="lacks workers"):
        open_cluster(empty_cluster.scheduler_address, timeout=2)
    expected = votes_of(slow_classifier(0, n_blocks=4))
    with ThreadPoolExecutor(1) as pool, open_cluster(empty_cluster.scheduler_address, wait_for=0):
        votes = pool.submit(votes_of, slow_classifier(0, n_blocks=4))
        wait_until(lambda: "4 tasks to go. The cluster has no workers" in caplog.text)
        empty_cluster.scale(1)
        np.testing.assert_array_equal(votes.result(timeout=90), expected)


def test_an_adaptive_cluster_can_be_joined_before_it_has_workers(empty_cluster):
    empty_cluster.adapt(minimum=0, maximum=1, interval="100ms")
    expected = votes_of(slow_classifier(0, n_blocks=4))
    with open_cluster(empty_cluster.scheduler_address):
        np.testing.assert_array_equal(votes_of(slow_classifier(0, n_blocks=4)), expected)


def test_closing_the_client_from_another_thread_is_named(folder):
    with ThreadPoolExecutor(1) as pool, open_cluster(workers=1) as client:
        fitting = pool.submit(votes_of, slow_classifier(0.1, checkpoint="saved"))
        wait_until(lambda: count_lines(folder / "saved") > 1)
        client.close()
        with pytest.raises(RuntimeError, match="client was closed"):
            fitting.result(timeout=90)


def test_a_workers_own_memory_limit_is_checked_before_data_are_sent(monkeypatch):
    def project(n_features, n_components, rng, ballast=np.zeros(40_000_000)):  # noqa: B008
        return rng.normal(size=(n_features, n_components))

    with monkeypatch.context() as patch:
        patch.setenv("SLURM_MEM_PER_NODE", "286")
        client = open_cluster(workers=1)
    with client:
        with pytest.raises(ValueError, match=r"take 320 MB, and the worker at tls.* use 300 MB"):
            RPEnsembleClassifier(projection=project).fit(X, y)
        assert not client.cluster.scheduler.task_prefixes


def test_a_fit_works_in_a_forked_child():
    script = """
        import multiprocessing, dask.array as da, processes, rpdask

        def fit(n_jobs):
            clf = processes.slow_classifier(0, n_blocks=6, n_jobs=n_jobs)
            return clf.fit(da.from_array(processes.X, 20), processes.y).train_votes_.tolist()

        def compare_in_a_child():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.map_async(fit, [None, 2]).get(60) == [expected] * 2)

        expected = fit(2)
        fit(None)
        compare_in_a_child()
        with rpdask.open_cluster(workers=1):
            compare_in_a_child()
            print(fit(None) == expected)
    """
    with python(script) as process:
        shown, errors = process.communicate()
    assert shown.split() == ["True"] * 3, errors


def test_a_worker_loads_numpy_before_a_thread_reads_its_input():
    script = """
        import sys, threading
        from rpdask.clusters import worker
        threading.Thread.start = lambda thread: sys.exit(f"NumPy: {'numpy' in sys.modules}")
        worker.main()
    """
    line = launcher.worker_input(new_credentials(), lifeline=True).decode()
    with python(script, stdin=subprocess.PIPE) as process:
        assert "NumPy: True" in process.communicate(line)[1]


@servers
def test_workers_need_to_reach_only_the_driver():
    clf = slow_classifier(0.05, n_blocks=20)
    expected = votes_of(clf)
    with open_cluster("ssh", hosts=["island2", "island3"], wait_for=2, **SSH) as client:
        np.testing.assert_array_equal(votes_of(clf), expected)
        first, second = client.nthreads()
        held = client.submit(np.arange, 5, workers=[first])
        assert client.submit(np.sum, held, workers=[second]).result(timeout=90) == 10
        np.testing.assert_allclose(da.from_array(X, 5).mean(axis=0).compute(), X.mean(axis=0))
        report = "\n".join(examine(client))
    assert "cannot reach 10.77.0." in report
    assert "same votes" in report


@servers
def test_dasks_own_workers_that_cannot_reach_each_other_are_named():
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, **LOOPBACK | {"host": "10.77.0.1"}))
        client = stack.enter_context(Client(cluster))
        for n in 2, 3:
            command = ["ip", "netns", "exec", f"island{n}", sys.executable, "-m"]
            command += ["distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
            command += [f"--host=10.77.0.{n}", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            worker = stack.enter_context(subprocess.Popen(command))
            stack.callback(worker.send_signal, signal.SIGKILL)
        client.wait_for_workers(2, 90)
        both = r"10\.77\.0\.([23]) cannot reach 10\.77\.0\.(?!\1)[23]"
        with pytest.raises(RuntimeError, match=both):
            RPEnsembleClassifier().fit(X, y)
        with pytest.raises(RuntimeError, match=both):
            list(examine(client))
