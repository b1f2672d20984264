"""Policy files: safetensors, bound to the agent, codebook and features that they were fitted to."""

from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from agents.protocol import Arrays
from hil.errors import InputError
from hil.traces.writer import write_atomically

POLICY_FORMAT = "beamloop-policy/1"


def save_policy(path: Path, arrays: Arrays, binding: dict[str, str]) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {"format": POLICY_FORMAT, **binding}))


def load_policy(path: Path) -> tuple[Arrays, dict[str, str]]:
    """The arrays and their binding."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            binding = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a readable policy file: {error}") from None
    if binding.pop("format", None) != POLICY_FORMAT:
        raise InputError(f"{path} is not a policy in the format {POLICY_FORMAT}")
    return arrays, binding
