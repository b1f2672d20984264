"""How time passes while the controller decides."""

import math

from .clock import Clock
from .records import SlotRecord
from .rules import Rules


class Lockstep:
    """The world waits for each decision, and charges `timing.round_s` for every round."""

    realtime = False

    def __init__(self, rules: Rules) -> None:
        self._round_cost = rules.round_cost

    def start(self, slot: int) -> None:
        """`slot` begins now."""

    def slots_late(self, slot: int) -> int:
        """How many slots have ended since `slot` began."""
        return 0

    def waited(self, record: SlotRecord) -> float:
        """The share of the slot that has gone on waiting for decisions."""
        return len(record.rounds) * self._round_cost

    def slots_overrun(self, rounds: int) -> int:
        """How many further slots the trips of these `rounds` reach into. Real time measures it."""
        slots = rounds * self._round_cost - 1e-9
        return 0 if slots <= 1 or self.realtime else math.ceil(slots) - 1

    def excuse(self, slot: int, duration_s: float) -> None:
        """The last `duration_s` are not charged, so they must not make `slot` late."""

    def hold_s(self, slot: int) -> float:
        """The time until `slot` ends."""
        return 0.0


class RealTime(Lockstep):
    """Slots follow `clock`. Only a radio's probes take their charged time on it."""

    realtime = True

    def __init__(self, rules: Rules, clock: Clock, probes_take_time: bool) -> None:
        super().__init__(rules)
        self._now, self._slot_s = clock.now, rules.slot_s
        self._probe_cost = rules.probe_cost * probes_take_time
        self._origin_s = 0.0

    def start(self, slot: int) -> None:
        self._origin_s = self._now() - slot * self._slot_s

    def slots_late(self, slot: int) -> int:
        return max(int(self._elapsed(slot)), 0)

    def waited(self, record: SlotRecord) -> float:
        return max(self._elapsed(record.slot) - max(record.asked()) * self._probe_cost, 0.0)

    def excuse(self, slot: int, duration_s: float) -> None:
        self._origin_s += min(duration_s, max(self._elapsed(slot) - 1, 0.0) * self._slot_s)

    def hold_s(self, slot: int) -> float:
        return max(1 - self._elapsed(slot), 0.0) * self._slot_s

    def _elapsed(self, slot: int) -> float:
        """Since `slot` began, in slots."""
        return (self._now() - self._origin_s) / self._slot_s - slot
