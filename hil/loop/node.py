"""A base station: commands in, captures out.

It keeps nothing that a restart could lose. The controller numbers the captures and sets the gain.
"""

import secrets
import time
from array import array
from collections import Counter
from typing import Any

import numpy as np

from ..config import Config
from ..devices.protocol import FrontEnd
from ..errors import DeviceError
from ..phy.codebook import Codebook
from ..traces.events import Event, Report, ignore
from .clock import Clock
from .messages import (
    COMMAND,
    COMMAND_FIELDS,
    FAULT,
    HEAD_BYTES,
    NONE,
    REPLY,
    Terms,
    encode_text,
)
from .peer import Handshake

IDLE_S = 0.1
"""A node that hears nothing for this long says hello."""

Parts = tuple[Any, ...]
"""Buffers that go into a reply, in order."""


class _Captures:
    """Room for a list of captures, which is used again for each.

    Most lists are the one before, and checking and slicing cost as much as a simulated capture.
    """

    def __init__(self, front_end: FrontEnd, beams: int, most: int, capture_samples: int) -> None:
        self.listed = b""
        self._capture, self._known_beams = front_end.capture, beams
        self._room = np.zeros(most, np.int16)
        self._peaks = np.zeros(most, np.uint16)
        self._samples = np.zeros((most, capture_samples, 2), np.int16)
        self._beams = self._room[:0]
        self._parts: Parts = ()

    def choose(self, listed: bytes) -> bool:
        """Take these beams from now on. False if they are not a list of beams that there are."""
        count, odd = divmod(len(listed), 2)
        if odd or count > len(self._room) or max(memoryview(listed).cast("H")) >= self._known_beams:
            return False
        if count != len(self._beams):
            self._beams = self._room[:count]
            self._parts = self._peaks[:count].data, self._samples[:count].data
        self._beams.data.cast("B")[:] = self.listed = listed
        return True

    def take(self, slot: int, first: int, gain_db: int, timed: bool) -> Parts:
        """The peaks, the samples and perhaps the times, until the next call."""
        began_s = time.time() if timed else 0.0
        times_s = self._capture(slot, first, self._beams, gain_db, self._samples, self._peaks)
        if not timed:
            return self._parts
        count = len(self._beams)
        if times_s is None:  # the radio has no clock
            step_s = (time.time() - began_s) / count
            return *self._parts, array("d", [began_s + (n + 0.5) * step_s for n in range(count)])
        return *self._parts, np.ascontiguousarray(times_s[:count], np.float64).data


class Node:
    def __init__(
        self,
        config: Config,
        index: int,
        codebook: Codebook,
        front_end: FrontEnd,
        clock: Clock,
        report: Report = ignore,
        incarnation: int | None = None,
    ) -> None:
        self.drops: Counter[str] = Counter()
        self._handshake = Handshake(
            config.nodes[index].name,
            Terms.of(config, codebook),
            secrets.randbits(64) if incarnation is None else incarnation,
        )
        self._front_end = front_end
        self._clock = clock
        self._report = report
        self._served_beams = codebook.served_beams
        self._gains_db = range(
            config.receiver.gain_range_db[0], config.receiver.gain_range_db[1] + 1
        )
        self._probes = _Captures(front_end, len(codebook), len(codebook), config.capture_samples)
        self._reward = _Captures(front_end, len(codebook), 1, config.capture_samples)
        self._session: int | None = None
        self._sequence = 0
        self._served = NONE
        self._resting = True
        self._fault = ""

    def handle(self, message: bytes) -> bytes | None:
        """The answer to a message, if it has one. Raises RunError if the node is refused."""
        if message[:HEAD_BYTES] != COMMAND or len(message) < COMMAND_FIELDS.size:
            self._join(message)
            return None
        (
            _,
            session,
            sequence,
            slot,
            first,
            gain_db,
            serve,
            reward,
            served_gain_db,
            timed,
            hold_us,
        ) = COMMAND_FIELDS.unpack_from(message)
        hold_until = self._clock.now() + hold_us * 1e-6 if hold_us else 0.0
        if session != self._session or sequence <= self._sequence:
            self.drops["stale"] += 1
            return None
        self._sequence = sequence
        probes = message[COMMAND_FIELDS.size :]
        if not (
            (not probes or probes == self._probes.listed or self._probes.choose(probes))
            and gain_db in self._gains_db
            and NONE <= serve < self._served_beams
            and (reward < 0 or (serve != NONE and slot > 0 and served_gain_db in self._gains_db))
        ):
            return _fault(message, "was asked for a beam or a gain that it does not have")
        try:
            reward_capture: Parts = ()
            if serve != NONE:
                self._served = serve
                self._front_end.serve(serve)
                self._resting = True
                if reward >= 0:
                    if (beam := serve.to_bytes(2, "little")) != self._reward.listed:
                        self._reward.choose(beam)
                    reward_capture = self._reward.take(slot - 1, reward, served_gain_db, timed)
            if hold_us:
                self._clock.sleep(max(hold_until - self._clock.now(), 0))
            captures: Parts = ()
            if probes:
                self._resting = False
                captures = self._probes.take(slot, first, gain_db, timed)
        except DeviceError as error:
            self._failed(error)
            return _fault(message, str(error))
        return b"".join((REPLY, message[HEAD_BYTES:], *captures, *reward_capture))

    def rest(self) -> None:
        """Once a reply is on its way: go back to the served beam, which carries the wait."""
        if not self._resting and self._served != NONE:
            try:
                self._resting = True
                self._front_end.serve(self._served)
            except DeviceError as error:
                self._failed(error)

    def idle(self) -> bytes | None:
        """After IDLE_S of silence: say hello if the radio works."""
        try:
            if self._fault:
                self._front_end.serve(max(self._served, 0))
        except DeviceError as error:
            self._failed(error)
            return None
        if self._fault:
            self._tell("recovered", "has its radio back")
        self._fault = ""
        return self._handshake.hello(self._front_end.info)

    def _join(self, message: bytes) -> None:
        welcome = self._handshake.welcomed(message)
        if welcome is None:
            self.drops["unexpected"] += 1
        elif welcome[0] != self._session:
            self._session, self._sequence = welcome
            self._tell("joined", "joined a controller")

    def _failed(self, error: DeviceError) -> None:
        if not self._fault:
            self._tell("fault", f"lost its radio and keeps trying: {error}")
        self._fault = str(error) or "fault"

    def _tell(self, kind: str, words: str) -> None:
        name = self._handshake.name
        self._report(Event(kind, f"{name} {words}", node=name))


def _fault(command: bytes, text: str) -> bytes:
    return FAULT + command[HEAD_BYTES : COMMAND_FIELDS.size] + encode_text(text)
