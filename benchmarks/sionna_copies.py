"""The vector environment's task on `paper`, written on Sionna PHY and batched over every link.

A step takes each node's reward capture and its next omni probe, from rays to int16 codes, and
estimates them. It has the advantages that beamloop takes: rays from the same tracer in blocks,
paths beamformed before there are subcarriers, and only the omni probe's own elements. It is spared
gain control, the weighing of each capture's evidence, and Gymnasium's checks and infos.
`torch.compile` makes it slower, since it generates no code for complex numbers.
"""

import numpy as np
import torch
from sionna.phy.channel import AWGN, ApplyOFDMChannel, cir_to_ofdm_channel
from sionna.phy.ofdm import OFDMDemodulator, OFDMModulator

from beamloop.agents.features import DELAY_TAPS, LEVEL_SCALE
from beamloop.hil.environments.task import Task
from beamloop.hil.environments.worlds import Worlds
from beamloop.hil.phy.ofdm import MEMORY
from beamloop.hil.phy.pilot import build_pilot
from beamloop.hil.world.world import World
from beamloop.sim.beamforming import FIXED_POINT

NOISE_POWER, LARGEST_CODE, REACH = 16.0, 2047, 5


def phasor(turns):
    radians = turns * (2 * torch.pi)
    return torch.complex(radians.cos(), radians.sin())


def power(values):
    return values.real.square() + values.imag.square()


