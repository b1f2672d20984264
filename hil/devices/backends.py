"""Opens the front end that a config asks for."""

from contextlib import closing

from ..config import Config
from ..config.makers import NODE_MAKERS
from ..config.plugins import load_plugin
from ..errors import InputError
from ..phy.codebook import Codebook
from ..world.world import World
from .calibration import Calibration, load_calibration, require_own
from .emulated import Control, EmulatedFrontEnd
from .kits import Driver, node_kit
from .protocol import DeviceInfo, FrontEnd
from .simulated import SimulatedFrontEnd

ENTRY_POINTS = "beamloop.front_ends"


def open_front_end(
    config: Config, node: int, codebook: Codebook, world: World | None = None
) -> FrontEnd:
    """The front end of `config.nodes[node]`. Simulated nodes in one process may share a `world`."""
    calibration, codebook = node_calibration(config, node), codebook.of_node(node)
    own = calibration.applied_to(codebook) if calibration else codebook
    front_end = open_driver(config, node, own, world)
    if config.backend.is_emulated:
        front_end = EmulatedFrontEnd(config, node, front_end)
    info = front_end.info
    try:
        require_beams(config, info)
        if calibration and config.backend.has_radios:
            require_own(config, node, calibration, info.serial, info.carrier_hz)
    except InputError:
        front_end.close()
        raise
    if calibration:
        front_end.info = info.model_copy(
            update={"calibration": calibration.model_dump(mode="json")}
        )
    return front_end


def open_driver(
    config: Config, node: int, codebook: Codebook, world: World | None = None
) -> FrontEnd:
    """The node's radio alone, which programs `codebook` just as it is."""
    codebook = codebook.of_node(node)
    if not config.backend.has_radios:
        return SimulatedFrontEnd(world or World(config), node, codebook)
    if config.backend.is_emulated:
        # A config that names no running emulator may hold the addresses of real boards.
        with closing(Control(config)) as control:
            control.order(config.nodes[node].name)
    return find_driver(config)(config, node, codebook)


def find_driver(config: Config) -> Driver:
    if kit := node_kit(config):
        return kit.front_end
    driver: Driver = load_plugin(
        config, "hardware.driver", config.hardware.driver, ENTRY_POINTS, NODE_MAKERS
    )
    return driver


def require_beams(config: Config, info: DeviceInfo) -> None:
    """Raises InputError if the beams are the host's weights, and the radio takes none."""
    if not info.sets_elements and not config.codebook.in_radio:
        raise config.error(
            "codebook.kind",
            f"{info.driver} makes only the beams of its own table; "
            'use "indices" with codebook.beams, or "patterns"',
        )


def node_calibration(config: Config, node: int) -> Calibration | None:
    """Raises InputError if the node needs one and has none, or has one that is not its own."""
    if config.codebook.in_radio:
        return None
    if config.backend.needs_calibration:
        driver = find_driver(config)
        if not all(getattr(driver, need, True) for need in ("needs_calibration", "sets_elements")):
            return None
    return load_calibration(config, node)


def node_codebook(config: Config, node: int, codebook: Codebook) -> Codebook:
    """The codes that a node really programs for `codebook`, after its calibration."""
    calibration, codebook = node_calibration(config, node), codebook.of_node(node)
    return calibration.applied_to(codebook) if calibration else codebook
