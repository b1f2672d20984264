import gc
import resource
import shutil
import signal
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from beamloop.agents import Agent, Decision
from beamloop.hil.config import dump_config
from beamloop.hil.errors import InputError, RunError
from beamloop.hil.offline.replay import replay
from beamloop.hil.runs import session
from beamloop.hil.traces.policy import load_policy
from beamloop.hil.traces.reader import Trace
from beamloop.hil.traces.verify import verify
from beamloop.hil.traces.writer import TraceWriter


class Counter(Agent):
    """A user's agent that remembers something, but has no `state`."""

    served = 0

    def start(self):
        return self.setup.on_every_node([])

    def decide(self, measurement):
        self.served += 1
        return Decision(self.start(), np.full(self.setup.nodes, self.served % 16, np.int16))


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def wait_for_slots(folder, count, process):
    """Returns how many slots were seen to be committed."""
    while not (folder / "run.json").exists() or (seen := len(Trace(folder))) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return seen


@pytest.fixture
def config_file(small, tmp_path):
    def write(**options):
        (tmp_path / "run.toml").write_text(dump_config(small(**options)))
        return tmp_path / "run.toml"

    return write


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        *((agent, {}) for agent in ("dqn", "tracker", "random", "counter")),
        ("dqn", {"agents__dqn__learn_sweeps": 100}),
    ],
)
def test_a_run_in_parts_equals_a_whole_one(
    small, tmp_path, assert_same_run, mocker, agent, options
):
    mocker.patch("beamloop.agents.registry._installed", return_value=f"{__name__}:Counter")
    config = small(run__agent=agent, run__slots=150, record__checkpoint_every=40, **options)
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    session.run(config, whole)
    mocker.patch("beamloop.hil.runs.recording.BATCH_SLOTS", 9)
    for _ in range(150):
        stop, events = threading.Event(), []
        progress = lambda rows, stop=stop: rows["slot"][-1] % 4 or stop.set()  # noqa: E731
        summary = session.run(
            config, parts, resume=True, progress=progress, stop=stop, report=events.append
        )
        assert "diverged" not in [event.kind for event in events]
        if summary["slots"] == 150:
            break
    assert sum(event.kind == "resumed" for event in Trace(parts).events()) > 1
    assert_same_run(whole, parts)


def test_a_learner_that_is_killed_twice_ends_as_if_it_never_was(
    small, config_file, spawn, tmp_path, assert_same_run
):
    options = {"run__agent": "dqn", "run__slots": 1500, "record__checkpoint_every": 300}
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    for slots in (400, 900):
        process = spawn("run", config_file(**options), "--out", killed, "--resume")
        seen = wait_for_slots(killed, slots, process)
        process.kill()
        process.wait()
        verdict = verify(killed)
        assert (verdict.problems, verdict.slots >= seen) == ([], True)
        assert load_policy(killed / "policy.safetensors")[1]["agent"] == "dqn"
    session.run(small(**options), killed, resume=True)
    session.run(small(**options), whole)
    assert_same_run(whole, killed)
    weights = [load_policy(run / "policy.safetensors")[0]["weights"] for run in (whole, killed)]
    np.testing.assert_array_equal(*weights)


def test_a_real_time_run_that_is_killed_verifies_and_replays(config_file, spawn, tmp_path):
    config = config_file(run__realtime=True, run__transport="zmq", run__slots=100_000)
    folder, seen = tmp_path / "run", 0
    for ending in (signal.SIGKILL, signal.SIGINT):
        process = spawn("run", config, "--out", folder, "--resume")
        seen = wait_for_slots(folder, seen + 30, process)
        process.send_signal(ending)
        process.communicate()
        verdict = verify(folder)
        assert (verdict.problems, verdict.slots >= seen) == ([], True)
        seen = verdict.slots
    assert (process.returncode, verdict.finished) == (0, True)
    assert Trace(folder).slots()["restarted"].sum() == 1
    assert (replay(folder).slots, Trace(folder).summary["slots"]) == (seen, seen)


