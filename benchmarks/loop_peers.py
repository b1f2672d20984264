"""The control loop's floor, a bare pyzmq exchange, and the processes that its peers run on."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import zmq

WARM_ROUNDS = 200


@contextmanager
def peers(nodes: int, node: Callable, *arguments) -> Iterator[tuple[zmq.Socket, list[bytes]]]:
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
            hellos = [router.recv_multipart() for _ in processes]
            yield router, [route for route, index in sorted(hellos, key=lambda h: int(h[1]))]
        finally:
            for process in processes:
                process.terminate()
                process.join()


def dealer_of(endpoint: str, index: int) -> zmq.Socket:
    dealer = zmq.Context.instance().socket(zmq.DEALER)
    dealer.connect(endpoint)
    dealer.send(b"%d" % index)
    return dealer


def median_us(exchange: Callable[[], None], rounds: int) -> float:
    times_s = []
    for _ in range(WARM_ROUNDS + rounds):
        start = time.perf_counter()
        exchange()
        times_s.append(time.perf_counter() - start)
    return float(np.median(times_s[WARM_ROUNDS:]) * 1e6)


def _echo_node(endpoint: str, index: int, reply_bytes: int) -> None:
    dealer, reply = dealer_of(endpoint, index), bytes(reply_bytes)
    while True:
        dealer.recv()
        dealer.send(reply)


def bare_exchange_us(nodes: int, command_bytes: int, reply_bytes: int, rounds: int) -> float:
    """The median time to send each node a command and have every reply, with no work done."""
    command = bytes(command_bytes)
    with peers(nodes, _echo_node, reply_bytes) as (router, routes):

        def exchange() -> None:
            for route in routes:
                router.send_multipart([route, command])
            for _ in routes:
                router.recv_multipart()

        return median_us(exchange, rounds)
