"""Opens the front end that a config asks for."""

from hil.config import Config
from hil.devices.protocol import FrontEnd
from hil.devices.simulated import SimulatedFrontEnd
from hil.devices.world import World
from hil.phy.codebook import Codebook


def open_front_end(
    config: Config, node: int, codebook: Codebook, world: World | None = None
) -> FrontEnd:
    """The front end of `config.nodes[node]`. Simulated nodes in one process may share a `world`."""
    return SimulatedFrontEnd(world or World(config), node, node_codebook(config, node, codebook))


def node_codebook(config: Config, node: int, codebook: Codebook) -> Codebook:
    """The codes that a node really programs for `codebook`, after its calibration."""
    return codebook
