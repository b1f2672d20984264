import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy import stats

from beamloop.sim.exact import amplitude_of_db, doubled, phasor, turns_of
from beamloop.sim.fft import spectrum
from beamloop.sim.noise import draw_noise, random_bits


@given(st.floats(-1e6, 1e6))
def test_phasor_is_the_complex_exponential(turns):
    cos, sin = phasor(turns)
    assert complex(cos, sin) == pytest.approx(np.exp(2j * np.pi * (turns % 1)), abs=1e-6)


@given(st.floats(-400, 400))
def test_amplitude_of_db(level_db):
    assert amplitude_of_db(level_db) == pytest.approx(10 ** (level_db / 20), rel=1e-11)


@given(st.floats(-0.499, 0.499), st.floats(1e-6, 1e12))
def test_turns_of_inverts_the_phasor(turns, size):
    value = size * np.exp(2j * np.pi * turns)
    assert turns_of(value.real, value.imag) == pytest.approx(turns, abs=1e-6)


@pytest.mark.parametrize("size", [16, 32, 64, 1024])
def test_spectrum_is_the_dft(size):
    signal = np.random.default_rng(size).normal(size=(2, size))
    re, im = spectrum(signal)
    np.testing.assert_allclose(re + 1j * im, np.fft.fft(signal[0] + 1j * signal[1]), atol=2e-4)


def test_random_bits_are_splitmix64():
    # The published first outputs for the seed 1234567.
    draw = njit(lambda counter: random_bits(1234567, counter))
    assert [draw(0), draw(1)] == [6457827717110365317, 3203168211198807973]


def test_noise_is_white_circular_and_gaussian():
    radius, cos, sin = np.empty((3, 200_000), np.float32)
    keys, bits = np.array([7], np.uint64), np.empty(len(cos), np.uint64)
    njit(draw_noise)(keys, len(cos), bits, radius, cos, sin)
    noise = radius * (np.transpose(doubled(cos, sin)) @ (1, 1j))
    assert stats.kstest(np.abs(noise) ** 2, "expon").pvalue > 0.01
    assert stats.kstest(noise.real * np.sqrt(2), "norm").pvalue > 0.01
    assert abs(np.mean(noise**2)) < 0.01
    assert abs(np.mean(noise[1:] * noise[:-1].conj())) < 0.01
