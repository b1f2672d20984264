"""Boils a run of any length down to a hundred stretches, in one pass and in flat memory."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....sim.exact import Doubles
from ...compare.means import interval
from ...phy.scores import SLOT_SCORES, ScoreTotals, airtime, joint_rate
from ...traces.reader import Trace
from ...traces.summary import Summary
from ..looks import SCORES
from ..stage import Stage, masked, stage_of

STRETCHES, SHORTEST_STRETCH = 100, 40
BATCHES = 20
"""Slots are correlated, so an interval comes from the means of this many parts of the run."""
SUMMARY_SLOTS = 4096
LOSS = "training_loss"
LATENCY_EDGES_US = np.logspace(0, 10, 241)

AGENT, FIXED, SWEEP, GENIE = "agent", "best fixed beams", "ideal sweep", "genie"


@dataclass(frozen=True)
class Entry:
    """One line of the scores table."""

    label: str
    colour: str
    scores: dict[str, Any]
    intervals: dict[str, list[float] | None]


@dataclass(frozen=True)
class Curve:
    """Means over stretches of slots, by the names of the scores or of what a learner reports."""

    label: str
    colour: str
    slots: Doubles
    """The middle of each stretch."""
    means: dict[str, Doubles]
    bands: dict[str, Doubles] = field(default_factory=dict)
    """[2, stretches]: the lowest and the highest value."""
    dashes: str = "-"


class Tally:
    """One contender's scores: stretch by stretch, and over the scored ones together."""

    def __init__(self, stretches: int, first_scored: int) -> None:
        self._total = ScoreTotals()
        self._stretches = [ScoreTotals() for _ in range(stretches)]
        self._first_scored = first_scored

    def add(self, stretch: int, scores: NDArray[Any]) -> None:
        self._stretches[stretch].add(scores)
        if stretch >= self._first_scored:
            self._total.add(scores)

    def total(self) -> dict[str, Any]:
        return self._total.summary()

    def means(self) -> dict[str, Doubles]:
        summaries = [totals.summary() for totals in self._stretches]
        return {name: np.array([own[name] for own in summaries], float) for name in SCORES}

    def entry(self, label: str, colour: str) -> Entry:
        scores = self.total()
        intervals = {}
        for name, means in self.means().items():
            known = means[self._first_scored :]
            known = known[np.isfinite(known)]
            batches = np.array_split(known, min(BATCHES, len(known))) if len(known) else []
            ends = interval([float(batch.mean()) for batch in batches])
            intervals[name] = SCORES[name].bounded(
                scores[name], ends and [scores[name] + end - sum(ends) / 2 for end in ends]
            )
        return Entry(label, colour, scores, intervals)


