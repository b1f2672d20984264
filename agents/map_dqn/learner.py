"""Q-learning, off the control path."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...compiling import fast_helper, fast_kernel
from ..network import Floats
from ..protocol import NO_BEAM, Arrays, Beams, Setup
from ..replay import Replay
from ..state import nest, pack_generator, restore_generator, unnest
from .actions import ACTIONS, FEATURES, SWEEP
from .choice import MOST_LOG, NATS_PER_DB, NETWORK, NEXT, NOW, SERVED
from .settings import MapDqnSettings
from .status import STATUS
from .track import BREADTH, LINK, SEEN, UNREAD_DB, WINS

if TYPE_CHECKING:
    from ..fitting import Fitter

REPLAY_ROWS, WARM_UP_ROWS, AVERAGING = 50_000, 2000, 0.1
"""The weights that act, and give targets, follow the trained ones at this rate."""
OWN_LINK, HIT_BONUS, WORST_SHARE = 0.015, 0.1, 0.1
"""A link's own rate counts this much beside the joint rate, so that weak links are kept too. Under
a budget, where probes take no time, finding the very best beam adds this many nats. A served beam
loses at most as if it had this share of the best one's SNR."""
WIDE_LEAST_DB, SEARCH_PROBES_PER_DB = -6.0, 2 / 3
"""A wide beam shows a path that it reads above this, and finding it takes four probes per 6 dB."""
LASTING_AIRTIME, LEAST_AIRTIME = 2e-3, 7e-4
"""What a cheap action would find is soon found anyway: at this share of a slot, its discount is
halved. A probe counts as taking at least so much."""
KEPT_VALUE, KEPT_SERVED, LEAST_KEPT, VALUE_FLOOR = 0.03, 0.25, 0.02, 0.003
"""Actions worth less are kept in proportion, likely serves this much more, and all at least so
often; the rare ones then weigh more. An error counts relative to the root of value plus floor."""
ROUND = 5
"""A memo is a slot's status, track and links, then for each round so many arrays: its nodes, their
actions, the actions' values, the probes that were chosen, and the actions' features."""


@fast_helper
def _added(old_db: float, new_db: float, others: float, bonus: float) -> float:
    """The nats that a link adds, beside the power `others` of the noise and the other links."""
    old, new = math.exp(NATS_PER_DB * old_db), math.exp(NATS_PER_DB * new_db)
    joint, own = math.log((others + new) / (others + old)), math.log((1 + new) / (1 + old))
    return joint + OWN_LINK * own + bonus * new / (others + new) if new_db > old_db else 0.0


@fast_kernel
def add_targets(
    state: Any, links: Any, outcome: Floats, parents: Beams, nodes: Any, offered: Beams,
    values: Floats, probes: Beams, later_nodes: Any, later_offered: Beams, later_values: Floats,
    narrow: int, discount: float, swept: bool, head: int, targets: Floats,
) -> None:  # fmt: skip
    """One output's `targets` [actions, 3] for a round, by the track `outcome` of its slot.

    Q(s, a) = gain(s, a) + discount * min(Q(s', a), price(a)): a gain that is left is lost again in
    the next slot, unless that one pays for the action. Of a node's beams only the best gains, so
    that gains add up; the rest goes to the wide beams and sweeps that hold the very best. Unless
    `swept`, only the `probes` have an unbiased outcome, and other actions keep their values.
    """
    status, bonus = state[0], HIT_BONUS * (state[0].budget > 0)
    for at, node in enumerate(nodes):
        seen_db, beams, share = outcome[node, SEEN, :narrow], offered[at], links[node].share
        others, top, then = math.exp(status.rate) * (1 - share), seen_db.argmax(), -1
        held_db, top_db = seen_db[beams[0]], seen_db[top]
        first_db = second_db = np.float32(UNREAD_DB)
        for one in beams:
            if 0 <= one < narrow:
                second_db = max(second_db, min(seen_db[one], first_db))
                first_db = max(first_db, seen_db[one])
        won = _added(second_db if held_db == first_db else held_db, first_db, others, bonus)
        rest, compared = (
            _added(first_db, top_db, others, bonus),
            min(held_db, second_db) > UNREAD_DB,
        )
        for place in range(len(later_nodes)):
            then = place if later_nodes[place] == node else then
        for index in range(ACTIONS if top_db > UNREAD_DB else 0):
            beam, row, is_sweep = beams[index], at * ACTIONS + index, index >= ACTIONS - 2
            known, gain, count, left = swept, 0.0, 1.0, values[row, NEXT]
            if 0 <= beam < narrow:
                gain = won * (seen_db[beam] == first_db)
                for probe in probes[node]:
                    known |= bool(compared and probe == beam and head != SERVED)
            elif head == SERVED or (beam == NO_BEAM and not is_sweep):
                continue
            elif is_sweep:
                whole = index == ACTIONS + SWEEP
                gain = rest * (whole or outcome[node, WINS, top] > 0)
                count = narrow if whole else status.usual
            else:
                holder, breadth_db = top, outcome[node, BREADTH, beam]
                while holder != NO_BEAM and holder != beam:
                    holder = np.int64(parents[node, holder])
                if holder == beam and top_db - breadth_db > WIDE_LEAST_DB:
                    gain = max(rest - status.price * SEARCH_PROBES_PER_DB * breadth_db, 0)
            for other in range(ACTIONS if then >= 0 and known else 0):
                if other == index if is_sweep else later_offered[then, other] == beam:
                    left = later_values[then * ACTIONS + other, NOW] or left  # 0 once it is read
            airtime = count * max(status.probe_cost, LEAST_AIRTIME)
            lasting = discount * airtime / (airtime + LASTING_AIRTIME)
            target = gain + lasting * min(left, count * status.price)
            if head == SERVED:
                kept = math.exp(NATS_PER_DB * (seen_db[beam] - top_db))
                target = max(-math.log(WORST_SHARE + (1 - WORST_SHARE) * kept), 0)
            if values[row, head] > 0:
                targets[row, head] = target if known else values[row, head]


