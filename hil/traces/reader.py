"""Reads a run folder, finished or not. Nothing is read until it is asked for."""

import os
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..config import Config, load_config
from ..config.kept import in_folder
from ..errors import InputError
from ..phy.estimates import Estimator
from . import layout
from .events import Event, read_events
from .files import Damage, read_json, unsealed
from .manifest import read_manifest
from .mapped import MappedRows, Places
from .metrics import read_metric_names
from .tables import TABLES, Columns, Tables
from .tail import read_synced, slots_before_tail

Records = NDArray[Any]
Selection = int | slice | ArrayLike
"""Slots, as a NumPy index would pick them."""

BLOCK_SLOTS = 16384
BLOCK_BYTES = 8 << 20

# What has been checked of a slot.
_RECORD, _CAPTURES, _SAMPLES = 1, 2, 4


class Batch(NamedTuple):
    slots: Records
    captures: Records
    samples: NDArray[np.int16]


class _Picked(NamedTuple):
    numbers: Places
    records: Records
    previous: Records

    def extents(self, field: str) -> tuple[Places, Places]:
        """Where the slots' data start, which is where the slots before them end, and stop."""
        starts = self.previous[field].astype(np.int64)
        starts[self.numbers == 0] = 0
        return starts, self.records[field].astype(np.int64)


