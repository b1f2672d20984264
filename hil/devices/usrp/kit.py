"""Ettus's USRPs, and the E320 that stands in for them."""

from functools import partial

from ....sim.emulator.air import Listener, Source
from ....sim.emulator.usrp import heads
from ....sim.emulator.usrp.board import Design, Upconverter
from ....sim.emulator.usrp.front import Aerial
from ....sim.emulator.usrp.radio_block import Mishaps
from ....sim.emulator.usrp.station import UsrpStation
from ...config import Config
from ...config.usrp import Usrp
from ...phy.codebook import build_codebook
from ..calibration import emulated_serial
from ..composed import ComposedFrontEnd
from ..kits import Kit
from .front_end import connect
from .session import versions
from .transmitter import UsrpTransmitter
from .wiring import check_wiring

SOUND_LINK_OVERFLOWS = 0.002

TABLES = """\
# The beams in the head's own table. For a BBox, whose ids start at 1, add first_row = 1.
[codebook]
beams = 64
span_deg = [-45, 45]  # where the first and the last point; + is to the left

[hardware]
calibrations = "calibration"  # the folder that `calibrate` fills
lo_hz = 24.5e9  # the LO of the head's downconverter, which you set yourself

[hardware.usrp]
type = "e3xx"  # or "n3xx", "x300", "x4xx"
head = "number"  # the beam's number on pins; or "step", "bbox"
number_pins = [0, 1, 2, 3, 4, 5]  # from the lowest bit up
# strobe_pin = 6  # if the head latches the number
# time_source = "external"  # if the nodes share a pulse per second
# clock_source = "external"  # if they share 10 MHz

# The transmitter of the pilot. It sends only when armed: with `--arm`, or `armed = true`.
[mobile]
driver = "none"  # "usrp"
# uri = "ip:HOST"
# usrp.type = "e3xx"
# lo_hz = 24.5e9  # the upconverter's LO
# band_hz = [27.5e9, 28.35e9]  # the band that your licence covers; nothing is sent without it
# max_gain_db = -20  # the power cap, against the USRP's highest gain; nothing is sent without it
# gain_db = -30
"""


def _emulated_head(usrp: Usrp, miswired: bool) -> heads.Head:
    pins = usrp.pins
    if miswired and len(pins) > 1:
        pins[0], pins[-1] = pins[-1], pins[0]
    if usrp.head == "bbox":
        return heads.BBoxHead(*pins)
    if usrp.head == "step":
        return heads.SteppingHead(*pins)
    strobe = None if usrp.strobe_pin is None else pins.pop()
    return heads.NumberHead(pins, strobe)


def _emulated_node(config: Config, node: int, listener: Listener, source: Source) -> UsrpStation:
    faults, codebook = config.nodes[node].board.faults, build_codebook(config).of_node(node)
    weights = codebook.weights_on(listener.antenna)
    aerial = Aerial(
        listener,
        (lambda: None) if "no-pilot" in faults else source,
        {
            row: listener.load(weights[beam, None])
            for beam, row in enumerate(codebook.rows.tolist())
        },
        round(config.hardware.lo_hz or 0),
        config.capture_samples,
        mirrored="inverted-spectrum" in faults,
    )
    # Each strikes about one round of 64 beams in sixteen.
    mishaps = Mishaps(
        late=0.001 * ("late-commands" in faults),
        lost_command=0.001 * ("lost-packets" in faults),
        overflow=0.06 if "overflows" in faults else SOUND_LINK_OVERFLOWS,
        lost_packet=0.006 * ("lost-packets" in faults),
    )
    head = partial(_emulated_head, config.hardware.usrp, "swapped-pins" in faults)
    serial = emulated_serial(config, node)
    locks, has_pps = "no-lock" not in faults, "no-pps" not in faults
    return UsrpStation(Design(serial, aerial, head, mishaps=mishaps, locks=locks, has_pps=has_pps))


def _emulated_mobile(config: Config) -> UsrpStation:
    lo_hz = round(config.mobile.lo_hz or 0)
    upconverter = Upconverter(lo_hz, lo_hz > config.link.carrier_hz, config.mobile.gain_db)
    return UsrpStation(Design("emulated-mobile", upconverter=upconverter))


KIT = Kit(
    libraries=versions,
    front_end=partial(ComposedFrontEnd, connect=connect),
    transmitter=UsrpTransmitter,
    emulated_node=_emulated_node,
    emulated_mobile=_emulated_mobile,
    check_wiring=check_wiring,
    lab_tables=lambda preset: TABLES,
)
