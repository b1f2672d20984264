"""Maths that gives the same bits on every CPU.

Library `exp`, `log`, `sin`, `arctan2`, complex products and FFTs change with the instruction set.
Everything here is built from integer operations and IEEE +, -, *, / and sqrt in a fixed order,
so nothing that feeds a sample may use fastmath. Unmarked functions take scalars or arrays;
`helper` ones can also be called from kernels.
"""

import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
f32 = np.float32

LN_10 = 2.302585092994046
SPEED_OF_LIGHT_M_S = 299_792_458.0


def stream(*labels: int | str) -> random.Random:
    """A random stream named by its labels. Python keeps `random()` the same across versions."""
    return random.Random("/".join(map(str, labels)))


@helper
def amplitude_of_db(level_db: Any) -> Any:
    """10 ** (level_db / 20), to 1e-12 for levels within 400 dB."""
    x = level_db * (LN_10 / 20 / 1024)
    result = 1.0
    for order in range(8, 0, -1):
        result = 1 + result * x / order
    for _ in range(10):
        result = result * result
    return result


@helper
def phasor(turns: Any) -> tuple[Any, Any]:
    """cos and sin of 2 pi `turns` as float32, to 1e-6.

    The busiest kernels run these three steps as three separate loops, which is faster.
    """
    cos, sin = cos_and_sin(half_angle(turns))
    return doubled(cos, sin)


@helper
def half_angle(turns: Any) -> Any:
    """Half the angle of `turns`, in radians between -pi / 2 and pi / 2."""
    return f32(turns - np.rint(turns)) * f32(np.pi)


@helper
def cos_and_sin(x: Any) -> tuple[Any, Any]:
    """cos and sin of `x` radians by their Taylor series, for |x| up to pi / 2."""
    xx = x * x
    sin = f32(1 / 120) + xx * (f32(-1 / 5040) + xx * (f32(1 / 362880) - xx * f32(1 / 39916800)))
    sin = x * (f32(1) + xx * (f32(-1 / 6) + xx * sin))
    cos = f32(1 / 40320) + xx * (f32(-1 / 3628800) + xx * f32(1 / 479001600))
    cos = f32(1) + xx * (f32(-1 / 2) + xx * (f32(1 / 24) + xx * (f32(-1 / 720) + xx * cos)))
    return cos, sin


@helper
def cosines_and_sines(angles: Floats, sines: Floats, count: int) -> None:
    """`cos_and_sin` of the first `count` of `angles`, which become the cosines.

    Two loops are faster than one, since the compiler overlaps the turns of a short one.
    """
    for n in range(count):
        sines[n] = cos_and_sin(angles[n])[1]
    for n in range(count):
        angles[n] = cos_and_sin(angles[n])[0]


@helper
def doubled(cos: Any, sin: Any) -> tuple[Any, Any]:
    """cos and sin of twice the angle that has this `cos` and `sin`."""
    return (cos - sin) * (cos + sin), f32(2) * sin * cos


@helper
def times(a_re: Any, a_im: Any, b_re: Any, b_im: Any) -> tuple[Any, Any]:
    """The complex product, with no fused multiply-add."""
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re


@helper
def turns_of(re: float, im: float) -> float:
    """The angle of re + j im in turns, in [-0.5, 0.5], by Newton steps from the nearest axis."""
    size = np.sqrt(re * re + im * im)
    if size == 0:
        return 0.0
    side = 1.0 if im >= 0 else -1.0
    turns = side * (0.25 if abs(im) > abs(re) else 0.0 if re > 0 else 0.5)
    for _ in range(3):
        cos, sin = phasor(turns)
        turns += (im * cos - re * sin) / (size * 2 * np.pi)
    return turns
