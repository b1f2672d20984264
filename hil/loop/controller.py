"""The slot machine: probe rounds, then a serve, then the reward."""

import copy
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ...agents.protocol import NO_BEAM, Agent, Arrays, Beams, Decision, Measurement
from ..traces.layout import REWARD, TRUTH
from .decisions import Checker, Mistake, Probes, one_each, probes_of
from .nodes import Confirmation, Nodes
from .pace import Lockstep
from .passes import Passes
from .receivers import Receivers
from .records import PROBES, Choice, Locate, Round, SlotRecord, no_position
from .rewards import Ledger, charge, unprobed
from .rules import Rules


class Controller:
    """Runs slots for whoever makes the decisions, and hands each finished one to `on_slot`.

    A slot is settled (its reward worked out, `on_slot` called) off the control path: in lockstep
    with the loop's stopwatch paused, before the next slot is measured; in real time while the
    nodes hold the next served beams. `agent` names the one to blame for a bad decision.
    `receivers` is None where the nodes give estimates and no samples.
    """

    def __init__(
        self,
        rules: Rules,
        nodes: Nodes,
        receivers: Receivers | None,
        pace: Lockstep,
        passes: Passes,
        on_slot: Callable[[SlotRecord], None],
        agent: str = "the agent",
        locate: Locate = no_position,
    ) -> None:
        self._rules, self._nodes, self._receivers, self._pace = rules, nodes, receivers, pace
        self._passes, self._on_slot, self._agent = passes, on_slot, agent
        self._locate = locate
        self._count = count = len(rules.nodes)
        self._check, self._ledger = Checker(rules), Ledger(count, rules.formula)
        self._first_probes = self._no_probes = probes_of([[] for _ in range(count)])
        self._all_answered, self._no_gains = np.ones(count, np.bool_), np.zeros(count, np.int16)
        self._record, self._end_slot = self._new_slot(0), sys.maxsize
        self._pass_number, self._new_pass = -1, False
        self._commanded = [NO_BEAM] * count
        self._choices: deque[Choice] = deque()
        self._unsettled: deque[tuple[SlotRecord, Confirmation, SlotRecord]] = deque()
        self._mark = 0.0

    def start(self, probes: Beams) -> Measurement:
        """Take the first round of the slot at hand, through `probes` [nodes, width]."""
        try:
            checked = self._check.within_set(self._check.probes(probes), self._record.slot)
        except Mistake as mistake:
            raise mistake.of(self._agent, self._shown_slot()) from None
        self._first_probes = checked
        self._pace.start(self._record.slot)
        self._mark = time.perf_counter()
        return self._measure(checked, self._nodes.probe(self._record, checked, PROBES))

    def step(self, decision: Decision, policy_version: int = 0) -> Measurement:
        """Carry out a decision, and return the round that it asked for."""
        probes = self._accept(decision, policy_version)
        if decision.serve is None:
            return self._measure(probes, self._nodes.probe(self._record, probes, PROBES))
        self._catch_up()
        return self._measure(probes, self._serve(probes))

    def drive(
        self,
        agent: Agent,
        probes: Beams,
        end_slot: int,
        stopped: Callable[[], bool] = lambda: False,
    ) -> Beams:
        """Let `agent` decide until `end_slot` or `stopped`; returns the probes to go on with."""
        self._end_slot, self._check.free_steps = end_slot, agent.setup.learn_slots
        measurement = self.start(probes)
        while True:
            version = agent.policy_version
            decision = agent.decide(measurement)
            wanted = self._accept(decision, version)
            if decision.serve is None:
                measurement = self._measure(wanted, self._nodes.probe(self._record, wanted, PROBES))
                continue
            self._catch_up()
            if self._record.slot + 1 >= end_slot or stopped():
                self._serve(self._no_probes)
                self.settle()
                return wanted.beams
            measurement = self._measure(wanted, self._serve(wanted))

    def settle(self) -> None:
        """Credit the slots that have been served, if that is still to do."""
        while self._unsettled:
            record, confirm, stand_in = self._unsettled.popleft()
            if made := record.made:
                try:
                    made.ranking = self._check.ranking(made.ranking)
                except Mistake as mistake:
                    raise mistake.of(self._agent, made.slot) from None
            charge(record, self._rules.probe_cost)
            served, reward_round = confirm()
            if reward_round:
                self._add(record, reward_round)
            self._ledger.credit(record, served, stand_in)
            if self._receivers:
                self._receivers.step_gains(record)
            self._on_slot(record)

    def charge_by(self, rules: Rules, pace: Lockstep) -> None:
        """Go on with other times, as those of another recording of the same nodes and beams."""
        self._rules, self._pace = rules, pace

    @property
    def slot(self) -> int:
        """The one at hand."""
        return self._record.slot

    @property
    def has_pending_beams(self) -> bool:
        """Whether a decision is still to take effect."""
        return bool(self._choices)

    def state(self) -> Arrays:
        """What `restore` needs. Exact within a lockstep `on_slot`, unless beams are pending."""
        assert self._receivers
        return {
            "position": np.array([self._record.slot, self._pass_number]),
            "probes": self._first_probes.beams,
            "gains_db": np.array([self._record.gains_db, self._receivers.gains_db]),
            **self._receivers.state(),
            **self._ledger.state(),
        }

    def restore(self, state: Arrays) -> Beams:
        """Returns the probes to `start` with."""
        assert self._receivers
        slot, self._pass_number = state["position"].tolist()
        self._record = self._new_slot(slot)
        self._record.gains_db, self._receivers.gains_db = np.array(state["gains_db"], np.int16)
        self._receivers.restore(state)
        self._ledger.restore(state)
        if "served" in state:
            self._commanded = state["served"].tolist()
        return np.array(state["probes"], np.int16)

    def go_on_after(self, row: Any) -> None:
        """Put a new real-time controller after the recorded slot `row`."""
        position, gains_db = np.array([row["slot"] + 1, row["pass"]]), [row["gain_db"]] * 2
        self.restore({**self.state(), "position": position, "gains_db": np.array(gains_db)})

    def _accept(self, decision: Decision, policy_version: int) -> Probes:
        """Check a decision, queue the beams that it serves, and return its probes."""
        record, check = self._record, self._check
        try:
            probes = check.decision(decision, len(record.rounds), record.slot)
            if decision.serve is None:
                return probes
            beams = check.serve(decision.serve)
        except Mistake as mistake:
            raise mistake.of(self._agent, self._shown_slot()) from None
        if (ranking := decision.ranking) is not None:
            ranking = ranking.copy() if type(ranking) is np.ndarray else copy.deepcopy(ranking)
        record.made = Choice(beams, ranking, decision.memo, record.slot, self._shown_slot())
        if overrun := self._pace.slots_overrun(len(record.rounds)):
            record.made.overrun_slots, record.missed = overrun, True
        self._choices.append(record.made)
        record.policy_version, self._first_probes = policy_version, probes
        record.loop_s += (ready := time.perf_counter()) - self._mark
        self._mark = ready
        return probes

    def _catch_up(self) -> None:
        """Close the slots that ended while the decision was made: the old beams served them."""
        if not self._pace.realtime:
            return
        first = self._record
        late = min(self._pace.slots_late(first.slot), self._end_slot - 1 - first.slot)
        if late <= 0:
            return
        self._record = present = self._new_slot(first.slot + late)
        held = one_each(self._commanded)
        round_ = self._nodes.probe(present, held, REWARD)
        self._add(present, round_, held)
        served = [NO_BEAM if n in round_.silent else b for n, b in enumerate(self._commanded)]
        passed = [self._new_slot(slot) for slot in range(first.slot + 1, present.slot)]
        for record in (*passed, present):
            record.loop_s, record.policy_version = np.nan, first.policy_version
            self._begin_slot(record, None)
        for record in (first, *passed):
            record.commanded, record.missed, record.waited = self._commanded, True, 1.0
            record.time_s = time.time() - (present.slot - record.slot) * self._rules.slot_s
            self._unsettled.append((record, lambda: (served, None), present))

    def _serve(self, probes: Probes) -> Round:
        """Apply the beams that are due, and return the next slot's first round."""
        record, rules, choices = self._record, self._rules, self._choices
        delay = rules.delay_slots
        while choices and choices[0].step + choices[0].overrun_slots + delay <= record.slot:
            record.choice = choices.popleft()
            self._commanded = record.choice.beams
        record.commanded = self._commanded
        record.waited = self._pace.waited(record)
        if rules.sweep_every and record.slot % rules.sweep_every == 0:
            self._sweep(record)
        hold_s, record.time_s = self._pace.hold_s(record.slot), time.time()
        self._record = following = self._new_slot(record.slot + 1)
        following.loop_s = -hold_s
        round_, confirm = self._nodes.serve(
            record, unprobed(record), hold_s, following, probes, self.settle
        )
        self._unsettled.append((record, confirm, record))
        if not self._pace.realtime:
            paused = time.perf_counter()
            self.settle()
            self._mark += time.perf_counter() - paused
        return round_

    def _sweep(self, record: SlotRecord) -> None:
        """Capture every beam that the agent has not, as ground truth that it does not see."""
        began, every_beam = time.perf_counter(), set(range(self._rules.all_beams))
        rest = probes_of([sorted(every_beam.difference(own)) for own in record.probed])
        self._add(record, self._nodes.probe(record, rest, TRUTH))
        self._mark = time.perf_counter()
        self._pace.excuse(record.slot, self._mark - began)

    def _measure(self, probes: Probes, round_: Round) -> Measurement:
        record = self._record
        self._add(record, round_, probes)
        if (number := len(record.rounds) - 1) == 0:
            self._begin_slot(record, round_)
        new_pass, self._new_pass = self._new_pass, False
        answered = self._all_answered
        if round_.silent:
            answered = answered.copy()
            answered[round_.silent] = False
        snr, channel, clipped, _ = round_.estimates
        recording, slot = record.source or (None, record.slot)
        return Measurement(
            slot, number, new_pass, answered, round_.beams, snr, clipped, channel,
            record.slot, recording, record.side,
        )  # fmt: skip

    def _add(self, record: SlotRecord, round_: Round, charged: Probes | None = None) -> None:
        if self._receivers:
            self._receivers.estimate(round_, record.gains_db)
        record.rounds.append(round_)
        if charged is None:
            return
        lists = charged.lists
        if silent := round_.silent:
            record.unanswered = [*record.unanswered, *(n for n in silent for _ in lists[n])]
            lists = [[] if node in silent else own for node, own in enumerate(lists)]
        first = record.probed is self._no_probes.lists
        record.probed = lists if first else list(map(list.__add__, record.probed, lists))

    def _begin_slot(self, record: SlotRecord, round_: Round | None) -> None:
        record.new_pass = self._passes.begins(record.slot, round_.estimates if round_ else None)
        record.pass_number = self._pass_number = self._pass_number + record.new_pass
        self._new_pass |= record.new_pass
        record.side = self._locate(record.slot)

    def _shown_slot(self) -> int:
        return self._record.source[1] if self._record.source else self._record.slot

    def _new_slot(self, slot: int) -> SlotRecord:
        gains_db = self._receivers.gains_db if self._receivers else self._no_gains
        return SlotRecord(slot, gains_db, [0] * self._count, self._no_probes.lists)
