"""Keeps a real receiver's faults out of the OFDM estimator's noise floor and SNR.

Phase noise turns samples and leaves their size, so a strong capture's noise is measured from how
|y[n + N]| differs from |y[n]|. Lost samples break the repetition, which shows as far more noise
than the node's other captures have. A spur fills one subcarrier, where the pilot fills all.
"""

import numpy as np
from numpy.typing import NDArray

from ...compiling import helper
from ...sim.exact import Doubles, Floats
from .estimates import LEAST_NOISE, Words

STRONG_SNR = 50.0
"""A capture whose periods agree this well has no gap to speak of, and is measured by its sizes."""
OUTLIER = 4.0
"""A capture with this many times the usual noise has a gap."""
SPUR = 6.0
"""A subcarrier counts with at most this many times the mean power."""
MOST_SPUR_SNR = 10.0
"""What is stronger than this is a signal, even in one subcarrier."""
ENOUGH_CAPTURES = 3


@helper
def screen(
    words: Words,
    size: int,
    lags: Doubles,
    clipped: NDArray[np.bool_],
    floor: Doubles,
    noises: Doubles,
    broken: NDArray[np.bool_],
) -> None:
    """Put each of a node's captures' noise power in `noises`, and mark those that are `broken`.

    `lags` [captures, 3] are their lag products. `floor`, the running mean and its weight, is
    given up if these captures contradict it.
    """
    pairs, least, whole = words.shape[1] // 2 - size, np.inf, 0
    for row in range(len(words)):
        signal = np.sqrt(lags[row, 0] * lags[row, 0] + lags[row, 1] * lags[row, 1])
        residue = lags[row, 2] - signal
        if signal > STRONG_SNR * residue:
            residue = _size_changes(words[row], size)
        noises[row] = max(residue / pairs, LEAST_NOISE)
        if not clipped[row]:
            least, whole = min(least, noises[row]), whole + 1
    if whole and least > OUTLIER * floor[0]:
        floor[1] *= 0.0 if whole >= ENOUGH_CAPTURES else 0.25
    elif least * OUTLIER < floor[0]:
        floor[1] = 0
    usual = min(least, floor[0]) if floor[1] > 0.1 else least
    for row in range(len(words)):
        broken[row] = not clipped[row] and noises[row] > OUTLIER * usual


@helper
def power_without_spur(channel: Floats, power: float) -> float:
    """`channel` holds re and im in turn, and `power` is the mean of its squared size."""
    subcarriers = len(channel) // 2
    for _ in range(3):
        total = 0.0
        for k in range(subcarriers):
            re, im = channel[2 * k], channel[2 * k + 1]
            total += min(re * re + im * im, SPUR * power)
        power = total / subcarriers
    return power


@helper
def _size_changes(words: Words, size: int) -> float:
    total = 0.0
    for n in range(0, len(words) - 2 * size, 2):
        change = _size(words, n + 2 * size) - _size(words, n)
        total += change * change
    return total


@helper
def _size(words: Words, at: int) -> float:
    re, im = np.float64(words[at]), np.float64(words[at + 1])
    return float(np.sqrt(re * re + im * im))
