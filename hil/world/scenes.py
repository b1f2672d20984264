"""The scene that a config describes."""

import hashlib
import math
from itertools import pairwise

import numpy as np

from ...sim.blockers import Procession, Traffic
from ...sim.exact import stream
from ...sim.mobility import Route
from ...sim.plan import FloorPlan, Wall
from ...sim.scene import Scene
from ...sim.street import GROUND_PERMITTIVITY, StreetTraffic, street_walls
from ..config import Config
from ..config.materials import permittivity_of
from ..config.scene import Walls
from .plugged import PluggedScene, plugged_files
from .routes import routes_of

BLOCKER_KINDS = {
    "person": ((0.3, 0.5, 1.75), 4.0),
    "car": ((4.5, 1.8, 1.5), 40.0),
    "bus": ((12.0, 2.5, 3.2), 30.0),
}
"""Length, width and height in metres, and the speed in km/h."""


def build_scene(config: Config, is_study: bool) -> tuple[Scene, list[Route], list[Route]]:
    """The scene, its routes and its score routes. Raises InputError with the key at fault."""
    if config.scene.kind == "deepmimo":
        from .traced import traced_scene

        return traced_scene(config, is_study)
    scene = PluggedScene(config) if config.scene.is_plugged_in else _floor_plan(config)
    routes, score_routes = routes_of(config, is_study)
    if isinstance(scene, PluggedScene):
        scene.try_along(routes[0])
    return scene, routes, score_routes


def reseeded_scene(scene: Scene, config: Config) -> Scene:
    """That of `config`, given the `scene` of another seed. A ray-traced one has no use for it."""
    if config.scene.kind == "deepmimo":
        return scene
    return PluggedScene(config) if config.scene.is_plugged_in else _floor_plan(config)


def scene_digest(config: Config) -> str:
    """Of what a DeepMIMO scenario or a user's scene holds, wherever its files are."""
    if config.scene.kind == "deepmimo":
        from .traced import traced_digest

        return traced_digest(config)
    digest = hashlib.sha256()
    for path in plugged_files(config) if config.scene.is_plugged_in else ():
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _floor_plan(config: Config) -> FloorPlan:
    scene, carrier_hz = config.scene, config.link.carrier_hz
    traffic: list[Traffic] = [_procession(config, n) for n in range(len(scene.blockers))]
    if scene.walls is None:
        walls, floor = street_walls(scene.width_m), complex(GROUND_PERMITTIVITY)
        traffic.insert(0, _street_traffic(config))
    else:
        walls = [wall for run in scene.walls for wall in _walls(run, carrier_hz)]
        floor = permittivity_of(scene.floor, carrier_hz)
    return FloorPlan(
        sites_m=np.array([node.position_m for node in config.nodes], np.float64),
        carrier_hz=carrier_hz,
        walls=walls,
        floor_permittivity=floor,
        traffic=traffic,
        mobile_height_m=scene.mobile_height_m,
        max_paths=scene.max_paths,
        ceiling_m=scene.ceiling_m,
        ceiling_permittivity=permittivity_of(scene.ceiling, carrier_hz) if scene.ceiling_m else 1,
        simple=scene.is_street,
    )


def _walls(run: Walls, carrier_hz: float) -> list[Wall]:
    permittivity = permittivity_of(run.material, carrier_hz)
    return [
        Wall(start_m, end_m, permittivity, run.thickness_m, run.height_m or math.inf)
        for start_m, end_m in pairwise(run.points_m)
    ]


def _street_traffic(config: Config) -> StreetTraffic:
    scene = config.scene
    return StreetTraffic(
        slot_s=config.slot_s,
        extent_m=scene.extent_m,
        lorries=scene.parked_blockers,
        buses=scene.moving_blockers,
        parking_lane_m=scene.parking_lane_m,
        bus_lane_m=scene.bus_lane_m,
        loss_db=scene.blocker_loss_db,
        layout_seed=scene.layout_seed,
        traffic_seed=config.run.seed,
        rearrange_slot=scene.rearrange_slot,
    )


def _procession(config: Config, number: int) -> Procession:
    given = config.scene.blockers[number]
    size_m, usual_kmh = BLOCKER_KINDS[given.kind]
    length_m, width_m, height_m = given.size_m or size_m
    return Procession(
        route=given.route_m,
        count=given.count,
        size_m=(length_m, width_m, min(height_m, config.scene.ceiling_m or math.inf)),
        loss_db=config.scene.blocker_loss_db if given.loss_db is None else given.loss_db,
        step_m=(usual_kmh if given.speed_kmh is None else given.speed_kmh) / 3.6 * config.slot_s,
        start_share=stream(config.run.seed, "blockers", number).random(),
        turns_back=given.kind == "person",
        facing_deg=given.facing_deg,
    )
