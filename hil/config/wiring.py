"""What follows from a config's radio settings."""

from .schema import Config


def chain_elements(config: Config) -> dict[int, list[int]] | None:
    """Each receiver channel's elements, from 0, in the order of their first.

    None unless `hardware.chips` wire every element once, in `receiver.chains` equal groups.
    """
    chains: dict[int, list[int]] = {}
    wires = sorted((e - 1, chip.channel) for chip in config.hardware.chips for e in chip.elements)
    for element, channel in wires:
        chains.setdefault(channel, []).append(element)
    whole = [element for element, _ in wires] == list(range(config.elements))
    equal = {len(own) * config.receiver.chains for own in chains.values()} == {config.elements}
    return chains if whole and equal else None


def board_uri(config: Config, node: int) -> str:
    if uri := config.nodes[node].board.uri:
        return uri
    raise config.error(
        f"nodes.{node}.board.uri",
        "is missing; give the board's address (`beamloop init` writes a lab config), "
        "or use --backend emulator",
    )


def mobile_uri(config: Config, radio: str) -> str:
    if uri := config.mobile.uri:
        return uri
    raise config.error("mobile.uri", f"is missing; give the address of the mobile's {radio}")


def node_addresses(config: Config, node: int) -> list[str]:
    """Those of its array and of any receiver apart from it. Raises InputError without the first."""
    return list(filter(None, (board_uri(config, node), config.nodes[node].board.receiver_uri)))


def mobile_addresses(config: Config) -> list[str]:
    return list(filter(None, (config.mobile.uri, config.mobile.phaser_uri)))


def tone_band_hz(config: Config) -> tuple[float, float]:
    carrier_hz = config.link.carrier_hz
    return config.hardware.tone_band_hz or (carrier_hz - 10e6, carrier_hz + 10e6)


def require_armed(config: Config) -> None:
    """Before a transmitter is prepared. Arming has the config checked against band and cap."""
    if not config.mobile.armed:
        raise config.error("mobile.armed", "the mobile is not armed")
    if config.backend.is_emulated and not config.hardware.emulator.port:
        raise config.error("run.backend", "names no running emulator, so its radio may be real")
