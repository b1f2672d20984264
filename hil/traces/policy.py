"""Policies and checkpoints: named arrays in safetensors files, with labels and a checksum."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from zlib_ng.zlib_ng import crc32

from ...agents.protocol import Arrays
from ..errors import InputError
from ..files.contents import require_file
from .files import replacing

POLICY_FORMAT = "beamloop-policy/1"
CHECKPOINT_FORMAT = "beamloop-checkpoint/1"

Labels = dict[str, str]


def save_policy(path: Path, arrays: Arrays, labels: Labels) -> None:
    save_arrays(path, POLICY_FORMAT, arrays, labels)


def load_policy(path: Path) -> tuple[Arrays, Labels]:
    """The arrays, and the labels that bind them to an agent, a codebook and features."""
    return load_arrays(path, POLICY_FORMAT)


def policy_agent(path: Path) -> str:
    """The agent that a policy is for."""
    return trusted_agent(load_policy(path)[1].get("agent", ""), path)


def trusted_agent(name: str, source: Path) -> str:
    """A name that was read from a file, which may be a stranger's, must not import a module."""
    if ":" in name:
        raise InputError(
            f"{source} names the agent {name!r}, whose code would be run; "
            "if you trust it, give that name with --agent"
        )
    return name


def save_arrays(path: Path, file_format: str, arrays: Arrays, labels: Labels) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {**labels, "format": file_format, "crc": _checksum(arrays, labels)}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode
        try:
            # Unlike `save`, this lets a real-time loop's thread run meanwhile.
            safetensors.numpy.save_file(arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from None
        partial.chmod(mode)  # it makes the file private, unlike the rest of the folder


def load_arrays(path: Path, file_format: str) -> tuple[Arrays, Labels]:
    require_file(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            labels = file.metadata() or {}
            if labels.pop("format", None) != file_format:
                raise InputError(f"{path} is not in the format {file_format}")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
    if labels.pop("crc", None) != _checksum(arrays, labels):
        raise InputError(f"{path} fails its checksum: it was damaged or edited")
    return arrays, labels


def _checksum(arrays: Arrays, labels: Labels) -> str:
    parts = {name: (a.dtype.str, a.shape, crc32(a.data)) for name, a in arrays.items()}
    return str(crc32(json.dumps([labels, parts], sort_keys=True).encode()))
