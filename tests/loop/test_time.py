"""Round trips, delays and late decisions cost what they should."""

import time

import numpy as np
import pytest

import beamloop
from beamloop import Decision, RunError, Trace
from beamloop.agents.baselines import Sweep
from beamloop.hil.devices.backends import open_front_end
from beamloop.hil.devices.simulated import SimulatedFrontEnd
from beamloop.hil.loop.controller import Controller
from beamloop.hil.loop.fleet import Fleet
from beamloop.hil.loop.messages import Terms
from beamloop.hil.loop.pace import RealTime
from beamloop.hil.loop.passes import ScenePasses
from beamloop.hil.loop.receivers import Receivers
from beamloop.hil.loop.rows import slot_rows
from beamloop.hil.loop.rules import Rules
from beamloop.hil.loop.wire import WireNodes
from beamloop.hil.offline.replay import Replayed, replay
from beamloop.hil.runs.roster import agent_setup
from beamloop.hil.runs.scoring import SimulatedScorer, SweepScorer
from beamloop.hil.runs.truth import TrueChannels
from beamloop.hil.traces.events import ignore
from beamloop.hil.traces.summary import Summary
from benchmarks.virtual_lab import VirtualLab

DIRECT = {"run.transport": "direct"}
SMALL = DIRECT | {"array.shape": [16, 2], "run.agent": "sweep"}
ONE_NODE = {"nodes": [{"name": "a", "position_m": [0, 12, 6], "facing_deg": -90}]}


def street(changes):
    return beamloop.load_config("street", SMALL | changes)


def test_the_three_parts_of_a_slot():
    # One ray and no noise to speak of, so that a link's rate is log2(1 + SNR).
    timing = {"timing.slot_s": 0.01, "timing.probe_s": 5e-4, "timing.round_s": 1.5e-3}
    plain = {"scene.max_paths": 1, "link.transmit_power_dbm": 50}
    with beamloop.open_testbed(street(ONE_NODE | timing | plain)) as testbed:
        records, snr = [], testbed.truth.snr(np.arange(2))[1, 0]
        old, new = np.argsort(snr)[-3::2].tolist()
        controller = testbed.controller(records.append)
        controller.start([[old]])
        controller.step(Decision([[old, 0, 1]], [old]))
        controller.step(Decision([[2]]))
        controller.step(Decision([[]], [new]))
        testbed.scorer(0).score(rows := slot_rows(records, testbed.rules), records)
        assert testbed.setup().round_cost == pytest.approx(0.15)
    # Four probes and the reward's capture take 25%, two rounds 30%, and 45% is left.
    assert (rows["probes"][1], rows["rounds"][1]) == (5, 2)
    assert (rows["waiting"][1], rows["airtime"][1]) == pytest.approx((0.30, 0.45))
    by_hand = 0.30 * np.log2(1 + snr[old]) + 0.45 * np.log2(1 + snr[new])
    assert rows["effective_rate"][1] == pytest.approx(by_hand, rel=1e-4)
    assert records[1].reward.effective_rate == pytest.approx(by_hand, rel=0.02)
    # The first slot has no old beam to wait on.
    assert rows["effective_rate"][0] == pytest.approx(0.80 * rows["rate"][0])


def test_a_delayed_beam_takes_effect_later_and_rewards_the_decision_that_chose_it():
    with beamloop.open_testbed(street(ONE_NODE | {"timing.delay_slots": 2})) as testbed:
        records = []
        controller = testbed.controller(records.append)
        controller.start([[]])
        for slot in range(5):
            controller.step(Decision([[]], [10 + slot], memo=f"chosen in {slot}"))
    assert [record.reward.beams[0] for record in records] == [-1, -1, 10, 11, 12]
    credited = [(r.slot, r.reward.slot, r.reward.memo) for r in records if r.choice]
    assert credited == [(slot + 2, slot, f"chosen in {slot}") for slot in range(3)]


@pytest.mark.parametrize(
    ("scene", "losses"), [("buses", (0.044, 0.141, 0.183)), ("los", (0.037, 0.129, 0.164))]
)
def test_stale_beams_lose_what_noise_free_sweeps_say(shared, scene, losses):
    free = {"timing.probe_s": 1e-9, "timing.round_s": 0, "run.agent": "sweep"}
    slots = {"study.learn_slots": 0, "study.score_slots": 1200}
    for delay, loss in zip((1, 4, 8), losses, strict=True):
        path = shared / f"examples/canyon_{scene}.toml"
        config = beamloop.load_config(path, DIRECT | free | slots | {"timing.delay_slots": delay})
        assert beamloop.run(config, study=True)["shortfall"] == pytest.approx(loss, abs=0.02)


def test_a_delayed_run_replays_resumes_and_is_scored_alike_offline(tmp_path):
    config = street({"timing.delay_slots": 3, "run.slots": 60, "link.transmit_power_dbm": 45})
    whole = beamloop.run(config, tmp_path / "whole")
    beamloop.run(beamloop.load_config(config, {"run.slots": 25}), tmp_path / "parts")
    parts = beamloop.run(config, tmp_path / "parts", resume=True)
    assert parts["shortfall"] == whole["shortfall"]
    assert whole["served_share"] == 57 / 60
    assert replay(tmp_path / "whole") == Replayed(60, None)
    offline = beamloop.evaluate([tmp_path / "whole"], "sweep")
    assert offline["shortfall"] == pytest.approx(whole["shortfall"], abs=0.005)


