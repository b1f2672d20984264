import json
import math
import threading

import numpy as np
import pytest

from beamloop.agents import Agent, Decision
from beamloop.hil.errors import InputError
from beamloop.hil.offline.training import evaluate, train
from beamloop.hil.runs import session
from beamloop.hil.traces.importer import import_powers
from beamloop.hil.traces.policy import load_policy, policy_agent
from beamloop.hil.traces.reader import Trace

QUICK = {"offline.train_slots": 3000}


class Peeker(Agent):
    """Probes two beams, then one more, and serves beam 0 unseen."""

    shown = None

    def start(self):
        return self.setup.on_every_node([3, 5])

    def decide(self, measurement):
        self.shown.append((measurement, self.setup))
        if measurement.round == 0:
            return Decision(self.setup.on_every_node([7]))
        return Decision(self.start(), np.zeros(1, np.int16))


@pytest.fixture
def drives(tmp_path):
    """Ten passes of a lobe that moves across 32 beams; returns the run and its powers."""
    centres = np.tile(np.linspace(0, 31, 40), 10)[:, None]
    noise = np.random.default_rng(0).uniform(0.01, 0.012, (400, 32))
    powers = noise + 0.3 / (1 + ((np.arange(32) - centres) / 3) ** 2)
    np.save(tmp_path / "powers.npy", powers)
    np.save(tmp_path / "passes.npy", np.arange(400) // 40)
    import_powers(tmp_path / "powers.npy", tmp_path / "drives", tmp_path / "passes.npy")
    return tmp_path / "drives", powers


@pytest.fixture(scope="module")
def policy(swept, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "dqn.safetensors"
    train([swept], "dqn", path, QUICK | {"agents.dqn.hidden": [48]})
    return path


def test_an_agent_sees_and_pays_for_only_what_it_asks(drives, mocker):
    folder, powers = drives
    shown = mocker.patch.object(Peeker, "shown", [])
    mocker.patch("beamloop.agents.registry._installed", return_value=f"{__name__}:Peeker")
    scores = evaluate([folder], "peeker", overrides={"offline.passes": "held-out"})
    snr = (powers / np.median(powers.min(axis=1)))[360:]
    np.testing.assert_allclose([m.snr[0] for m, _ in shown[::2]], snr[:, [3, 5]], 1e-6)
    assert [m.new_pass for m, _ in shown] == [True] + [False] * 79
    assert (shown[0][1].probe_budget, shown[0][1].probe_cost) == (4, 0)
    assert (scores["slots"], scores["probes_per_slot"]) == (40, 4)
    assert scores["top1"] == np.mean(snr.argmax(axis=1) == 0)
    assert scores["loss_db"] == pytest.approx(np.mean(10 * np.log10(snr.max(axis=1) / snr[:, 0])))
    assert scores["effective_rate"] == pytest.approx(np.mean(np.log2(1 + snr[:, 0])))


def test_eval_predicts_a_live_run_on_new_drives(small, policy, tmp_path):
    new, runs = {"run__slots": 300, "run__seed": 7}, [tmp_path / "new"]
    session.run(small(run__agent="sweep", **new), runs[0])
    for agent in ("tracker", "fixed"):
        live, offline = session.run(small(run__agent=agent, **new)), evaluate(runs, agent)
        assert offline["shortfall"] == pytest.approx(live["shortfall"], abs=0.01)
        assert offline["probes_per_slot"] == pytest.approx(live["probes_per_slot"], rel=0.1)
    frozen = {"run__agent": "dqn", "run__policy": policy, "run__frozen": True}
    live = session.run(small(agents__dqn__hidden=[48], **frozen, **new))
    shortfall = evaluate(runs, policy=policy)["shortfall"]
    assert shortfall == pytest.approx(live["shortfall"], rel=0.2)
    assert shortfall < 0.7 * offline["shortfall"]


def test_held_out_passes_never_reach_the_learner(drives, tmp_path):
    folder, powers = drives
    # The weakest beams, which set the scale, stay as they were.
    powers[280:] = powers[280:, ::-1]
    np.save(tmp_path / "powers.npy", powers)
    import_powers(tmp_path / "powers.npy", tmp_path / "other", tmp_path / "passes.npy")
    options = {"offline.holdout": 0.3, "offline.epochs": 2}
    results, weights = [], []
    for run in (folder, tmp_path / "other"):
        results.append(train([run], "dqn", run / "p.safetensors", options))
        weights.append(load_policy(run / "p.safetensors")[0]["weights"])
    np.testing.assert_array_equal(*weights)
    assert (results[0]["passes"], results[0]["slots"]) == (7, 560)
    options["offline.passes"] = "held-out"
    assert results[0]["held_out"] == evaluate([folder], None, folder / "p.safetensors", options)
    assert results[0]["held_out"]["slots"] == 120


def test_a_run_without_sweeps_trains_its_own_learner_to_the_same_weights(small, tmp_path, mocker):
    # With one pass and one epoch, the offline learner meets what the live one met.
    session.run(small(run__agent="dqn"), tmp_path / "run")
    result = train([tmp_path / "run"], "dqn", tmp_path / "p.safetensors", {"offline.epochs": 1})
    assert (result["slots"], result["held_out"]) == (60, None)
    live = load_policy(tmp_path / "run" / "policy.safetensors")[0]["weights"]
    np.testing.assert_allclose(load_policy(tmp_path / "p.safetensors")[0]["weights"], live, 0, 2e-3)


def test_a_run_without_sweeps_says_how_to_record_them(tracked, tmp_path):
    with pytest.raises(InputError, match="--agent sweep"):
        evaluate([tracked], "tracker")
    with pytest.raises(InputError, match="--agent sweep"):
        train([tracked], "dqn", tmp_path / "p.safetensors")
    assert not any(tmp_path.iterdir())


def test_sparse_sweeps_and_several_runs(small, swept, tmp_path):
    session.run(small(record__sweep_every=4), tmp_path / "sparse")
    events = []
    scores = evaluate([swept, tmp_path / "sparse"], "sweep", report=events.append)
    assert (scores["slots"], scores["top1"]) == (315, 1)
    assert scores["shortfall"] == pytest.approx(16 * 10e-6 / 0.01445, rel=1e-3)
    assert "one slot in 4" in events[0].text


def test_a_policy_carries_its_options_and_is_bound_to_its_testbed(small, drives, policy):
    config = small(run__agent="dqn", run__policy=policy).model_copy(update={"agents": {}})
    assert session.run(config)["slots"] == 60
    assert policy_agent(policy) == "dqn"
    with pytest.raises(InputError, match="another codebook"):
        session.run(small(run__agent="dqn", run__policy=policy, codebook__downtilt_deg=5))
    with pytest.raises(InputError, match="another codebook"):
        evaluate([drives[0]], policy=policy)
    with pytest.raises(InputError, match="another agent: dqn"):
        session.run(small(run__policy=policy))


def test_a_damaged_policy_is_refused(policy, tmp_path):
    data = policy.read_bytes()
    for damaged in (data[:-1], data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], b"\xff" * 64):
        (tmp_path / "p.safetensors").write_bytes(damaged)
        with pytest.raises(InputError, match=r"p\.safetensors"):
            load_policy(tmp_path / "p.safetensors")


def test_bad_requests_are_refused_before_any_training(swept, drives, policy, tmp_path):
    new = tmp_path / "p.safetensors"
    for message, arguments in {
        "does not learn": ([swept], "tracker", new),
        "never overwritten": ([swept], "dqn", policy),
        "another codebook": ([swept, drives[0]], "dqn", new),
        "named twice": ([swept, swept], "dqn", new),
        "cannot be changed": ([swept], "dqn", new, {"codebook.beams": 8}),
    }.items():
        with pytest.raises(InputError, match=message):
            train(*arguments)


def test_the_commands_on_measured_sweeps(beamloop, shared, tmp_path):
    stem = shared / "data" / "deepsense6g" / "scenario1"
    beamloop("import", f"{stem}_power.npy", "--passes", f"{stem}_pass.npy", "--out", "run")
    split = "--set", "offline.holdout=0.3"
    beamloop("train", "run", "--agent", "dqn", "--out", "p", *split, "--set", "offline.epochs=1")
    done = beamloop(
        "eval", "run", "--policy", "p", "--json", *split, "--set=offline.passes=held-out"
    )
    scores, passes = json.loads(done.stdout), np.load(f"{stem}_pass.npy")
    assert scores["slots"] == (passes > math.floor(0.7 * 29)).sum()
    assert scores["probes_per_slot"] <= 8
    assert len(Trace(tmp_path / "run")) == len(passes)


def test_two_trainings_cannot_share_one_out(swept, tmp_path):
    refusals = []

    def train_another(event):
        with pytest.raises(InputError, match="another command is writing") as refusal:
            train([swept], "dqn", tmp_path / "policy", {"offline.epochs": 1})
        refusals.append(refusal)
        stop.set()

    stop = threading.Event()
    train(
        [swept], "dqn", tmp_path / "policy", {"offline.epochs": 1}, report=train_another, stop=stop
    )
    assert refusals
    assert policy_agent(tmp_path / "policy") == "dqn"


def test_an_empty_list_of_runs_is_refused():
    with pytest.raises(InputError, match="at least one run folder"):
        evaluate([], "sweep")
