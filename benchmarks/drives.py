"""Drives at the level of beam powers, which play far faster than samples: for tuning and training.

A drive holds the simulator's SNR of every beam in every slot. Its readings add the estimator's
noise, and its rates take the channel for flat. Reported scores come from `beamloop compare`.
"""

from dataclasses import dataclass, replace

import numpy as np

from beamloop import Measurement, Reward, Setup, load_config
from beamloop.hil.devices.backends import node_codebook
from beamloop.hil.phy.codebook import build_codebook
from beamloop.hil.phy.estimator import detection_snr
from beamloop.hil.phy.ofdm import DETECTION_SIGMAS
from beamloop.hil.phy.pilot import build_pilot
from beamloop.hil.runs.roster import agent_setup
from beamloop.hil.world.world import World
from beamloop.sim.beam_matrix import BeamMatrix
from beamloop.sim.truth import Truth

BLOCK_SLOTS, TESTBED_PASS_SLOTS = 250, 130


@dataclass
class Drive:
    setup: Setup
    snr: np.ndarray
    """[slots, nodes, all beams]"""
    new_pass: np.ndarray
    position_m: np.ndarray
    noise: float
    """The deviation of a reading that holds no pilot."""

    def changed(self, gain_db=0.0, **setup):
        snr = self.snr * np.float32(10 ** (gain_db / 10)) if gain_db else self.snr
        return replace(self, snr=snr, setup=replace(self.setup, **setup))

    def readings(self, generator):
        """[slots, nodes, all beams + 1]: the last column is what `NO_BEAM` reads."""
        errors = generator.standard_normal(self.snr.shape, np.float32)
        # Two periods of 64 subcarriers: the pilot beats with the noise, beside the noise's own.
        errors *= self.noise * np.sqrt(1 + 4 * self.snr)
        return np.pad(np.maximum(self.snr + errors, self.noise), ((0, 0), (0, 0), (0, 1)))


def drive_of(config, slots, score_slot=None):
    world, codebook = World(config, score_slot), build_codebook(config)
    numbers, subcarriers, snr = np.arange(slots), build_pilot(config).subcarriers, []
    for node in range(len(config.nodes)):
        radio, own = world.radio(node), node_codebook(config, node, codebook.of_node(node))
        beams = own.patterns or BeamMatrix(radio.antenna, own.phase_codes, own.gain_codes)
        truth = Truth(radio, beams, subcarriers, world.snr_scale)
        blocks = np.split(numbers, range(BLOCK_SLOTS, slots, BLOCK_SLOTS))
        snr.append(np.concatenate([truth.during(block).snr() for block in blocks]))
    return Drive(
        agent_setup(config, codebook, config.timing.probe_s, score_slot or 0),
        np.stack(snr, axis=1),
        np.array([world.drive.begins_pass(slot) for slot in range(slots)]),
        world.drive.positions_m(numbers),
        detection_snr(config.pilot) / DETECTION_SIGMAS,
    )


def random_config(seed, testbed=False):
    """A street, square or room of its own size, with its own arrays, beams, traffic and power.

    A `testbed` has one station with a row of overlapping beams, which the mobile passes soon.
    """
    random = np.random.default_rng([seed, 17])

    def pick(*options):
        return options[random.integers(len(options))]

    half_m, width_m = random.uniform(15, 70), random.uniform(14, 40)
    shape = pick((32, 8), (32, 8), (32, 8), (16, 16), (16, 8), (32, 4), (16, 4), (16, 1), (8, 1))
    if testbed:
        half_m, shape = width_m * random.uniform(0.4, 0.9), pick((16, 1), (16, 1), (12, 1))
    codebook = {"kind": "dft", "oversampling": [pick(1, 2) if shape[1] == 1 else 1, 1]}
    if testbed or (shape[1] == 1 and pick(True, True, False)):
        beams = int(random.integers(2 + testbed, 6 if testbed else 5) * shape[0])
        codebook = {"kind": "indices", "beams": beams, "span_deg": [-55, 55]}
    count, height_m = pick(1, 2, 3, 4, 4, 4, 4), random.uniform(3, 10) if shape[1] > 1 else 2.0
    count = 1 if testbed else count
    nodes = [
        {
            "name": f"bs{node}",
            "position_m": [
                half_m * (2 * (node + random.uniform(0.2, 0.8)) / count - 1),
                (-1) ** node * (width_m / 2 - random.uniform(0.3, 3)),
                height_m,
            ],
            "facing_deg": -90 * (-1) ** node + random.uniform(-15, 15),
        }
        for node in range(count)
    ]
    lanes = np.linspace(-1, 1, pick(2, 4, 8, 14)) * random.uniform(0.03, 0.16) * width_m
    scene = {
        "extent_m": [-half_m, half_m],
        "width_m": width_m,
        "routes": [[[-half_m, y], [half_m, y]] for y in lanes],
        "score_routes": [[[-half_m, y], [half_m, y]] for y in (lanes[1:] + lanes[:-1]) / 2],
        "parked_blockers": int(half_m * pick(0, 0.1, 0.2, 0.3)),
        "moving_blockers": pick(0, 0, 0, 2, 5),
        "parking_lane_m": random.uniform(0.26, 0.32) * width_m,
        "bus_lane_m": 0.16 * width_m + 1.4,
        "blocker_loss_db": pick(12, 20, 30, 60),
        "layout_seed": 1000 + seed,
    }
    if pick(True, False):  # buildings with gaps, and screens, whose reflections come and go
        walls = []
        for side in (-1, 1):
            for left, right in np.sort(random.uniform(-1.3, 1.3, 8)).reshape(4, 2) * half_m:
                y = side * (width_m / 2 + random.uniform(0, 4))
                walls.append({"points_m": [[left, y], [right + 1, y]], "thickness_m": 0.5})
        for _ in range(pick(2, 6, 10)):
            x, y = (
                random.uniform(-half_m, half_m),
                pick(-1, 1) * random.uniform(0.18, 0.3) * width_m,
            )
            ends = [[x, y], [x + random.uniform(4, 14), y]]
            walls.append({"points_m": ends, "material": "metal", "height_m": random.uniform(3, 6)})
        scene = {key: scene[key] for key in ("routes", "score_routes")} | {"walls": walls}
    speed_kmh = 80.0
    step_m = pick(0.1, 0.2, 0.3, 0.3, 0.3, 0.5, 1.0) * (1 if shape[1] > 1 else pick(1, 2))
    step_m = 2 * half_m / TESTBED_PASS_SLOTS if testbed else step_m
    return load_config(
        "street",
        {
            "run.seed": 1000 + seed,
            "nodes": nodes,
            "array.shape": list(shape),
            "array.element": pick("patch", "isotropic"),
            "link.transmit_power_dbm": 30,
            "timing.slot_s": step_m / (speed_kmh / 3.6),
            "timing.probe_s": 0,
            "timing.round_s": 0,
            **{f"codebook.{key}": value for key, value in codebook.items()},
            **{f"scene.{key}": value for key, value in scene.items()},
        },
    )


