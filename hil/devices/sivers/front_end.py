"""A Sivers kit as a node."""

import time
from contextlib import ExitStack

import numpy as np

from ....sim.antenna import FULL_GAIN_CODE
from ...config import Config
from ...config.sivers import MODELS, TABLE_ROWS
from ...config.wiring import board_uri
from ...phy.codebook import Codebook
from ...phy.estimator import build_estimator
from ..calibration import emulated_serial
from ..composed import Link
from ..protocol import Beams, Peaks, Samples, Times
from . import chip
from .fifo import Fifo, Steer
from .wire import Wire

HEARD_SNR = 4.0
FIRST_PATIENCE, MOST_PATIENCE = 8, 256
"""Silent probes before the PLL is tuned again: at first, and once it has been seen to lock."""


class FixedBook:
    """The beams that the 60 GHz server loaded when it started."""

    def __init__(self, wire: Wire, codebook: Codebook) -> None:
        self._wire, self._rows = wire, codebook.rows.tolist()

    def steer(self, beam: int) -> None:
        self._wire.do("setBeamIndexRX", self._rows[beam])


class UploadedBook:
    """Beams of our own at 28 GHz. More than the table's 64 take turns in its rows."""

    def __init__(self, wire: Wire, codebook: Codebook, elements: list[int]) -> None:
        turns = codebook.phase_codes / (1 << codebook.phase_bits)
        weights = codebook.gain_codes / FULL_GAIN_CODE * np.exp(2j * np.pi * turns)
        self._wire, self._data = wire, chip.table_rows(weights[:, elements])
        self._residents: dict[int, int] = {}
        for beam in range(min(len(codebook), TABLE_ROWS)):
            self._load(beam)

    def steer(self, beam: int) -> None:
        self._wire.do("setBeamIndexRX", self._load(beam))

    def _load(self, beam: int) -> int:
        row = beam % TABLE_ROWS
        if self._residents.get(row) != beam:
            chip.write_row(self._wire, "RX", row, self._data[beam])
            self._residents[row] = beam
        return row


class Rfsoc:
    """The receiver. It catches bursts if the mobile is a Sivers kit, and else samples at once."""

    def __init__(self, config: Config, wire: Wire) -> None:
        self._config, self._wire = config, wire
        self._fifo = Fifo(wire, config.capture_samples)
        self._estimator = build_estimator(config)
        self._carrier_hz, self._gain_db = config.link.carrier_hz, config.receiver.gain_db
        self._silent_probes, self._patience = 0, FIRST_PATIENCE

    def tune(self, carrier_hz: float) -> None:
        chip.tune(self._wire, MODELS[self._config.hardware.driver], carrier_hz)
        self._carrier_hz = carrier_hz

    def set_gain(self, gain_db: int) -> None:
        baseband = self._config.hardware.sivers.baseband_gains
        self._wire.do("setGainRX", *baseband, chip.stage_gains(gain_db))
        self._gain_db = gain_db

    def read_round(self, beams: Beams, steer: Steer, samples: Samples, peaks: Peaks) -> None:
        """Fill every row of `samples` and `peaks`."""
        config = self._config
        if config.mobile.driver == "sivers":
            wait_s = config.hardware.sivers.burst_wait_s
            self._fifo.take_bursts(beams.tolist(), steer, samples, wait_s)
        else:
            self._fifo.take_now(beams.tolist(), steer, samples)
        if config.hardware.flip_spectrum:
            samples[..., 1] *= -1
        samples.clip(-config.full_scale, config.full_scale, out=samples)
        peaks[:] = np.abs(samples).max(axis=(1, 2))
        self._mind_the_lock(beams, samples, peaks)

    def _mind_the_lock(self, beams: Beams, samples: Samples, peaks: Peaks) -> None:
        """Only the pilot shows that the PLL is locked, so a long silence has it tuned again."""
        gains_db = np.array([self._gain_db], np.int16)
        snr = self._estimator.estimate(samples[None], beams[None], peaks[None], gains_db).snr
        self._silent_probes += len(beams)
        if snr.max() > HEARD_SNR:
            self._silent_probes, self._patience = 0, MOST_PATIENCE
        elif self._silent_probes >= self._patience:
            self._silent_probes, self._patience = 0, min(2 * self._patience, MOST_PATIENCE)
            self.tune(self._carrier_hz)


class RoundLink(Link):
    """Takes a round at once, so that the FIFO can hold it."""

    receiver: Rfsoc

    def steer(self, beam: int) -> None:
        self.steerer.steer(beam)
        time.sleep(self.settle_s)

    def capture(self, beams: Beams, samples: Samples, peaks: Peaks) -> Times:
        if count := len(beams):
            self.receiver.read_round(beams, self.steer, samples[:count], peaks[:count])
        return None


def connect(config: Config, node: int, codebook: Codebook, stack: ExitStack) -> Link:
    """A node's chip is never put in transmit mode."""
    hardware = config.hardware
    model = MODELS[hardware.driver]
    if not model.takes_weights and codebook.rows.max() >= TABLE_ROWS:
        raise config.error("codebook.beams", f"the table has the rows 0 to {TABLE_ROWS - 1}")
    wire = chip.open_wire(board_uri(config, node), hardware.timeout_s)
    stack.callback(wire.close)
    chip.set_mode(wire, chip.RECEIVE)
    receiver = Rfsoc(config, wire)
    elements = [element - 1 for group in hardware.chips for element in group.elements]
    book = (
        UploadedBook(wire, codebook, elements) if model.takes_weights else FixedBook(wire, codebook)
    )
    # No command gives a serial number, so an emulated board cannot tell its own either.
    serial = emulated_serial(config, node) if config.backend.is_emulated else ""
    return RoundLink(book, receiver, serial, hardware.settle_s, model.takes_weights)
