"""The contents of `summary.json`, gathered from slot records in constant memory."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..phy.scores import WORST_LOSS_DB, ScoreTotals, ratio
from . import layout

BLOCK_SLOTS = 256
BINS_PER_OCTAVE = 128
OCTAVES = 36
BINS_PER_DB = 100


class _LinkTotals:
    """Running sums for each node."""

    def __init__(self, nodes: int) -> None:
        self._sums = np.zeros((11, nodes))
        self.loss_counts = np.zeros(int(WORST_LOSS_DB * BINS_PER_DB) + 1, np.int64)
        self._ranked = False

    def add(self, slots: NDArray[Any]) -> "_LinkTotals":
        rate, loss_db, rank = slots["link_rate"], slots["link_loss_db"], slots["best_rank"]
        known, counted = ~np.isnan(slots["genie_rate"]), ~np.isnan(loss_db)
        top3, top5 = (counted & ((loss_db == 0) | ((rank > 0) & (rank <= k))) for k in (3, 5))
        columns = (
            *(slots["served"] >= 0, rate, rate[known], slots["link_genie_rate"][known]),
            *(np.ones(rate.shape)[known], counted, loss_db == 0, loss_db <= 1),
            *(np.nan_to_num(loss_db), top3, top5),
        )
        self._sums += [column.sum(axis=0, dtype=np.float64) for column in columns]
        counts = np.bincount(np.ceil(loss_db[counted] * BINS_PER_DB).astype(np.intp))
        self.loss_counts[: len(counts)] += counts
        self._ranked |= bool(rank.any())
        return self

    def summary(self, names: Sequence[str], slots: int) -> dict[str, Any]:
        served, rate, *_, counted, _, _, _, top3, top5 = self._sums.sum(axis=1)
        # Slots of format 1 have no scores by link, which makes the rates NaN.
        place = None if np.isnan(rate) else _quantile_bin(self.loss_counts, 0.95)
        return {
            "served_share": ratio(served, slots * len(names)),
            "loss_db_p95": None if place is None else place / BINS_PER_DB,
            "top3": ratio(top3, counted * self._ranked),
            "top5": ratio(top5, counted * self._ranked),
            "nodes": {name: self._of_node(node, slots) for node, name in enumerate(names)},
        }

    def _of_node(self, node: int, slots: int) -> dict[str, Any]:
        served, rate, known_rate, genie, known, counted, top1, within_1db, loss_db, *_ = self._sums[
            :, node
        ]
        counted *= np.isfinite(rate)
        return {
            "served_share": ratio(served, slots),
            "effective_rate": ratio(rate, slots),
            "genie_rate": ratio(genie, known),
            "shortfall": ratio(genie - known_rate, genie),
            "top1": ratio(top1, counted),
            "within_1db": ratio(within_1db, counted),
            "loss_db": ratio(loss_db, counted),
        }


class Summary:
    """Of a run whose `nodes` have these names, and can each serve `beams` beams.

    Sums are taken over blocks of `block_slots`, so that their rounding does not depend on how the
    slots were batched.
    """

    def __init__(self, nodes: Sequence[str], beams: int, block_slots: int = BLOCK_SLOTS) -> None:
        self._names, self._beams, self._block_slots = nodes, beams, block_slots
        self._scores, self._links = ScoreTotals(), _LinkTotals(len(nodes))
        self._rest: NDArray[Any] = np.zeros(0, layout.slot_dtype(len(nodes)))
        self._loop_counts = np.zeros(BINS_PER_OCTAVE * OCTAVES, np.int64)
        self._missed_slots = self._rounds = self._decisions = 0

    def add(self, slots: NDArray[Any]) -> "Summary":
        # Copying records is slow, so whole blocks are summed where they lie.
        size, dtype = self._block_slots, self._rest.dtype
        head, more = np.split(slots, [-len(self._rest) % size])
        self._rest = np.concatenate([self._rest, layout.converted(head, dtype)])
        if len(self._rest) % size == 0:
            *blocks, tail = np.split(more, range(size, len(more) + 1, size))
            for block in self._rest, *blocks:
                self._scores.add(block)
                self._links.add(block)
            self._rest = layout.converted(tail, dtype).copy()
        self._missed_slots += int(slots["missed"].sum())
        self._rounds += int(slots["rounds"].sum())
        self._decisions += int(np.count_nonzero(slots["rounds"]))
        loop_us = np.clip(slots["loop_us"][~np.isnan(slots["loop_us"])], 1, 2.0 ** (OCTAVES - 1))
        np.add.at(self._loop_counts, (np.log2(loop_us) * BINS_PER_OCTAVE).astype(np.intp), 1)
        return self

    def scores(self) -> dict[str, Any]:
        """All but the timings, which only a live run has."""
        scores = copy.deepcopy(self._scores).add(self._rest).summary()
        slots, probes = scores["slots"], scores["probes_per_slot"]
        # A late agent probes in fewer slots, which is no saving: a sweep is set against a decision.
        sweeps = self._beams * (self._decisions / slots) if slots else 0
        return {
            **scores,
            "rounds_per_slot": ratio(self._rounds, slots),
            "overhead_reduction": 1 - probes / sweeps if sweeps else None,
            **copy.deepcopy(self._links).add(self._rest).summary(self._names, slots),
        }

    def loss_counts(self) -> NDArray[np.int64]:
        """Entry k counts the links whose loss, rounded up, is k / BINS_PER_DB decibels."""
        return copy.deepcopy(self._links).add(self._rest).loss_counts

    def result(self) -> dict[str, Any]:
        loop_us = {"p50": self._loop_us(0.5), "p99": self._loop_us(0.99)}
        return {**self.scores(), "missed_slots": self._missed_slots, "loop_us": loop_us}

    def _loop_us(self, share: float) -> float | None:
        """A quantile, to 0.3%."""
        place = _quantile_bin(self._loop_counts, share)
        return None if place is None else round(2 ** ((place + 0.5) / BINS_PER_OCTAVE), 1)


def _quantile_bin(counts: NDArray[np.int64], share: float) -> int | None:
    running = np.cumsum(counts)
    return int(np.searchsorted(running, share * running[-1])) if running[-1] else None
