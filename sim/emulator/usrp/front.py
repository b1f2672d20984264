"""What the converter sees: the air through the head, whose beam may change at any sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...beamforming import BeamWeights
from ...radio import ALL_CHAINS
from ..air import Listener, Signal, Source, Words
from .heads import Head

LAG_S = 5e-6
"""From a pin's edge to samples of the new beam: the head's switch, and the receiver's filters."""
CONVERTER_BITS = 12


@dataclass(frozen=True)
class Aerial:
    listener: Listener
    source: Source
    rows: Mapping[int, BeamWeights]
    """The head's table."""
    lo_hz: int
    """That of its mixer; 0 if it has none."""
    capture_samples: int
    """The length of the simulator's captures."""
    mirrored: bool = False


class Front:
    """Each pause between two writes to the pins that is long enough for one of the simulator's
    captures ends with the next of them. The samples before that capture repeat it."""

    def __init__(self, aerial: Aerial, head: Head) -> None:
        self._aerial, self._head = aerial, head
        self._levels = 0
        self._writes: list[tuple[int, int | None, int]] = [(0, head.drive(0, 0, 0), 0)]
        """For each: its time, the row that it left on the air, and since when that row is."""
        self._heard = self._hear(None, 0.0, None, 0.0)  # which also loads the kernels
        self._mark = 0, 0

    @property
    def row(self) -> int | None:
        return self._writes[-1][1]

    def drive(self, levels: int, ticks: int, receiving: bool) -> None:
        row = self._head.drive(levels, levels & ~self._levels, self._levels & ~levels)
        since = self._writes[-1][2] if row == self.row else ticks
        self._levels = levels
        if not receiving:
            self._writes.clear()
        self._writes.append((ticks, row, since))

    def mark(self) -> None:
        self._mark = self._aerial.listener.slot, self._aerial.listener.capture

    def rewind(self) -> None:
        """Captures that the host threw away keep no numbers, so that a lockstep run repeats."""
        slot, capture = self._mark
        if slot == self._aerial.listener.slot:
            self._aerial.listener.capture = min(capture, self._aerial.listener.capture)

    def samples(
        self, start: int, count: int, rate_hz: float, tuned_hz: float, gain_db: float
    ) -> Words:
        """[count, 2] from the tick `start` on, in the top bits of each word."""
        aerial, size, lag = self._aerial, self._aerial.capture_samples, round(LAG_S * rate_hz)
        signal, inverts, offset_hz = aerial.source(), False, 0.0
        if signal:
            inverts = aerial.lo_hz > signal.carrier_hz
            offset_hz = signal.carrier_hz - (aerial.lo_hz + (-tuned_hz if inverts else tuned_hz))
        if rate_hz != aerial.listener.receiver.sample_rate_hz:
            signal = None
        samples = np.empty((count, 2), np.int16)
        edges = [0, *(min(max(write[0] - start, 0), count) for write in self._writes[1:]), count]
        for (first, end), (_, row, since) in zip(pairwise(edges), self._writes, strict=True):
            before = self._heard
            if end - first >= size:
                self._heard = self._hear(signal, offset_hz, row, gain_db)
                aerial.listener.capture += 1
            places = np.arange(first - end, 0) % size
            samples[first:end] = self._heard.take(places, axis=0)
            if (stale := min(since - start + lag, end) - first) > 0:
                samples[first : first + stale] = before.take(places[:stale], axis=0)
        del self._writes[:-1]
        if inverts != aerial.mirrored:
            samples[:, 1] *= -1
        return samples << 16 - CONVERTER_BITS

    def _hear(
        self, signal: Signal | None, offset_hz: float, row: int | None, gain_db: float
    ) -> Words:
        """A row that is not in the head's table hears only noise."""
        rows, size = self._aerial.rows, self._aerial.capture_samples
        if row is None or row not in rows:
            signal, row = None, min(rows)
        return self._aerial.listener.hear(signal, offset_hz, rows[row], gain_db, ALL_CHAINS, size)
