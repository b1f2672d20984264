"""A planar phased array: where its elements are, what they hear, and what their codes do."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper
from .beamforming import FIXED_POINT
from .exact import Doubles, Floats, amplitude_of_db, phasor, stream, times
from .patterns import GainTable
from .scene import Paths

Element = Literal["isotropic", "patch"] | GainTable

FULL_GAIN_CODE = 127
PATCH_GAIN_DBI = 4.97
PATCH_BACK_LOBE = 0.01
BLOCK_VALUES = 1 << 13
"""Weights are worked out so many at a time, which keeps the steps between in the cache."""


@dataclass(frozen=True)
class ElementErrors:
    """Hidden faults of a board. Gain and phase errors are uniform within plus and minus."""

    gain_db: float = 0.0
    phase_deg: float = 0.0
    dead: tuple[int, ...] = ()
    seed: str = ""
    leakage_db: float | None = None
    """What an element with gain code 0 still passes, against one at full gain."""

    def factors(self, elements: int) -> NDArray[np.float64]:
        """[2, elements]: re and im of what multiplies each element's weight."""
        draw = stream(self.seed, "elements").random
        gain, phase = np.array([(2 * draw() - 1, 2 * draw() - 1) for _ in range(elements)]).T
        amplitude = amplitude_of_db(gain * self.gain_db)
        amplitude[list(self.dead)] = 0
        return amplitude * np.array(phasor(phase * (self.phase_deg / 360)))


@helper
def beam_norm(power: Any) -> Any:
    """From the sum of a beam's squared gain codes. One that is all off counts as one element."""
    return np.sqrt(power + (power == 0) * FULL_GAIN_CODE**2)


@helper
def element_amplitude(gain_code: Any, least_gain: float, norm: Any) -> Any:
    return (gain_code + (gain_code == 0) * least_gain) / norm


@helper
def fixed_weight(amplitude: Any, cos: Any, sin: Any, error_re: Any, error_im: Any) -> Any:
    """re and im, as whole numbers."""
    re, im = times(cos, sin, error_re, error_im)
    return np.rint(amplitude * FIXED_POINT * re), np.rint(amplitude * FIXED_POINT * im)


class Antenna:
    """An array whose broadside points `facing_deg` from +x towards +y, and `tilt_deg` down.

    `positions_wavelengths` is [2, elements]: to the left and upwards, seen from behind the array.
    """

    def __init__(
        self,
        positions_wavelengths: NDArray[Any],
        element: Element,
        facing_deg: float,
        phase_bits: int,
        errors: ElementErrors,
        tilt_deg: float = 0.0,
    ) -> None:
        self.positions: Floats = np.ascontiguousarray(positions_wavelengths, np.float32)
        self._element = element
        self._facing, self._tilt = phasor(facing_deg / 360), phasor(tilt_deg / 360)
        self.phase_states = states = 1 << phase_bits
        self._phasors = np.array(phasor(np.arange(states) / states))
        self.errors = errors.factors(self.positions.shape[1])
        leakage = 0.0 if errors.leakage_db is None else amplitude_of_db(errors.leakage_db)
        self.least_gain = leakage * FULL_GAIN_CODE
        self.largest_gain = amplitude_of_db(errors.gain_db) * max(self.least_gain, 1)

    def weights(self, phase_codes: NDArray[Any], gain_codes: NDArray[Any]) -> NDArray[np.int32]:
        """[beams, 2, elements] fixed-point weights for codes [beams, elements]."""
        weights = np.empty((len(phase_codes), *self.errors.shape), np.int32)
        step = BLOCK_VALUES // weights.shape[2] + 1
        for rows in (slice(first, first + step) for first in range(0, len(weights), step)):
            amplitudes = self.amplitudes(gain_codes[rows])
            cos, sin = self.phasors(phase_codes[rows])
            weights[rows, 0], weights[rows, 1] = fixed_weight(amplitudes, cos, sin, *self.errors)
        return weights

    def amplitudes(self, gain_codes: NDArray[Any]) -> Doubles:
        """[beams, elements] before element errors, linear in the code.

        A beam has unit norm, so that the noise is the same through every beam.
        """
        gains = gain_codes.astype(np.int64)
        norm = beam_norm((gains * gains).sum(axis=1, keepdims=True))
        amplitudes: Doubles = element_amplitude(gains, self.least_gain, norm)
        return amplitudes

    def phasors(self, phase_codes: NDArray[Any]) -> Floats:
        """[2, ...]: the cos and sin of each code."""
        return self._phasors.take(phase_codes, axis=1, mode="wrap")

    def response(
        self, weights: NDArray[np.int32] | GainTable, directions: NDArray[Any]
    ) -> NDArray[Any]:
        """[beams, n] complex gains towards unit vectors [n, 3]. It must not feed a sample."""
        if isinstance(weights, GainTable):
            return weights.at(*self._heard(directions, weights)[1:]).T.astype(np.complex128)
        amplitude, *sines = self._heard(directions, None)
        waves = np.exp(2j * np.pi * self.positions.T @ sines) * amplitude / FIXED_POINT
        return (weights[:, 0] + 1j * weights[:, 1]) @ waves

    def rays(
        self, paths: Paths, spacing_hz: float, patterns: GainTable | None = None
    ) -> NDArray[np.float64]:
        """[slots, paths, 5] as the kernel takes them: re, im, delay, and the two direction sines.

        The delay is in turns per subcarrier. For beams that are known by their `patterns`, which
        include the element's, the direction is a place in that table.
        """
        amplitude, left, up = self._heard(paths.direction, patterns)
        rays = np.empty((*paths.delay_s.shape, 5))
        re, im = paths.gain[..., 0] * amplitude, paths.gain[..., 1] * amplitude
        for column, values in enumerate((re, im, paths.delay_s * spacing_hz, left, up)):
            rays[..., column] = values
        return rays

    def _heard(self, directions: NDArray[Any], patterns: GainTable | None) -> tuple[Any, Any, Any]:
        """An element's amplitude towards `directions` [..., 3], and their sines left and up.

        A patch has the gain pi cos(angle off broadside), and a back lobe 20 dB down.
        """
        (cos, sin), (cos_tilt, sin_tilt) = self._facing, self._tilt
        x, y, z = (directions[..., axis].copy() for axis in range(3))
        level, left = x * cos + y * sin, y * cos - x * sin
        ahead, up = level * cos_tilt - z * sin_tilt, level * sin_tilt + z * cos_tilt
        if patterns is not None:
            return 1.0, *patterns.places(ahead, left, up)
        amplitude: Any = 1.0
        if isinstance(self._element, GainTable):
            amplitude = self._element.at(*self._element.places(ahead, left, up))[..., 0]
        elif self._element == "patch":
            amplitude = np.sqrt(np.pi * np.maximum(ahead, PATCH_BACK_LOBE))
        return amplitude, left, up
