"""A Sivers kit as the mobile.

The FPGA sends a burst only when it is handed one, so the pilot cannot outlast this process's work.
What can is the carrier that leaks from an enabled chip, until the server sees the connection end.
"""

import math
import threading
import time
from contextlib import closing

import numpy as np

from ...config import Config
from ...config.sivers import ELEMENTS, GAIN_SPAN_DB, MODELS
from ...config.wiring import mobile_uri, require_armed
from ...errors import DeviceError
from ...phy.pilot import build_pilot
from ..connection import using
from . import chip
from .burst import build_burst
from .wire import Wire

BURST_INTERVAL_S = 0.01
BASEBAND_GAINS = 0x03, 0x00, 0x77
"""Gain, phase and I/Q gain, as AERPAW's own client has them."""
OMNI_ROW, OMNI_ELEMENT = 0, 8


class SiversTransmitter:
    def __init__(self, config: Config) -> None:
        self._config, self._uri = config, mobile_uri(config, "RFSoC")
        self._burst = build_burst(build_pilot(config).samples, config.capture_samples)
        self._wire: Wire | None = None
        self._sender: threading.Thread | None = None
        self._stop, self._turn = threading.Event(), threading.Lock()
        self._until_s = 0.0
        self._enabled = False
        self._failure = ""

    def reach(self) -> str:
        with closing(self._open()) as wire:
            return f"{self._uri} answers, with {wire.ask('getFGPABitStreamFileName')[:80]}"

    def prepare(self) -> None:
        config, mobile = self._config, self._config.mobile
        require_armed(config)
        self._drop()
        self._wire, model = self._open(), MODELS[config.hardware.driver]
        with using(self._wire, self._drop) as wire:
            chip.set_mode(wire, chip.OFF)
            chip.tune(wire, model, config.link.carrier_hz)
            # Rounded down to the radio's steps, so that it cannot pass the cap.
            gain_db = GAIN_SPAN_DB + math.floor(mobile.gain_db)
            wire.do("setGainTX", *BASEBAND_GAINS, chip.stage_gains(gain_db))
            if model.takes_weights:
                omni = np.eye(ELEMENTS, dtype=complex)[[OMNI_ELEMENT]]
                chip.write_row(wire, "TX", OMNI_ROW, chip.table_rows(omni)[0])
            wire.do("setBeamIndexTX", OMNI_ROW)

    def key(self, lease_s: float) -> None:
        self._until_s = time.monotonic() + lease_s
        with using(self._wire, self._drop) as wire:
            self._step(wire)
        self._sender = threading.Thread(target=self._keep_sending, args=(wire,), daemon=True)
        self._sender.start()

    def renew(self, lease_s: float) -> bool:
        """Nobody else can mute it, since the server takes one client."""
        with using(self._wire, self._drop) as wire:
            if not (self._sender and self._sender.is_alive()):
                raise DeviceError(self._failure or "the mobile has stopped sending")
            now_s = time.monotonic()
            lapsed, self._until_s = now_s >= self._until_s, now_s + lease_s
            if lapsed:  # whoever renews it may probe next
                self._step(wire)
        return True

    def mute(self) -> None:
        """Ending our connection turns the radio off. A new one then shows that it is off."""
        self._drop()
        with closing(self._open()) as wire:
            chip.set_mode(wire, chip.OFF)

    def _step(self, wire: Wire) -> None:
        """One burst while the lease lasts. The chip is off from its end until it is renewed."""
        with self._turn:
            leased = time.monotonic() < self._until_s
            if leased != self._enabled:
                chip.set_mode(wire, chip.TRANSMIT if leased else chip.OFF)
                self._enabled = leased
            if leased and time.monotonic() < self._until_s:
                wire.transmit(self._burst)

    def _keep_sending(self, wire: Wire) -> None:
        due_s = time.monotonic() + BURST_INTERVAL_S
        try:
            while not self._stop.wait(due_s - time.monotonic()):
                due_s = time.monotonic() + BURST_INTERVAL_S
                self._step(wire)
        except DeviceError as error:
            self._failure = str(error)
        finally:
            wire.hang_up()

    def _open(self) -> Wire:
        return chip.open_wire(self._uri, self._config.hardware.timeout_s)

    def _drop(self) -> None:
        self._stop.set()
        if self._wire:
            self._wire.hang_up()
            if self._sender:
                self._sender.join()
            self._wire.close()
        self._wire = self._sender = None
        self._enabled, self._failure = False, ""
        self._stop.clear()
