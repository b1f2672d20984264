"""The front end of the `sim` backend."""

import numpy as np
from numpy.typing import NDArray

from hil.devices.protocol import DeviceInfo
from hil.devices.world import World
from hil.phy.codebook import Codebook


class SimulatedFrontEnd:
    def __init__(self, world: World, node: int, codebook: Codebook) -> None:
        self.info = DeviceInfo(driver="sim")
        self._radio = world.radio(node)
        self._weights = self._radio.antenna.weights(codebook.phase_codes, codebook.gain_codes)
        # Load the kernels now, and not against the first slot's deadline.
        nothing = np.empty((0, world.config.capture_samples, 2), np.int16)
        self.capture(0, 0, np.empty(0, np.int16), 0, nothing, np.empty(0, np.uint16))

    def serve(self, beam: int) -> None:
        """Nothing to do: a simulated capture depends on its own beam alone."""

    def capture(
        self,
        slot: int,
        first_capture: int,
        beams: NDArray[np.int16],
        gain_db: int,
        samples: NDArray[np.int16],
        peaks: NDArray[np.uint16],
    ) -> None:
        self._radio.capture(slot, first_capture, self._weights, beams, gain_db, samples, peaks)

    def close(self) -> None:
        """Nothing to release."""
