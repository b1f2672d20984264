"""Trains the Q-network that `map-dqn` ships with, on random scenes that are none of those scored.

    python -m benchmarks.pretrain_map_dqn --out agents/map_dqn/pretrained.npy

Each generation plays episodes with the last one's network, from an empty map, and then fits the
network to them and to earlier ones. Here every action's outcome is known, as after a sweep.
"""

import argparse
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from beamloop.agents.fitting import Fitter
from beamloop.agents.map_dqn import MapDqn, MapDqnSettings
from beamloop.agents.map_dqn.choice import NETWORK
from beamloop.agents.map_dqn.learner import poisson_loss
from beamloop.agents.map_dqn.track import FLOOR_DB, SEEN
from benchmarks.drives import drive_of, play, random_config

SCENES, SLOTS = 96, 3000
TESTBEDS, TESTBED_SLOTS, TESTBED_SHARE = 48, 8000, 0.3
KEPT_GENERATIONS, KEPT_ROWS = 5, 15_000
"""How many generations are fitted, and the most experiences that an episode adds."""
SERVES_KEPT, USUAL_SHORTFALL, BUDGET_WEIGHT = 0.1, 0.01, 1.0
BATCH, LEARNING_RATES = 2048, (3e-3, 1e-3, 3e-4, 5e-5)


