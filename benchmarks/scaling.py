"""CPU time and peak memory at a usual size and at ten times it, by command and from Python.

python -m benchmarks.scaling [WORD...] measures the rows that have any of the words, or all.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

import beamloop
from benchmarks import scaling_inputs as inputs

HEADER = "| Work | Usual size | Command | At ten times | Python | At ten times |"
RUN = "run c.toml --out out", lambda: beamloop.run(beamloop.load_config("c.toml"), Path("out"))
SCORE = "run c.toml --out out --no-report", lambda: beamloop.run(beamloop.load_config("c.toml"))


def importing(words):
    return f"import {words} --out out", None


def exporting(suffix, table=None):
    name, tables = f"out.{suffix}", [table] if table else []
    words = f"export run --out {name}" + f" --table {table}" * bool(table)
    return words, lambda: beamloop.export("run", name, tables)


def training():
    beamloop.train("run", "dqn", Path("out"), {"offline.epochs": 1})


# What writes the input, its usual size and unit; then each job's command and call.
CASES = [
    (inputs.weights_array, 256, "beams", {"Run with weights, npy": RUN}),
    (inputs.weights_table, 256, "beams", {"Run with weights, CSV": RUN}),
    (inputs.patterns_array, 64, "beams", {"Run with patterns, npz": RUN}),
    (inputs.patterns_table, 64, "beams", {"Run with patterns, CSV": RUN}),
    (inputs.walls, 25, "walls", {"Run in a floor plan": RUN}),
    (inputs.blockers, 100, "people", {"Run among blockers": RUN}),
    (inputs.tracks_table, 1000, "tracks", {"Run on tracks, CSV": RUN}),
    (inputs.tracks_sumo, 1000, "tracks", {"Run on tracks, SUMO": RUN}),
    *(
        (partial(write, agent), size, unit, {f"`{agent}`": SCORE})
        for agent in ("gp-tracker", "path-fit")
        for write, size, unit in (
            (inputs.agent_slots, 1000, "slots"),
            (inputs.agent_beams, 100, "beams"),
            (inputs.agent_nodes, 4, "nodes"),
        )
    ),
    (
        inputs.sweeps_npy,
        10_000,
        "sweeps",
        {"Import npy": importing("power.npy --passes pass.npy --position position.npy")},
    ),
    (inputs.sweeps_npz, 10_000, "sweeps", {"Import npz": importing("s.npz")}),
    (inputs.sweeps_matlab, 10_000, "sweeps", {"Import MATLAB": importing("s.mat")}),
    (inputs.sweeps_wide, 10_000, "sweeps", {"Import a wide table": importing("s.csv")}),
    (inputs.sweeps_long, 2000, "sweeps", {"Import a long table": importing("s.csv")}),
    (inputs.sweeps_deepsense, 2000, "sweeps", {"Import DeepSense": importing("s.csv")}),
    (
        inputs.recorded,
        10_000,
        "slots",
        {
            "Export links, CSV": exporting("csv", "links"),
            "Export captures, Parquet": exporting("parquet", "captures"),
            "Export all, MATLAB": exporting("mat"),
            "Export SigMF": exporting("sigmf"),
            "`report`": ("report run --out out", lambda: beamloop.write_report("run", "out")),
        },
    ),
    (
        inputs.swept,
        2000,
        "sweeps",
        {
            "Record": (f"{RUN[0]} --no-report", RUN[1]),
            "`verify`": ("verify run", None),
            "`replay`": ("replay run", None),
            "`eval`": ("eval run --agent tracker", lambda: beamloop.evaluate("run", "tracker")),
            "`train`": ("train run --agent dqn --out out --set offline.epochs=1", training),
        },
    ),
]


def command_cost(folder, words):
    """Its CPU time with that of its children, and its peak resident memory."""
    command = [sys.executable, "-m", "beamloop", *words.split()]
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(command, cwd=folder, stdout=said, stderr=said)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            said.seek(0)
            raise SystemExit(f"beamloop {words} failed: {said.read().decode()}")
    remove_output(folder)
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def call_costs(folders, case, work):
    """In one process, whose first call loads the modules and the kernels."""
    costs = []
    for folder in folders:
        with chdir(folder):
            began_s = time.process_time()
            CASES[case][3][work][1]()
            costs.append(f"{time.process_time() - began_s:.2f} s")
        remove_output(folder)
    return costs[1:]


def write_input(folder, case, size):
    folder.mkdir()
    with chdir(folder):
        CASES[case][0](size)


def remove_output(folder):
    for path in folder.glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def apart(function, *arguments):
    """In a new process, since a command's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    wanted = parser.parse_args().words
    print(HEADER, "|---" * 6 + "|", sep="\n")
    for case, (_, size, unit, jobs) in enumerate(CASES):
        if not (works := [work for work in jobs if any(word in work for word in wanted)]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            sizes = max(size // 5, 2), size, 10 * size
            folders = [Path(scratch, str(own)) for own in sizes]
            for folder, own in zip(folders, sizes, strict=True):
                apart(write_input, folder, case, own)
            for work in works:
                words, call = jobs[work]
                calls = apart(call_costs, folders, case, work) if call else ["", ""]
                commands = [command_cost(folder, words) for folder in folders[1:]]
                cells = work, f"{size:,} {unit}", *commands, *calls
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    main()
