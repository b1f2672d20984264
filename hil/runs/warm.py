"""Loads torch and the kernels while the nodes start. Real-time slots cannot wait for them."""

from pathlib import Path

import numpy as np

from ...agents import NO_BEAM, Measurement
from ...agents.protocol import position_fix
from ...agents.registry import BUILT_IN
from ..config import Config
from ..loop.receivers import least_steps
from ..loop.records import take_measured
from ..phy.codebook import Codebook
from ..phy.estimator import build_estimator
from ..phy.scores import rates
from .policies import ready_agent
from .roster import agent_name, agent_setup

WARM_ROUNDS = 16


def warm_up(config: Config, policy: Path | None, codebook: Codebook) -> None:
    """Show an agent that will not be used a few rounds of noise."""
    # In lockstep this only saves time, which is no reason to make a user's agent twice.
    saves_time = config.run.transport == "zmq" and agent_name(config) in BUILT_IN
    if not (config.realtime or saves_time):
        return
    setup = agent_setup(config, codebook, config.timing.probe_s)
    spare_agent = ready_agent(config, setup, codebook.digest(), policy)
    estimator, generator = build_estimator(config), np.random.default_rng(0)
    nodes = len(config.nodes)
    probes, slot, number = spare_agent.start(), 0, 0
    for _ in range(WARM_ROUNDS):
        beams = np.ascontiguousarray(probes, np.int16)
        samples = generator.integers(-9, 9, (*beams.shape, config.capture_samples, 2), np.int16)
        peaks = (beams != NO_BEAM).astype(np.uint16)
        snr, channel, clipped, sync = estimator.estimate(
            samples, beams, peaks, np.zeros(nodes, np.int16)
        )
        take_measured(beams, channel, beams[:0], channel[:0])
        least_steps(peaks, sync, config.full_scale, np.zeros(nodes, np.int16))
        rates(channel[:0], config.link.rate)
        answered = np.ones(nodes, np.bool_)
        measurement = Measurement(slot, number, slot == 0, answered, beams, snr, clipped, channel)
        measurement.side = position_fix((0, 0), 0) if setup.has_position else {}
        decision = spare_agent.decide(measurement)
        probes = decision.probes
        slot, number = (slot, number + 1) if decision.serve is None else (slot + 1, 0)
