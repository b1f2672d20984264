"""Installed from a git URL, beamloop works beside a user's own `agents`, `sim` and `hil`."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"hil": "hil", "sim": "sim", "agents": "agents", "configs": "presets"}
USERS_FILES = {
    "sim.py": "BEAM = 7\n",
    "hil/__init__.py": "RIG = 'mine'\n",
    "agents.py": """
import numpy as np
import sim
from beamloop import Agent, Decision

class Mine(Agent):
    def start(self):
        return self.setup.on_every_node([sim.BEAM])

    def decide(self, measurement):
        return Decision(self.start(), np.full(self.setup.nodes, sim.BEAM))
""",
    "script.py": """
import beamloop, hil
summary = beamloop.run(beamloop.load_config("street", {"run.agent": "tracker", "run.slots": 50}))
served = beamloop.Trace("mine").slots()["served"]
print(beamloop.__file__, hil.RIG, summary["shortfall"] < 0.2, set(served.ravel().tolist()))
""",
    "test_mine.py": """
import hil

def test_mine(beamloop_run):
    assert hil.RIG == "mine"
    assert beamloop_run("street", "sim", {"run.agent": "agents:Mine", "run.slots": 5})["slots"] == 5
""",
}


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    output("git", "init", "--bare", folder)
    git = "git", "--git-dir", folder, "--work-tree", ROOT, "-c", "commit.gpgsign=false"
    output(*git, "add", "--all", cwd=ROOT)
    output(*git, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-mAll")
    return folder


def pip(command, *arguments):
    output(sys.executable, "-m", "pip", command, "--no-deps", "--no-index", *arguments)


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-build-isolation", "--no-cache-dir", "-w", folder, f"git+file://{repository}")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_all_of_the_package_and_nothing_else(repository, wheel):
    expected = {f"beamloop/{file.name}" for file in (ROOT / "src/beamloop").glob("*.py*")}
    for name in output("git", "--git-dir", repository, "ls-files").splitlines():
        top, _, rest = name.partition("/")
        if top in PACKAGES:
            expected.add(f"beamloop/{PACKAGES[top]}/{rest}")
    assert {"beamloop/presets/street.toml", "beamloop/__init__.pyi"} < expected
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == expected | {"beamloop/py.typed"}


def test_it_works_among_a_users_modules_of_the_same_names(wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    pip("install", "--no-compile", "--target", site, wheel)
    for folder, package in PACKAGES.items():  # kernels that are already compiled save a minute
        for cache in (ROOT / folder).rglob("__pycache__"):
            copy = site / "beamloop" / package / cache.relative_to(ROOT / folder)
            shutil.copytree(cache, copy, ignore=shutil.ignore_patterns("*.pyc*", "*.tmp*"))
    (project / "hil").mkdir(parents=True)
    for name, text in USERS_FILES.items():
        (project / name).write_text(text)
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": str(site)}}

    run = site / "bin/beamloop", "run", "street", "--slots", "50"
    output(*run, "--out", "default", **options)
    assert json.loads((project / "default/summary.json").read_text())["shortfall"] < 0.5
    assert (project / "default/report.html").is_file()
    output(*run, "--agent", "agents:Mine", "--out", "mine", "--no-report", **options)
    printed = output(sys.executable, "script.py", **options)
    assert printed == f"{site}/beamloop/__init__.py mine True {{7}}\n"
    assert "1 passed" in output(sys.executable, "-m", "pytest", **options)
