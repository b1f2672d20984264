"""When to add a free sweep to an unscored slot."""

from typing import Any

import numpy as np

from ..protocol import Setup

SPARE_SWEEPS = 8
"""So many are left for those that the agent may yet choose itself."""


class Survey:
    """Spreads what ordinary probes leave of the allowance over the slots that a map will hold."""

    def __init__(self, setup: Setup, sweeps: int, rows: int) -> None:
        self._slots, self._beams, self._rows = setup.learn_slots, setup.beams, rows
        self._allowance = sweeps * setup.beams
        self.counts = np.zeros(3)
        """Probes so far: ordinary ones, those of surveys, and those saved up for the next."""

    def is_due(self, status: Any) -> bool:
        """Called once for each unscored slot."""
        (ordinary, spent, saved), probes = self.counts.tolist(), float(status["probes"])
        ordinary, left, cost = ordinary + probes, self._slots - status["step"], self._beams - probes
        reserve = left * ordinary / (status["step"] + 1)
        reserve += min(SPARE_SWEEPS * self._beams, self._allowance / 4)
        spare = self._allowance - ordinary - spent - reserve if left <= self._rows else 0
        saved = min(saved + max(spare, 0) / max(left, 1), 2 * self._beams)
        # A pass's first slot is the hardest and the rarest, so it is swept out of turn.
        due = bool(0 < cost <= spare and (saved >= cost or status["since_pass"] == 0))
        self.counts[:] = ordinary, spent + due * cost, saved - due * cost
        return due
