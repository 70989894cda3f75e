"""Each kind of cluster. Those marked `servers` run against a real SLURM and sshd."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from on_clusters import (
    LOOPBACK,
    OPTIONS,
    SSH,
    assert_nothing_remains,
    every_kind,
    fit_meanwhile,
    queue,
    servers,
)
from processes import X, count_lines, python, slow_classifier, votes_of, wait_until, workers, y
from samples import blobs

import rpdask
from rpdask import RPEnsembleClassifier, job_script, open_cluster
from rpdask.clusters import supervisor
from rpdask.clusters.launcher import ClusterError
from rpdask.clusters.security import new_credentials

ROOT = Path(__file__).parents[1]


@every_kind
def test_same_results_in_private_and_nothing_left(folder, kind):
    def fail(n_features, n_components, rng):
        raise ZeroDivisionError(f"in process {os.getpid()}")

    wide = blobs(40, 300)
    estimators = [RPEnsembleClassifier(x, n_blocks=9, blocks_per_task=2) for x in ("lda", "knn")]
    estimators += [
        rpdask.AutoRPEnsembleClassifier(n_blocks=20),
        rpdask.RPEnsembleRegressor(n_blocks=9),
    ]
    estimators += [rpdask.MixtureModel(3, search="cuckoo", max_passes=200)]

    def results():
        fitted = (x.set_params(random_state=0).fit(*wide) for x in estimators)
        return [getattr(x, "vote_matrix", x.predict)(wide[0] + 0.1) for x in fitted]

    expected = results()
    with open_cluster(kind, **OPTIONS[kind], wait_for=2) as client:
        address = client.scheduler.address
        for found, wanted in zip(results(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-6)
        with pytest.raises(ZeroDivisionError, match=rf"in process (?!{os.getpid()}$)"):
            RPEnsembleClassifier(projection=fail).fit(X, y)

        ours = [psutil.Process(), *workers(address)]
        sockets = (x for process in ours for x in process.net_connections() if x.status == "LISTEN")
        listening = {f"tls://{x.laddr.ip}:{x.laddr.port}" for x in sockets}
        assert listening == {address, *client.nthreads()}
        assert all(x.startswith("tls://127.") for x in listening)
        assert not any("PRIVATE" in " ".join(x.cmdline()) + str(x.environ()) for x in ours[1:])
        assert all(path.stat().st_mode & 0o077 == 0 for path in folder.glob(".rpdask*"))

        stranger, certificate = new_credentials().security(), client.security.tls_ca_file
        stranger.tls_ca_file = certificate  # It trusts the scheduler, which does not trust it.
        for where, security in (address, stranger), (address.replace("tls", "tcp"), Security()):
            with pytest.raises(OSError, match=r"(?i)timed out|closed|TLS"):
                Client(where, security=security, timeout=1, set_as_default=False)
    assert_nothing_remains(folder, address)


def test_a_client_of_the_users_own(folder):
    clf = RPEnsembleClassifier(n_blocks=6, blocks_per_task=2, random_state=0)
    expected = votes_of(clf)
    with LocalCluster(n_workers=1, processes=False, **LOOPBACK) as cluster:
        with Client(cluster) as client:
            client.write_scheduler_file("scheduler.json")
            np.testing.assert_array_equal(votes_of(clf), expected)
            assert cluster.workers[0].state.executed_count >= 3
            nested = client.submit(votes_of, clf).result()
        np.testing.assert_array_equal(nested, expected)
        for contact in cluster.scheduler_address, "scheduler.json":
            with open_cluster(contact) as client:
                assert len(client.nthreads()) == 1


def test_the_dashboard_is_on_loopback():
    with open_cluster(workers=1, dashboard=True) as client:
        assert client.dashboard_link.startswith("http://127.0.0.1:")
        listening = [x.laddr.ip for x in psutil.Process().net_connections() if x.status == "LISTEN"]
        assert listening == ["127.0.0.1"] * 2
        address = client.scheduler.address
        client.shutdown()
        assert not workers(address)


def test_five_killed_workers_change_no_vote(folder):
    def kill_five():
        killed = set()
        for _ in range(5):
            (pid,) = wait_until(lambda: set(pids()) - killed)
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)

    def pids():
        return client.run(os.getpid, on_error="ignore").values()

    with open_cluster(workers=1) as client:
        fit_meanwhile(folder, kill_five, 80)


@servers
def test_a_cancelled_job_is_replaced(folder):
    with open_cluster("slurm", jobs=1, cores=1):
        fit_meanwhile(folder, lambda: subprocess.run(["scancel", *queue()], check=True), 40)
    assert_nothing_remains(folder)


def test_a_fit_ends_when_no_worker_can_be_started(monkeypatch):
    monkeypatch.setattr(supervisor, "_FAILURES_TO_GIVE_UP", 1)
    with open_cluster(workers=1) as client:
        monkeypatch.setattr(sys, "executable", shutil.which("false"))
        workers(client.scheduler.address)[0].kill()
        with pytest.raises(RuntimeError, match=r"(?s)No worker can be started any more.*status 1"):
            slow_classifier(1).fit(X, y)


@every_kind
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_driver_and_its_fit_resumes(folder, kind, blow):
    # More jobs than the node has cores, so that some are still pending.
    options = {"jobs": 3, "cores": 1, "job_cpu": 16} if kind == "slurm" else OPTIONS[kind]
    script = f"""
        import processes, rpdask, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with rpdask.open_cluster({kind!r}, **{options!r}) as client:
            print(client.scheduler.address, flush=True)
            processes.votes_of(processes.slow_classifier(0.3, n_blocks=200, checkpoint="saved"))
    """
    with python(script) as driver:
        address = driver.stdout.readline().strip()
        wait_until(lambda: count_lines(folder / "saved") > 2)
        assert workers(address)
        driver.send_signal(blow)
        driver.communicate(timeout=60)
    assert_nothing_remains(folder, address)
    resumed = votes_of(slow_classifier(0, n_blocks=200, checkpoint="saved"))
    np.testing.assert_array_equal(resumed, votes_of(slow_classifier(0, n_blocks=200)))


@servers
@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("slurm", {"queue": "nowhere"}, "(?s)invalid partition.*Set queue"),
        ("slurm", {"memory": "9TB"}, "Memory specification"),
        ("slurm", {"python": "/no where/python"}, "(?s)/no where/python: No such file.*Set python"),
        ("slurm", {"walltime": "9-0"}, "can never start: PENDING, Partition(TimeLimit|Config)"),
        ("slurm", {"queue": "closed", "timeout": 4}, "0 of 2 workers.*PENDING, PartitionDown"),
        ("ssh", {"python": "/no/python; touch pwned"}, "(?s)/no/python; touch pwned.*Set python"),
        ("ssh", {"hosts": ["127.0.0.3"]}, "Connection refused"),
        ("ssh", {"hosts": ["nobody@node1"]}, "(?s)Permission denied.*no password"),
        (
            "ssh",
            {"ssh_options": [*SSH["ssh_options"], "-oUserKnownHostsFile=/dev/null"]},
            "(?s)Host key verification failed.*check its host key",
        ),
    ],
)
def test_a_failure_to_start_gives_its_cause(folder, kind, options, cause):
    with pytest.raises(ClusterError, match=cause):
        open_cluster(kind, **OPTIONS[kind] | options)
    assert_nothing_remains(folder)


@servers
def test_work_starts_without_a_host_that_is_down(caplog):
    with open_cluster("ssh", hosts=["127.0.0.3", "node2"], **SSH):
        assert votes_of(RPEnsembleClassifier(n_blocks=4)).shape == (120, 4)
    assert "Connection refused" in caplog.text


@servers
def test_the_files_in_deploy(folder, run, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    np.savetxt("my data.csv", np.c_[X, y], delimiter=",")
    fit, site = ["my data.csv", "--base", "qda", "-o"], ROOT / "deploy/site.toml"
    study = [ROOT / "studies/paper_models.toml", "--repeats=2", "--n-train=30", "-o", "results"]
    for script, arguments in {
        "one_node": [*fit, "one.rpd"],
        "driver": [site, *fit, "many.rpd"],
        "study": [site, *study],
    }.items():
        subprocess.run(["sbatch", ROOT / f"deploy/{script}.sbatch", *arguments], check=True)
        wait_until(lambda: not queue(), 200)
    logs = "".join(path.read_text() for path in folder.glob("slurm-*.out"))
    assert logs.count("The cluster is up") == 2, logs
    one, many = (rpdask.load(name).train_votes_ for name in ("one.rpd", "many.rpd"))
    np.testing.assert_array_equal(one, many)
    assert rpdask.load_study("results")["error"].count() == 24

    config = f"ssh_options=-F {SSH['ssh_options'][1]}"
    report = run("doctor --cluster", str(ROOT / "deploy/hosts.toml"), "--cluster-option", config)
    assert "Workers: 2 of 2" in report.stdout
    assert "same votes" in report.stdout


@servers
def test_a_script_that_is_submitted_twice_harms_nothing(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    np.savetxt("data.csv", np.c_[X, y], delimiter=",")
    for _ in range(2):
        script = ROOT / "deploy/one_node.sbatch"
        subprocess.run(["sbatch", script, "data.csv", "--base", "lda", "-o", "m.rpd"], check=True)
    wait_until(lambda: not queue(), 200)
    logs = [path.read_text() for path in folder.glob("slurm-*.out")]
    assert all("m.rpd" in log or "in use by another run" in log for log in logs), logs
    (checkpoint,) = folder.glob("*.checkpoint")
    assert checkpoint.read_text().count('"format"') == 1
    expected = RPEnsembleClassifier(random_state=1).fit(X, y).train_votes_
    np.testing.assert_array_equal(rpdask.load("m.rpd").train_votes_, expected)


@servers
@pytest.mark.parametrize(
    "options",
    [
        {"clustertype": "Socket", "machines": ["node1"], "ssh_options": SSH["ssh_options"]},
        {"clustertype": "SLURM", "cores": 1},
    ],
)
def test_rp_parallel_on_clusters(folder, options):
    data = {"XTrain": X, "YTrain": y + 1, "XTest": X, "d": 2, "B1": 5}
    found = rpdask.rpensemble.rp_parallel(**data, **options)
    np.testing.assert_array_equal(found, rpdask.rpensemble.rp_parallel(**data))


@servers
def test_a_repeated_host_gives_one_core_for_each_entry():
    options = {"ssh_options": SSH["ssh_options"], "wait_for": 2}
    with open_cluster("ssh", hosts=["node1"] * 2, **options) as client:
        assert list(client.nthreads().values()) == [1, 1]


@servers
def test_a_read_only_install_and_home(folder):
    """Root ignores permissions, so the folders are mounted read-only, in a private namespace."""
    (folder / "home").mkdir()
    lock = 'for d in "$1" "$2"; do mount --bind "$d" "$d"; mount -o remount,bind,ro "$d"; done'
    command = ["unshare", "--mount", "sh", "-ec", f'{lock}; "$0" -m rpdask doctor --workers 1']
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    arguments = [sys.executable, Path(rpdask.__file__).parent, folder / "home"]
    shown = subprocess.check_output(
        [*command, *arguments], env=env | {"HOME": str(folder / "home")}
    )
    assert b"same votes" in shown


@servers
def test_the_shells_slurm_variables_neither_overrule_nor_hide_jobs(folder, monkeypatch):
    with monkeypatch.context() as patch:
        for command in "SBATCH", "SQUEUE", "SCANCEL":
            patch.setenv(f"{command}_PARTITION", "debug")
        patch.setenv("LOGNAME", "nobody")
        with pytest.raises(ClusterError, match="PENDING, PartitionDown in closed"):
            open_cluster("slurm", queue="closed", cores=1, timeout=4)
    assert_nothing_remains(folder)


@servers
def test_ssh_settings_for_logins_do_not_stop_a_worker(folder):
    habits = "RemoteCommand tmux\nStdinNull yes\nSessionType none\nForkAfterAuthentication yes\n"
    (folder / "config").write_text(habits + Path(SSH["ssh_options"][1]).read_text())
    with open_cluster("ssh", hosts=["node1"], ssh_options=["-F", folder / "config"]) as client:
        assert client.submit(abs, -1).result() == 1


def test_the_job_script_takes_site_settings_as_text(folder, run):
    script = job_script(
        queue="short",
        cores=3,
        python="/my env/$(python)",
        local_directory="$TMPDIR/a b",
        job_directives_skip=["--mem"],
        job_script_prologue=["module load python"],
    )
    assert "#SBATCH -p short\n" in script
    assert "--cpus-per-task=3" in script
    assert "--mem=" not in script
    assert "\nmodule load python\nexec '/my env/$(python)' -m rpdask.clusters.worker" in script
    assert "--local-directory '$TMPDIR/a b'" in script
    shown = run("doctor --show-script --cluster", str(ROOT / "deploy/site.toml")).stdout
    assert "#SBATCH -t 01:00:00" in shown
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("pbs", {}, "A cluster is one of"),
        ("local", {"jobs": 2}, "no option 'jobs'"),
        ("local", {"workers": 0}, "workers must be"),
        ("ssh", {}, "needs hosts"),
        ("ssh", {"hosts": ["-oProxyCommand=true"]}, "not a host name"),
        ("ssh", {"hosts": ["node1;true"]}, "not a host name"),
        ("slurm", {"queue": "a\ntrue"}, "queue holds a line break"),
        ("slurm", {"partition": "short"}, "no option 'partition'. It is called 'queue'"),
        ("slurm", {"job_name": "a,b"}, "job_name holds a comma"),
        ("slurm", {"job_extra_directives": ["--clusters=b"]}, "Export SLURM_CLUSTERS"),
        ("absent.json", {}, "no scheduler file"),
    ],
)
def test_bad_options_are_refused(kind, options, message):
    with pytest.raises((ValueError, ClusterError), match=re.escape(message)):
        open_cluster(kind, **options)


def test_joining_a_dead_scheduler_fails():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="Cannot join"):
            open_cluster(f"tcp://127.0.0.1:{unused.getsockname()[1]}", timeout=0.5)
    assert votes_of(RPEnsembleClassifier(n_blocks=2)).shape == (120, 2)
