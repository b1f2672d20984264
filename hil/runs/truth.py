"""The simulator's noise-free channels, which scores are taken against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents.baselines import best_constant_beams
from ...agents.protocol import Beams
from ...sim.truth import Channels, Truth
from ..devices.backends import node_codebook
from ..phy.codebook import Codebook
from ..phy.pilot import build_pilot
from ..world.world import World

SURVEY_SLOTS = 2000
BLOCK_VALUES = 1 << 18
"""Slots are taken in blocks of about this many SNRs, which bounds the memory."""


class TrueChannels:
    """Every node's noise-free channel through every beam that can be served."""

    def __init__(self, world: World, codebook: Codebook) -> None:
        config, last = world.config, None
        subcarriers = build_pilot(config).subcarriers
        self.drive = world.drive
        self._nodes = []
        for node in range(len(config.nodes)):
            radio, own = world.radio(node), node_codebook(config, node, codebook.of_node(node))
            if own is not last:
                last, beams = own, own.served_matrix(radio.antenna, config.array.shape[1])
            self._nodes.append(Truth(radio, beams, subcarriers, world.snr_scale))
        width = max(codebook.served_beams, config.elements, len(subcarriers))
        self.block_slots = max(BLOCK_VALUES // (len(config.nodes) * width), 8)

    def during(self, slots: NDArray[Any]) -> list[Channels]:
        return [node.during(slots.astype(np.int64)) for node in self._nodes]

    def snr(self, slots: NDArray[Any]) -> NDArray[np.float32]:
        """[slots, nodes, beams]"""
        starts = range(0, len(slots), self.block_slots)
        return np.concatenate([snr_of(self.during(slots[s:][: self.block_slots])) for s in starts])

    def best_constant_beams(self, slots: range) -> Beams:
        """With hindsight, from an even sample of `slots`."""
        return best_constant_beams(self.snr(self.survey_slots(slots)))

    def survey_slots(self, slots: range) -> NDArray[np.int64]:
        count = min(len(slots), SURVEY_SLOTS, 64 * self.block_slots)
        return np.linspace(slots[0], slots[-1], count).round().astype(np.int64)


def snr_of(channels: list[Channels]) -> NDArray[np.float32]:
    """[slots, nodes, beams]"""
    return np.stack([node.snr() for node in channels], axis=1)
