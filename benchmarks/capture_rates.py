"""Captures per position on a ray-traced scene, beside `deepmimo` with NumPy, and Sionna PHY.

Each side turns the same 5 paths into int16 captures of 128 samples through a 256-element array.
Only ours also finds the nearest receiver and adds carrier, timing and frequency offsets.
"""

import contextlib
import io
import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from sionna.phy.channel import AWGN, ApplyOFDMChannel, cir_to_ofdm_channel
from sionna.phy.ofdm import OFDMModulator

from beamloop.hil.config import load_config
from beamloop.hil.devices.simulated import SimulatedFrontEnd
from beamloop.hil.phy.codebook import build_codebook, element_positions_wavelengths
from beamloop.hil.phy.pilot import build_pilot
from beamloop.hil.world.world import World
from benchmarks.rows import Row, Timer, faster, interleaved

SCALE, NOISE_POWER = 1e7, 16.0


class Captures:
    """Each method returns a timer, which gives microseconds per position for `beams` captures."""

    def __init__(self, scenario: Path) -> None:
        import deepmimo

        torch.set_num_threads(1)
        scene = {"kind": "deepmimo", "path": str(scenario)}
        nodes = [{"name": "bs0", "transmitter": [0, 0]}]
        self._config = load_config(
            "street", {"scene": scene, "nodes": nodes, "array.element": "isotropic"}
        )
        self._world, self._codebook = World(self._config), build_codebook(self._config)
        self._weights = (
            np.exp(2j * np.pi * self._codebook.phase_codes[:256] / 128).astype("c8") / 16
        )
        pilot = np.fft.fftshift(np.fft.fft(build_pilot(self._config).samples @ (1, 1j)))
        self._pilot = (pilot / np.abs(pilot) * SCALE).astype("c8")
        # deepmimo opens only folders under ./deepmimo_scenarios, and offers to download others.
        with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), _quiet():
            shutil.copytree(
                scenario, Path("deepmimo_scenarios/scene"), copy_function=shutil.copyfile
            )
            self._dataset = deepmimo.load("scene", max_paths=5, tx_sets={0: [0]})
        self._parameters = deepmimo.ChannelParameters(
            bs_antenna={"shape": [32, 8]},
            ofdm={"subcarriers": 1024, "selected_subcarriers": np.arange(64), "bandwidth": 500e6},
            num_paths=5,
        )

    def ours(self, beams: int, positions: int, batch: int) -> Timer:
        front_end = SimulatedFrontEnd(self._world, 0, self._codebook)
        chosen = np.tile(np.arange(beams), (batch, 1))

        def work() -> None:
            for slot in range(0, positions, batch):
                front_end.capture_drive(slot, chosen, 28)

        return _timer(work, positions)

    def deepmimo(self, beams: int, positions: int, batch: int) -> Timer:
        subset, generator = self._dataset.trim(idxs=np.arange(batch)), np.random.default_rng(0)

        def work() -> None:
            for _ in range(positions // batch):
                with _quiet():
                    channels = subset.compute_channels(self._parameters)[:, 0]
                for part in np.array_split(channels, max(batch * beams // 1024, 1)):
                    wave = np.fft.ifft((self._weights[:beams] @ part) * self._pilot, norm="ortho")
                    wave = np.tile(wave, 2).view(np.float32)
                    wave += (
                        generator.standard_normal(wave.shape, np.float32) * (NOISE_POWER / 2) ** 0.5
                    )
                    np.rint(wave.clip(-2047, 2047)).astype(np.int16)

        return _timer(work, positions)

    def sionna(self, beams: int, positions: int, batch: int) -> Timer:
        rays = torch.tensor(self._world.radio(0).rays(np.arange(positions)), dtype=torch.float32)
        elements = torch.tensor(element_positions_wavelengths(self._config), dtype=torch.float32)
        weights, pilot = torch.tensor(self._weights[:beams]), torch.tensor(self._pilot)
        frequencies_hz = torch.arange(64) * self._config.subcarrier_spacing_hz
        apply, modulate, add_noise = ApplyOFDMChannel(), OFDMModulator(), AWGN()

        @torch.inference_mode()
        def work() -> None:
            for part in rays.split(batch):
                phases = 2 * torch.pi * part[..., 3:] @ elements
                gains = torch.complex(part[..., :1], part[..., 1:2])
                # Beamforming the paths, not the subcarriers, is the fastest way that we found.
                taps = gains * (torch.complex(phases.cos(), phases.sin()) @ weights.T)
                taps = taps.mT[:, None, :, None, None, :, None]
                delays_s = part[:, None, None, :, 2] / self._config.subcarrier_spacing_hz
                channel = cir_to_ofdm_channel(frequencies_hz, taps, delays_s)
                wave = modulate(apply(pilot.view(1, 1, 1, 1, -1), channel)).tile(2)
                torch.view_as_real(add_noise(wave, NOISE_POWER)).clamp_(
                    -2047, 2047
                ).round_().short()

        return _timer(work, positions)


def _timer(work: Callable[[], None], positions: int) -> Timer:
    def per_position_us() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / positions * 1e6

    work()
    return per_position_us


@contextlib.contextmanager
def _quiet():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def rows(options: Namespace) -> Iterator[Row]:
    if not options.scenario.is_dir():
        print("Captures are not measured: name a DeepMIMO folder with --scenario")
        return
    captures = Captures(options.scenario.resolve())
    # The batch sizes are the best of those tried.
    for work, beams, positions, batches, least in (
        ("One capture per position", 1, 4096, (512, 256, 1024), 20),
        ("A 256-beam sweep per position", 256, 512, (512, 8, 8), 3),
    ):
        ours, deepmimo, sionna = interleaved(
            captures.ours(beams, positions, batches[2]),
            captures.deepmimo(beams, positions, batches[0]),
            captures.sionna(beams, positions, batches[1]),
        )
        yield faster(work, ours, "`deepmimo` and NumPy", deepmimo, least)
        yield faster("The same", ours, "Sionna PHY", sionna, 5)
