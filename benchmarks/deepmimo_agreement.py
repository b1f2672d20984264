"""Our channels beside those of the `deepmimo` package, which serves as a reference only.

python -m benchmarks.deepmimo_agreement CONFIG...

The error is that of a whole channel matrix [elements, subcarriers], relative to its norm.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

from beamloop.hil.config import load_config
from beamloop.hil.world.world import World
from beamloop.sim.antenna import FULL_GAIN_CODE
from beamloop.sim.beam_matrix import BeamMatrix
from beamloop.sim.truth import Truth

TOLERANCE = 1e-4
SLOTS = 1000
IDEAL_ARRAY = {
    "array.element": "isotropic",
    "impairments.gain_error_db": 0,
    "impairments.phase_error_deg": 0,
    "impairments.dead_elements": [],
}


def our_channels(world, node, slots):
    """[slots, elements, subcarriers], through beams of one element each."""
    config, radio = world.config, world.radio(node)
    alone = np.eye(config.elements, dtype=np.uint8) * FULL_GAIN_CODE
    beams = BeamMatrix(radio.antenna, np.zeros_like(alone), alone)
    channels = Truth(radio, beams, np.arange(config.pilot.subcarriers), 1.0).during(slots)
    return np.stack([channels.through(np.full(len(slots), e)) for e in range(len(alone))], axis=1)


def their_channels(config, node, positions_m):
    """The same from the package, at the receivers that a plain search finds nearest."""
    import deepmimo

    tx_set, tx_index = config.nodes[node].transmitter
    sets = {"tx_sets": {tx_set: [tx_index]}, "rx_sets": [config.scene.receiver_set]}
    # The package offers a download unless it finds the name in this folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("deepmimo_scenarios").mkdir()
        Path("deepmimo_scenarios/scene").symlink_to(config.scene.path)
        if not Path(deepmimo.get_scenario_folder("scene")).is_dir():
            raise SystemExit("the package keeps its scenarios in another folder")
        dataset = deepmimo.load("scene", max_paths=config.scene.max_paths, **sets)
    receivers_m = dataset.rx_pos[:, :2].astype(np.float64)
    nearest = [np.square(receivers_m - place).sum(axis=1).argmin() for place in positions_m]
    parameters = deepmimo.ChannelParameters()
    parameters.bs_antenna.shape = np.array(config.array.shape)
    parameters.bs_antenna.spacing = config.spacing_wavelengths
    parameters.bs_antenna.rotation = np.array([0, 0, config.nodes[node].facing_deg])
    parameters.ofdm.bandwidth = config.link.bandwidth_hz
    parameters.ofdm.subcarriers = config.link.subcarriers
    parameters.ofdm.selected_subcarriers = np.arange(config.pilot.subcarriers)
    parameters.num_paths = config.scene.max_paths
    channels = dataset.trim(idxs=np.array(nearest)).compute_channels(parameters)
    # The package spreads the power over the subcarriers here; we do that in the link budget.
    return channels[:, 0] * np.sqrt(config.link.subcarriers)


def errors(source):
    """[nodes, slots] along the config's routes."""
    world, slots = World(load_config(source, IDEAL_ARRAY)), np.arange(SLOTS)
    found = []
    for node in range(len(world.config.nodes)):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            theirs = their_channels(world.config, node, world.drive.positions_m(slots))
        difference = np.linalg.norm(our_channels(world, node, slots) - theirs, axis=(1, 2))
        found.append(difference / np.maximum(np.linalg.norm(theirs, axis=(1, 2)), 1e-30))
    return np.array(found)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("configs", nargs="+", type=Path, help="with scene.receiver_set given")
    found = {source.stem: errors(source) for source in parser.parse_args(arguments).configs}
    print("| Scene | Channels | Median error | Largest error |\n|---|---|---|---|")
    for name, error in found.items():
        print(f"| {name} | {error.size:,} | {np.median(error):.1e} | {error.max():.1e} |")
    return int(not all(error.max() < TOLERANCE for error in found.values()))


if __name__ == "__main__":
    sys.exit(main())
