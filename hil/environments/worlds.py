"""A simulated world for each copy, and the captures of them all in one call a node."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import Beams
from ...sim.exact import amplitude_of_db
from ...sim.kernel import COLUMNS, CYCLES, FIRST_CAPTURE, GAIN, KEY, SLOT
from ...sim.radio import noise_key
from ..devices.backends import node_codebook
from ..phy.estimates import Words
from ..world.position import SimulatedPosition
from ..world.world import World
from .task import Task

BLOCK_RAYS = 1280
"""Each node of each copy traces so many ahead. More would be quicker, and take more memory."""
LEAST_BLOCK_SLOTS = 16

Mask = NDArray[np.bool_]


class Worlds:
    """The copies share the arrays and their beams, and differ in what the seed sets."""

    def __init__(self, task: Task, copies: int) -> None:
        config, nodes = task.config, len(task.config.nodes)
        self._task, self._first = task, World(config, task.score_slot)
        self._worlds = [self._first] * copies
        self._radios = [self._first.radio(node) for node in range(nodes)]
        self._weights = [
            radio.load(node_codebook(config, node, task.codebook).weights_on(radio.antenna))
            for node, radio in enumerate(self._radios)
        ]
        self._arrays = [
            [radio.for_beams(weights, beams) for beams in (slice(None), task.probe_choices)]
            for radio, weights in zip(self._radios, self._weights, strict=True)
        ]
        self._lowest_db, highest_db = config.receiver.gain_range_db
        self._gains = amplitude_of_db(np.arange(self._lowest_db, highest_db + 1))

        self.slots = np.zeros(copies, np.int64)
        self._copies, self._settings = np.arange(copies), np.zeros((nodes, copies, COLUMNS))
        self._block_slots = block = max(BLOCK_RAYS // config.scene.max_paths, LEAST_BLOCK_SLOTS)
        paths = self._radios[0].rays(self.slots[:1]).shape[1]
        self._rays = np.zeros((nodes, copies, block, paths, 5))
        self._new_pass = np.zeros((copies, block), np.bool_)
        self._positions_m = np.zeros((copies, block, 2))

    def restart(self, seeds: Mapping[int, int]) -> None:
        """Give each of these copies the world of its seed, in slot 0."""
        for copy, seed in seeds.items():
            self._worlds[copy] = world = self._first.with_seed(seed)
            for node, settings in enumerate(self._settings[:, copy]):
                settings[KEY] = noise_key(seed, node)
                settings[CYCLES] = world.frequency_offset_hz(node) / world.config.sample_rate_hz
            self.slots[copy] = 0
            self._trace(copy)
        self._look()

    def advance(self, active: Mask) -> None:
        """Move these copies to their next slots."""
        self.slots += active
        for copy in np.flatnonzero(active & (self.slots % self._block_slots == 0)).tolist():
            self._trace(copy)
        self._look()

    def capture(
        self, beams: Beams, first_captures: Any, gains_db: Words, are_probes: bool
    ) -> tuple[Words, NDArray[np.uint16]]:
        """The samples and peaks [links, width, ...] through `beams`, which `NO_BEAM` pads.

        The links are each copy's nodes in turn. `first_captures` and `gains_db` are [links].
        """
        nodes, copies, _ = self._settings.shape
        width, length = beams.shape[1], self._task.config.capture_samples
        by_link = np.empty((2, len(beams)))
        by_link[0], by_link[1] = self._gains[gains_db - self._lowest_db], first_captures
        gains, firsts = by_link.reshape(2, copies, nodes).mT
        self._settings[..., GAIN], self._settings[..., FIRST_CAPTURE] = gains, firsts
        samples = np.empty((nodes, copies * width, length, 2), np.int16)
        peaks = np.empty((nodes, copies * width), np.uint16)
        by_node = beams.reshape(copies, nodes, width).swapaxes(0, 1).reshape(nodes, -1)
        filled = np.maximum(by_node, 0)
        for node, radio in enumerate(self._radios):
            radio.capture_copies(
                self.rays[node],
                self._settings[node],
                *self._arrays[node][are_probes],
                filled[node],
                samples[node],
                peaks[node],
            )
        peaks[by_node < 0] = 0
        return (
            samples.reshape(nodes, copies, -1).swapaxes(0, 1).reshape(-1, width, length, 2),
            peaks.reshape(nodes, copies, -1).swapaxes(0, 1).reshape(-1, width),
        )

    def _look(self) -> None:
        """Take each copy's slot out of its block."""
        rows = self._copies * self._block_slots + self.slots % self._block_slots
        nodes, _, _, paths, columns = self._rays.shape
        self.rays = self._rays.reshape(nodes, -1, paths, columns).take(rows, axis=1)
        """[nodes, copies, paths, 5], as `Antenna.rays` gives them."""
        self.new_pass = self._new_pass.take(rows)
        self.positions_m = self._positions_m.reshape(-1, 2).take(rows, axis=0)
        """[copies, 2], as the sensor gives them, if the task has one."""
        self._settings[..., SLOT] = self.slots

    def _trace(self, copy: int) -> None:
        """Work out the block of slots that this copy has come to."""
        world, config = self._worlds[copy], self._worlds[copy].config
        slots = self.slots[copy] + np.arange(self._block_slots)
        places_m = world.drive.places_m(slots)
        for node, radio in enumerate(self._radios):
            paths = world.scene.paths(node, slots, places_m)
            self._rays[node, copy] = radio.antenna.rays(
                paths, config.subcarrier_spacing_hz, self._weights[node].patterns
            )
        self._new_pass[copy] = False
        for slot in world.drive.pass_starts(range(slots[0], slots[-1] + 1)):
            self._new_pass[copy, slot - slots[0]] = True
        if self._task.has_position and config.side.position_error_m is not None:
            sensor = SimulatedPosition(world.drive, config.side.position_error_m, config.run.seed)
            self._positions_m[copy] = sensor.during(slots)
