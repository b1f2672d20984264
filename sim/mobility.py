"""Where the mobile is in each slot."""

import math
import threading
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from sim.exact import stream

Route = Sequence[Sequence[float]]
"""A line through [x, y] points, in metres."""


@dataclass(frozen=True, slots=True)
class _Pass:
    line: NDArray[np.float64]
    """[points, 3]: x, y and the distance along the line."""
    offset_m: float


class Drive:
    """Passes along random routes in random directions, one after the other, without end.

    From `score_slot` on the passes use `score_routes`, and do not depend on what came before.
    """

    def __init__(
        self,
        routes: Sequence[Route],
        step_m: float,
        seed: int,
        score_routes: Sequence[Route] = (),
        score_slot: int | None = None,
    ) -> None:
        self._lines = {"learn": _both_ways(routes), "score": _both_ways(score_routes or routes)}
        self._step_m = step_m
        self._seed = seed
        self._score_slot = math.inf if score_slot is None else score_slot
        self._passes: list[_Pass] = []
        self._starts = [0]
        self._drawn = {"learn": 0, "score": 0}
        self._lock = threading.Lock()

    def pass_number(self, slot: int) -> int:
        while self._starts[-1] <= slot:
            with self._lock:
                self._draw_pass()
        return bisect_right(self._starts, slot) - 1

    def begins_pass(self, slot: int) -> bool:
        return self._starts[self.pass_number(slot)] == slot

    def positions_m(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        """[slots, 2]"""
        numbers = np.array([self.pass_number(slot) for slot in slots.tolist()])
        positions_m = np.empty((len(slots), 2))
        for number in np.unique(numbers).tolist():
            within = numbers == number
            line, offset_m = self._passes[number].line, self._passes[number].offset_m
            along_m = offset_m + (slots[within] - self._starts[number]) * self._step_m
            leg = np.searchsorted(line[1:-1, 2], along_m, side="right")
            start, span = line[leg], line[leg + 1] - line[leg]
            share = (along_m - start[:, 2]) / span[:, 2]
            positions_m[within] = start[:, :2] + share[:, None] * span[:, :2]
        return positions_m

    def _draw_pass(self) -> None:
        start = self._starts[-1]
        phase = "score" if start >= self._score_slot else "learn"
        draws = stream(self._seed, phase, self._drawn[phase])
        self._drawn[phase] += 1
        line = self._lines[phase][int(draws.random() * len(self._lines[phase]))]
        length_m = float(line[-1, 2])
        # A random start keeps later passes off the very points of earlier ones.
        offset_m = draws.random() * min(self._step_m, length_m)
        end = start + int((length_m - offset_m) / self._step_m) + 1
        self._passes.append(_Pass(line, offset_m))
        self._starts.append(int(min(end, self._score_slot)) if phase == "learn" else end)


def _both_ways(routes: Sequence[Route]) -> list[NDArray[np.float64]]:
    lines = []
    for route in routes:
        for points in (np.array(route, np.float64), np.array(route, np.float64)[::-1]):
            dx, dy = np.diff(points, axis=0).T
            along_m = list(accumulate(np.sqrt(dx * dx + dy * dy), initial=0.0))
            lines.append(np.column_stack([points, along_m]))
    return lines
