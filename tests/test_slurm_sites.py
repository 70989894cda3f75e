"""SLURM as sites run it. The commands are stand-ins that answer as SLURM's documentation says."""

import os
import re

import pytest
from processes import wait_until

from rpdask import job_script, open_cluster
from rpdask.clusters import slurm
from rpdask.clusters.launcher import ClusterError, with_remedy
from rpdask.clusters.security import new_credentials


@pytest.fixture
def site(folder, monkeypatch):
    """Install a stand-in for each command. Its calls are listed in the file `calls`."""
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "_SHORTEST_POLL", 0)

    def install(sbatch="echo 7", squeue="true"):
        commands = {
            "sbatch": f"cat > /dev/null; {sbatch}",
            "squeue": f"[ -e cancelled ] || {{ {squeue}; }}",
            "scancel": "touch cancelled",
        }
        for name, body in commands.items():
            note = f'echo "{name} $* ($SLURM_CLUSTERS)" >> calls'
            (folder / name).write_text(f"#!/bin/sh\n{note}\n{body}\n")
            (folder / name).chmod(0o755)

    return install


def poll_one_job():
    """Submit a job, and return the cause of its end, or else what it waits for."""
    launcher = slurm.Slurm()
    try:
        launcher.start(0, "worker", "tls://127.0.0.1:1", new_credentials())
        return with_remedy(launcher.ended([]).get("worker") or launcher.waiting_for("worker"))
    finally:
        launcher.close()


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("QOSMaxMemoryPerNode", "Lower cores, memory"),
        ("QOSMaxCpuPerNode", "Lower cores, memory"),
        ("AssocMaxMemPerNode", "Lower cores, memory"),
        ("AssocMaxCpuPerJobLimit", "Lower cores, memory"),
        ("MaxMemPerLimit", "Lower cores, memory"),
        ("QOSMaxWallDurationPerJobLimit", "Lower walltime"),
        ("QOSMinCpuNotSatisfied", "Raise cores"),
        ("QOSNotAllowed", "Choose a QOS"),
        ("AccountNotAllowed", "Set account"),
        ("JobHoldMaxRequeue", "failed to launch"),
    ],
)
def test_a_job_that_can_never_start_is_cancelled(site, folder, reason, remedy):
    site(squeue=f"echo 7 PENDING short {reason}")
    assert re.search(f"can never start: PENDING, {reason} in short.\n.*{remedy}", poll_one_job())
    assert "scancel 7 " in (folder / "calls").read_text()


@pytest.mark.parametrize(
    "status",
    [
        "short InvalidAccount",  # SLURM 23.11 without slurmdbd.
        "short QOSMaxJobsPerUserLimit",
        "short QOSMaxCpuPerUserLimit",
        "short ReqNodeNotAvail, Reserved for maintenance",
        "short,long PartitionTimeLimit",
        "short,long AccountNotAllowed",
    ],
)
def test_a_job_that_may_yet_start_is_left_to_wait(site, folder, status):
    site(squeue=f"echo 7 PENDING {status}")
    partitions, reason = status.split(maxsplit=1)
    assert poll_one_job().startswith(f"SLURM job 7 is PENDING, {reason} in {partitions}.")
    assert "scancel 7 " not in (folder / "calls").read_text()


def test_jobs_on_another_cluster_are_watched_and_cancelled_there(site, folder, monkeypatch):
    monkeypatch.setenv("SBATCH_CLUSTERS", "east,west")
    there = 'case "$*" in *--clusters=west*) echo CLUSTER: west; echo 7 PENDING a InvalidQOS; esac'
    site(sbatch="echo '7;west'", squeue=there)
    assert "job 7 can never start" in poll_one_job()
    calls = (folder / "calls").read_text()
    assert "scancel --clusters=west 7" in calls
    assert re.search(r"scancel --name=.*\(east,west\)", calls)


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("AssocMaxSubmitJobLimit\nJob violates accounting/QOS policy", "limit on the number of"),
        ("QOSMaxSubmitJobPerUserLimit\nJob violates accounting/QOS policy", "limit on the number"),
        ("Job violates accounting/QOS policy (job submit limit, size and/or time)", "Lower jobs"),
        ("Socket timed out on send/recv operation", "controller is busy"),
        ("Invalid account or account/partition combination specified", "Set account"),
    ],
)
def test_a_refusal_by_sbatch_gets_the_right_remedy(site, folder, message, remedy):
    site(sbatch=f"echo 'sbatch: error: {message}' >&2; exit 1")
    with pytest.raises(ClusterError, match=remedy):
        open_cluster("slurm", host="127.0.0.1")
    wait_until(lambda: not list(folder.glob(".rpdask*")))


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        (16000, "16000M"),
        ("16000", "16000M"),
        ("64G", "64G"),
        ("1.5g", "1536M"),
        ("2T", "2048G"),
        (0, "0"),
        ("8GiB", "8G"),
        ("16GB", "15259M"),
        (16e9, "15259M"),
    ],
)
def test_memory_in_slurms_units_and_in_dasks(memory, expected):
    assert f"#SBATCH --mem={expected}\n" in job_script(memory=memory)


def test_memory_that_is_no_size_is_refused():
    with pytest.raises(ValueError, match="memory must be a size"):
        job_script(memory="plenty")
