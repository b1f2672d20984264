"""The whole part of a frequency offset: the shift at which a spectrum is like the pilot's.

Neighbouring bins' ratios are compared, since an unknown delay turns them all alike.
"""

import numpy as np
from numpy.typing import NDArray

from ...compiling import helper
from ...sim.exact import Doubles, Floats, f32, times

SURE_MATCH = 0.6
"""A match with the pilot (0 to 1) that only the right whole shift reaches. It ends the search."""
LANES, BUNDLE = 16, 8
"""So many shifts are tried side by side, on so many bins at a time."""


def known_ratios(equaliser: Floats, bins: NDArray[np.int64]) -> Floats:
    """[2, span]: what undoes the pilot's ratio at each bin from `bins[0]` on; zero in a gap."""
    known = np.zeros((2, -(-(bins[-1] - bins[0]) // BUNDLE) * BUNDLE), np.float32)
    re, im = equaliser
    known[:, bins[:-1] - bins[0]] = times(re[1:], im[1:], re[:-1], -im[:-1])
    return known


@helper
def shift_room(size: int) -> Floats:
    """Work space for `whole_shift`: re and im of the ratios, twice around the band, and of sums."""
    return np.empty((4, 2 * size + BUNDLE + LANES), np.float32)


@helper
def whole_shift(
    spectra: Floats, known: Floats, first_bin: int, evidence: Doubles, room: Floats
) -> int:
    """Add the first of `spectra` [2, captures, size] to each shift's `evidence`; give the best."""
    size, shifts, one = spectra.shape[2], len(evidence), np.uint64(1)
    # A copy with its first bin again at the end, so that one loop takes every ratio.
    for k in range(np.uint64(size)):
        room[2, k], room[3, k] = spectra[0, 0, k], spectra[1, 0, k]
    room[2, size], room[3, size] = spectra[0, 0, 0], spectra[1, 0, 0]
    for k in range(np.uint64(size)):
        room[0, k], room[1, k] = times(room[2, k + one], room[3, k + one], room[2, k], -room[3, k])
    for k in range(np.uint64(room.shape[1] - size)):
        room[0, k + np.uint64(size)], room[1, k + np.uint64(size)] = room[0, k], room[1, k]
    energy = 1e-30
    for k in range(size):
        energy += room[2, k] * room[2, k] + room[3, k] * room[3, k]

    candidate, first = _largest(evidence), -1
    for _ in range(shifts):
        if candidate // LANES * LANES != first:
            first = candidate // LANES * LANES
            start = (first_bin + first - shifts // 2) & (size - 1)
            _correlate(room, start, known, LANES if shifts - first > LANES // 2 else LANES // 2)
        lane = candidate - first
        match_re, match_im = room[2, lane] * size / energy, room[3, lane] * size / energy
        match = match_re * match_re + match_im * match_im
        evidence[candidate] += match
        if match > SURE_MATCH:
            break
        candidate = candidate + 1 if candidate + 1 < shifts else 0
    return _largest(evidence) - shifts // 2


@helper
def _correlate(room: Floats, start: int, known: Floats, lanes: int) -> None:
    for lane in range(LANES):
        room[2, lane] = room[3, lane] = f32(0)
    for first in range(0, known.shape[1], BUNDLE):
        for lane in range(np.uint64(lanes)):
            sum_re, sum_im = room[2, lane], room[3, lane]
            for within in range(BUNDLE):
                k = np.uint64(first + within)
                at = np.uint64(start) + k + lane
                x, y = times(room[0, at], room[1, at], known[0, k], known[1, k])
                sum_re, sum_im = sum_re + x, sum_im + y
            room[2, lane], room[3, lane] = sum_re, sum_im


@helper
def _largest(values: Doubles) -> int:
    """As `np.argmax`, whose check for an empty array slows its caller."""
    best, most = 0, values[0]
    for index in range(1, len(values)):
        if values[index] > most:
            best, most = index, values[index]
    return best
