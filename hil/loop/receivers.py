"""The controller's share of the nodes' receivers: the estimator, and gain control."""

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import Arrays
from ...compiling import kernel
from ..config import Config
from ..phy.estimates import NOISE_POWER
from ..phy.estimator import build_estimator
from ..phy.gain import gain_step_db
from .records import Round, SlotRecord

UNHEARD = 127
"""In place of the step of a node that has taken no capture. Any real step is less."""


class Receivers:
    def __init__(self, config: Config) -> None:
        self.gains_db: NDArray[np.int16] = np.full(
            len(config.nodes), config.receiver.gain_db, np.int16
        )
        """[nodes]: the gains of the next slot to begin."""
        self._settings, self._full_scale = config.receiver, config.full_scale
        self._estimator = build_estimator(config)
        self._unheard = np.full_like(self.gains_db, UNHEARD)

    def estimate(self, round_: Round, gains_db: NDArray[np.int16]) -> None:
        round_.estimates = self._estimator.estimate(
            round_.samples, round_.beams, round_.peaks, gains_db
        )

    def step_gains(self, record: SlotRecord) -> None:
        """Follow the levels of a finished slot."""
        if not self._settings.auto_gain:
            return
        steps_db, wanted = self._unheard.copy(), False
        for round_ in record.rounds:
            wanted = least_steps(round_.peaks, round_.estimates.sync, self._full_scale, steps_db)
        if wanted:
            # A change takes a slot or two to arrive, so a slot taken at another gain has no say.
            steps_db *= (steps_db != UNHEARD) & (record.gains_db == self.gains_db)
            lowest, highest = self._settings.gain_range_db
            self.gains_db = np.minimum(np.maximum(self.gains_db + steps_db, lowest), highest)

    def state(self) -> Arrays:
        return {name: array.copy() for name, array in self._estimator.state().items()}

    def restore(self, state: Arrays) -> None:
        for name, array in self._estimator.state().items():
            array[...] = state[name]


@kernel
def least_steps(
    peaks: NDArray[np.uint16],
    sync: NDArray[np.float32],
    full_scale: int,
    steps_db: NDArray[np.int16],
) -> bool:
    """Lower `steps_db` [nodes] to what each capture of a round calls for. True if any is a step."""
    wanted = False
    for node in range(len(peaks)):
        for column in range(peaks.shape[1]):
            noise_power = sync[node, column, NOISE_POWER]
            if noise_power > 0:
                step_db = gain_step_db(peaks[node, column] / full_scale, noise_power)
                if step_db < steps_db[node]:
                    steps_db[node] = step_db
        wanted |= steps_db[node] != 0 and steps_db[node] != UNHEARD
    return wanted
