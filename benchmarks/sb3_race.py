"""Wall time to a given score on `paper`: `dqn` beside Stable-Baselines3 through Gymnasium.

python -m benchmarks.sb3_race [--seeds 5] [--shortfall 0.15] [--limit-s 120]

Every learner has one thread, the same drives, the same features and no discount. Its clock runs
from the first slot, and stops while its greedy policy is scored on the score routes. The peers see
one beam's reward a slot, as `dqn` does by default; the environment has no action for a sweep.
"""

import argparse
import copy
import math
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformReward
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from threadpoolctl import threadpool_limits

from beamloop.agents.network import forward
from beamloop.hil.config import load_config
from beamloop.hil.environments.single import BeamEnv
from beamloop.hil.phy.scores import airtime
from beamloop.hil.runs.learning import Learning
from beamloop.hil.runs.roster import make_agent
from beamloop.hil.runs.testbed import open_testbed
from beamloop.hil.traces.events import ignore
from benchmarks.paper_runs import Road
from benchmarks.rows import Row, faster

SCORE_SLOTS = 2500
CHECK_GROWTH = 1.08
"""The policy is scored whenever the slots have grown by this factor."""
REWARD_SCALE = 0.25
NO_END = 10**9


class Referee:
    """Scores policies on one recorded drive, and keeps the learner's time."""

    def __init__(self, config, target, limit_s):
        self._target, self._limit_s = target, limit_s
        self._road = Road(load_config(config, {"study.score_slots": SCORE_SLOTS}))
        self._genie = self._road.rates(self._road.best, "matched").mean()
        with BeamEnv(config, score_routes=True) as env:
            action = np.zeros(env.action_space.shape, np.int64)
            self._seen = np.array(
                [env.reset()[0], *(env.step(action)[0] for _ in range(SCORE_SLOTS - 1))]
            )
            probes = env.scores()["probes_per_slot"]
        self._airtime = airtime(probes, config.timing.probe_s / config.slot_s)

    def start(self):
        self.shortfall, self.slots, self.seconds = 1.0, 0, 0.0
        self._next_check, self._mark = 200, time.perf_counter()

    @property
    def reached(self):
        return self.shortfall <= self._target

    def is_over(self, slots, policy):
        """`policy` maps observations [slots, features] to beams [slots, nodes]."""
        if slots < self._next_check:
            return False
        self.seconds += time.perf_counter() - self._mark
        rate = self._road.rates(policy(self._seen), "matched").mean() * self._airtime
        self.shortfall, self.slots = min(1 - rate / self._genie, self.shortfall), slots
        self._next_check, self._mark = slots * CHECK_GROWTH, time.perf_counter()
        return self.reached or self.seconds > self._limit_s


SPARING = {"update_every": 6, "batch": 48, "learning_rate": 5e-3, "hidden": [128]}
OURS = {"`dqn`": SPARING | {"update_every": 4}}
"""The best options tried that see one beam's reward a slot, as the peers do."""


def race_dqn(config, referee, options):
    config = load_config(config, {"agents.dqn": options})
    with open_testbed(config) as testbed:
        agent = make_agent(config, testbed.setup(learn_slots=NO_END))
        learning = Learning(agent, False, ignore)

        def policy(seen):
            saved = agent.policy()
            values = forward(saved["weights"], saved["widths"], seen)
            return values.reshape(len(seen), len(config.nodes), -1).argmax(axis=2)

        controller = testbed.controller(lambda record: learning.submit(record.reward))
        referee.start()
        controller.drive(
            agent, agent.start(), NO_END, lambda: referee.is_over(controller.slot + 1, policy)
        )


