"""A toy road at the level of beam powers, on which the best beams are known in closed form."""

from dataclasses import dataclass

import numpy as np

from beamloop.agents import NO_BEAM, Measurement, Reward, Setup

COLUMNS, PASS_SLOTS, PROBE_COST = 32, 100, 0.003


def setup_of(nodes=2, columns=COLUMNS, **changes):
    neighbours = np.full((columns, 8), NO_BEAM, np.int16)
    neighbours[1:, 0], neighbours[:-1, 1] = range(columns - 1), range(1, columns)
    return Setup(nodes, (columns, 1), neighbours, **{"probe_cost": PROBE_COST} | changes)


def lobe(centre, columns=COLUMNS):
    """The gain of a uniform array's DFT beams towards the direction of beam `centre`."""
    offsets = np.arange(columns) - np.asarray(centre)[..., None]
    return (np.sinc(offsets) / np.sinc(offsets / columns)) ** 2


def road(passes, seed=0, shadow=(0.3, 0.6), reflection=14):
    """SNRs [slots, 2, COLUMNS]. In the shadow, node 0 is best served by a reflection."""
    offsets = np.random.default_rng(seed).random((passes, 1))
    along = ((np.arange(PASS_SLOTS) + offsets) / PASS_SLOTS).ravel()
    blocked = ((shadow[0] < along) & (along < shadow[1]))[:, None]
    direct, mirrored = lobe(2 + 12 * along), lobe(2 + reflection + 12 * along)
    first = np.where(blocked, 0.02 * direct + 0.6 * mirrored, direct)
    return (1 + 3000 * np.stack([first, 0.3 * lobe(28 - 20 * along)], axis=1)).astype(np.float32)


@dataclass
class Drive:
    """Runs an agent over true SNRs, checks that it keeps the protocol, and notes what it did."""

    agent: object
    probes: np.ndarray | None = None
    slot: int = 0

    def over(self, snr, flags=True, answered=None):
        agent, setup = self.agent, self.agent.setup
        answered = np.ones(snr.shape[:2], bool) if answered is None else answered
        if self.probes is None:
            self.probes = agent.start()
        self.snr, self.served, self.counts = snr * answered[..., None], [], []
        for truth, up in zip(snr, answered, strict=True):
            probed = [[] for _ in truth]
            for number in range(40):
                assert self.probes.dtype == np.int16
                beams = np.where(up[:, None], self.probes, NO_BEAM).astype(np.int16)
                for seen, row in zip(probed, beams.tolist(), strict=True):
                    assert row == sorted(row, key=lambda beam: beam == NO_BEAM)
                    seen += [beam for beam in row if beam != NO_BEAM]
                    assert len(set(seen)) == len(seen)
                read = np.take_along_axis(truth, beams, axis=1) * (beams != NO_BEAM)
                new_pass = flags and number == 0 and self.slot % PASS_SLOTS == 0
                channel = np.zeros((*beams.shape, 0), np.complex64)
                decision = agent.decide(
                    Measurement(self.slot, number, new_pass, up, beams, read, read < 0, channel)
                )
                self.probes = decision.probes
                if decision.serve is not None:
                    break
            assert all(beam in range(setup.beams) for beam in decision.serve.tolist())
            self.served.append(decision.serve.tolist())
            pairs = zip(decision.serve.tolist(), probed, up, strict=True)
            self.counts.append(
                max(len(seen) + (on and beam not in seen) for beam, seen, on in pairs)
            )
            if agent.learns and not setup.frozen:
                links = truth[range(len(truth)), decision.serve] * up
                rate = float(np.log2(1 + links.sum()))
                effective = rate * (1 - self.counts[-1] * setup.probe_cost)
                credited = np.where(up, decision.serve, NO_BEAM)
                link_rates = np.log2(1 + links)
                agent.learn(Reward(self.slot, credited, link_rates, rate, effective, decision.memo))
            self.slot += 1
        self.served, self.counts = np.array(self.served), np.array(self.counts)
        return self

    @property
    def on_best(self):
        """[slots, nodes]"""
        return self.served == self.snr.argmax(axis=2)

    @property
    def shortfall(self):
        served = np.take_along_axis(self.snr, self.served[..., None], axis=2).sum(axis=(1, 2))
        effective = np.log2(1 + served) * (1 - self.counts * self.agent.setup.probe_cost)
        return 1 - effective.sum() / np.log2(1 + self.snr.max(axis=2).sum(axis=1)).sum()
