"""The image method: the strongest rays between a node and the mobile in a floor plan.

A ray with bounces is unfolded into a straight line, from the node to a mirror image of the mobile.
Its legs are the parts between its bounces off walls. Places on it are shares of the way.
"""

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, kernel
from .blockers import AMPLITUDE, crossings
from .exact import SPEED_OF_LIGHT_M_S, Doubles, phasor, times
from .mirrors import (
    AS_IT_IS,
    NO_WALL,
    WALL_HEIGHT,
    Mirror,
    Point,
    Vector,
    folded,
    meeting,
    mirrored,
    moved,
    normal_of,
    turned,
)
from .nearby import boxes_near, outlines_of
from .surfaces import polarised_gain, power, simple_gain

COPIES = (0, -1, 1, -2, 2)
"""The mobile's images below and above, by their bounces: down off the floor, up off the ceiling."""
NUDGE_M = (1.3e-7, 0.7e-7)
"""What a ray meets is judged from so far beside the node. Else a ray into a corner, or at the
joint of two walls, would be found twice or not at all, and round coordinates make many such."""
STRENGTH = 6
"""The last column of `rays`: the size of the gain."""

Pair = tuple[int, int]
Mirrors = tuple[Mirror, Mirror, Mirror]
Ends = tuple[float, float, float, float]


@kernel
def trace(
    site_m: Doubles,
    places_m: Doubles,
    pairs: NDArray[np.intp],
    walls: Doubles,
    surfaces: Doubles,
    ceiling_m: float,
    boxes: Doubles,
    wavelength_m: float,
    polarised: bool | None,
    rays: Doubles,
    line_of_sight: NDArray[np.bool_],
) -> None:
    """Fill `rays` [slots, paths, 7] with re, im, delay, direction and strength, strongest first.

    `rays` come as zeros with a strength of -1. `pairs` [n, 2] are the walls to bounce off, in turn
    from the node. `surfaces` has a row for each wall, the floor and the ceiling. `ceiling_m` is 0
    in the open. `polarised` is None for `FloorPlan.simple`, so that each model compiles alone.
    """
    simple = polarised is None
    site, eye = (site_m[0], site_m[1], site_m[2]), (site_m[0] + NUDGE_M[0], site_m[1] + NUDGE_M[1])
    hits = np.empty((3 * len(walls) + 4, 6))
    outlines = outlines_of(boxes)
    near = np.empty((3 * boxes.shape[1], 2), np.intp)
    room = np.empty(outlines.shape[2], np.int64)
    for pair in range(len(pairs)):
        met = pairs[pair, 0], pairs[pair, 1]
        bounces = (met[0] != NO_WALL) + (met[1] != NO_WALL)
        once = mirrored(AS_IT_IS, walls, met[0])
        mirrors = AS_IT_IS, once, mirrored(once, walls, met[1])
        for slot in range(len(places_m)):
            x_m, y_m = moved(mirrors[2], places_m[slot, 0], places_m[slot, 1])
            sight = x_m - eye[0], y_m - eye[1]
            first = meeting(walls, met[0], eye, sight)
            second = meeting(walls, met[1], *folded(once, eye, sight))
            if not 0 < first <= second:
                continue
            ends, nearby = (0.0, first, second, 1.0), -1
            for image in range(len(COPIES) if ceiling_m else 2):
                copy = COPIES[image]
                if abs(copy) > (1 if simple else 2 - bounces):
                    break
                z_m = -places_m[slot, 2] if copy % 2 else places_m[slot, 2]
                ray = x_m - site[0], y_m - site[1], z_m + (copy + copy % 2) * ceiling_m - site[2]
                range_m = np.sqrt(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2])
                range_m = max(range_m, wavelength_m)
                amplitude, weakest = wavelength_m / (4 * np.pi * range_m), rays[slot, -1, STRENGTH]
                rise = site[2], ray[2], ceiling_m
                count = _bounces(hits, walls, met, mirrors, ends, rise, copy)
                if count < 0 or amplitude <= weakest:
                    continue
                if polarised is None:
                    gain = complex(simple_gain(amplitude, ray, range_m, hits, count, surfaces))
                else:
                    count = _walls_passed(hits, count, walls, met, mirrors, ends, rise, eye, sight)
                    gain = amplitude * polarised_gain(ray, range_m, hits, count, surfaces)
                if np.sqrt(power(gain)) <= weakest:
                    continue

                if nearby < 0:  # from above, the images below and above have the same legs
                    nearby = boxes_near(
                        outlines[slot], mirrors, bounces, site[:2], ray[:2], near, room
                    )
                for row in range(nearby):
                    leg, box = near[row, 0], near[row, 1]
                    part = (0.0, 1.0) if simple else (ends[leg], ends[leg + 1])
                    crossed = crossings(boxes, slot, box, mirrors[leg], site, ray, part, ceiling_m)
                    for _ in range(crossed):
                        gain *= boxes[slot, box, AMPLITUDE]
                    count += crossed
                if bounces == copy == 0:
                    line_of_sight[slot] = count == 0
                _keep(rays, slot, gain, ray, range_m, wavelength_m)