class SionnaCopies:
    def __init__(self, copies):
        torch.set_num_threads(1)
        task = Task("paper")
        config, book, world = task.config, task.codebook, World(task.config)
        self._worlds, self._everyone = Worlds(task, copies), np.ones(copies, bool)
        self._worlds.restart({copy: copy for copy in range(copies)})
        self._nodes = nodes = torch.arange(len(config.nodes))[:, None]
        antennas = [world.radio(node).antenna for node in range(len(nodes))]
        parts = torch.tensor(np.array([book.weights_on(own) for own in antennas])) / FIXED_POINT
        scale = (world.snr_scale * NOISE_POWER) ** 0.5
        self._weights = torch.complex(parts[:, :, 0], parts[:, :, 1]) * scale
        self._elements = torch.tensor(antennas[0].positions)
        on = self._weights[0, book.omni_beam] != 0
        self._omni = self._weights[:, book.omni_beam, None, on], self._elements[:, on]

        pilot = np.fft.fftshift(np.fft.fft(build_pilot(config).samples @ (1, 1j)))
        self._pilot = torch.tensor(pilot / np.abs(pilot), dtype=torch.complex64)
        size, self._spacing_hz = len(pilot), config.subcarrier_spacing_hz
        self._frequencies_hz = torch.arange(size) * self._spacing_hz
        self._times = torch.arange(2 * size) / size
        seeded = [world.with_seed(copy) for copy in range(copies)]
        offsets_hz = [[own.frequency_offset_hz(n) for own in seeded] for n in range(len(nodes))]
        self._carrier = phasor(torch.tensor(offsets_hz)[..., None] / self._spacing_hz * self._times)
        known = torch.nn.functional.pad(self._pilot[1:].conj() * self._pilot[:-1], (0, 1))
        self._known = torch.stack([known.roll(n) for n in range(-REACH, REACH + 1)], 1)
        self._to_delay = phasor(torch.outer(self._times[:size], torch.arange(DELAY_TAPS)))
        self._lag = torch.zeros(len(nodes), copies, dtype=torch.complex64)
        self._noise = torch.full((len(nodes), copies), NOISE_POWER)
        self._evidence = torch.zeros(len(nodes), copies, 2 * REACH + 1)
        self._airtime = 1 - 2 * config.timing.probe_s / config.slot_s
        self._apply, self._add_noise = ApplyOFDMChannel(), AWGN()
        self._modulate, self._demodulate = OFDMModulator(), OFDMDemodulator(size, 0)
        self._slot = self._look()

    @torch.inference_mode()
    def step(self, actions):
        """The observations, rewards and link rates, for the beams `actions` [copies, nodes]."""
        self._worlds.advance(self._everyone)
        now, self._slot = self._slot, self._look()
        return self._end_slot(now, self._slot, torch.from_numpy(actions).T.contiguous())

    def _look(self):
        """The slot's rays, and each one's subcarriers, which its probe and its reward share."""
        rays = torch.tensor(self._worlds.rays, dtype=torch.float32)
        gains = torch.complex(rays[..., 0], rays[..., 1]).view(-1, 1, 1, 1, 1, 1, 1)
        delays_s = rays[..., 2].reshape(-1, 1, 1, 1) / self._spacing_hz
        by_path = cir_to_ofdm_channel(self._frequencies_hz, gains, delays_s)
        return rays[..., 3:], by_path.view(*rays.shape[:-1], -1)

    def _end_slot(self, now, following, beams):
        served = self._beamform(*now, self._weights[self._nodes, beams], self._elements)
        true_channel = torch.stack([served, self._beamform(*following, *self._omni)])
        channel, snr = self._estimate(self._capture(true_channel))
        rewards = torch.log2(1 + power(channel[0]).sum(0)).mean(-1) * self._airtime
        link_rates = torch.log2(1 + power(channel[0])).mean(-1)
        level, size = snr[1, ..., None], channel.shape[-1]
        profile = (power(channel[1] @ self._to_delay) * 4 / (size * size * (level + 0.25))).sqrt()
        features = torch.cat([level.log1p() * LEVEL_SCALE, torch.ones_like(level), profile], -1)
        return features.transpose(0, 1).flatten(1), rewards, link_rates

    def _beamform(self, directions, by_path, weights, elements):
        """[nodes, copies, subcarriers], by real products a node at a time: the fastest we found."""
        gains = []
        for own, parts in zip(directions, torch.view_as_real(weights), strict=True):
            radians = own @ (2 * torch.pi * elements)
            by_cos = torch.view_as_complex(radians.cos() @ parts)
            gains.append(by_cos + 1j * torch.view_as_complex(radians.sin_() @ parts))
        turned = torch.stack(gains) * phasor(torch.rand(*directions.shape[:2], 1))
        return (turned[..., None] * by_path).sum(-2)

    def _capture(self, true_channel):
        """The codes [2, nodes, copies, samples], as complex numbers."""
        links, size = true_channel.shape[:-1], true_channel.shape[-1]
        channel = true_channel.view(-1, 1, 1, 1, 1, 1, size)
        wave = self._modulate(self._apply(self._pilot.view(1, 1, 1, 1, -1), channel))
        wave = self._add_noise(wave.view(*links, -1).tile(2) * self._carrier, NOISE_POWER)
        torch.view_as_real(wave).clamp_(-LARGEST_CODE, LARGEST_CODE).round_()
        return wave

    def _estimate(self, codes):
        """The channels [2, nodes, copies, subcarriers] and their SNRs."""
        first, second = codes.chunk(2, dim=-1)
        size = first.shape[-1]
        self._lag.mul_(MEMORY).add_((second * first.conj()).sum((0, -1)))
        fraction = self._lag.angle()[..., None] / (2 * torch.pi)
        second = second * phasor(-fraction)
        self._noise.lerp_(power(second - first).mean((0, -1)) / 2, 1 / 250)
        spectra = self._demodulate((first + second) * phasor(-fraction * self._times[:size]))
        spectra = spectra.view_as(first)
        match = power((spectra.roll(-1, -1) * spectra.conj()) @ self._known)
        match /= power(spectra).sum(-1, keepdim=True).square()
        shift = self._evidence.mul_(MEMORY).add_(match.sum(0)).argmax(-1, keepdim=True) - REACH
        bins = ((torch.arange(size) + shift) % size).expand_as(spectra)
        channel = spectra.gather(-1, bins) * self._pilot.conj()
        measured = power(channel).mean(-1)
        snr = (measured / (4 * self._noise) - 1 / 2).clamp(min=1 / (2 * size**0.5))
        return channel * (snr / measured).sqrt()[..., None], snr
