"""The sample kernel against a plain NumPy rendering of the paper's equations."""

import numpy as np
import pytest

from beamloop.hil.config import load_config
from beamloop.hil.devices.simulated import SimulatedFrontEnd
from beamloop.hil.phy.codebook import build_codebook
from beamloop.hil.phy.pilot import build_pilot
from beamloop.hil.world.world import World
from beamloop.sim.antenna import Antenna, ElementErrors
from beamloop.sim.beam_matrix import BeamMatrix
from beamloop.sim.mobility import Drive
from beamloop.sim.radio import Radio, Receiver
from beamloop.sim.scene import Paths
from beamloop.sim.truth import Truth

IDEAL = {
    "link.transmit_power_dbm": 60,
    "impairments.gain_error_db": 0,
    "impairments.phase_error_deg": 0,
    "impairments.carrier_phase": False,
    "impairments.frequency_offset_ppm": 0,
    "impairments.timing_offset": False,
    "impairments.thermal_noise": False,
}
SLOT = 77


class Bench:
    def __init__(self, overrides=None, node=0):
        self.config = load_config("street", IDEAL | (overrides or {}))
        self.world, self.node = World(self.config), node
        self.codebook, self.radio = build_codebook(self.config), self.world.radio(node)
        codes = self.codebook.phase_codes, self.codebook.gain_codes
        self.weights = self.radio.antenna.weights(*codes)

    def capture(self, beams, gain_db=20, first=0, slot=SLOT, chain=-1):
        samples = np.empty((len(beams), self.config.capture_samples, 2), np.int16)
        self.peaks = np.empty(len(beams), np.uint16)
        beams = np.array(beams, np.int16)
        weights = self.radio.load(self.weights)
        self.radio.capture(slot, first, weights, beams, gain_db, samples, self.peaks, chain)
        return samples @ (1, 1j)

    def channel(self, beam):
        """h[k]^T f for the pilot's subcarriers, by eq. 2 and 3."""
        config, slots = self.config, np.array([SLOT])
        paths = self.world.scene.paths(self.node, slots, self.world.drive.positions_m(slots))
        x, y, z = paths.direction[0].T
        azimuth = np.arctan2(y, x) - np.radians(config.nodes[self.node].facing_deg)
        elevation = np.arcsin(z)
        row, column = np.divmod(np.arange(config.elements), config.array.shape[0])
        path_difference = np.outer(np.sin(azimuth) * np.cos(elevation), column) + np.outer(z, row)
        response = np.exp(2j * np.pi * config.array.spacing_wavelengths * path_difference)
        gain = paths.gain[0] @ (1, 1j)
        if config.array.element == "patch":
            gain *= np.sqrt(np.pi * np.maximum(np.cos(azimuth) * np.cos(elevation), 0.01))
        weights = self.codebook.gain_codes[beam] / np.linalg.norm(self.codebook.gain_codes[beam])
        weights = weights * np.exp(2j * np.pi * self.codebook.phase_codes[beam] / 128)
        frequencies_hz = build_pilot(config).subcarriers * 500e6 / 1024
        return np.exp(-2j * np.pi * np.outer(frequencies_hz, paths.delay_s[0])) @ (
            gain * (response @ weights)
        )

    def expected(self, beam, gain_db=20):
        pilot = build_pilot(self.config)
        sent = pilot.samples @ (1, 1j)
        sent *= np.sqrt(1e6 * len(pilot.bins) / 1024 / np.mean(np.abs(sent) ** 2))  # sqrt(mW)
        received = np.zeros(len(sent), complex)
        received[pilot.bins] = np.fft.fft(sent)[pilot.bins] * self.channel(beam)
        codes_per_sqrt_mw = 2047 * 10 ** ((gain_db + 10) / 20)
        return np.tile(np.fft.ifft(received), self.config.pilot.periods) * codes_per_sqrt_mw

    def strongest(self):
        return int(np.abs(self.capture(range(self.codebook.served_beams))).sum(axis=1).argmax())


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"array.element": "isotropic", "array.shape": [5, 3], "array.spacing_wavelengths": 0.7},
        {"array.shape": [5, 3], "scene.max_paths": 7},
        {"scene.max_paths": 1},
        {"pilot.fft_size": 128, "pilot.subcarriers": 96, "pilot.dc_gap": 3, "pilot.periods": 3},
    ],
)
def test_samples_are_the_equations_rounded(overrides):
    bench = Bench(overrides)
    beams = [bench.strongest(), 0, 7, len(bench.codebook) - 2, bench.codebook.omni_beam]
    expected = np.array([bench.expected(beam) for beam in beams])
    error = bench.capture(beams) - expected
    assert np.abs(expected).max() > 20
    # The second pilot's rounding leaves a trace in its empty bins.
    assert max(np.abs(error.real).max(), np.abs(error.imag).max()) < 0.5 + 2e-3 * bench.peaks.max()


def test_truth_is_the_same_channel_over_the_link_budget():
    bench = Bench()
    beams = bench.codebook.served_matrix(bench.radio.antenna, 8)
    truth = Truth(bench.radio, beams, np.arange(64), bench.world.snr_scale)
    channels, beam = truth.during(np.array([SLOT])), bench.strongest()
    expected = bench.channel(beam) * np.sqrt(1 / (10 ** ((-174 + 7 - 60) / 10) * 500e6))
    np.testing.assert_allclose(channels.through(np.array([beam]))[0], expected, rtol=1e-3)
    assert channels.snr()[0, beam] == pytest.approx(np.mean(np.abs(expected) ** 2), rel=1e-3)


