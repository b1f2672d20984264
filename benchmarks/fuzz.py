"""Coverage-guided fuzzing of our own decoders, in this process and on no socket.

python -m benchmarks.fuzz wire|slots|iiod [--seconds 600]

libFuzzer stops on an exception that is not one of the decoder's refusals, on an input that takes
10 s, and on an allocation of 256 MB. Atheris itself leaks about 7 kB an input on the slot log.
"""

import argparse
import contextlib
import importlib
import itertools
import struct
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

import atheris
import numpy as np

# Numba cannot compile instrumented bytecode, so the modules with kernels are loaded first.
for module in (
    "beamloop.hil.world.world",
    "beamloop.hil.phy.ofdm",
    "beamloop.hil.phy.tone",
    "beamloop.sim.truth",
):
    importlib.import_module(module)
with atheris.instrument_imports(include=["beamloop.hil", "beamloop.sim"]):
    from beamloop.hil.config import load_config
    from beamloop.hil.devices.backends import open_front_end
    from beamloop.hil.devices.emulated import build_emulator
    from beamloop.hil.errors import BeamloopError, RunError
    from beamloop.hil.loop import messages
    from beamloop.hil.loop.fleet import Fleet
    from beamloop.hil.loop.node import Node
    from beamloop.hil.phy.codebook import build_codebook
    from beamloop.hil.runs import session
    from beamloop.hil.traces import layout
    from beamloop.hil.traces.reader import Trace
    from beamloop.hil.traces.verify import verify
    from beamloop.sim.emulator.adi.protocol import Session

Target = tuple[Callable[[bytes], None], list[bytes]]
"""What takes an input, and some valid inputs to start from."""

SEPARATOR = b"\xfe\xfd"
SMALL = {
    "array.shape": [8, 1],
    "pilot.fft_size": 16,
    "pilot.subcarriers": 12,
    "link.carrier_hz": 1e9,
}


class Script:
    """A hub that plays messages from two peers, and a clock that runs only when none is left."""

    def __init__(self, script: list[bytes]) -> None:
        self._script, self._time_s = script[::-1], 0.0

    def receive(self, timeout_s):
        if not self._script:
            self._time_s += 1
            return None
        message = self._script.pop()
        return (b"b" if message[:1] == b"b" else b"a"), message[1:]

    def now(self):
        return self._time_s

    def key_owner(self, *_):
        return None

    send = sleep = key_owner


def wire(folder: Path) -> Target:
    one_node = [{"name": "bs0", "position_m": [0, 12, 6]}]
    config = load_config("street", SMALL | {"run.realtime": True, "nodes": one_node})
    codebook = build_codebook(config)
    radio, terms = open_front_end(config, 0, codebook), messages.Terms.of(config, codebook)
    welcome = messages.WELCOME_FIELDS.pack(messages.WELCOME, 5, 1, 0)
    command = (
        messages.COMMAND_FIELDS.pack(messages.COMMAND, 1, 1, 3, 0, 28, 2, 1, 28, 0, 9) + b"\1\0"
    )

    def new_node() -> Node:
        return Node(config, 0, codebook, radio, Script([]), incarnation=5)

    node = new_node()
    hello, _, reply = node.idle(), node.handle(welcome), node.handle(command)

    def take(data: bytes) -> None:
        script, node = data.split(SEPARATOR), new_node()
        for message in script:
            with contextlib.suppress(RunError):
                node.handle(message[1:])
        hub = Script([b"a" + hello, *script])
        fleet = Fleet(config, terms, hub, hub, 1, lambda event: event.line())
        fleet.join()
        fleet.send([(0, command, len(reply))])
        assert (got := fleet.collect(0.5)[0]) is None or got[4:46] == command[4:]
        fleet.wait_until(5)

    fault = messages.FAULT + command[4:44] + b"broken"
    examples = [welcome, command], [hello, reply], [fault, hello], [messages.REFUSAL + b"no"]
    return take, [SEPARATOR.join(b"a" + message for message in one) for one in examples]