class Trace:
    """The committed slots of a run folder, memory-mapped.

    Each part of a slot is checked against its checksum when it is first read. Methods return
    copies, and raise `Damage` rather than return anything that was not recorded.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self.layout = shape = self.manifest.layout
        self.slot_dtype, self.capture_dtype = shape.slot_dtype, shape.capture_dtype
        """As stored. What is read also has the fields that later releases added, left blank."""
        self._read_slot = layout.widened(self.slot_dtype, layout.slot_dtype(len(shape.nodes)))
        self._read_capture = layout.widened(self.capture_dtype, layout.CAPTURE)
        self.summary: dict[str, Any] | None = None
        """`summary.json`; None while the run goes on, and after it was killed."""
        self.summary_damage: Damage | None = None
        """Why a summary that is there was not taken. The slots do not depend on it."""
        self._count, self._may_be_torn = 0, True
        self._slots = MappedRows(self.folder / layout.SLOTS, self.slot_dtype.itemsize)
        self._captures = MappedRows(self.folder / layout.CAPTURES, self.capture_dtype.itemsize)
        self._recordings = [
            MappedRows(self.folder / f"{name}{layout.SAMPLES}", 4 * shape.capture_samples)
            for name in shape.recorded_nodes
        ]
        self._checked: NDArray[np.uint8] = np.zeros(0, np.uint8)
        self.refresh()

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[type["Trace"], tuple[Path]]:
        # A worker process maps the files itself.
        return Trace, (self.folder,)

    def refresh(self) -> int:
        """Take in what has been committed since the folder was opened; returns the slot count."""
        # In the reverse of the writer's order, so that whatever is promised is already there.
        self._read_summary()
        synced = read_synced(self.folder) if self._may_be_torn else None
        for file in (self._slots, self._captures, *self._recordings):
            file.refresh()
        self._count = len(self._slots)
        if len(self) > len(self._checked):
            self._checked = np.zeros(2 * len(self), np.uint8)
        # Once the end was seen to be whole, no power cut can have come between two readings.
        if self.summary is None and self._may_be_torn:
            self._count = slots_before_tail(len(self), synced, self.is_whole, self._time_s)
            self._may_be_torn = len(self) < len(self._slots)
        if self.summary and (expected := self.summary.get("recorded_slots")) != len(self):
            raise Damage(
                f"{self._slots.path} ends after {len(self)} slots, but {layout.SUMMARY} counts "
                f"{expected}; move {layout.SUMMARY} away to use the slots that are left"
            )
        return len(self)

    def close(self) -> None:
        """Let go of the files now, and not with the last reference. `refresh` maps them again."""
        self._count, self._may_be_torn = 0, True
        for file in (self._slots, self._captures, *self._recordings):
            file.close()

    @cached_property
    def config(self) -> Config | None:
        """The run's settings; None for an imported run."""
        if self.manifest.config is None:
            return None
        try:
            return in_folder(load_config(self.manifest.config), self.folder)
        except InputError as error:
            raise InputError(f"{self.folder / layout.MANIFEST}: {error}") from None

    @property
    def is_study(self) -> bool:
        """One with no slots to learn in shows only in its summary."""
        return bool(self.manifest.learn_slots) or "learn_probes" in (self.summary or {})

    @property
    def metric_names(self) -> tuple[str, ...]:
        """Those of the first columns of the slot field `metrics`, as `Agent.learn` gave them."""
        return read_metric_names(self.folder) if self.layout.has_field("metrics") else ()

    def events(self) -> Iterator[Event]:
        return read_events(self.folder / layout.EVENTS)

    def slots(self, which: Selection = slice(None)) -> Records:
        """The slots' records; docs/traces.md lists their fields."""
        return self._records(self._numbers(which))

    def table(self, name: str, which: Selection = slice(None)) -> Columns:
        """The "slots", "links" or "captures" of the slots `which`, as columns of one dimension.

        pandas and Polars take the result as it is. docs/export.md lists the columns.
        """
        if name not in TABLES:
            raise InputError(f"there is no table {name!r}; use {', '.join(TABLES)}")
        records, tables = self.slots(which), self._tables
        if name == "captures":
            return tables.captures(records, self.captures(which), self.capture_counts(which))
        return tables.slots(records) if name == "slots" else tables.links(records)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Records]:
        """The slot records from `start` to `stop`, in blocks, so that memory stays flat."""
        for first in range(start, len(self) if stop is None else stop, BLOCK_SLOTS):
            last = first + BLOCK_SLOTS
            yield self.slots(slice(first, last if stop is None else min(last, stop)))
            self._slots.release()

    def spans(self, start: int = 0, stop: int | None = None) -> Iterator[slice]:
        """Runs of slots whose captures take about BLOCK_BYTES. Memory is released after each."""
        capture_bytes = self.capture_dtype.itemsize + 4 * self.layout.capture_samples
        table_bytes = 8 * len(self.layout.nodes) * self.layout.beams
        for records in self.blocks(start, stop):
            numbers = records["slot"].astype(np.int64)
            sizes = records["captures_end"].astype(np.int64) * capture_bytes + numbers * table_bytes
            cuts = np.flatnonzero(np.diff((sizes - sizes[0]) // BLOCK_BYTES)) + 1
            for span in np.split(numbers, cuts):
                yield slice(int(span[0]), int(span[-1]) + 1)
                for file in (self._captures, *self._recordings):
                    file.release()

    def captures(self, which: Selection = slice(None)) -> Records:
        """The slots' captures as `layout.CAPTURE` records, slot by slot and round by round."""
        return self._captures_of(self._pick(self._numbers(which)))

    def capture_counts(self, which: Selection) -> Places:
        """[slots]: how many of `captures` each has."""
        starts, stops = self._pick(self._numbers(which)).extents("captures_end")
        return stops - starts

    def samples(self, captures: Records) -> NDArray[np.int16]:
        """[captures, capture_samples, 2], I then Q, for any records from `captures`."""
        if not self._recordings:
            raise InputError(f"{self.folder} holds powers only, no samples")
        numbers = captures["slot"].astype(np.int64)
        if not (checked := self._checked[numbers] & _SAMPLES).all():
            self._check_samples(self._pick(np.unique(numbers[checked == 0])))
        samples: NDArray[Any] = np.empty((len(captures), self._recordings[0].row_bytes), np.uint8)
        nodes, rows = np.array(captures["node"]), captures["row"].astype(np.int64)
        order = None if (nodes[1:] >= nodes[:-1]).all() else nodes.argsort(kind="stable")
        rows, start = rows if order is None else rows[order], 0
        for recording, count in zip(self._recordings, np.bincount(nodes).tolist(), strict=False):
            own = slice(start, start := start + count)
            # The rows were checked, and any mode but "raise" copies without a buffer.
            recording.rows.take(rows[own], axis=0, out=samples[own], mode="clip")
        if order is not None:
            samples = samples.take(order.argsort(), axis=0)
        return samples.view("<i2").reshape(len(captures), self.layout.capture_samples, 2)

    def batch(self, which: Selection) -> Batch:
        """All that the slots hold. The captures come node by node, which is the fastest order."""
        picked = self._pick(self._numbers(which))
        captures = self._captures_of(picked)
        captures = captures.take(captures["node"].argsort(kind="stable"))
        self._check_samples(picked)
        return Batch(picked.records, captures, self.samples(captures))

    def channels(self, captures: Records) -> NDArray[np.complex64]:
        """[captures, subcarriers], where |channel|^2 is an SNR. It needs the samples."""
        samples = self.samples(captures)
        return self._estimator.channels(samples, captures["offset_hz"], captures["snr"])

    def check(self, which: Selection) -> None:
        """Check all that the slots hold."""
        picked = self._pick(self._numbers(which))
        self._captures_of(picked)
        self._check_samples(picked)

    def is_whole(self, which: Selection) -> bool:
        try:
            self.check(which)
        except Damage:
            return False
        return True

    def _read_summary(self) -> None:
        path = self.folder / layout.SUMMARY
        self.summary = self.summary_damage = None
        try:
            if path.exists():
                self.summary = unsealed(read_json(path), path, required=self.manifest.format > 1)
        except Damage as damage:
            self.summary_damage = damage.with_traceback(None)  # which would hold this trace

    def _time_s(self, slot: int) -> float | None:
        try:
            if slot < 0:
                return datetime.fromisoformat(self.manifest.created).timestamp()
            return float(self.slots(slot)["time_s"][0])
        except (Damage, ValueError):
            return None

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.manifest, self.config, self.metric_names)

    @cached_property
    def _estimator(self) -> Estimator:
        if self.config is None or self.config.capture_samples != self.layout.capture_samples:
            raise Damage(f"{self.folder / layout.MANIFEST}: its config does not fit its samples")
        from ..phy.estimator import build_estimator  # loads Numba, which takes half a second

        return build_estimator(self.config)

    def _numbers(self, which: Selection) -> Places:
        if isinstance(which, slice):
            return np.arange(*which.indices(len(self)))
        numbers: NDArray[Any] = np.asarray(which).reshape(-1)
        if numbers.dtype == np.bool_:
            numbers = np.flatnonzero(numbers)
        if numbers.size and not -len(self) <= numbers.min() <= numbers.max() < len(self):
            raise IndexError(f"{self.folder} has {len(self)} slots")
        return numbers.astype(np.int64) % max(len(self), 1)

    def _records(self, numbers: Places) -> Records:
        records = self._slots.take(numbers, self.slot_dtype)
        fresh = self._checked[numbers] & _RECORD == 0
        if fresh.any():
            new = numbers[fresh]
            _check(self._slots, new, new, new + 1, records["crc"][fresh], less_bytes=4)
            beams = np.hstack([records[name] for name in ("commanded", "served", "best")])
            strange = ((beams < -1) | (beams >= self.layout.served_beams)).any(axis=1)
            strange |= (records["slot"] != numbers) | (records["rounds"] > layout.MAX_ROUNDS)
            _refuse(self._slots, numbers, strange, "is out of place or out of range")
            self._checked[new] |= _RECORD
        return layout.read_slots(records, self._read_slot)

    def _pick(self, numbers: Places) -> _Picked:
        both = self._records(np.concatenate([numbers, np.maximum(numbers - 1, 0)]))
        return _Picked(numbers, both[: len(numbers)], both[len(numbers) :])

    def _captures_of(self, picked: _Picked) -> Records:
        starts, stops = picked.extents("captures_end")
        fresh = not (self._checked[picked.numbers] & _CAPTURES).all()
        if fresh:
            _check(self._captures, picked.numbers, starts, stops, picked.records["captures_crc"])
        counts = stops - starts
        places = np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())
        captures = self._captures.take(places, self.capture_dtype)
        if fresh:
            self._check_ranges(captures, picked, counts)
            self._checked[picked.numbers] |= _CAPTURES
        return layout.converted(captures, self._read_capture)

    def _check_ranges(self, captures: Records, picked: _Picked, counts: Places) -> None:
        owners, node_count = np.repeat(np.arange(len(counts)), counts), len(self.layout.nodes)
        numbers, nodes = picked.numbers[owners], captures["node"]
        strange = (captures["slot"] != numbers) | (nodes >= node_count)
        strange |= captures["beam"].view("<u2") >= self.layout.beams
        if not strange.any():
            cells, rows = owners * node_count + nodes, captures["row"].astype(np.int64)
            starts, stops = picked.extents("rows_end")
            strange = (rows < starts.take(cells)) | (rows >= stops.take(cells))
        _refuse(self._captures, numbers, strange, "has a capture that is out of range")

    def _check_samples(self, picked: _Picked) -> None:
        if (self._checked[picked.numbers] & _SAMPLES).all():
            return
        (starts, stops), checksums = picked.extents("rows_end"), picked.records["samples_crc"]
        for node, recording in enumerate(self._recordings):
            _check(recording, picked.numbers, starts[:, node], stops[:, node], checksums[:, node])
        self._checked[picked.numbers] |= _SAMPLES


def _check(
    file: MappedRows,
    slots: Places,
    starts: Places,
    stops: Places,
    checksums: NDArray[Any],
    less_bytes: int = 0,
) -> None:
    """Each of `slots` has the rows of `file` from its start to its stop."""
    outside = (starts < 0) | (starts > stops) | (stops > len(file))
    _refuse(file, slots, outside, "is cut off")
    wrong = file.checksums(starts, stops, less_bytes) != checksums
    if wrong.any():
        first = wrong.argmax()
        where = f"bytes {starts[first] * file.row_bytes} to {stops[first] * file.row_bytes}"
        _refuse(file, slots, wrong, f"fails its checksum ({where})")


def _refuse(file: MappedRows, slots: NDArray[Any], bad: NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        raise Damage(f"{file.path}: slot {slots[bad.argmax()]} {problem}")
