"""What a maker's folder gives the rest of the product. `config.makers` lists the makers."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ...sim.emulator.air import Listener, Source
from ...sim.emulator.server import Station
from ..config import Config
from ..config.makers import MOBILE_MAKERS, NODE_MAKERS
from ..phy.codebook import Codebook
from .protocol import FrontEnd, Transmitter

Driver = Callable[[Config, int, Codebook], FrontEnd]
"""Opens the radio of `config.nodes[node]`. One with `needs_calibration = False` gets none."""


@dataclass(frozen=True)
class Kit:
    libraries: Callable[[], str]
    """Loads what the drivers need and names the versions, or raises InputError."""
    front_end: Driver
    transmitter: Callable[[Config], Transmitter]
    emulated_node: Callable[[Config, int, Listener, Source], Station]
    emulated_mobile: Callable[[Config], Station]
    lab_tables: Callable[[Config], str]
    """For `beamloop init`: the [pilot], [hardware] and [mobile] tables that extend a preset."""
    board_keys: Callable[[Config, str], list[str]] = lambda preset, host: []
    """For `beamloop init`: what a preset's node at a host needs besides `board.uri`."""
    no_pilot_hint: str = ""
    """For `beamloop doctor`: a cause of silence that is particular to this kit."""
    check_wiring: Callable[[Config, Any, Any], str] | None = None
    """For `beamloop doctor`: judges the power through each row of a table that sweeps in turn."""


def node_kit(config: Config) -> Kit | None:
    """None for a plug-in."""
    return _kit(NODE_MAKERS.get(config.hardware.driver))


def mobile_kit(config: Config) -> Kit | None:
    """None for a source that the user runs."""
    return _kit(MOBILE_MAKERS.get(config.mobile.driver))


def open_transmitter(config: Config) -> Transmitter:
    """The mobile's radio. Nothing is connected to yet."""
    # An address without a driver is a Pluto's, so that `mobile --mute --uri` needs no more.
    kit = mobile_kit(config) or _kit(MOBILE_MAKERS["pluto"])
    assert kit
    return kit.transmitter(config)


def _kit(maker: str | None) -> Kit | None:
    return import_module(f"..{maker}.kit", __name__).KIT if maker else None
