"""The mobile's USRP, alone or behind an upconverter."""

import time
from contextlib import closing

import numpy as np

from ...config import Config
from ...config.plan import frequency_plan
from ...config.wiring import mobile_uri, require_armed
from ...phy.pilot import build_pilot
from ..connection import using
from .session import START_S, Session, device_address, says_it_is_unclaimed

STOP_S = 1.0
BUFFERED_S = 0.15
"""The stream ends this long before the lease, so that the radio's buffer runs dry within it."""


class UsrpTransmitter:
    """It sends only what the one session that has it streams, and that only within the lease."""

    def __init__(self, config: Config) -> None:
        self._config, self._uri = config, mobile_uri(config, "USRP")
        self._session: Session | None = None

    def reach(self) -> str:
        with closing(self._new_session()) as session:
            name = session.call("find", START_S, address=self._address())
        return f"{self._uri} answers as {name}"

    def prepare(self) -> None:
        config, mobile = self._config, self._config.mobile
        require_armed(config)
        plan = frequency_plan(mobile.driver, mobile.lo_hz, config.link.carrier_hz)
        pilot = build_pilot(config).samples * np.array([1, -1 if plan.inverts else 1], np.int16)
        self._drop()
        self._session = self._new_session()
        with using(self._session, self._drop) as session:
            session.call(
                "sender",
                START_S,
                address=self._address(),
                clock_source=mobile.usrp.clock_source,
                rate_hz=config.sample_rate_hz,
                frequency_hz=plan.if_hz,
                below_full_db=-mobile.gain_db,
                pilot=pilot.tobytes(),
                timeout_s=config.hardware.timeout_s,
            )

    def key(self, lease_s: float) -> None:
        until_s = time.monotonic() + max(lease_s - BUFFERED_S, lease_s / 2)
        with using(self._session, self._drop) as session:
            session.call("lease", STOP_S, until_s=until_s)

    def renew(self, lease_s: float) -> bool:
        """Nobody else can touch a radio that this session has claimed."""
        self.key(lease_s)
        return True

    def mute(self) -> None:
        if not self._session:
            # A radio that nobody has claimed gets no samples, and `reach` waits for that.
            if not says_it_is_unclaimed(self._uri):
                self.reach()
            return
        with using(self._session, self._drop) as session:
            session.call("stop", STOP_S)
        self._drop()

    def _address(self) -> str:
        return device_address(self._uri, self._config.mobile.usrp, self._config.sample_rate_hz)

    def _new_session(self) -> Session:
        return Session(self._config.hardware.timeout_s, self._uri)

    def _drop(self) -> None:
        if self._session:
            session, self._session = self._session, None
            session.close()
