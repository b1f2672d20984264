"""What the rest of the product needs of the Sivers kits."""

import json
from functools import partial

from ....sim.emulator.air import Listener, Source
from ....sim.emulator.sivers.boards import ReceivingBoard, SendingBoard
from ....sim.emulator.sivers.chip import KIT_28GHZ, KIT_60GHZ
from ....sim.emulator.sivers.station import AerpawStation
from ...config import Config
from ...config.sivers import MODELS
from ..composed import ComposedFrontEnd
from ..kits import Kit
from .front_end import connect
from .transmitter import SiversTransmitter

EMULATED = {"aerpaw-60": KIT_60GHZ, "aerpaw-28": KIT_28GHZ}

TABLES = """\
[hardware]
calibrations = "calibration"  # the folder that `calibrate` fills

# A further kit sends the pilot, and only when armed: with `--arm`, or `armed = true`.
[mobile]
driver = "sivers"  # "none" for a source of your own that sends the pilot without a break
# uri = "ip:HOST"  # its RFSoC
# band_hz = {band}  # the band that you may use; nothing is sent without it
# max_gain_db = -10  # the power cap, in dB under the RF stages' most; nothing is sent without it
# gain_db = -10
"""


def _emulated_node(config: Config, node: int, listener: Listener, source: Source) -> AerpawStation:
    design, faults = EMULATED[config.hardware.driver], config.nodes[node].board.faults
    return AerpawStation(partial(ReceivingBoard, design, faults, listener, source), listener)


def _emulated_mobile(config: Config) -> AerpawStation:
    design = EMULATED[config.hardware.driver]
    return AerpawStation(partial(SendingBoard, design, config.mobile.gain_db))


def _lab_tables(preset: Config) -> str:
    band = "[27.5e9, 28.35e9]" if MODELS[preset.hardware.driver].takes_weights else "[57e9, 64e9]"
    return TABLES.format(band=band)


def _board_keys(preset: Config, host: str) -> list[str]:
    return [f"board.serial = {json.dumps(host)}  # the kit reports none: use the one on its label"]


KIT = Kit(
    libraries=lambda: "none needed: AERPAW's server is reached over TCP",
    front_end=partial(ComposedFrontEnd, connect=connect),
    transmitter=SiversTransmitter,
    emulated_node=_emulated_node,
    emulated_mobile=_emulated_mobile,
    lab_tables=_lab_tables,
    board_keys=_board_keys,
    no_pilot_hint="A Sivers PLL can fail to lock while its server reports success, here or "
    "on the mobile: at 60 GHz look for `VCO tune FAILED` on each server's console",
)
