import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

LONGEST_FIRST = (
    *("test_docs.py", "usrp/", "views/", "cli/", "test_wheel.py", "agents/", "studies/"),
    *("lab/", "loop/", "beams/", "traces/"),
)


def pytest_collection_modifyitems(items):
    """So that no worker is left alone with a long file at the end."""

    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return [*map(name.startswith, LONGEST_FIRST), True].index(True)

    items.sort(key=place)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests of real time, leases and browsers mostly wait."""
    return min(len(os.sched_getaffinity(0)) + 1, 4)


@pytest.fixture(scope="session")
def shared():
    """Outside data, which lies beside the checkout and is never part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


def command_line(arguments):
    """A report takes seconds, so a test that looks at one gives `--report`."""
    command, *rest = map(str, arguments)
    unreported = ["--no-report"] if command in ("run", "controller", "compare") else []
    return [sys.executable, "-P", "-m", "beamloop", command, *unreported, *rest]


@pytest.fixture
def beamloop(tmp_path):
    """Runs the command as a user would, in `tmp_path`, and checks its exit status."""

    def run(*arguments, status=0, env=None):
        done = subprocess.run(
            command_line(arguments),
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the background, and ends it after the test."""
    started = []

    def start(*arguments, prefix=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([*prefix, *command_line(arguments)], cwd=tmp_path, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
