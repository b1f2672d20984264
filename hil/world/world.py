"""The simulated world that a config describes. Every process builds its own, and all agree."""

import copy
import hashlib
import math
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Self

from ...sim.antenna import ElementErrors
from ...sim.exact import stream
from ...sim.radio import Radio, Receiver
from ...sim.scene import RecentScene, Scene
from ..config import Config
from ..config.kept import by_content
from ..config.schema import THERMAL_NOISE_DBM_HZ
from ..config.wiring import chain_elements
from ..phy.array import build_antenna
from ..phy.pilot import build_pilot
from .routes import build_drive
from .scenes import build_scene, reseeded_scene, scene_digest


class World:
    """From `score_slot` on, the mobile drives the score routes."""

    def __init__(self, config: Config, score_slot: int | None = None) -> None:
        self.config, self._score_slot = config, score_slot
        self.scene, self.routes, self.score_routes = build_scene(config, score_slot is not None)
        self.drive = build_drive(config, self.routes, self.score_routes, score_slot)
        self._recent = RecentScene(self.scene)
        self.remarks: list[str] = getattr(self.scene, "remarks", [])
        """What a user should know of the scene before trusting its scores."""

    def with_seed(self, seed: int) -> Self:
        """The world of another `run.seed`, without reading or checking its files again."""
        world, run = copy.copy(self), self.config.run.model_copy(update={"seed": seed})
        world.config = config = self.config.model_copy(update={"run": run})
        world.scene = reseeded_scene(self.scene, config)
        world._recent = RecentScene(world.scene)
        world.drive = build_drive(config, self.routes, self.score_routes, self._score_slot)
        return world

    def frequency_offset_hz(self, node: int) -> float:
        config = self.config
        share = 2 * stream(config.run.seed, "oscillator", node).random() - 1
        return share * config.impairments.frequency_offset_ppm * 1e-6 * config.link.carrier_hz

    @cached_property
    def snr_scale(self) -> float:
        """The SNR of a subcarrier whose channel has a gain of one."""
        link = self.config.link
        noise_dbm = THERMAL_NOISE_DBM_HZ + 10 * math.log10(link.bandwidth_hz) + link.noise_figure_db
        return 10 ** ((link.transmit_power_dbm - noise_dbm) / 10)

    def radio(self, node: int, scene: Scene | None = None) -> Radio:
        """The node's radio, in this world's scene, or upright in another such as a bench."""
        config, faults, link = self.config, self.config.impairments, self.config.link
        errors = ElementErrors(
            faults.gain_error_db,
            faults.phase_error_deg,
            faults.dead_elements,
            seed=f"{faults.board_seed}/{node}",
            leakage_db=faults.leakage_db or None,
        )
        site = config.nodes[node]
        antenna = build_antenna(config, errors, site.facing_deg, 0 if scene else site.tilt_deg)
        noise_dbm = THERMAL_NOISE_DBM_HZ + _exact_db(config.sample_rate_hz) + link.noise_figure_db
        receiver = Receiver(
            sample_rate_hz=config.sample_rate_hz,
            noise_dbm=noise_dbm if faults.thermal_noise else None,
            full_scale_dbm=config.receiver.full_scale_dbm,
            full_scale=config.full_scale,
            clips=faults.clipping,
            chains=config.receiver.chains,
            frequency_offset_hz=self.frequency_offset_hz(node),
            random_phase=faults.carrier_phase,
            random_timing=faults.timing_offset,
            wiring=tuple(chain.from_iterable((chain_elements(config) or {}).values())),
            phase_noise_deg=faults.phase_noise_deg,
            spur_dbfs=faults.spur_dbfs or None,
            lost_samples=faults.lost_samples,
        )
        pilot = build_pilot(config)
        pilot_dbm = link.transmit_power_dbm + _exact_db(len(pilot.bins) / link.subcarriers)
        return Radio(
            scene or self._recent,
            self.drive,
            node,
            antenna,
            receiver,
            pilot.samples,
            pilot_dbm,
            int(pilot.bins[0]),
            config.run.seed,
        )


def world_digest(config: Config) -> str:
    """Names what the processes of a simulated run must agree on. Paths may differ by host."""
    shared = by_content(config).model_dump_json(
        include={"link", "timing", "array", "receiver", "impairments", "scene", "nodes"},
        exclude={"scene": {"path"}, "nodes": {"__all__": {"board"}}},
    )
    named = f"{config.run.seed}/{shared}/{scene_digest(config)}"
    return hashlib.sha256(named.encode()).hexdigest()[:16]


def _exact_db(ratio: float) -> float:
    # Decimal arithmetic is in software, so its logarithm does not depend on the CPU.
    return float(10 * Decimal(ratio).log10())
