"""The commands of the control loop, as real processes."""

import json
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

from benchmarks.watching import free_endpoint, slots_in, wait_for, wait_serving

ENDLESS = "--slots", 100_000
# Slots long enough for a busy test machine.
REALTIME = "--realtime", "--set", "loop.reply_timeout_s=0.3"


def running(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]


def node_processes(run):
    (host,) = psutil.Process(run.pid).children()
    return host.children()


def test_a_run_leaves_its_folder_and_prints_its_scores(beamloop, tmp_path):
    done = beamloop("run", "paper", "--slots", 150, "--report")
    (folder,) = (tmp_path / "runs").iterdir()
    expected = {"run.json", "bs0.sigmf-meta", "events.jsonl", "policy.safetensors", "report.html"}
    assert expected <= {path.name for path in folder.iterdir()}
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["slots"], summary["probes_per_slot"], summary["missed_slots"]) == (150, 2, 0)
    assert summary["shortfall"] == pytest.approx(
        1 - summary["effective_rate"] / summary["genie_rate"]
    )
    assert 0 < summary["loop_us"]["p50"] <= summary["loop_us"]["p99"]
    assert f"{summary['shortfall']:.2%}" in done.stdout
    assert (folder / "bs0.sigmf-data").stat().st_size == 150 * 2 * 128 * 4


def test_bad_input_gets_one_line_and_an_existing_folder_is_kept(beamloop, tmp_path):
    (tmp_path / "lab.toml").write_text('extends = "street"\n[scene]\nsped_kmh = 3\n')
    message = beamloop("run", "lab.toml", status=2).stderr
    assert message == "error: lab.toml: scene.sped_kmh: unknown key; did you mean speed_kmh?\n"
    assert "never overwritten" in beamloop("run", "street", "--out", ".", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["lab.toml"]


def test_help_loads_nothing_heavy():
    heavy = "{'torch', 'numba', 'numpy', 'adi'}"
    script = f"import sys, beamloop.hil.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_nodes_start_before_or_after_a_controller_and_outlive_it(spawn, beamloop, tmp_path):
    at = "--endpoint", free_endpoint()
    early = spawn("node", "street", "--name", "bs0", "--name", "BS1", *at)
    assert "is ready" in early.stderr.readline()
    options = "--agent", "tracker", "--slots", 50
    controller = spawn("controller", "street", *options, *at, "--out", "first")
    assert "waiting for the nodes" in controller.stderr.readline()
    refusal = beamloop("node", "street", "--name", "bs2", "--seed", 9, *at, status=1).stderr
    assert "refused bs2: its simulated world differs" in refusal
    late = [spawn("node", "street", "--name", name, *at) for name in ("bs2", "bs3")]
    assert controller.wait() == 0
    beamloop("controller", "street", *options, *at, "--out", "second")
    beamloop("run", "street", *options, "--out", "third")
    assert (
        len(
            {
                (tmp_path / out / "bs2.sigmf-data").read_bytes()
                for out in ("first", "second", "third")
            }
        )
        == 1
    )
    node = psutil.Process(late[0].pid)
    assert node.memory_info().rss < 250e6
    assert not any("torch" in region.path for region in node.memory_maps())
    for process in (early, *late):
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


@pytest.mark.parametrize("mode", [(), REALTIME], ids=["lockstep", "realtime"])
def test_ctrl_c_leaves_a_whole_folder_a_policy_and_no_process(mode, spawn, beamloop, tmp_path):
    run = spawn("run", "paper", *ENDLESS, *mode, "--out", "run")
    wait_for(lambda: len(slots_in(tmp_path / "run")) > 20)
    family = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(signal.SIGINT)
    assert run.wait() == 0
    assert len(family) == 5
    assert not running(family)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["slots"] == json.loads(beamloop("verify", "run", "--json").stdout)["slots"]
    assert (tmp_path / "run/policy.safetensors").exists()


def test_the_nodes_do_not_outlive_a_killed_run(spawn, tmp_path):
    run = spawn("run", "street", "--agent", "random", *ENDLESS, *REALTIME, "--out", "run")
    wait_for(lambda: len(slots_in(tmp_path / "run")))
    family = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    assert wait_for(lambda: not running(family))


def test_in_lockstep_a_dead_node_fails_the_run(spawn, tmp_path):
    run = spawn("run", "street", "--agent", "random", *ENDLESS, "--out", "run")
    wait_for(lambda: len(slots_in(tmp_path / "run")))
    nodes = node_processes(run)
    nodes[0].kill()
    assert "ended with status -9" in run.communicate()[1]
    assert run.returncode == 1
    assert not running(nodes)


def test_in_real_time_nodes_that_hang_or_die_are_masked_and_come_back(spawn, tmp_path):
    run = spawn("run", "street", "--agent", "tracker", *ENDLESS, *REALTIME, "--out", "run")

    serving = partial(wait_serving, tmp_path / "run")
    serving(4)
    nodes = node_processes(run)
    nodes[0].suspend()
    serving(3)
    nodes[0].resume()
    serving(4)
    nodes[1].kill()
    wait_for(lambda: "restarted" in (tmp_path / "run/events.jsonl").read_text())
    serving(4)
    run.terminate()
    assert "did not answer in time; it is masked" in run.communicate()[1]
    assert len(json.loads((tmp_path / "run/summary.json").read_text())["outages"]) >= 2
    slots = slots_in(tmp_path / "run")
    assert slots["time_s"][-1] - slots["time_s"][0] > 0.9 * 14.45e-3 * (len(slots) - 3)
