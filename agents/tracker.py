"""The classical beam tracker: follow the best neighbour, and sweep when that may have failed."""

from typing import Literal

import numpy as np
from pydantic import Field

from agents.protocol import NO_BEAM, Agent, Arrays, Beams, Decision, Measurement, Settings, Setup


class TrackerSettings(Settings):
    neighbours: Literal[2, 4, 8] = 4
    """Probed beside the last beam: left and right; also below and above; also the diagonals."""
    drop_db: float = Field(default=6.0, gt=0)
    """Sweep when the nodes' summed SNR falls this far below its recent peak."""
    peak_decay_db: float = Field(default=0.2, ge=0)
    """How much of that peak is forgotten each slot, so that driving away is not a drop."""
    sweep_share: float = Field(default=0.002, gt=0, le=1)
    """The share of all time that periodic sweeps take, where probes take time."""


class Tracker(Agent):
    """Serves the best of each node's last beam and its neighbours.

    It sweeps on a new pass, on a drop, when a silent node returns, and periodically. All nodes
    sweep together, since only the busiest node's probes are charged.
    """

    settings_type = TrackerSettings

    def __init__(self, setup: Setup, settings: TrackerSettings) -> None:
        super().__init__(setup, settings)
        self._nodes = np.arange(setup.nodes)
        self._around = _around(setup, settings.neighbours)
        self._period = _sweep_period(setup, settings, self._around.shape[1])
        self._drop = 10 ** (-settings.drop_db / 10)
        self._decay = 10 ** (-settings.peak_decay_db / 10)
        self._best = np.zeros(setup.nodes, np.int16)
        self._heard = np.zeros(setup.nodes, np.bool_)
        self._peak = 0.0
        self._slots_since_sweep = 0
        self._spare_probes = 0.0
        self._snr = np.zeros((setup.nodes, setup.beams + 1), np.float32)

    def start(self) -> Beams:
        return self._around[self._best]

    def decide(self, measurement: Measurement) -> Decision:
        first = measurement.round == 0
        if first:
            self._snr[:] = -1
            self._slots_since_sweep += 1
            self._spare_probes += self.setup.probe_budget or 0
        self._spare_probes -= measurement.beams.shape[1]
        # The last column takes the padding, `NO_BEAM`.
        self._snr[self._nodes[:, None], measurement.beams] = measurement.snr
        snr = self._snr[:, :-1]
        strongest = snr.max(axis=1)
        heard = strongest >= 0
        total = float(strongest[heard].sum())
        if first and heard.any() and self._wants_sweep(measurement, total):
            rest = self._unprobed()
            self._slots_since_sweep, self._peak = 0, 0.0
            if rest.size:
                return Decision(rest)
        self._best = np.where(heard, snr.argmax(axis=1), self._best).astype(np.int16)
        self._heard = heard
        self._peak = max(self._peak * self._decay, total)
        return Decision(self._around[self._best], serve=self._best)

    def _wants_sweep(self, measurement: Measurement, total: float) -> bool:
        if measurement.new_pass:
            return True
        if self.setup.probe_budget is not None and self._spare_probes < 0:
            return not self._heard.any()
        return bool(
            total < self._peak * self._drop
            or self._slots_since_sweep >= self._period
            or (measurement.answered > self._heard).any()
        )

    def _unprobed(self) -> Beams:
        missing = self._snr[:, :-1] < 0
        counts = missing.sum(axis=1)
        width = counts[counts < self.setup.beams].max()
        order = np.argsort(~missing, axis=1, kind="stable")[:, :width]
        return np.where(np.arange(width) < counts[:, None], order, NO_BEAM).astype(np.int16)

    def state(self) -> Arrays:
        counters = [self._peak, self._slots_since_sweep, self._spare_probes]
        return {"best": self._best, "heard": self._heard, "counters": np.array(counters)}

    def restore(self, state: Arrays) -> None:
        self._best, self._heard = state["best"].copy(), state["heard"].copy()
        self._peak, slots, self._spare_probes = state["counters"].tolist()
        self._slots_since_sweep = int(slots)


def _around(setup: Setup, neighbours: int) -> Beams:
    """[beams, width]: each beam, then its distinct neighbours."""
    rows = [
        list(dict.fromkeys(b for b in (beam, *near[:neighbours]) if b != NO_BEAM))
        for beam, near in enumerate(setup.neighbours[: setup.beams].tolist())
    ]
    width = max(map(len, rows))
    return np.array([row + [NO_BEAM] * (width - len(row)) for row in rows], np.int16)


def _sweep_period(setup: Setup, settings: TrackerSettings, tracked: int) -> float:
    """Slots between sweeps: as few as the budget, or the share of time, allows."""
    extra = setup.beams - tracked
    if setup.probe_budget is not None:
        return extra / max(setup.probe_budget - tracked, 1e-9)
    return extra * setup.probe_cost / settings.sweep_share
