"""Noise-free channels for scoring. Nothing here feeds a sample, so it may use BLAS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import fast_kernel
from .beam_matrix import BeamMatrix, Complex, as_complex
from .exact import Doubles, Floats, f32, phasor, times
from .patterns import GainTable
from .radio import Radio


@fast_kernel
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


@fast_kernel
def _mean_power(
    rays: Doubles, subcarriers: Doubles, gains: Floats, ramps: Floats, snr: Floats
) -> None:
    """Fill `ramps` and `snr` of `Channels`. Complex arrays come as pairs of floats.

    The mean of |sum_p gain_p ramp_p|^2 needs only the overlap of each two paths' ramps.
    """
    one, columns, size = np.uint64(1), np.uint64(gains.shape[3] // 2), np.uint64(len(subcarriers))
    planes = np.empty((rays.shape[1], 2, snr.shape[1]), np.float32)
    for slot in range(len(rays)):
        for p in range(rays.shape[1]):
            ray_re, ray_im, delay = f32(rays[slot, p, 0]), f32(rays[slot, p, 1]), rays[slot, p, 2]
            for k in range(size):
                re, im = phasor(-delay * subcarriers[k])
                ramps[slot, p, k + k], ramps[slot, p, k + k + one] = times(re, im, ray_re, ray_im)
            for row in range(np.uint64(len(gains))):
                for n in range(columns):
                    planes[p, 0, row * columns + n] = gains[row, slot, p, n + n]
                    planes[p, 1, row * columns + n] = gains[row, slot, p, n + n + one]
            for q in range(p + 1):
                sum_re = sum_im = f32(0)
                for k in range(size):
                    re, im = ramps[slot, q, k + k], -ramps[slot, q, k + k + one]
                    re, im = times(ramps[slot, p, k + k], ramps[slot, p, k + k + one], re, im)
                    sum_re, sum_im = sum_re + re, sum_im + im
                share = f32((1 if p == q else 2) / size)
                for b in range(snr.shape[1]):
                    re, im = times(planes[p, 0, b], planes[p, 1, b], sum_re * share, sum_im * share)
                    snr[slot, b] += re * planes[q, 0, b] + im * planes[q, 1, b]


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
        self._radio, self._beams, self._subcarriers = radio, beams, subcarriers.astype(np.float64)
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
        gains = through_beams.reshape(-1, *rays.shape[:2], through_beams.shape[-1])
        return Channels(rays, self._subcarriers, np.ascontiguousarray(gains, np.complex64))


class Channels:
    """Some slots' channels, kept per path, which is far smaller than per beam and subcarrier.

    `gains` is [rows of beams, slots, paths, beams in a row].
    """

    def __init__(self, rays: Doubles, subcarriers: Doubles, gains: Complex) -> None:
        self._gains = gains
        self._ramps = np.empty((*rays.shape[:2], len(subcarriers)), np.complex64)
        self._snr = np.zeros((len(rays), len(gains) * gains.shape[3]), np.float32)
        _mean_power(rays, subcarriers, gains.view(f32), self._ramps.view(f32), self._snr)
        np.maximum(self._snr, 0, out=self._snr)

    def snr(self) -> NDArray[np.float32]:
        """[slots, beams]: the mean over subcarriers."""
        return self._snr

    def through(self, beams: NDArray[Any], first: int = 0) -> NDArray[np.complex64]:
        """[slots, ..., subcarriers] through `beams` [slots, ...], from row `first` on."""
        rows, columns = np.divmod(beams.reshape(len(beams), -1), self._gains.shape[3])
        gains = self._gains[rows, first + np.arange(len(beams))[:, None], :, columns]
        return (gains @ self._ramps[first : first + len(beams)]).reshape(*beams.shape, -1)
