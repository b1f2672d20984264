"""The front end of the `sim` backend."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...sim.coded_radio import MOST_HELD_WEIGHTS, CodedRadio
from ...sim.radio import Radio
from ..phy.codebook import Codebook
from ..world.world import World
from .protocol import DeviceInfo


class SimulatedFrontEnd:
    def __init__(self, world: World, node: int, codebook: Codebook) -> None:
        self.info = DeviceInfo(driver="sim")
        self._capture_samples = world.config.capture_samples
        radio, own, self._beams = world.radio(node), codebook.of_node(node), len(codebook)
        self._radio: Radio | CodedRadio
        self._weights: Any
        if own.phase_codes.size > MOST_HELD_WEIGHTS:
            self._radio, self._weights = CodedRadio(radio), (own.phase_codes, own.gain_codes)
        else:
            self._radio, self._weights = radio, radio.load(own.weights_on(radio.antenna))
        # Load the kernels now, and not against the first slot's deadline.
        self.capture_drive(0, [[0]], 0)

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

    def capture_drive(self, first_slot: int, beams: ArrayLike, gain_db: int) -> NDArray[np.int16]:
        """Captures [slots, captures, length, 2] for `beams` [slots, captures], with no loop.

        They are the samples of a run that probes those beams at that gain.
        """
        chosen = np.asarray(beams)
        if chosen.ndim != 2 or not chosen.size or chosen.min() < 0 or chosen.max() >= self._beams:
            raise ValueError(f"beams must be [slots, captures], from 0 to {self._beams - 1}")
        samples = np.empty((chosen.size, self._capture_samples, 2), np.int16)
        peaks, listed = np.empty(chosen.size, np.uint16), chosen.astype(np.int16).ravel()
        self._radio.capture(
            first_slot, 0, self._weights, listed, gain_db, samples, peaks, slots=len(chosen)
        )
        return samples.reshape(*chosen.shape, -1, 2)