@cache
def scene(seed):
    testbed = seed >= SCENES
    slots = TESTBED_SLOTS if testbed else SLOTS
    return drive_of(random_config(seed, testbed), slots, slots // 2)


def at_any_pace(drive, random, mean_pace):
    """Each pass at a speed of its own, with a few stretches left out."""
    passes, slots = drive.new_pass.cumsum(), len(drive.snr)
    paces = mean_pace * np.exp(random.normal(0, 0.25, passes[-1] + 1))
    kept = [0.0]
    while (slot := kept[-1] + paces[passes[int(kept[-1])]]) < slots - 20:
        kept.append(slot + random.uniform(3, 15) * (random.random() < 0.006))
    kept = np.array(kept[:SLOTS], int)
    return replace(drive, snr=drive.snr[kept], new_pass=np.diff(passes[kept], prepend=0) > 0)


def with_shadows(drive, random):
    """A second strong path, as from the mobile's mirror image, and stretches that hide either."""
    passes = np.split(np.arange(len(drive.snr)), np.flatnonzero(drive.new_pass)[1:])
    mirrored = np.concatenate([own[::-1] for own in passes])
    along = drive.position_m[:, 0] / np.abs(drive.position_m[:, 0]).max()
    # In some episodes the blockers move half way through, which leaves the map wrong.
    moved = (np.arange(len(along)) > len(along) // 2) * (random.random() < 0.4)
    along, snr = np.where(moved, -along, along), np.zeros_like(drive.snr)
    for node in range(drive.setup.nodes):
        for slots, gain_db in (slice(None), 0), (mirrored, -random.uniform(1, 15)):
            edges = np.sort(random.uniform(-1, 1, 2 * random.integers(4)))
            gains_db = gain_db - np.searchsorted(edges, along) % 2 * random.uniform(8, 30)
            snr[:, node] += drive.snr[slots, node] * 10 ** (gains_db[:, None] / 10)
    return replace(drive, snr=snr)


def as_measured(drive, random):
    """Like one station's sweeps from a testbed: a high floor, uneven beams, and fading."""
    snr = drive.snr[:, :, : drive.setup.beams] + 1e-6
    snr = (snr / snr.max(axis=2, keepdims=True) ** random.uniform(0.3, 1)) ** random.uniform(0.6, 1)
    slots, passes = len(snr), drive.new_pass.cumsum()
    gain_db = (
        random.uniform(3, 14) + random.normal(0, random.uniform(0.5, 2), passes[-1] + 1)[passes]
    )
    gain_db += lfilter([1], [1, -0.7], random.normal(0, random.uniform(0.3, 1.5), slots))
    for start in random.integers(slots, size=random.integers(slots // 40 + 1)):
        gain_db[start : start + int(np.exp(random.uniform(0, 4)))] -= random.uniform(4, 16)
    snr = snr / np.median(snr.max(axis=2)) * 10 ** (gain_db[:, None, None] / 10)
    ripple_db = random.normal(0, random.uniform(0, 0.3), snr.shape[2])
    ripple_db = ripple_db + random.normal(0, random.uniform(0.02, 0.12), snr.shape)
    snr = (1 + snr) * 10 ** (ripple_db / 10)
    return replace(drive, snr=snr.astype(np.float32), noise=1e-5)


def episode(random):
    """A scene with its own power, pace, prices, delay and amount of free learning."""

    def pick(*options):
        return options[random.integers(len(options))]

    if random.random() < TESTBED_SHARE:
        drive = scene(SCENES + int(random.integers(TESTBEDS)))
        drive = as_measured(at_any_pace(drive, random, pick(1.2, 1.5, 2, 3, 6, 10)), random)
        budget = drive.setup.beams / pick(6, 8, 12, 16) + 1
        return drive.changed(
            probe_budget=budget, learn_slots=pick(0, *[len(drive.snr) * 2 // 3] * 7)
        )
    drive = scene(int(random.integers(SCENES)))
    if random.random() < 0.3:
        drive = with_shadows(drive, random)
    if random.random() < 0.3:
        drive = at_any_pace(drive, random, pick(1.2, 2, 2, 3))
    beams, half = drive.setup.beams, len(drive.snr) // 2
    setup = {
        "learn_slots": pick(0, 0, half),
        "probe_cost": pick(7e-4, 7e-4, 7e-4, 7e-4, 3e-3, 3e-3, 0.015)
        * np.exp(random.normal(0, 0.3)),
        "round_cost": pick(0, 0, 0, 0.01, 0.07, 0.15),
        "delay_slots": pick(*[0] * 12, 1, 2, 4, 4, 8),
    }
    setup["probe_cost"] *= pick(1, 4) if beams < 64 else 1
    if random.random() < 0.2:
        setup["wide_levels"] = ()
    if random.random() < 0.04:
        setup |= {"probe_cost": 0, "round_cost": 0, "probe_budget": pick(2, 4, 8, 16)}
    elif random.random() < 0.12:
        fourths = np.arange(beams // 4) * 4
        spaced = fourths + fourths // drive.setup.grid_shape[0] % 2 * 2
        setup |= {"probe_set": tuple(spaced.tolist()), "learn_slots": pick(0, half, half, half)}
    return drive.changed(pick(*[0] * 7, -10, -25, -35, -45) + random.normal(0, 2), **setup)


def experiences(drive, weights, random):
    """An episode's rows and scores. Without `weights`, the fixed rule acts."""
    sweeps, trained = int(random.integers(200, 2000)), weights is not None
    settings = MapDqnSettings(
        pretrained=False, network=trained, learn_sweeps=sweeps, update_every=100
    )
    agent = MapDqn(drive.setup, settings)
    if trained:
        agent.start_from(weights)
    snr = drive.snr[:, :, : drive.setup.beams]
    truth_db = 10 * np.log10(np.maximum(snr, 10 ** (FLOOR_DB / 10)))

    def on_slot(slot, decision):
        state, track, *_ = decision.memo
        state["surveyed"], track[:, SEEN, : drive.setup.beams] = True, truth_db[slot]
        agent.learner.take(decision.memo)

    scores = play(agent, drive, int(random.integers(2**31)), on_slot)
    rows, setup = agent.learner.replay["rows"], drive.setup
    if not (setup.delay_slots or setup.probe_set):  # it then hardly serves what it has not read
        rows[random.random(len(rows)) > SERVES_KEPT, -2] = -1
    rows = rows[rows[:, -4:-1].max(axis=1) >= 0]
    # The same error is a larger part of a small shortfall.
    weight = np.clip((USUAL_SHORTFALL / max(scores["shortfall"], 1e-4)) ** 0.5, 0.4, 2)
    rows[:, -1] *= BUDGET_WEIGHT if setup.probe_budget else weight
    return rows[random.permutation(len(rows))[:KEPT_ROWS]].astype(np.float16), scores


def fitted(weights, rows, steps, random):
    for learning_rate in LEARNING_RATES:
        fitter = Fitter(NETWORK, weights, learning_rate)
        for _ in range(steps // len(LEARNING_RATES)):
            batch = rows.take(random.integers(len(rows), size=BATCH), 0).astype(np.float32)
            fitter.step(poisson_loss(fitter, batch))
        weights = fitter.weights()
    return weights


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--generations", type=int, default=7)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--steps", type=int, default=12000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, generations = np.random.default_rng(options.seed), []
    weights = np.load(options.start) if options.start else None
    for generation in range(options.generations):
        played = [experiences(episode(random), weights, random) for _ in range(options.episodes)]
        generations = [*generations[1 - KEPT_GENERATIONS :], [rows for rows, _ in played]]
        rows, played_s = (
            np.concatenate([rows for own in generations for rows in own]),
            time.process_time(),
        )
        if weights is None:
            weights = NETWORK.initial_weights(random)
            NETWORK.layers(weights)[-1][1][:] = -4
        weights = fitted(weights, rows, options.steps, random)
        np.save(options.out, weights)
        shortfall = np.median([scores["shortfall"] for _, scores in played])
        print(
            f"generation {generation}: median shortfall {shortfall:.2%}, {len(rows):,} experiences,"
            f" {played_s:.0f} and {time.process_time():.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
