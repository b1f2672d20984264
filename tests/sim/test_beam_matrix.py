"""The truth's two small products against the whole matrix of the weights that make the samples."""

from dataclasses import replace

import numpy as np
import pytest

from beamloop import World, build_codebook, load_config
from beamloop.sim.beamforming import FIXED_POINT
from beamloop.sim.truth import Truth

SLOTS = np.arange(0, 900, 100)


def as_built(codebook):
    return codebook


def calibrated(codebook):
    offsets, trims = np.random.default_rng(0).integers(0, 128, (2, 32))
    trims[3] = 0
    phases, gains = (codebook.phase_codes + offsets) % 128, codebook.gain_codes // 127 * trims
    return replace(codebook, phase_codes=phases.astype(np.uint16), gain_codes=gains.astype("u1"))


def with_one_other(field):
    def change(codebook):
        codes = getattr(codebook, field).copy()
        codes[codebook.served_beams - 1, -1] ^= 64
        return replace(codebook, **{field: codes})

    return change


@pytest.mark.parametrize(
    ("settings", "change", "rows"),
    [
        ({}, as_built, 4),
        ({"codebook.oversampling": [4, 2]}, as_built, 4),
        ({"impairments.leakage_db": -20}, calibrated, 4),
        ({"codebook.kind": "uniform-angle"}, as_built, 1),
        ({"array.phase_bits": 1}, as_built, 1),
        ({}, with_one_other("phase_codes"), 1),
        ({}, with_one_other("gain_codes"), 1),
    ],
)
def test_beams_that_factor_and_beams_that_do_not_give_their_own_snr(settings, change, rows):
    config = load_config("street", {"array.shape": [8, 4]} | settings)
    codebook, radio = change(build_codebook(config)), World(config).radio(1)
    matrix, subcarriers = codebook.served_matrix(radio.antenna, 4), np.arange(16)
    assert len(matrix.shared) == rows

    re, im = codebook.weights_on(radio.antenna, slice(codebook.served_beams)).swapaxes(0, 1)
    rays = radio.rays(SLOTS)
    responses = np.exp(2j * np.pi * rays[..., 3:] @ radio.antenna.positions)
    ramps = (rays[..., :2] @ [[1], [1j]]) * np.exp(-2j * np.pi * rays[..., 2:3] * subcarriers)
    channels = (responses @ (re + 1j * im).T / FIXED_POINT).mT @ ramps
    expected = 1e12 * np.mean(np.abs(channels) ** 2, axis=2)
    snr = Truth(radio, matrix, subcarriers, 1e12).during(SLOTS).snr()
    np.testing.assert_allclose(snr, expected, rtol=1e-3, atol=1e-6 * expected.max())
