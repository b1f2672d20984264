"""The node and the fleet, message by message."""

import contextlib
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamloop.hil.config import load_config
from beamloop.hil.devices.backends import open_front_end
from beamloop.hil.errors import DeviceError, RunError
from beamloop.hil.loop import messages
from beamloop.hil.loop.clock import WallClock
from beamloop.hil.loop.fleet import Fleet
from beamloop.hil.loop.messages import Hello, Terms
from beamloop.hil.loop.node import Node
from beamloop.hil.loop.transport import DirectHub
from beamloop.hil.phy.codebook import build_codebook

ONE_NODE = {"nodes": [{"name": "bs0", "position_m": [0, 12, 6]}], "array.shape": [8, 1]}
CONFIG = load_config("street", ONE_NODE | {"loop.join_timeout_s": 0.2})
CODEBOOK = build_codebook(CONFIG)
SESSION = 77


def new_node(overrides=None):
    config = load_config(CONFIG, overrides)
    codebook = build_codebook(config)
    front_end = open_front_end(config, 0, codebook)
    return Node(config, 0, codebook, front_end, WallClock()), front_end


def welcome(node, session=SESSION, sequence=10):
    message = struct.pack("<4sQQQ", b"BL\x02W", Hello.decode(node.idle()).nonce, session, sequence)
    node.handle(message)
    return message


def command(sequence=11, session=SESSION, beams=(3, 5), serve=-1, reward=-1, gain_db=28):
    fields = b"BL\x02C", session, sequence, 9, 0, gain_db, serve, reward, 22, 0
    return struct.pack(f"<4sQQIIhhihxxI{len(beams)}h", *fields, *beams)


def test_a_reply_names_what_was_applied_and_carries_its_captures():
    node, front_end = new_node()
    welcome(node)
    sent = command(serve=2, reward=4)
    expected = b"BL\x02R" + sent[4:]
    for slot, first, beams, gain_db in ((9, 0, [3, 5], 28), (8, 4, [2], 22)):
        samples, peaks = np.empty((len(beams), 128, 2), np.int16), np.empty(len(beams), np.uint16)
        front_end.capture(slot, first, np.array(beams, np.int16), gain_db, samples, peaks)
        expected += peaks.tobytes() + samples.tobytes()
    assert node.handle(sent) == expected


def test_a_reply_does_not_depend_on_the_lists_that_came_before():
    used, _ = new_node()
    welcome(used)
    for sequence, beams in enumerate(([3, 5], [3, 5], [5, 3], [13], [5, 3], [], [1], [5, 3]), 11):
        sent, (fresh, _) = command(sequence, beams=beams, serve=sequence % 3, reward=0), new_node()
        welcome(fresh)
        assert used.handle(sent) == fresh.handle(sent)


def test_a_node_ignores_old_sessions_old_commands_and_old_welcomes():
    node, _ = new_node()
    assert node.handle(command()) is None
    old_welcome = welcome(node, session=1)
    welcome(node)
    node.handle(old_welcome)
    for stale in (command(session=1), command(sequence=10)):
        assert node.handle(stale) is None
    assert node.handle(command(sequence=12)) is not None
    assert node.handle(command(sequence=12)) is None
    assert node.drops == {"stale": 4, "unexpected": 1}


@pytest.mark.parametrize(
    "fields",
    [
        {"beams": [13]},
        {"beams": [-1]},
        {"beams": [0] * 14},
        {"serve": 8},
        {"gain_db": 99},
        {"reward": 0},
    ],
)
def test_a_command_out_of_range_is_a_fault(fields):
    node, _ = new_node()
    welcome(node)
    assert node.handle(command(**fields)).startswith(messages.FAULT)


def test_a_node_with_a_failing_radio_is_quiet_until_it_works_again(mocker):
    node, front_end = new_node()
    welcome(node)
    serve = mocker.patch.object(front_end, "serve", side_effect=DeviceError("cable \x1b[2J"))
    fault = node.handle(command(serve=6))
    assert messages.decode_text(fault[messages.COMMAND_FIELDS.size :]) == "cable  [2J"
    assert node.idle() is None
    serve.side_effect = None
    assert Hello.decode(node.idle()).name == "bs0"
    serve.assert_called_with(6)


def test_a_node_that_has_replied_goes_back_to_the_served_beam(mocker):
    node, front_end = new_node()
    welcome(node)
    serve = mocker.spy(front_end, "serve")
    node.handle(command(serve=6))
    node.rest()
    node.rest()
    assert serve.call_args_list == [mocker.call(6)] * 2


