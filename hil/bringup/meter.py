"""Measures the pilot's power through any codes, for checks and for calibration.

Captures share no phase with each other, so everything here is worked out from powers.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...sim.antenna import FULL_GAIN_CODE
from ...sim.exact import Doubles
from ..config import Config, load_config
from ..config.wiring import tone_band_hz
from ..devices.backends import open_driver, require_beams
from ..devices.kits import node_kit
from ..devices.protocol import DeviceInfo
from ..phy.codebook import Codebook, build_codebook
from ..phy.estimates import NOISE_POWER
from ..phy.estimator import build_estimator
from ..phy.gain import next_gain_db

Complexes = NDArray[np.complex128]

REPEATS = 4
MOST_GAIN_STEPS = 16
QUARTER_TURNS = np.arange(4)
DRIFT_HZ = 5e6
"""A tone that has been found is looked for only this far from where it last was."""
DEAD_DB = -12.0
"""An element is dead this far below the upper quartile."""


@dataclass(frozen=True)
class Reading:
    power: Doubles
    """[beams]: the pilot's, in the same arbitrary unit within one reading."""
    snr: Doubles
    noise_power: float
    """In codes^2."""
    gain_db: int
    clipped: bool
    samples: NDArray[np.int16]
    """[beams, length, 2], of the last pass in which each was whole."""


