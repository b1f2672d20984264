"""A node's USRP: its receiver, and the head that it steers."""

import math
from contextlib import ExitStack, closing

import numpy as np

from ...config import Config
from ...config.limits.usrp import check_rows
from ...config.plan import frequency_plan
from ...config.wiring import board_uri
from ...phy.codebook import Codebook
from ..composed import Link
from ..protocol import Beams, Peaks, Samples, Times
from .heads import build_head
from .rounds import Rounds
from .schedule import Spacing
from .session import START_S, Session, device_address

TUNE_S = 10.0
"""An E320 calibrates itself after a long step in frequency."""


class UsrpRadio:
    """Both the steerer and the receiver, since one queue in the radio times the two."""

    def __init__(self, config: Config, uri: str, codebook: Codebook, session: Session) -> None:
        hardware, usrp, rate_hz = config.hardware, config.hardware.usrp, config.sample_rate_hz
        self._config, self._session, self._rows = config, session, codebook.rows
        head = build_head(usrp)
        self.serial: str = session.call(
            "receiver",
            START_S,
            address=device_address(uri, usrp, rate_hz),
            clock_source=usrp.clock_source,
            time_source=usrp.time_source,
            rate_hz=rate_hz,
            antenna=usrp.antenna,
            gains_db=config.receiver.gain_range_db,
            pins=usrp.pins,
            idle_levels=head.idle,
        )
        pulse, settle = (math.ceil(s * rate_hz) for s in (usrp.pulse_s, hardware.settle_s))
        spacing = Spacing(pulse, settle, config.capture_samples)
        self.rounds = Rounds(session, head, spacing, rate_hz)
        self._mirrored = False

    def tune(self, carrier_hz: float) -> None:
        hardware = self._config.hardware
        plan = frequency_plan(hardware.driver, hardware.lo_hz, carrier_hz)
        self._session.call("tune", TUNE_S, frequency_hz=plan.if_hz)
        self._mirrored = plan.inverts != hardware.flip_spectrum

    def set_gain(self, gain_db: int) -> None:
        self._session.call("set_gain", gain_db=int(gain_db))

    def steer(self, beam: int) -> None:
        self.rounds.steer(int(self._rows[beam]))

    def capture(self, beams: Beams, samples: Samples, peaks: Peaks) -> Times:
        config, taken = self._config, samples[: len(beams)]
        times_s = self.rounds.capture(self._rows[beams].tolist(), taken)
        taken >>= 16 - config.receiver.adc_bits  # UHD fills a word from its top
        np.maximum(taken, -config.full_scale, out=taken)
        if self._mirrored:
            taken[..., 1] *= -1
        peaks[: len(beams)] = np.abs(taken).max(axis=(1, 2))
        return times_s


class TimedLink(Link):
    times_probes = True
    receiver: UsrpRadio

    def steer(self, beam: int) -> None:
        self.receiver.steer(beam)  # which knows where a round has left the head

    def capture(self, beams: Beams, samples: Samples, peaks: Peaks) -> Times:
        return self.receiver.capture(beams, samples, peaks)


def connect(config: Config, node: int, codebook: Codebook, stack: ExitStack) -> TimedLink:
    uri = board_uri(config, node)
    check_rows(config, int(codebook.rows.min()), int(codebook.rows.max()))
    session = stack.enter_context(closing(Session(config.hardware.timeout_s, uri)))
    radio = UsrpRadio(config, uri, codebook, session)
    return TimedLink(radio, radio, radio.serial, config.hardware.settle_s, sets_elements=False)
