"""`dqn`: deep Q-learning with a head per node, from one fixed round of probes."""

from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from .features import Fingerprint
from .network import Floats, Network, forward
from .protocol import (
    NO_BEAM,
    Agent,
    Arrays,
    Beams,
    Decision,
    Measurement,
    Reward,
    Settings,
    Setup,
)
from .ranking import ranked
from .replay import Replay
from .state import nest, pack_generator, restore_generator, unnest

Share = Annotated[float, Field(ge=0, le=1)]


class DqnSettings(Settings):
    hidden: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field((128, 128), max_length=32)
    """The widths of the hidden layers."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """Adam's step size."""
    discount: float = Field(0.0, ge=0, lt=1)
    """The weight of the next slot's value. Zero will do, since a beam does not move the car."""
    batch: int = Field(96, ge=1, le=65536)
    """Experiences per update."""
    update_every: int = Field(1, ge=1)
    """Slots between updates."""
    learn_sweeps: int = Field(0, ge=0)
    """The opening slots in which it also sweeps, and so learns every beam's reward at once."""
    replay_slots: int = Field(20_000, ge=1, le=10_000_000)
    """The size of the replay memory."""
    target_every: int = Field(100, ge=1)
    """Updates between copies to the target network."""
    epsilon_start: Share = 1.0
    """The first chance that a node serves a random beam."""
    epsilon_floor: Share = 0.02
    """The last such chance."""
    epsilon_decay: Share = 0.0005
    """How much it falls each slot."""
    epsilon_unscored: Share = 0.4
    """The least such chance in a study's unscored slots, where exploring is free."""
    reward_scale: float = Field(0.25, gt=0)
    """Multiplies a rate in bit/s/Hz to give the reward."""

    @model_validator(mode="after")
    def _sweeps_need_no_discount(self) -> Self:
        if self.learn_sweeps and self.discount:
            raise ValueError("learn_sweeps needs discount = 0")
        return self


