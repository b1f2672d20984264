"""Noise-free channels for scoring. Nothing here feeds a sample, so it may use BLAS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import kernel
from .beam_matrix import BeamMatrix, Complex, as_complex
from .exact import Doubles, Floats, f32, phasor, times
from .patterns import GainTable
from .radio import Radio


@kernel
def _respond(rays: Doubles, elements: Floats, responses: Floats) -> None:
    """`elements` [4, rows, columns] is each one's place, then re and im of a factor.

    `responses` is [rows, rays, 2 * columns].
    """
    one = np.uint64(1)
    for row in range(len(responses)):
        for ray in range(len(rays)):
            u, v = f32(rays[ray, 3]), f32(rays[ray, 4])
            for n in range(np.uint64(elements.shape[2])):
                cos, sin = phasor(elements[0, row, n] * u + elements[1, row, n] * v)
                re, im = times(cos, sin, elements[2, row, n], elements[3, row, n])
                responses[row, ray, n + n], responses[row, ray, n + n + one] = re, im


class Truth:
    """One node's channel through a set of beams, scaled so that |channel|^2 is an SNR.

    `subcarriers` are channel subcarrier numbers; `snr_scale` is the transmit power over the noise.
    """

    def __init__(
        self,
        radio: Radio,
        beams: BeamMatrix | GainTable,
        subcarriers: NDArray[Any],
        snr_scale: float,
    ) -> None:
        self._radio, self._beams, self._subcarriers = radio, beams, subcarriers
        self._scale = np.float32(np.sqrt(snr_scale))
        if isinstance(beams, BeamMatrix):
            factors = beams.shared.ravel() * as_complex(*radio.antenna.errors) * self._scale
            elements = np.array([*radio.antenna.positions, factors.real, factors.imag])
            self._elements = elements.reshape(4, *beams.shared.shape)

    def during(self, slots: NDArray[np.int64]) -> "Channels":
        through_beams: Complex
        if isinstance(self._beams, GainTable):
            rays = self._radio.rays(slots, self._beams)
            through_beams = self._beams.at(rays[..., 3], rays[..., 4]) * np.complex64(self._scale)
        else:
            rays, (rows, columns) = self._radio.rays(slots), self._beams.shared.shape
            responses = np.empty((rows, rays[..., 0].size, columns), np.complex64)
            _respond(rays.reshape(-1, 5), self._elements, responses.view(np.float32))
            through_beams = self._beams.gains(responses)
        ramps = as_complex(*phasor(-rays[..., 2:3] * self._subcarriers))
        ramps *= as_complex(rays[..., 0:1], rays[..., 1:2])
        return Channels(through_beams.reshape(*rays.shape[:2], -1), ramps)


class Channels:
    """Some slots' channels, kept per path, which is far smaller than per beam and subcarrier."""

    def __init__(self, gains: NDArray[np.complex64], ramps: NDArray[np.complex64]) -> None:
        self._gains = gains  # [slots, paths, beams]
        self._ramps = ramps  # [slots, paths, subcarriers]

    def snr(self) -> NDArray[np.float32]:
        """[slots, beams]: the mean over subcarriers."""
        overlap = self._ramps.conj() @ self._ramps.mT / np.float32(self._ramps.shape[2])
        return np.maximum(((overlap @ self._gains) * self._gains.conj()).real.sum(axis=1), 0)

    def through(self, beams: NDArray[Any]) -> NDArray[np.complex64]:
        """[slots, subcarriers] through one beam per slot."""
        gains = self._gains[np.arange(len(beams)), :, beams]
        return (gains[:, None, :] @ self._ramps)[:, 0]
