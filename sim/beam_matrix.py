"""What a set of beams makes of the elements' responses, in floats. It must not feed a sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .antenna import Antenna

Complex = NDArray[np.complex64]

BLOCK_BEAMS = 64


def as_complex(re: NDArray[Any], im: NDArray[Any]) -> Complex:
    values = np.empty(re.shape, np.complex64)
    values.real, values.imag = re, im
    return values


class BeamMatrix:
    """The weights of codes [beams, elements] without element errors, so that nodes can share them.

    Elements stand in `element_rows` rows, and beams in `beam_rows`. If each beam is the first one,
    steered along the rows by its column and across them by its row, then two small products take
    the place of the whole matrix. The codes decide that, since their rounding can spoil it.
    """

    def __init__(
        self,
        antenna: Antenna,
        phase_codes: NDArray[Any],
        gain_codes: NDArray[Any],
        element_rows: int = 1,
        beam_rows: int = 1,
    ) -> None:
        def weights(beams: slice) -> Complex:
            parts = antenna.amplitudes(gain_codes[beams]) * antenna.phasors(phase_codes[beams])
            return as_complex(*parts)

        beams, elements = phase_codes.shape
        grid = phase_codes.reshape(beam_rows, beams // beam_rows, element_rows, -1)
        along, across = grid[0, :, 0] - grid[0, 0, 0], grid[:, 0, :, 0] - grid[0, 0, :, 0]
        last_code = antenna.phase_states - 1
        self.shared: Complex
        """[rows, elements in a row]: the factor that all beams have in common."""
        self._across: Complex | None = None
        if element_rows > 1 and all(
            (gains == gain_codes[0]).all()
            and not ((codes - grid[0, 0] - along[:, None] - step[:, None]) & last_code).any()
            for codes, gains, step in zip(
                grid, np.split(gain_codes, beam_rows), across, strict=True
            )
        ):
            self.shared = weights(slice(1)).reshape(element_rows, -1)
            self._along = as_complex(*antenna.phasors(along & last_code))
            self._across = as_complex(*antenna.phasors(across & last_code))
        else:
            self.shared = np.ones((1, elements), np.complex64)
            self._along = np.empty((beams, elements), np.complex64)
            for first in range(0, beams, BLOCK_BEAMS):
                block = slice(first, first + BLOCK_BEAMS)
                self._along[block] = weights(block)

    def gains(self, responses: Complex) -> Complex:
        """[rows of beams, rays, beams in a row], in one row unless the beams factor.

        `responses` [rows, rays, elements in a row] have been multiplied by `shared`.
        """
        rows, rays, columns = responses.shape
        gains = responses.reshape(-1, columns) @ self._along.T
        if self._across is not None:
            gains = self._across @ gains.reshape(rows, -1)
        return gains.reshape(-1, rays, len(self._along))
