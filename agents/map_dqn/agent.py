"""The agent: one round from top to bottom, the map's upkeep, and what is saved."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..network import Floats, forward
from ..protocol import NO_BEAM, Agent, Arrays, Beams, Decision, Measurement, Reward, Settings, Setup
from ..state import nest, unnest
from ..tracker import beam_lists
from . import belief
from .actions import ACTIONS, FEATURES, SWEEP, describe, propose
from .choice import FIRST_PRICE, NETWORK, PROBE, SERVE, by_rule, choose, set_prices
from .learner import Learner
from .radio_map import NOWHERE_M, USUAL_CONTRAST_DB, RadioMap, oldest_first, remember
from .settings import MapDqnSettings
from .status import STATUS
from .survey import Survey
from .track import AGE, DETECTED_DB, FLOOR_DB, LINK, SEEN, WINS, new_track, observe

PRETRAINED = Path(__file__).with_name("pretrained.npy")
NEW_MISFIT = 0.4
"""In scored slots, a full map takes in only sweeps and slots that it matches worse than this."""


class MapDqn(Agent):
    """`decide` alone touches the track and the map; `learn` only swaps in new `weights`."""

    settings_type: ClassVar[type[Settings]] = MapDqnSettings
    learns, features = True, "map-dqn-1"
    max_epochs = 1
    """A second time round, the map would hold each slot's own answer."""

    def __init__(self, setup: Setup, settings: MapDqnSettings) -> None:
        super().__init__(setup, settings)
        self._state: Any = np.zeros(1, STATUS)
        self._status = status = self._state[0]
        status["probe_cost"], status["round_cost"] = setup.probe_cost, setup.round_cost
        status["budget"], status["budget_price"] = setup.probe_budget or 0, FIRST_PRICE
        status["delay"], status["max_rounds"] = setup.delay_slots, settings.max_rounds
        status["moves"], status["contrast_db"] = settings.motion, USUAL_CONTRAST_DB
        status["step"] = self._step = -1
        self._track, self._neighbours, self._parents = new_track(setup)
        self._links = np.zeros(setup.nodes, LINK)
        self._map = RadioMap.empty(setup.nodes, setup.beams, settings.map_sweeps)
        # With a whole probe set to go by, a node finds a closer row by itself.
        groups = 1 if settings.sharing and not setup.probe_set else setup.nodes
        self._costs = np.zeros((groups, belief.COST_LINES, settings.map_sweeps), np.float32)
        self._matches = np.zeros((groups, belief.MATCHES), belief.MATCH)
        every_slot = setup.probe_set and "learn_sweeps" not in settings.model_fields_set
        sweeps = 2 * setup.learn_slots if every_slot else settings.learn_sweeps
        self._survey = Survey(setup, sweeps, settings.map_sweeps)
        self._rounds: list[Any] = []
        self._held: Decision | None = None
        self._position_m = [NOWHERE_M, NOWHERE_M]
        untrained = NETWORK.initial_weights(np.random.default_rng(setup.seed))
        self.start_from(np.load(PRETRAINED) if settings.pretrained else untrained)
        if setup.realtime and not setup.frozen:
            remember(self._state.copy(), self._map.levels[:0], self._map.tops, self._track)
            self.learner.warm_up(self._state, self._links, self._track)

    def start_from(self, weights: Floats) -> None:
        self.weights = weights
        self.learner = Learner(self.setup, self.settings, weights, self._parents)

    def start(self) -> Beams:
        fixed = self.setup.probe_set and self._step + 1 >= self.setup.learn_slots
        return self.setup.on_every_node(self.setup.probe_set if fixed else [0])

    def decide(self, measurement: Measurement) -> Decision:
        if self._held is not None:
            return self._finish(self._held, measurement)
        setup, state, track, links = self.setup, self._state, self._track, self._links
        costs, matches, (levels, tops, marks) = self._costs, self._matches, self._map
        beams, snr, answered = measurement.beams, measurement.snr, measurement.answered
        grid, narrow = (track, links, self._neighbours, self._parents), self._neighbours.shape[1]
        slots, new_pass = 0, measurement.new_pass
        if measurement.round == 0:
            slots = max(measurement.step - self._step, 1)
            self._step, self._rounds = measurement.step, []
            if setup.probe_set:
                self._status["has_probe_set"] = self._step >= setup.learn_slots
            if setup.has_position:
                self._position_m = np.fmin(measurement.side["position_m"], NOWHERE_M).tolist()
            at_m = self._position_m
            belief.advance(state, costs, levels, marks, track, links, matches, new_pass, *at_m)
        observe(*grid, beams, snr, slots, new_pass)
        nodes = set_prices(state, track, links, narrow, answered, beams.shape[1], slots, new_pass)
        belief.locate(state, costs, levels, marks, track, beams, snr, matches)
        offered = propose(state, *grid, tops, matches, nodes)
        rows = np.zeros((len(nodes) * ACTIONS, len(FEATURES)), np.float32)
        belief.foresee(state, levels, track, matches, nodes, offered, rows)
        describe(state, *grid, nodes, offered, rows)
        network = self.settings.network
        values = forward(self.weights, NETWORK.widths, rows) if network else by_rule(rows)
        verdict, probes, ranking = choose(state, track, links, narrow, nodes, offered, values)
        self._rounds += nodes, offered, values, probes, rows
        if verdict != SERVE:
            return Decision(probes if verdict == PROBE else self._unread(verdict, answered))
        if setup.probe_set and self._step + 1 >= setup.learn_slots:
            probes = self.start()
        decision = Decision(probes, ranking[:, 0].copy(), None, ranking)
        if setup.frozen:
            return decision
        due = self._step < setup.learn_slots and self._survey.is_due(self._status)
        if due and (rest := self._unread(SWEEP, answered)).size:
            self._held = decision
            return Decision(rest)
        return self._finish(decision, None)

    def _unread(self, sweep: int, answered: Any) -> Beams:
        wanted = (self._track[:, AGE] > 0) & ((self._track[:, WINS] > 0) | (sweep == SWEEP))
        return beam_lists(wanted[:, : self.setup.beams] & answered[:, None])

    def _finish(self, decision: Decision, survey: Measurement | None) -> Decision:
        """Remember the slot. Planning never sees a survey, so it learns as if it were scored."""
        status, track, (levels, tops, marks) = self._status, self._track.copy(), self._map
        self._held, status["surveyed"] = None, survey is not None
        if survey:
            nodes, columns = np.nonzero(survey.beams != NO_BEAM)
            seen_db = 10 * np.log10(np.maximum(survey.snr[nodes, columns], 10 ** (FLOOR_DB / 10)))
            track[nodes, SEEN, survey.beams[nodes, columns]] = seen_db
            status["heard"] |= seen_db.max(initial=FLOOR_DB) > DETECTED_DB
        decision.memo = [self._state.copy(), track, self._links.copy(), *self._rounds]
        room = self._step < self.setup.learn_slots or status["added"] < len(tops)
        news = room or not status["since_sweep"] or status["misfit"] > NEW_MISFIT
        # An idle lab's noise would push out all that was learned.
        if news and status["heard"] and self.settings.map and not status["has_probe_set"]:
            marks[:, status["added"] % len(tops)] = status["since_pass"] == 0, *self._position_m
            remember(self._state, levels, tops, track)
        return decision

    def learn(self, reward: Reward) -> float | None:
        if not (self.settings.network and reward.memo and reward.memo[0][0]["heard"]):
            return None
        if (loss := self.learner.learn(reward.memo)) is not None:
            self.weights = self.learner.weights
            self.policy_version += 1
        return loss

    def policy(self) -> Arrays:
        policy = {"network": self.weights, "budget_price": self._state["budget_price"].copy()}
        return policy | nest("map", self._map.export(self._state))

    def load_policy(self, policy: Arrays) -> None:
        if "weights" in policy:  # of version 0.1, for other inputs, so only its map carries over
            policy = policy | {"network": self.weights, "budget_price": np.array([FIRST_PRICE])}
        weights, price = NETWORK.checked(policy.get("network")), policy.get("budget_price")
        if price is None or price.shape != (1,) or not 0 <= price[0] < np.inf:
            raise ValueError("it has no valid price of a probe")
        self._map.load(self._state, unnest("map", policy))
        self._state["added"] *= self.settings.map
        self._state["budget_price"], self._track[:, WINS] = price, 0
        for node, beams in enumerate(self._map.tops[: self._status["added"], :, 0].T):
            while (beams := beams[beams != NO_BEAM]).size:
                np.add.at(self._track[node, WINS], beams, 1)
                beams = self._parents[node, beams]
        self.start_from(weights)

    def state(self) -> Arrays:
        state: Arrays = {name: array.copy() for name, array in self._memory().items()}
        state["version"] = np.array([self.policy_version, self._step])
        state["network"] = self.weights
        return state | nest("learner", self.learner.state())

    def restore(self, state: Arrays) -> None:
        self._survey.counts[:] = state["survey.counts"]
        if old := unnest("board", state):  # of version 0.1
            levels = oldest_first(old["levels"], old["ledger.added"][0])
            known = {"levels": levels, "contrast_db": old["ledger.contrast_db"]}
            self.policy_version = int(state["version"][0])
            self.load_policy({"weights": state["weights"]} | nest("map", known))
            return
        self.policy_version, self._step = state["version"].tolist()
        self.start_from(NETWORK.checked(state["network"]))
        self.learner.restore(unnest("learner", state))
        for name, array in self._memory().items():
            array[...] = state[name]

    def _memory(self) -> Arrays:
        """Views of all that is carried from slot to slot, with records as bytes."""
        records = {"status": self._state, "links": self._links, "matches": self._matches}
        records = {name: array.view(np.uint8) for name, array in records.items()}
        arrays = {"track": self._track, "costs": self._costs, "survey.counts": self._survey.counts}
        return {**records, **arrays, **self._map._asdict()}
