"""Loads the compiled kernels before a real-time run, whose first slots cannot wait for them."""

import numpy as np

from agents import NO_BEAM, Agent, Measurement
from hil.config import Config
from hil.phy.estimator import build_estimator

WARM_ROUNDS = 16


def warm_up(config: Config, spare_agent: Agent) -> None:
    """Show an agent that will not be used a few rounds of noise."""
    estimator, generator = build_estimator(config), np.random.default_rng(0)
    nodes = len(config.nodes)
    probes, slot, number = spare_agent.start(), 0, 0
    for _ in range(WARM_ROUNDS):
        beams = np.ascontiguousarray(probes, np.int16)
        samples = generator.integers(-9, 9, (*beams.shape, config.capture_samples, 2), np.int16)
        peaks = (beams != NO_BEAM).astype(np.uint16)
        # Read-only like the controller's, which is another type to Numba.
        samples.flags.writeable = peaks.flags.writeable = False
        snr, channel, clipped, _ = estimator.estimate(
            samples, beams, peaks, np.zeros(nodes, np.int16)
        )
        answered = np.ones(nodes, np.bool_)
        measurement = Measurement(slot, number, slot == 0, answered, beams, snr, clipped, channel)
        decision = spare_agent.decide(measurement)
        probes = decision.probes
        slot, number = (slot, number + 1) if decision.serve is None else (slot + 1, 0)
