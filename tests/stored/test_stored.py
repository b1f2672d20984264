"""What a release stored still opens. Each folder here was written by the release that it names.

From its small.toml, with the reports and plots left out:

    beamloop calibrate small.toml --backend emulator --out calibration
    beamloop run small.toml --agent AGENT --slots 16 --out AGENT
    beamloop compare small.toml --agents tracker --seeds 2 --out comparison
    beamloop import powers.csv --out import

results.json holds what that release gave for the steps that these tests take.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from beamloop import InputError, compare, evaluate, plan_comparison
from beamloop.agents.state import unnest
from beamloop.hil.config import load_config
from beamloop.hil.devices.calibration import load_calibration
from beamloop.hil.devices.simulated import SimulatedFrontEnd
from beamloop.hil.phy.codebook import build_codebook
from beamloop.hil.runs import session
from beamloop.hil.runs.roster import agent_setup, make_agent
from beamloop.hil.traces.reader import Trace
from beamloop.hil.traces.verify import verify
from beamloop.hil.views.report.writer import write_report
from beamloop.hil.world.world import World

LEARNERS = pytest.mark.parametrize("agent", ["dqn", "map-dqn"])


@pytest.fixture(params=["0.1.0"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


@pytest.fixture
def results(stored):
    return json.loads((stored / "results.json").read_text())


def assert_as_released(slots, released):
    assert slots["served"][:, 0].tolist() == released["served"]
    assert slots["probes"].tolist() == released["probes"]
    np.testing.assert_allclose(slots["rate"], released["rate"], atol=1e-3)


def assert_goes_on(agent, slots, released):
    """`map-dqn` keeps only its map, so it decides otherwise, and must deliver no less."""
    if agent == "dqn":
        assert_as_released(slots, released)
        return
    ours, theirs = (own["rate"] * (1 - 0.03 * np.array(own["probes"])) for own in (slots, released))
    assert ours.mean() >= theirs.mean()


@LEARNERS
def test_a_run_verifies_and_goes_on_from_its_checkpoint(stored, results, agent):
    folder = stored / agent
    assert (verify(folder).slots, verify(folder).problems) == (16, [])
    before = Trace(folder).slots()
    assert_as_released(before, results[agent]["recorded"])
    session.run(load_config(folder / "config.toml", {"run.slots": 30}), folder, resume=True)
    verdict, trace = verify(folder), Trace(folder)
    assert (verdict.slots, verdict.problems) == (30, [])
    assert trace.slots(slice(16)).tobytes() == before.tobytes()
    assert_goes_on(agent, trace.slots(slice(16, 30)), results[agent]["resumed"])
    if weights := results[agent].get("resumed_weights"):  # needs the memory and Adam's moments
        learned = load_file(folder / "policy.safetensors")["weights"]
        np.testing.assert_allclose(learned, weights, atol=1e-4)


def test_the_simulator_still_makes_a_runs_samples(stored):
    trace = Trace(stored / "dqn")
    front_end = SimulatedFrontEnd(World(trace.config), 0, build_codebook(trace.config))
    for slot in trace.slots():
        captures = trace.captures(slot["slot"])
        made = front_end.capture_drive(int(slot["slot"]), [captures["beam"]], slot["gain_db"][0])
        np.testing.assert_array_equal(made[0], trace.samples(captures))


@LEARNERS
def test_a_policy_is_deployed(stored, results, agent):
    given = {"run.agent": agent, "run.policy": stored / agent / "policy.safetensors"}
    given |= {"run.frozen": True, "run.slots": 20, "run.seed": 7, "timing.round_s": 0}
    given["impairments"] = {}  # the preset had none of its own then
    session.run(load_config(stored / "small.toml", given), stored / "deployed")
    assert_goes_on(agent, Trace(stored / "deployed").slots(), results[agent]["deployed"])


@pytest.mark.parametrize("source", ["policy", "checkpoint"])
def test_the_map_carries_over_whole(stored, source):
    config, folder = load_config(stored / "map-dqn/config.toml"), stored / "map-dqn"
    agent = make_agent(config, agent_setup(config, build_codebook(config), config.timing.probe_s))
    released = load_file(folder / "policy.safetensors")
    if source == "policy":
        agent.load_policy(released)
    else:
        agent.restore(unnest("agent", load_file(folder / "checkpoint.safetensors")))
    assert len(released["map.levels"]) == 8
    for name in ("map.levels", "map.contrast_db"):
        np.testing.assert_array_equal(agent.policy()[name], released[name])


def test_a_calibration_is_its_boards_and_gives_the_same_codes(stored, results):
    config = load_config(stored / "small.toml", {"hardware.calibrations": stored / "calibration"})
    codebook = load_calibration(config, 0).applied_to(build_codebook(config))
    for name, codes in results["calibrated_beam_3"].items():
        assert getattr(codebook, name)[3].tolist() == codes


def test_an_import_verifies_holds_its_powers_and_is_scored(stored, results):
    folder = stored / "import"
    assert (verify(folder).slots, verify(folder).problems) == (24, [])
    powers_db = np.loadtxt(stored / "powers.csv", delimiter=",", skiprows=1)
    snr_db = 10 * np.log10(Trace(folder).captures(slice(None))["snr"]).reshape(24, 8)
    np.testing.assert_allclose(snr_db - snr_db.max(), powers_db - powers_db.max(), atol=1e-3)
    scores, released = evaluate([folder], "tracker"), results["tracker_on_import"]
    assert {name: scores[name] for name in released} == pytest.approx(released, rel=1e-5)


def test_a_comparison_is_kept_as_it_is_and_its_config_gives_its_scores_again(stored):
    folder = stored / "comparison"
    before = (folder / "compare.json").read_text()
    plan = plan_comparison(load_config(folder / "config.toml"), ["tracker"], seeds=2)
    with pytest.raises(InputError):  # its cells are bound to the source that made them
        compare(plan, folder)
    assert (folder / "compare.json").read_text() == before
    released, again = json.loads(before), compare(plan, stored / "again")
    for name in ("shortfall", "effective_rate", "genie_rate", "top1", "probes_per_slot"):
        expected = pytest.approx(released["agents"]["tracker"][name], rel=1e-5)
        assert again["agents"]["tracker"][name] == expected


def test_runs_an_import_and_a_comparison_are_reported_with_their_scores(stored):
    folders = [stored / name for name in ("dqn", "import", "comparison")]
    page = write_report(folders, stored / "all.html").read_text()
    assert "Comparison of tracker" in page
    assert "16 slots" in page
    # The shortfall and the rate in dqn/summary.json, and those in comparison/compare.json.
    assert [score for score in ("67.4", "3.10", "35.7", "6.4") if score not in page] == []
