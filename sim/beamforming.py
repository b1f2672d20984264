"""The sum over elements of weight times response, for each ray.

It is in integers, so any order gives the same bits, and two old identities hold exactly. Together
they leave 3 of every 8 multiplications:

- Gauss: a complex product needs only re re', im im' and (re + im)(re' + im').
- Winograd: w0 r0 + w1 r1 = (w0 + r1)(w1 + r0) - w0 w1 - r0 r1. The last two are a beam's and a
  ray's own terms, which are summed once. A pair shares a 64-bit word, so one addition makes both
  factors. `BIAS` keeps the lower one positive, so that it never borrows from the upper.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, inlined
from .exact import Doubles, Floats, cosines_and_sines, doubled, f32, half_angle
from .patterns import GainTable

Wide = NDArray[np.int64]
Sums = tuple[int, int, int]

FIXED_POINT = 1 << 24
BIAS = 1 << 30
BUNDLE = 5
"""Rays go through a beam this many at a time, so that a weight is loaded once for them all."""


class BeamWeights(NamedTuple):
    pairs: Wide
    """[beams, chains, 2, pairs]: re and im."""
    own_terms: Wide
    """[beams, chains, 3]"""
    patterns: GainTable | None = None
    """Stands in for the weights of beams that are known only by their gains."""


class Pairing:
    """Puts each chain's elements in pairs. `wiring` lists them chain by chain, or is empty."""

    def __init__(self, wiring: Sequence[int], chains: int, largest_gain: float) -> None:
        self._order, self._chains = list(wiring) or slice(None), chains
        # An element so strong that its weight could outgrow BIAS counts as several weaker ones.
        self.parts = int(2 * largest_gain * FIXED_POINT / BIAS) + 1

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """[..., elements] as [..., chains, 2, pairs], with a copy for each part of an element."""
        return self._paired(values[..., None].repeat(self.parts, axis=-1))

    def positions(self, positions: Floats) -> Floats:
        """[2, elements] as [chains, 2, 2 * pairs], in the order of a response's half words."""
        paired = self.spread(positions)
        return np.ascontiguousarray(paired.transpose(1, 0, 3, 2)[..., ::-1]).reshape(
            self._chains, 2, -1
        )

    def weights(self, weights: NDArray[np.int32]) -> BeamWeights:
        """From fixed-point weights [beams, 2, elements]."""
        paired = self._paired((weights[..., None] + np.arange(self.parts)) // self.parts)
        words = paired[..., 0, :] + (paired[..., 1, :] << 32)
        re, im = words.swapaxes(0, 1)
        own_terms = [halves_product(plane + BIAS).sum(axis=-1) for plane in (re, im, re + im)]
        pairs, terms = map(np.ascontiguousarray, (words.swapaxes(1, 2), np.stack(own_terms, -1)))
        return BeamWeights(pairs, terms)

    def _paired(self, values: NDArray[Any]) -> NDArray[Any]:
        """[..., elements, parts] as [..., chains, 2, pairs]. An odd one is paired with a zero."""
        wired = values[..., self._order, :].reshape(*values.shape[:-2], self._chains, -1)
        if wired.shape[-1] % 2:
            wired = np.concatenate([wired, np.zeros_like(wired[..., :1])], axis=-1)
        return wired.reshape(*wired.shape[:-1], 2, -1)


@helper
def steer(
    rays: Doubles, positions: Floats, cos: Floats, sin: Floats, responses: Wide, own_terms: Wide
) -> None:
    """Fill one chain's `responses` [3, paths, pairs or more] and their `own_terms` [paths, 3].

    `positions` is [2, 2 * pairs]. `cos` and `sin` are room for as many values.
    """
    pairs, halves = positions.shape[1] // 2, responses.view(np.int32)
    for path in range(len(rays)):
        u, v = f32(rays[path, 3]), f32(rays[path, 4])
        for element in range(2 * pairs):
            cos[element] = half_angle(positions[0, element] * u + positions[1, element] * v)
        cosines_and_sines(cos, sin, 2 * pairs)
        for element in range(2 * pairs):
            re, im = doubled(cos[element], sin[element])
            bias = np.int32((~np.int32(element) & 1) * BIAS)  # the lower half comes first
            halves[0, path, element] = np.int32(re * f32(FIXED_POINT)) + bias
            halves[1, path, element] = np.int32(im * f32(FIXED_POINT)) + bias
        sums = 0, 0, 0
        for pair in range(pairs):
            re_word, im_word = responses[0, path, pair], responses[1, path, pair]
            responses[2, path, pair] = both = re_word + im_word - BIAS
            sums = (
                sums[0] + halves_product(re_word),
                sums[1] + halves_product(im_word),
                sums[2] + halves_product(both),
            )
        own_terms[path, 0], own_terms[path, 1], own_terms[path, 2] = sums


@helper
def beamform(
    weights: Wide, beam_terms: Wide, responses: Wide, ray_terms: Wide, gains: Wide
) -> None:
    """Put re and im of each ray's gain, times FIXED_POINT squared, in `gains` [paths, 2].

    A sum may wrap around on the way, and comes back when the own terms are taken off.
    """
    for first in range(0, responses.shape[1], BUNDLE):
        a = b = c = d = e = 0, 0, 0
        for pair in range(weights.shape[1]):
            re, im = weights[0, pair], weights[1, pair]
            a = _weighted(a, re, im, responses, first, pair)
            b = _weighted(b, re, im, responses, first + 1, pair)
            c = _weighted(c, re, im, responses, first + 2, pair)
            d = _weighted(d, re, im, responses, first + 3, pair)
            e = _weighted(e, re, im, responses, first + 4, pair)
        for path, sums in enumerate((a, b, c, d, e), first):
            res = sums[0] - beam_terms[0] - ray_terms[path, 0]
            ims = sums[1] - beam_terms[1] - ray_terms[path, 1]
            both = sums[2] - beam_terms[2] - ray_terms[path, 2]
            gains[path, 0], gains[path, 1] = res - ims, both - res - ims


@helper
def halves_product(word: Any) -> Any:
    return np.int32(word) * (word >> 32)


@inlined
def _weighted(sums: Sums, re: int, im: int, responses: Wide, path: int, pair: int) -> Sums:
    return (
        sums[0] + halves_product(re + responses[0, path, pair]),
        sums[1] + halves_product(im + responses[1, path, pair]),
        sums[2] + halves_product(re + im + responses[2, path, pair]),
    )
