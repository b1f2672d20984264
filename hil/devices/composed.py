"""A front end made of a steerer and a receiver, which connects again after any failure."""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..errors import DeviceError, InputError
from ..phy.codebook import Codebook
from .protocol import Beams, DeviceInfo, Peaks, Receiver, Samples, Steerer, Times
from .tone_search import ToneSearch

TIMED_PROBES = 12


@dataclass
class Link(ABC):
    """One connection to a radio. It skips a setting that the radio has already."""

    steerer: Steerer
    receiver: Receiver
    serial: str
    settle_s: float
    sets_elements: bool
    times_probes: ClassVar[bool] = False
    _settled_s: float = field(default=0.0, init=False)
    _applied: dict[str, float] = field(default_factory=dict, init=False)

    def tune(self, carrier_hz: float) -> None:
        if self._changes("carrier_hz", carrier_hz):
            self.receiver.tune(carrier_hz)
            self._unsettle()

    def set_gain(self, gain_db: int) -> None:
        if self._changes("gain_db", gain_db):
            self.receiver.set_gain(gain_db)
            self._unsettle()

    def steer(self, beam: int) -> None:
        if self._changes("beam", beam):
            self.steerer.steer(beam)
            self._unsettle()

    def settle(self) -> None:
        """Wait until the last change has taken effect."""
        if (wait_s := self._settled_s - time.perf_counter()) > 0:
            time.sleep(wait_s)

    @abstractmethod
    def capture(self, beams: Beams, samples: Samples, peaks: Peaks) -> Times:
        """As `FrontEnd.capture`, at the gain that is set."""

    def _changes(self, setting: str, value: float) -> bool:
        old, self._applied[setting] = self._applied.get(setting), value
        return old != value

    def _unsettle(self) -> None:
        self._settled_s = time.perf_counter() + self.settle_s


Connect = Callable[[Config, int, Codebook, ExitStack], Link]
"""Connects to a node's radio and sets it up. What it puts on the stack ends the connection."""


class ComposedFrontEnd:
    """`describe` words a failure of the maker's library. No link outlives a failure: after a
    timeout, the late reply would answer the next command."""

    def __init__(
        self,
        config: Config,
        node: int,
        codebook: Codebook,
        connect: Connect,
        describe: Callable[[Exception], str] = repr,
    ) -> None:
        self._config, self._node, self._codebook = config, node, codebook
        self._connect, self._describe = connect, describe
        self._stack = ExitStack()
        self._link: Link | None = None
        self._serial: str | None = None
        self._gain_db = config.receiver.gain_db
        self._tone = ToneSearch(config) if config.pilot.kind == "tone" else None
        with self._connected() as link:
            link.set_gain(self._gain_db)
            if self._tone:
                self._tone.search(self._look)
                link.tune(self._carrier_hz)
            self.info = DeviceInfo(
                driver=config.hardware.driver,
                serial=self._serial or "",
                probe_s=self._time_a_probe(link),
                carrier_hz=None if self._tone and not self._tone.found else self._carrier_hz,
                sets_elements=link.sets_elements,
                times_probes=link.times_probes,
            )
            link.steer(0)

    def serve(self, beam: int) -> None:
        with self._connected() as link:
            link.steer(beam)

    def capture(
        self,
        slot: int,
        first_capture: int,
        beams: Beams,
        gain_db: int,
        samples: Samples,
        peaks: Peaks,
    ) -> Times:
        with self._connected() as link:
            link.set_gain(gain_db)
            times_s = link.capture(beams, samples, peaks)
            if self._tone and len(beams):
                self._tone.follow(samples[: len(beams)], self._look)
                # A look elsewhere must not outlast the round, which may end on the served beam.
                link.tune(self._carrier_hz)
                link.steer(int(beams[-1]))
            return times_s

    def close(self) -> None:
        """The array stays on the beam that it has."""
        self._stack.close()
        self._link = None

    @property
    def _carrier_hz(self) -> float:
        return self._tone.carrier_hz if self._tone else self._config.link.carrier_hz

    @contextmanager
    def _connected(self) -> Iterator[Link]:
        try:
            yield self._link or self._new_link()
        except Exception as error:
            self.close()
            kind = type(error) if isinstance(error, DeviceError | InputError) else DeviceError
            raise kind(str(error) if kind is type(error) else self._describe(error)) from None

    def _new_link(self) -> Link:
        link = self._connect(self._config, self._node, self._codebook, self._stack)
        own_name = self._config.nodes[self._node].board.serial
        serial = "/".join(dict.fromkeys(filter(None, (own_name, link.serial))))
        if self._serial not in (None, serial):
            raise DeviceError(f"the board is now {serial}, and was {self._serial}; put it back")
        link.tune(self._carrier_hz)
        self._serial, self._link = serial, link
        return link

    def _take(self, link: Link, beams: NDArray[np.integer]) -> tuple[Samples, Times]:
        samples = np.empty((len(beams), self._config.capture_samples, 2), np.int16)
        peaks = np.empty(len(beams), np.uint16)
        return samples, link.capture(beams.astype(np.int16), samples, peaks)

    def _look(self, carrier_hz: float) -> Samples:
        """Through the last beam, the omni probe if there is one, and through the middle one."""
        assert self._link
        self._link.tune(carrier_hz)
        beams = len(self._codebook) - 1, self._codebook.served_beams // 2
        return self._take(self._link, np.array(beams))[0]

    def _time_a_probe(self, link: Link) -> float:
        """The mean over beams from all of the codebook, without the slowest two."""
        count = len(self._codebook)
        beams = np.resize(np.linspace(0, count - 1, min(count, TIMED_PROBES)), TIMED_PROBES)
        if link.times_probes and (times_s := self._take(link, beams)[1]) is not None:
            return float(np.median(np.diff(times_s)))
        durations_s = []
        for beam in beams[:, None]:
            began_s = time.perf_counter()
            self._take(link, beam)
            durations_s.append(time.perf_counter() - began_s)
        return statistics.fmean(sorted(durations_s)[:-2])
