"""A user's timed tracks, checked and in the scene's metres."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...sim.mobility import Line
from ..errors import InputError
from ..files.globe import REACH_M, local_metres, on_globe, on_this_side
from .track_files import Fixes, read_fixes

TOP_M = 1e4
TOP_SPEED_KMH = 2000.0
LATEST_S = 1e11
"""A Unix time in seconds stays under this, and one in milliseconds is over it."""
DEGREES_SPAN = 0.1
"""Plain x and y that all lie within so little are more likely degrees than metres."""

Pair = tuple[float, float]


class Track(NamedTuple):
    name: str
    points: Line


def read_tracks(
    path: Path, antenna_m: float, origin_deg: Pair | None, origin_m: Pair
) -> tuple[Track, ...]:
    """The tracks in the order of their first rows. Raises InputError with the file and the line."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return _read(path, (status.st_ctime_ns, status.st_size), antenna_m, origin_deg, origin_m)


@lru_cache(maxsize=1)  # a study builds its world again for every run
def _read(
    path: Path, version: object, antenna_m: float, origin_deg: Pair | None, origin_m: Pair
) -> tuple[Track, ...]:
    fixes = read_fixes(path, antenna_m, in_degrees=origin_deg is not None)
    order = np.argsort(fixes.track, kind="stable")
    values, track, lines = fixes.values[order], fixes.track[order], fixes.lines[order]

    def refuse(wrong: Any, problem: str) -> None:
        if wrong.any():
            raise InputError(f"{path}: line {lines[wrong].min()}: {problem}")

    refuse(~np.isfinite(values).all(axis=1), "a value is not finite")
    refuse(abs(values[:, 3]) > 1e3 * LATEST_S, "the time is in microseconds or less; give seconds")
    refuse(abs(values[:, 3]) > LATEST_S, "the time is not in seconds; name its column time_ms")
    if origin_deg is not None:
        if not on_globe(origin_deg):
            raise InputError(f"scene.origin_deg, {list(origin_deg)}, is no latitude and longitude")
        degrees = values[:, 1::-1]
        refuse(~on_globe(degrees), "scene.origin_deg is set, but this is not in degrees")
        refuse(~on_this_side(degrees, origin_deg), f"this is over 100 km from {list(origin_deg)}")
        values[:, :2] = local_metres(degrees, origin_deg)
    elif _seems_degrees(fixes):
        raise InputError(
            f"{path} seems to be in degrees; set scene.origin_deg to the latitude and longitude "
            f"of x = y = 0, such as {values[0, 1::-1].tolist()}. Metres go in columns x_m and y_m"
        )
    values[:, :2] -= origin_m
    remedy = "set scene.origin_m" if origin_deg is None else "is it a fix, near scene.origin_deg?"
    refuse(
        (abs(values[:, :2]) > REACH_M).any(axis=1), f"this is over 100 km from x = y = 0; {remedy}"
    )
    refuse(
        (values[:, 2] <= 0) | (values[:, 2] > TOP_M),
        f"the antenna's height above the ground must be over 0 and at most {TOP_M:,.0f} m",
    )

    goes_on, step = np.diff(track, prepend=-1) == 0, np.diff(values, axis=0, prepend=values[:1])
    repeated = goes_on & ~step.any(axis=1)
    refuse(
        goes_on & ~repeated & (step[:, 3] <= 0),
        "the time does not rise within its track; sort it, or name tracks in a `track` column",
    )
    refuse(
        goes_on & (np.linalg.norm(step[:, :3], axis=1) > TOP_SPEED_KMH / 3.6 * step[:, 3]),
        f"the mobile gets here at over {TOP_SPEED_KMH:,.0f} km/h; are these metres and seconds, "
        "of one track?",
    )
    values, goes_on, track = values[~repeated], goes_on[~repeated], track[~repeated]
    starts = np.flatnonzero(~goes_on)
    values[:, 3] -= values[starts, 3][np.cumsum(~goes_on) - 1]
    values.setflags(write=False)
    pieces = zip(track[starts], np.split(values, starts[1:]), strict=True)
    # SUMO's last step may hold the only row of a vehicle.
    tracks = tuple(Track(fixes.names[n], points) for n, points in pieces if len(points) > 1)
    if 2 * sum(len(track.points) for track in tracks) < len(values):
        raise InputError(f"{path}: most tracks have one row, and a track needs two times or more")
    return tracks


def _seems_degrees(fixes: Fixes) -> bool:
    span = np.ptp(fixes.values[:, :2], axis=0).max()
    small = 0 < span < DEGREES_SPAN and bool(on_globe(fixes.values[:, 1::-1]).all())
    return fixes.unit == "degrees" or (fixes.unit is None and small)
