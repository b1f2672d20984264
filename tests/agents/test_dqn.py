import numpy as np
import pytest
import torch

from beamloop.agents import Measurement, Reward, Setup
from beamloop.agents.baselines import best_constant_beams
from beamloop.agents.dqn import Dqn, DqnSettings
from beamloop.agents.features import Fingerprint
from beamloop.agents.fitting import Fitter, counted_loss, sweep_loss
from beamloop.agents.network import Network, forward
from beamloop.hil.config import load_config
from beamloop.hil.errors import InputError
from beamloop.hil.runs import session


def setup_of(**changes):
    neighbours = np.full((4, 8), -1, np.int16)
    levels = (np.array([4, 5], np.int16),)
    fields = {"wide_levels": levels, "omni_beam": 6, "subcarriers": 64} | changes
    return Setup(2, (4, 1), neighbours, 0.001, **fields)


def measurement_of(probes, channel, slot=0):
    snr = np.mean(np.abs(channel) ** 2, axis=-1, dtype=np.float32)
    answered = np.ones(2, bool)
    return Measurement(slot, 0, False, answered, probes, snr, snr < 0, channel.astype(np.complex64))


def torch_twin(network, weights):
    layers = []
    for matrix, bias in network.layers(torch.tensor(weights)):
        layers += [torch.nn.Linear(*matrix.shape), torch.nn.ReLU()]
        layers[-2].weight.data, layers[-2].bias.data = matrix.T.clone(), bias.clone()
    return torch.nn.Sequential(*layers[:-1])


def test_the_control_path_and_the_fitter_match_torchs_own_layers_and_adam():
    hidden = 33, 20
    generator, network = np.random.default_rng(0), Network([7, *hidden, 6])
    weights = generator.normal(0, 2 / np.sqrt(hidden[0]), network.size).astype(np.float32)
    twin, fitter = torch_twin(network, weights), Fitter(network, weights, 0.01)
    adam = torch.optim.Adam(twin.parameters(), 0.01)
    for _ in range(5):
        inputs = generator.normal(size=(16, 7)).astype(np.float32)
        chosen, targets = generator.integers(6, size=(16, 2)), inputs[:, :2].copy()
        counted = generator.random((16, 2)) < 0.8
        outputs = twin(torch.tensor(inputs))
        ours = forward(fitter.weights(), network.widths, inputs)
        np.testing.assert_allclose(ours, outputs.detach(), atol=1e-3)
        one_row = forward(fitter.weights(), network.widths, inputs[:1])
        np.testing.assert_allclose(one_row, outputs.detach()[:1], atol=1e-3)
        picked = outputs.gather(1, torch.tensor(chosen))
        losses = torch.nn.functional.smooth_l1_loss(picked, torch.tensor(targets), reduction="none")
        loss = (losses * torch.tensor(counted)).mean()
        own_loss = counted_loss(fitter.model(inputs, chosen), targets, counted)
        assert fitter.step(own_loss) == pytest.approx(loss.item(), rel=1e-4)
        adam.zero_grad()
        loss.backward()
        adam.step()


def test_the_sweep_loss_is_the_weighted_divergence_and_a_little_of_the_error():
    snr = np.float32([[[3, 1], [1, 0], [0, 0]]])  # rates of 2 and 1, 1 and 0, and a silent node
    assert sweep_loss(torch.tensor([[2.0, 1, 1, 0, 9, 9]]) / 4, snr, 0.25) == 0
    wanted = np.exp([2.5, 0]) / np.exp([2.5, 0]).sum()
    divergence = (wanted * np.log(wanted / 0.5)).sum()
    loss = sweep_loss(torch.tensor([[2.0, 2, 1, 0, 9, 9]]) / 4, snr, 0.25)
    assert loss.item() == pytest.approx(3 / 4 * divergence + 0.03 / 2, rel=1e-5)


def test_a_nan_leaves_the_weights_alone():
    network = Network([2, 3])
    weights = network.initial_weights(np.random.default_rng(0))
    fitter = Fitter(network, weights, 0.01)
    with pytest.raises(FloatingPointError):
        fitter.step(fitter.model(np.float32([[1, np.nan]])).sum())
    np.testing.assert_array_equal(fitter.weights(), weights)


@pytest.mark.parametrize("shared_timing", [True, False])
def test_features_ignore_what_a_node_cannot_know(shared_timing):
    fingerprint, generator = (
        Fingerprint(setup_of(shared_timing=shared_timing)),
        np.random.default_rng(0),
    )
    assert fingerprint.probes[0].tolist() == ([6] if shared_timing else [4, 5])
    channel = generator.normal(size=(*fingerprint.probes.shape, 64, 2)) @ (1, 1j)
    phase, delay = generator.random((2, *fingerprint.probes.shape, 1))

    def features(turns):
        return fingerprint(measurement_of(fingerprint.probes, channel * np.exp(2j * np.pi * turns)))

    np.testing.assert_allclose(features(phase), features(0), atol=1e-4)
    assert np.allclose(features(delay * np.arange(64)), features(0), atol=1e-4) != shared_timing


