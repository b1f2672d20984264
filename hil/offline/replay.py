"""Feeds a run's samples through today's estimator, controller and agent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...agents import NO_BEAM, Agent
from ...agents.protocol import SideInfo
from ..config import Config
from ..errors import InputError
from ..loop.controller import Controller
from ..loop.decisions import Probes, probes_of
from ..loop.nodes import Confirmation
from ..loop.pace import Lockstep
from ..loop.receivers import Receivers
from ..loop.records import PROBES, Round, SlotRecord
from ..loop.rules import Rules
from ..phy.codebook import build_codebook
from ..phy.estimates import Estimates
from ..runs.learning import Learning
from ..runs.policies import ready_agent
from ..runs.roster import agent_name, checked_agent
from ..traces import layout
from ..traces.events import ignore
from ..traces.policy import trusted_agent
from ..traces.reader import Trace
from .corpus import agent_config, recorded_setup
from .position import has_position, recorded_fix

SHOWN_BEAMS = 12


@dataclass(frozen=True)
class Replayed:
    slots: int
    """How many gave the recorded decisions."""
    difference: str | None
    """The first decision that differs, in words."""


class _Differs(Exception):
    def __init__(self, slot: int, what: str) -> None:
        super().__init__(f"slot {slot}: {what}")
        self.slot = slot


def replay(folder: Path, agent: str | None = None) -> Replayed:
    """`agent` stands in for the recorded one; a user's own must be named again, to trust it."""
    trace = Trace(folder)
    if trace.config is None or not trace.layout.capture_samples:
        raise InputError(f"{folder} holds no samples to replay; `beamloop eval` scores its powers")
    name = agent or trusted_agent(trace.config.run.agent, folder / layout.MANIFEST)
    config = agent_config(trace, name, {})
    starts = [s for rows in trace.blocks() for s in rows["slot"][rows["restarted"]].tolist()]
    try:
        with threadpool_limits(1):
            for start, stop in zip([0, *starts], [*starts, len(trace)], strict=True):
                if stop > start:
                    _replay_stretch(trace, config, start, stop)
    except _Differs as differs:
        text = str(differs)
        if config.realtime and checked_agent(config)[0].learns and not config.run.frozen:
            text += " (the run learned in real time, so its decisions depend on timing)"
        return Replayed(differs.slot, text)
    return Replayed(len(trace), None)


def _replay_stretch(trace: Trace, config: Config, start: int, stop: int) -> None:
    """The slots that one controller ran."""
    policy = trace.folder / layout.START_POLICY if config.run.policy else None
    setup, manifest = recorded_setup(trace, config), trace.manifest
    agent: Agent = ready_agent(config, setup, trace.layout.codebook, policy, manifest.fixed_beams)
    learning = Learning(agent, realtime=False, report=ignore)
    rules = Rules.of(config, build_codebook(config), trace.layout.probe_s)
    playback = _Playback(trace, rules, config.realtime, start, stop)

    def on_slot(record: SlotRecord) -> None:
        if record.choice:
            learning.submit(record.reward)

    name = f"the agent {agent_name(config)}"
    controller = Controller(
        rules, playback, Receivers(config), playback, playback, on_slot, name, playback.locate
    )
    if start:
        controller.go_on_after(trace.slots(start - 1)[0])
    controller.drive(agent, agent.start(), stop)


class _Slot(NamedTuple):
    record: Any
    captures: NDArray[Any]
    samples: NDArray[np.int16]


