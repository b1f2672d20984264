"""The mobile's cyclic pilot: OFDM, or a plain tone."""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...sim.exact import Floats, phasor, stream
from ...sim.fft import spectrum
from ..config import Config
from ..config.plan import TONE_PLACE

PEAK_CODE = 1 << 14
DAC_STEP = 16
"""An AD936x sends the top 12 bits of a word, so the pilot uses no others."""
OVERSAMPLING = 4
FLATTENING_PASSES = 100


@dataclass(frozen=True)
class Pilot:
    samples: NDArray[np.int16]
    """[size, 2]: one period, I then Q."""
    bins: NDArray[np.int64]
    """The signed FFT bins that carry power, lowest first."""

    @property
    def subcarriers(self) -> NDArray[np.int64]:
        """The channel's subcarrier number in each of `bins`."""
        return self.bins - self.bins[0]


def build_pilot(config: Config) -> Pilot:
    pilot = config.pilot
    if pilot.kind == "tone":
        return tone_pilot(pilot.fft_size)
    return ofdm_pilot(pilot.fft_size, pilot.subcarriers, pilot.dc_gap)


def pilot_digest(config: Config) -> str:
    """Names the waveform, its sample rate and carrier, and the length of a capture."""
    air = config.pilot.kind, config.sample_rate_hz, config.link.carrier_hz, config.capture_samples
    named = repr(air).encode() + build_pilot(config).samples.tobytes()
    return hashlib.sha256(named).hexdigest()[:16]


@cache
def ofdm_pilot(size: int, subcarriers: int, dc_gap: int) -> Pilot:
    """Equal power on each subcarrier, with pseudo-random phases tuned for a flat envelope.

    Any stretch of the repeated period is a cyclic shift of it, so a capture needs no trigger.
    A chirp such as Zadoff-Chu would not do: shifted in frequency it equals itself delayed.
    """
    bins = np.arange(subcarriers) - subcarriers // 2
    if dc_gap:
        bins += np.where(bins < 0, -(dc_gap // 2), dc_gap // 2 + 1)
    draw = stream("pilot", size, subcarriers).random
    symbols = np.array(phasor(np.array([draw() for _ in bins])))
    # Alternate between a flat envelope, also between samples, and a flat spectrum.
    for _ in range(FLATTENING_PASSES):
        envelope = _unit(_waveform(symbols, bins, size * OVERSAMPLING))
        symbols = _unit(spectrum(envelope)[:, bins])
    return _quantised(_waveform(symbols, bins, size).T, bins)


def tone_pilot(size: int) -> Pilot:
    wave = np.array(phasor(np.arange(size) * TONE_PLACE)).T
    return _quantised(wave, np.array([round(size * TONE_PLACE)]))


def _quantised(wave: Floats, bins: NDArray[np.int64]) -> Pilot:
    codes = np.rint(wave * (PEAK_CODE / DAC_STEP / np.abs(wave).max())) * DAC_STEP
    return Pilot(np.ascontiguousarray(codes, np.int16), bins)


def _waveform(symbols: Floats, bins: NDArray[np.int64], size: int) -> Floats:
    placed = np.zeros((2, size), np.float32)
    placed[:, bins] = symbols
    return spectrum(placed[::-1])[::-1]


def _unit(values: Floats) -> Floats:
    return values / np.sqrt(values[0] * values[0] + values[1] * values[1] + np.float32(1e-20))
