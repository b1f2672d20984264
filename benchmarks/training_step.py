"""`dqn` steps with the paper's network, beside Stable-Baselines3 on the same shapes.

A step is one action, one stored transition and one update on a batch of 96. Both sides get the
same recorded `paper` observations and rewards, so that no simulation is timed.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

from beamloop.agents import Decision, Reward
from beamloop.agents.dqn_paper import PaperDqn, PaperDqnSettings
from beamloop.agents.features import Fingerprint
from beamloop.hil.config import load_config
from beamloop.hil.runs.testbed import open_testbed
from benchmarks.rows import Row, faster, interleaved

RECORDED_SLOTS = 2000


class Recorded(gymnasium.Env):
    def __init__(self, features: np.ndarray, rates: np.ndarray, actions: int) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, features.shape[1:])
        self.action_space = gymnasium.spaces.Discrete(actions)
        self._features, self._rates, self._slot = features, rates, 0

    def reset(self, *, seed=None, options=None):
        return self._features[self._slot], {}

    def step(self, action):
        self._slot = (self._slot + 1) % len(self._rates)
        return self._features[self._slot], self._rates[self._slot], False, False, {}


def steppers(steps: int) -> tuple[Callable[[], float], Callable[[], float]]:
    """Ours and the peer's: each takes `steps` more steps, and returns the microseconds per step."""
    torch.set_num_threads(1)
    records, generator = [], np.random.default_rng(0)
    with open_testbed(load_config("paper", {"run.transport": "direct"})) as testbed:
        setup, controller = testbed.setup(), testbed.controller(records.append)
        fingerprint = Fingerprint(setup)
        seen = [controller.start(fingerprint.probes)]
        for beams in generator.integers(setup.beams, size=(RECORDED_SLOTS, setup.nodes)):
            seen.append(controller.step(Decision(fingerprint.probes, beams)))
    rates = np.array([record.reward.rate for record in records])
    settings = PaperDqnSettings()
    agent, slot = PaperDqn(setup, settings), 0
    peer = DQN(
        "MlpPolicy",
        Recorded(np.concatenate([fingerprint(m) for m in seen]), rates, setup.nodes * setup.beams),
        learning_rate=settings.learning_rate,
        buffer_size=settings.replay_slots,
        learning_starts=settings.batch,
        batch_size=settings.batch,
        gamma=settings.discount,
        train_freq=1,
        target_update_interval=settings.target_every,
        exploration_fraction=0.01,
        exploration_final_eps=settings.epsilon_floor,
        policy_kwargs={"net_arch": list(settings.hidden)},
        device="cpu",
        seed=0,
    )

    def ours() -> None:
        nonlocal slot
        for _ in range(steps):
            decision = agent.decide(seen[slot % RECORDED_SLOTS])
            rate = rates[slot % RECORDED_SLOTS]
            links = records[slot % RECORDED_SLOTS].reward.link_rates
            agent.learn(Reward(slot, decision.serve, links, rate, rate, decision.memo))
            slot += 1

    def timed(work: Callable[[], object]) -> Callable[[], float]:
        def per_step_us() -> float:
            start = time.perf_counter()
            work()
            return (time.perf_counter() - start) / steps * 1e6

        work()  # past the steps that have no update yet
        return per_step_us

    return timed(ours), timed(lambda: peer.learn(steps, reset_num_timesteps=False))


def rows(options: Namespace) -> Iterator[Row]:
    ours, peer = interleaved(*steppers(300))
    yield faster("A `dqn` step with the paper's network", ours, "Stable-Baselines3", peer, 2)
