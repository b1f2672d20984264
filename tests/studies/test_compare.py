import csv
import json
import re
import signal
import socket
import threading
import time

import numpy as np
import psutil
import pytest
import scipy.stats

from beamloop.hil.compare.comparison import CELLS, compare, comparison_problems, default_folder
from beamloop.hil.compare.plan import parse_variations, plan_comparison
from beamloop.hil.config import load_config
from beamloop.hil.errors import InputError, Interrupted, RunError
from beamloop.hil.runs import session
from beamloop.hil.traces.spreadsheet import write_csv

SHORT = {"study.learn_slots": 30, "study.score_slots": 120}
AGENTS = ["hierarchical", "random"]
ARGUMENTS = [
    *("compare", "paper", "--agents", ",".join(AGENTS), "--seeds", 3),
    *(f"--set={key}={value}" for key, value in SHORT.items()),
]
FAULTY = """
from beamloop.agents.baselines import Random

class Faulty(Random):
    def decide(self, measurement):
        assert self.setup.seed != 1, "not this seed"
        return super().decide(measurement)
"""


def plan_of(names=AGENTS, seeds=3, vary=None, overrides=None):
    return plan_comparison(load_config("paper", SHORT | (overrides or {})), names, seeds, vary)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return compare(plan_of(), tmp_path_factory.mktemp("compare"), jobs=1)


def scores_of(result):
    """Less the cells' names, which change with the source code."""
    return result["agents"], [{**cell, "name": None} for cell in result["cells"]]


def test_means_and_intervals_are_those_of_single_runs(result):
    given = SHORT | {"run.agent": "hierarchical", "run.transport": "direct"}
    runs = [
        session.run(load_config("paper", given | {"run.seed": n}), study=True) for n in range(3)
    ]
    shortfalls, means = [run["shortfall"] for run in runs], result["agents"]["hierarchical"]
    expected = scipy.stats.ttest_1samp(shortfalls, 0).confidence_interval(0.95)
    assert means["shortfall"] == pytest.approx(np.mean(shortfalls))
    assert means["intervals"]["shortfall"] == pytest.approx(expected)
    assert (means["slots"], means["learn_probes"]) == (120, 30 * 8)
    assert means["genie_rate"] == pytest.approx(result["agents"]["random"]["genie_rate"])


def test_a_study_scores_alike_whatever_transport_its_config_names(result):
    config = load_config("paper", SHORT | {"run.agent": "hierarchical"})
    assert config.run.transport == "zmq"
    assert session.run(config, study=True)["shortfall"] == result["cells"][0]["shortfall"]


@pytest.mark.parametrize(
    ("given", "launch"),
    [({"run.realtime": True}, True), ({"run.backend": "emulator"}, True), ({}, False)],
)
def test_a_study_is_refused_where_the_nodes_would_drive_other_routes(given, launch):
    with pytest.raises(InputError, match="need the sim backend, in lockstep"):
        session.run(load_config("phaser", given), study=True, launch=launch)


def test_a_curve_has_a_shortfall_only_where_slots_are_scored(result):
    curve = result["cells"][0]["curve"]
    assert curve["slot"] == list(range(2, 151, 2))
    assert [value is None for value in curve["shortfall"]] == [True] * 15 + [False] * 60
    measured = np.mean(curve["measured_rate"][15:])
    assert measured == pytest.approx(result["cells"][0]["effective_rate"], rel=0.02)


def test_the_command_gives_the_same_on_two_processes(beamloop, tmp_path, result):
    done = beamloop(*ARGUMENTS, "--jobs", 2, "--report")
    (out,) = (tmp_path / "runs").iterdir()
    assert scores_of(json.loads((out / "compare.json").read_text())) == scores_of(result)
    shortfall = result["agents"]["random"]["shortfall"]
    assert float(rows_of(out / "compare.csv")[1]["shortfall"]) == shortfall
    assert f"{shortfall:.2%}" in done.stdout
    assert "6/6" in done.stderr
    assert (out / "report.html").exists()
    assert not list(out.rglob("*.sigmf-data"))


