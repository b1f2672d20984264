"""Stable-Baselines3 on both environments."""

import re
import runpy
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from beamloop import for_sb3

ID = "beamloop:beamloop/Beams-v0"
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("mode", AutoresetMode)
def test_stable_baselines_gets_what_its_own_loop_over_single_environments_gives(mode):
    from stable_baselines3.common.vec_env import DummyVecEnv

    theirs = DummyVecEnv([lambda: gymnasium.make(ID, episode_slots=2)] * 2)
    ours = for_sb3(gymnasium.make_vec(ID, 2, episode_slots=2, autoreset_mode=mode))
    with closing(ours), closing(theirs):
        assert ours.seed(3) == theirs.seed(3)
        np.testing.assert_equal(ours.reset(), theirs.reset())
        for step in range(5):
            got, expected = (own.step(np.full((2, 4), step)) for own in (ours, theirs))
            for info in (*got[3], *expected[3]):
                info.setdefault("TimeLimit.truncated", False)
            np.testing.assert_equal(got, expected)


def test_dqn_and_ppo_learn_in_the_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "330"])
    runpy.run_path(str(EXAMPLES / "stable_baselines.py"))
    shortfalls = re.findall(r"([\d.]+)%", capsys.readouterr().out)
    # Random beams fall 59% short, and the best fixed ones 33%. PPO needs longer to pass those.
    assert float(shortfalls[0]) < 31
    assert float(shortfalls[1]) < 40


@pytest.mark.parametrize(
    ("name", "options"),
    [("DQN", {"exploration_final_eps": 0.5}), ("PPO", {"n_steps": 128, "n_epochs": 4})],
)
def test_they_learn_one_nodes_beam_in_the_single_environment(name, options):
    import stable_baselines3

    stretch = {"scene.routes": [[[-24, 0], [-22, 0]]], "scene.parked_blockers": 0}
    with gymnasium.make(ID, node="bs1", overrides=stretch, episode_slots=10**6) as env:
        algorithm = getattr(stable_baselines3, name)
        model = algorithm("MlpPolicy", env, gamma=0, learning_rate=5e-3, seed=0, **options)
        beam = model.learn(768).predict(env.reset(seed=1)[0], deterministic=True)[0]
        rewards = [np.mean([env.step(own)[1] for _ in range(7)]) for own in range(16)]
    assert rewards[beam] >= sorted(rewards)[-2]
