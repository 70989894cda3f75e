import os

import matplotlib as mpl
import pytest
from click.testing import CliRunner

from rpdask.cli.main import main

mpl.use("agg")


def pytest_addoption(parser):
    parser.addoption("--require-servers", action="store_true", help="fail where SLURM is absent")


def pytest_runtest_setup(item):
    if item.get_closest_marker("servers") and "RPDASK_TEST_SSH_CONFIG" not in os.environ:
        leave = pytest.fail if item.config.getoption("require_servers") else pytest.skip
        leave("needs a real SLURM and sshd: run it under tests/with_servers.sh")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder):
    """Run the command line, and check its exit status."""

    def invoke(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
