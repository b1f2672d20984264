"""Train Stable-Baselines3's DQN and PPO on 16 streets at once: python stable_baselines.py [STEPS]

A step is a slot of every copy. Each policy is then scored on routes that it has not driven.
"""

import sys

import gymnasium
import torch
from stable_baselines3 import DQN, PPO

import beamloop

ID = "beamloop:beamloop/Beams-v0"
TASK = {"config": "paper", "position": True, "overrides": {"side.position_error_m": 1.0}}
COMMON = {
    "gamma": 0,  # a beam does not move the car, so only the present reward counts
    "learning_rate": 5e-3,
    "batch_size": 256,
    "policy_kwargs": {"net_arch": [128], "activation_fn": torch.nn.ReLU},
    "seed": 0,
}
LEARNERS = {
    DQN: {"train_freq": 1, "gradient_steps": 2, "exploration_final_eps": 0.5},
    PPO: {"n_steps": 32, "n_epochs": 6, "ent_coef": 0.02},
}


def shortfall(choose):
    with gymnasium.make(ID, **TASK, score_routes=True, episode_slots=1000) as env:
        observation, truncated = env.reset(seed=1000)[0], False
        while not truncated:
            observation, _, _, truncated, _ = env.step(choose(observation))
        return env.unwrapped.scores()["shortfall"]


def train(algorithm, steps):
    # One network serves every node, since each node is a row with a discrete action.
    envs = beamloop.EachNode(gymnasium.make_vec(ID, num_envs=16, **TASK))
    model = algorithm("MlpPolicy", beamloop.for_sb3(envs), **COMMON, **LEARNERS[algorithm])
    model.learn(steps * envs.num_envs)
    envs.close()
    return lambda observation: model.predict(envs.observations(observation), deterministic=True)[0]


torch.set_num_threads(1)
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
for algorithm in LEARNERS:
    print(f"{algorithm.__name__}: shortfall {shortfall(train(algorithm, steps)):.1%}")
