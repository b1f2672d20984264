"""What a slot is charged, and what its decision is credited with."""

import numpy as np

from ...agents.protocol import NO_BEAM, Arrays, Reward
from ..phy.scores import RateFormula, airtime, rates
from ..traces.layout import REWARD
from .records import PROBES, Channels, SlotRecord

MEASURED = PROBES, REWARD


def unprobed(record: SlotRecord) -> list[int]:
    """The beams in force that need a capture of their own for the reward; else `NO_BEAM`."""
    beams = record.commanded.copy()
    for node, own in enumerate(record.probed):
        if beams[node] in own:
            beams[node] = NO_BEAM
    return beams


def charge(record: SlotRecord, probe_cost: float) -> None:
    """Split the slot into probes, waiting and airtime.

    A node is charged for what it was asked, so one that fails saves no time.
    """
    counts = record.asked()
    for node, beam in enumerate(unprobed(record)):
        counts[node] += beam != NO_BEAM
    record.probes = max(counts)
    left = airtime(record.probes, probe_cost)
    record.waiting = min(record.waited, left)
    record.airtime = left - record.waiting
    if record.made:
        record.made.shares = record.waiting, record.airtime


def _lost_nodes(record: SlotRecord, served: list[int]) -> list[int]:
    """Those that missed a round, or did not confirm their beam."""
    lost = []
    for round_ in record.rounds:
        lost += round_.silent
    if served != record.commanded:
        lost += [node for node, beam in enumerate(served) if beam != record.commanded[node]]
    return lost


class Ledger:
    """Credits slots in their order, since each begins on the beams that the one before served."""

    def __init__(self, nodes: int, formula: RateFormula) -> None:
        self._formula = formula
        self._served = [NO_BEAM] * nodes
        self._channel: Channels | None = None

    def credit(self, record: SlotRecord, served: list[int], stand_in: SlotRecord) -> None:
        """Work out `record.reward`. `stand_in` holds the captures of a slot that passed unmeasured.

        No capture is spent on an old beam: unless it was probed again, its last reward stands.
        """
        nodes, _, subcarriers = stand_in.rounds[0].estimates.channel.shape
        record.channels = channels = np.zeros((2, nodes, subcarriers), np.complex64)
        if self._channel is not None and not record.new_pass:
            channels[1] = self._channel
        record.old = self._served
        if lost := _lost_nodes(record, served):
            record.old = [NO_BEAM if n in lost else beam for n, beam in enumerate(self._served)]
            channels[1, lost] = 0
        beams = np.array((served, record.old), np.int16)
        stand_in.measured(beams, MEASURED, channels)
        self._served, self._channel = served, channels[0]
        each, choice = rates(channels, self._formula), record.choice
        rate, old_rate = each.item(0, nodes), each.item(1, nodes)
        waiting, share = (choice and choice.shares) or (record.waiting, record.airtime)
        slot, step = (choice.slot, choice.step) if choice else (record.slot, record.slot)
        record.reward = Reward(
            slot, beams[0], each[0, :nodes], rate, rate * share + old_rate * waiting,
            choice and choice.memo, None, step,
        )  # fmt: skip

    def state(self) -> Arrays:
        if self._channel is None:
            return {}
        return {"served": np.array(self._served), "channel": self._channel.view(np.float32)}

    def restore(self, state: Arrays) -> None:
        if "served" in state:
            self._served = state["served"].tolist()
            self._channel = np.array(state["channel"]).view(np.complex64)