class Dqn(Agent):
    """Q(features)[node, beam] is the rate that the node's own link gets from the beam."""

    settings_type: ClassVar[type[Settings]] = DqnSettings
    learns = True
    features = Fingerprint.name

    def __init__(self, setup: Setup, settings: DqnSettings) -> None:
        super().__init__(setup, settings)
        self._fingerprint = Fingerprint(setup)
        self._network = Network(
            [self._fingerprint.size, *settings.hidden, setup.nodes * setup.beams]
        )
        self._explorer, self._sampler = np.random.default_rng(setup.seed).spawn(2)
        self._weights = self._target = self._network.initial_weights(self._sampler)
        self._epsilon = 0.0 if setup.frozen else settings.epsilon_start
        self._updates = 0
        self._waiting: Arrays = {}
        self._sweep_slots = 0 if setup.frozen else settings.learn_sweeps
        if setup.probe_set and self._sweep_slots > setup.learn_slots:
            raise ValueError("with run.probe_set, learn_sweeps must fit in the unscored slots")
        own = self._fingerprint.probes[0].tolist()
        every = list(dict.fromkeys([*own, *range(setup.beams)]))
        self._with_sweep = setup.on_every_node(every)
        self._sweep_columns = np.argsort(every)[: setup.beams]
        if setup.frozen:
            return
        from .fitting import Fitter

        self._fitter = Fitter(self._network, self._weights, settings.learning_rate)
        features = np.zeros(self._fingerprint.size, np.float32)
        self._replay = Replay(
            settings.replay_slots,
            features=features,
            beams=np.zeros(setup.nodes, np.int64),
            rewards=np.zeros(setup.nodes, np.float32),
            **({"next_features": features} if settings.discount else {}),
        )
        places = settings.replay_slots if settings.discount else 0
        self._next_values = np.full((places, setup.nodes), np.nan, np.float32)
        snr = np.zeros((setup.nodes, setup.beams), np.float32)
        self._sweeps = Replay(settings.replay_slots, features=features, snr=snr)

    def start(self) -> Beams:
        return self._probes(0)

    def decide(self, measurement: Measurement) -> Decision:
        features, probes = self._fingerprint(measurement), self._probes(measurement.step + 1)
        epsilon = self._epsilon
        if epsilon:
            self._epsilon = max(epsilon - self.settings.epsilon_decay, self.settings.epsilon_floor)
        if measurement.step < self._sweep_slots:
            self._epsilon = self.settings.epsilon_floor  # sweeps have done the exploring
            snr = measurement.snr.take(self._sweep_columns, axis=1)
            beams, ranking = ranked(snr)
            return Decision(probes, beams, (features[0], snr), ranking)
        if measurement.step < self.setup.learn_slots and not self.setup.frozen:
            epsilon = max(epsilon, self.settings.epsilon_unscored)
        values = forward(self._weights, self._network.widths, features)
        beams, ranking = ranked(values.reshape(self.setup.nodes, -1))
        return Decision(probes, self.choose(values, beams, epsilon), (features[0], None), ranking)

    def _probes(self, slot: int) -> Beams:
        return self._with_sweep if slot < self._sweep_slots else self._fingerprint.probes

    def choose(self, values: Floats, beams: Beams, epsilon: float) -> Beams:
        """What to serve, given `values` [1, nodes * beams] and each node's best `beams` by them."""
        if epsilon:
            chance, pick = self._explorer.random((2, self.setup.nodes))
            np.copyto(beams, pick * self.setup.beams, "unsafe", chance < epsilon)
        return beams

    def best_values(self, values: Floats) -> Floats:
        """max over beams of Q, [batch, nodes], from `values` [batch, nodes, beams]."""
        return values.max(axis=2)

    def learn(self, reward: Reward) -> float | None:
        features, snr = reward.memo
        snr = snr if reward.sweep_snr is None else reward.sweep_snr
        due = reward.step % self.settings.update_every == 0
        if snr is not None and not self.settings.discount:
            self._sweeps.add(features=features, snr=snr)
            return self._update_from_sweeps() if due else None
        rewards = self.rewards(reward) * np.float32(self.settings.reward_scale)
        experience = {"features": features, "beams": reward.beams, "rewards": rewards}
        if not self.settings.discount:
            self._replay.add(**experience)
        else:
            # A slot waits for the next one's features, which complete its transition.
            if self._waiting and self._waiting["slot"][0] == reward.step - 1:
                self._next_values[self._replay.added % self.settings.replay_slots] = np.nan
                self._replay.add(**self._waiting, next_features=features)
            self._waiting = {**experience, "slot": np.array([reward.step])}
        enough = len(self._replay) >= min(self.settings.batch, self.settings.replay_slots)
        if not (due and enough):
            return None
        # The first slots after the sweeps cover a few metres, and alone would undo the training.
        if self._sweep_slots and self._sweeps and self._updates % 2:
            return self._update_from_sweeps()
        return self._update()

    def rewards(self, reward: Reward) -> NDArray[np.float32]:
        """[nodes]: what each head is credited with."""
        return reward.link_rates

    def _update_from_sweeps(self) -> float:
        """A sweep gives every beam's reward, so all outputs are fitted at once."""
        from .fitting import sweep_loss

        batch = self._sweeps.sample(self._sampler, self.settings.batch)
        outputs = self._fitter.model(batch["features"])
        loss = self._fitter.step(sweep_loss(outputs, batch["snr"], self.settings.reward_scale))
        self._updates += 1
        # The policy is a running mean of the weights, which averages out the last steps' noise.
        share = np.float32(max(1e-3, 10 / (self._updates + 9)))
        self._weights = self._weights + (self._fitter.weights() - self._weights) * share
        self.policy_version += 1
        return loss

    def _update(self) -> float:
        from .fitting import counted_loss

        batch = self._replay.sample(self._sampler, self.settings.batch)
        targets, beams = batch["rewards"], batch["beams"]
        if self.settings.discount:
            targets += self.settings.discount * self._values_after(batch)
        chosen = np.arange(self.setup.nodes) * self.setup.beams + np.maximum(beams, 0)
        outputs = self._fitter.model(batch["features"], chosen)
        loss = self._fitter.step(counted_loss(outputs, targets, beams != NO_BEAM))
        self._updates += 1
        self._weights = self._fitter.weights()
        self.policy_version += 1
        if self._updates % self.settings.target_every == 0:
            self._target = self._weights
            self._next_values[: len(self._replay)] = np.nan
        return loss

    def _values_after(self, batch: Arrays) -> Floats:
        """[batch, nodes]: the target network's best values, each computed once per copy of it."""
        places = batch["places"]
        new = np.isnan(self._next_values[places, 0])
        if new.any():
            values = forward(self._target, self._network.widths, batch["next_features"][new])
            shape = len(values), self.setup.nodes, -1
            self._next_values[places[new]] = self.best_values(values.reshape(shape))
        return self._next_values[places]

    def policy(self) -> Arrays:
        return {"weights": self._weights, "widths": self._network.widths, **self._fingerprint.label}

    def load_policy(self, policy: Arrays) -> None:
        self._fingerprint.check(policy)
        self._weights = self._target = self._network.checked(policy.get("weights"))
        if not self.setup.frozen:
            self._epsilon = self.settings.epsilon_floor
            self._fitter.restore({**self._fitter.state(), "weights": self._weights})

    def state(self) -> Arrays:
        if self.setup.frozen:
            return self.policy()
        return {
            **self.policy(),
            "target": self._target,
            "next_values": self._next_values[: len(self._replay)].copy(),
            "progress": np.array([self._epsilon, self._updates, self.policy_version]),
            "explorer": pack_generator(self._explorer),
            "sampler": pack_generator(self._sampler),
            **nest("waiting", self._waiting),
            **nest("fitter", self._fitter.state()),
            **nest("replay", self._replay.state()),
            **nest("sweeps", self._sweeps.state() if self._sweep_slots else {}),
        }

    def restore(self, state: Arrays) -> None:
        self.load_policy(state)
        if self.setup.frozen:
            return
        self._target = self._network.checked(state["target"])
        self._epsilon = float(state["progress"][0])
        self._updates, self.policy_version = map(int, state["progress"][1:])
        restore_generator(self._explorer, state["explorer"])
        restore_generator(self._sampler, state["sampler"])
        self._waiting = unnest("waiting", state)
        self._fitter.restore(unnest("fitter", state))
        self._replay.restore(unnest("replay", state))
        self._next_values[: len(self._replay)] = state.get("next_values", np.nan)
        if self._sweep_slots:
            self._sweeps.restore(unnest("sweeps", state))
