"""Release 0.1.0 from git history, as the reference of the rows that compare with it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.rows import ROOT, Timer

COMMIT = "49c5613"
NAME = "Release 0.1.0"
ANSWERING = "\nimport sys\nfor _ in sys.stdin:\n    print(timed(), flush=True)\n"


@cache
def folder() -> Path:
    """A scratch copy of its source. It outlasts this process, so its kernels compile only once."""
    kept = ROOT / "build" / COMMIT
    if not kept.is_dir():
        kept.parent.mkdir(exist_ok=True)
        new = Path(tempfile.mkdtemp(dir=kept.parent))
        archive = ["git", "-C", ROOT, "archive", COMMIT, "hil", "sim", "agents", "configs"]
        subprocess.run(["tar", "-xC", new], input=subprocess.check_output(archive), check=True)
        (new / "configs").rename(new / "beamloop_presets")
        new.rename(kept)
    return kept


def environment() -> dict[str, str]:
    """In it, `python -m hil` is the release's command and `hil`, `sim` and `agents` are its.

    Start the process outside the clone, whose folders have the same names.
    """
    return os.environ | {"PYTHONPATH": str(folder())}


@contextmanager
def timer(source: str, released: bool) -> Iterator[Timer]:
    """Calls `timed()` of the Python `source`, in one process of the release or of this clone."""
    with (
        tempfile.TemporaryDirectory() as outside,
        subprocess.Popen(
            [sys.executable, "-c", source + ANSWERING],
            cwd=outside,
            env=environment() if released else None,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def ask() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield ask