class _Playback(Lockstep):
    """The `Nodes`, the pace and the `Passes` of a recording. It raises _Differs at a deviation."""

    def __init__(self, trace: Trace, rules: Rules, realtime: bool, start: int, stop: int) -> None:
        super().__init__(rules)
        self.realtime, self._trace, self._names, self._stop = realtime, trace, rules.nodes, stop
        self._slots = _recorded_slots(trace, start, stop)
        self._slot = next(self._slots)

    def begins(self, slot: int, estimates: Estimates | None) -> bool:
        return bool(self._record(slot)["new_pass"])

    def locate(self, slot: int) -> SideInfo:
        return recorded_fix(self._record(slot)) if has_position(self._trace) else {}

    def slots_late(self, slot: int) -> int:
        late = 0
        while self.realtime and slot + late + 1 < self._stop:
            if self._record(slot + late + 1)["rounds"]:
                break
            late += 1
            if not self._record(slot + late)["missed"]:
                break
        return late

    def waited(self, record: SlotRecord) -> float:
        self._check_decision(record)
        return (
            float(self._record(record.slot)["waiting"]) if self.realtime else super().waited(record)
        )

    def probe(self, record: SlotRecord, probes: Probes, kind: int) -> Round:
        number = len(record.rounds)
        if kind == PROBES and number >= self._record(record.slot)["rounds"]:
            raise _Differs(
                record.slot, f"after round {number - 1} the agent probes on; the run served"
            )
        return self._round(record, number, probes, kind)

    def serve(
        self,
        record: SlotRecord,
        unprobed: list[int],
        hold_s: float,
        following: SlotRecord,
        probes: Probes,
        meanwhile: Callable[[], None],
    ) -> tuple[Round, Confirmation]:
        meanwhile()
        served = self._record(record.slot)["served"].tolist()
        wanted = [
            [] if NO_BEAM in pair else [pair[0]] for pair in zip(unprobed, served, strict=True)
        ]
        reward = None
        if any(wanted):
            reward = self._round(record, len(record.rounds), probes_of(wanted), layout.REWARD)
        last = following.slot >= self._stop
        first = (
            Round(PROBES, [], probes.beams) if last else self._round(following, 0, probes, PROBES)
        )
        return first, lambda: (served, reward)

    def _record(self, slot: int) -> Any:
        return (
            self._slot.record if self._slot.record["slot"] == slot else self._trace.slots(slot)[0]
        )

    def _check_decision(self, record: SlotRecord) -> None:
        then = self._record(record.slot)
        if len(record.rounds) < then["rounds"]:
            what = f"after round {len(record.rounds) - 1} the agent serves; the run probed on"
            raise _Differs(record.slot, what)
        if record.commanded != (served := then["commanded"].tolist()):
            what = f"the agent serves {record.commanded}; the run served {served}"
            raise _Differs(record.choice.step if record.choice else record.slot, what)

    def _round(self, record: SlotRecord, number: int, probes: Probes, kind: int) -> Round:
        while self._slot.record["slot"] < record.slot:
            self._slot = next(self._slots)
        then, captures, samples = self._slot
        silent = np.flatnonzero(then["silent_rounds"] >> np.uint64(number) & np.uint64(1)).tolist()
        shape = probes.beams.shape
        round_ = Round(kind, silent, probes.beams.copy(), np.zeros(shape, np.uint16))
        round_.samples = np.zeros((*shape, *samples.shape[1:]), np.int16)
        round_.beams[silent] = NO_BEAM
        in_round = captures["round"] == number
        for node, name in enumerate(self._names):
            own = np.flatnonzero(in_round & (captures["node"] == node))
            asked, recorded = probes.lists[node], captures["beam"][own].tolist()
            if node not in silent and recorded != asked:
                what = f"{name} is to probe {_listed(asked)}; the run probed {_listed(recorded)}"
                raise _Differs(record.slot, f"in round {number} {what}")
            if node not in silent and (gain_db := record.gains_db[node]) != then["gain_db"][node]:
                what = f"{name} is given a gain of {gain_db} dB; the run, {then['gain_db'][node]}"
                raise _Differs(record.slot, what)
            round_.peaks[node, : len(own)] = captures["peak"][own]
            round_.samples[node, : len(own)] = samples[own]
        return round_


def _recorded_slots(trace: Trace, start: int, stop: int) -> Iterator[_Slot]:
    for span in trace.spans(start, stop):
        captures, counts = trace.captures(span), trace.capture_counts(span)
        samples, ends = trace.samples(captures), counts.cumsum()
        for record, first, end in zip(trace.slots(span), ends - counts, ends, strict=True):
            yield _Slot(record, captures[first:end], samples[first:end])


def _listed(beams: list[int]) -> str:
    more = f" and {len(beams) - SHOWN_BEAMS} more" if len(beams) > SHOWN_BEAMS else ""
    return f"{beams[:SHOWN_BEAMS]}{more}"
