"""Maths that gives the same bits on every CPU.

Library `exp`, `log`, `sin`, `arctan2`, complex products and FFTs change with the instruction set.
Everything here is built from integer operations and IEEE +, -, *, / and sqrt in a fixed order,
so nothing that feeds a sample may use fastmath. Unmarked functions take scalars or arrays;
`register_jitable` ones can also be called from kernels.
"""

import random
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
f32 = np.float32

kernel = njit(cache=True, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")

LN_2 = 0.6931471805599453
LN_10 = 2.302585092994046
SPEED_OF_LIGHT_M_S = 299_792_458.0


def stream(*labels: int | str) -> random.Random:
    """A random stream named by its labels. Python keeps `random()` the same across versions."""
    return random.Random("/".join(map(str, labels)))


def amplitude_of_db(level_db: Any) -> Any:
    """10 ** (level_db / 20), to 1e-12 for levels within 400 dB."""
    x = level_db * (LN_10 / 20 / 1024)
    result = 1.0
    for order in range(8, 0, -1):
        result = 1 + result * x / order
    for _ in range(10):
        result = result * result
    return result


@register_jitable(forceinline=True)
def phasor(turns: Any) -> tuple[Any, Any]:
    """cos and sin of 2 pi `turns` as float32, to 1e-6: Taylor series of the half angle."""
    x = f32(turns - np.rint(turns)) * f32(np.pi)
    xx = x * x
    sin = f32(1 / 120) + xx * (f32(-1 / 5040) + xx * (f32(1 / 362880) - xx * f32(1 / 39916800)))
    sin = x * (f32(1) + xx * (f32(-1 / 6) + xx * sin))
    cos = f32(1 / 40320) + xx * (f32(-1 / 3628800) + xx * f32(1 / 479001600))
    cos = f32(1) + xx * (f32(-1 / 2) + xx * (f32(1 / 24) + xx * (f32(-1 / 720) + xx * cos)))
    return (cos - sin) * (cos + sin), f32(2) * sin * cos


@register_jitable(forceinline=True)
def times(a_re: Any, a_im: Any, b_re: Any, b_im: Any) -> tuple[Any, Any]:
    """The complex product, with no fused multiply-add."""
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re


@register_jitable(error_model="numpy")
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


@register_jitable(forceinline=True)
def random_bits(key: Any, counter: Any) -> Any:
    """Word `counter` of the SplitMix64 sequence that starts at `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@register_jitable(forceinline=True)
def unit_interval(bits: Any) -> Any:
    """The low 24 bits as a float32 in [0, 1)."""
    return f32(np.int32(bits & np.uint64(0xFFFFFF))) * f32(1 / 16777216)


@register_jitable(forceinline=True, error_model="numpy")
def gaussian(bits: Any) -> tuple[Any, Any]:
    """A circular Gaussian sample of unit power from 64 random bits (Box-Muller)."""
    uniform = (f32(np.int32(bits >> np.uint64(33))) + f32(0.5)) * f32(1 / 2147483648)
    # ln(uniform) from its exponent and an atanh series of its mantissa, in [0.707, 1.414).
    word = f32(uniform).view(np.int32)
    exponent = np.int32((word - 0x3F3504F3) >> 23)
    mantissa = np.int32(word - (exponent << 23)).view(np.float32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    zz = z * z
    series = z * (f32(2) + zz * (f32(2 / 3) + zz * (f32(2 / 5) + zz * f32(2 / 7))))
    radius = np.sqrt(-(f32(exponent) * f32(LN_2) + series))
    cos, sin = phasor(unit_interval(bits))
    return radius * cos, radius * sin


@cache
def fft_plan(size: int) -> tuple[Floats, NDArray[np.uint32]]:
    """Twiddles [stages, 2, size / 2] for `fft`, and where it wants each sample."""
    stages = size.bit_length() - 1
    pairs = np.arange(size // 2)
    twiddles = [phasor(-(pairs >> stage << stage) / size) for stage in reversed(range(stages))]
    places = [int(f"{number:0{stages}b}"[::-1], 2) for number in range(size)]
    return np.array(twiddles), np.array(places, np.uint32)


@inlined
def fft(work: Floats, twiddles: Floats) -> int:
    """Unscaled DFT of `work[0]` (`work` is [2, 2, size], re then im); returns the result's row.

    Samples go in bit-reversed. Every stage has the same shape (Pease), so that it vectorises.
    """
    half = np.uint64(twiddles.shape[2])
    one = np.uint64(1)
    for stage in range(len(twiddles)):
        source, target = stage & 1, 1 - (stage & 1)
        for pair in range(half):
            even, odd = pair + pair, pair + pair + one
            a_re, a_im = work[source, 0, even], work[source, 1, even]
            b_re, b_im = times(
                work[source, 0, odd],
                work[source, 1, odd],
                twiddles[stage, 0, pair],
                twiddles[stage, 1, pair],
            )
            work[target, 0, pair], work[target, 0, pair + half] = a_re + b_re, a_re - b_re
            work[target, 1, pair], work[target, 1, pair + half] = a_im + b_im, a_im - b_im
    return len(twiddles) & 1


@kernel
def _transform(work: Floats, twiddles: Floats) -> int:
    return fft(work, twiddles)


def spectrum(signal: NDArray[Any]) -> Floats:
    """The unscaled DFT of `signal` [2, size], re then im."""
    twiddles, places = fft_plan(signal.shape[1])
    work = np.array([signal[:, places]] * 2, np.float32, order="C")
    return work[_transform(work, twiddles)]
