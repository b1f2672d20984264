"""Cut or edited small files, damaged slots, and other programs at work in a run folder."""

import json
import re
import shutil
import subprocess

import pytest
import sigmf

from beamloop.hil.errors import RunError
from beamloop.hil.runs import session
from beamloop.hil.traces.files import Damage
from beamloop.hil.traces.reader import Trace
from beamloop.hil.traces.tail import Synced
from beamloop.hil.traces.verify import verify


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def zero(path, start, stop=None):
    data = bytearray(path.read_bytes())
    data[start:stop] = bytes(len(data[start:stop]))
    path.write_bytes(data)


@pytest.mark.parametrize(
    "name", ["summary.json", "run.json", "run.backup.json", "config.toml", "bs1.sigmf-meta"]
)
def test_a_cut_small_file_costs_no_slot_and_is_made_again(small, tracked, copy, name):
    (copy / name).write_bytes((tracked / name).read_bytes()[:100])
    verdict = verify(copy)
    assert (verdict.slots, [name in problem for problem in verdict.problems]) == (60, [True])
    session.run(small(), copy, resume=True)
    assert not verify(copy).problems
    assert (copy / name).read_bytes() == (tracked / name).read_bytes()


@pytest.mark.parametrize(("name", "key"), [("summary.json", "shortfall"), ("config.toml", "seed")])
def test_a_changed_digit_is_noticed_and_changed_line_ends_are_not(copy, name, key):
    text = (copy / name).read_text()
    (copy / name).write_bytes(text.replace("\n", "\r\n").encode())
    assert not verify(copy).problems
    (copy / name).write_text(re.sub(rf"({key}\D*)0", r"\g<1>1", text, count=1))
    (problem,) = verify(copy).problems
    assert name in problem
    assert (Trace(copy).summary is None) == (name == "summary.json")


def test_a_summary_that_lost_its_checksum_is_not_believed(copy):
    (copy / "summary.json").write_text(json.dumps(Trace(copy).summary))
    assert "fails its checksum" in verify(copy).problems[0]


@pytest.mark.parametrize("name", ["slots.bin", "captures.bin", "bs2.sigmf-data"])
@pytest.mark.parametrize("killed", [False, True])
def test_damage_in_the_middle_is_refused_with_a_repair_that_works(
    small, tracked, copy, assert_same_run, name, killed
):
    if killed:
        Synced(60, Trace(copy).slots(-1)["time_s"][0]).write(copy)
        (copy / "summary.json").unlink()
    middle = (copy / name).stat().st_size // 2
    zero(copy / name, middle, middle + 64)
    before = contents(copy)
    with pytest.raises(Damage, match=f"{name}: slot .*then run: ") as refusal:
        session.run(small(run__slots=70), copy, resume=True)
    assert contents(copy) == before
    subprocess.run(str(refusal.value).partition("then run: ")[2], shell=True, check=True)
    session.run(small(), copy, resume=True)
    assert_same_run(tracked, copy)


@pytest.mark.parametrize("name", ["slots.bin", "captures.bin", "bs2.sigmf-data"])
def test_a_zeroed_end_is_no_part_of_a_run_unless_it_was_synced_long_before(copy, name):
    last_s = Trace(copy).slots(-1)["time_s"][0]
    (copy / "summary.json").unlink()
    zero(copy / name, (copy / name).stat().st_size * 19 // 20)
    verdict = verify(copy)
    assert (verdict.problems, 50 < verdict.slots < 60, len(Trace(copy))) == (
        [],
        True,
        verdict.slots,
    )
    Synced(60, last_s + 600).write(copy)
    assert name in verify(copy).problems[0]


def test_a_running_folder_that_is_renamed_leaves_its_successor_alone(small, tracked, tmp_path):
    def rename(rows):
        if not (tmp_path / "kept").exists():
            (tmp_path / "run").rename(tmp_path / "kept")
            shutil.copytree(tracked, tmp_path / "run")

    session.run(
        small(run__slots=50, record__checkpoint_every=10), tmp_path / "run", progress=rename
    )
    assert contents(tmp_path / "run") == contents(tracked)
    verdict = verify(tmp_path / "kept")
    assert (verdict.problems, verdict.finished, verdict.slots) == ([], True, 50)


def test_the_sigmf_package_annotates_and_saves_before_and_after_a_resume(small, copy):
    for count, slots in enumerate((70, 80)):
        recording = sigmf.fromfile(copy / "bs0.sigmf-meta")
        assert len(recording.get_annotations()) == count
        recording.add_annotation(128 * count, 128, {"core:label": "a bus"})
        recording.tofile(copy / "bs0.sigmf-meta", overwrite=True)
        assert not verify(copy).problems
        session.run(small(run__slots=slots), copy, resume=True)
    sigmf.fromfile(copy / "bs0.sigmf-meta").validate()


def test_any_end_of_the_recorder_is_an_error(small, tmp_path):
    def leave(rows):
        raise SystemExit

    config = small(run__realtime=True, run__transport="zmq", loop__reply_timeout_s=5)
    with pytest.raises(RunError, match="the recorder failed: SystemExit"):
        session.run(config, tmp_path / "run", progress=leave)


def test_a_resumed_run_keeps_counting_outages(small, copy):
    (copy / "summary.json").unlink()
    with (copy / "events.jsonl").open("a") as events:
        events.write('{"kind": "timeout", "text": "late", "node": "bs1"}\n' * 2)
    for slots in (62, 64):
        assert session.run(small(run__slots=slots), copy, resume=True)["outages"] == {"bs1": 2}
