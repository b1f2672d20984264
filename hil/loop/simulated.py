"""Simulated `Nodes` in the controller's own process. They cannot fail, so they need no wire."""

from collections.abc import Callable, Sequence

import numpy as np

from ...agents import NO_BEAM
from ..devices.protocol import FrontEnd
from ..traces.layout import REWARD
from .decisions import Probes, one_each
from .nodes import Confirmation
from .records import PROBES, Round, SlotRecord


class SimulatedNodes:
    """Their captures are numbered as those over the wire are, and so have the same samples."""

    def __init__(self, front_ends: Sequence[FrontEnd], capture_samples: int) -> None:
        self._captures = list(enumerate(front_end.capture for front_end in front_ends))
        self._capture_shape = capture_samples, 2

    def probe(self, record: SlotRecord, probes: Probes, kind: int) -> Round:
        beams, slot, taken = probes.beams.copy(), record.slot, record.captures
        peaks, gains_db = np.zeros(beams.shape, np.uint16), record.gains_db.tolist()
        samples = np.zeros(beams.shape + self._capture_shape, np.int16)
        for node, capture in self._captures:
            if count := len(probes.lists[node]):
                own = beams[node, :count]
                capture(slot, taken[node], own, gains_db[node], samples[node], peaks[node])
                taken[node] += count
        return Round(kind, [], beams, peaks, samples)

    def serve(
        self,
        record: SlotRecord,
        unprobed: list[int],
        hold_s: float,
        following: SlotRecord,
        probes: Probes,
        meanwhile: Callable[[], None],
    ) -> tuple[Round, Confirmation]:
        reward = None
        if unprobed.count(NO_BEAM) < len(unprobed):
            reward = self.probe(record, one_each(unprobed), REWARD)
        return self.probe(following, probes, PROBES), lambda: (record.commanded, reward)
