"""The Gymnasium environment, and the examples."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env

from beamloop import RunError
from beamloop.agents.registry import agent_class
from beamloop.hil.config import load_config
from beamloop.hil.environments.single import BeamEnv
from beamloop.hil.runs import session

EXAMPLES = Path(__file__).parents[2] / "examples"
BEAMS = [3, 9, 5, 12]


def drive(env, slots=5):
    with env:
        action = np.array(BEAMS[: len(env.config.nodes)]) % env.action_space.nvec
        return [env.reset(seed=4)[0], *(env.step(action)[:2] for _ in range(slots))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["paper", "street", "phaser"])
def test_gymnasium_accepts_it(preset):
    with gymnasium.make("beamloop:beamloop/Beams-v0", config=preset) as env:
        check_env(env.unwrapped)


def test_it_scores_as_a_run_does_and_pays_what_is_measured():
    given = {"run.agent": "fixed", "agents.fixed.beams": BEAMS, "run.transport": "direct"}
    given |= {"run.seed": 4, "study.learn_slots": 0, "study.score_slots": 300}
    expected = session.run(load_config("paper", given), study=True)
    env = BeamEnv(score_routes=True)
    rewards = [reward for _, reward in drive(env, 300)[1:]]
    assert env.scores()["top1"] == expected["top1"]
    assert env.scores()["probes_per_slot"] == 2
    assert np.mean(rewards) == pytest.approx(env.scores()["effective_rate"], rel=0.02)


def test_an_episode_is_cut_off_and_the_mobile_drives_on():
    with BeamEnv(episode_slots=3) as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(BEAMS)
        env.reset()
        with pytest.raises(ValueError, match="is not in MultiDiscrete"):
            env.step([0, 0, 0, 16])
        assert [env.step(BEAMS)[3] for _ in range(3)] == [False, False, True]
        assert env.reset()[1]["slot"] == 3
        assert env.reset(seed=0)[1]["slot"] == 0


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [("paper", {"run.transport": "zmq"}), ("phaser", {"run.backend": "emulator"})],
)
def test_every_backend_gives_the_same_and_leaves_no_process(preset, overrides):
    before = set(psutil.Process().children())
    np.testing.assert_equal(drive(BeamEnv(preset, overrides)), drive(BeamEnv(preset)))
    assert set(psutil.Process().children()) <= before


def test_the_gymnasium_example_learns(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", "1500"])
    runpy.run_path(str(EXAMPLES / "gymnasium_bandit.py"))
    random, learned = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert learned < 0.7 * random


def test_the_example_agent_is_found_by_workers(beamloop, tmp_path):
    shutil.copy(EXAMPLES / "own_agent.py", tmp_path)
    beamloop(
        *("compare", "street", "--agents=own_agent:HillClimber", "--seeds=2", "--jobs=2"),
        *("--set=study.learn_slots=0", "--set=study.score_slots=200", "--out=out"),
        "--set=agents.own_agent:HillClimber.sweep_every=20",
    )
    scores = json.loads((tmp_path / "out/compare.json").read_text())["agents"]
    assert scores["own_agent:HillClimber"]["probes_per_slot"] == pytest.approx(21.35, abs=1.5)
    assert scores["own_agent:HillClimber"]["shortfall"] < 0.1


def test_an_installed_agent_is_found_by_its_entry_point(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "own_agent.py", tmp_path)
    (installed := tmp_path / "own-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: own\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[beamloop.agents]\nhill = own_agent:HillClimber\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert agent_class("hill").__name__ == "HillClimber"


def test_unseeded_copies_differ_unless_the_config_has_a_seed():
    for overrides, alike in (({}, False), ({"run.seed": 3}, True)):
        copies = gymnasium.make_vec("beamloop:beamloop/Beams-v0", 2, "sync", overrides=overrides)
        first, second = copies.reset()[0]
        copies.close()
        assert np.array_equal(first, second) == alike


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, 200), ({"max_episode_steps": 300}, 300), ({"episode_slots": 250}, 250)],
)
def test_an_episode_is_as_long_as_asked(options, steps):
    with gymnasium.make("beamloop:beamloop/Beams-v0", **options) as env:
        env.reset()
        assert [env.step(BEAMS)[3] for _ in range(steps)].index(True) == steps - 1


def test_after_a_node_timed_out_reset_starts_afresh(mocker):
    over_the_wire = mocker.PropertyMock(return_value=[])
    mocker.patch("beamloop.hil.runs.testbed.Testbed.front_ends", over_the_wire, create=True)
    with BeamEnv(overrides={"loop.lockstep_timeout_s": 0.05}) as env:
        first = env.reset(seed=1)[0]
        env.step(BEAMS)
        hung = mocker.patch("beamloop.hil.loop.node.Node.handle", return_value=None)
        with pytest.raises(RunError, match="did not answer"):
            env.step(BEAMS)
        mocker.stop(hung)
        observation, info = env.reset()
        assert (info["slot"], observation.tolist()) == (0, first.tolist())
        assert env.step(BEAMS)[1] > 0
