"""The paired sum over elements against the plain one, in Python's unbounded integers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beamloop.compiling import kernel
from beamloop.sim.beamforming import BUNDLE, FIXED_POINT, Pairing, beamform, steer
from beamloop.sim.exact import phasor


@kernel
def beam_gains(rays, positions, weights, beam_terms):
    responses = np.empty((3, len(rays), positions.shape[1] // 2), np.int64)
    ray_terms, gains = np.empty((len(rays), 3), np.int64), np.empty((len(rays), 2), np.int64)
    cos, sin = np.empty_like(positions[0]), np.empty_like(positions[0])
    steer(rays, positions, cos, sin, responses, ray_terms)
    beamform(weights, beam_terms, responses, ray_terms, gains)
    return gains


@given(
    seed=st.integers(0, 2**32),
    chains=st.integers(1, 3),
    span=st.sampled_from([1, 2, 7, 64, 1365]),
    largest_gain=st.sampled_from([1, 31.9, 100]),
)
def test_the_sum_is_exact_for_any_wiring_and_the_largest_weights(seed, chains, span, largest_gain):
    generator, elements = np.random.default_rng(seed), chains * span
    positions = generator.uniform(0, 20, (2, elements)).astype(np.float32)
    wiring = generator.permutation(elements)
    rays = generator.uniform(-1, 1, (2 * BUNDLE, 5))
    # A beam of unit norm, most of it on one element.
    weights = generator.normal(size=(1, 2, elements)) * (1 + 1e3 * (wiring == wiring[0]))
    weights *= largest_gain * FIXED_POINT / np.linalg.norm(weights)
    weights = weights.astype(np.int32)
    pairing = Pairing(wiring.tolist(), chains, largest_gain)
    packed = pairing.weights(weights)

    for chain, own in enumerate(wiring.reshape(chains, span)):
        placed = pairing.positions(positions)[chain]
        gains = beam_gains(rays, placed, packed.pairs[0, chain], packed.own_terms[0, chain])

        u, v = rays[:, 3:, None].astype(np.float32).swapaxes(0, 1)
        response = np.array(phasor(positions[0, own] * u + positions[1, own] * v))
        cos, sin = (response * FIXED_POINT).astype(np.int64).astype(object)
        re, im = weights[0][:, own].astype(object)
        assert gains.T.tolist() == [list(cos @ re - sin @ im), list(sin @ re + cos @ im)]
