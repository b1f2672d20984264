"""A run as tidy tables: a row a slot, a row a slot and node, or a row a capture."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from . import layout
from .manifest import Manifest

Columns = dict[str, NDArray[Any]]
"""Arrays of one dimension and one length, by name."""

TABLES = "slots", "links", "captures"

BOOKKEEPING = {"captures_end", "rows_end", "samples_crc", "captures_crc", "crc", "row", "flags"}
NOT_BY_NODE = {"mobile_m", "position_m", "metrics"}
"""Any other field with several values has one for each node."""
FLAGS = {
    "clipped": layout.CLIPPED,
    "detected": layout.DETECTED,
    "for_reward": layout.REWARD,
    "for_truth": layout.TRUTH,
}


def started_s(manifest: Manifest) -> float:
    """The Unix time from which `elapsed_s` counts."""
    return datetime.fromisoformat(manifest.created).timestamp()


class Tables:
    """Turns a run's records into columns. docs/export.md lists them."""

    def __init__(self, manifest: Manifest, config: Config | None, metrics: Sequence[str]) -> None:
        self._layout, self._config, self._metrics = manifest.layout, config, metrics
        self._names, self._started_s = np.array(manifest.layout.nodes), started_s(manifest)
        self._realtime = bool(config and config.realtime)

    def slots(self, records: NDArray[Any]) -> Columns:
        columns = self._when_and_where(records)
        if self._layout.has_field("position_m"):
            columns["fix_x_m"], columns["fix_y_m"] = records["position_m"].T.copy()
        columns |= _fields(records, ndim=1)
        for place, name in enumerate(self._metrics):
            columns[f"metric_{name}"] = records["metrics"][:, place].copy()
        return columns

    def links(self, records: NDArray[Any]) -> Columns:
        count = len(self._names)
        nodes = np.tile(np.arange(count), len(records))
        columns = {key: own.repeat(count) for key, own in self._when_and_where(records).items()}
        columns |= {"node": self._names[nodes], **_fields(records, ndim=2)}
        columns["silent_rounds"] = np.bitwise_count(records["silent_rounds"]).ravel().astype(int)
        for beam in "served", "best":
            columns |= self._directions(f"{beam}_", nodes, columns[beam])
        return columns

    def captures(
        self, records: NDArray[Any], captures: NDArray[Any], counts: NDArray[np.int64]
    ) -> Columns:
        owners = np.repeat(np.arange(len(records)), counts)
        columns = {key: own[owners] for key, own in self._when_and_where(records).items()}
        columns |= _fields(captures, ndim=1)
        nodes, time_s = columns["node"], columns["time_s"]
        own_s = time_s - self._started_s * self._realtime
        # Format 1 has no times of captures.
        columns["elapsed_s"] = np.where(np.isnan(own_s), columns["elapsed_s"], own_s)
        columns |= {"node": self._names[nodes], **self._directions("", nodes, columns["beam"])}
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["snr_db"] = 10 * np.log10(columns["snr"])
        columns["gain_db"] = records["gain_db"][owners, nodes].astype(np.int64)
        columns |= {flag: captures["flags"] & bit > 0 for flag, bit in FLAGS.items()}
        if samples := self._layout.capture_samples:
            columns["sample_start"] = captures["row"].astype(np.int64) * samples
        return columns

    def _when_and_where(self, records: NDArray[Any]) -> Columns:
        slots = records["slot"].astype(np.int64)
        lockstep_s = slots * (self._layout.slot_s or np.nan)
        place_m = records["mobile_m"]
        simulated = self._config and self._config.backend.has_truth
        if self._layout.has_field("position_m") and not simulated:
            place_m = records["position_m"]
        return {
            "slot": slots,
            "pass": records["pass"].astype(np.int64),
            "elapsed_s": records["time_s"] - self._started_s if self._realtime else lockstep_s,
            "x_m": place_m[:, 0].copy(),
            "y_m": place_m[:, 1].copy(),
        }

    def _directions(self, prefix: str, nodes: NDArray[Any], beams: NDArray[Any]) -> Columns:
        azimuth, elevation = self._directions_deg[:, nodes, beams]
        return {f"{prefix}azimuth_deg": azimuth, f"{prefix}elevation_deg": elevation}

    @cached_property
    def _directions_deg(self) -> NDArray[np.float64]:
        """[2, nodes, beams + 1]; NaN where unknown, and last for `NO_BEAM`."""
        known = np.full((2, len(self._names), self._layout.beams + 1), np.nan)
        if self._config:
            from ..phy.codebook import build_codebook  # loads Numba, which takes half a second

            codebook = build_codebook(self._config)
            for node in range(len(self._names)):
                known[:, node, :-1] = codebook.of_node(node).directions_deg.T
        return known


def _fields(records: NDArray[Any], ndim: int) -> Columns:
    """Integers are widened and signed, so that their differences do not wrap."""
    names = [name for name in records.dtype.names or () if name not in BOOKKEEPING | NOT_BY_NODE]
    fields: Columns = {
        name: records[name].flatten() for name in names if records[name].ndim == ndim
    }
    whole: Columns = {
        key: own.astype(np.int64) for key, own in fields.items() if own.dtype.kind in "iu"
    }
    return fields | whole