def fleet_of(node, events):
    hub = DirectHub([node], WallClock())
    return Fleet(CONFIG, Terms.of(CONFIG, CODEBOOK), hub, WallClock(), SESSION, events.append), hub


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"codebook.oversampling": [2, 1]}, "codebook differs"),
        ({"array.phase_bits": 2}, "codebook differs"),
        ({"pilot.subcarriers": 48}, "pilot differs"),
        ({"link.bandwidth_hz": 400e6}, "pilot differs"),
        ({"run.seed": 5}, "world differs"),
        ({"nodes.0.name": "other"}, "the nodes are bs0"),
    ],
)
def test_the_handshake_refuses_a_node_that_differs(overrides, words):
    with pytest.raises(RunError, match=f"the controller refused .*{words}"):
        fleet_of(new_node(overrides)[0], [])[0].join()


@pytest.mark.parametrize(("key", "value"), [("serial", "another"), ("calibration", {"made": 2})])
def test_a_node_that_comes_back_with_another_radio_or_calibration_is_refused(key, value):
    node, front_end = new_node()
    fleet, _ = fleet_of(node, [])
    fleet.join()
    fleet.live[0] = False
    front_end.info = front_end.info.model_copy(update={key: value})
    with pytest.raises(RunError, match=f"refused bs0: it has another {key}"):
        fleet.wait_until(WallClock.now() + 30)
    assert not fleet.live[0]


def test_another_wire_version_is_refused_at_both_ends(mocker):
    node, _ = new_node()
    mocker.patch.object(node, "idle", return_value=b"BL\x03H{}")
    with pytest.raises(RunError, match="wire format 3, not 2"):
        fleet_of(node, [])[0].join()
    with pytest.raises(RunError, match="wire format 3, not 2"):
        node.handle(b"BL\x03Xanything")


def test_joining_has_a_deadline(mocker):
    node, _ = new_node()
    mocker.patch.object(node, "idle", return_value=None)
    with pytest.raises(RunError, match=r"bs0 did not join within 0\.2 s"):
        fleet_of(node, [])[0].join()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda reply: None, "did not answer in time"),
        (lambda reply: reply[:-2], "does not match"),
        (lambda reply: reply[:44] + b"\x04" + reply[45:], "does not match"),  # another beam
    ],
)
def test_in_lockstep_a_missing_or_wrong_reply_fails_the_run(damage, words, mocker):
    node, _ = new_node()
    fleet, _ = fleet_of(node, [])
    fleet.join()
    reply = node.handle(command())
    mocker.patch.object(node, "handle", return_value=damage(reply))
    mocker.patch.object(node, "idle", return_value=None)
    fleet.send([(0, command(), len(reply))])
    with pytest.raises(RunError, match=words):
        fleet.collect(WallClock.now() + 0.01)


def test_a_node_is_back_only_once_it_answers_in_time(mocker):
    node, events = new_node()[0], []
    config, hub = load_config(CONFIG, {"run.realtime": True}), DirectHub([node], WallClock())
    fleet = Fleet(config, Terms.of(CONFIG, CODEBOOK), hub, WallClock(), SESSION, events.append)
    fleet.join()
    reply = node.handle(command())
    for answer in (None, None, reply):
        mocker.patch.object(node, "handle", return_value=answer)
        fleet.send([(0, command(), len(reply))])
        fleet.collect(0)
        fleet._handle(fleet._routes[0], reply)  # late
        assert fleet.live == [True]
    assert [event.kind for event in events] == ["joined", "timeout", "timeout", "readmitted"]


HEADS = st.sampled_from([b"", *(b"BL\x02" + bytes([kind]) for kind in b"HWXCRF")])


@given(HEADS, st.binary(max_size=80))
def test_no_bytes_upset_a_node_or_earn_a_reply(head, body):
    node, _ = new_node()
    with contextlib.suppress(RunError):
        assert node.handle(head + body) is None


def test_hellos_that_piled_up_get_one_welcome(mocker):
    node = new_node()[0]
    hub, clock, hello = mocker.Mock(), mocker.Mock(), node.idle()
    hub.key_owner.return_value, clock.now.return_value = None, 5.0
    fleet = Fleet(CONFIG, Terms.of(CONFIG, CODEBOOK), hub, clock, SESSION, lambda _: None)
    for now_s, welcomes in ((5.0, 1), (5.1, 2)):
        clock.now.return_value = now_s
        for _ in range(100):
            fleet._handle(b"route", hello)
        assert hub.send.call_count == welcomes
