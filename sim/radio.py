"""One simulated base station: its view of the scene, its array and its receiver."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .antenna import Antenna
from .beamforming import BeamWeights, Pairing
from .exact import Doubles, Floats, amplitude_of_db, stream
from .fft import fft_plan, spectrum
from .kernel import COLUMNS, CYCLES_PER_SAMPLE, render
from .mobility import Drive
from .patterns import GainTable
from .scene import Scene

BLOCK_SLOTS = 256
ALL_CHAINS = -1
NO_COPIES = np.empty((0, COLUMNS))

_gain_of_db = cache(amplitude_of_db)


def noise_key(seed: int, node: int) -> int:
    """Small enough for a float to hold exactly."""
    return int(stream(seed, "noise", node).random() * 2**53)


@dataclass(frozen=True)
class Receiver:
    sample_rate_hz: float
    noise_dbm: float | None
    """Thermal noise in the sampled band, with the noise figure; None for no noise."""
    full_scale_dbm: float
    """The power of a tone that fills the converter at 0 dB gain."""
    full_scale: int
    """The converter's largest code."""
    clips: bool = True
    chains: int = 1
    frequency_offset_hz: float = 0.0
    random_phase: bool = False
    random_timing: bool = False
    wiring: tuple[int, ...] = ()
    """The elements of each chain in turn, where they are not in their own order."""
    phase_noise_deg: float = 0.0
    spur_dbfs: float | None = None
    lost_samples: float = 0.0