@pytest.mark.parametrize("checkpoint", ["ahead", "missing"])
def test_torn_ends_are_dropped_on_resume(small, tracked, copy, assert_same_run, checkpoint):
    (copy / "summary.json").unlink()
    if checkpoint == "missing":
        (copy / "checkpoint.safetensors").unlink()
    with (copy / "slots.bin").open("r+b") as slots, (copy / "events.jsonl").open("a") as events:
        slots.truncate(Trace(copy).slot_dtype.itemsize * 31 + 17)
        events.write('{"kind": "cut sh')
    session.run(small(), copy, resume=True)
    assert not verify(copy).problems
    assert_same_run(tracked, copy)


def test_resume_refuses_and_changes_nothing(small, copy):
    def refused(error, message, config):
        before = {path: path.read_bytes() for path in copy.iterdir()}
        with pytest.raises(error, match=message):
            session.run(config, copy, resume=True)
        assert {path: path.read_bytes() for path in copy.iterdir()} == before

    refused(InputError, r"run\.seed = 0, not 1", small(run__seed=1))
    refused(InputError, "60 slots already", small(run__slots=10))
    with TraceWriter(copy):
        refused(InputError, "another run is writing", small(run__slots=70))
    (copy / "bs1.sigmf-data").write_bytes(bytes(5000))
    refused(RunError, "bs1.sigmf-data: slot 0 is cut off", small(run__slots=70))
    (copy / "checkpoint.safetensors").write_bytes(b"nonsense")
    refused(InputError, "remove it", small(run__slots=70))


def test_resume_leaves_a_folder_that_is_no_run_alone(small, tmp_path):
    (tmp_path / "thesis.tex").write_text("...")
    with pytest.raises(InputError, match="not a run folder"):
        session.run(small(), tmp_path, resume=True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_resume_starts_over_if_the_folder_was_never_finished(small, tracked, tmp_path):
    (tmp_path / "slots.bin").touch()
    shutil.copy(tracked / "config.toml", tmp_path)
    assert session.run(small(), tmp_path, resume=True)["slots"] == verify(tmp_path).slots == 60


def test_a_failed_write_keeps_a_whole_folder(small, tracked, tmp_path, assert_same_run, mocker):
    mocker.patch("beamloop.hil.runs.recording.BATCH_SLOTS", 8)
    folder = tmp_path / "run"
    with file_size_limit(80_001), pytest.raises(RunError, match="slots are safe"):
        session.run(small(), folder)
    verdict = verify(folder)
    assert (verdict.problems, verdict.finished) == ([], True)
    assert 0 < verdict.slots == Trace(folder).summary["slots"] < 60
    assert (folder / "bs0.sigmf-data").stat().st_size % 512 == 0
    session.run(small(), folder, resume=True)
    assert_same_run(tracked, folder)


def test_a_filling_disk_stops_the_run_with_its_policy(small, tmp_path, mocker):
    mocker.patch("beamloop.hil.runs.recording.BATCH_SLOTS", 1)
    mocker.patch("beamloop.hil.traces.writer.free_bytes", side_effect=[1 << 40] * 20 + [1 << 20])
    with pytest.raises(RunError, match="the disk is full; its 21 slots are safe"):
        session.run(small(run__agent="dqn"), tmp_path / "run")
    assert verify(tmp_path / "run").slots == 21
    assert (tmp_path / "run" / "policy.safetensors").exists()


def test_a_run_that_cannot_fit_is_refused_first(small, tmp_path):
    config = small(run__agent="sweep", run__slots=2_000_000_000, codebook__beams=256)
    with pytest.raises(InputError, match="free space"):
        session.run(config, tmp_path / "deep" / "run")
    assert not any(tmp_path.iterdir())


def test_a_second_run_is_refused_while_the_first_still_waits_for_its_nodes(small, tmp_path):
    refusals = []

    def start_another(event):
        if event.kind == "joined" and not refusals:
            with pytest.raises(InputError, match="another run is writing") as refusal:
                session.run(small(), tmp_path / "run")
            refusals.append(refusal)

    assert session.run(small(), tmp_path / "run", report=start_another)["slots"] == 60
    assert len(refusals) == 1


def test_a_resumed_run_leaves_no_file_open_for_the_garbage_collector(small, copy):
    gc.disable()
    try:
        session.run(small(run__slots=70), copy, resume=True)
        assert not [own.path for own in psutil.Process().open_files() if str(copy) in own.path]
    finally:
        gc.enable()
