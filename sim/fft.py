"""A DFT that gives the same bits on every CPU."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, specialised
from .exact import Floats, phasor, times

Places = NDArray[np.uint32]

BLOCK_SAMPLES = 1024
CACHE_LINE_BYTES = 64
SHORT_HALF = 32
"""Half the default size. The compiler vectorises so short a loop only if it knows the length."""


@cache
def fft_plan(size: int) -> tuple[Floats, Places]:
    """Twiddles [stages, 2, size / 2] for `fft`, and the bit-reversed order of its input."""
    stages = size.bit_length() - 1
    pairs = np.arange(size // 2)
    twiddles = [phasor(-(pairs >> stage << stage) / size) for stage in reversed(range(stages))]
    places = [int(f"{number:0{stages}b}"[::-1], 2) for number in range(size)]
    return np.array(twiddles), np.array(places, np.uint32)


@helper
def aligned(count: int, dtype: Any) -> Any:
    """An empty array that starts on a cache line, which the widest vector loads need for speed."""
    room = np.empty(count + CACHE_LINE_BYTES, dtype)
    start = -np.int64(room.ctypes.data) % CACHE_LINE_BYTES // room.itemsize
    return room[start : start + count]


@helper
def block_rows(length: int, signals: int) -> int:
    """How many of `signals` to process at once, so that they fit in the L1 cache."""
    return max(min(BLOCK_SAMPLES // length, signals), 1)


@helper
def fft_room(signals: int, size: int) -> Floats:
    """Work space [side, re or im, signals, size]. `fft` reads one side and writes the other."""
    return aligned(4 * signals * size, np.float32).reshape(2, 2, signals, size)


@helper
def fft(room: Floats, signals: int, twiddles: Floats) -> int:
    """Unscaled DFTs of the first `signals` on side 0 of `room`; returns the results' side.

    Samples go in bit-reversed. Every stage has the same shape (Pease), so that it vectorises.
    """
    for stage in range(len(twiddles)):
        source, re, im = room[stage & 1], room[~stage & 1, 0], room[~stage & 1, 1]
        if twiddles.shape[2] == SHORT_HALF:
            _butterflies(source, signals, SHORT_HALF, twiddles[stage], re, im)
        else:
            _butterflies(source, signals, twiddles.shape[2], twiddles[stage], re, im)
    return len(twiddles) & 1


@specialised
def _butterflies(
    source: Floats, signals: int, half: int, twiddles: Floats, re: Floats, im: Floats
) -> None:
    for signal in range(np.uint64(signals)):
        for pair in range(half):
            even, odd = 2 * pair, 2 * pair + 1
            a_re, a_im = source[0, signal, even], source[1, signal, even]
            b_re, b_im = times(
                source[0, signal, odd], source[1, signal, odd], twiddles[0, pair], twiddles[1, pair]
            )
            re[signal, pair], re[signal, pair + half] = a_re + b_re, a_re - b_re
            im[signal, pair], im[signal, pair + half] = a_im + b_im, a_im - b_im


def spectrum(signal: NDArray[Any]) -> Floats:
    """The unscaled DFT of `signal` [2, size], re then im: the bits of `fft`, with no compiling."""
    stages, places = fft_plan(signal.shape[1])
    values = signal[:, places].astype(np.float32)
    for twiddles in stages:
        even, odd = values[:, ::2], np.array(times(*values[:, 1::2], *twiddles))
        values = np.hstack([even + odd, even - odd])
    return values
