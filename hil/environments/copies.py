"""The slots of many simulated testbeds at once, in arrays.

A copy has what a `Controller` makes of one probe round and one serve a slot, in lockstep, with
nodes that never fail. To the receivers and the slot's record, the copies' nodes are one long row.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import NO_BEAM, Beams
from ...sim.exact import Doubles, Floats
from ..loop.pace import Lockstep
from ..loop.receivers import Receivers
from ..loop.records import PROBES, Channels, Round, SlotRecord
from ..loop.rewards import MEASURED
from ..loop.rules import Rules
from ..phy.scores import airtime, rates
from ..traces.layout import REWARD, TRUTH
from .task import Task
from .worlds import Mask, Worlds

NO_GAIN_DB = -1000
"""A slot that was taken at this gain has no say in the next ones."""


class Seen(NamedTuple):
    """The slot at hand of each copy."""

    observation: Floats
    slot: NDArray[np.int64]
    new_pass: Mask


class Paid(NamedTuple):
    """The slot that each copy has ended."""

    reward: Doubles
    served: Beams
    link_rates: Floats
    reward_slot: NDArray[np.int64]


class Copies:
    """A link is a node of a copy. Nothing changes for a copy that sits a step out."""

    def __init__(self, task: Task, copies: int) -> None:
        config, (self._nodes, width) = task.config, task.first_probes.shape
        self._task, self._worlds, self._copies = task, Worlds(task, copies), np.arange(copies)
        self._rules = rules = Rules.of(config, task.codebook, config.timing.probe_s)
        self._receivers = Receivers(config.model_copy(update={"nodes": config.nodes * copies}))
        self._gains_db = self._receivers.gains_db.copy()
        """[links], in the slot at hand."""
        self._probes: Round | None = None
        self._old_beams: Beams = np.full(copies * self._nodes, NO_BEAM, np.int16)
        self._old_channel: Channels = np.zeros((len(self._old_beams), 1), np.complex64)

        self._delay = rules.delay_slots + Lockstep(rules).slots_overrun(1)
        self._queued_beams = np.zeros((copies, self._delay + 1, self._nodes), np.int16)
        self._queued_shares = np.zeros((copies, self._delay + 1, 2))
        left = np.array([airtime(width + extra, rules.probe_cost) for extra in (0, 1)])
        waiting = np.minimum(rules.round_cost, left)
        self._shares = np.column_stack([left - waiting, waiting])
        """Of a slot, on the new and the old beams: without, then with, a capture for the reward."""

    def restart(self, seeds: Mapping[int, int]) -> Seen:
        """Put each of these copies in the first slot of its seed's world. At first, name all."""
        if seeds:
            chosen = np.isin(self._copies, list(seeds))
            links, fresh = chosen.repeat(self._nodes), Receivers(self._task.config)
            self._worlds.restart(seeds)
            state = self._receivers.state()
            for name, array in fresh.state().items():
                state[name].reshape(-1, *array.shape)[chosen] = array
            self._receivers.restore(state)
            self._gains_db[links] = self._receivers.gains_db[links] = fresh.gains_db[0]
            self._old_beams[links] = self._queued_beams[chosen] = NO_BEAM
            self._probe(np.tile(self._task.first_probes, (len(chosen), 1)), links)
        return self._seen()

    def step(self, actions: NDArray[Any], active: Mask) -> tuple[Seen, Paid]:
        """Serve the beams that are due in the `active` copies, and probe their next slots."""
        assert self._probes, "restart comes first"
        (serve, probes), links = self._task.decisions(actions), active.repeat(self._nodes)
        record = SlotRecord(0, np.where(links, self._gains_db, NO_GAIN_DB), [], [])
        record.rounds.append(self._probes)
        paid = self._serve(record, serve, links)
        # The next slot's gains went out with the serve, so this slot sets those of the one after.
        self._gains_db = np.where(links, self._receivers.gains_db, self._gains_db)
        self._receivers.step_gains(record)
        self._worlds.advance(active)
        self._probe(probes.reshape(len(links), -1), links)
        return self._seen(), paid

    def _seen(self) -> Seen:
        assert self._probes
        worlds, (snr, channel, *_) = self._worlds, self._probes.estimates
        observations = self._task.observations(self._probes.beams, snr, channel, worlds.positions_m)
        return Seen(observations, worlds.slots.copy(), worlds.new_pass)

    def _probe(self, beams: Beams, links: Mask) -> None:
        """Open these links' slots with `beams` [links, width]."""
        old = self._probes
        if not old or links.all():
            self._probes = self._round(PROBES, beams, 0)
            return
        new = self._round(PROBES, np.where(links[:, None], beams, NO_BEAM), 0)
        for kept, taken in zip(_arrays(old), _arrays(new), strict=True):
            kept[links] = taken[links]

    def _serve(self, record: SlotRecord, beams: Beams, links: Mask) -> Paid:
        """As `rewards.charge` and `Ledger.credit`, for `beams` [copies, nodes]."""
        slots, probes, copies = self._worlds.slots, record.rounds[0], len(beams)
        # A copy that sits out writes only to the entry that its next step writes again.
        made = self._copies, slots % (self._delay + 1)
        due = self._copies, (slots + 1) % (self._delay + 1)
        self._queued_beams[made] = beams
        served = np.where(links, self._queued_beams[due].ravel(), NO_BEAM)
        captures = probes.beams.shape[1] + self._sweep(record, links)
        unprobed = np.where((probes.beams == served[:, None]).any(axis=1), NO_BEAM, served)
        record.rounds.append(self._round(REWARD, unprobed[:, None], captures))
        has_capture = (unprobed != NO_BEAM).reshape(copies, -1).any(axis=1)
        self._queued_shares[made] = self._shares[has_capture.view(np.int8)]

        # The old beams matter only if a slot waits on them.
        in_force = np.array([served, self._old_beams][: 2 if self._rules.round_cost else 1])
        channels = np.zeros((*in_force.shape, probes.estimates.channel.shape[2]), np.complex64)
        if len(in_force) > 1:
            channels[1] = self._old_channel
            channels[1, self._worlds.new_pass.repeat(self._nodes)] = 0
        record.measured(in_force, MEASURED, channels)
        if len(in_force) > 1:
            self._old_beams = np.where(links, served, self._old_beams)
            self._old_channel = np.where(links[:, None], channels[0], self._old_channel)
        each = rates(channels.reshape(-1, self._nodes, channels.shape[2]), self._rules.formula)
        each = each.reshape(len(in_force), copies, -1)
        reward = (each[..., -1] * self._queued_shares[due].T[: len(each)]).sum(axis=0)
        chosen_in = np.where(slots < self._delay, slots, slots - self._delay)
        return Paid(reward, served.reshape(copies, -1), each[0, :, :-1], chosen_in)

    def _sweep(self, record: SlotRecord, links: Mask) -> Any:
        """Take the sweeps of `record.sweep_every`, which the estimator and the gains learn from.

        Returns how many captures each link took.
        """
        every, beams = self._rules.sweep_every, self._rules.all_beams
        if not every:
            return 0
        due = links & (self._worlds.slots % every == 0).repeat(self._nodes)
        if not due.any():
            return 0
        skipped = np.repeat(~due[:, None], beams, axis=1)
        np.put_along_axis(skipped, record.rounds[0].beams, True, axis=1)
        counts = beams - skipped.sum(axis=1)
        rest = np.argsort(skipped, axis=1, kind="stable").astype(np.int16)
        rest[np.arange(beams) >= counts[:, None]] = NO_BEAM
        record.rounds.append(self._round(TRUTH, rest, record.rounds[0].beams.shape[1]))
        return counts

    def _round(self, kind: int, beams: Beams, first_captures: Any) -> Round:
        samples, peaks = self._worlds.capture(beams, first_captures, self._gains_db, kind == PROBES)
        round_ = Round(kind, [], beams, peaks, samples)
        self._receivers.estimate(round_, self._gains_db)
        return round_


def _arrays(round_: Round) -> tuple[NDArray[Any], ...]:
    return round_.beams, round_.peaks, *round_.estimates
