"""Weights that are made for each capture give the samples of weights that are held."""

from dataclasses import replace

import numpy as np
import pytest

from beamloop import SimulatedFrontEnd, World, build_codebook, load_config
from beamloop.hil.devices import simulated


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("street", {"impairments.dead_elements": [3], "impairments.leakage_db": -20}),
        ("street", {"array.shape": [9, 3], "receiver.chains": 3, "impairments.gain_error_db": 40}),
        ("street", {"array.shape": [5, 3], "array.phase_bits": 16}),
        ("phaser", {"run.backend": "sim"}),
    ],
)
def test_the_samples_are_the_same(preset, settings, monkeypatch):
    config, generator = load_config(preset, settings), np.random.default_rng(0)
    world, codebook = World(config), build_codebook(config)
    gain_codes = codebook.gain_codes.copy()
    gain_codes[0], gain_codes[1] = 0, generator.integers(0, 128, config.elements)
    codebook = replace(codebook, gain_codes=gain_codes)
    beams = generator.integers(0, len(codebook), (3, 70))
    beams[0, :2] = 0, 1
    held = SimulatedFrontEnd(world, 0, codebook).capture_drive(40, beams, 30)
    monkeypatch.setattr(simulated, "MOST_HELD_WEIGHTS", 0)
    made = SimulatedFrontEnd(world, 0, codebook).capture_drive(40, beams, 30)
    np.testing.assert_array_equal(made, held)
    assert held.any()
