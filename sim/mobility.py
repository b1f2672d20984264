"""Where the mobile is in each slot."""

import sys
import threading
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from .exact import stream

Route = Sequence[Sequence[float]] | NDArray[np.float64]
"""A line through [x, y] points, in metres."""
Line = NDArray[np.float64]
"""[points, 4]: x, y, the height, and the distance or, on a track, the time from the start."""
Pass = tuple[Line, float, int, int]
"""A line, the offset along it, and the first and end slots."""

ERA_SLOTS = 1 << 20
"""Passes are drawn afresh this often, so that any slot is found in bounded time and memory."""
ROUNDING = 1e-6
"""A track that lasts a whole number of slots, but for this, gets the slot at its end."""


class _Era:
    """The passes of up to ERA_SLOTS slots, drawn as far as they have been asked for."""

    def __init__(self, lines: list[Line], step_m: float, labels: tuple[int | str, ...]) -> None:
        self._lines, self._step_m, self._labels = lines, step_m, labels
        self._passes: list[tuple[Line, float]] = []
        self._starts = [0]
        self._lock = threading.Lock()

    def find(self, slot: int) -> Pass:
        while self._starts[-1] <= slot:
            with self._lock:
                draws = stream(*self._labels, len(self._passes))
                line = self._lines[int(draws.random() * len(self._lines))]
                length_m = float(line[-1, -1])
                # A random start keeps later passes off the very points of earlier ones.
                offset_m = draws.random() * min(self._step_m, length_m)
                self._passes.append((line, offset_m))
                self._starts.append(
                    self._starts[-1] + int((length_m - offset_m) / self._step_m) + 1
                )
        number = bisect_right(self._starts, slot) - 1
        return *self._passes[number], self._starts[number], self._starts[number + 1]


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
        height_m: float = 1.5,
    ) -> None:
        self._step, self._seed, self._height_m = step_m, seed, height_m
        self._lines = {"learn": self._lay(routes), "score": self._lay(score_routes or routes)}
        self._score_slot = sys.maxsize if score_slot is None else score_slot
        self._latest = (self._lines["learn"][0], 0.0, 0, 0)

        @lru_cache(maxsize=4)
        def era(phase: str, number: int) -> _Era:
            return _Era(self._lines[phase], step_m, (seed, f"{phase}{number or ''}"))

        self._era = era

    def begins_pass(self, slot: int) -> bool:
        return self._pass(slot)[2] == slot

    def pass_starts(self, slots: range) -> list[int]:
        """Those of `slots`, which follow one another, in which a pass begins."""
        starts, slot = [], slots.start
        while slot < slots.stop:
            *_, first, slot = self._pass(slot)
            starts += [first] * (first in slots)
        return starts

    def line_at(self, slot: int) -> Line:
        """The route or track of the pass with `slot`."""
        return self._pass(slot)[0]

    def positions_m(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        """[slots, 2]: x and y."""
        return np.ascontiguousarray(self.places_m(slots)[:, :2])

    def places_m(self, slots: NDArray[np.int64]) -> NDArray[np.float64]:
        """[slots, 3]: x, y and the height."""
        places_m = np.empty((len(slots), 3))
        order = np.argsort(slots, kind="stable")
        rising, done = slots[order], 0
        while done < len(slots):
            line, offset, first, end = self._pass(int(rising[done]))
            within = slice(done, done := int(np.searchsorted(rising, end)))
            at = offset + (rising[within] - first) * self._step
            places_m[order[within]] = self._along(line, at)
        return places_m

    def _pass(self, slot: int) -> Pass:
        found = self._latest
        if not found[2] <= slot < found[3]:
            scored = slot >= self._score_slot
            start = scored * self._score_slot
            line, offset, first, end = self._find("score" if scored else "learn", slot - start)
            end = start + end if scored else min(end, self._score_slot)
            self._latest = found = line, offset, start + first, end
        return found

    def _lay(self, routes: Sequence[Route]) -> list[Line]:
        return [line_of(way, self._height_m) for route in routes for way in (route, route[::-1])]

    def _find(self, phase: str, slot: int) -> Pass:
        """Slots count from the start of the phase."""
        number, within = divmod(slot, ERA_SLOTS)
        line, offset_m, first, end = self._era(phase, number).find(within)
        return line, offset_m, slot - within + first, slot - within + min(end, ERA_SLOTS)

    def _along(self, line: Line, at: NDArray[np.float64]) -> NDArray[np.float64]:
        return legs_at(line, at)[0]


class TrackDrive(Drive):
    """Timed tracks in turn, each forwards and at its own pace, from the one that the seed numbers.

    It is made as a `Drive` is, with a `Line` for each route and the slot's seconds as the step.
    """

    def _lay(self, routes: Sequence[Route]) -> list[Line]:
        first = self._seed % len(routes)
        # By column, since a search for a time would else copy a long track's times.
        return [np.asfortranarray(track) for track in (*routes[first:], *routes[:first])]

    @cached_property
    def _starts(self) -> dict[str, list[int]]:
        """Where in a round each track begins, and then the length of the round."""
        return {
            phase: [0, *accumulate(int(line[-1, -1] / self._step + ROUNDING) + 1 for line in lines)]
            for phase, lines in self._lines.items()
        }

    def _find(self, phase: str, slot: int) -> Pass:
        starts = self._starts[phase]
        rounds, within = divmod(slot, starts[-1])
        number, before = bisect_right(starts, within) - 1, slot - within
        # Later rounds begin within a slot of the track's start, to keep off the very same points.
        late_s = stream(self._seed, phase, rounds).random() * self._step if rounds else 0.0
        first, end = before + starts[number], before + starts[number + 1]
        return self._lines[phase][number], late_s, first, end

    def _along(self, line: Line, at: NDArray[np.float64]) -> NDArray[np.float64]:
        return legs_at(line, np.minimum(at, line[-1, -1]))[0]


def line_of(route: Route, height_m: float) -> Line:
    points = np.array(route, np.float64)
    dx, dy = np.diff(points, axis=0).T
    along_m = list(accumulate(np.sqrt(dx * dx + dy * dy), initial=0.0))
    return np.column_stack([points, np.full(len(points), height_m), along_m])


def legs_at(line: Line, at: NDArray[np.float64]) -> tuple[NDArray[np.float64], Line]:
    """The places [..., 3] that lie `at` along a line, and the legs [..., 4] that they are on."""
    leg = np.searchsorted(line[1:-1, -1], at, side="right")
    start = line[leg]
    span = line[leg + 1] - start
    share = (at - start[..., -1]) / span[..., -1]
    return start[..., :-1] + share[..., None] * span[..., :-1], span