class Digest:
    """Stretch k holds the slots from `edges[k]` up to `edges[k + 1]`."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        slots, nodes = len(trace), len(trace.layout.nodes)
        learn_slots = min(trace.manifest.learn_slots, slots)
        length = max(slots / STRETCHES, min(SHORTEST_STRETCH, slots / BATCHES), 1)
        self.edges = np.union1d(_edges(0, learn_slots, length), _edges(learn_slots, slots, length))
        self.middles = (self.edges[:-1] + self.edges[1:] - 1) / 2
        stretches, scored = len(self.middles), int(np.searchsorted(self.edges, learn_slots))
        self.tallies = {name: Tally(stretches, scored) for name in (AGENT, FIXED, SWEEP, GENIE)}
        last_fifth = stretches - (stretches - scored) // 5
        self.last_fifth = {name: Tally(stretches, last_fifth) for name in (AGENT, GENIE)}
        self.metrics = {name: np.full(stretches, np.nan) for name in (LOSS, *trace.metric_names)}
        """What the learner reported, as means over each stretch."""
        self.learned = False
        self.stage = stage_of(trace) if slots else None
        self._fixed_sample = _fixed_for_these_slots(trace, self.stage)
        self.missed = np.zeros(stretches, np.int64)
        self.masked = np.zeros((stretches, nodes), np.int64)
        self.latency_counts = np.zeros(len(LATENCY_EDGES_US) - 1, np.int64)
        summary = Summary(trace.layout.nodes, trace.layout.served_beams, SUMMARY_SLOTS)
        for stretch, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            sums, counts = np.zeros((2, len(self.metrics)))
            for records in trace.blocks(start, stop):
                self._add(stretch, records)
                reported = records[LOSS][:, None]
                if trace.metric_names:
                    reported = np.hstack([reported, records["metrics"][:, : len(sums) - 1]])
                sums += np.nansum(reported, axis=0, dtype=float)
                counts += (~np.isnan(reported)).sum(axis=0)
                self.learned |= bool(counts.any() or records["policy_version"].any())
                if stretch >= scored:
                    summary.add(records)
            for means, total, count in zip(self.metrics.values(), sums, counts, strict=True):
                means[stretch] = total / count if count else np.nan
        self.summary, self.loss_counts = summary.result(), summary.loss_counts()

    def _add(self, stretch: int, records: NDArray[Any]) -> None:
        for name, scores in self._contenders(records).items():
            self.tallies[name].add(stretch, scores)
            if name in self.last_fifth:
                self.last_fifth[name].add(stretch, scores)
        self.missed[stretch] += records["missed"].sum()
        self.masked[stretch] += masked(records).sum(axis=0)
        loop_us = np.clip(records["loop_us"], LATENCY_EDGES_US[0], LATENCY_EDGES_US[-1])
        self.latency_counts += np.histogram(loop_us, LATENCY_EDGES_US)[0]

    def _contenders(self, records: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """The agent's slots, and how the baselines would have done in those with a truth."""
        shape, known = self.trace.layout, np.isfinite(records["genie_rate"])
        genie = np.zeros(known.sum(), SLOT_SCORES)
        genie["effective_rate"] = genie["genie_rate"] = records["genie_rate"][known]
        genie["links"] = genie["top1"] = genie["within_1db"] = 1
        sweep = genie.copy()
        sweep["probes"] = shape.served_beams
        sweep["effective_rate"] *= shape.sweep_airtime
        fixed = np.zeros_like(genie)
        fixed["effective_rate"] = records["fixed_rate"][known]
        if self._fixed_sample:
            slots, rates = self._fixed_sample
            places = np.searchsorted(slots[:-1], own := records["slot"][known])
            fixed["effective_rate"] = np.where(slots[places] == own, rates[places], np.nan)
        fixed["genie_rate"], fixed["probes"] = genie["genie_rate"], 1
        return {
            AGENT: records,
            FIXED: fixed[np.isfinite(fixed["effective_rate"])],
            SWEEP: sweep,
            GENIE: genie,
        }


def _fixed_for_these_slots(trace: Trace, stage: Stage | None) -> tuple[Any, Any] | None:
    """Some slots and their rates, if the run's length has made other beams the best constant ones.

    The recorded yardstick is for the length that was first asked for.
    """
    config, truth = trace.config, stage and stage.truth
    if not (config and truth and trace.manifest.fixed_beams) or trace.is_study:
        return None
    if len(trace) == config.run.slots:
        return None
    slots = truth.survey_slots(range(len(trace)))
    beams, rates = truth.best_constant_beams(range(len(trace))), []
    for part in np.array_split(slots, -(-len(slots) // truth.block_slots)):
        nodes = zip(truth.during(part), beams, strict=True)
        channel = np.stack([node.through(np.full(len(part), beam)) for node, beam in nodes], axis=1)
        rates.append(joint_rate(channel, config.link.rate))
    return slots, np.concatenate(rates) * airtime(1, trace.layout.probe_s / config.slot_s)


def _edges(start: int, stop: int, length: float) -> NDArray[np.int64]:
    return np.linspace(start, stop, int(np.ceil((stop - start) / length)) + 1).astype(np.int64)
