"""Writes the commented config that a lab starts from."""

import json
import tomllib
from collections.abc import Sequence

from ..config import load_config
from ..config.makers import LAB_PRESETS
from ..devices.kits import node_kit
from ..errors import InputError

HEAD = """\
# A beamloop lab. Keys that are not given here keep the values of the preset.
#
#   beamloop doctor {file}       checks the boards, and names the fix for each failure
#   beamloop calibrate {file}    aligns their elements, or measures a radio's own beams
#   beamloop run {file}          records a run
#
# Add `--backend emulator` to any of them to rehearse without a radio.
extends = "{kit}"

[run]
backend = "hardware"

[link]
carrier_hz = {carrier_ghz:g}e9

[timing]
slot_s = {slot_s:g}  # make it several times the probe time that `doctor` measures

"""

NODE = """
[[nodes]]
name = "bs{index}"
position_m = {position_m}  # position and facing serve only to rehearse
facing_deg = {facing_deg:g}
"""


def lab_config(kit: str, file: str, hosts: Sequence[str], boards: int | None) -> str:
    """A node for each of `hosts`, and then more without an address up to `boards`."""
    if (kit := kit.strip().lower()) not in LAB_PRESETS:
        raise InputError(f"there is no kit {kit!r}; use {' or '.join(LAB_PRESETS)}")
    if odd := [host for host in hosts if not (host.isascii() and host.isprintable())]:
        raise InputError(f"{odd[0]!r} is no host name or IP address")
    preset = load_config(kit)
    maker = node_kit(preset)
    assert maker
    text = HEAD.format(
        file=json.dumps(file)[1:-1],
        kit=kit,
        carrier_ghz=preset.link.carrier_hz / 1e9,
        slot_s=preset.slot_s,
    )
    text += maker.lab_tables(preset)
    for index in range(max(len(hosts), boards or 1)):
        like = preset.nodes[index % len(preset.nodes)]
        text += NODE.format(
            index=index, position_m=list(like.position_m or ()), facing_deg=like.facing_deg
        )
        host, mark = (
            (hosts[index].removeprefix("ip:"), "") if index < len(hosts) else ("HOST", "# ")
        )
        lines = [f"board.uri = {json.dumps(f'ip:{host}')}", *maker.board_keys(preset, host)]
        text += "".join(f"{mark}{line}\n" for line in lines)
    load_config(kit, {"nodes": tomllib.loads(text)["nodes"]})  # refuses what is no address
    return text
