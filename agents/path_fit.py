"""`path-fit`: fits a few paths to past powers, after PR-Greedy (Qin et al., arXiv 2510.18299)."""

import numpy as np
from pydantic import Field

from ..compiling import fast_kernel
from .network import Floats
from .protocol import NO_BEAM, Arrays, Beams, Measurement, Setup
from .tracker import SweepingSettings, SweepingTracker, scan_order

STEPS = (0.2, 0.4)
"""A path may lie on a beam, or these shares of the way to one of its neighbours."""
LEAST_WEIGHT = 0.01
"""Older readings do not place a path, though they may still point to one."""
FRESH_PENALTY = 0.8
"""Of the beams that a path may have moved to, one just probed counts this much less."""
SCAN_SHARE = 0.003
"""Of a slot, at most."""
BLOCK_BEAMS = 64


class PathFitSettings(SweepingSettings):
    paths: int = Field(default=3, ge=1, le=16)
    """The paths that are fitted at each node."""
    path_db: float = Field(default=16.0, ge=0)
    """A further path is probed while it is within this of the nodes' summed SNR."""
    beams: int = Field(default=5, ge=1, le=64)
    """How many of the strongest path's best beams are probed."""
    memory: float = Field(default=0.5, ge=0, le=1)
    """The share of a reading's weight that it keeps from one slot to the next."""
    drift: float = Field(default=2.0, ge=0)
    """The weight, beside the fit, of the beams that the path may have moved to."""
    scan: int = Field(default=2, ge=0, le=64)
    """Beams scanned in turn while there is a further path, to find new ones."""


class PathFit(SweepingTracker):
    """Probes the beams that the fitted paths favour, and serves the strongest.

    Each path's direction and gain are fitted by weighted least squares to the amplitudes that the
    paths before it leave unexplained. Powers of paths add, as over a wide band.
    """

    settings_type = PathFitSettings
    needs_patterns = True
    most_beams = 1024

    def __init__(self, setup: Setup, settings: PathFitSettings) -> None:
        super().__init__(setup, settings)
        # Nodes with the same beams share one table, which grows with the square of the beams.
        books = range(setup.nodes if setup.node_neighbours else 1)
        self._amplitudes = np.array([_amplitudes(setup, node) for node in books])
        nearby = np.array([[np.square(near).mean(axis=0) for near in a] for a in self._amplitudes])
        nearby /= np.maximum(nearby.max(axis=2, keepdims=True), 1e-30)
        self._nearby = np.broadcast_to(nearby, (setup.nodes, *nearby.shape[1:]))
        self._weights = np.zeros((setup.nodes, setup.beams), np.float32)
        self._scanned = np.zeros(1, np.int64)
        self._order = scan_order(setup.beams)
        self._scan = min(settings.scan, int(SCAN_SHARE / max(setup.probe_cost, 1e-9)))

    def next_probes(self, measurement: Measurement, total: float) -> Beams:
        settings = self.settings
        self._weights *= settings.memory * (self._weights > LEAST_WEIGHT)
        self._weights[self.probed] = 1
        gains, snr = _fit(self.last_snr, self._weights, self._amplitudes, settings.paths)
        further = int((snr[:, 1:] > total * 10 ** (-settings.path_db / 10)).sum(axis=1).max())
        scan = self._order.take(np.arange(self._scan * bool(further)) + self._scanned, mode="wrap")
        self._scanned += len(scan)
        shares = np.square(gains[:, 0] / np.maximum(gains[:, 0].max(axis=1, keepdims=True), 1e-30))
        nearby = self._nearby[np.arange(len(gains)), shares.argmax(axis=1)]
        shares += settings.drift * nearby * (1 - FRESH_PENALTY * self._weights)
        strongest = np.argsort(-shares, kind="stable")[:, : settings.beams]
        others = gains[:, 1 : 1 + further].argmax(axis=2)
        wanted = np.column_stack([strongest, others, self.setup.on_every_node(scan)])
        rows = [list(dict.fromkeys(row)) for row in wanted.tolist()]
        width = self.affordable(max(map(len, rows)))
        return np.array([(row + [NO_BEAM] * width)[:width] for row in rows], np.int16)

    def carried(self) -> Arrays:
        return {"weights": self._weights, "scanned": self._scanned}


def _amplitudes(setup: Setup, node: int) -> Floats:
    """[beams, directions near it, beams]: each beam's gain towards where a path may lie."""
    assert setup.directions_deg is not None
    own_deg = np.nan_to_num(setup.directions_deg[node, : setup.beams])[:, None]
    neighbours = setup.of_node(node).neighbours[: setup.beams]
    apart_deg = (own_deg[neighbours, 0] - own_deg) * (neighbours != NO_BEAM)[..., None]
    near_deg = np.concatenate([own_deg, *(own_deg + step * apart_deg for step in STEPS)], axis=1)
    amplitudes = np.empty((*near_deg.shape[:2], setup.beams), np.float32)
    for first in range(0, setup.beams, BLOCK_BEAMS):
        block = slice(first, first + BLOCK_BEAMS)
        gains = setup.patterns[node](near_deg[block].reshape(-1, 2))[: setup.beams]
        amplitudes[block] = np.abs(gains).T.reshape(amplitudes[block].shape)
    return amplitudes


@fast_kernel
def _fit(snr: Floats, weights: Floats, amplitudes: Floats, paths: int) -> tuple[Floats, Floats]:
    """Each path's gains [nodes, paths, beams], and the reading [nodes, paths] that it came from."""
    gains = np.zeros((len(snr), paths, snr.shape[1]), np.float32)
    peaks = np.zeros((len(snr), paths), np.float32)
    for node in range(len(snr)):
        left, fresh = snr[node].copy(), weights[node] == 1
        for path in range(paths):
            home = (left * fresh).argmax() if path == 0 else left.argmax()
            peaks[node, path], weight = left[home], weights[node].copy()
            weight[home] = 1
            read, most = np.flatnonzero(weight), -1.0
            for pattern in amplitudes[node % len(amplitudes), home]:
                overlap, energy = 0.0, 1e-30
                for beam in read:
                    overlap += weight[beam] * pattern[beam] * np.sqrt(left[beam])
                    energy += weight[beam] * pattern[beam] ** 2
                if overlap**2 / energy > most:
                    most, gains[node, path] = overlap**2 / energy, pattern * (overlap / energy)
            left = np.maximum(left - gains[node, path] ** 2, np.float32(0))
            left[home] = 0
    return gains, peaks
