"""The vector environment, against Gymnasium's own loop over single environments."""

import re
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from beamloop import EachNode, InputError, RunError, load_config
from tests.beams.books import dft_weights, save_patterns
from tests.scenes.test_plugged import CONFIG, MODULE
from tests.studies.test_deepmimo import config_of, make_scenario

ID = "beamloop:beamloop/Beams-v0"
EXAMPLES = Path(__file__).parents[2] / "examples"
POSITION = {"position": True, "overrides": {"side.position_error_m": 0.5}}
SMALL = {"array.shape": [8, 4], "scene.extent_m": [-4, 4]}
"""Passes of 25 slots."""
FAULTS = {"phase_noise_deg": 3, "spur_dbfs": -50, "lost_samples": 0.2, "leakage_db": -25}


def make(copies=3, **options):
    return closing(gymnasium.make_vec(ID, copies, **options))


def pair(copies=3, mode=AutoresetMode.NEXT_STEP, processes=1, **options):
    loop = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    return (
        gymnasium.make_vec(ID, copies, autoreset_mode=mode, processes=processes, **options),
        gymnasium.make_vec(ID, copies, **loop, **options),
    )


def assert_alike(both, steps):
    """Through seeded, unseeded and partial resets, so that the copies' slots drift apart."""
    ours, theirs = both

    def reset(seed=None, mask=None):
        options = [mask and {"reset_mask": np.array(mask)} for _ in both]
        np.testing.assert_equal(
            *(e.reset(seed=seed, options=o) for e, o in zip(both, options, strict=True))
        )

    with closing(ours), closing(theirs):
        assert ours.action_space == theirs.action_space
        assert ours.observation_space == theirs.observation_space
        ours.action_space.seed(0)
        reset(5)
        rows, total = ours.num_envs // 3, 0
        for step in range(steps):
            if step == 6:
                reset([None, 2**40, 1], [False] * rows + [True] * rows + [False] * rows)
            if step == 17:
                reset()
            actions = ours.action_space.sample()
            got = ours.step(actions)
            np.testing.assert_equal(comparable(got), comparable(theirs.step(actions)))
            assert got[0] in ours.observation_space
            total += got[1].sum()
            if ours.metadata["autoreset_mode"] == AutoresetMode.DISABLED and got[3].any():
                reset(mask=got[3].tolist())
    assert total > 0


def comparable(result):
    return *result[:4], result[4] | {"final_obs": list(result[4].get("final_obs", []))}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_copy_is_a_single_environment_in_every_autoreset_mode(mode):
    assert_alike(pair(mode=mode, config="street", overrides=SMALL, episode_slots=4), 30)


@pytest.mark.parametrize(
    ("options", "overrides"),
    [
        ({"position": True}, {"side.position_error_m": 1, "scene.max_paths": 60}),
        ({"probes": [1, 5, 9, 30], "score_routes": True}, {"timing.delay_slots": 2}),
        ({"chosen_probes": 3}, {"record.sweep_every": 3, "link.rate": "printed"}),
        ({"chosen_probes": 2, "probes": [2, 3, 33]}, {"timing.round_s": 0.014}),
        ({"node": "bs1", "max_episode_steps": 5}, {"receiver.chains": 2, "receiver.gain_db": 0}),
        ({"probes": range(32)}, {f"impairments.{key}": value for key, value in FAULTS.items()}),
        ({"processes": 2}, {"link.transmit_power_dbm": 60, "receiver.gain_range_db": [12, 30]}),
    ],
)
def test_so_it_is_with_each_option_and_with_delays_and_faults(options, overrides):
    assert_alike(pair(config="street", overrides=SMALL | overrides, **options), 45)


@pytest.mark.parametrize("config", ["paper", "phaser", "sivers", "usrp", EXAMPLES / "room.toml"])
def test_so_it_is_on_the_presets_and_a_floor_plan(config):
    assert_alike(pair(config=config), 9)


@pytest.mark.parametrize("kind", ["deepmimo", "tracks", "plugged", "patterns"])
def test_so_it_is_with_scenes_and_beams_from_files(kind, tmp_path, monkeypatch):
    if kind == "deepmimo":
        make_scenario(tmp_path)
        config = config_of(tmp_path)
    elif kind == "tracks":
        (path := tmp_path / "t.csv").write_text(
            "track,time_s,x_m,y_m\na,0,0,0\na,0.1,4,0\nb,0,9,2\nb,0.1,7,2\n"
        )
        config = load_config("paper", {"scene.trajectories": path})
    elif kind == "plugged":
        seeded = MODULE.replace('get("loss", 1)', 'get("loss", 1) + config.run.seed % 7')
        (tmp_path / "seeded_place.py").write_text(seeded)
        (tmp_path / "place.toml").write_text(CONFIG.replace("own_place", "seeded_place"))
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        config = "place.toml"
    else:
        config = load_config("street", SMALL | save_patterns(tmp_path / "p.npz", dft_weights()[:8]))
    assert_alike(pair(config=config), 9)


