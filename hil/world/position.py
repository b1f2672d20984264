"""The simulated mobile's position, as a noisy sensor would give it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import SideInfo, position_fix
from ...sim.exact import Doubles, stream
from ...sim.mobility import Drive

BLOCK_SLOTS = 128


class SimulatedPosition:
    """Each slot's error is Gaussian with `error_m` on each axis, and depends only on the seed."""

    def __init__(self, drive: Drive, error_m: float, seed: int) -> None:
        self._drive, self._error_m, self._seed = drive, error_m, seed
        self._block = lru_cache(maxsize=1)(self._positions_m)

    def __call__(self, slot: int) -> SideInfo:
        block, within = divmod(slot, BLOCK_SLOTS)
        return position_fix(self._block(block)[within], 0.0)

    def during(self, slots: NDArray[np.int64]) -> Doubles:
        """[slots, 2], for slots that follow one another."""
        first, last = slots[[0, -1]] // BLOCK_SLOTS
        blocks = [self._block(block) for block in range(first, last + 1)]
        return np.concatenate(blocks)[slots - first * BLOCK_SLOTS]

    def _positions_m(self, block: int) -> Doubles:
        draws = np.random.default_rng(stream(self._seed, "position", block).getrandbits(128))
        slots = block * BLOCK_SLOTS + np.arange(BLOCK_SLOTS, dtype=np.int64)
        return self._drive.positions_m(slots) + draws.normal(0, self._error_m, (BLOCK_SLOTS, 2))
