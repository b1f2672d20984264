"""Loads torch and the kernels while the nodes start. Real-time slots cannot wait for them."""

import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ...agents import NO_BEAM, Measurement
from ...agents.protocol import position_fix
from ...agents.registry import BUILT_IN
from ...compiling import on_first_compile
from ...sim.truth import Channels
from ..config import Config, dump_config
from ..launch.children import Children
from ..loop.receivers import least_steps
from ..loop.records import take_measured
from ..phy.codebook import Codebook
from ..phy.estimator import build_estimator
from ..phy.scores import rates
from .policies import ready_agent
from .roster import agent_name, agent_setup

WARM_ROUNDS = 16


def warm_up(config: Config, policy: Path | None, codebook: Codebook) -> None:
    """Numba compiles on one core. So if the agent needs it, another process takes the rest."""
    # In lockstep this only saves time, which is no reason to make a user's agent twice.
    saves_time = config.run.transport == "zmq" and agent_name(config) in BUILT_IN
    if not (config.realtime or saves_time):
        return
    with ExitStack() as stack:
        started: list[subprocess.Popen[bytes]] = []

        def share_the_work() -> None:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "warm.toml"
            path.write_text(dump_config(config), encoding="utf-8")
            children = stack.enter_context(Children())
            started.append(children.start(["warm", str(path)], stderr=subprocess.DEVNULL))

        with on_first_compile(share_the_work):
            _warm_agent(config, policy, codebook)
        for process in started:
            process.wait()
    warm_controller(config)


def warm_controller(config: Config) -> None:
    """Estimate and score a round of noise."""
    beams = np.zeros((len(config.nodes), 1), np.int16)
    shape = *beams.shape, config.capture_samples, 2
    samples = np.random.default_rng(0).integers(-9, 9, shape, np.int16)
    peaks, gains_db = np.ones(beams.shape, np.uint16), np.zeros(len(beams), np.int16)
    _, channel, _, sync = build_estimator(config).estimate(samples, beams, peaks, gains_db)
    take_measured(beams, channel, beams[:0], channel[:0])
    least_steps(peaks, sync, config.full_scale, gains_db)
    rates(channel[:0], config.link.rate)
    if config.backend.has_truth:
        Channels(np.zeros((1, 1, 5)), np.zeros(1), np.zeros((1, 1, 1, 1), np.complex64))


def _warm_agent(config: Config, policy: Path | None, codebook: Codebook) -> None:
    """Show an agent that will not be used a few rounds of faint signals."""
    setup = agent_setup(config, codebook, config.timing.probe_s)
    spare_agent = ready_agent(config, setup, codebook.digest(), policy)
    subcarriers, generator = build_estimator(config).subcarriers, np.random.default_rng(0)
    probes, slot, number = spare_agent.start(), 0, 0
    for _ in range(WARM_ROUNDS):
        beams = np.ascontiguousarray(probes, np.int16)
        snr = generator.uniform(0.1, 1, beams.shape).astype(np.float32) * (beams != NO_BEAM)
        channel = np.sqrt(snr)[..., None] * np.ones(subcarriers, np.complex64)
        answered, clipped = np.ones(setup.nodes, np.bool_), np.zeros(beams.shape, np.bool_)
        measurement = Measurement(slot, number, slot == 0, answered, beams, snr, clipped, channel)
        measurement.side = position_fix((0, 0), 0) if setup.has_position else {}
        decision = spare_agent.decide(measurement)
        probes = decision.probes
        slot, number = (slot, number + 1) if decision.serve is None else (slot + 1, 0)