class NodesAsEnvs(VecEnv):
    """Each node as an environment with its own link's reward, which is what `dqn` is given.

    A node sees its own features first, and then which node it is.
    """

    render_mode = None

    def __init__(self, env):
        self._env, nodes = env, len(env.action_space.nvec)
        seen = spaces.Box(0, np.inf, (env.observation_space.shape[0] + nodes,))
        super().__init__(nodes, seen, spaces.Discrete(env.action_space.nvec[0]))

    def by_node(self, seen):
        """[slots, features] to [slots * nodes, features + nodes]."""
        nodes, size = self.num_envs, seen.shape[1]
        order = (np.arange(size) + np.arange(nodes)[:, None] * size // nodes) % size
        names = np.tile(np.eye(nodes, dtype=np.float32), (len(seen), 1))
        return np.hstack([seen[:, order].reshape(-1, size), names])

    def reset(self):
        return self.by_node(self._env.reset()[0][None])

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        seen, _, _, _, info = self._env.step(self._actions)
        infos = [{} for _ in range(self.num_envs)]
        ended = np.zeros(self.num_envs, bool)
        return self.by_node(seen[None]), info["link_rates"] * REWARD_SCALE, ended, infos

    def get_attr(self, attr_name, indices=None):
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = None


class Whistle(BaseCallback):
    def __init__(self, referee, policy):
        super().__init__()
        self._referee, self._policy = referee, policy

    def _on_training_start(self):
        self._referee.start()

    def _on_step(self):
        return not self._referee.is_over(self.n_calls, self._policy)


NETWORK = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
PPO_OPTIONS = {
    "learning_rate": 2e-3, "n_steps": 256, "batch_size": 128, "n_epochs": 6, "ent_coef": 0.01,
}  # fmt: skip
JOINT_OPTIONS = PPO_OPTIONS | {
    "learning_rate": 3e-3, "n_steps": 512, "batch_size": 256, "ent_coef": 0.003,
}  # fmt: skip
DQN_OPTIONS = {
    "learning_rate": 5e-3, "batch_size": 512, "train_freq": 8, "buffer_size": 100_000,
    "exploration_fraction": 16_000 / NO_END, "exploration_final_eps": 0.3,
    "policy_kwargs": NETWORK | {"net_arch": [128]},
}  # fmt: skip
PEERS = {
    "PPO, joint reward": (PPO, False, JOINT_OPTIONS),
    "PPO, a reward per node": (PPO, True, PPO_OPTIONS),
    "DQN, a reward per node": (DQN, True, DQN_OPTIONS),
}
"""The algorithm, whether each node is an environment, and the best options tried."""


def race_peer(config, referee, algorithm, by_node, options):
    with BeamEnv(config) as testbed:
        env = NodesAsEnvs(testbed) if by_node else TransformReward(testbed, REWARD_SCALE.__mul__)
        options = copy.deepcopy({"policy_kwargs": NETWORK} | options)
        model = algorithm("MlpPolicy", env, gamma=0, seed=config.run.seed, **options)

        def policy(seen):
            beams, _ = model.predict(env.by_node(seen) if by_node else seen, deterministic=True)
            return beams.reshape(len(seen), -1)

        model.learn(NO_END, Whistle(referee, policy))


def measure(seeds=5, target=0.15, limit_s=120.0):
    """By learner: each seed's seconds (infinite past the limit), slots and best shortfall."""
    results = {name: [] for name in (*OURS, *PEERS)}
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for seed in range(seeds):
            overrides = {"run.agent": "dqn", "run.seed": seed, "run.transport": "direct"}
            config = load_config("paper", overrides)
            referee = Referee(config, target, limit_s)
            for options in OURS.values() if seed == 0 else ():
                race_dqn(config, Referee(config, 1.0, limit_s), options)  # loads the kernels
            for name, outcomes in results.items():
                if name in OURS:
                    race_dqn(config, referee, OURS[name])
                else:
                    race_peer(config, referee, *PEERS[name])
                seconds = referee.seconds if referee.reached else math.inf
                outcomes.append((seconds, referee.slots, referee.shortfall))
    return results


def rows(options: Namespace) -> Iterator[Row]:
    results = measure(limit_s=30)
    seconds = {name: statistics.median(run[0] for run in own) for name, own in results.items()}
    best = min(PEERS, key=seconds.__getitem__)
    for name in OURS:
        work, peer = f"To a shortfall of 15% on `paper`: {name}", f"Stable-Baselines3 {best}"
        yield faster(work, seconds[name] * 1e6, peer, seconds[best] * 1e6, 10)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shortfall", type=float, default=0.15, help="the score to reach")
    parser.add_argument("--limit-s", type=float, default=120, help="for each learner and seed")
    options = parser.parse_args(arguments)
    results = measure(options.seeds, options.shortfall, options.limit_s)
    medians = {
        name: [statistics.median(column) for column in zip(*outcomes, strict=True)]
        for name, outcomes in results.items()
    }
    print(
        f"| Learner | Time to a shortfall of {options.shortfall:.0%} | Slots | Against the first |"
    )
    print("|---|---|---|---|")
    for name, (seconds, slots, shortfall) in medians.items():
        label = f"Stable-Baselines3 {name}" if name in PEERS else name
        took, ratio = f"{seconds:.2f} s", f"{seconds / medians[next(iter(OURS))][0]:.1f} times"
        if math.isinf(seconds):
            took, ratio = f"over {options.limit_s:g} s (best {shortfall:.1%})", ""
        print(f"| {label} | {took} | {slots:,.0f} | {ratio} |")


if __name__ == "__main__":
    main()
