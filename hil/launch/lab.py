"""What a run needs around its nodes on the emulator and on hardware."""

import json
import math
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..config import Config, dump_config, load_config
from ..config.wiring import mobile_addresses, node_addresses
from ..devices.backends import node_calibration
from ..devices.kits import mobile_kit, node_kit, open_transmitter
from ..errors import DeviceError, InputError
from ..traces.events import Event, Report, ignore
from .children import Children, child_error
from .lease import BEAT_S, Lease
from .mobile import mute_or_warn
from .signals import on_signal

READY = "ready"
"""The line by which a child says that it is at work."""


@contextmanager
def lab_services(
    config: Config,
    report: Report = ignore,
    bringing_up: Sequence[int] | None = None,
    lease: Lease | None = None,
) -> Iterator[Config]:
    """Start what the backend needs before its nodes; yields the config that the nodes get.

    With `bringing_up`, only those nodes are wanted, and they need no calibration yet. An armed
    mobile is on the air at the start, and stays so only while `lease` is renewed.
    """
    if not config.backend.has_radios:
        yield config
        return
    if kit := node_kit(config):
        kit.libraries()
    with ExitStack() as stack:
        if config.backend.is_emulated and not config.hardware.emulator.port:
            config = stack.enter_context(_emulator(config, report))
        _refuse_shared_radios(config)
        for node in bringing_up or range(len(config.nodes)):
            if kit:
                node_addresses(config, node)
            if not bringing_up:
                node_calibration(config, node)
        if config.mobile.armed:
            stack.enter_context(_mobile(config, report, lease or Lease()))
        yield config


def _refuse_shared_radios(config: Config) -> None:
    """A node mutes its radio's transmitter, and two nodes would steer each other's captures."""
    claims: dict[str, list[str]] = {}
    if node_kit(config):
        for node in range(len(config.nodes)):
            with suppress(InputError):  # a node that is not used needs no address
                claims[f"nodes.{node}.board"] = node_addresses(config, node)
    if mobile_kit(config):
        claims["mobile"] = mobile_addresses(config)
    owners: dict[str, str] = {}
    for key, uris in claims.items():
        for uri in uris:
            if (owner := owners.setdefault(uri.lower(), key)) != key:
                raise config.error(key, f"{uri} is also that of {owner}; give each its own radio")


@contextmanager
def _emulator(config: Config, report: Report) -> Iterator[Config]:
    # Nobody could start a mobile on these boards later, so without one the pilot is always on.
    heard = config if config.mobile.armed else load_config(config, {"mobile.driver": "none"})
    with tempfile.TemporaryDirectory() as folder:
        served = Path(folder) / "served.toml"
        with _child("emulate", heard, ["--out", str(served)], report):
            yield load_config(served)


@contextmanager
def _mobile(config: Config, report: Report, lease: Lease) -> Iterator[None]:
    """The child sends under `lease`, and its radio is muted from here however it ends."""
    transmitter, leaving = open_transmitter(config), threading.Event()
    transmitter.mute()

    def watch(child: subprocess.Popen[bytes]) -> None:
        assert child.stdout
        try:
            for line in child.stdout:
                if line.startswith(b"{"):
                    report(Event(**json.loads(line)))
                else:
                    lease.confirm(float(line))
        finally:
            lease.end()
        while not leaving.wait(BEAT_S):
            with suppress(DeviceError):
                transmitter.mute()
                return report(Event("muted", "the mobile's process ended, and its radio is muted"))
        return None

    with ExitStack() as stack:
        stack.callback(mute_or_warn, transmitter)
        lifeline, beat = os.pipe()
        for end in (lifeline, beat):
            stack.callback(os.close, end)
        os.set_blocking(beat, False)
        after_child = stack.enter_context(ExitStack())
        arguments = ["--lifeline", str(lifeline)]
        child = stack.enter_context(_child("mobile", config, arguments, pass_fds=[lifeline]))
        lease.attach(beat, config.mobile.controller_timeout_s)
        watcher = threading.Thread(target=watch, args=(child,), daemon=True)
        watcher.start()
        after_child.callback(watcher.join)
        stack.callback(leaving.set)
        stack.callback(lease.end)
        stack.enter_context(on_signal(lease.end))
        if not lease.renew(math.inf):
            leaving.set()
            raise child_error(child.wait(), "`beamloop mobile` could not start")
        yield


@contextmanager
def _child(
    command: str, config: Config, arguments: Sequence[str], report: Report = ignore, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `beamloop COMMAND CONFIG ARGUMENTS` within the block, from when it is ready."""
    with tempfile.TemporaryDirectory() as folder, Children(report) as children:
        path = Path(folder) / "config.toml"
        path.write_text(dump_config(config), encoding="utf-8")
        line = [command, str(path), *arguments]
        child = children.start(line, stdout=subprocess.PIPE, **options)
        assert child.stdout
        if child.stdout.readline().strip() != READY.encode():
            raise child_error(child.wait(), f"`beamloop {command}` could not start")
        yield child