def test_chosen_probes_show_in_their_places_and_position_in_hundreds_of_metres():
    quiet = {"side.position_error_m": 0, "scene.routes": [[[30, 2], [31, 2]]]}
    with make(1, chosen_probes=2, position=True, overrides=quiet) as envs:
        envs.reset(seed=0)
        (seen,), *_ = envs.step([[0] * 4 + [1, 2, 3, 4, 5, 5, 15, 0]])
    levels = seen[:-3].reshape(4, 16, 2)[..., 0]
    assert [np.flatnonzero(own).tolist() for own in levels] == [[1, 2], [3, 4], [5], [0, 15]]
    assert seen[-3:] == pytest.approx([0.305, 0.02, 1], abs=0.005)


def test_copies_without_a_seed_differ_and_count_up_from_the_configs():
    with make() as envs, make() as others, make(overrides={"run.seed": 7}) as given:
        for own in (envs, others, given):
            own.reset()
        assert len({*envs.seeds, *others.seeds}) == 6
        assert given.seeds == [7, 8, 9]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_each_node_is_paid_its_links_rate_on_either_kind_of_vector(mode):
    assert_alike([EachNode(own) for own in pair(mode=mode, episode_slots=3)], 9)
    with gymnasium.make(ID) as env, make(2, autoreset_mode=mode, episode_slots=1) as envs:
        env.reset(seed=4)
        seen, _, _, _, info = env.step([3, 9, 5, 12])
        (nodes := EachNode(envs)).reset(seed=3)
        rows, rewards, *_ = nodes.step([0, 0, 0, 0, 3, 9, 5, 12])
    assert rewards[4:].tolist() == info["link_rates"].tolist()
    assert rows[6].tolist() == [*seen, 0, 0, 1, 0]


def test_gymnasiums_wrappers_count_its_episodes():
    with make(max_episode_steps=203) as inner:
        (envs := RecordEpisodeStatistics(inner)).reset(seed=0)
        steps = [envs.step(np.full((3, 4), 8)) for _ in range(203)]
    episode = steps[-1][4]["episode"]
    assert episode["l"].tolist() == [203] * 3
    assert episode["r"] == pytest.approx(sum(step[1] for step in steps))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copies": 0}, "num_envs must be at least 1, not 0"),
        ({"copies": 10**7}, "num_envs must be at most 16,384"),
        ({"processes": 4}, "processes must be at most 3"),
        ({"episode_slots": 2.5}, "episode_slots must be a whole number"),
        ({"autoreset_mode": "now"}, "use one of 'NextStep'"),
        ({"probes": 4}, "probes must list beams"),
        ({"probes": [0, 99]}, "a beam in probes must be at most 28"),
        ({"chosen_probes": 17}, "chosen_probes must be at most 16"),
        ({"node": "bs9"}, "use one of bs0, bs1"),
        ({"node": 0, "chosen_probes": 1}, "does not fit"),
        ({"position": 2.5}, "position is True or False"),
        ({"position": True}, "side.position_error_m: is not set"),
        ({"config": "phaser", "overrides": {"run.backend": "emulator"}}, 'mode="sync"'),
        ({"probes": [5], "overrides": {"run.probe_set": [1]}}, "beam 5, which run.probe_set"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make(**options)


def test_a_bad_call_is_refused_and_costs_no_slot():
    with make(2, autoreset_mode="Disabled", episode_slots=1) as envs:
        beams = np.zeros((2, 4), int)
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.step(beams)
        envs.reset(seed=0)
        for seed, message in (([1], "1 seeds for 2"), (-1, "at least 0"), ([1, 0.5], "whole")):
            with pytest.raises(InputError, match=message):
                envs.reset(seed=seed)
        with pytest.raises(InputError, match="a bool for each"):
            envs.reset(options={"reset_mask": [0, 1]})
        for wrong in (beams[0], beams + 0.5):
            with pytest.raises(ValueError, match=r"give integers of shape \(2, 4\)"):
                envs.step(wrong)
        with pytest.raises(ValueError, match="of copy 1 is not in"):
            envs.step([[0, 0, 0, 0], [0, 16, 0, 0]])
        assert envs.step(beams)[4]["slot"].tolist() == [1, 1]
        with pytest.raises(gymnasium.error.ResetNeeded, match="copy 0 has ended"):
            envs.step(beams)


def test_after_a_process_died_reset_starts_afresh_and_close_leaves_none():
    before = set(psutil.Process().children())
    with make(processes=3) as envs:
        first = envs.reset(seed=0)[0]
        max(set(psutil.Process().children()) - before, key=lambda child: child.pid).kill()
        with pytest.raises(RunError, match="ended with status -9"):
            envs.step(envs.action_space.sample())
        np.testing.assert_equal(envs.reset()[0], first)
    assert set(psutil.Process().children()) <= before