def slots(folder: Path) -> Target:
    """Edits a run's files and, on request, mends the checksums so that it gets past them."""
    run = {"run.agent": "tracker", "run.slots": 6, "run.transport": "direct"}
    session.run(load_config("street", SMALL | run), folder)
    names = layout.SLOTS, layout.CAPTURES, "bs0.sigmf-data", layout.EVENTS, layout.MANIFEST
    whole = {name: (folder / name).read_bytes() for name in names}
    (folder / layout.SUMMARY).unlink()
    dtype = layout.slot_dtype(4)

    def take(data: bytes) -> None:
        files = {name: bytearray(content) for name, content in whole.items()}
        for which, place, value in struct.iter_unpack("<BHB", data[1:][: (len(data) - 1) // 4 * 4]):
            file = files[names[which % 8 % len(names)]]
            place %= max(len(file), 1)
            file[place : None if which >= 240 else place + 1] = bytes([value])
        if data[:1] > b"\x40":
            records = np.frombuffer(
                files[layout.SLOTS], dtype, len(files[layout.SLOTS]) // dtype.itemsize
            )
            ends = [0, *(end * layout.CAPTURE.itemsize for end in records["captures_end"].tolist())]
            for record, start, stop in zip(records, ends, ends[1:], strict=False):
                record["captures_crc"] = zlib.crc32(files[layout.CAPTURES][start:stop])
                record["crc"] = zlib.crc32(record.tobytes()[:-4])
        for name, content in files.items():
            (folder / name).unlink()
            (folder / name).write_bytes(content)
        with contextlib.suppress(BeamloopError):
            verify(folder)
            trace = Trace(folder)
            trace.samples(trace.captures(slice(None)))

    return take, [b"\0", b"\xff" + bytes(range(16))]


def iiod(folder: Path) -> Target:
    with build_emulator(load_config("phaser", {"mobile.driver": "phaser"})) as emulator:
        stations = [emulator.stations[name] for name in (next(iter(emulator.stations)), "mobile")]
    with build_emulator(load_config("stingray")) as emulator:
        stations.append(next(iter(emulator.stations.values())))
    ports = [(station, n) for station in stations for n in range(len(station.board.contexts))]
    inputs = itertools.count()

    def take(data: bytes) -> None:
        station, index = ports[data[0] % len(ports) if data else 0]
        # Powering up is slow, so inputs mostly meet the state that earlier ones left.
        if next(inputs) % 100 == 0:
            station.board = station.power_up()
        conversation = Session(station.board.contexts[index])
        for _ in conversation.feed(data[1:]):
            pass
        conversation.close()

    examples = []
    for number, (station, index) in enumerate(ports):
        context = station.board.contexts[index]
        for key, place, name in _attributes(context.xml):
            text = f"READ {key} {place}{name}\nWRITE {key} {place}{name} 2\n1\n"
            examples.append(bytes([number]) + text.encode())
        for key in context.devices:
            text = f"SET {key} BUFFERS_COUNT 1\nOPEN {key} 64 00000003 CYCLIC\nREADBUF {key} 256\n"
            text += f"WRITEBUF {key} 256\n{'x' * 256}CLOSE {key}\nPRINT\nVERSION\nEXIT\n"
            examples.append(bytes([number]) + text.encode())
    return take, examples


def _attributes(xml: bytes):
    for device in ElementTree.fromstring(xml).iter("device"):
        for attribute in device.findall("attribute"):
            yield device.get("id"), "", attribute.get("name")
        for channel in device.iter("channel"):
            place = f"{channel.get('type').upper()} {channel.get('id')} "
            for attribute in channel.iter("attribute"):
                yield device.get("id"), place, attribute.get("name")


def main() -> None:
    targets = {target.__name__: target for target in (wire, slots, iiod)}
    parser = argparse.ArgumentParser()
    parser.add_argument("target", choices=targets)
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    home = Path(tempfile.mkdtemp(prefix="beamloop-fuzz-"))
    take, examples = targets[arguments.target](home / "run")
    (home / "corpus").mkdir()
    for number, example in enumerate(examples):
        take(example)
        (home / "corpus" / str(number)).write_bytes(example)
    limits = (
        f"-max_total_time={arguments.seconds}",
        "-timeout=10",
        "-malloc_limit_mb=256",
        "-rss_limit_mb=8192",
    )
    atheris.Setup(["fuzz", str(home / "corpus"), *limits, f"-artifact_prefix={home}/"], take)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
