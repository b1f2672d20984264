"""Reads a DeepMIMO v4 scenario folder, without the `deepmimo` package and without pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

Rows = NDArray[np.intp] | None

CHUNK_VALUES = 1 << 18
DAMAGE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)


class ScenarioError(ValueError):
    """The folder is not a usable scenario. The message names the file."""


class Link(NamedTuple):
    """The three numbers in a matrix's file name."""

    tx_set: int
    tx_index: int
    rx_set: int


class PointSet(NamedTuple):
    name: str
    points: int


class Scenario:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / "params.json"
        if not folder.is_dir():
            raise ScenarioError(f"{folder} is not a folder; name an unpacked DeepMIMO v4 scenario")
        if not path.is_file():
            inner = sorted(found.parent for found in folder.glob("*/params.json"))
            hint = f"did you mean {inner[0]}?" if inner else "it is not a DeepMIMO v4 scenario"
            raise ScenarioError(f"{folder} has no params.json; {hint}")
        try:
            params = json.loads(path.read_bytes())
            self.carrier_hz = float(params["rt_params"]["frequency"])
            self.tx_sets, self.rx_sets = (
                {
                    int(entry["id"]): PointSet(str(entry["name"]), int(entry["num_points"]))
                    for entry in params["txrx_sets"].values()
                    if entry[role]
                }
                for role in ("is_tx", "is_rx")
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ScenarioError(f"{path} is not that of DeepMIMO v4 ({error!r})") from None

    def matrix(
        self, key: str, link: Link, rows: Rows = None, columns: int | None = None
    ) -> NDArray[Any]:
        """A matrix, or only its `rows`, which must be sorted, and its first `columns`."""
        stem = f"{key}_t{link.tx_set:03}_tx{link.tx_index:03}_r{link.rx_set:03}"
        for suffix, read in ((".mat", _read_mat), (".npz", _read_npz)):
            path = self.folder / (stem + suffix)
            if path.is_file():
                try:
                    return read(path, key, rows, columns)
                except DAMAGE as error:
                    raise ScenarioError(f"{path} cannot be read: {error}") from None
        raise ScenarioError(f"{self.folder} has neither {stem}.npz nor {stem}.mat")


def _read_mat(path: Path, key: str, rows: Rows, columns: int | None) -> NDArray[Any]:
    from scipy.io import matlab

    try:
        values = np.asarray(matlab.loadmat(path, variable_names=[key])[key])
    except (matlab.MatReadError, NotImplementedError, TypeError, IndexError) as error:
        raise ValueError(error) from None
    return values[_checked_rows(values.shape, values.dtype, rows), :columns]


def _read_npz(path: Path, key: str, rows: Rows, columns: int | None) -> NDArray[Any]:
    """Inflate the matrix piece by piece, keeping only what is asked for."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
        shape = (1, *shape) if len(shape) == 1 else shape
        if np.prod(shape, dtype=float) * dtype.itemsize > archive.getinfo(file.name).file_size:
            raise ValueError("it is shorter than its header says")
        rows, kept = _checked_rows(shape, dtype, rows), np.arange(shape[1])[:columns]
        places = kept[:, None] * shape[0] + rows if by_column else rows[:, None] * shape[1] + kept
        wanted, values = places.ravel(), np.empty(places.size, dtype)
        for start in range(0, shape[0] * shape[1], CHUNK_VALUES):
            chunk = np.frombuffer(file.read(CHUNK_VALUES * dtype.itemsize), dtype)
            within = slice(*np.searchsorted(wanted, [start, start + CHUNK_VALUES]))
            values[within] = chunk[wanted[within] - start]
    return values.reshape(places.shape).T if by_column else values.reshape(places.shape)


def _checked_rows(shape: tuple[int, ...], dtype: np.dtype[Any], rows: Rows) -> NDArray[np.intp]:
    if len(shape) != 2 or dtype.kind not in "fiu":
        raise ValueError(f"it holds {dtype} of shape {shape}, not a matrix of real numbers")
    if rows is None:
        return np.arange(shape[0])
    if len(rows) and rows[-1] >= shape[0]:
        raise ValueError(f"it has {shape[0]} rows, fewer than there are receivers")
    return rows
