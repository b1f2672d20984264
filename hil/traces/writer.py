"""Appends slots to a run folder. A slot's record goes last, and is its commit."""

import json
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.traces import layout
from hil.traces.events import Event
from hil.traces.files import write_atomically, write_json
from hil.traces.manifest import Manifest


def refuse_existing(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is never overwritten; name another with --out")


class TraceWriter:
    """`manifest` becomes `run.json`; its `layout` table says what the folder holds."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder = folder
        shape = manifest["layout"]
        self._files = ExitStack()
        refuse_existing(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._slots = self._create(layout.SLOTS)
        except OSError as error:
            raise InputError(f"cannot create {folder}: {error.strerror}") from None
        self._captures = self._create(layout.CAPTURES)
        self._events = self._create(layout.EVENTS)
        recorded = shape["nodes"] if shape["capture_samples"] else []
        self._recordings = [self._create(f"{name}.sigmf-data") for name in recorded]
        for name in recorded:
            write_json(folder / f"{name}.sigmf-meta", _sigmf_meta(name, manifest))
        write_json(folder / layout.MANIFEST, Manifest(**manifest).content())
        self._captures_end = 0
        self._rows_end = [0] * len(shape["nodes"])

    def append(
        self, slots: NDArray[Any], captures: NDArray[Any], samples: Sequence[NDArray[np.int16]]
    ) -> None:
        """Commit `slots`, whose `captures` are in slot order; `samples` has each node's in turn.

        The fields that place and check the records are filled in here.
        """
        ends = np.searchsorted(captures["slot"], slots["slot"], side="right")
        slots["captures_end"] = self._captures_end + ends
        for node, rows_end in enumerate(self._rows_end):
            own = np.flatnonzero(captures["node"] == node)
            captures["row"][own] = rows_end + np.arange(len(own))
            own_ends = np.searchsorted(own, ends)
            slots["rows_end"][:, node] = rows_end + own_ends
            self._rows_end[node] += len(own)
            if self._recordings:
                slots["samples_crc"][:, node] = _checksums(samples[node], own_ends)
                _write(self._recordings[node], samples[node])
        slots["captures_crc"] = _checksums(captures, ends)
        records = slots.view(np.uint8).reshape(len(slots), -1)
        slots["crc"] = [zlib.crc32(record) for record in records[:, :-4]]
        _write(self._captures, captures)
        _write(self._slots, slots)
        self._captures_end += len(captures)

    def log(self, event: Event) -> None:
        self._events.write(event.line().encode())
        self._events.flush()

    def close(self) -> None:
        self._files.close()

    def _create(self, name: str) -> BinaryIO:
        return self._files.enter_context((self.folder / name).open("xb"))


def _write(file: BinaryIO, array: NDArray[Any]) -> None:
    file.write(array.reshape(-1).view(np.uint8).data)
    file.flush()


def _checksums(rows: NDArray[Any], ends: NDArray[np.intp]) -> list[int]:
    """The CRC-32 of each run of rows."""
    data = rows.reshape(-1).view(np.uint8).data
    stops = (ends * (rows.nbytes // max(len(rows), 1))).tolist()
    return [zlib.crc32(data[start:stop]) for start, stop in zip([0, *stops], stops, strict=False)]


def _sigmf_meta(node: str, manifest: dict[str, Any]) -> dict[str, Any]:
    shape = manifest["layout"]
    return {
        "global": {
            "core:datatype": "ci16_le",
            "core:version": "1.2.0",
            "core:sample_rate": shape["sample_rate_hz"],
            "core:recorder": f"beamloop {manifest['versions']['beamloop']}",
            "core:description": f"Node {node}: pilot captures of {shape['capture_samples']} "
            f"samples each, end to end, indexed by {layout.CAPTURES}.",
        },
        "captures": [
            {
                "core:sample_start": 0,
                "core:frequency": shape["carrier_hz"],
                "core:datetime": manifest["created"],
            }
        ],
        "annotations": [],
    }
