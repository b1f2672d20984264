"""A floor plan: straight, upright walls between a floor and perhaps a ceiling, with blockers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .blockers import Traffic
from .exact import SPEED_OF_LIGHT_M_S, Doubles
from .mirrors import NO_WALL
from .scene import Paths, with_height
from .tracing import COPIES, STRENGTH, trace

GROUND_DEPTH_M = 1e3
"""Nothing comes back from the far side of the floor or the ceiling."""
SLACK_M = 1e-6


@dataclass(frozen=True)
class Wall:
    """It stands on the floor. Its thickness weakens and delays a ray, but takes no room."""

    start_m: tuple[float, float]
    end_m: tuple[float, float]
    permittivity: complex
    """Relative, at the carrier. A loss makes the imaginary part negative."""
    thickness_m: float = GROUND_DEPTH_M
    height_m: float = math.inf


@dataclass(frozen=True)
class FloorPlan:
    """Rays with up to two bounces, which also pass through walls and blockers at a loss."""

    sites_m: Doubles
    carrier_hz: float
    walls: Sequence[Wall]
    floor_permittivity: complex
    traffic: Sequence[Traffic]
    mobile_height_m: float
    """For positions that come without a height."""
    max_paths: int
    ceiling_m: float | None = None
    ceiling_permittivity: complex = 1
    simple: bool = False
    """The street's model. Surfaces are lossless and keep the polarisation, a bounce off the ground
    is not counted among the two, and a blocker also acts where it sticks out of a wall."""

    def paths(self, node: int, slots: NDArray[np.int64], positions_m: Doubles) -> Paths:
        images = (1 + len(self.walls) ** 2) * (len(COPIES) if self.ceiling_m else 2)
        rays = np.zeros((len(slots), min(self.max_paths, images), 7))
        rays[..., STRENGTH] = -1
        line_of_sight = np.empty(len(slots), np.bool_)
        if node not in self._pairs:
            self._pairs[node] = _wall_pairs(self.sites_m[node, :2], self._walls)
        trace(
            self.sites_m[node],
            with_height(positions_m, self.mobile_height_m),
            self._pairs[node],
            self._walls,
            self._surfaces,
            float(self.ceiling_m or 0),
            self.blockers_m(slots),
            SPEED_OF_LIGHT_M_S / self.carrier_hz,
            None if self.simple else True,
            rays,
            line_of_sight,
        )
        return Paths(rays[..., :2], rays[..., 2], rays[..., 3:6], line_of_sight)

    def blockers_m(self, slots: NDArray[np.int64]) -> Doubles:
        """[slots, blockers, 8], in the columns of `sim.blockers`."""
        boxes = [part.boxes(slots) for part in self.traffic] or [np.empty((len(slots), 0, 8))]
        return boxes[0] if len(boxes) == 1 else np.concatenate(boxes, axis=1)

    @cached_property
    def _pairs(self) -> dict[int, NDArray[np.intp]]:
        return {}

    @cached_property
    def _walls(self) -> Doubles:
        """[walls, 6], in the columns of `sim.mirrors`."""
        rows = np.empty((len(self.walls), 6))
        for row, wall in zip(rows, self.walls, strict=True):
            dx, dy = np.subtract(wall.end_m, wall.start_m)
            length_m = np.sqrt(dx * dx + dy * dy)
            row[:] = *wall.start_m, dx / length_m, dy / length_m, length_m, wall.height_m
        return rows

    @cached_property
    def _surfaces(self) -> Doubles:
        slabs = [(wall.permittivity, wall.thickness_m) for wall in self.walls]
        slabs += [(p, GROUND_DEPTH_M) for p in (self.floor_permittivity, self.ceiling_permittivity)]
        per_m = self.carrier_hz / SPEED_OF_LIGHT_M_S
        return np.array([(p.real, p.imag, depth_m * per_m) for p, depth_m in slabs], np.float64)


def _wall_pairs(site_m: Doubles, walls: Doubles) -> NDArray[np.intp]:
    """[n, 2]: no wall, each wall, then each two of which the node sees the second in the first."""
    starts_m, along, lengths_m = walls[:, :2], walls[:, 2:4], walls[:, 4]

    def from_each_wall(points_m: Doubles) -> tuple[Doubles, Doubles]:
        """[walls, points] twice: along the wall from its start, and to its left."""
        x, y = np.moveaxis(points_m - starts_m[:, None], -1, 0)
        return x * along[:, :1] + y * along[:, 1:], y * along[:, :1] - x * along[:, 1:]

    site_along_m, site_out_m = from_each_wall(site_m[None])
    missed = np.ones((3, len(walls), len(walls)), np.bool_)
    for ends_m in (starts_m, starts_m + along * lengths_m[:, None]):
        along_m, out_m = from_each_wall(ends_m)
        out_m, depth_m = out_m * np.sign(site_out_m), np.abs(site_out_m)
        # The node's image sees a wedge through the wall. Is this end behind it, or to either side?
        seen = along_m * depth_m + site_along_m * out_m
        missed[0] &= out_m < SLACK_M
        missed[1] &= seen < -SLACK_M * (depth_m + out_m)
        missed[2] &= seen > (lengths_m[:, None] + SLACK_M) * (depth_m + out_m)
    single = [(wall, NO_WALL) for wall in range(NO_WALL, len(walls))]
    return np.ascontiguousarray(np.vstack([single, np.argwhere(~missed.any(axis=0))]), np.intp)
