"""The control loop's floor: a bare pyzmq exchange, which does no work.

It has what the loop has: nodes forked from one process, the socket calls without pyzmq's
wrappers, and in real time the same sleeps.
"""

import multiprocessing
import struct
import time
from contextlib import ExitStack

import numpy as np
import zmq
from zmq.backend import Socket

WARM_SHARE = 0.1
HOLD = struct.Struct("<d")


def _echo_node(endpoint: str, reply_bytes: int) -> None:
    dealer, reply = zmq.Context().socket(zmq.DEALER), bytes(reply_bytes)
    dealer.connect(endpoint)
    send, receive = Socket.send, Socket.recv
    while True:
        send(dealer, reply)
        if hold_s := HOLD.unpack_from(receive(dealer))[0]:
            time.sleep(hold_s)


def bare_exchange_us(
    nodes: int, command_bytes: int, reply_bytes: int, rounds: int, slot_s: float = 0.0
) -> float:
    """The median time to send each node a command and have every reply.

    With `slot_s`, nodes sleep to the slot's end before they reply. As in `loop_us`, that is not
    counted.
    """
    send, receive, more = Socket.send, Socket.recv, int(zmq.SNDMORE)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router, ExitStack() as stack:
        endpoint = f"tcp://127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}"
        pool = multiprocessing.get_context("forkserver").Pool(nodes)
        stack.enter_context(pool).starmap_async(_echo_node, [(endpoint, reply_bytes)] * nodes, 1)
        routes = [router.recv_multipart()[0] for _ in range(nodes)]
        times_s, origin_s = [], time.perf_counter()
        for _ in range(rounds):
            start_s = time.perf_counter()
            hold_s = slot_s and (origin_s - start_s) % slot_s
            command = HOLD.pack(hold_s).ljust(command_bytes)
            for route in routes:
                send(router, route, more)
                send(router, command)
            for _ in range(2 * nodes):
                receive(router)
            times_s.append(time.perf_counter() - start_s - hold_s)
    return float(np.median(times_s[int(rounds * WARM_SHARE) :]) * 1e6)
