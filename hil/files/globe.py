"""Latitude and longitude as local metres.

Positions feed samples, so this uses only IEEE arithmetic, which gives the same bits on every CPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EQUATOR_RADIUS_M = 6378137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3
REACH_M = 100e3


def on_globe(degrees: ArrayLike) -> NDArray[np.bool_]:
    """[...]: whether each [..., 2] pair can be a latitude and a longitude."""
    return np.asarray((np.abs(degrees) <= (90, 180)).all(axis=-1))


def local_metres(degrees: ArrayLike, origin_deg: Sequence[float]) -> NDArray[np.float64]:
    """[..., 2] WGS 84 latitude and longitude as [..., 2] metres east and north of the origin."""
    latitude, longitude = np.moveaxis(np.asarray(degrees, np.float64), -1, 0)
    (out, up), (origin_out, origin_up) = _from_centre_m(latitude), _from_centre_m(origin_deg[0])
    (cos, sin), (along, across) = _cos_sin(origin_deg[0]), _cos_sin(longitude - origin_deg[1])
    return np.stack([out * across, cos * (up - origin_up) - sin * (out * along - origin_out)], -1)


def within_reach(degrees: ArrayLike, origin_deg: Sequence[float]) -> NDArray[np.bool_]:
    """[...]: whether each [..., 2] pair of degrees lies within REACH_M of the origin."""
    given = np.asarray(degrees, np.float64)
    metres = local_metres(np.clip(given, -180, 180), origin_deg)
    near = np.linalg.norm(metres, axis=-1) <= REACH_M
    return np.asarray(on_globe(given) & on_this_side(given, origin_deg) & near)


def on_this_side(degrees: NDArray[np.float64], origin_deg: Sequence[float]) -> NDArray[np.bool_]:
    """[...]: false for the far side of the globe, which `local_metres` would put near."""
    return np.asarray((abs((degrees - origin_deg + 180) % 360 - 180) <= (2, 90)).all(axis=-1))


def _from_centre_m(latitude_deg: Any) -> tuple[Any, Any]:
    """The ground's distance from the Earth's axis, and from the plane of the equator."""
    cos, sin = _cos_sin(latitude_deg)
    radius = EQUATOR_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * sin * sin)
    return radius * cos, radius * (1 - ECCENTRICITY_SQUARED) * sin


def _cos_sin(degrees: Any) -> tuple[Any, Any]:
    x, cos, sin = degrees * (np.pi / 180), 1.0, 1.0
    for order in range(40, 0, -2):
        cos, sin = 1 - cos * x * x / (order * (order - 1)), 1 - sin * x * x / (order * (order + 1))
    return cos, sin * x