class Meter:
    def __init__(self, config: Config, node: int) -> None:
        self.config, self.elements = config, config.elements
        self.info = DeviceInfo(driver="")
        """That of the radio, after the first reading."""
        self._node = node
        self.codebook = build_codebook(config).of_node(node)
        self._states = 1 << config.array.phase_bits
        self._gain_db = config.receiver.gain_db

    def read(self, turns: Any, gains: Any, memory: bool = False, repeats: int = REPEATS) -> Reading:
        """Pass `repeats` times through beams with these phases and gain codes [beams, elements].

        The receiver's gain is the same for all, and set so that they neither clip nor drown.
        """
        config, count = self.config, len(np.broadcast_arrays(turns, gains)[0])
        if memory != config.hardware.beam_memory:
            config = load_config(config, {"hardware.beam_memory": memory})
        beams = np.arange(1, count + 1)
        return self._read(config, self._codebook_of(turns, gains), beams, repeats)

    def read_beams(self, beams: Any, repeats: int = REPEATS, hold_gain: bool = False) -> Reading:
        """As `read`, through the config's own beams. A held gain only falls, to stop clipping."""
        return self._read(self.config, self.codebook, beams, repeats, hold_gain)

    def sets_elements(self) -> bool:
        """Whether `read` can be used. Raises InputError if the radio cannot make these beams."""
        if not self.codebook.in_radio and not node_kit(self.config):
            with closing(open_driver(self.config, self._node, self.codebook)) as radio:
                require_beams(self.config, radio.info)
        return not self.codebook.in_radio

    def _read(
        self, config: Config, codebook: Codebook, beams: Any, repeats: int, hold_gain: bool = False
    ) -> Reading:
        count, beams = len(beams), np.array(beams, np.int16)
        samples = np.empty((count, config.capture_samples, 2), np.int16)
        peaks = np.empty(count, np.uint16)
        if config.pilot.kind == "tone" and (found_hz := self.info.carrier_hz):
            lowest_hz, highest_hz = tone_band_hz(config)
            near_hz = max(found_hz - DRIFT_HZ, lowest_hz), min(found_hz + DRIFT_HZ, highest_hz)
            config = load_config(config, {"hardware.tone_band_hz": near_hz})
        estimator = build_estimator(config)
        passes: list[Doubles] = []
        whole: NDArray[np.int16] = samples
        with closing(open_driver(config, self._node, codebook)) as radio:
            self.info, steps = radio.info, 0
            while len(passes) < repeats:
                radio.capture(0, len(passes) * count, beams, self._gain_db, samples, peaks)
                gains_db = np.array([self._gain_db], np.int16)
                snr, _, distorted, sync = estimator.estimate(
                    samples[None], beams[None], peaks[None], gains_db
                )
                clipped = peaks >= config.full_scale
                # The power of a capture with a gap is sound, but not its samples.
                whole = np.where(distorted[0, :, None, None] & bool(passes), whole, samples)
                noise = float(sync[0, -1, NOISE_POWER])
                passes.append(snr[0].astype(np.float64) * noise)
                wanted_db = next_gain_db(config, self._gain_db, int(peaks.max()), noise)
                if hold_gain and not clipped.any():
                    wanted_db = self._gain_db
                if wanted_db != self._gain_db and (steps := steps + 1) < MOST_GAIN_STEPS:
                    self._gain_db, passes = wanted_db, []
        power = np.mean(passes, axis=0)
        return Reading(power, power / noise, noise, self._gain_db, bool(clipped.any()), whole)

    def each_element(self) -> Reading:
        """With the leakage L of the others, an element a gives |L + a|^2 and, turned, |L - a|^2."""
        alone = np.eye(self.elements) * FULL_GAIN_CODE
        turns = np.repeat([[0.0], [0.5], [0.0]], [self.elements, self.elements, 1], axis=0)
        both = self.read(turns, np.vstack([alone, alone, np.zeros(self.elements)]))
        either = both.power[:-1].reshape(2, -1).mean(axis=0)
        power = np.maximum(either - both.power[-1], 1e-3 * both.noise_power)
        samples = both.samples[: self.elements]
        return replace(both, power=power, snr=power / both.noise_power, samples=samples)

    def phases_turns(self, reference: int) -> Doubles:
        """Each element's phase against that of `reference`, from the two of them alone."""
        alone = np.eye(self.elements)
        pairs = np.maximum(alone, alone[reference]) * FULL_GAIN_CODE
        swing, _ = self._turn_each(np.zeros(self.elements), pairs)
        swing[reference] = 1
        return np.angle(swing) / (2 * np.pi)

    def shares(self, turns: Doubles, gains: NDArray[Any]) -> Complexes:
        """Each element's share a / S of the sum S of a beam that points about at the source.

        With R = S - a, the power has the mean |R|^2 + |a|^2 and the swing conj(R) a.
        """
        swing, mean = self._turn_each(turns, np.tile(gains, (self.elements, 1)))
        rest = (mean + np.sqrt(np.maximum(mean**2 - 4 * np.abs(swing) ** 2, 0))) / 2
        return swing / (rest + swing)

    def _turn_each(self, turns: Doubles, gains: NDArray[Any]) -> tuple[Complexes, Doubles]:
        """Turn element m by quarters under `gains[m]`: the power's swing and its mean."""
        steps = np.eye(self.elements)[:, None] * QUARTER_TURNS[:, None] / 4
        beams = (turns + steps).reshape(-1, self.elements)
        power = self.read(beams, np.repeat(gains, 4, axis=0)).power.reshape(-1, 4)
        return np.fft.fft(power)[:, 1].astype(np.complex128) / 4, power.mean(axis=1)

    def _codebook_of(self, turns: Any, gains: Any) -> Codebook:
        """The beams, between a broadside beam and the omni probe, which drivers look for."""
        # Elements that are off get the phases of a chirp, so that their leakage does not add up.
        turns = np.where(gains, turns, np.arange(self.elements) ** 2 / (2 * self.elements))
        phases, gains = np.broadcast_arrays(np.rint(turns * self._states) % self._states, gains)
        flat, (broadside, omni) = np.zeros(self.elements), np.zeros((2, self.elements))
        broadside[:] = omni[0] = FULL_GAIN_CODE
        return replace(
            self.codebook,
            phase_codes=np.vstack([flat, phases, flat]).astype(np.uint16),
            gain_codes=np.vstack([broadside, gains, omni]).astype(np.uint8),
            grid_shape=(1, 1),
            has_omni=True,
            rows=np.arange(len(phases) + 2),
        )


def dead_elements(each_element: Reading) -> NDArray[np.bool_]:
    return each_element.power < np.percentile(each_element.power, 75) * 10 ** (DEAD_DB / 10)
