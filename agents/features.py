"""What a network is shown of a probe round. No feature depends on a node's unknown phase."""

import numpy as np
from numpy.typing import NDArray

from ..compiling import fast_kernel
from .network import Floats
from .protocol import Arrays, Measurement, Setup

DELAY_TAPS = 32
LEVEL_SCALE = np.float32(1 / 4)
"""Maps ln(1 + SNR) to about 0 to 3."""


class Fingerprint:
    """A fixed set of probes, and the features of their result.

    With shared timing: the omni pilot's delay profile, which places the mobile by its ranges.
    Without it, delay is unknown too, and one omni pilot tells little. The widest beams' levels
    then give a bearing. With `Setup.probe_set`, it is those beams' levels.
    """

    name = "fingerprint-1"

    def __init__(self, setup: Setup) -> None:
        self._taps = 0
        if setup.probe_set:
            beams = np.array(setup.probe_set)
        elif setup.shared_timing and setup.omni_beam is not None and setup.subcarriers:
            beams = np.array([setup.omni_beam])
            self._taps = min(DELAY_TAPS, setup.subcarriers)
        elif setup.wide_levels:
            beams = setup.wide_levels[0]
        else:
            count = min(setup.beams, 4 if setup.probe_budget is None else setup.probe_budget - 1)
            count = max(int(count), 1)
            beams = (2 * np.arange(count) + 1) * setup.beams // (2 * count)
        self.probes = setup.on_every_node(beams)
        self.label: Arrays = {"probe_set": beams} if setup.probe_set else {}
        """For a policy to hold."""
        self.size = self.probes.size * (2 + self._taps)
        steps = np.outer(np.arange(setup.subcarriers), np.arange(self._taps))
        angles = 2 * np.pi * (steps / max(setup.subcarriers, 1))
        self._to_delay = np.array([np.cos(angles), np.sin(angles)], np.float32)

    def check(self, policy: Arrays) -> None:
        """Raise ValueError if `policy` was fitted to another probe set."""
        fitted = policy.get("probe_set", np.empty(0))
        if not np.array_equal(fitted, self.label.get("probe_set", [])):
            raise ValueError(f"it needs run.probe_set = {fitted.tolist()}")

    def __call__(self, measurement: Measurement) -> Floats:
        """[1, size], from a round that begins with `probes`; zero for a silent node."""
        return self.of(measurement.snr, measurement.channel)

    def of(self, snr: Floats, channel: NDArray[np.complex64]) -> Floats:
        """The same from a `Measurement`'s two arrays, or from those of many end to end."""
        return _features(snr, channel, self.probes.shape[1], self._to_delay)


@fast_kernel
def _features(snr: Floats, channel: NDArray[np.complex64], probes: int, to_delay: Floats) -> Floats:
    nodes, (_, subcarriers, taps) = len(snr), to_delay.shape
    features = np.zeros((nodes, probes, 2 + taps), np.float32)
    profile = np.empty((2, taps), np.float32)
    for node in range(nodes):
        total = snr[node, :probes].sum()
        for probe in range(probes if total > 0 else 0):
            own = features[node, probe]
            own[0] = np.log(1 + snr[node, probe]) * LEVEL_SCALE
            own[1] = np.sqrt(snr[node, probe] / total)
            profile[:] = 0
            for k in range(subcarriers if taps else 0):
                re, im = channel[node, probe, k].real, channel[node, probe, k].imag
                for tap in range(taps):
                    profile[0, tap] += re * to_delay[0, k, tap] - im * to_delay[1, k, tap]
                    profile[1, tap] += re * to_delay[1, k, tap] + im * to_delay[0, k, tap]
            scale = np.float32(4) / (
                subcarriers * subcarriers * (snr[node, probe] + np.float32(0.25))
            )
            for tap in range(taps):
                own[2 + tap] = np.sqrt((profile[0, tap] ** 2 + profile[1, tap] ** 2) * scale)
    return features.reshape(1, -1)