def test_a_dask_cluster_gives_the_same(tmp_path, result):
    from distributed import LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "local_directory": tmp_path / "dask", "scheduler_kwargs": quiet}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        found = compare(plan_of(), tmp_path / "out", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 6
    assert scores_of(found) == scores_of(result)


def test_a_silent_scheduler_is_named(tmp_path, mocker):
    mocker.patch("beamloop.hil.compare.workers.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="no Dask scheduler answers"):
            compare(plan_of(), tmp_path, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:x", "127.0.0.1", "foo://127.0.0.1:1"])
def test_a_mistyped_scheduler_is_refused(tmp_path, address):
    with pytest.raises(InputError, match="write tcp://HOST:PORT"):
        compare(plan_of(), tmp_path, scheduler=address)


def test_an_interrupted_study_goes_on_in_the_same_folder(tmp_path, monkeypatch, result):
    monkeypatch.chdir(tmp_path)
    plan, stop, kept = plan_of(), threading.Event(), []
    out = default_folder(plan, "paper")
    with pytest.raises(Interrupted, match="1 of 6"):
        compare(plan, out, jobs=1, progress=lambda *_: stop.set(), stop=stop)
    assert default_folder(plan, "paper") == out
    assert compare(plan, out, jobs=1, progress=lambda *told: kept.append(told[2])) == result
    assert kept == [True] + [False] * 5
    assert default_folder(plan, "paper") != out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(spawn, tmp_path, number):
    endless = "--vary=study.score_slots=10,100000000"
    options = "--agents=random", "--jobs=2", "--out=out", "--set=study.learn_slots=0"
    process = spawn("compare", "paper", *options, endless)
    while not list(tmp_path.glob(f"out/{CELLS}/*.json")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    errors = process.communicate()[1]  # which ends only once the workers have let go of the pipe
    assert len(workers) >= 2
    assert "Traceback" not in errors
    assert number == signal.SIGKILL or "the same command goes on" in errors


def test_a_folder_takes_more_seeds_but_no_other_study(tmp_path):
    compare(plan_of(["random"], 1), tmp_path, jobs=1)
    assert compare(plan_of(["random"], 2), tmp_path, jobs=1)["agents"]["random"]["seeds"] == 2
    before = (tmp_path / "compare.json").read_bytes()
    for other in (plan_of(["random"], 1), plan_of(["random"], 2, None, {"scene.speed_kmh": 9})):
        with pytest.raises(InputError, match="never overwritten"):
            compare(other, tmp_path, jobs=1)
    with pytest.raises(InputError, match="never overwritten"):
        compare(plan_of(), tmp_path / CELLS, jobs=1)
    assert (tmp_path / "compare.json").read_bytes() == before


def test_a_failed_cell_spares_the_others_and_an_edited_agent_starts_anew(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "faulty_agent.py").write_text(FAULTY)
    plan = plan_of(["faulty_agent:Faulty"])
    with pytest.raises(RunError, match=r"seed 1: .*not this seed.*2 of 3 runs are kept"):
        compare(plan, tmp_path / "out", jobs=1)
    (tmp_path / "faulty_agent.py").write_text(FAULTY.replace("!= 1", "!= 9"))
    assert plan_of(["faulty_agent:Faulty"]).digest != plan.digest


def test_a_change_to_a_module_that_the_agent_imports_starts_anew(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab_tools").mkdir()
    (tmp_path / "layered_agent.py").write_text("import lab_tools.first\n" + FAULTY)
    (tmp_path / "lab_tools/first.py").write_text("def later():\n    from . import second\n")
    digests = []
    for name, text in (("second", "A = 1"), ("second", "A = 2"), ("unused", "A = 3")):
        (tmp_path / f"lab_tools/{name}.py").write_text(text)
        digests.append(plan_of(["layered_agent:Faulty"], 1).digest)
    assert digests[0] != digests[1] == digests[2]


def test_an_agent_that_exits_fails_its_cell(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = FAULTY.replace('assert self.setup.seed != 1, "not this seed"', "raise SystemExit")
    (tmp_path / "exiting_agent.py").write_text(source)
    with pytest.raises(RunError, match=r"1 failed.*SystemExit"):
        compare(plan_of(["exiting_agent:Faulty"], 1), tmp_path / "out", jobs=1)


def change_a_digit(path, after):
    text, count = re.subn(
        rf"({after}\D*)(\d)", lambda m: f"{m[1]}{int(m[2]) ^ 1}", path.read_text(), count=1
    )
    assert count
    path.write_text(text)


def test_a_changed_digit_is_noticed_and_mended(tmp_path):
    plan, events = plan_of(["random"], 1), []
    whole = compare(plan, tmp_path, jobs=1)
    assert (comparison_problems(tmp_path), json.loads((tmp_path / "compare.json").read_text())) == (
        [],
        whole,
    )
    change_a_digit(tmp_path / "config.toml", "seed")
    assert "config.toml does not agree" in comparison_problems(tmp_path)[0]
    for path in (*(tmp_path / CELLS).iterdir(), tmp_path / "compare.json"):
        change_a_digit(path, "shortfall")
    assert ["fails its checksum" in problem for problem in comparison_problems(tmp_path)] == [
        True
    ] * 2
    assert compare(plan, tmp_path, jobs=1, report=events.append) == whole
    assert ([event.kind for event in events], comparison_problems(tmp_path)) == (["damaged"], [])


def test_a_renamed_folder_is_followed(tmp_path):
    def rename(*_):
        if not (tmp_path / "kept").exists():
            (tmp_path / "out").rename(tmp_path / "kept")
            (tmp_path / "out" / CELLS).mkdir(parents=True)

    compare(plan_of(["random"], 2), tmp_path / "out", jobs=1, progress=rename)
    assert not list((tmp_path / "out").rglob("*.json"))
    assert len(list((tmp_path / "kept").rglob("*.json"))) == 3


def test_varied_speed_changes_the_overhead_and_samples_are_kept_if_asked(tmp_path):
    plan = plan_of(["hierarchical"], 1, parse_variations(["scene.speed_kmh=40,120"]))
    assert compare(plan, tmp_path, jobs=1) == compare(plan, tmp_path, jobs=1, samples=True)
    slow, fast = rows_of(tmp_path / "compare.csv")
    left = [1 - 8 * 10e-6 * speed_kmh / 3.6 / 0.3212 for speed_kmh in (40, 120)]
    ratio = float(fast["effective_rate"]) / float(slow["effective_rate"])
    assert (slow["scene.speed_kmh"], slow["shortfall_low"]) == ("40", "")
    assert ratio == pytest.approx(left[1] / left[0], rel=1e-4)
    assert len(list(tmp_path.glob("runs/*/bs0.sigmf-data"))) == 2


def test_a_policy_goes_to_its_own_agent_only(tmp_path):
    given = {"run.agent": "dqn", "run.frozen": True, "run.slots": 1, "run.transport": "direct"}
    session.run(load_config("paper", given), tmp_path)
    deployed = {"run.policy": tmp_path / "policy.safetensors", "run.frozen": True}
    cells = plan_of(["dqn", "supervised"], 1, None, deployed).cells
    assert [(bool(c.config.run.policy), c.config.run.frozen) for c in cells] == [(1, 1), (0, 0)]
    with pytest.raises(InputError, match="was made for dqn"):
        plan_of(["sweep"], 1, None, deployed)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=40, 80.5,", [40, 80.5]),
        (" A = matched, printed", ["matched", "printed"]),
        ("a=[8,1],[32,8]", [[8, 1], [32, 8]]),
        ("a=true,false", [True, False]),
    ],
)
def test_variations_are_read_as_typed(text, values):
    assert parse_variations([text]) == {"a": values}


@pytest.mark.parametrize(
    ("names", "seeds", "vary", "message"),
    [
        ([], 1, [], "name at least one"),
        (["trackr"], 1, [], "did you mean 'tracker'"),
        (["sweep", "Sweep"], 1, [], "given twice"),
        (["sweep"], 0, [], "at least 1"),
        (["sweep"], 10**12, [], "the limit is"),
        (["sweep"], 1, ["scene.speed_kmh"], "write KEY=V1,V2"),
        (["sweep"], 1, ["scene.speed_kmh=40,fast"], "scene.speed_kmh"),
        (["sweep"], 1, ["scene.speed_kmh=40,40.0"], "given twice"),
        (["sweep"], 1, ["run.seed=1,2"], "use --seeds"),
        (["sweep"], 1, ["run.backend=hardware"], "run.backend|hardware"),
    ],
)
def test_a_bad_request_is_refused_before_anything_runs(names, seeds, vary, message):
    with pytest.raises(InputError, match=message):
        plan_of(names, seeds, parse_variations(vary))


def test_text_in_a_spreadsheet_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", ["=a", "b", "c"], [["=1+1", -1.5, '\t@x,"y"']])
    assert rows_of(tmp_path / "t.csv") == [{"'=a": "'=1+1", "b": "-1.5", "c": '\'\t@x,"y"'}]


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    """By agent and seed, from runs of one slot."""
    paths = {}
    for agent, seed in (("dqn", 0), ("dqn", 2), ("supervised", 0)):
        given = {"run.agent": agent, "run.seed": seed, "run.slots": 1, "run.transport": "direct"}
        session.run(load_config("paper", given), folder := tmp_path_factory.mktemp("policy"))
        paths[agent, seed] = folder / "policy.safetensors"
    return paths


def test_each_agent_gets_its_own_policy_on_seeds_that_none_has_seen(policies):
    first, second, other = policies.values()
    plan = plan_of([f"dqn={second}", f"supervised={other}", "sweep"], 2, None, {"run.frozen": True})
    assert [(c.group, c.config.run.policy, c.config.run.frozen) for c in plan.cells[:3]] == [
        ("dqn", second, True),
        ("supervised", other, True),
        ("sweep", None, False),
    ]
    assert plan.seeds == [3, 4]
    assert list(plan.policies.values()) == [second, other]
    assert "dqn={},supervised={},sweep".format(*plan.policies) in plan.command
    with pytest.raises(InputError, match="made for dqn"):
        plan_of([f"supervised={first}"], 1)


def test_a_row_is_labelled_with_the_policy_that_it_used(policies):
    first, second, other = policies.values()
    varied = plan_of(["dqn", "supervised", "sweep"], 1, {"run.policy": [first, other]})
    twice = plan_of([f"dqn={first}", f"dqn={second}"], 1)
    assert [(c.group, c.config.run.policy) for c in (*varied.cells, *twice.cells)] == [
        (f"dqn (run.policy={first})", first),
        (f"supervised (run.policy={other})", other),
        ("sweep (run.policy=none)", None),
        (f"dqn (run.policy={first})", first),
        (f"dqn (run.policy={second})", second),
    ]


def test_agents_are_set_against_each_other_seed_by_seed(beamloop, tmp_path):
    slots = "--set=study.learn_slots=20", "--set=study.score_slots=40"
    done = beamloop(
        "compare", "paper", "--agents=random,sweep", "--seeds=3", "--jobs=1", "--out=o", *slots
    )
    result = json.loads((tmp_path / "o/compare.json").read_text())
    random, sweep = np.reshape([cell["shortfall"] for cell in result["cells"]], (3, 2)).T
    (pair,) = result["differences"]
    assert (pair["better"], pair["worse"], pair["seeds_won"]) == ("sweep", "random", 3)
    assert pair["interval"] == pytest.approx(
        scipy.stats.ttest_rel(random, sweep).confidence_interval()
    )
    assert f"sweep loses {100 * (random - sweep).mean():.2f} ±" in done.stdout
    assert "unscored" in done.stdout
    assert " 320 " in done.stdout  # 20 sweeps of 16 beams