class Learner:
    """Turns slots into experiences, and trains on from `weights`."""

    def __init__(self, setup: Setup, settings: MapDqnSettings, weights: Floats, parents: Beams):
        self.weights, self._setup, self._settings, self._parents = weights, setup, settings, parents
        self.replay = Replay(REPLAY_ROWS, rows=np.zeros(len(FEATURES) + 4, np.float32))
        """An experience: the features, a target for each output (-1 if none), and a weight."""
        self._generator, self._ahead = np.random.default_rng(setup.seed), max(setup.delay_slots, 1)
        self._slots: list[list[Any]] = []

    @cached_property
    def fitter(self) -> "Fitter":
        from ..fitting import Fitter  # loads torch, which a short run never needs

        return Fitter(NETWORK, self.weights, self._settings.learning_rate)

    def warm_up(self, state: Any, links: Any, track: Floats) -> None:
        """Load torch and the kernel now: they hold the interpreter, and real time cannot wait."""
        none = np.zeros(0, np.int64), np.zeros((0, ACTIONS), np.int16), np.zeros((0, 3), np.float32)
        self._add(state, links, track, (*none, none[1]), none, False, NOW, none[2])
        poisson_loss(self.fitter, self.replay["rows"])

    def learn(self, slot: list[Any]) -> float | None:
        """Take in a slot, and return the loss if an update was made."""
        if not self.take(slot) or len(self.replay) < WARM_UP_ROWS:
            return None
        rows = self.replay.sample(self._generator, self._settings.batch)["rows"]
        loss = self.fitter.step(poisson_loss(self.fitter, rows))
        self.weights = self.weights + np.float32(AVERAGING) * (self.fitter.weights() - self.weights)
        return loss

    def take(self, slot: list[Any]) -> bool:
        """Keep a slot. True if enough have come that they were made into experiences."""
        self._slots.append(slot)
        if len(slots := self._slots) < self._settings.update_every + self._ahead:
            return False
        self._slots, rounds = slots[-self._ahead :], []
        for number, (state, _, links, *own) in enumerate(slots[: -self._ahead]):
            last, later = slots[number + self._ahead][0][0], slots[number + 1][-ROUND:-2]
            if last["step"] - state[0]["step"] != self._ahead or last["since_pass"] < self._ahead:
                continue
            for end in range(ROUND, len(own) + 1, ROUND):
                *round_, features = own[end - ROUND : end]
                rounds.append((features, round_[2], targets := np.full_like(round_[2], -1)))
                chose_sweep = end == len(own) - ROUND and not state[0]["since_sweep"]
                for head in (NOW, NEXT, SERVED) if end == len(own) else (NOW,):
                    then, outcome = slots[number + (0, 1, self._setup.delay_slots)[head]][:2]
                    swept = bool(chose_sweep or then[0]["surveyed"])
                    self._add(state, links, outcome, round_, later, swept, head, targets)
        if rounds:
            features, values, targets = map(np.concatenate, zip(*rounds, strict=True))
            now, next_, loss = np.maximum(targets, values).T
            chance = np.maximum(now, next_) / KEPT_VALUE + KEPT_SERVED * (loss < 1)
            chance = np.clip(chance, LEAST_KEPT, 1)
            kept = np.flatnonzero(self._generator.random(len(chance)) < chance)
            rows = np.column_stack([features[kept], targets[kept], 1 / chance[kept]])
            self.replay.extend(rows=rows[targets[kept].max(axis=1) >= 0])
        return True

    def _add(
        self, state: Any, links: Any, outcome: Floats, own: Any, later: Any, *rest: Any
    ) -> None:
        beams, discount = self._setup.beams, self._settings.discount
        add_targets(state, links, outcome, self._parents, *own, *later, beams, discount, *rest)

    def state(self) -> Arrays:
        sizes = np.array([len(slot) for slot in self._slots], np.int64)
        state: Arrays = {"generator": pack_generator(self._generator), "slots": sizes}
        for number, slot in enumerate(self._slots):
            for at, array in enumerate(slot):
                state[f"{number}.{at}"] = array.view(np.uint8) if array.dtype.names else array
        fitter = self.fitter.state() if len(self.replay) >= WARM_UP_ROWS else {}
        return state | nest("fitter", fitter) | nest("replay", self.replay.state())

    def restore(self, state: Arrays) -> None:
        restore_generator(self._generator, state["generator"])
        for number, count in enumerate(state["slots"]):
            status, track, links, *rounds = (state[f"{number}.{at}"].copy() for at in range(count))
            self._slots.append([status.view(STATUS), track, links.view(LINK), *rounds])
        self.replay.restore(unnest("replay", state))
        if fitter := unnest("fitter", state):
            self.fitter.restore(fitter)


def poisson_loss(fitter: "Fitter", rows: Floats) -> Any:
    """Least at the targets' mean, even though most of them are near zero."""
    logs = fitter.model(rows[:, : len(FEATURES)])
    logs = logs - (logs.detach() - MOST_LOG).relu()  # capped as `choose` caps it, but not cut off
    targets, weights = logs.new_tensor(rows[:, len(FEATURES) :]).split(3, dim=1)
    weights = weights * (targets >= 0) / (logs.detach().exp() + VALUE_FLOOR).sqrt()
    targets = targets.relu()
    return (weights * (logs.exp() - targets - targets * logs + targets.xlogy(targets))).mean()
