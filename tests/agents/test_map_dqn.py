import copy
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from beamloop.agents.map_dqn import MapDqn, MapDqnSettings
from beamloop.agents.replay import Replay
from beamloop.agents.tracker import Tracker, TrackerSettings
from beamloop.hil.config import load_config
from beamloop.hil.runs import session
from tests.agents.road import COLUMNS, PASS_SLOTS, Drive, road, setup_of

LEARN_SLOTS = 1200


def map_dqn(setup=None, policy=None, **settings):
    agent = MapDqn(setup or setup_of(), MapDqnSettings(**settings))
    if policy:
        agent.load_policy(policy)
    return Drive(agent)


def tracker(setup=None):
    return Drive(Tracker(setup or setup_of(), TrackerSettings()))


def frozen(policy=None, **settings):
    return map_dqn(setup_of(frozen=True), policy, **settings)


def through_a_file(arrays):
    return safetensors.numpy.load(safetensors.numpy.save(arrays))


@pytest.fixture(scope="module")
def trained():
    return map_dqn(setup_of(learn_slots=LEARN_SLOTS), learn_sweeps=600).over(road(12))


@pytest.fixture(scope="module")
def policy(trained):
    return through_a_file(trained.agent.policy())


def test_a_frozen_policy_beats_the_tracker_with_fewer_probes(policy):
    snr = road(5, seed=1)
    ours, theirs = frozen(policy).over(snr), tracker().over(snr)
    assert ours.shortfall < theirs.shortfall / 2
    assert ours.counts.mean() < theirs.counts.mean()
    assert ours.counts[::PASS_SLOTS].max() < COLUMNS / 2
    for name, array in ours.agent.policy().items():
        np.testing.assert_array_equal(array, policy[name])


@pytest.mark.parametrize("part", ["network", "map"])
def test_each_part_earns_its_place(policy, part):
    snr = road(5, seed=1)
    assert frozen(policy).over(snr).shortfall < frozen(policy, **{part: False}).over(snr).shortfall


def test_without_sharing_each_node_still_finds_its_own_place(policy):
    assert frozen(policy, sharing=False).over(road(3, seed=1)).on_best.mean() > 0.9


def test_it_probes_less_where_probes_cost_more(policy):
    snr = road(2, seed=1)
    cheap, dear = (
        map_dqn(setup_of(frozen=True, probe_cost=cost), policy).over(snr) for cost in (1e-4, 0.03)
    )
    assert dear.counts.mean() < cheap.counts.mean() / 1.5


def test_it_finds_a_new_pass_without_the_flag(policy):
    drive = frozen(policy).over(road(5, seed=1), flags=False)
    assert drive.on_best[3::PASS_SLOTS].all()


@pytest.mark.parametrize("is_frozen", [False, True])
def test_with_an_empty_map_it_is_no_worse_than_the_tracker(is_frozen):
    snr = road(5)
    assert map_dqn(setup_of(frozen=is_frozen)).over(snr).shortfall < tracker().over(snr).shortfall


def test_with_a_wrong_map_it_is_soon_ahead_of_the_tracker_again(trained):
    changed = road(10, seed=2, shadow=(0.5, 0.9), reflection=-11)
    drive = map_dqn(trained.agent.setup, learn_sweeps=600)
    drive.agent.restore(trained.agent.state())
    drive.probes, drive.slot = trained.probes, trained.slot
    drive.over(changed[:500])
    assert drive.over(changed[500:]).shortfall < tracker().over(changed[500:]).shortfall


@pytest.mark.parametrize("sweeps", [100, 600])
def test_learning_spends_its_allowance_and_no_more(sweeps):
    drive = map_dqn(setup_of(learn_slots=700), learn_sweeps=sweeps, network=False).over(road(7))
    assert 0.85 < drive.counts.sum() / (sweeps * COLUMNS) <= 1


@pytest.mark.parametrize("budget", [1.5, 4])
def test_it_keeps_to_a_budget(policy, budget):
    setup = setup_of(frozen=True, probe_cost=0, probe_budget=budget)
    counts = map_dqn(setup, policy).over(road(6, seed=1)).counts
    assert (counts.cumsum() <= budget * np.arange(1, len(counts) + 1)).all()
    assert counts.mean() > 0.8 * budget


