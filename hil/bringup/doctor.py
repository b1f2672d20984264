"""Checks a lab's radios one thing at a time, and names the fix for each failure."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ..config import Config
from ..config.checks import MOBILE_NAME
from ..config.wiring import mobile_addresses
from ..devices.backends import node_calibration
from ..devices.calibration import require_own
from ..devices.emulated import Control
from ..devices.kits import mobile_kit, node_kit
from ..errors import BeamloopError, ChannelModeError, DeviceError, InputError
from . import beam_book, checks
from .meter import Meter, Reading, dead_elements

Place = Callable[[str, float, float], bool]
"""Stands the source before a node, so many degrees to the left and up; False if it cannot."""


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    outcome: Literal["ok", "FAIL", "skip"]
    text: str


def emulated_place(config: Config) -> Place:
    def place(name: str, azimuth_deg: float, elevation_deg: float) -> bool:
        with closing(Control(config)) as control:
            control.order(name, source_deg=(azimuth_deg, elevation_deg))
        return True

    return place


def examine_host(config: Config) -> Finding:
    if not (kit := node_kit(config)):
        return Finding("host", "libraries", "skip", "the driver is a plug-in")
    return _finding("host", "libraries", kit.libraries)


def examine_mobile(config: Config) -> Finding:
    kit = mobile_kit(config)
    if not kit or not (addresses := mobile_addresses(config)):
        return Finding(MOBILE_NAME, "devices", "skip", "the pilot's source is not run from here")
    if config.mobile.armed:
        return Finding(MOBILE_NAME, "devices", "ok", f"{addresses[0]} is sending")
    return _finding(MOBILE_NAME, "devices", lambda: kit.transmitter(config).reach())


def examine_node(config: Config, node: int, place: Place) -> Iterator[Finding]:
    """Ends early at a failure that would mislead the checks after it."""
    name, meter = config.nodes[node].name, Meter(config, node)
    try:
        place(name, 0, 0)
        by_element = meter.sets_elements()
        reading = meter.each_element() if by_element else beam_book.each_beam(meter)
        info = meter.info
        timing = f", {info.probe_s * 1e3:.2f} ms a probe" if info.probe_s else ""
        yield Finding(name, "devices", "ok", f"{info.driver} {info.serial}{timing}")
        yield Finding(name, "channel mode", "ok", f"{config.receiver.chains} summed")
        fresh_captures = checks.fresh_captures if by_element else beam_book.fresh_captures
        for check, run in (
            ("noise floor", lambda: checks.noise_floor(meter, None if by_element else reading)),
            ("pilot", lambda: checks.pilot(meter, reading, "element" if by_element else "beam")),
            ("stale buffers", lambda: fresh_captures(meter, reading)),
        ):
            yield (finding := _finding(name, check, run))
            if finding.outcome == "FAIL":
                yield Finding(name, "the rest", "skip", "fix that first")
                return
        if config.pilot.kind == "tone":
            yield Finding(name, "spectrum sense", "skip", "a tone looks the same either way")
        else:
            capture = reading.samples[reading.power.argmax()]
            yield _finding(name, "spectrum sense", lambda: checks.spectrum_sense(config, capture))
        if by_element:
            yield from _examine_array(meter, node, reading, place)
        elif np.isnan(meter.codebook.directions_deg[0, 0]):
            yield Finding(name, "beam order", "skip", "it needs directions; `calibrate` finds them")
        elif place(name, side_deg := beam_book.side_deg(meter.codebook), 0):
            yield _finding(name, "beam order", lambda: beam_book.beam_order(meter, side_deg))
        else:
            yield Finding(name, "beam order", "skip", "it needs the source moved; drop --placed")
        if (kit := node_kit(config)) and kit.check_wiring and config.codebook.span_deg:
            # Where the source now stands: straight ahead, some swaps look alike.
            power = beam_book.each_beam(meter).power
            rows = meter.codebook.rows[: len(power)]
            yield _finding(name, "wiring", partial(kit.check_wiring, config, rows, power))
    except DeviceError as error:
        check = "channel mode" if isinstance(error, ChannelModeError) else "devices"
        yield Finding(name, check, "FAIL", str(error))


def _examine_array(
    meter: Meter, node: int, each_element: Reading, place: Place
) -> Iterator[Finding]:
    config = meter.config
    name = config.nodes[node].name
    reference, alive = int(each_element.power.argmax()), ~dead_elements(each_element)
    yield _finding(name, "dead elements", lambda: checks.elements_alive(meter, each_element))
    if config.hardware.beam_memory and config.hardware.chips and node_kit(config):
        yield _finding(name, "beam memory", lambda: checks.beam_memory(meter))

    ahead_turns = meter.phases_turns(reference)
    if config.array.positions:
        yield Finding(name, "element order", "skip", "it needs the elements on a grid")
    elif place(name, *checks.order_angles_deg(meter)):
        moved_turns = meter.phases_turns(reference) - ahead_turns
        yield _finding(
            name, "element order", lambda: checks.element_order(meter, moved_turns, alive)
        )
    else:
        yield Finding(name, "element order", "skip", "it needs the source moved; drop --placed")

    try:
        if calibration := node_calibration(config, node):
            require_own(config, node, calibration, meter.info.serial, meter.info.carrier_hz)
            holds = partial(checks.calibration_holds, meter, calibration, ahead_turns, alive)
            yield _finding(name, "calibration", holds)
    except InputError as error:
        yield Finding(name, "calibration", "skip", str(error))  # it is the next step, not a fault


def _finding(subject: str, check: str, run: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check, "ok", run())
    except BeamloopError as error:
        return Finding(subject, check, "FAIL", str(error))
