"""What recording and syncing add to runs of `street`: with and without each, in turns."""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np

from beamloop import Config, load_config, run

CASES = (
    # agent, transport, real time, slots
    ("tracker", "direct", False, 20_000),
    ("tracker", "zmq", False, 10_000),
    ("dqn", "zmq", False, 3000),
    ("sweep", "zmq", False, 500),
    ("tracker", "zmq", True, 300),
)
WAYS = (False, True), (True, False), (True, True)
"""Whether a run is recorded, and whether `os.fsync` works."""


def costs(config: Config, disk: Path, records: bool, syncs: bool) -> tuple[float, float, float]:
    """The run's seconds, and the median and p99 of its `loop_us`."""
    syncing = nullcontext() if syncs else mock.patch("os.fsync")
    with tempfile.TemporaryDirectory(dir=disk) as folder, syncing:
        start_s = time.perf_counter()
        loop_us = run(config, Path(folder) if records else None)["loop_us"]
        return time.perf_counter() - start_s, loop_us["p50"], loop_us["p99"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--agent", help="only its runs")
    parser.add_argument("--disk", type=Path, default=Path(), help="a folder on the disk to try")
    given = parser.parse_args()
    print("| Run | Added by | To its time | To the median `loop_us` | To the p99 |")
    print("|---|---|---|---|---|")
    for agent, transport, realtime, slots in CASES:
        if given.agent not in (None, agent):
            continue
        options = {"agent": agent, "transport": transport, "realtime": realtime, "slots": slots}
        config = load_config("street", {f"run.{key}": value for key, value in options.items()})
        run(load_config(config, {"run.slots": 50}))
        turns = [[costs(config, given.disk, *way) for way in WAYS] for _ in range(given.repeats)]
        unrecorded, unsynced, recorded = np.median(turns, axis=0)
        name = f"`{agent}`, `{transport}`, {'real time' if realtime else 'lockstep'}"
        for cause, without in (("Recording", unrecorded), ("Syncing", unsynced)):
            added = " | ".join(f"{share:+.1%}" for share in recorded / without - 1)
            print(f"| {name} | {cause} | {added} |", flush=True)


if __name__ == "__main__":
    main()