def test_silent_nodes_cost_nothing_and_are_found_again(policy):
    snr, answered = road(4, seed=1), np.ones((400, 2), bool)
    answered[50:250, 0] = answered[120:140] = False
    drive = map_dqn(setup_of(), policy).over(snr, answered=answered)
    assert drive.on_best[150:250, 1].mean() > 0.9
    assert drive.counts[150:250].mean() < 5
    assert drive.on_best[253:].mean() > 0.9


def test_an_absent_mobile_teaches_nothing(policy):
    noise = np.random.default_rng(0).uniform(0.0625, 0.25, (300, 2, COLUMNS)).astype(np.float32)
    drive = map_dqn(setup_of(), policy).over(noise, flags=False)
    np.testing.assert_equal(drive.agent.policy(), policy)
    assert drive.over(road(1), flags=False).on_best[10:].mean() > 0.9


def test_a_map_made_without_a_node_still_serves_it():
    answered = np.tile([True, False], (500, 1))
    drive = map_dqn(setup_of(learn_slots=500)).over(road(5), answered=answered)
    snr = road(5, seed=1)
    assert drive.over(snr).shortfall < tracker().over(snr).shortfall


@pytest.mark.parametrize(("nodes", "beams"), [(1, 1), (1, 2), (16, 3)])
@pytest.mark.parametrize("probe_cost", [0, 0.5])
def test_tiny_codebooks_and_extreme_costs_keep_the_protocol(nodes, beams, probe_cost):
    snr = 10 ** np.random.default_rng(0).uniform(-3, 13, (120, nodes, beams)).astype(np.float32)
    setup = setup_of(nodes, beams, probe_cost=probe_cost, learn_slots=60)
    drive = map_dqn(setup, map_sweeps=5).over(snr)
    assert np.isfinite(drive.agent.policy()["network"]).all()
    assert probe_cost or drive.on_best[snr.max(axis=2) > 1].all()


def test_the_map_keeps_the_latest_slots_to_a_tenth_of_a_decibel():
    snr = road(1)[:7]
    drive = map_dqn(setup_of(learn_slots=7, probe_cost=0), map_sweeps=4).over(snr)
    levels_db = drive.agent.policy()["map.levels"] / 10 - 20
    np.testing.assert_allclose(levels_db, 10 * np.log10(snr[3:]), atol=0.051)


def test_it_serves_where_the_mobile_will_be_after_a_delay(policy):
    snr = road(5, seed=1)
    served = map_dqn(setup_of(frozen=True, delay_slots=8), policy).over(snr).served
    within = np.arange(len(snr) - 8) % PASS_SLOTS < PASS_SLOTS - 8
    best = snr.argmax(axis=2)
    ours, holding = ((own[:-8] == best[8:])[within, 0].mean() for own in (served, best))
    assert holding < 0.2
    assert ours > 0.6


def test_an_old_map_of_scattered_sweeps_does_not_lead_it_astray_under_a_delay():
    levels = np.rint(100 * np.log10(road(12)[::7]) + 200).astype(np.int16)
    old = {"weights": np.zeros(1), "map.levels": levels, "map.contrast_db": np.array([28.0])}
    snr = road(5, seed=1)
    served = map_dqn(setup_of(frozen=True, delay_slots=3), old).over(snr).served
    best = snr.argmax(axis=2)
    ours, holding = ((own[:-3] == best[3:])[:, 0].mean() for own in (served, best))
    assert ours > 0.9 * holding


def test_with_a_probe_set_it_serves_beams_that_it_never_probes(policy):
    setup = setup_of(frozen=True, probe_set=tuple(range(1, COLUMNS, 4)))
    drive = map_dqn(setup, policy).over(road(3, seed=1))
    assert drive.probes.tolist() == [list(setup.probe_set)] * 2
    assert drive.on_best[:, 0].mean() > 0.8


def test_it_takes_fewer_rounds_where_they_cost_time(policy, mocker):
    def rounds(cost):
        drive = map_dqn(setup_of(frozen=True, round_cost=cost))
        decide = mocker.spy(drive.agent, "decide")
        drive.over(road(3, seed=1))
        return decide.call_count

    assert rounds(0.15) < rounds(0)


