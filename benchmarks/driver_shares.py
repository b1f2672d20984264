"""Each driver's own CPU time in a round of 8 probes and of 80. The emulator runs apart.

python -m benchmarks.driver_shares
"""

import os
import time
from contextlib import closing
from multiprocessing import Pipe, Process
from pathlib import Path

import numpy as np

from beamloop import build_codebook, load_config
from beamloop.hil.devices.backends import open_driver
from beamloop.hil.devices.emulated import build_emulator, served_config
from benchmarks.loopback import isolate, use_uhd_of_make

PROBES = 8, 80
CAPTURES = 1600


def emulate(preset, pipe):
    config = load_config(preset, {"hardware.timeout_s": 30})
    with build_emulator(config) as emulator:
        pipe.send(served_config(config, emulator))
        pipe.recv()


def cpu_s(but):
    """Of this process and of its children, such as UHD's, `but` one."""
    lists = Path("/proc/self/task").glob("*/children")
    children = {int(child) for path in lists for child in path.read_text().split()} - {but}
    threads = (path for child in children for path in Path(f"/proc/{child}/task").iterdir())
    others_ns = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)
    return time.process_time() + others_ns / 1e9


def round_costs_ms(config, emulator_id):
    codebook, draw, costs_ms = build_codebook(config), np.random.default_rng(0), []
    with closing(open_driver(config, 0, codebook)) as radio:
        for probes in PROBES:
            rounds = draw.integers(0, codebook.served_beams, (CAPTURES // probes, probes), np.int16)
            samples = np.empty((probes, config.capture_samples, 2), np.int16)
            peaks, gain_db = np.empty(probes, np.uint16), config.receiver.gain_db
            radio.capture(0, 0, rounds[0], gain_db, samples, peaks)
            began_s = cpu_s(emulator_id)
            for slot, beams in enumerate(rounds):
                radio.capture(slot, 0, beams, gain_db, samples, peaks)
            costs_ms.append(1e3 * (cpu_s(emulator_id) - began_s) / len(rounds))
    return costs_ms


def main():
    isolate()
    print(f"| Preset | {PROBES[0]} probes | {PROBES[1]} probes |\n|---|---|---|")
    for preset in ("phaser", "stingray", "sivers", "sivers-28", *["usrp"] * use_uhd_of_make()):
        ours, theirs = Pipe()
        emulator = Process(target=emulate, args=(preset, theirs), daemon=True)
        emulator.start()
        theirs.close()
        costs_ms = round_costs_ms(ours.recv(), emulator.pid)
        ours.send(None)
        emulator.join()
        print(f"| `{preset}` | {' | '.join(f'{ms:.1f} ms' for ms in costs_ms)} |", flush=True)


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    main()
