"""`gp-tracker`: beam tracking by Bayesian optimisation, after Maggi et al. (WO2024025599)."""

import math

import numpy as np
from pydantic import Field

from ..compiling import fast_kernel
from .network import Floats
from .protocol import NO_BEAM, Arrays, Beams, Measurement, Setup
from .tracker import SweepingSettings, SweepingTracker, around

MOST_PROBES = 12
READING_DB = 0.3
"""The deviation of a reading from the process."""
LEAST_SCALE = 0.05
"""Where a sweep shows less than the span, all settings in dB shrink with it, down to this."""
RATE_PER_DB = math.log(10) / 10
"""In nats, for a link that carries the whole rate at a high SNR."""


class GpTrackerSettings(SweepingSettings):
    span_db: float = Field(default=20.0, gt=0)
    """Readings count from this far under the node's last best beam."""
    deviation_db: float = Field(default=5.0, gt=0)
    """How far a beam lies from its mean, where sweeps show the whole span."""
    memory: float = Field(default=0.6, ge=0, lt=1)
    """The correlation of a beam's level from one slot to the next."""
    likeness: float = Field(default=0.1, ge=0, le=10)
    """How much of a beam's level its neighbours share."""
    neighbour_db: float = Field(default=3.0, ge=0)
    """How far under the best beam the process's mean lies at its neighbours."""
    thrift: float = Field(default=0.4, gt=0)
    """A probe is taken if its expected improvement is this many times its cost."""


class GpTracker(SweepingTracker):
    """A Gaussian process models each node's levels in dB over beams and time.

    Its kernel is exponential in time, so a Kalman filter gives the exact posterior. Its mean is
    that of past sweeps, with a lobe on the last best beam. The probes are those of most expected
    improvement, less their cost.
    """

    settings_type = GpTrackerSettings
    most_beams = 1024

    def __init__(self, setup: Setup, settings: GpTrackerSettings) -> None:
        super().__init__(setup, settings)
        self._kernels = np.array(
            [_kernel(setup.of_node(node), settings.likeness) for node in range(setup.nodes)]
        )
        self._covariance = self._kernels.copy()
        self._prior, self._mean = np.zeros((2, setup.nodes, setup.beams), np.float32)
        self._beside = setup.for_each_node(lambda own: around(own, 4))
        self._near = -settings.neighbour_db / settings.deviation_db
        self._scales = np.ones(setup.nodes, np.float32)
        self._sweeps = np.zeros(1)

    def next_probes(self, measurement: Measurement, total: float) -> Beams:
        settings, nodes = self.settings, np.arange(self.setup.nodes)
        best_snr = np.maximum(self.last_snr[nodes, self.best], np.float32(1e-30))
        # In deviations, from 0 for the best beam down to the end of the span.
        levels_db = 10 * np.log10(np.maximum(self.last_snr / best_snr[:, None], 1e-30))
        if (swept := self.probed.all(axis=1)).any():
            contrasts_db = -np.median(levels_db[swept], axis=1)
            self._scales[swept] = np.clip(contrasts_db / settings.span_db, LEAST_SCALE, 1)
        levels = np.maximum(levels_db / self._scales[:, None], -settings.span_db)
        levels /= settings.deviation_db
        if swept.any():
            self._sweeps += 1
            self._prior[swept] += (levels - self._prior)[swept] / self._sweeps.item()
        noise = (READING_DB / settings.deviation_db) ** 2
        _filter(self._mean, self._covariance, levels, self.probed, noise)
        prior = self._prior.copy()
        beside = self._beside[nodes, self.best]
        prior[nodes[:, None], np.where(beside == NO_BEAM, self.best[:, None], beside)] = self._near
        prior[nodes, self.best] = 0
        _predict(self._mean, self._covariance, prior, self._kernels, settings.memory)
        worth = best_snr * self._scales * (RATE_PER_DB * settings.deviation_db / (1 + total))
        price = settings.thrift * self.setup.probe_cost * math.log1p(total)
        width = min(self.setup.beams, self.affordable(MOST_PROBES))
        return _choose(self._mean, self._covariance, self.best, worth, price, width)

    def carried(self) -> Arrays:
        return {
            "covariance": self._covariance,
            "prior": self._prior,
            "mean": self._mean,
            "scales": self._scales,
            "sweeps": self._sweeps,
        }


def _kernel(setup: Setup, likeness: float) -> Floats:
    """[beams, beams]: the correlation of white noise that has spread to each beam's neighbours."""
    # The last column takes `NO_BEAM`.
    spread: Floats = np.zeros((setup.beams, setup.beams + 1), np.float32)
    np.put_along_axis(spread, setup.neighbours[: setup.beams, :4], likeness, axis=1)
    spread = spread[:, :-1].copy()
    np.fill_diagonal(spread, 1)
    spread /= np.linalg.norm(spread, axis=1, keepdims=True)
    return np.asarray(spread @ spread.T, np.float32)


@fast_kernel
def _filter(mean: Floats, covariance: Floats, levels: Floats, probed: Beams, noise: float) -> None:
    for node in range(len(mean)):
        for beam in np.flatnonzero(probed[node]):
            column = covariance[node, beam].copy()
            gains = column / np.float32(column[beam] + noise)
            mean[node] += gains * (levels[node, beam] - mean[node, beam])
            for row in np.flatnonzero(np.abs(gains) > 1e-4):
                for other in range(len(column)):
                    covariance[node, row, other] -= gains[row] * column[other]


@fast_kernel
def _predict(mean: Floats, covariance: Floats, prior: Floats, kernels: Floats, rho: float) -> None:
    mean[:] = prior + np.float32(rho) * (mean - prior)
    flat, stationary, kept = covariance.reshape(-1), kernels.reshape(-1), np.float32(rho * rho)
    for place in range(len(flat)):
        gap = flat[place] - stationary[place]
        # Rounded to zero before it becomes a denormal, which is very slow.
        flat[place] = stationary[place] + (kept * gap if abs(gap) > 1e-9 else np.float32(0))


@fast_kernel
def _choose(
    mean: Floats, covariance: Floats, best: Beams, worth: Floats, price: float, width: int
) -> Beams:
    """The last best beams, then others by their expected improvement over those, while it pays."""
    probes, gains = np.full((len(mean), width), NO_BEAM, np.int16), np.zeros(width)
    for node, held in enumerate(best):
        improvement = np.empty(mean.shape[1])
        for beam in range(len(improvement)):
            own = covariance[node]
            deviation = math.sqrt(
                max(own[beam, beam] + own[held, held] - 2 * own[held, beam], 1e-9)
            )
            z = (mean[node, beam] - mean[node, held]) / deviation
            density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
            improvement[beam] = deviation * (density + z * math.erfc(-z / math.sqrt(2)) / 2)
        improvement[held], probes[node, 0] = -1, held
        for place in range(1, width):
            probes[node, place] = beam = int(improvement.argmax())
            gains[place] += worth[node] * improvement[beam]
            improvement[beam] = -1
    return probes[:, : 1 + (gains[1:] >= price).sum()].copy()
