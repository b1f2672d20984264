"""Scores finished slots against the truth: the simulator's, or measured sweeps."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...agents import NO_BEAM
from ...sim.truth import Channels
from ..loop.records import PROBES, SlotRecord
from ..loop.rows import measured_channels, score_as_measured
from ..loop.rules import Rules
from ..phy.estimates import without_noise
from ..phy.scores import airtime, best_ranks, joint_rate, score_against_truth, score_delivery
from ..traces.layout import TRUTH
from .truth import TrueChannels

SWEEP_MARGIN = 2.0
"""Noise alone often passes the detector somewhere in a sweep, but not by this factor."""

Through = Callable[[NDArray[Any]], NDArray[np.complex64]]
"""From beams [slots, nodes] to their channels [slots, nodes, subcarriers]; zero for `NO_BEAM`."""


class Scorer(Protocol):
    def score(self, rows: NDArray[Any], records: Sequence[SlotRecord]) -> None:
        """Fill in the rates and the truth of `slot_rows(records)`. Slots come in their order."""
        ...


class SimulatedScorer:
    """`fixed_beams` are scored alongside, as a yardstick."""

    def __init__(
        self,
        rules: Rules,
        truth: TrueChannels,
        realtime: bool,
        fixed_beams: Sequence[int] | None = None,
    ) -> None:
        self._rules, self._truth, self._realtime = rules, truth, realtime
        self._fixed_beams = fixed_beams
        self._block: tuple[int, list[Channels]] | None = None

    def score(self, rows: NDArray[Any], records: Sequence[SlotRecord]) -> None:
        # BLAS rounds a row by its place in the matrix. Lockstep therefore takes the truth in the
        # same blocks however the slots were batched, and a resumed run scores to the same bits.
        size, done = self._truth.block_slots, 0
        rows["mobile_m"] = self._truth.drive.positions_m(rows["slot"].astype(np.int64))
        while done < len(rows):
            first = records[done].slot
            part = slice(done, done := min(done + size - first % size, len(rows)))
            start = first if self._realtime else first - first % size
            if self._block is None or self._block[0] != start:
                count = len(rows[part]) if self._realtime else size
                self._block = start, self._truth.during(np.arange(start, start + count))
            self._score_part(rows[part], records[part], first - start, self._block[1])

    def _score_part(
        self, rows: NDArray[Any], records: Sequence[SlotRecord], first: int, nodes: list[Channels]
    ) -> None:
        """The slots of `rows` are those of `nodes` from row `first` on."""

        def through(*beams: Any) -> NDArray[np.complex64]:
            """[lists, slots, nodes, subcarriers], for lists of beams [slots, nodes]."""
            chosen = np.stack(np.broadcast_arrays(*beams))
            each = np.empty((*chosen.shape, records[0].channels.shape[2]), np.complex64)
            for node, truth in enumerate(nodes):
                each[:, :, node] = truth.through(chosen[..., node].T, first).swapaxes(0, 1)
            each[chosen == NO_BEAM] = 0
            return each

        snr = np.stack([node.snr()[first : first + len(rows)] for node in nodes], axis=1)
        served, formula = rows["served"], self._rules.formula
        rows["best"] = best = snr.argmax(axis=2)
        yardstick = () if self._fixed_beams is None else (self._fixed_beams,)
        new, old, genie, *fixed = through(served, [r.old for r in records], best, *yardstick)
        score_delivery(rows, new, old, formula)
        if formula == "printed" and (served != rows["commanded"]).any():
            # Amplitudes can cancel, so losing a link could raise the rate.
            as_commanded = joint_rate(through(rows["commanded"])[0], formula)
            most = as_commanded * (rows["airtime"] + rows["waiting"])
            np.minimum(rows["effective_rate"], most, out=rows["effective_rate"])
        score_against_truth(rows, _snr_at(snr, served), _snr_at(snr, best), genie, formula)
        _score_rankings(rows, records)
        if fixed:
            rows["fixed_rate"] = joint_rate(fixed[0], formula) * airtime(1, self._rules.probe_cost)


class SweepScorer:
    """Takes the sweeps of every `sweep_every`th slot for the truth.

    The genie of a node that missed a sweep keeps the best beam of its last one. Where a sweep
    finds no pilot there is no truth.
    """

    def __init__(self, rules: Rules, sweep_every: int) -> None:
        self._rules, self._sweep_every = rules, sweep_every
        self._last_best: NDArray[np.complex64] | None = None

    def score(self, rows: NDArray[Any], records: Sequence[SlotRecord]) -> None:
        score_as_measured(rows, records, self._rules)
        if not self._sweep_every:
            return
        due = np.flatnonzero(rows["slot"] % self._sweep_every == 0)
        if not (swept := [records[index] for index in due]):
            return
        snr = np.zeros((len(swept), len(self._rules.nodes), self._rules.served_beams), np.float32)
        for own, record in zip(snr, swept, strict=True):
            for round_ in (r for r in record.rounds if r.kind in (PROBES, TRUTH)):
                nodes, places = np.nonzero((round_.beams >= 0) & (round_.beams < own.shape[1]))
                own[nodes, round_.beams[nodes, places]] = round_.estimates.snr[nodes, places]

        def through(beams: NDArray[Any]) -> NDArray[np.complex64]:
            channels = np.zeros((len(swept), *swept[0].channels.shape[1:]), np.complex64)
            for record, own, into in zip(swept, beams.astype(np.int16), channels, strict=True):
                record.measured(own[None], (PROBES, TRUTH), into[None])
            return channels

        rows[due] = self.scored(rows[due], swept, snr, through)

    def scored(
        self,
        rows: NDArray[Any],
        records: Sequence[SlotRecord],
        snr: NDArray[np.float32],
        through: Through,
    ) -> NDArray[Any]:
        """`rows`, given their sweeps' `snr` [slots, nodes, beams], which is zero if unmeasured."""
        rules, served, top_snr = self._rules, rows["served"], snr.max(axis=2)
        whole: Any = snr.all(axis=2)
        heard = whole & (top_snr > SWEEP_MARGIN * rules.detection_snr) & (top_snr > snr.min(axis=2))
        rows["best"] = best = np.where(heard, snr.argmax(axis=2), NO_BEAM)
        best_channel = self._kept(through(best), whole)
        old_beams = np.array([record.old for record in records])
        swept = without_noise(np.array([through(served), through(old_beams)]), rules.detection_snr)
        channels = np.where(whole[..., None], swept, measured_channels(records, rules))
        # Without a sweep of its own, a link is never credited with more than its genie keeps.
        kept_snr, powers = _power(best_channel), _power(channels)
        channels *= np.sqrt(np.minimum(1, kept_snr / np.maximum(powers, 1e-30)))[..., None]
        got_snr = np.where(whole, _snr_at(snr, served), np.minimum(powers[0], kept_snr * 0.9999))
        known = np.flatnonzero(kept_snr.any(axis=1))
        part, best_snr = rows[known], np.where(heard, top_snr, kept_snr)[known]
        score_delivery(part, channels[0, known], channels[1, known], rules.formula)
        score_against_truth(part, got_snr[known], best_snr, best_channel[known], rules.formula)
        _score_rankings(part, [records[index] for index in known])
        rows[known] = part
        return rows

    def _kept(self, best: NDArray[np.complex64], whole: NDArray[np.bool_]) -> NDArray[np.complex64]:
        """`best` [slots, nodes, subcarriers], with the last whole sweep's in place of each gap."""
        before = np.zeros_like(best[0]) if self._last_best is None else self._last_best
        latest = np.maximum.accumulate(whole * np.arange(1, len(best) + 1)[:, None])
        kept = np.concatenate([before[None], best])[latest, np.arange(best.shape[1])]
        self._last_best = kept[-1]
        return kept


def _snr_at(snr: NDArray[Any], beams: NDArray[Any]) -> NDArray[np.float32]:
    return np.take_along_axis(snr, beams[..., None].astype(np.intp), 2)[..., 0] * (beams != NO_BEAM)


def _power(channels: NDArray[np.complex64]) -> NDArray[np.float32]:
    return np.square(np.abs(channels)).mean(axis=-1)


def _score_rankings(rows: NDArray[Any], records: Sequence[SlotRecord]) -> None:
    rankings = [record.choice and record.choice.ranking for record in records]
    if ranked := [row for row, ranking in enumerate(rankings) if ranking is not None]:
        given = np.array([rankings[row] for row in ranked], np.int16)
        rows["best_rank"][ranked] = best_ranks(given, rows[ranked])