def test_from_random_weights_it_learns_what_probes_are_worth():
    options = {"pretrained": False, "update_every": 2, "learning_rate": 3e-3, "batch": 256}
    drive = map_dqn(setup_of(learn_slots=900), **options).over(road(9))
    snr, untrained = road(3, seed=1), frozen(pretrained=False)
    untrained.agent.load_policy(drive.agent.policy() | {"network": untrained.agent.weights})
    assert frozen(drive.agent.policy()).over(snr).shortfall < untrained.over(snr).shortfall / 3


def test_a_ring_keeps_the_latest_rows():
    ring = Replay(7, rows=np.zeros(1))
    for start in range(0, 12, 3):
        ring.extend(rows=np.arange(start, start + 3)[:, None])
    assert sorted(ring["rows"][:, 0]) == list(range(5, 12))


@pytest.mark.parametrize("stop", [0, 150, 330])
def test_a_restored_agent_goes_on_exactly(stop):
    snr = road(5)
    first, second = (map_dqn(setup_of(learn_slots=300), map_sweeps=64) for _ in range(2))
    first.over(snr[:stop])
    second.agent.restore(through_a_file(first.agent.state()))
    second.probes, second.slot = first.probes, first.slot
    np.testing.assert_array_equal(first.over(snr[stop:]).counts, second.over(snr[stop:]).counts)
    for name, array in first.agent.state().items():
        np.testing.assert_array_equal(array, second.agent.state()[name], name)


def test_learning_late_and_with_gaps_changes_nothing_that_was_handed_over(mocker):
    drive, rewards = map_dqn(setup_of(learn_slots=800), update_every=8), []
    learn = drive.agent.learn
    mocker.patch.object(drive.agent, "learn", lambda r: rewards.append((r, copy.deepcopy(r))))
    drive.over(road(8))
    acting = drive.agent.policy()["network"]
    before = acting.copy()
    for late, fresh in (pair for number, pair in enumerate(rewards) if number % 5):
        assert [own.tobytes() for own in late.memo] == [own.tobytes() for own in fresh.memo]
        learn(late)
    np.testing.assert_array_equal(acting, before)
    assert (drive.agent.policy()["network"] != before).any()


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("network", lambda a: a[:-1], "layers"),
        ("network", lambda a: a * np.nan, "finite"),
        ("map.levels", lambda a: a[:, :1], "2 nodes with 32 beams"),
        ("map.levels", lambda a: a.astype(np.float32), "2 nodes with 32 beams"),
        ("map.levels", lambda a: a + 2000, "out of range"),
        ("map.levels", lambda a: np.tile(a, (9, 1, 1)), "map_sweeps"),
        ("map.marks", lambda a: a[1:], "marks"),
        ("map.contrast_db", lambda a: a * np.nan, "contrast"),
        ("budget_price", lambda a: a + np.inf, "price"),
        ("budget_price", lambda a: None, "price"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_whole(policy, name, spoil, message):
    agent = frozen().agent
    with pytest.raises(ValueError, match=message):
        agent.load_policy(policy | {name: spoil(policy[name])})
    np.testing.assert_equal(agent.policy(), frozen().agent.policy())


@pytest.mark.parametrize(
    ("given", "loaded"),
    [("frozen=True, realtime=True", False), ("", False), ("realtime=True", True)],
)
def test_torch_is_loaded_ahead_only_by_a_learner_in_real_time(given, loaded):
    code = (
        "import sys, numpy, beamloop, beamloop.agents.map_dqn as m\n"
        f"setup = beamloop.Setup(1, (1, 1), numpy.full((1, 8), -1), 0.1, {given})\n"
        "m.MapDqn(setup, m.MapDqnSettings())\n"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{loaded}\n"


def test_in_the_simulated_street_it_beats_the_tracker_from_a_cold_start():
    run = {"run.transport": "direct", "run.slots": 2000, "timing.round_s": 0}
    ours, theirs = (
        session.run(load_config("street", run | {"run.agent": agent}))["shortfall"]
        for agent in ("map-dqn", "tracker")
    )
    assert ours < theirs / 2