@helper
def _bounces(
    hits: Doubles, walls: Doubles, met: Pair, mirrors: Mirrors, ends: Ends, rise: Vector, copy: int
) -> int:
    """List them as the first hits, and count them; -1 if the ray passes over one of its walls.

    `rise` is the node's height, the unfolded ray's rise and the ceiling's height.
    """
    count = 0
    for wall in met:
        if wall == NO_WALL:
            break
        if _height_m(rise, ends[count + 1]) >= walls[wall, WALL_HEIGHT]:
            return -1
        x, y = turned(mirrors[count], *normal_of(walls, wall))
        count = _hit(hits, count, (ends[count + 1], x, y, 0.0, float(wall), 0.0))
    for level in range(min(copy + 1, 1), max(copy + 1, 1)):
        along = (level * rise[2] - rise[0]) / rise[1]
        count = _hit(hits, count, (along, 0.0, 0.0, 1.0, float(len(walls) + level % 2), 0.0))
    return count


@helper
def _walls_passed(
    hits: Doubles,
    count: int,
    walls: Doubles,
    met: Pair,
    mirrors: Mirrors,
    ends: Ends,
    rise: Vector,
    eye: Point,
    sight: Point,
) -> int:
    """Add those that the ray goes through to the `count` hits, and count them all."""
    bounds = NO_WALL, met[0], met[1], NO_WALL
    for leg in range(1 + (met[0] != NO_WALL) + (met[1] != NO_WALL)):
        start, step = folded(mirrors[leg], eye, sight)
        for wall in range(len(walls)):
            along = meeting(walls, wall, start, step)
            if (
                ends[leg] < along < ends[leg + 1]
                and bounds[leg] != wall != bounds[leg + 1]
                and _height_m(rise, along) < walls[wall, WALL_HEIGHT]
            ):
                x, y = turned(mirrors[leg], *normal_of(walls, wall))
                count = _hit(hits, count, (along, x, y, 0.0, float(wall), 1.0))
    return count


@helper
def _height_m(rise: Vector, along: float) -> float:
    height_m = abs(rise[0] + along * rise[1])
    return abs(2 * rise[2] - height_m) if height_m > rise[2] else height_m


@helper
def _hit(hits: Doubles, count: int, values: tuple[float, ...]) -> int:
    for column in range(len(values)):
        hits[count, column] = values[column]
    return count + 1


@helper
def _keep(
    rays: Doubles, slot: int, gain: complex, ray: Vector, range_m: float, wavelength_m: float
) -> None:
    """Put a ray in its place among the strongest; of equals, the earlier stays ahead."""
    strength, place = np.sqrt(power(gain)), rays.shape[1] - 1
    if strength > rays[slot, place, STRENGTH]:
        while place and strength > rays[slot, place - 1, STRENGTH]:
            for column in range(STRENGTH + 1):
                rays[slot, place, column] = rays[slot, place - 1, column]
            place -= 1
        re, im = times(gain.real, gain.imag, *phasor(-range_m / wavelength_m))
        direction = ray[0] / range_m, ray[1] / range_m, ray[2] / range_m
        values = re, im, range_m / SPEED_OF_LIGHT_M_S, *direction, strength
        for column in range(STRENGTH + 1):
            rays[slot, place, column] = values[column]
