"""Plays recorded slots to an agent, which sees only the probes that it asks for."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents import NO_BEAM, Agent
from ...agents.protocol import SideInfo
from ..errors import RunError
from ..loop.controller import Controller
from ..loop.decisions import Checker, Mistake, Probes
from ..loop.nodes import Confirmation
from ..loop.pace import Lockstep
from ..loop.records import PROBES, Round, SlotRecord, no_position
from ..loop.rows import score_as_measured, slot_rows
from ..phy.estimates import Estimates
from ..runs.learning import Learning
from ..runs.roster import agent_name
from ..runs.scoring import SweepScorer
from ..traces.dataset import BeamTable
from ..traces.events import ignore
from ..traces.layout import REWARD
from ..traces.summary import Summary
from .corpus import Corpus, Pass
from .position import recorded_fix, shift_m


class RecordedNodes:
    """`Nodes` and `Passes` that answer from the estimates of one recorded slot."""

    def __init__(self, nodes: int) -> None:
        self.new_pass, self.shift_m = True, 0.0
        self.as_asked = True
        """Whether the slot has held every probe that was asked of it."""
        self._nodes = np.arange(nodes)

    def seek(self, table: BeamTable, row: int, present: NDArray[np.bool_]) -> None:
        self._table, self._present, self.as_asked = table, present, True
        self._record, self._places = table.records[row], table.places[row]

    def holds(self, probes: Probes) -> bool:
        return bool((self._answered(probes.beams) == self._present).all())

    def begins(self, slot: int, estimates: Estimates | None) -> bool:
        begins, self.new_pass = self.new_pass, False
        return begins

    def locate(self, slot: int) -> SideInfo:
        return recorded_fix(self._record, self.shift_m)

    def probe(self, record: SlotRecord, probes: Probes, kind: int) -> Round:
        record.source = self._table.folder, int(self._record["slot"])
        round_ = self._round(kind, probes.beams)
        self.as_asked &= len(round_.silent) + self._present.sum() == len(self._present)
        return round_

    def serve(
        self,
        record: SlotRecord,
        unprobed: list[int],
        hold_s: float,
        following: SlotRecord,
        probes: Probes,
        meanwhile: Callable[[], None],
    ) -> tuple[Round, Confirmation]:
        """Each slot is played by itself, so the following one has no round yet."""
        return Round(PROBES, [], probes.beams), partial(self._confirm, record.commanded)

    def _confirm(self, commanded: list[int]) -> tuple[list[int], Round]:
        """Where the agent's beam was not measured, the reward is for the one that was served."""
        beams = np.array(commanded, np.int16)
        unknown = (self._places[self._nodes, beams] < 0) & (beams != NO_BEAM)
        beams[unknown] = self._record["served"][unknown]
        round_ = self._round(REWARD, beams[:, None])
        return round_.beams[:, 0].tolist(), round_

    def _answered(self, beams: NDArray[Any]) -> NDArray[np.bool_]:
        missing = (self._places[self._nodes[:, None], beams] < 0) & (beams != NO_BEAM)
        return self._present & ~missing.any(axis=1)

    def _round(self, kind: int, beams: NDArray[np.int16]) -> Round:
        table, answered = self._table, self._answered(beams)
        beams = np.where(answered[:, None], beams, np.int16(NO_BEAM))
        places = self._places[self._nodes[:, None], beams]
        round_ = Round(kind, np.flatnonzero(~answered).tolist(), beams)
        snr = table.snr[places]
        round_.estimates = Estimates(snr, table.channels(places), table.clipped[places], snr[:0])
        return round_


class Player:
    """A swept slot answers any probe and rewards any beam, and can be scored.

    In `training` nothing is scored, and a sweep's reward holds every beam's SNR. Other slots are
    then played too, off-policy, where the agent asks for the probes that they hold.
    """

    def __init__(self, corpus: Corpus, agent: Agent, training: bool) -> None:
        self._rules = rules = corpus.rules
        self.slots = 0
        """How many have been played with every probe that the agent asked for."""
        self.summary = Summary(rules.nodes, rules.served_beams)
        self.learning = Learning(agent, realtime=False, report=ignore)
        self._corpus, self._agent, self._training = corpus, agent, training
        self._nodes, self._scorer = RecordedNodes(len(rules.nodes)), SweepScorer(rules, 1)
        self._settled: list[SlotRecord] = []
        name = f"the agent {agent_name(corpus.config)}"
        locate = self._nodes.locate if corpus.has_position else no_position
        self._controller = Controller(
            rules,
            self._nodes,
            None,
            Lockstep(rules),
            self._nodes,
            self._settled.append,
            name,
            locate,
        )
        self._check, self._probes = Checker(rules), agent.start()

    def play(self, drive: Pass, stop: threading.Event) -> None:
        trace = self._corpus.open(drive.folder)
        self._nodes.new_pass, rules = True, self._corpus.rules_of(trace)
        self._controller.charge_by(rules, Lockstep(rules))
        self._nodes.shift_m = shift_m(trace, self._corpus.origin_deg)
        for span in trace.spans(drive.start, drive.stop):
            slots: NDArray[Any] = np.arange(span.start, span.stop)
            swept = slots % drive.sweep_every == 0 if drive.sweep_every else slots < 0
            if not self._training:
                slots, swept = slots[swept], swept[swept]
            self._play_span(BeamTable(trace, slots).in_order(rules.nodes), swept, stop)
            if self.learning.failure:
                raise RunError(self.learning.failure)
            if stop.is_set():
                return

    def _play_span(self, table: BeamTable, swept: NDArray[np.bool_], stop: threading.Event) -> None:
        # A node that missed a round of a sweep is silent for that slot.
        whole = (table.places[:, :, :-1] >= 0).all(axis=2)
        present = np.where(swept[:, None], whole, (table.places >= 0).any(axis=2))
        table.places[~present] = -1
        # An outage counts against the score. A slot that the recording's agent overran does not.
        playable = present.any(axis=1) | ~(table.records["missed"] | self._training)
        sweeps = table.snr[table.places[:, :, : self._rules.served_beams]]
        played = []
        for row in np.flatnonzero(playable).tolist():
            self._nodes.seek(table, row, present[row])
            if not stop.is_set() and (swept[row] or self._holds_probes()):
                # With an end that has passed, it plays this one slot.
                self._probes = self._controller.drive(self._agent, self._probes, end_slot=0)
                self._credit(self._settled[-1], sweeps[row] if swept[row] else None)
                played.append(row)
        if played and not self._training:
            self._score(table, played, sweeps[played])
        self._settled.clear()

    def _holds_probes(self) -> bool:
        try:
            return self._nodes.holds(self._check.probes(self._probes))
        except Mistake:
            return True  # for the controller to name

    def _credit(self, record: SlotRecord, sweep: NDArray[np.float32] | None) -> None:
        self.slots += self._nodes.as_asked
        if record.choice and self._nodes.as_asked:
            record.reward.sweep_snr = sweep if self._training else None
            self.learning.submit(record.reward)

    def _score(self, table: BeamTable, played: list[int], snr: NDArray[np.float32]) -> None:
        def through(beams: NDArray[Any]) -> NDArray[np.complex64]:
            places = np.take_along_axis(table.places[played], beams[..., None].astype(np.intp), 2)
            return table.channels(places[..., 0])

        rows = slot_rows(self._settled, self._rules)
        score_as_measured(rows, self._settled, self._rules)
        self.summary.add(self._scorer.scored(rows, self._settled, snr, through))
