"""The estimator for the cyclic OFDM pilot.

A capture holds P periods of N samples, y[n] = x(n - tau) exp(j 2 pi f n / N) + noise, with the
offset f in subcarriers.

1. C = sum y[n + N] conj(y[n]) has the angle 2 pi f, which gives f's fraction. What is left of
   y[n + N] - exp(j 2 pi f) y[n] is noise.
2. f's whole part is the shift at which neighbouring bins' ratios match the pilot's. The unknown
   delay tau turns all ratios alike, so it drops out.
3. The periods are turned back by f and averaged, and H[k] = Y[k] / X[k], with the noise 1 / P.
   The SNR is mean |H|^2 - 1 / P.

A node's probes share f and the noise, so weak captures borrow both from earlier and stronger ones.
The maths is that of `sim.exact`, since gain control feeds the result back into the samples.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.config import Config
from hil.phy.estimator import DETECTED, GAIN_STATES, NOISE_POWER, OFFSET_HZ, Estimates
from hil.phy.pilot import build_pilot
from sim.exact import Floats, f32, fft, fft_plan, inlined, kernel, phasor, spectrum, times, turns_of

Doubles = NDArray[np.float64]
Words = NDArray[np.int16]
Places = NDArray[np.uint32]

SEARCH_PPM = 25.0
MEMORY = 0.75
"""How much of the evidence on the frequency offset outlives a round."""
TRUST_SNR = 16.0
"""Above this SNR a capture's own offset outweighs its node's."""
NOISE_CAPTURES = 500.0
"""The noise floor is a mean over about this many captures."""
PURE_SNR = 1000.0
"""Above this SNR a capture's residue holds the transmitter's faults too, so it counts less."""
LEAST_NOISE = 1 / 6
"""The rounding noise of a complex sample, in codes^2."""
DETECTION_SIGMAS = 3.5
SURE_MATCH = 0.6
"""No wrong shift matches this well, so the search ends there; it begins at the last best."""

# Columns of a node's track; the evidence for each whole shift follows them.
LAG_RE, LAG_IM, FRACTION, SHIFTS = range(4)


class OfdmEstimator:
    def __init__(self, config: Config) -> None:
        pilot = build_pilot(config)
        size = len(pilot.samples)
        self.subcarriers = len(pilot.bins)
        re, im = spectrum(pilot.samples.T)[:, pilot.bins]
        power = re * re + im * im
        mean_power = (pilot.samples.astype(np.int64) ** 2).sum() * size / len(pilot.bins)
        # Y / X then has the noise of one sample, whatever the size.
        scale = f32(np.sqrt(mean_power / size)) / power
        self._equaliser = np.array([re * scale, -im * scale])
        self._twiddles, self._places = fft_plan(size)
        self._bins = (pilot.bins % size).astype(np.uint32)
        self._spacing_hz = config.subcarrier_spacing_hz
        self._full_scale = config.full_scale
        ppm = max(SEARCH_PPM, config.impairments.frequency_offset_ppm)
        reach = min(int(ppm * 1e-6 * config.link.carrier_hz / self._spacing_hz) + 2, size // 2 - 1)
        self._tracks = np.zeros((len(config.nodes), SHIFTS + 2 * reach + 1))
        self._noise = np.zeros((len(config.nodes), GAIN_STATES, 2))

    def estimate(
        self, samples: Words, beams: Words, peaks: NDArray[np.uint16], gains_db: Words
    ) -> Estimates:
        return Estimates(
            *_estimate(
                samples,
                beams,
                peaks,
                gains_db,
                self._tracks,
                self._noise,
                self._equaliser,
                self._bins,
                self._twiddles,
                self._places,
                self._spacing_hz,
                self._full_scale,
            )
        )

    def channels(
        self, samples: Words, offsets_hz: NDArray[Any], snr: NDArray[Any]
    ) -> NDArray[np.complex64]:
        return _channels(
            np.ascontiguousarray(samples).reshape(-1, 2 * samples.shape[1]),
            offsets_hz.astype(np.float64) / self._spacing_hz,
            snr.astype(np.float64),
            self._equaliser,
            self._bins,
            self._twiddles,
            self._places,
        )

    def state(self) -> dict[str, NDArray[Any]]:
        return {"tracks": self._tracks, "noise": self._noise}


@kernel
def _estimate(
    samples: Words,
    beams: Words,
    peaks: NDArray[np.uint16],
    gains_db: Words,
    tracks: Doubles,
    noise: Doubles,
    equaliser: Floats,
    bins: Places,
    twiddles: Floats,
    places: Places,
    spacing_hz: float,
    full_scale: int,
) -> tuple[Floats, NDArray[np.complex64], NDArray[np.bool_], Floats]:
    nodes, width, length, _ = samples.shape
    size, subcarriers = len(places), len(bins)
    pairs, periods = length - size, length // size
    snr = np.zeros((nodes, width), np.float32)
    channel = np.zeros((nodes, width, subcarriers), np.complex64)
    clipped = np.zeros((nodes, width), np.bool_)
    sync = np.zeros((nodes, width, 3), np.float32)
    lags = np.empty((width, 4))
    work = np.empty((2, 2, size), np.float32)
    words = samples.reshape(nodes, width, 2 * length)
    sigma = 1 / (periods * np.sqrt(subcarriers))

    for node in range(nodes):
        count = 0
        while count < width and beams[node, count] >= 0:
            count += 1
        if count == 0:
            continue
        track, floor = tracks[node], noise[node, gains_db[node]]
        strongest = 0
        for column in range(len(track)):
            track[column] *= 1.0 if column == FRACTION else MEMORY
        for probe in range(count):
            clipped[node, probe] = peaks[node, probe] >= full_scale
            re, im, energy = _lag_products(words[node, probe], size)
            lags[probe, 0], lags[probe, 1], lags[probe, 2] = re, im, energy
            # Cubing the coherence leaves noise next to no say.
            weight = (re * re + im * im) / (energy * energy * energy + 1e-30)
            track[LAG_RE] += re * weight
            track[LAG_IM] += im * weight
            if energy > lags[strongest, 2]:
                strongest = probe
        fraction = track[FRACTION] + _wrapped(
            turns_of(track[LAG_RE], track[LAG_IM]) - track[FRACTION]
        )
        if abs(fraction) > 0.75:
            fraction = _wrapped(fraction)
            track[SHIFTS:] = 0
        track[FRACTION] = fraction
        prior_re, prior_im = phasor(fraction)

        for probe in range(count):
            re, im, energy = lags[probe, 0], lags[probe, 1], lags[probe, 2]
            trust = TRUST_SNR * (energy - np.sqrt(re * re + im * im)) + 1e-9
            turn_re, turn_im = re + trust * prior_re, im + trust * prior_im
            lags[probe, 3] = fraction + _wrapped(turns_of(turn_re, turn_im) - fraction)
            signal = (re * turn_re + im * turn_im) / np.sqrt(turn_re * turn_re + turn_im * turn_im)
            residue = max((energy - signal) / pairs, LEAST_NOISE)
            strength = signal / (pairs * residue * PURE_SNR)
            weight = 1e-9 if clipped[node, probe] else 1 / (1 + strength * strength)
            floor[1] = floor[1] * (1 - 1 / NOISE_CAPTURES) + weight
            floor[0] += weight / floor[1] * (residue - floor[0])

        row = _fold(words[node, strongest], lags[strongest, 3], work, twiddles, places)
        shift = _whole_shift(work, row, track, equaliser, bins)
        for probe in range(count):
            offset = lags[probe, 3] + shift
            row = _fold(words[node, probe], offset, work, twiddles, places)
            power = _equalise(work, row, equaliser, bins)
            excess = power / (floor[0] * periods * periods) - 1 / periods
            snr[node, probe] = max(excess, sigma)
            _store(work, 1 - row, snr[node, probe] / (power + 1e-30), channel[node, probe])
            sync[node, probe, OFFSET_HZ] = offset * spacing_hz
            sync[node, probe, NOISE_POWER] = floor[0]
            sync[node, probe, DETECTED] = excess > DETECTION_SIGMAS * sigma
    return snr, channel, clipped, sync


@kernel
def _channels(
    words: Words,
    offsets: Doubles,
    snr: Doubles,
    equaliser: Floats,
    bins: Places,
    twiddles: Floats,
    places: Places,
) -> NDArray[np.complex64]:
    channel = np.empty((len(words), len(bins)), np.complex64)
    work = np.empty((2, 2, len(places)), np.float32)
    for capture in range(len(words)):
        row = _fold(words[capture], offsets[capture], work, twiddles, places)
        power = _equalise(work, row, equaliser, bins)
        _store(work, 1 - row, snr[capture] / (power + 1e-30), channel[capture])
    return channel


@inlined
def _wrapped(turns: float) -> float:
    return turns - np.rint(turns)


@inlined
def _lag_products(words: Words, size: int) -> tuple[float, float, float]:
    """re and im of C, and the mean energy of its two factors, summed exactly."""
    re = im = energy = np.int64(0)
    lag, one = np.uint64(2 * size), np.uint64(1)
    for n in range(np.uint64(len(words) // 2 - size)):
        a_re, a_im = np.int64(words[n + n]), np.int64(words[n + n + one])
        b_re, b_im = np.int64(words[n + n + lag]), np.int64(words[n + n + lag + one])
        re += a_re * b_re + a_im * b_im
        im += a_re * b_im - a_im * b_re
        energy += a_re * a_re + a_im * a_im + b_re * b_re + b_im * b_im
    return float(re), float(im), float(energy) / 2


@inlined
def _fold(words: Words, offset: float, work: Floats, twiddles: Floats, places: Places) -> int:
    """Turn the periods back by `offset`, sum and transform them; returns the row of `work`."""
    size, one = np.uint64(work.shape[2]), np.uint64(1)
    for n in range(size):
        work[1, 0, n], work[1, 1, n] = words[n + n], words[n + n + one]
    for period in range(1, len(words) // (2 * work.shape[2])):
        cos, sin = phasor(-offset * period)
        start = np.uint64(2 * period) * size
        for n in range(size):
            re, im = times(f32(words[start + n + n]), f32(words[start + n + n + one]), cos, sin)
            work[1, 0, n] += re
            work[1, 1, n] += im
    step = f32(-offset / size)
    for n in range(size):
        cos, sin = phasor(f32(np.int32(n)) * step)
        work[1, 0, n], work[1, 1, n] = times(work[1, 0, n], work[1, 1, n], cos, sin)
    for n in range(size):
        work[0, 0, n], work[0, 1, n] = work[1, 0, places[n]], work[1, 1, places[n]]
    return fft(work, twiddles)


@inlined
def _equalise(work: Floats, row: int, equaliser: Floats, bins: Places) -> float:
    """Put Y[k] / X[k] in the other row of `work`, and return its mean power."""
    power = 0.0
    for k in range(len(bins)):
        re, im = times(
            work[row, 0, bins[k]], work[row, 1, bins[k]], equaliser[0, k], equaliser[1, k]
        )
        work[1 - row, 0, k], work[1 - row, 1, k] = re, im
        power += re * re + im * im
    return power / len(bins)


@inlined
def _store(work: Floats, row: int, power_scale: float, channel: NDArray[np.complex64]) -> None:
    scale = f32(np.sqrt(power_scale))
    for k in range(len(channel)):
        channel[k] = np.complex64(complex(work[row, 0, k] * scale, work[row, 1, k] * scale))


@inlined
def _whole_shift(work: Floats, row: int, track: Doubles, equaliser: Floats, bins: Places) -> int:
    """Add this spectrum's evidence for each whole shift to the track, and return the best."""
    size, reach = work.shape[2], (len(track) - SHIFTS) // 2
    energy = 1e-30
    for k in range(size):
        above = (k + 1) & (size - 1)
        re, im = work[row, 0, k], work[row, 1, k]
        ratio = times(work[row, 0, above], work[row, 1, above], re, -im)
        work[1 - row, 0, k], work[1 - row, 1, k] = ratio
        energy += re * re + im * im
    best = np.argmax(track[SHIFTS:])
    for step in range(2 * reach + 1):
        candidate = (best + step) % (2 * reach + 1)
        sum_re = sum_im = f32(0)
        for k in range(len(bins) - 1):
            at = np.uint64((bins[k] + candidate - reach) & (size - 1))
            known_re, known_im = times(
                equaliser[0, k + 1], equaliser[1, k + 1], equaliser[0, k], -equaliser[1, k]
            )
            re, im = times(work[1 - row, 0, at], work[1 - row, 1, at], known_re, known_im)
            sum_re += re
            sum_im += im
        match_re, match_im = sum_re * size / energy, sum_im * size / energy
        match = match_re * match_re + match_im * match_im
        track[SHIFTS + candidate] += match
        if match > SURE_MATCH:
            break
    return int(np.argmax(track[SHIFTS:])) - reach
