"""ADI's boards: the CN0566 Phaser, the Stingray and the Pluto."""

import json
import re
from functools import partial

from ....sim.emulator.adi.boards import (
    PHASER_CHIPS,
    STINGRAY_CHIPS,
    Chip,
    Design,
    ReceivingBoard,
    SendingBoard,
)
from ....sim.emulator.adi.station import IioStation
from ....sim.emulator.air import Listener, Source
from ...config import Config
from ..calibration import emulated_serial
from ..kits import Kit
from .front_end import AdiFrontEnd
from .libiio import PLUTO_PORT, versions
from .transmitter import PlutoTransmitter

TABLES = """\
[pilot]
kind = "{pilot}"  # "tone" for a plain source, such as the Phaser kit's HB100; "ofdm" for the mobile

[hardware]
calibrations = "calibration"  # the folder that `calibrate` fills
{lo}
# The transmitter of the OFDM pilot. It sends only when armed: with `--arm`, or `armed = true`.
[mobile]
driver = "none"  # "phaser", or "pluto" for a Pluto with an upconverter
# uri = "ip:HOST:{pluto_port}"  # its Pluto
# phaser_uri = "ip:HOST"  # phaser: its Raspberry Pi
# lo_hz = 12.45e9  # pluto: the upconverter's LO
# band_hz = [10.0e9, 10.5e9]  # the band that your licence covers; nothing is sent without it
# max_gain_db = -20  # the power cap, as the Pluto's gain; nothing is sent without it
# gain_db = -30
"""


def _emulated_node(config: Config, node: int, listener: Listener, source: Source) -> IioStation:
    hardware = config.hardware
    if hardware.driver == "phaser":
        chips = PHASER_CHIPS
    elif hardware.receiver == "ad9081" and config.elements == 4 * len(STINGRAY_CHIPS):
        chips = STINGRAY_CHIPS
    else:  # an array of the user's own making, which nothing but its config describes
        chips = [
            Chip(f"adar1000_{index}", chip.label, chip.elements, chip.channel)
            for index, chip in enumerate(hardware.chips)
        ]
    design = Design(
        emulated_serial(config, node),
        hardware.driver == "phaser",
        round(hardware.lo_hz or 0),
        hardware.receiver == "ad9081",
        chips,
        config.nodes[node].board.faults,
    )
    board = partial(ReceivingBoard, design, listener, source)
    return IioStation(board, ("uri", "receiver_uri"), listener)


def _emulated_mobile(config: Config) -> IioStation:
    mobile = config.mobile
    design = Design("emulated-mobile", mobile.driver == "phaser", round(mobile.lo_hz or 0))
    board = partial(SendingBoard, design, mobile.port, config.link.carrier_hz, mobile.gain_db)
    return IioStation(board, ("phaser_uri", "uri") if design.phaser else ("uri", "phaser_uri"))


def _lab_tables(preset: Config) -> str:
    phaser = preset.hardware.driver == "phaser"
    lo = "" if phaser else "lo_hz = 14.5e9  # the mixer's LO, which you set yourself\n"
    return TABLES.format(pilot="tone" if phaser else "ofdm", lo=lo, pluto_port=PLUTO_PORT)


def _board_keys(preset: Config, host: str) -> list[str]:
    if preset.hardware.driver != "phaser":
        return []
    pluto = json.dumps(f"ip:{re.sub(r':[0-9]+$', '', host)}:{PLUTO_PORT}")
    return [f"board.receiver_uri = {pluto}  # the Pi forwards its Pluto"]


KIT = Kit(
    libraries=versions,
    front_end=AdiFrontEnd,
    transmitter=PlutoTransmitter,
    emulated_node=_emulated_node,
    emulated_mobile=_emulated_mobile,
    lab_tables=_lab_tables,
    board_keys=_board_keys,
)
