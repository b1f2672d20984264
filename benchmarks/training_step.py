"""`dqn` steps with the paper's network, beside Stable-Baselines3 on the same shapes.

A step is one action, one stored transition and one update on a batch of 96. Both sides get the
same recorded `paper` observations and rewards, so that no simulation is timed. Both replay
memories are full, as they are for most of the paper's million slots.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

from beamloop.agents import Decision
from beamloop.agents.dqn_paper import PaperDqn, PaperDqnSettings
from beamloop.agents.features import Fingerprint
from beamloop.agents.protocol import Arrays
from beamloop.agents.state import nest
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
        learning_starts=settings.replay_slots,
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

    def ours(steps: int, learner: PaperDqn = agent) -> None:
        nonlocal slot
        for _ in range(steps):
            decision = learner.decide(seen[slot % RECORDED_SLOTS])
            reward = records[slot % RECORDED_SLOTS].reward
            learner.learn(replace(reward, step=slot, beams=decision.serve, memo=decision.memo))
            slot += 1

    def theirs(steps: int) -> None:
        peer.learn(steps, reset_num_timesteps=False)

    def timed(work: Callable[[int], None]) -> Callable[[], float]:
        def per_step_us() -> float:
            start = time.perf_counter()
            work(steps)
            return (time.perf_counter() - start) / steps * 1e6

        work(20)
        return per_step_us

    # Neither side updates while its memory fills.
    filler = PaperDqn(setup, PaperDqnSettings(update_every=10**9))
    ours(RECORDED_SLOTS + 1, filler)
    agent.restore(_with_full_memory(filler.state(), settings.replay_slots))
    theirs(settings.replay_slots)
    return timed(ours), timed(theirs)


def _with_full_memory(state: Arrays, slots: int) -> Arrays:
    held = [name for name, array in state.items() if len(np.atleast_1d(array)) == RECORDED_SLOTS]
    repeated = {name: np.resize(state[name], (slots, *state[name].shape[1:])) for name in held}
    return state | repeated | nest("replay", {"added": np.array([slots])})


def rows(options: Namespace) -> Iterator[Row]:
    ours, peer = interleaved(*steppers(200))
    yield faster("A `dqn` step with the paper's network", ours, "Stable-Baselines3", peer, 2)
