"""A short run's whole time, and the largest array and codebook, beside the release."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import released
from benchmarks.rows import Row, faster, interleaved
from benchmarks.study_slot import OURS, THEIRS

SHORT_RUN = "run street --slots 50"
LARGE_RUN = """
import json, resource, sys, time
from {config} import load_config
from {session} import run

settings = {{"array.shape": [64, 64], "codebook.oversampling": [2, 1], "run.agent": "tracker"}}
settings |= {{"run.transport": "direct", "run.slots": int(sys.argv[1]), **{own}}}
marks = []
mark = lambda rows: marks.append((time.perf_counter(), int(rows["slot"][-1])))
summary = run(load_config("street", settings), progress=mark)
slot_us = (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1]) * 1e6
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
print(json.dumps([peak_mb, slot_us, summary["effective_rate"], summary["genie_rate"]]))
"""
LARGE_SLOTS = 300


def python(words: list[str], of_release: bool, folder: Path, **variables: str) -> bytes:
    """As a user's Python, which keeps its bytecode."""
    environment = (released.environment() if of_release else os.environ) | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        [sys.executable, *words], cwd=folder, env=environment, capture_output=True
    )
    if done.returncode:
        raise ChildProcessError(done.stderr.decode())
    return done.stdout


def short_run_us(of_release: bool, cold: bool, folder: Path) -> float:
    cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)} if cold else {}
    began_s = time.perf_counter()
    words = ["-m", "hil" if of_release else "beamloop", *SHORT_RUN.split()]
    try:
        assert b"Report: " in python(words, of_release, folder, **cache)
    except ChildProcessError as error:
        # The release can lose its first command after a long wait for the compiler.
        if not (of_release and cold and "slot 0: " in str(error)):
            raise
        return short_run_us(of_release, cold, folder)
    return (time.perf_counter() - began_s) * 1e6


def start_rows(options: Namespace) -> Iterator[Row]:
    for kernels, cold, repeats, least in (("warm", False, 5, 1.5), ("cold", True, 3, 2)):
        timers = [partial(short_run_us, side, cold, options.folder) for side in (False, True)]
        if not cold:
            interleaved(*timers, repeats=1)  # fills every cache
        ours_us, their_us = interleaved(*timers, repeats=repeats)
        work = f"`beamloop {SHORT_RUN}` with its report, {kernels} kernel cache"
        yield faster(work, ours_us, released.NAME, their_us, least)


def large_run(of_release: bool, slots: int, folder: Path) -> list[float]:
    # The release charges no round trip, and both sides are to make the same decisions.
    own = {} if of_release else {"timing.round_s": 0}
    source = LARGE_RUN.format(**(THEIRS if of_release else OURS), own=own)
    return json.loads(python(["-c", source, str(slots)], of_release, folder))


def large_rows(options: Namespace) -> Iterator[Row]:
    turns = [
        [large_run(side, slots, options.folder) for side in (False, True)]
        for slots in (20, *[LARGE_SLOTS] * 3)
    ]
    (ours_mb, ours_us, *ours), (their_mb, their_us, *theirs) = np.median(turns[1:], axis=0)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    work, shown = "4,096 elements with 8,192 beams", "{:,.0f} MB".format
    yield faster(f"{work}: peak memory", ours_mb, released.NAME, their_mb, 3, shown, "less")
    yield faster(f"{work}: a slot", ours_us, released.NAME, their_us, 3)
