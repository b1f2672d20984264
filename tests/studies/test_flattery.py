"""Ways in which a score could look better than the agent is."""

import shutil

import numpy as np
import pytest

import beamloop
from beamloop import Agent, InputError, evaluate, load_config, train
from beamloop.hil.phy.scores import NOT_IN_RANKS, best_ranks
from beamloop.hil.traces import layout
from beamloop.hil.traces.importer import import_powers
from beamloop.hil.traces.summary import Summary

SHORT = {"run.transport": "direct", "run.slots": 20, "agents.dqn.hidden": [8]}
ONCE = {"offline.epochs": 1}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    """Has learned from the first pass of seed 0, which is in the folder `sweeps` beside it."""
    folder = tmp_path_factory.mktemp("trained")
    beamloop.run(load_config("paper", SHORT | {"run.agent": "sweep"}), folder / "sweeps")
    assert train(str(folder / "sweeps"), "dqn", str(folder / "policy"), ONCE)["slots"] == 20
    return folder / "policy"


def test_the_served_beam_takes_one_of_the_ranked_places():
    rows = layout.blank(1, layout.slot_dtype(4))
    rows["served"], rows["best"] = [9, 9, 2, 9], [2, 4, 0, 9]
    assert best_ranks(np.tile(range(5), (1, 4, 1)), rows).tolist() == [[4, NOT_IN_RANKS, 2, 1]]


def test_slots_that_a_late_agent_sits_out_save_no_overhead():
    rows = layout.blank(8, layout.slot_dtype(1))
    rows["rounds"], rows["probes"] = [1, 0, 0, 0] * 2, [12, 0, 0, 0] * 2
    scores = Summary("a", 16).add(rows).scores()
    assert (scores["probes_per_slot"], scores["overhead_reduction"]) == (3, 0.25)


def test_rounds_that_outlast_their_slot_delay_the_beams():
    sweep = SHORT | {"run.agent": "sweep", "timing.slot_s": 0.01, "timing.probe_s": 1e-9}
    slow = beamloop.run(load_config("paper", sweep | {"timing.round_s": 0.03}))
    delayed = beamloop.run(load_config("paper", sweep | {"timing.delay_slots": 3}))
    assert slow["shortfall"] == pytest.approx(delayed["shortfall"], abs=1e-4)
    assert (slow["missed_slots"], delayed["missed_slots"]) == (20, 0)


def test_a_run_with_overrun_slots_resumes_to_the_same_scores(tmp_path):
    # The tracker takes one round in most slots, and a second when it has lost its beams.
    slow = {"run.agent": "tracker", "timing.slot_s": 0.1, "timing.round_s": 0.09, "run.slots": 40}
    config = load_config("paper", SHORT | slow)
    whole = beamloop.run(config)
    for slots in range(4, 41):
        resumed = beamloop.run(load_config(config, {"run.slots": slots}), tmp_path, resume=True)
    assert 0 < whole["missed_slots"] == resumed["missed_slots"] < 40
    assert resumed["shortfall"] == whole["shortfall"]


def test_the_same_points_at_another_speed_are_a_twin(policy, tmp_path):
    slower = {"run.agent": "sweep", "scene.speed_kmh": 30}
    beamloop.run(load_config("paper", SHORT | slower), tmp_path)
    places = [beamloop.Trace(f).slots()["mobile_m"] for f in (tmp_path, policy.parent / "sweeps")]
    np.testing.assert_allclose(*places)
    with pytest.raises(InputError, match="learned from every one"):
        evaluate(tmp_path, policy=policy)
    scores = evaluate(tmp_path, policy=policy, overrides={"offline.passes": "all"})
    assert scores["trained_passes"] == 1


class Undecided(Agent):
    def start(self):
        return [[0]] * 4


def test_an_agent_without_decide_is_told_so(mocker):
    mocker.patch("beamloop.agents.registry._installed", return_value=f"{__name__}:Undecided")
    with pytest.raises(InputError, match="needs a method named decide"):
        beamloop.run(load_config("paper", SHORT | {"run.agent": "mine"}))


def test_policies_in_a_comparison_share_one_genie(policy, tmp_path):
    config = load_config("paper", {"study.learn_slots": 0, "study.score_slots": 10})
    other = shutil.copy(policy, tmp_path / "other")
    plan = beamloop.plan_comparison(config, [f"dqn={policy}", f"dqn={other}"], seeds=1)
    beamloop.compare(plan, str(tmp_path / "out"), jobs=1)
    figures = beamloop.write_report([tmp_path / "out"]).with_name("report-figures")
    assert (figures / "scores.csv").read_text().count("genie") == 1
    assert not (figures / "varied.pdf").exists()


def test_an_imports_report_says_what_it_holds_and_how_to_score_on_it(tmp_path):
    np.save(tmp_path / "powers.npy", np.random.default_rng(0).uniform(1, 900, (30, 8)))
    np.save(tmp_path / "passes.npy", np.arange(30) // 10)
    import_powers(tmp_path / "powers.npy", tmp_path / "run", tmp_path / "passes.npy", "linear")
    page = beamloop.write_report([tmp_path / "run"]).read_text()
    assert "Sweeps: 30. Passes: 3." in page
    assert f"beamloop eval {tmp_path / 'run'} --agent tracker" in page


def test_a_policy_that_drives_its_own_passes_is_told_on_everywhere(policy, tmp_path):
    deployed = {"run.agent": "dqn", "run.policy": policy, "run.frozen": True}
    assert "trained_passes" not in beamloop.run(load_config("paper", SHORT | deployed))
    # A run's own config sets the seed, so nobody has to ask for it.
    config, events = load_config(policy.parent / "sweeps/config.toml", deployed), []
    assert beamloop.run(config, str(tmp_path), report=events.append)["trained_passes"] == 1
    assert "learned from 1 of these passes" in events[-1].text
    assert "had learned from 1 of these passes" in beamloop.write_report(str(tmp_path)).read_text()


def test_a_comparison_tells_of_a_policy_that_knows_the_scored_passes(tmp_path):
    study = {"run.agent": "dqn", "run.seed": 0, "study.learn_slots": 5, "study.score_slots": 5}
    config = load_config("paper", SHORT | study)
    beamloop.run(config, tmp_path / "first", study=True)
    plan = beamloop.plan_comparison(config, [f"dqn={tmp_path}/first/policy.safetensors"], seeds=2)
    cells = beamloop.compare(plan, tmp_path / "out", jobs=1)["cells"]
    assert [cell["trained_passes"] for cell in cells] == [1, 0]
    assert "flattered by passes" in beamloop.write_report(tmp_path / "out").read_text()


def test_the_node_that_lost_most_is_not_one_that_had_nothing_to_lose(tmp_path):
    config = load_config("paper", SHORT | {"run.agent": "sweep", "run.slots": 3})
    nodes = beamloop.run(config, tmp_path)["nodes"]
    lost = {name: own["genie_rate"] - own["effective_rate"] for name, own in nodes.items()}
    worst = max(lost, key=lost.get)
    assert worst != max(nodes, key=lambda name: nodes[name]["shortfall"])
    page = beamloop.write_report(tmp_path).read_text()
    assert f"{worst}, whose own link lost {lost[worst]:.2f} bit/s/Hz" in page
    assert "furthest from its best beam" not in page