def play(agent, drive, seed=0, on_slot=None, position_error_m=None):
    """The scores of the slots after `learn_slots`, charged as the controller charges them.

    `on_slot(slot, decision)` stands in for the agent's learning.
    """
    setup, generator = agent.setup, np.random.default_rng(seed)
    readings = drive.readings(generator)
    slots, nodes = len(readings), np.arange(setup.nodes)[:, None]
    answered, none = np.ones(setup.nodes, bool), np.zeros((setup.nodes, 0, 0), np.complex64)
    chosen, counts = np.zeros((slots, setup.nodes), np.int16), np.zeros((2, slots))
    probes, learns = agent.start(), agent.learns and not setup.frozen
    for slot, (read, new_pass) in enumerate(zip(readings, drive.new_pass.tolist(), strict=False)):
        probed = [[] for _ in nodes]
        for number in range(1000):
            snr = read[nodes, probes]
            measurement = Measurement(
                slot, number, new_pass and not number, answered, probes, snr, snr < 0, none
            )
            if position_error_m is not None:
                error_m = generator.normal(0, position_error_m, 2)
                measurement.side = {"position_m": drive.position_m[slot] + error_m}
            for own, beams in zip(probed, probes.tolist(), strict=True):
                own += beams
            decision = agent.decide(measurement)
            probes = decision.probes
            if decision.serve is not None:
                break
        chosen[slot] = decision.serve
        due = chosen[max(slot - setup.delay_slots, 0)].tolist()
        captures = (len(o) - o.count(-1) + (b not in o) for o, b in zip(probed, due, strict=True))
        counts[:, slot] = max(captures), number + 1
        if on_slot:
            on_slot(slot, decision)
        elif learns:
            rates = np.log2(1 + read[nodes[:, 0], decision.serve])
            agent.learn(Reward(slot, decision.serve, rates, 0.0, 0.0, decision.memo))
    return _scores(setup, drive.snr[:slots, :, : setup.beams], chosen, *counts)


def _scores(setup, snr, chosen, probes, rounds):
    def through(age):
        beams = chosen[np.maximum(np.arange(len(snr)) - age, 0)]
        return np.take_along_axis(snr, beams[..., None].astype(int), 2)[..., 0]

    best, new, old = snr.max(axis=2), through(setup.delay_slots), through(setup.delay_slots + 1)
    genie, rate, old_rate = (np.log2(1 + own.sum(axis=1)) for own in (best, new, old))
    left = np.maximum(1 - probes * setup.probe_cost, 0)
    waiting = np.minimum(rounds * setup.round_cost, left)
    effective, scored = (left - waiting) * rate + waiting * old_rate, slice(setup.learn_slots, None)
    counted = best >= best.max(axis=1, keepdims=True) / 10
    return {
        "shortfall": 1 - effective[scored].sum() / genie[scored].sum(),
        "beam_loss": 1 - rate[scored].sum() / genie[scored].sum(),
        "top1": (new >= best)[scored][counted[scored]].mean(),
        "probes": probes[scored].mean(),
        "rounds": rounds[scored].mean(),
    }
