"""The positions that recorded slots hold."""

from typing import Any

from ...agents.protocol import Origin, SideInfo, position_fix
from ..files.globe import local_metres
from ..traces.reader import Trace


def has_position(trace: Trace) -> bool:
    return trace.layout.has_field("position_m")


def origin_of(trace: Trace) -> Origin | None:
    """The latitude and longitude from which its positions count, if they came from degrees."""
    if trace.config:
        return trace.config.position_origin_deg
    origin = (trace.manifest.imported or {}).get("origin_deg")
    return (origin[0], origin[1]) if origin else None


def shift_m(trace: Trace, origin_deg: Origin | None) -> Any:
    """What moves its positions to another origin nearby."""
    own = origin_of(trace)
    return local_metres(own, origin_deg) if own and origin_deg and own != origin_deg else 0.0


def recorded_fix(record: Any, shift_m: Any = 0.0) -> SideInfo:
    """That of a slot's record; a missing one if its run had none."""
    if "position_m" not in record.dtype.names:
        return position_fix(None)
    return position_fix(record["position_m"] + shift_m, record["position_age_s"])
