"""From captures of the OFDM pilot, at known frequency offsets, to their channels."""

import numpy as np

from ...compiling import helper
from ...sim.exact import Doubles, Floats, cosines_and_sines, doubled, f32, half_angle, phasor, times
from ...sim.fft import Places, fft
from .estimates import Words


@helper
def demodulate(
    words: Words,
    offsets: Doubles,
    equaliser: Floats,
    bins: Places,
    twiddles: Floats,
    places: Places,
    room: Floats,
    channel: Floats,
    powers: Doubles,
) -> None:
    """Put each capture's Y[k] / X[k] in `channel`, as re and im, and its mean power in `powers`."""
    one = np.uint64(1)
    for first in range(0, len(words), room.shape[2]):
        count = min(room.shape[2], len(words) - first)
        for row in range(count):
            fold(words[first + row], offsets[first + row], places, room, row)
        spectra = room[fft(room, count, twiddles)]
        for row in range(count):
            own, power = channel[first + row], 0.0
            for k in range(np.uint64(len(bins))):
                re, im = spectra[0, row, bins[k]], spectra[1, row, bins[k]]
                re, im = times(re, im, equaliser[0, k], equaliser[1, k])
                own[k + k], own[k + k + one] = re, im
                power += re * re + im * im
            powers[first + row] = power / len(bins)


@helper
def fold(words: Words, offset: float, places: Places, room: Floats, row: int) -> None:
    """Remove `offset` (subcarriers) from a capture and sum its periods, as `fft`'s input `row`."""
    re, im = room[1, 0, row], room[1, 1, row]
    _turn_back(words, offset, re, im, room[0, 0, row], room[0, 1, row])
    for n in range(len(places)):
        room[0, 0, row, n], room[0, 1, row, n] = re[places[n]], im[places[n]]


@helper
def _turn_back(
    words: Words, offset: float, re: Floats, im: Floats, cos: Floats, sin: Floats
) -> None:
    size, one, step = np.uint64(len(re)), np.uint64(1), f32(-offset / len(re))
    for n in range(size):
        re[n], im[n] = words[n + n], words[n + n + one]
        cos[n] = half_angle(f32(np.int32(n)) * step)
    for period in range(1, len(words) // (2 * len(re))):
        turn_re, turn_im = phasor(-offset * period)
        later = words[2 * period * len(re) :]
        for n in range(size):
            x, y = times(f32(later[n + n]), f32(later[n + n + one]), turn_re, turn_im)
            re[n] += x
            im[n] += y
    cosines_and_sines(cos, sin, len(re))
    for n in range(size):
        x, y = doubled(cos[n], sin[n])
        re[n], im[n] = times(re[n], im[n], x, y)


@helper
def rescale(channel: Floats, snr: float, power: float) -> None:
    """Scale `channel` in place, so that its mean power goes from `power` to `snr`."""
    scale = f32(np.sqrt(snr / (power + 1e-30)))
    for index in range(len(channel)):
        channel[index] *= scale
