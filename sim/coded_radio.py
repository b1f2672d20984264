"""Captures through more beams than are worth holding as weights, which take 8 bytes an element.

The codes take 3 bytes, and nodes share them. Making a beam's weights from its codes takes no longer
than fetching them from main memory would.
"""

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, kernel
from .antenna import beam_norm, element_amplitude, fixed_weight
from .beamforming import BIAS, BeamWeights, Wide, halves_product
from .exact import Doubles
from .radio import Radio

MOST_HELD_WEIGHTS = 1 << 22
BLOCK_BEAMS = 32
ROWS = np.arange(BLOCK_BEAMS, dtype=np.int16)


class CodedRadio:
    """Gives the very samples of `radio`, from beams' codes in place of their weights."""

    def __init__(self, radio: Radio) -> None:
        self._radio, antenna = radio, radio.antenna
        phasors = antenna.phasors(np.arange(antenna.phase_states))
        self._phasors = phasors.T.flatten().view(np.uint64)
        numbers = radio.pairing.spread(np.arange(antenna.errors.shape[1], dtype=np.uint32))
        chains, _, pairs = numbers.shape
        self._elements = np.ascontiguousarray(numbers).reshape(chains, -1)
        errors = radio.pairing.spread(antenna.errors)
        self._errors = np.ascontiguousarray(errors).reshape(2, chains, -1)
        self._pairs = np.empty((BLOCK_BEAMS, chains, 2, pairs), np.int64)
        self._own_terms = np.empty((BLOCK_BEAMS, chains, 3), np.int64)

    def capture(
        self,
        slot: int,
        first_capture: int,
        codes: tuple[NDArray[np.uint16], NDArray[np.uint8]],
        beams: NDArray[np.int16],
        gain_db: float,
        samples: NDArray[np.int16],
        peaks: NDArray[np.uint16],
        slots: int = 1,
    ) -> None:
        """As `Radio.capture`, through phase and gain `codes` [beams, elements]."""
        per_slot, block = len(beams) // slots, BeamWeights(self._pairs, self._own_terms)
        for step in range(slots):
            for number in range(0, per_slot, BLOCK_BEAMS):
                first, rows = step * per_slot + number, ROWS[: per_slot - number]
                _load(
                    *codes, beams[first : first + len(rows)],
                    self._elements, self._phasors, self._errors, self._radio.antenna.least_gain,
                    self._radio.pairing.parts, self._pairs, self._own_terms,
                )  # fmt: skip
                self._radio.capture(
                    slot + step, first_capture + number, block, rows, gain_db,
                    samples[first:], peaks[first:],
                )  # fmt: skip


@kernel
def _load(
    phase_codes: NDArray[np.uint16],
    gain_codes: NDArray[np.uint8],
    beams: NDArray[np.int16],
    elements: NDArray[np.uint32],
    phasors: NDArray[np.uint64],
    errors: Doubles,
    least_gain: float,
    parts: int,
    pairs: Wide,
    own_terms: Wide,
) -> None:
    """Fill a row of `pairs` and `own_terms` for each of `beams`, as `Pairing.weights` does.

    `elements` [chains, places] and their `errors` [2, chains, places] are in the pairs' order.
    `phasors` holds each code's cos and sin in one word, which halves the look-ups.
    """
    places, half, one = np.uint64(elements.shape[1]), np.uint64(pairs.shape[3]), np.uint64(1)
    amplitudes, weights = np.empty(elements.shape), np.empty((2, elements.shape[1]), np.int32)
    turns = np.empty(elements.shape[1], np.uint64)
    cos_sin, last_gains = turns.view(np.float32), gain_codes[beams[0]]
    for row in range(len(beams)):
        phases, gains, changed = phase_codes[beams[row]], gain_codes[beams[row]], np.uint8(row == 0)
        for element in range(len(gains)):
            changed = np.uint8(changed | gains[element] ^ last_gains[element])
        if changed:
            _amplitudes(gains, elements, least_gain, amplitudes)
        last_gains = gains
        for chain in range(len(elements)):
            own_elements, own_amplitudes = elements[chain], amplitudes[chain]
            error_re, error_im = errors[0, chain], errors[1, chain]
            for n in range(places):
                turns[n] = phasors[phases[own_elements[n]]]
            for n in range(places):
                cos, sin = cos_sin[n + n], cos_sin[n + n + one]
                re, im = fixed_weight(own_amplitudes[n], cos, sin, error_re[n], error_im[n])
                weights[0, n], weights[1, n] = re, im
            for at in range(elements.shape[1] if parts > 1 else 0):
                for plane in range(2):
                    weights[plane, at] = (weights[plane, at] + at % parts) // parts
            res = ims = both = 0
            for n in range(half):
                re = weights[0, n] + (np.int64(weights[0, n + half]) << 32)
                im = weights[1, n] + (np.int64(weights[1, n + half]) << 32)
                pairs[row, chain, 0, n], pairs[row, chain, 1, n] = re, im
                res, ims = res + halves_product(re + BIAS), ims + halves_product(im + BIAS)
                both += halves_product(re + im + BIAS)
            own = own_terms[row, chain]
            own[0], own[1], own[2] = res, ims, both


@helper
def _amplitudes(
    gains: NDArray[np.uint8], elements: NDArray[np.uint32], least_gain: float, amplitudes: Doubles
) -> None:
    power = np.int64(0)
    for element in range(len(gains)):
        power += np.int64(gains[element]) ** 2
    for chain in range(len(elements)):
        for n in range(elements.shape[1]):
            gain = gains[elements[chain, n]]
            amplitudes[chain, n] = element_amplitude(gain, least_gain, beam_norm(power))