def play(agent, slots):
    """Each node's good beam is the one whose wide probe is the louder. Returns what was served."""
    served = []
    for slot in slots:
        good = np.random.default_rng(slot).integers(2, size=2)
        channel = np.ones((2, 2, 64)) + 9 * np.eye(2)[good][..., None]
        decision = agent.decide(measurement_of(agent.start(), channel, slot))
        rates = (4.0 * (decision.serve == good)).astype(np.float32)
        agent.learn(Reward(slot, decision.serve, rates, rates.sum(), rates.sum(), decision.memo))
        served.append([*decision.serve, rates.mean()])
    return np.array(served)


@pytest.mark.parametrize("discount", [0, 0.5])
def test_dqn_learns_the_values_of_a_known_task_and_resumes_exactly(discount):
    settings = DqnSettings(hidden=(32,), discount=discount, epsilon_decay=0.004, target_every=20)
    agent = Dqn(setup_of(), settings)
    assert play(agent, range(900))[-200:, 2].mean() > 3.8
    louder_first = measurement_of(agent.start(), np.ones((2, 2, 64)) * [[10], [1]])
    features, _ = agent.decide(louder_first).memo
    policy = agent.policy()
    values = forward(policy["weights"], policy["widths"], features[None])
    assert values[0, 0] == pytest.approx(1 / (1 - discount), abs=0.1)

    twin = Dqn(setup_of(seed=9), settings)
    twin.restore(agent.state())
    np.testing.assert_array_equal(play(twin, range(900, 960)), play(agent, range(900, 960)))
    np.testing.assert_array_equal(twin.policy()["weights"], agent.policy()["weights"])


def test_targets_are_the_target_networks_through_its_copies_and_a_full_memory(mocker):
    settings = DqnSettings(hidden=(8,), discount=0.5, batch=4, replay_slots=6, target_every=7)
    agent, twin = Dqn(setup_of(), settings), Dqn(setup_of(), settings)

    def afresh(batch):
        state = twin.state()
        values = forward(state["target"], state["widths"], batch["next_features"])
        return values.reshape(4, 2, 4).max(axis=2)

    mocker.patch.object(twin, "_values_after", afresh)
    play(agent, range(60))
    play(twin, range(60))
    np.testing.assert_allclose(agent.policy()["weights"], twin.policy()["weights"], atol=1e-5)


def test_a_masked_node_teaches_its_head_nothing():
    agent = Dqn(setup_of(), DqnSettings(hidden=(), batch=1))
    before = agent.policy()["weights"].reshape(-1, 2, 4)
    memo = agent.decide(measurement_of(agent.start(), np.ones((2, 2, 64)))).memo
    agent.learn(Reward(0, np.array([2, -1], np.int16), np.float32([5, 0]), 5, 5, memo))
    changed = (agent.policy()["weights"].reshape(-1, 2, 4) != before).any(axis=0)
    assert np.argwhere(changed).tolist() == [[0, 2]]


def test_opening_sweeps_teach_what_serving_alone_has_not_yet():
    def study(**options):
        given = {"run.transport": "direct", "study.learn_slots": 2500, "study.score_slots": 1200}
        given |= {f"agents.dqn.{name}": value for name, value in options.items()}
        batches = []
        summary = session.run(load_config("paper", given), study=True, progress=batches.append)
        return summary["shortfall"], np.concatenate(batches)

    plain, _ = study(update_every=4)
    swept, slots = study(update_every=4, learn_sweeps=2500)
    assert swept < 0.75 * plain
    assert slots["probes"].tolist() == [17] * 2500 + [2] * 1200
    assert slots["policy_version"][2500] == 625


def test_a_sweep_is_read_by_beam_whatever_the_fingerprint_has_probed():
    agent = Dqn(setup_of(wide_levels=(), probe_budget=3), DqnSettings(learn_sweeps=1))
    probes = agent.start()
    assert probes[0].tolist() == [1, 3, 0, 2]
    snr = np.array([[1, 2, 9, 3], [4, 8, 2, 1]])
    channel = np.sqrt(np.take_along_axis(snr, probes, 1))[..., None] * np.ones(64)
    decision = agent.decide(measurement_of(probes, channel))
    assert decision.serve.tolist() == [2, 1]
    np.testing.assert_allclose(decision.memo[1], snr, rtol=1e-5)
    assert decision.probes[0].tolist() == [1, 3]


def test_sweeps_are_refused_with_a_discount():
    with pytest.raises(InputError, match=r"agents\.dqn-paper: learn_sweeps needs discount = 0"):
        session.run(load_config("paper", {"agents.dqn-paper.learn_sweeps": 5}))


def test_the_best_constant_beams_cover_for_each_other():
    # Alone, both nodes prefer beam 0, which is good in the same slots.
    snr = np.array([[[100, 0], [90, 0]], [[0, 20], [0, 80]]], np.float32)
    assert best_constant_beams(snr).tolist() == [0, 1]


def test_on_paper_dqn_halves_the_shortfall_of_the_best_fixed_beams():
    def shortfall(agent):
        study = {"study.learn_slots": 12_000, "study.score_slots": 2500, "run.transport": "direct"}
        return session.run(load_config("paper", study | {"run.agent": agent}), study=True)[
            "shortfall"
        ]

    assert shortfall("dqn") < shortfall("fixed") / 2
