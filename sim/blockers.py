"""People and vehicles: upright boxes that weaken the rays through them, and reflect none."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper
from .exact import Doubles, amplitude_of_db, phasor
from .mirrors import Mirror, Point, Vector, moved, turned
from .mobility import Line, Route, legs_at, line_of

X, Y, LENGTH, HEIGHT, WIDTH, COS, SIN, AMPLITUDE = range(8)
"""The columns of a box: its centre and size in metres, its heading, and what it lets through."""


class Traffic(Protocol):
    def boxes(self, slots: NDArray[np.int64]) -> Doubles:
        """[slots, boxes, 8]"""
        ...


@dataclass(frozen=True)
class Procession:
    """`count` like boxes, evenly spaced along a route. On a route of one point, they stand."""

    route: Route
    count: int
    size_m: tuple[float, float, float]
    """Length, width and height."""
    loss_db: float
    step_m: float
    """How far each moves in a slot."""
    start_share: float
    """How much of the way the first has gone in slot 0."""
    turns_back: bool
    """At the route's end. Else a box starts again."""
    facing_deg: float
    """The heading of one that stands."""

    def boxes(self, slots: NDArray[np.int64]) -> Doubles:
        length_m, width_m, height_m = self.size_m
        heading, amplitude = phasor(self.facing_deg / 360), amplitude_of_db(-self.loss_db)
        boxes = np.empty((len(slots), self.count, 8))
        boxes[:] = *self.route[0], length_m, height_m, width_m, *heading, amplitude
        if len(self.route) > 1:
            round_m = self._line[-1, -1]
            starts_m = (self.start_share + np.arange(self.count) / self.count) * round_m
            along_m = starts_m + (slots * self.step_m)[:, None]
            places_m, legs = legs_at(self._line, along_m - np.floor(along_m / round_m) * round_m)
            boxes[..., X : Y + 1] = places_m[..., :2]
            boxes[..., COS : SIN + 1] = legs[..., :2] / legs[..., -1:]
        return boxes

    @cached_property
    def _line(self) -> Line:
        points = [tuple(point) for point in self.route]
        there_and_back = self.turns_back and points[0] != points[-1]
        return line_of(points + points[-2::-1] if there_and_back else points, 0.0)


def corners_m(boxes: Doubles) -> Doubles:
    """[boxes, 4, 2]: the outline from above of each of `boxes` [boxes, 8]."""
    ahead = boxes[:, [COS, SIN]] * boxes[:, [LENGTH]] / 2
    left = boxes[:, [SIN, COS]] * (-1, 1) * boxes[:, [WIDTH]] / 2
    corners = np.stack([-ahead - left, ahead - left, ahead + left, left - ahead], axis=1)
    return boxes[:, None, [X, Y]] + corners


@helper
def crossings(
    boxes: Doubles,
    slot: int,
    box: int,
    mirror: Mirror,
    site: Vector,
    ray: Vector,
    part: Point,
    ceiling_m: float,
) -> int:
    """How often `part` of the unfolded ray is in the mirrored box, by clipping to three slabs."""
    x_m, y_m = moved(mirror, boxes[slot, box, X], boxes[slot, box, Y])
    cos, sin = turned(mirror, boxes[slot, box, COS], boxes[slot, box, SIN])
    x_m, y_m = x_m - site[0], y_m - site[1]
    ahead, left = ray[0] * cos + ray[1] * sin, ray[1] * cos - ray[0] * sin
    part = _clip(part, x_m * cos + y_m * sin, boxes[slot, box, LENGTH] / 2, ahead)
    part = _clip(part, y_m * cos - x_m * sin, boxes[slot, box, WIDTH] / 2, left)
    # A box and its image in the floor make one slab, which the ceiling mirrors again.
    crossings = 0
    for floor in range(2 if ceiling_m else 1):
        floor_m = floor * 2 * (ceiling_m if ray[2] > 0 else -ceiling_m)
        enter, leave = _clip(part, floor_m - site[2], boxes[slot, box, HEIGHT], ray[2])
        crossings += enter < leave
    return crossings


@helper
def _clip(part: Point, centre: float, half: float, step: float) -> Point:
    near, far = (centre - half) * (1 / step), (centre + half) * (1 / step)
    return max(part[0], min(near, far)), min(part[1], max(near, far))