class Radio:
    """Makes captures, each a pure function of its slot, number, weights, gain and the pilot.

    `pilot` is one period, int16 [size, 2], sent at `pilot_dbm`. `first_bin` is the signed FFT bin
    that is subcarrier 0 of the channel.
    """

    def __init__(
        self,
        scene: Scene,
        drive: Drive,
        node: int,
        antenna: Antenna,
        receiver: Receiver,
        pilot: NDArray[np.int16],
        pilot_dbm: float,
        first_bin: int,
        seed: int,
    ) -> None:
        self.antenna = antenna
        self.receiver = receiver
        self._scene, self._drive, self._node = scene, drive, node
        self._spacing_hz = receiver.sample_rate_hz / len(pilot)
        self._key = noise_key(seed, node)
        codes_per_sqrt_mw = receiver.full_scale / amplitude_of_db(receiver.full_scale_dbm)
        noise = 0.0 if receiver.noise_dbm is None else amplitude_of_db(receiver.noise_dbm)
        spur = 0.0 if receiver.spur_dbfs is None else amplitude_of_db(receiver.spur_dbfs)
        self._settings = np.array(
            [
                noise * codes_per_sqrt_mw,
                receiver.frequency_offset_hz / receiver.sample_rate_hz,
                receiver.random_phase,
                receiver.random_timing,
                receiver.full_scale if receiver.clips else 32767 // receiver.chains,
                first_bin,
            ]
        )
        spur_codes = spur * receiver.full_scale / receiver.chains
        faults = np.array([receiver.phase_noise_deg / 360, spur_codes, receiver.lost_samples])
        self._faults = faults if faults.any() else None
        pilot_rms = np.sqrt((pilot.astype(np.int64) ** 2).sum() / len(pilot))
        self._codes_per_pilot_code = amplitude_of_db(pilot_dbm) * codes_per_sqrt_mw / pilot_rms
        self._period = len(pilot)
        self.pairing = Pairing(receiver.wiring, receiver.chains, antenna.largest_gain)
        self._positions = self.pairing.positions(antenna.positions)
        self.transmit(pilot)
        self._first_slot = 0
        self._block_rays: Doubles = np.empty(0)
        self._block_angles: Doubles | None = None

    def transmit(
        self, waveform: NDArray[Any], level_db: float = 0.0, offset_hz: float = 0.0
    ) -> None:
        """From now on the mobile repeats `waveform` [size, 2], on the scale of the first pilot.

        It is `offset_hz` above where the receiver is tuned, and what leaves the band is lost.
        """
        size, rate_hz = len(waveform), self.receiver.sample_rate_hz
        scale = self._codes_per_pilot_code * amplitude_of_db(level_db) / size
        bins = (np.arange(size) + size // 2) % size - size // 2
        heard = np.abs(bins / size + offset_hz / rate_hz) <= 0.5
        lines = spectrum(waveform.T) * scale * heard
        self._twiddles, places = fft_plan(size)
        pilot = np.array([*lines, bins * (self._period / size)], np.float32)
        self._pilot = pilot.take(places, axis=1)
        cycles = (self.receiver.frequency_offset_hz + offset_hz) / rate_hz
        self._settings[CYCLES_PER_SAMPLE] = cycles

    def load(self, weights: NDArray[np.int32] | GainTable) -> BeamWeights:
        """`Antenna.weights`, or whole beams' patterns, as `capture` takes them."""
        if isinstance(weights, GainTable):
            return BeamWeights(np.empty((0,) * 4, np.int64), np.empty((0,) * 3, np.int64), weights)
        return self.pairing.weights(weights)

    def rays(self, slots: NDArray[np.int64], patterns: GainTable | None = None) -> Doubles:
        """[slots, paths, 5], as `Antenna.rays` gives them."""
        paths = self._scene.paths(self._node, slots, self._drive.places_m(slots))
        return self.antenna.rays(paths, self._spacing_hz, patterns)

    def capture(
        self,
        slot: int,
        first_capture: int,
        weights: BeamWeights,
        beams: NDArray[np.int16],
        gain_db: float,
        samples: NDArray[np.int16],
        peaks: NDArray[np.uint16],
        chain: int = ALL_CHAINS,
        slots: int = 1,
    ) -> None:
        """Capture through rows `beams` of `weights` into the first rows of `samples` and `peaks`.

        Each of `slots` slots from `slot` on takes an equal run of `beams`. The caller vouches for
        the beam numbers and for room in both arrays.
        """
        row, patterns = slot - self._first_slot, weights.patterns
        angles = None if patterns is None else patterns.azimuths_deg
        if not 0 <= row <= len(self._block_rays) - slots or angles is not self._block_angles:
            self._block_rays = self.rays(slot + np.arange(max(slots, BLOCK_SLOTS)), patterns)
            self._first_slot, self._block_angles, row = slot, angles, 0
        render(
            self._block_rays[row : row + slots],
            self._positions,
            weights.pairs,
            weights.own_terms,
            None if patterns is None else patterns.amplitudes,
            beams,
            self._pilot,
            self._twiddles,
            self._settings,
            self._faults,
            _gain_of_db(gain_db),
            self._key,
            slot,
            first_capture,
            chain,
            NO_COPIES,
            samples,
            peaks,
        )

    def for_beams(self, weights: BeamWeights, beams: Any) -> tuple[Floats, BeamWeights]:
        """The positions and weights of just the elements that rows `beams` switch on.

        The others add exact zeros to those beams' sums, and wide beams have few that do not.
        """
        if weights.patterns is not None:
            return self._positions, weights
        used = weights.pairs[beams].any(axis=(0, 1, 2))
        if used.all():
            return self._positions, weights
        positions = self._positions.compress(used.repeat(2), axis=2)
        return positions, weights._replace(pairs=weights.pairs.compress(used, axis=3))

    def capture_copies(
        self,
        rays: Doubles,
        copies: Doubles,
        positions: Floats,
        weights: BeamWeights,
        beams: NDArray[np.int16],
        samples: NDArray[np.int16],
        peaks: NDArray[np.uint16],
    ) -> None:
        """As `capture`, for this radio in many worlds, each with a row of `rays` and of `copies`.

        See `render` for those, and `for_beams` for the next two.
        """
        patterns = None if weights.patterns is None else weights.patterns.amplitudes
        render(
            rays, positions, weights.pairs, weights.own_terms, patterns, beams, self._pilot,
            self._twiddles, self._settings, self._faults, 0.0, 0, 0, 0, ALL_CHAINS, copies,
            samples, peaks,
        )  # fmt: skip
