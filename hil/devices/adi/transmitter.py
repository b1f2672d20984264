"""The mobile's radio: a Pluto, behind a Phaser's mixer or an upconverter."""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import numpy as np

from ...config import Config
from ...config.plan import frequency_plan, transmit_decimation
from ...config.wiring import mobile_uri, require_armed
from ...errors import DeviceError
from ...phy.pilot import build_pilot
from .ad936x import mute_ad936x, power_transmit_lo, set_ad936x_lo, set_up_ad936x
from .batch import BatchWriter
from .libiio import describe, end_buffer, hushed, load_adi, load_iio, open_context, reaching
from .phaser import Phaser
from .tdd import TddEngine

PHASER_PORT = 1
"""A Phaser's transmit mixer is on its Pluto's second port."""
LEAST_BUFFER_SAMPLES = 4096
GAIN_STEP_DB = 0.25


class PlutoTransmitter:
    """Each renewal lets the pilot through for half of `mobile.controller_timeout_s`, as counted
    by the Pluto's TDD engine. With less than that left of the lease, it is not renewed."""

    def __init__(self, config: Config) -> None:
        mobile = config.mobile
        self._config, self._uri = config, mobile_uri(config, "Pluto")
        load_iio()
        self._phaser_uri = mobile.phaser_uri
        self._port = PHASER_PORT if mobile.driver == "phaser" else mobile.port - 1
        self._plan = frequency_plan(mobile.driver, mobile.lo_hz, config.link.carrier_hz)
        # Rounded down to the radio's steps, so that it cannot pass the cap.
        self._gain_db = mobile.gain_db // GAIN_STEP_DB * GAIN_STEP_DB
        self._open_s = mobile.controller_timeout_s / 2
        # Calibrating sends a tone at full power, whatever the gain. A Phaser's mixer is off then.
        self._wants_calibration = mobile.driver == "phaser" or mobile.max_gain_db == 0
        self._connections = ExitStack()
        self._sdr: Any = None
        self._timer: TddEngine | None = None

    def prepare(self) -> None:
        config, mobile = self._config, self._config.mobile
        require_armed(config)
        if (mobile.driver == "phaser") != bool(mobile.phaser_uri):
            raise config.error("mobile.phaser_uri", "give it for the phaser driver, and only then")
        self.mute()
        with self._guarded():
            writer = self._connections.enter_context(self._writer(self._uri))
            with reaching(self._uri):
                self._sdr = (load_adi().ad9361 if self._port else load_adi().ad9364)(self._uri)
            self._timer = TddEngine(self._sdr.ctx, writer)
            self._load_pilot(self._sdr, self._timer)

    def key(self, lease_s: float) -> None:
        with self._guarded():
            assert self._timer
            if lease_s >= self._open_s:  # first, so that the time to do the rest is not added
                self._timer.open_gate()
            if self._phaser_uri:
                with self._phaser(self._phaser_uri) as phaser:
                    phaser.open_transmit_path(self._config.mobile.port)
                    phaser.tune(self._plan.lo_hz)
            power_transmit_lo(self._sdr.ctx, True)
            setattr(self._sdr, f"tx_hardwaregain_chan{self._port}", float(self._gain_db))

    def renew(self, lease_s: float) -> bool:
        with self._guarded():
            assert self._timer
            if lease_s >= self._open_s:
                self._timer.open_gate()
            return getattr(self._sdr, f"tx_hardwaregain_chan{self._port}") == self._gain_db

    def mute(self) -> None:
        with ExitStack() as rest:
            if self._phaser_uri:
                rest.callback(self._switch_off_phaser, self._phaser_uri)
            if self._sdr:
                with suppress(DeviceError), self._guarded():
                    mute_ad936x(self._sdr.ctx)
                    self._drop()
            # Again on a connection of its own, which no earlier failure can have put out of step.
            with self._guarded(), self._writer(self._uri):
                mute_ad936x(open_context(self._uri, self._config.hardware.timeout_s))

    def reach(self) -> str:
        with self._guarded():
            for uri in filter(None, (self._phaser_uri, self._uri)):
                with self._writer(uri):
                    context = open_context(uri, self._config.hardware.timeout_s)
            TddEngine.require(context)
        return f"{self._uri} answers"

    def _load_pilot(self, sdr: Any, timer: TddEngine) -> None:
        config = self._config
        ports = sum(word.scan_element for word in sdr._txdac.channels) // 2
        if ports <= self._port:
            raise DeviceError("the mobile's Pluto has one transmit port; set it to 2r2t")
        TddEngine.require(sdr.ctx)
        step = transmit_decimation(config.sample_rate_hz)
        set_up_ad936x(sdr, config.sample_rate_hz / step)
        set_ad936x_lo(sdr, "tx_lo", self._plan.if_hz)
        if self._wants_calibration:
            power_transmit_lo(sdr.ctx, True)
            sdr._ctrl.attrs["calib_mode"].value = "tx_quad"
            mute_ad936x(sdr.ctx)
            self._wants_calibration = False
        sdr.ctx.set_timeout(round(config.hardware.timeout_s * 1000))
        sdr.tx_enabled_channels, sdr.tx_cyclic_buffer = [self._port], True
        pilot = build_pilot(config).samples[::step] @ [1, -1j if self._plan.inverts else 1j]
        sdr.tx(np.resize(pilot, max(len(pilot), LEAST_BUFFER_SAMPLES)))
        # The engine counts the interface's clock, which has a cycle for each port's sample.
        timer.gate_transmitter(int(self._open_s * config.sample_rate_hz / step * ports))

    def _switch_off_phaser(self, uri: str) -> None:
        with self._guarded(), self._phaser(uri) as phaser:
            phaser.switch_off()

    @contextmanager
    def _phaser(self, uri: str) -> Iterator[Phaser]:
        with self._writer(uri) as writer:
            yield Phaser(open_context(uri, self._config.hardware.timeout_s), writer)

    def _writer(self, uri: str) -> closing[BatchWriter]:
        """Unlike libiio's, its attempt to connect ends after `hardware.timeout_s`."""
        return closing(BatchWriter(uri, self._config.hardware.timeout_s))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with hushed:
            try:
                yield
            except Exception as error:
                # A USB radio takes one connection at a time, so nothing may hold on to this one.
                traceback.clear_frames(error.__traceback__)
                self._drop()
                raise DeviceError(describe(error)) from None

    def _drop(self) -> None:
        self._connections.close()
        if self._sdr:
            if self._sdr._txbuf:
                end_buffer(self._sdr._txbuf)
            self._sdr.tx_destroy_buffer()
        self._sdr = self._timer = None
