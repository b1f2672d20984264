"""Reads an array of numbers from an npy, npz or MATLAB file."""

import math
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .contents import require_file


def holds_arrays(path: Path) -> bool:
    """Else it is taken for a text table."""
    return path.suffix.lower() in (".npy", ".npz", ".mat")


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """By name, without reading any values. An npy file's one array is named ""."""
    with _reading(path):
        if path.suffix.lower() == ".npy":
            return {"": np.lib.format.open_memmap(path, "r").shape}
        if path.suffix.lower() == ".mat":
            from scipy.io import matlab

            if matlab.matfile_version(path)[0] == 2:
                raise InputError(f"{path} is in MATLAB's HDF5 form; save it with '-v7'")
            return {name: shape for name, shape, kind in matlab.whosmat(path) if kind != "char"}
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return {name.removesuffix(".npy"): _shape(archive, name) for name in names}


def read_array(path: Path, name: str | None = None, *, limit: int, option: str) -> NDArray[Any]:
    """The array `name`, or else the only one with several values; real or complex, and mapped
    unless it is MATLAB's. Over `limit` values are refused unread. `option` is how users give
    `name`."""
    shapes = array_shapes(path)
    candidates = [key for key, shape in shapes.items() if math.prod(shape) > 1] or list(shapes)
    if name is None and len(candidates) == 1:
        name = candidates[0]
    if name not in shapes:
        held = ", ".join(f"{key or 'one array'} {list(shape)}" for key, shape in shapes.items())
        raise InputError(f"{path} holds {held or 'no array'}; name the one to read with {option}")
    if math.prod(shapes[name]) > limit:
        raise InputError(f"{path}: {list(shapes[name])} is over the limit of {limit:,} values")
    with _reading(path):
        values = _load(path, name)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iufc":
        fix = f"; save a struct's fields with save(file, '-struct', '{name}')"
        problem = f"is not an array of plain numbers{fix * (path.suffix.lower() == '.mat')}"
        raise InputError(f"{path}: {name or 'it'} {problem}")
    return values


def _load(path: Path, name: str) -> Any:
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, "r")
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        return loadmat(path, variable_names=[name])[name]
    with zipfile.ZipFile(path) as archive, NamedTemporaryFile() as unpacked:
        shutil.copyfileobj(archive.open(f"{name}.npy"), unpacked)
        unpacked.flush()
        return np.lib.format.open_memmap(unpacked.name, "r")


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)[0]
        return np.lib.format.read_array_header_2_0(file)[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    require_file(path)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail in these parsers in many ways
        raise InputError(f"{path} is no {path.suffix} file of plain numbers: {error}") from None
