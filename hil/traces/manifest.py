"""`run.json`: what a run folder holds, and how it was made."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..config.section import (
    MAX_BEAMS,
    MAX_CAPTURE_SAMPLES,
    MAX_NODES,
    MAX_SLOTS,
    NODE_NAME_PATTERN,
)
from ..errors import InputError
from ..phy.scores import airtime
from . import layout
from .files import Damage, read_json, sealed, unsealed

BACKUP = "run.backup.json"
"""A copy of `run.json`, without which nothing else in the folder could be read."""
PACKAGES = ("beamloop", "numpy", "numba", "torch", "pyzmq", "pyadi-iio", "pylibiio")

Count = Annotated[int, Field(ge=1, le=MAX_BEAMS)]
NodeName = Annotated[str, Field(pattern=NODE_NAME_PATTERN)]
RecordField = tuple[
    Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")],
    Annotated[str, Field(pattern=r"^(\|[biu]1|<[iuf][248])$")],
    Annotated[tuple[Count, ...], Field(max_length=1)],
]
RecordFields = Annotated[tuple[RecordField, ...], Field(max_length=256)]


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


class Layout(BaseModel):
    """The shape of the data. An imported run knows nothing of the air, so those fields are None."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    nodes: tuple[NodeName, ...] = Field(min_length=1, max_length=MAX_NODES)
    grid_shape: tuple[Count, Count]
    """Columns and rows of the beams that can be served."""
    beams: int = Field(ge=1, lt=1 << 15)
    """Those, the wide beams and the omni probe."""
    codebook: str
    capture_samples: int = Field(0, ge=0, le=MAX_CAPTURE_SAMPLES)
    """0 where no samples are kept."""
    pilot: str | None = None
    sample_rate_hz: float | None = Field(None, gt=0)
    carrier_hz: float | None = Field(None, gt=0)
    slot_s: float | None = Field(None, gt=0)
    probe_s: float = Field(0.0, ge=0)
    slot_fields: RecordFields = Field(
        default_factory=lambda given: layout.fields_of(layout.slot_dtype(len(given["nodes"])))
    )
    capture_fields: RecordFields = layout.fields_of(layout.CAPTURE)

    @property
    def slot_dtype(self) -> np.dtype[np.void]:
        """Of the records in `slots.bin`."""
        return np.dtype(list(self.slot_fields))

    @property
    def capture_dtype(self) -> np.dtype[np.void]:
        """Of the records in `captures.bin`."""
        return np.dtype(list(self.capture_fields))

    @property
    def served_beams(self) -> int:
        return self.grid_shape[0] * self.grid_shape[1]

    @property
    def sweep_airtime(self) -> float:
        """The share of a slot that is left after probing every beam that can be served."""
        return airtime(self.served_beams, self.probe_s / (self.slot_s or 1))

    def has_field(self, name: str) -> bool:
        """Whether its slots have one of the fields that only some runs have."""
        return any(field[0] == name for field in self.slot_fields)

    @property
    def recorded_nodes(self) -> tuple[str, ...]:
        """Those that have a SigMF recording."""
        return self.nodes if self.capture_samples else ()

    @model_validator(mode="after")
    def _grid_fits(self) -> Self:
        if self.served_beams > min(self.beams, MAX_BEAMS):
            raise ValueError("the grid has too many beams")
        return self

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        for kind, needed in _first_fields(len(self.nodes)).items():
            if not set(needed) <= set(getattr(self, kind)):
                raise ValueError(f"{kind} lacks a field that every run has")
        if self.slot_dtype[-1] != np.uint32 or self.slot_fields[-1][0] != "crc":
            raise ValueError("a slot's last field is not its crc")
        return self


def _first_fields(nodes: int) -> dict[str, layout.Fields]:
    """The fields of format 1, which every later run has too."""
    known = {"slot_fields": layout.slot_dtype(nodes), "capture_fields": layout.CAPTURE}
    return {
        kind: tuple(f for f in layout.fields_of(dtype) if f[0] not in layout.SINCE_FORMAT_2[kind])
        for kind, dtype in known.items()
    }


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = layout.FORMAT_VERSION
    created: str = Field(default_factory=_now)
    versions: dict[str, str] = Field(default_factory=_versions)
    layout: Layout
    seed: int | None = None
    learn_slots: int = Field(0, ge=0, le=MAX_SLOTS)
    """The opening slots of a study, which are not scored."""
    fixed_beams: tuple[Annotated[int, Field(ge=0, lt=MAX_BEAMS)], ...] | None = None
    """The best constant beams of a simulated run."""
    devices: dict[str, dict[str, Any]] = Field(default_factory=dict)
    config: dict[str, Any] | None = None
    """None for an imported run."""
    imported: dict[str, Any] | None = None
    """The source of an imported run, and how its powers were scaled."""

    def content(self) -> dict[str, Any]:
        return sealed(self.model_dump(mode="json"))

    def sigmf_meta(self, node: str) -> dict[str, Any]:
        shape = self.layout
        return {
            "global": {
                "core:datatype": "ci16_le",
                "core:version": "1.2.0",
                "core:sample_rate": shape.sample_rate_hz,
                "core:recorder": f"beamloop {self.versions.get('beamloop')}",
                "core:description": f"Node {node}: pilot captures of {shape.capture_samples} "
                f"samples each, end to end, indexed by {layout.CAPTURES}.",
            },
            "captures": [
                {
                    "core:sample_start": 0,
                    "core:frequency": shape.carrier_hz,
                    "core:datetime": self.created,
                }
            ],
            "annotations": [],
        }


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    if not path.is_file():
        found = f"it has no {layout.MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run folder: {found}")
    try:
        content = read_json(path)
    except Damage:
        if not (folder / BACKUP).exists():
            raise
        content = read_json(path := folder / BACKUP)
    found_format = content.get("format")
    if isinstance(found_format, int) and found_format > layout.FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {found_format}, and this release reads up to "
            f"{layout.FORMAT_VERSION}; upgrade beamloop"
        )
    try:
        manifest = Manifest.model_validate(unsealed(content, path))
    except ValidationError as error:
        first = error.errors()[0]
        raise Damage(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if manifest.format > 1:
        return manifest
    shape = manifest.layout.model_copy(update=_first_fields(len(manifest.layout.nodes)))
    return manifest.model_copy(update={"layout": shape})
