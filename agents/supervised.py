"""`supervised`: the paper's deep-learning baseline, after Alkhateeb et al., IEEE Access 6, 2018."""

from typing import Annotated

import numpy as np
from pydantic import Field

from .features import Fingerprint
from .network import Floats, Network, forward
from .protocol import Agent, Arrays, Beams, Decision, Measurement, Reward, Settings, Setup
from .ranking import ranked
from .replay import Replay
from .state import nest, pack_generator, restore_generator, unnest


class SupervisedSettings(Settings):
    hidden: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field((256,) * 5, max_length=32)
    """The widths of the hidden layers of each node's network."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's step size."""
    batch: int = Field(100, ge=1, le=65536)
    """Sweeps per update."""
    epochs: float = Field(10, gt=0, le=10_000)
    """How often a sweep is used, on average."""
    min_updates: int = Field(1000, ge=0, le=10_000_000)
    """With few sweeps, the epochs are raised until there are this many updates."""
    sweeps: int = Field(1000, ge=1)
    """The opening slots in which it sweeps, in a run that has no unscored part."""
    replay_slots: int = Field(20_000, ge=1, le=10_000_000)
    """How many sweeps are kept."""


class Supervised(Agent):
    """Sweeps while it learns. From then on each node's network picks that node's beam.

    Every network sees all nodes' pilots, and is fitted by least squares to its own node's beam
    powers as shares of the best.
    """

    settings_type = SupervisedSettings
    learns = True
    features = Fingerprint.name

    def __init__(self, setup: Setup, settings: SupervisedSettings) -> None:
        super().__init__(setup, settings)
        self._fingerprint = Fingerprint(setup)
        self._network = Network([self._fingerprint.size, *settings.hidden, setup.beams])
        self._sampler = np.random.default_rng(setup.seed)
        self._weights = [self._network.initial_weights(self._sampler) for _ in range(setup.nodes)]
        self._every_beam = setup.on_every_node(range(setup.beams))
        self._inputs: Floats = np.zeros((1, self._fingerprint.size), np.float32)
        self._sweep_slots = 0 if setup.frozen else setup.learn_slots or settings.sweeps
        if setup.frozen:
            return
        if setup.probe_set and not setup.learn_slots:
            raise ValueError(
                "it learns from sweeps, which run.probe_set allows only in unscored slots; "
                "use `compare` or `train`, or freeze a policy"
            )
        from .fitting import Fitter

        self._fitters = [Fitter(self._network, w, settings.learning_rate) for w in self._weights]
        self._updates_per_sweep = max(
            settings.epochs / settings.batch, settings.min_updates / self._sweep_slots
        )
        self._replay = Replay(
            min(settings.replay_slots, self._sweep_slots),
            features=self._inputs[0],
            labels=np.zeros((setup.nodes, setup.beams), np.float32),
        )

    def start(self) -> Beams:
        return self._fingerprint.probes

    def decide(self, measurement: Measurement) -> Decision:
        if measurement.round:
            snr = measurement.snr
            best = snr.max(axis=1, keepdims=True)
            labels = np.divide(snr, best, out=np.zeros_like(snr), where=best > 0)
            memo = {"features": self._inputs[0], "labels": labels}
            beams, ranking = ranked(snr)
            return Decision(self._fingerprint.probes, beams, memo, ranking)
        self._inputs = self._fingerprint(measurement)
        if measurement.step < self._sweep_slots:
            return Decision(self._every_beam)
        shares = [forward(own, self._network.widths, self._inputs) for own in self._weights]
        beams, ranking = ranked(np.concatenate(shares))
        return Decision(self._fingerprint.probes, beams, ranking=ranking)

    def learn(self, reward: Reward) -> float | None:
        if reward.memo is None:
            return None
        self._replay.add(**reward.memo)
        losses: list[float] = []
        while self.policy_version + len(losses) < self._replay.added * self._updates_per_sweep:
            losses.append(self._update())
        if not losses:
            return None
        self._weights = [fitter.weights() for fitter in self._fitters]
        self.policy_version += len(losses)
        return losses[-1]

    def _update(self) -> float:
        from .fitting import counted_loss

        batch = self._replay.sample(self._sampler, self.settings.batch)
        total = 0.0
        for node, fitter in enumerate(self._fitters):
            outputs, labels = fitter.model(batch["features"]), batch["labels"][:, node]
            answered = labels.max(axis=1, keepdims=True) > 0
            # Labels lie between 0 and 1, where the smooth L1 loss is the squared error.
            total += fitter.step(counted_loss(outputs, labels, answered))
        return total / self.setup.nodes

    def policy(self) -> Arrays:
        return {
            "weights": np.array(self._weights),
            "widths": self._network.widths,
            **self._fingerprint.label,
        }

    def load_policy(self, policy: Arrays) -> None:
        self._fingerprint.check(policy)
        weights = policy.get("weights")
        if weights is None or weights.shape[:1] != (self.setup.nodes,):
            raise ValueError(f"it does not have a network for each of {self.setup.nodes} nodes")
        self._weights = [self._network.checked(own) for own in weights]
        if not self.setup.frozen:
            self._sweep_slots = self.setup.learn_slots
            for fitter, own in zip(self._fitters, self._weights, strict=True):
                fitter.restore({**fitter.state(), "weights": own})

    def state(self) -> Arrays:
        if self.setup.frozen:
            return self.policy()
        state = {
            **self.policy(),
            "progress": np.array([self._sweep_slots, self.policy_version]),
            "sampler": pack_generator(self._sampler),
            **nest("replay", self._replay.state()),
        }
        for node, fitter in enumerate(self._fitters):
            state |= nest(f"fitter{node}", fitter.state())
        return state

    def restore(self, state: Arrays) -> None:
        self.load_policy(state)
        if self.setup.frozen:
            return
        self._sweep_slots, self.policy_version = state["progress"].tolist()
        restore_generator(self._sampler, state["sampler"])
        self._replay.restore(unnest("replay", state))
        for node, fitter in enumerate(self._fitters):
            fitter.restore(unnest(f"fitter{node}", state))
