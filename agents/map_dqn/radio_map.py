"""The radio map: remembered slots in their order, each a row of every beam's level."""

from typing import Any, NamedTuple

import numpy as np

from ...compiling import fast_kernel
from ..network import Floats
from ..protocol import Arrays, Beams
from ..ranking import best_places
from .track import DETECTED_DB, FLOOR_DB, SEEN

STEP_DB, MOST_STEPS, TOP_BEAMS = 0.1, 1400, 3
"""A level is stored in steps above `FLOOR_DB`. A row lists so many of its best beams."""
USUAL_CONTRAST_DB, LEAST_CONTRAST_DB, CONTRAST_SWEEPS = 28.0, 1.0, 800
"""The contrast, a sweep's best beam over its mean and averaged over this many, is the unit of
every difference in level: about 28 dB in a simulated street, and 7 dB on a noisy testbed."""
STALE_FADE = 0.03
"""A beam that was not read is remembered as in the row before, less this share of the contrast."""
SPAN, BEST = -2, -1
BEGAN, EAST, NORTH, NOWHERE_M = 0, 1, 2, 1e9


class RadioMap(NamedTuple):
    levels: Beams
    """[nodes, beams + 2, rows]: after the beams come a row's `SPAN`, best over mean, and `BEST`."""
    tops: Beams
    """[rows, nodes, TOP_BEAMS]"""
    marks: Floats
    """[3, rows]: whether a row `BEGAN` a pass, and the mobile's position, or `NOWHERE_M`."""

    @classmethod
    def empty(cls, nodes: int, beams: int, rows: int) -> "RadioMap":
        levels = np.zeros((nodes, beams + 2, rows), np.int16)
        tops = np.zeros((rows, nodes, TOP_BEAMS), np.int16)
        return cls(levels, tops, np.zeros((NORTH + 1, rows), np.float32))

    def export(self, state: Any) -> Arrays:
        rows = {"levels": self.levels[:, :SPAN], "marks": self.marks}
        arrays = {name: oldest_first(own, state["added"][0]) for name, own in rows.items()}
        return arrays | {"contrast_db": state["contrast_db"].copy()}

    def load(self, state: Any, arrays: Arrays) -> None:
        """The inverse of `export`. Raises ValueError, and changes nothing, if it does not fit."""
        nodes, beams, capacity = self.levels[:, :SPAN].shape
        levels, contrast_db = arrays.get("levels"), arrays.get("contrast_db")
        if levels is None or levels.dtype != np.int16 or levels.shape[1:] != (nodes, beams):
            raise ValueError(f"it has no map of {nodes} nodes with {beams} beams each")
        if ((levels < 0) | (levels >= MOST_STEPS)).any():
            raise ValueError("its map has levels out of range")
        if (rows := len(levels)) > capacity:
            raise ValueError(f"its map needs agents.map-dqn.map_sweeps = {rows} or more")
        # Version 0.1 kept sweeps that were any number of slots apart, so each begins a pass.
        marks = arrays.get("marks", np.tile([1, NOWHERE_M, NOWHERE_M], (rows, 1)))
        if marks.shape != (rows, len(self.marks)) or not np.isfinite(marks).all():
            raise ValueError("its map has no valid marks")
        if contrast_db is None or contrast_db.shape != (1,) or not 0.1 < contrast_db[0] < 200:
            raise ValueError("its map has no valid contrast")
        self.marks[:, :rows], state["added"] = marks.T, 0
        for steps in levels:
            seen_db = (FLOOR_DB + STEP_DB * steps[:, None]).astype(np.float32)
            remember(state, self.levels, self.tops, seen_db)
        state["own_rows"], state["contrast_db"] = 0, contrast_db


def oldest_first(ring: Any, added: int) -> Any:
    """The rows, which come last in `ring` and first in the result."""
    rows = np.arange(max(added - ring.shape[-1], 0), added) % max(ring.shape[-1], 1)
    return np.ascontiguousarray(np.moveaxis(ring.take(rows, -1), -1, 0))


@fast_kernel
def remember(state: Any, levels: Beams, tops: Beams, track: Floats) -> None:
    """Add a row of what `track` has `SEEN`."""
    status, steps = state[0], np.empty(levels.shape[1] - 2, np.int16)
    row = status.added % len(tops)
    follows = status.own_rows > 0 and status.mapped_step + 1 == status.step
    contrast = np.int32(status.contrast_db / STEP_DB)
    for node in range(len(levels)):
        best, least, total, fade = np.int32(0), np.int32(0), 0, np.int32(1 + STALE_FADE * contrast)
        for beam in range(len(steps)):
            step = np.rint((track[node, SEEN, beam] - np.float32(FLOOR_DB)) / np.float32(STEP_DB))
            steps[beam] = min(np.int32(step), np.int32(MOST_STEPS - 1))
            best, least = max(best, np.int32(steps[beam])), min(least, np.int32(steps[beam]))
        for beam in range(len(steps)):
            if steps[beam] < 0:
                old = min(levels[node, beam, row - 1], best) if follows else best - contrast
                steps[beam] = max(old - fade, min(old, best - contrast), 0)
            levels[node, beam, row] = steps[beam]
            total += steps[beam]
        span = max(best - total / len(steps), LEAST_CONTRAST_DB / STEP_DB)
        levels[node, BEST, row], levels[node, SPAN, row] = best, span
        best_places(steps, tops[row, node], np.float32(0))
        if least >= 0 and FLOOR_DB + STEP_DB * best > DETECTED_DB:
            status.sweeps = min(status.sweeps + 1, CONTRAST_SWEEPS)
            status.contrast_db += (span * STEP_DB - status.contrast_db) / status.sweeps
    status.added, status.own_rows = status.added + 1, status.own_rows + 1
    status.mapped_step = status.step
