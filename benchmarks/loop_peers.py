"""The control loop's two peers: a bare pyzmq exchange, and the loop that a lab would write."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import zmq

WARM_ROUNDS = 200


@contextmanager
def _peers(nodes: int, node: Callable, *arguments) -> Iterator[tuple[zmq.Socket, list[bytes]]]:
    """A ROUTER on loopback, and the routes of `nodes` processes that run `node`."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        endpoint = f"tcp://127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}"
        start = multiprocessing.get_context("spawn").Process
        processes = [
            start(target=node, args=(endpoint, index, *arguments), daemon=True)
            for index in range(nodes)
        ]
        for process in processes:
            process.start()
        try:
            yield router, [router.recv_multipart()[0] for _ in processes]
        finally:
            for process in processes:
                process.terminate()
                process.join()


def _dealer(endpoint: str) -> zmq.Socket:
    dealer = zmq.Context.instance().socket(zmq.DEALER)
    dealer.connect(endpoint)
    dealer.send(b"")
    return dealer


def _median_us(exchange: Callable[[], None], rounds: int) -> float:
    times_s = []
    for _ in range(WARM_ROUNDS + rounds):
        start = time.perf_counter()
        exchange()
        times_s.append(time.perf_counter() - start)
    return float(np.median(times_s[WARM_ROUNDS:]) * 1e6)


def _echo_node(endpoint: str, index: int, reply_bytes: int) -> None:
    dealer, reply = _dealer(endpoint), bytes(reply_bytes)
    while True:
        dealer.recv()
        dealer.send(reply)


def bare_exchange_us(nodes: int, command_bytes: int, reply_bytes: int, rounds: int) -> float:
    """The median time to send each node a command and have every reply, with no work done."""
    command = bytes(command_bytes)
    with _peers(nodes, _echo_node, reply_bytes) as (router, routes):

        def exchange() -> None:
            for route in routes:
                router.send_multipart([route, command])
            for _ in routes:
                router.recv_multipart()

        return _median_us(exchange, rounds)


def _pickling_node(endpoint: str, index: int, preset: str) -> None:
    from hil.config import load_config
    from hil.devices.backends import open_front_end
    from hil.phy.codebook import build_codebook

    config = load_config(preset)
    front_end = open_front_end(config, index, build_codebook(config))
    dealer = _dealer(endpoint)
    while True:
        command = dealer.recv_pyobj()
        beams = np.append(command["probes"], command["serve"]).astype(np.int16)
        samples = np.empty((len(beams), config.capture_samples, 2), np.int16)
        peaks = np.empty(len(beams), np.uint16)
        front_end.capture(command["slot"], 0, beams, command["gain_db"], samples, peaks)
        dealer.send_pyobj({"node": index, "slot": command["slot"], "samples": samples})


def lab_loop_us(preset: str, rounds: int) -> float:
    """The median slot of a frozen `dqn` with `send_pyobj`, a NumPy estimator and eager torch.

    Its nodes use our simulator, and it checks, masks and records nothing.
    """
    import torch

    from agents.dqn import DqnSettings
    from agents.features import Fingerprint
    from hil.config import load_config
    from hil.phy.codebook import build_codebook
    from hil.phy.pilot import build_pilot
    from hil.study.roster import agent_setup

    torch.set_num_threads(1)
    config = load_config(preset)
    setup = agent_setup(config, build_codebook(config), config.timing.probe_s)
    fingerprint, size = Fingerprint(setup), config.pilot.fft_size
    taps = fingerprint.size // fingerprint.probes.size - 2
    layers, inputs = [], fingerprint.size
    for width in DqnSettings().hidden:
        layers += [torch.nn.Linear(inputs, width), torch.nn.ReLU()]
        inputs = width
    network = torch.nn.Sequential(*layers, torch.nn.Linear(inputs, setup.nodes * setup.beams))
    pilot = np.fft.fft(build_pilot(config).samples @ (1, 1j))
    pilot /= np.abs(pilot)
    shifts = np.arange(-4, 5)
    shifted = (np.arange(size) + shifts[:, None]) % size
    ratios = np.array([np.roll(np.roll(pilot, -1).conj() * pilot, shift) for shift in shifts]).T
    command = {"slot": 0, "gain_db": config.receiver.gain_db, "probes": fingerprint.probes[0]}
    serve = np.zeros(setup.nodes, np.int64)

    def estimate(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = samples.astype(np.float32).view(np.complex64)[..., 0]
        lag = np.sum(y[..., size:] * y[..., :size].conj(), axis=(1, 2), keepdims=True)
        y = y * np.exp(-1j * np.angle(lag) / size * np.arange(2 * size))
        noise = np.mean(np.abs(y[..., size:] - y[..., :size]) ** 2, axis=(1, 2), keepdims=True) / 2
        spectrum = np.fft.fft(y[..., size:] + y[..., :size], norm="ortho") / 2
        match = np.abs((np.roll(spectrum, -1, -1) * spectrum.conj()) @ ratios).sum(axis=1)
        spectrum = np.take_along_axis(spectrum, shifted[match.argmax(axis=1)][:, None], -1)
        channel = spectrum / pilot / np.sqrt(noise)
        return channel, np.maximum(
            np.mean(np.abs(channel) ** 2, axis=-1, keepdims=True) - 0.5, 0.06
        )

    with _peers(setup.nodes, _pickling_node, preset) as (router, routes), torch.inference_mode():

        def exchange() -> None:
            command["slot"] += 1
            for route, beam in zip(routes, serve, strict=True):
                router.send(route, zmq.SNDMORE)
                router.send_pyobj({**command, "serve": int(beam)})
            replies = [(router.recv(), router.recv_pyobj())[1] for _ in routes]
            replies.sort(key=lambda reply: reply["node"])
            channel, snr = estimate(np.array([reply["samples"][:-1] for reply in replies]))
            parts = [np.log1p(snr) / 4, np.sqrt(snr / snr.sum(axis=1, keepdims=True))]
            if taps:
                parts.append(np.abs(np.fft.ifft(channel)[..., :taps]) / np.sqrt(snr))
            features = torch.from_numpy(np.concatenate(parts, axis=-1, dtype=np.float32).ravel())
            serve[:] = network(features).view(setup.nodes, -1).argmax(dim=1).numpy()

        return _median_us(exchange, rounds)
