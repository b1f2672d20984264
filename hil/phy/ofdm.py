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

from ...compiling import inlined, kernel
from ...sim.exact import (
    Doubles,
    Floats,
    f32,
    phasor,
    turns_of,
)
from ...sim.fft import BLOCK_SAMPLES, Places, block_rows, fft, fft_plan, fft_room, spectrum
from ..config import Config
from .demodulation import demodulate, fold, rescale
from .distortion import MOST_SPUR_SNR, power_without_spur, screen
from .estimates import (
    DETECTED,
    GAIN_STATES,
    LEAST_NOISE,
    NOISE_CAPTURES,
    NOISE_POWER,
    OFFSET_HZ,
    Estimates,
    Words,
)
from .pilot import build_pilot
from .shifts import known_ratios, shift_room, whole_shift

SEARCH_PPM = 25.0
MEMORY = 0.75
"""The factor by which earlier rounds' evidence on the frequency offset decays each round."""
TRUST_SNR = 16.0
"""Above this SNR a capture's own frequency estimate counts more than its node's running one."""
PURE_SNR = 1000.0
"""Above this SNR distortion inflates a capture's noise estimate, so that estimate counts less."""
DETECTION_SIGMAS = 3.5
COMPLEX = np.dtype(np.complex64)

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
        self._known = known_ratios(self._equaliser, pilot.bins)
        self._twiddles, self._places = fft_plan(size)
        self._bins = (pilot.bins % size).astype(np.uint32)
        self._spacing_hz = config.subcarrier_spacing_hz
        self._full_scale = config.full_scale
        self._screens = config.has_real_faults
        ppm = max(SEARCH_PPM, config.impairments.frequency_offset_ppm)
        reach = min(int(ppm * 1e-6 * config.link.carrier_hz / self._spacing_hz) + 2, size // 2 - 1)
        self._tracks = np.zeros((len(config.nodes), SHIFTS + 2 * reach + 1))
        self._noise = np.zeros((len(config.nodes), GAIN_STATES, 2))
        self._room, self._ratios = fft_room(block_rows(size, BLOCK_SAMPLES), size), shift_room(size)

    def estimate(
        self, samples: Words, beams: Words, peaks: NDArray[np.uint16], gains_db: Words
    ) -> Estimates:
        broken = np.zeros(beams.shape[1], np.bool_) if self._screens else None
        snr, channel, clipped, sync = _estimate(
            samples, beams, peaks, gains_db, self._tracks, self._noise, self._known,
            self._equaliser, self._bins, self._twiddles, self._places, self._spacing_hz,
            self._full_scale, broken, self._room, self._ratios,
        )  # fmt: skip
        return Estimates(snr, channel.view(COMPLEX), clipped, sync)

    def channels(
        self, samples: Words, offsets_hz: NDArray[Any], snr: NDArray[Any]
    ) -> NDArray[np.complex64]:
        channel: Floats = _channels(
            np.ascontiguousarray(samples).reshape(-1, 2 * samples.shape[1]),
            offsets_hz.astype(np.float64) / self._spacing_hz,
            snr.astype(np.float64),
            self._equaliser,
            self._bins,
            self._twiddles,
            self._places,
        )
        return channel.view(COMPLEX)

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
    known: Floats,
    equaliser: Floats,
    bins: Places,
    twiddles: Floats,
    places: Places,
    spacing_hz: float,
    full_scale: int,
    broken: NDArray[np.bool_] | None,
    room: Floats,
    ratios: Floats,
) -> tuple[Floats, Floats, NDArray[np.bool_], Floats]:
    """The fields of `Estimates`, with the channel's re and im in turn.

    The last three arguments are work space. Where `broken` [width] is None, captures are not
    screened for a real receiver's faults, and that code is not compiled.
    """
    nodes, width, length, _ = samples.shape
    size, subcarriers = len(places), len(bins)
    pairs, periods = length - size, length // size
    snr, clipped = np.zeros((nodes, width), f32), np.zeros((nodes, width), np.bool_)
    channel = np.zeros((nodes, width, 2 * subcarriers), f32)
    sync = np.zeros((nodes, width, 3), f32)
    words = samples.reshape(nodes, width, 2 * length)
    lags, by_probe = np.empty((width, 3)), np.empty((3, width))
    offsets, powers, noises = by_probe[0], by_probe[1], by_probe[2]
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
        if broken is not None:
            screen(words[node, :count], size, lags, clipped[node], floor, noises, broken)
        for probe in range(count):
            if broken is not None and broken[probe]:
                continue
            re, im, energy = lags[probe, 0], lags[probe, 1], lags[probe, 2]
            # Cubing the coherence leaves noise next to no say.
            weight = (re * re + im * im) / (energy * energy * energy + 1e-30)
            track[LAG_RE] += re * weight
            track[LAG_IM] += im * weight
            if energy > lags[strongest, 2] or (broken is not None and broken[strongest]):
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
            if broken is not None and broken[probe]:
                offsets[probe] = fraction
                continue
            re, im, energy = lags[probe, 0], lags[probe, 1], lags[probe, 2]
            trust = TRUST_SNR * (energy - np.sqrt(re * re + im * im)) + 1e-9
            turn_re, turn_im = re + trust * prior_re, im + trust * prior_im
            offsets[probe] = fraction + _wrapped(turns_of(turn_re, turn_im) - fraction)
            signal = (re * turn_re + im * turn_im) / np.sqrt(turn_re * turn_re + turn_im * turn_im)
            residue = max((energy - signal) / pairs, LEAST_NOISE)
            if broken is not None and noises[probe] < residue / 1.2:
                residue = noises[probe]  # a smaller gap is only the bias of a fit
            strength = signal / (pairs * residue * PURE_SNR)
            weight = 1e-9 if clipped[node, probe] else 1 / (1 + strength * strength)
            floor[1] = floor[1] * (1 - 1 / NOISE_CAPTURES) + weight
            floor[0] += weight / floor[1] * (residue - floor[0])

        fold(words[node, strongest], offsets[strongest], places, room, 0)
        spectra = room[fft(room, 1, twiddles)]
        shift = whole_shift(spectra, known, np.int64(bins[0]), track[SHIFTS:], ratios)
        for probe in range(count):
            offsets[probe] += shift
        demodulate(
            words[node, :count],
            offsets,
            equaliser,
            bins,
            twiddles,
            places,
            room,
            channel[node],
            powers,
        )
        for probe in range(count):
            power = powers[probe]
            if broken is not None and power < MOST_SPUR_SNR * floor[0] * periods * periods:
                power = power_without_spur(channel[node, probe], power)
            excess = power / (floor[0] * periods * periods) - 1 / periods
            if broken is not None and broken[probe]:
                # Its periods do not add up, but its energy is all there.
                excess = (lags[probe, 2] / (pairs * floor[0]) - 1) * size / subcarriers
                clipped[node, probe] = True
            snr[node, probe] = max(excess, sigma)
            rescale(channel[node, probe], snr[node, probe], powers[probe])
            sync[node, probe, OFFSET_HZ] = offsets[probe] * spacing_hz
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
) -> Floats:
    channel = np.empty((len(words), 2 * len(bins)), np.float32)
    room, powers = fft_room(block_rows(len(places), len(words)), len(places)), np.empty(len(words))
    demodulate(words, offsets, equaliser, bins, twiddles, places, room, channel, powers)
    for capture in range(len(words)):
        rescale(channel[capture], snr[capture], powers[capture])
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
