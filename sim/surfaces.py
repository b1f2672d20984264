"""What the surfaces that a ray meets do to its field.

Both antennas are polarised vertically. A ray is followed unfolded, as a straight line through
mirror images of the plan, so one pair of axes across it serves from end to end.
"""

import numpy as np

from ..compiling import helper
from .exact import LN_10, Doubles, amplitude_of_db, phasor
from .mirrors import Vector

ALONG, NORMAL_X, NORMAL_Y, NORMAL_Z, SURFACE, THROUGH = range(6)
"""The columns of a hit: its share of the way, the unfolded normal, the row in `surfaces`, and
whether the ray goes through."""
PERMITTIVITY_RE, PERMITTIVITY_IM, THICKNESS_WAVELENGTHS = range(3)
"""The columns of `surfaces`."""

FAINTEST_DB = -200.0
"""A ray that loses more than this at surfaces is dropped."""
FAINTEST_POWER = amplitude_of_db(2 * FAINTEST_DB)
DB_PER_TURN = 2 * np.pi * 20 / LN_10


@helper
def simple_gain(
    amplitude: float, ray_m: Vector, range_m: float, hits: Doubles, count: int, surfaces: Doubles
) -> float:
    """`amplitude` after bounces off lossless half-spaces, for a ray that is nearly level.

    Its field is then across a wall's plane of incidence, and within the ground's.
    """
    for hit in range(count):
        cos = abs(_along_normal(ray_m, hits, hit)) / range_m
        permittivity = surfaces[int(hits[hit, SURFACE]), PERMITTIVITY_RE]
        weight = permittivity if hits[hit, NORMAL_Z] else 1.0
        inside = np.sqrt(permittivity - 1 + cos * cos)
        amplitude *= (weight * cos - inside) / (weight * cos + inside)
    return amplitude


@helper
def polarised_gain(
    ray_m: Vector, range_m: float, hits: Doubles, count: int, surfaces: Doubles
) -> complex:
    """The share of the field that arrives, off and through slabs. It uses up the hits."""
    x, y, z = ray_m[0] / range_m, ray_m[1] / range_m, ray_m[2] / range_m
    level = np.sqrt(x * x + y * y)
    east, north = (x / level, y / level) if level > 0 else (1.0, 0.0)
    upright, sideways = 1 + 0j, 0j
    for _ in range(count):
        hit = np.argmin(hits[:count, ALONG])
        hits[hit, ALONG] = np.inf
        cos = abs(_along_normal((x, y, z), hits, hit))
        surface, through = int(hits[hit, SURFACE]), hits[hit, THROUGH] > 0
        permittivity = complex(
            surfaces[surface, PERMITTIVITY_RE], surfaces[surface, PERMITTIVITY_IM]
        )
        across, within = _slab(cos, permittivity, surfaces[surface, THICKNESS_WAVELENGTHS], through)
        # (a, b) is the plane of incidence on the two axes. Head on, any will do.
        a = _along_normal((z * east, z * north, -level), hits, hit)
        b = _along_normal((-north, east, 0.0), hits, hit)
        size = np.sqrt(a * a + b * b)
        a, b = (a / size, b / size) if size > 1e-9 else (1.0, 0.0)
        within *= a * upright + b * sideways
        across *= a * sideways - b * upright
        upright, sideways = a * within - b * across, b * within + a * across
        if hits[hit, NORMAL_Z]:  # in this mirror the mobile's antenna is upside down
            upright, sideways = -upright, -sideways
        if power(upright) + power(sideways) < FAINTEST_POWER:
            return 0j
    return upright


@helper
def power(field: complex) -> float:
    return field.real * field.real + field.imag * field.imag


@helper
def _along_normal(vector: Vector, hits: Doubles, hit: int) -> float:
    x, y, z = vector
    return x * hits[hit, NORMAL_X] + y * hits[hit, NORMAL_Y] + z * hits[hit, NORMAL_Z]


@helper
def _slab(
    cos: float, permittivity: complex, thickness_wavelengths: float, through: bool
) -> tuple[complex, complex]:
    """The coefficients across and within the plane of incidence: ITU-R P.2040, eq. 37, 43, 44.

        R = r (1 - e^2) / (1 - r^2 e^2),  T = (1 - r^2) e / (1 - r^2 e^2)

    r is Fresnel's coefficient, and e the phase and the loss of one way through the slab.
    """
    inside = _root(permittivity - 1 + cos * cos)
    turns = inside * thickness_wavelengths
    re, im = phasor(-turns.real)
    e = complex(re, im) * amplitude_of_db(max(turns.imag * DB_PER_TURN, 2 * FAINTEST_DB))
    across = _over(cos - inside, cos + inside)
    # Unfolding turns the field within the plane round, so this is minus the usual coefficient.
    within = _over(inside - permittivity * cos, inside + permittivity * cos)
    return _echoed(across, e, through), _echoed(within, e, through)


@helper
def _echoed(r: complex, e: complex, through: bool) -> complex:
    return _over((1 - r * r) * e if through else r * (1 - e * e), 1 - r * r * e * e)


@helper
def _over(above: complex, below: complex) -> complex:
    return above * below.conjugate() * (1 / max(power(below), 1e-300))


@helper
def _root(value: complex) -> complex:
    """The square root of a value whose real part is not negative."""
    re = np.sqrt((np.sqrt(power(value)) + value.real) / 2)
    return complex(re, value.imag / max(2 * re, 1e-300))
