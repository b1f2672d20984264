"""Signals and lost terminals, with real processes and agents that never come back."""

import json
import os
import pty
import signal
import subprocess

import psutil
import pytest

from beamloop.hil.launch.children import Children
from beamloop.hil.traces.policy import load_policy
from beamloop.hil.traces.reader import Trace
from beamloop.hil.traces.verify import verify
from benchmarks.stopping import AGENTS_SOURCE
from benchmarks.watching import slots_in, wait_for
from tests.conftest import command_line

SMALL = "paper", "--transport", "direct"
REALTIME = "paper", "--realtime", "--set", "loop.reply_timeout_s=1"
ENDLESS = "--slots", 100_000
OFTEN = "--set", "record.checkpoint_every=10"  # which commits the slots before it
SOON_S = 30
"""The agents are stuck for good. benchmarks/stopping.py measures the two seconds."""


@pytest.fixture(autouse=True)
def agents(tmp_path):
    (tmp_path / "stuck.py").write_text(AGENTS_SOURCE)


@pytest.fixture
def stop_stuck(spawn, tmp_path):
    """Starts a command, signals it once its agent is stuck, and returns its status and output."""

    def stop(*arguments, number=signal.SIGINT):
        process = spawn(*arguments)
        wait_for(lambda: (tmp_path / "is-stuck").exists() or process.poll() is not None)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        output = "".join(process.communicate(timeout=SOON_S))  # all its children share the pipes
        assert "Traceback" not in output
        wait_for(lambda: all(_is_gone(member) for member in family))
        return process.returncode, output

    return stop


def _is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_whole(folder):
    verdict, trace = verify(folder), Trace(folder)
    assert (verdict.problems, verdict.finished) == ([], True)
    assert trace.summary["slots"] == verdict.slots
    return verdict.slots


@pytest.mark.parametrize(
    ("agent", "mode", "number"),
    [
        ("SleepsInDecide", SMALL, signal.SIGINT),
        ("SpinsInLearn", SMALL, signal.SIGHUP),
        ("SleepsInState", SMALL, signal.SIGINT),
        ("SleepsInLearn", REALTIME, signal.SIGTERM),
    ],
)
def test_a_signal_ends_a_stuck_run_with_a_whole_folder(stop_stuck, tmp_path, agent, mode, number):
    arguments = "run", *mode, *ENDLESS, "--agent", f"stuck:{agent}", "--out", "run"
    status, output = stop_stuck(*arguments, *OFTEN, number=number)
    assert (status, "shortfall" in output) == (0, True), output
    assert assert_whole(tmp_path / "run") > 0
    assert "interrupted" in [event.kind for event in Trace(tmp_path / "run").events()]


def test_compiled_code_that_keeps_the_interpreter_lock_is_killed_last(stop_stuck, tmp_path):
    arguments = "run", *SMALL, *ENDLESS, "--agent", "stuck:FreezesInDecide", "--out", "run"
    status, output = stop_stuck(*arguments, *OFTEN)
    assert (status, "inside compiled code" in output) == (-signal.SIGKILL, True)
    assert assert_whole(tmp_path / "run") >= 20


def test_a_signal_does_not_wait_for_a_compiler(stop_stuck, tmp_path):
    status, output = stop_stuck("run", *SMALL, "--agent", "stuck:CompilesForEver", "--out", "run")
    assert (status, "interrupted" in output) == (1, True)
    assert not (tmp_path / "run").exists()


def test_train_and_eval_end_too_and_train_keeps_what_it_learned(stop_stuck, beamloop, tmp_path):
    beamloop("run", *SMALL, "--agent", "sweep", "--slots", 60, "--out", "sweeps")
    stop_stuck("train", "sweeps", "--agent", "stuck:SleepsInDecide", "--out", "policy")
    assert load_policy(tmp_path / "policy")[0]["updates"] > 10
    assert {path.name for path in tmp_path.glob(".*")} == set()
    (tmp_path / "is-stuck").unlink()
    assert stop_stuck("eval", "sweeps", "--agent", "stuck:SleepsInDecide")[0] == 130


def test_a_child_that_ends_early_is_reported():
    events = []
    with Children(events.append) as children:
        children.start(["--version"], stdout=subprocess.DEVNULL)
        wait_for(lambda: events)
    assert [event.text for event in events] == ["`beamloop --version` ended with status 0"]


def test_no_stuck_worker_outlives_a_comparison(stop_stuck):
    status, output = stop_stuck(
        "compare", "paper", "--agents=stuck:FreezesInDecide", "--seeds=2", "--jobs=2"
    )
    assert (status, "interrupted" in output) == (1, True)


def test_an_agent_that_exits_fails_the_run(beamloop, tmp_path):
    done = beamloop("run", *SMALL, "--agent", "stuck:Exits", "--out", "run", status=1)
    assert "SystemExit" in done.stderr
    assert assert_whole(tmp_path / "run") > 0


@pytest.mark.parametrize("mode", [SMALL, REALTIME], ids=["lockstep", "realtime"])
def test_a_closed_pipe_loses_nothing(tmp_path, mode):
    reading, writing = os.pipe()
    os.close(reading)
    options = "--slots", 150, "--out", "run", "--report" if mode is SMALL else "--no-report"
    line = command_line(["run", *mode, "--agent", "stuck:Chatty", *options])
    status = subprocess.call(line, cwd=tmp_path, stdout=writing, stderr=writing)
    os.close(writing)
    assert (status, assert_whole(tmp_path / "run")) == (0, 150)
    assert (tmp_path / "run" / "report.html").exists() == (mode is SMALL)


def test_a_terminal_that_stalls_and_hangs_up_loses_nothing(tmp_path):
    ours, theirs = pty.openpty()
    line = command_line(["run", *SMALL, "--agent", "stuck:Chatty", *ENDLESS, "--out", "run"])
    with subprocess.Popen(line, cwd=tmp_path, stdout=theirs, stderr=theirs) as process:
        try:
            os.close(theirs)
            wait_for(lambda: len(slots_in(tmp_path / "run")) > 1000)  # far more than it can hold
            os.close(ours)
            process.send_signal(signal.SIGHUP)
            assert process.wait(SOON_S) == 0
        finally:
            process.kill()
    assert json.loads((tmp_path / "run/summary.json").read_text())["slots"] > 1000
    assert_whole(tmp_path / "run")