def test_any_planar_array_steers_to_a_ray():
    class OneRay:
        def paths(self, node, slots, positions_m):
            direction = np.tile([0.8, 0.36, -0.48], (len(slots), 1, 1))
            gain = np.tile([1e-4, 0], (len(slots), 1, 1))
            return Paths(gain, np.zeros((len(slots), 1)), direction, slots >= 0)

    positions = np.random.default_rng(0).uniform(0, 6, (2, 19))
    antenna = Antenna(positions, "isotropic", 0, 16, ElementErrors())
    codes = np.rint(-(positions.T @ (0.36, -0.48)) % 1 * 65536)[None].astype(int)
    drive, pilot = Drive([[(0, 0), (1, 0)]], 0.1, 0), build_pilot(load_config("street"))
    radio = Radio(
        OneRay(), drive, 0, antenna, Receiver(1e6, None, 0, 2047), pilot.samples, 0, -32, 0
    )
    truth = Truth(radio, BeamMatrix(antenna, codes, np.full((1, 19), 127)), np.arange(64), 1e8)
    assert truth.during(np.array([0])).snr()[0, 0] == pytest.approx(19, rel=1e-4)


def test_thermal_noise_follows_the_link_budget():
    bench = Bench({"impairments.thermal_noise": True, "link.transmit_power_dbm": -120})
    noise_dbm = -174 + 10 * np.log10(31.25e6) + 7
    expected = 2047**2 * 10 ** ((noise_dbm + 40 + 10) / 10)
    power = np.mean(np.abs(bench.capture(range(256), gain_db=40)) ** 2)
    assert power == pytest.approx(expected, rel=0.02)


def test_frequency_offset_turns_the_samples():
    bench = Bench({"impairments.frequency_offset_ppm": 25})
    offset_hz, beam = bench.radio.receiver.frequency_offset_hz, bench.strongest()
    assert 0 < abs(offset_hz) <= 25e-6 * 60e9
    assert offset_hz != bench.world.radio(1).receiver.frequency_offset_hz
    expected = bench.expected(beam) * np.exp(2j * np.pi * offset_hz / 31.25e6 * np.arange(128))
    assert np.abs(bench.capture([beam])[0] - expected).max() < 0.75


@pytest.mark.parametrize("switch", ["carrier_phase", "timing_offset"])
def test_phase_and_timing_are_free_running(switch):
    bench = Bench({f"impairments.{switch}": True})
    beam = bench.strongest()
    spectra = np.fft.fftshift(np.fft.fft(bench.capture([beam] * 200)[:, :64]), axes=1)
    turned = spectra / np.fft.fftshift(np.fft.fft(bench.expected(beam)[:64]))
    np.testing.assert_allclose(np.abs(turned), 1, atol=0.05)
    steps = np.mean(turned[:, 1:] * turned[:, :-1].conj(), axis=1)
    np.testing.assert_allclose(np.abs(steps), 1, atol=0.05)
    free, tied = (turned[:, 32], steps) if switch == "carrier_phase" else (steps, turned[:, 32])
    assert abs(free.mean()) < 0.2
    np.testing.assert_allclose(tied, 1, atol=0.05)


def test_element_errors_stay_within_their_limits():
    re, im = ElementErrors(3.0, 40.0, dead=(2, 9), seed="x").factors(500)
    alive = np.delete(re + 1j * im, [2, 9])
    assert re[2] == im[9] == 0
    assert 2.9 < np.abs(20 * np.log10(np.abs(alive))).max() <= 3.0001
    assert 39 < np.abs(np.angle(alive, deg=True)).max() <= 40.001
    dead = Bench({"impairments.dead_elements": [0]})
    assert not dead.capture([dead.codebook.omni_beam], gain_db=60).any()


def test_the_converter_clips_unless_switched_off():
    clipping, wide = Bench(), Bench({"impairments.clipping": False})
    beam = clipping.strongest()
    gain_db = int(20 + 20 * np.log10(8000 / clipping.peaks[beam]))
    clipped, whole = clipping.capture([beam], gain_db), wide.capture([beam], gain_db)
    assert clipping.peaks[0] == 2047 < wide.peaks[0]
    np.testing.assert_array_equal(clipped.real, np.clip(whole.real, -2047, 2047))


def test_chains_are_converted_apart_and_summed():
    bench = Bench({"receiver.chains": 2, "impairments.thermal_noise": True})
    first, second = (bench.capture([3, 40], chain=chain) for chain in (0, 1))
    np.testing.assert_array_equal(bench.capture([3, 40]), first + second)
    assert (first != second).any()


def test_a_capture_depends_on_its_number_and_not_on_batching_or_history():
    noisy = {key: True for key, value in IDEAL.items() if value is False}
    together = Bench(noisy).capture([5, 9, 200])
    bench = Bench(noisy)
    bench.capture([1], slot=5000)
    for number, beam in reversed(list(enumerate([5, 9, 200]))):
        np.testing.assert_array_equal(bench.capture([beam], first=number)[0], together[number])
    assert (bench.capture([5], first=1)[0] != together[0]).any()


def test_a_drive_at_once_is_its_slots_one_by_one():
    bench = Bench({key: True for key, value in IDEAL.items() if value is False})
    beams = np.random.default_rng(0).integers(341, size=(700, 2))
    front_end = SimulatedFrontEnd(bench.world, 0, bench.codebook)
    one_by_one = [bench.capture(own, slot=50 + step) for step, own in enumerate(beams)]
    np.testing.assert_array_equal(front_end.capture_drive(50, beams, 20) @ (1, 1j), one_by_one)
    with pytest.raises(ValueError, match="from 0 to 340"):
        front_end.capture_drive(0, [[341]], 20)
