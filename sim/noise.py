"""Counter-based randomness: a value depends on its key and number, not on what was drawn before."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper
from .exact import Floats, cosines_and_sines, f32, half_angle

Keys = NDArray[np.uint64]

LN_2 = 0.6931471805599453


@helper
def random_bits(key: Any, counter: Any) -> Any:
    """Word `counter` of the SplitMix64 sequence that starts at `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def unit_interval(bits: Any) -> Any:
    """The low 24 bits as a float32 in [0, 1)."""
    return f32(np.int32(bits & 0xFFFFFF)) * f32(1 / 16777216)


@helper
def draw_noise(
    keys: Keys,
    length: int,
    bits: NDArray[np.uint64],
    radius: Floats,
    cos: Floats,
    sin: Floats,
) -> None:
    """`length` circular Gaussian samples of unit power for each key, end to end (Box-Muller).

    A sample is `radius` times `doubled(cos, sin)`. `bits` is work space.
    """
    count, halves, one = np.uint64(len(keys) * length), bits.view(np.uint32), np.uint64(1)
    for row in range(len(keys)):
        key = keys[row]
        for n in range(np.uint64(length)):
            bits[np.uint64(row * length) + n] = random_bits(key, n)
    for n in range(count):
        cos[n] = half_angle(unit_interval(np.int32(halves[n + n])))
        uniform = (f32(np.int32(halves[n + n + one] >> 1)) + f32(0.5)) * f32(2**-31)
        # The logarithm, from the exponent and an atanh series of the mantissa, in [0.707, 1.414).
        word = f32(uniform).view(np.int32)
        exponent = np.int32(np.int32(word - 0x3F3504F3) >> 23)
        mantissa = np.int32(word - (exponent << 23)).view(np.float32)
        radius[n], sin[n] = f32(exponent) * f32(LN_2), (mantissa - f32(1)) / (mantissa + f32(1))
    for n in range(count):
        z, zz = sin[n], sin[n] * sin[n]
        series = z * (f32(2) + zz * (f32(2 / 3) + zz * (f32(2 / 5) + zz * f32(2 / 7))))
        radius[n] = np.sqrt(-(radius[n] + series))
    cosines_and_sines(cos, sin, len(keys) * length)