def test_a_node_goes_back_to_its_served_beam_after_probing(mocker):
    calls = mocker.Mock()
    mocker.patch.object(SimulatedFrontEnd, "serve", calls.serve)
    calls.attach_mock(mocker.spy(SimulatedFrontEnd, "capture"), "capture")
    with beamloop.open_testbed(street(ONE_NODE)) as testbed:
        testbed.front_ends = []  # so that commands go through the node
        controller = testbed.controller(lambda _: None)
        controller.start([[7]])
        controller.step(Decision([[1, 2]], [7]))
        assert [call[0] for call in calls.mock_calls] == ["capture", "serve", "capture", "serve"]
    calls.serve.assert_called_with(7)


def test_a_lockstep_capture_has_its_simulated_time(tmp_path):
    config = street({"run.slots": 3, "timing.slot_s": 0.01})
    beamloop.run(config, tmp_path)
    captures = Trace(tmp_path).captures(2)
    times_s = captures["time_s"][(captures["node"] == 0) & (captures["round"] == 0)]
    assert times_s == pytest.approx(0.02 + 10e-6 * np.arange(32))


def on_a_virtual_clock(late_slots, slots=600, measured=False, prepare=lambda radios: None):
    """The scores of a real-time run of `sweep`, whose decisions each take `late_slots`."""
    config = street({"run.realtime": True, "record.sweep_every": int(measured)})
    codebook, world = beamloop.build_codebook(config), beamloop.World(config)
    radios = [open_front_end(config, node, codebook, world) for node in range(4)]
    lab, rules = (
        VirtualLab(config, codebook, radios, 0, 0.0, False),
        Rules.of(config, codebook, 10e-6),
    )

    class Slow(Sweep):
        def decide(self, measurement):
            lab.sleep(late_slots * config.slot_s)
            return super().decide(measurement)

    fleet, records = Fleet(config, Terms.of(config, codebook), lab, lab, 1, ignore), []
    fleet.join()
    prepare(radios)
    controller = Controller(
        rules, WireNodes(config, fleet, lab, rules.probe_s), Receivers(config),
        RealTime(rules, lab, False), ScenePasses(world.drive), records.append,
    )  # fmt: skip
    agent, began_s = Slow(agent_setup(config, codebook, rules.probe_s), None), lab.now()
    controller.drive(agent, agent.start(), slots)
    if not measured:
        assert (lab.now() - began_s) / config.slot_s == pytest.approx(slots, abs=late_slots + 1)
    simulated = SimulatedScorer(rules, TrueChannels(world, codebook), realtime=True)
    scorer = SweepScorer(rules, 1) if measured else simulated
    scorer.score(rows := slot_rows(records, rules), records)
    assert rows["slot"].tolist() == list(range(slots))
    return Summary(rules.nodes, rules.served_beams).add(rows).result()


@pytest.mark.parametrize("late", [1, 4])
def test_a_late_agent_scores_like_a_delayed_one(late):
    def delayed(slots):
        return beamloop.run(street({"timing.delay_slots": slots, "run.slots": 600}))["shortfall"]

    # Its beams are `late` slots old when they arrive, and twice that when the next ones do.
    summary, least, most = on_a_virtual_clock(late), delayed(late), delayed(2 * late)
    probing = 32 * 10e-6 / 14.454e-3 * late / (late + 1)  # that it does not do meanwhile
    assert least < summary["shortfall"] + probing < most + 0.005
    assert summary["missed_slots"] == 600 * late // (late + 1)


def test_without_a_simulators_truth_lateness_and_outages_lower_the_score_too():
    def fail_from_slot_20(radios):
        for radio in radios[1:]:

            def capture(slot, *rest, working=radio.capture):
                if slot >= 20:
                    raise beamloop.DeviceError("switched off")
                working(slot, *rest)

            radio.capture = capture

    sound, late = (on_a_virtual_clock(late, 150, measured=True) for late in (0, 8))
    off = on_a_virtual_clock(0, 150, measured=True, prepare=fail_from_slot_20)
    assert off["served_share"] == pytest.approx((150 + 3 * 19) / 600, abs=0.01)
    for worse in (late, off):
        assert worse["effective_rate"] < sound["effective_rate"]
        assert worse["shortfall"] > sound["shortfall"] + 0.02
        assert worse["top1"] < sound["top1"]


class Sleeper(Sweep):
    def decide(self, measurement):
        time.sleep(0.3 if measurement.slot else 0)
        return super().decide(measurement)


def test_real_time_follows_the_wall_clock_and_times_every_capture(tmp_path, mocker):
    mocker.patch("beamloop.agents.registry._installed", return_value=f"{__name__}:Sleeper")
    mocker.patch("beamloop.hil.runs.session.warm_up")
    beamloop.run(street({"run.slots": 1}))  # loads the kernels
    changes = {"run.agent": "sleeper", "run.transport": "zmq", "run.realtime": True}
    timing = {"timing.slot_s": 0.1, "loop.reply_timeout_s": 30, "run.slots": 20}
    began_s = time.time()
    summary = beamloop.run(street(changes | timing), tmp_path)
    trace = Trace(tmp_path)
    assert summary["slots"] == len(trace) == 20
    assert (trace.slots()["rounds"] == 0).sum() >= 12
    captures = trace.captures(slice(None))
    assert began_s < captures["time_s"].min() <= captures["time_s"].max() < time.time()
    assert (np.diff(captures["time_s"][captures["node"] == 0]) > 0).all()
    assert replay(tmp_path, "sweep") == Replayed(20, None)


def test_a_run_that_serves_nothing_fails_and_keeps_its_folder(tmp_path):
    with pytest.raises(RunError, match="no link was served in any of 5 slots"):
        beamloop.run(street({"timing.delay_slots": 9, "run.slots": 5}), tmp_path)
    summary = Trace(tmp_path).summary
    assert (summary["served_share"], summary["effective_rate"], summary["shortfall"]) == (0, 0, 1)
