"""The slots of many simulated testbeds at once, in arrays.

A copy has what a `Controller` makes of one probe round and one serve a slot, in lockstep, with
nodes that never fail.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import NO_BEAM, Beams
from ...sim.exact import Doubles, Floats
from ..loop.pace import Lockstep
from ..loop.rules import Rules
from ..phy.estimates import NOISE_POWER
from ..phy.estimator import build_estimator
from ..phy.gain import gain_step_db
from ..phy.scores import airtime, joint_rate, link_rates
from .task import Task
from .worlds import Mask, Worlds

Channels = NDArray[np.complex64]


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
    """Arrays are [copies, nodes, ...]. Those of a copy that sits a step out do not change."""

    def __init__(self, task: Task, copies: int) -> None:
        config, (nodes, width) = task.config, task.first_probes.shape
        self._task, self._worlds = task, Worlds(task, copies)
        self._rules = rules = Rules.of(config, task.codebook, config.timing.probe_s)
        # To the estimator, every copy's nodes are just more nodes.
        self._estimator = build_estimator(
            config.model_copy(update={"nodes": config.nodes * copies})
        )
        self._fresh_state = build_estimator(config).state()
        self._delay = rules.delay_slots + Lockstep(rules).slots_overrun(1)
        left = np.array([airtime(width + extra, rules.probe_cost) for extra in (0, 1)])
        waiting = np.minimum(rules.round_cost, left)
        self._shares = np.column_stack([waiting, left - waiting])
        """Of a slot, on the old and the new beams: without, then with, a capture for the reward."""

        links, subcarriers = (copies, nodes), self._estimator.subcarriers
        self._copies = np.arange(copies)
        self._gains_db, self._next_gains_db = np.zeros((2, *links), np.int16)
        self._peaks, self._noises = np.zeros(links, np.uint16), np.zeros(links, np.float32)
        self._probes = np.zeros((*links, width), np.int16)
        self._probed = np.zeros((*links, width, subcarriers), np.complex64)
        self._old_beams = np.zeros(links, np.int16)
        self._old_channel = np.zeros((*links, subcarriers), np.complex64)
        self._queued_beams = np.zeros((copies, self._delay + 1, nodes), np.int16)
        self._queued_shares = np.zeros((copies, self._delay + 1, 2))
        self._observations = np.zeros((copies, *task.observation_space.shape), np.float32)

    def restart(self, seeds: Mapping[int, int]) -> Seen:
        """Put each of these copies in the first slot of its seed's world."""
        if seeds:
            chosen = np.isin(self._copies, list(seeds))
            self._worlds.restart(seeds)
            for name, array in self._estimator.state().items():
                fresh = self._fresh_state[name]
                array.reshape(-1, *fresh.shape)[chosen] = fresh
            self._gains_db[chosen] = self._next_gains_db[chosen] = (
                self._task.config.receiver.gain_db
            )
            self._old_beams[chosen] = self._queued_beams[chosen] = NO_BEAM
            self._old_channel[chosen] = 0
            self._probe(self._task.first_probes, chosen)
        return self._seen()

    def step(self, actions: NDArray[Any], active: Mask) -> tuple[Seen, Paid]:
        """Serve the beams that are due in the `active` copies, and probe their next slots."""
        serve, probes = self._task.decisions(actions)
        paid = self._serve(serve, active)
        self._step_gains(active)
        self._worlds.advance(active)
        self._probe(probes, active)
        return self._seen(), paid

    def _seen(self) -> Seen:
        return Seen(self._observations.copy(), self._worlds.slots.copy(), self._worlds.new_pass)

    def _probe(self, probes: Beams, active: Mask) -> None:
        rows = _rows(active)
        self._probes[rows] = probes if probes.ndim == 2 else probes[rows]
        self._peaks[rows] = self._noises[rows] = 0
        beams = np.where(active[:, None, None], self._probes, NO_BEAM)
        snr, channel = self._measure(beams, 0, are_probes=True)
        self._probed[rows] = channel.reshape(self._probed.shape)[rows]
        self._observations[rows] = self._task.observations(
            self._probes.reshape(snr.shape), snr, channel, self._worlds.positions_m
        )[rows]

    def _serve(self, beams: Beams, active: Mask) -> Paid:
        slots, rows, rules = self._worlds.slots, _rows(active), self._rules
        # A copy that sits out writes only to the entry that its next step writes again.
        made = self._copies, slots % (self._delay + 1)
        due = self._copies, (slots + 1) % (self._delay + 1)
        self._queued_beams[made] = beams
        served = np.where(active[:, None], self._queued_beams[due], NO_BEAM)
        captures = self._probes.shape[2] + self._sweep(active)
        was_probed = (self._probes == served[..., None]).any(axis=2)
        unprobed = np.where(was_probed, NO_BEAM, served)
        channel = self._measure(unprobed[..., None], captures)[1].reshape(self._old_channel.shape)
        self._take_probed(served, channel)

        self._queued_shares[made] = self._shares[(unprobed != NO_BEAM).any(axis=1).view(np.int8)]
        waiting, share = self._queued_shares[due].T
        reward = joint_rate(channel, rules.formula) * share
        if rules.round_cost:
            # No capture is spent on an old beam: unless it was measured again, its last one stands.
            known = self._old_channel.copy()
            known[self._worlds.new_pass] = 0
            self._take_probed(self._old_beams, known)
            kept = self._old_beams == served
            known[kept] = channel[kept]
            reward += joint_rate(known, rules.formula) * waiting
            self._old_beams[rows], self._old_channel[rows] = served[rows], channel[rows]
        chosen_in = np.where(slots < self._delay, slots, slots - self._delay)
        return Paid(reward, served, link_rates(channel), chosen_in)

    def _sweep(self, active: Mask) -> Any:
        """Take the sweeps of `record.sweep_every`, which the estimator and the gains learn from.

        Returns how many captures each node took.
        """
        every, beams = self._rules.sweep_every, self._rules.all_beams
        if not every or not (due := active & (self._worlds.slots % every == 0)).any():
            return 0
        skipped = np.zeros((*self._gains_db.shape, beams), np.bool_)
        np.put_along_axis(skipped, self._probes, True, axis=2)
        skipped[~due] = True
        counts = beams - skipped.sum(axis=2)
        if counts.any():
            rest = np.argsort(skipped, axis=2, kind="stable").astype(np.int16)
            rest[np.arange(beams) >= counts[..., None]] = NO_BEAM
            self._measure(rest, self._probes.shape[2])
        return counts

    def _take_probed(self, beams: Beams, channel: Channels) -> None:
        """Where one of `beams` was probed in this slot, put that measurement in `channel`."""
        matches = self._probes == beams[..., None]
        if matches.any():
            links = np.nonzero(matches.any(axis=2))
            channel[links] = self._probed[*links, matches[links].argmax(axis=1)]

    def _measure(
        self, beams: Beams, first_captures: Any, are_probes: bool = False
    ) -> tuple[Floats, Channels]:
        """The SNRs and channels [copies * nodes, width, ...] through `beams`, a round of each."""
        samples, peaks = self._worlds.capture(beams, first_captures, self._gains_db, are_probes)
        snr, channel, _, sync = self._estimator.estimate(
            samples, beams.reshape(peaks.shape), peaks, self._gains_db.ravel()
        )
        links = self._peaks.shape
        np.maximum(self._peaks, peaks.max(axis=1).reshape(links), out=self._peaks)
        np.maximum(self._noises, sync[:, 0, NOISE_POWER].reshape(links), out=self._noises)
        return snr, channel

    def _step_gains(self, active: Mask) -> None:
        """The next slot's gains were sent before this one ended, so it sets the one after."""
        config, used_db, sent_db = self._task.config, self._gains_db, self._next_gains_db
        if config.receiver.auto_gain:
            has_say = (used_db == sent_db) & (self._noises > 0) & active[:, None]
            step_db = gain_step_db(self._peaks / config.full_scale, self._noises) * has_say
            np.copyto(used_db, sent_db, where=active[:, None])
            if step_db.any():
                sent_db[:] = np.clip(sent_db + step_db, *config.receiver.gain_range_db)


def _rows(chosen: Mask) -> slice | Mask:
    """An index for these copies. A slice is much quicker than a mask."""
    return slice(None) if chosen.all() else chosen
