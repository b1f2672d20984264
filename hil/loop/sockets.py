"""The ZeroMQ transport: a ROUTER at the controller, and a DEALER at each node."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import zmq
from zmq.auth.thread import ThreadAuthenticator
from zmq.backend import Socket as BareSocket

from ..config import Config
from ..errors import InputError
from ..traces.events import Event, Report
from . import keys
from .loopback import is_own_user
from .messages import HELLO
from .node import IDLE_S, Node

QUEUE_MESSAGES = 16
RECONNECT_MS = 50
HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS = 1000, 3000
STRANGER = "refused a peer that has gone, or is another user's; across users, set loop.keys"

# pyzmq's enum flags and its `send` wrapper each cost about as much as the call that they wrap.
_send, _receive = BareSocket.send, BareSocket.recv
_MORE, _NO_WAIT = int(zmq.SNDMORE), int(zmq.DONTWAIT)


class RouterHub:
    """A `Hub` on loopback, which hears only this user's own programs."""

    def __init__(self, socket: zmq.Socket[bytes], report: Report) -> None:
        self.endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._socket, self._report = socket, report
        self._timeout_s = -1.0
        self._routes: set[bytes] = set()
        self._strangers: set[bytes] = set()

    def send(self, route: bytes, message: bytes) -> None:
        _send(self._socket, route, _MORE)
        _send(self._socket, message)

    def receive(self, timeout_s: float) -> tuple[bytes, bytes] | None:
        if timeout_s != self._timeout_s:
            self._wait_at_most(timeout_s)
        try:
            route = _receive(self._socket)
        except zmq.Again:
            return None
        # A peer that sends extra frames would put routes and messages out of step. Asking after
        # every frame is slow, so ask only after one that is no known route.
        if route not in self._routes:
            if not self._socket.getsockopt(zmq.RCVMORE):
                return b"", b""
            return self._first_from(route)
        try:
            return route, _receive(self._socket, _NO_WAIT)
        except zmq.Again:
            return b"", b""

    def key_owner(self, route: bytes) -> str | None:
        return None

    def _first_from(self, route: bytes) -> tuple[bytes, bytes]:
        frame, *extra = self._socket.recv_multipart(copy=False)
        if len(self._routes) + len(self._strangers) > 4096:
            self._routes.clear()
            self._strangers.clear()
        if route not in self._strangers and is_own_user(_connection_of(frame)):
            self._routes.add(route)
            return route, b"" if extra else frame.bytes
        if route not in self._strangers:
            self._strangers.add(route)
            self._report(Event("refused", STRANGER))
        return b"", b""

    def _wait_at_most(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._socket.setsockopt(zmq.RCVTIMEO, math.ceil(timeout_s * 1000))


class CurveHub(RouterHub):
    """A `Hub` whose routes begin with the owner of the key that each message came under."""

    def __init__(self, socket: zmq.Socket[bytes], gate: "_Gate", report: Report) -> None:
        super().__init__(socket, report)
        self._gate = gate

    def send(self, route: bytes, message: bytes) -> None:
        super().send(route.partition(b"/")[2], message)

    def receive(self, timeout_s: float) -> tuple[bytes, bytes] | None:
        while self._gate.refusals:
            self._report(self._gate.refusals.popleft())
        self._wait_at_most(timeout_s)
        try:
            route, frame, *extra = self._socket.recv_multipart(copy=False)
        except zmq.Again:
            return None
        owner = str(frame.get("User-Id")).encode()
        return owner + b"/" + route.bytes, b"" if extra else frame.bytes

    def key_owner(self, route: bytes) -> str | None:
        return route.partition(b"/")[0].decode()


class _Gate(ThreadAuthenticator):
    """Admits the keys on the allow-list, each under its owner's name."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], owners: dict[bytes, str]) -> None:
        super().__init__(context)
        self.refusals: deque[Event] = deque(maxlen=16)
        self._owners = owners
        self.configure_curve_callback(credentials_provider=self)

    def callback(self, domain: str, key: bytes) -> bool:
        if key not in self._owners:
            self.refusals.append(Event("refused", "refused a peer whose key is not allowed"))
        return key in self._owners

    def curve_user_id(self, client_public_key: bytes) -> str:
        return self._owners[zmq.utils.z85.encode(client_public_key)]


@contextmanager
def listen(config: Config, largest_bytes: int, report: Report) -> Iterator[RouterHub]:
    """Bind `loop.endpoint`, where port 0 takes any free one."""
    endpoint, folder = keys.checked_endpoint(config), config.loop.keys
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        if folder:
            gate = _Gate(context, keys.allow_list(folder, keys.peer_names(config)))
            gate.start()
            stack.callback(gate.stop)
        socket = stack.enter_context(_socket(context, zmq.ROUTER, config, largest_bytes))
        if folder:
            socket.curve_publickey, socket.curve_secretkey = keys.key_pair(folder, keys.CONTROLLER)
            socket.curve_server = True
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            problem = f"cannot listen on {endpoint}: {error.strerror}"
            raise config.error("loop.endpoint", problem) from None
        yield CurveHub(socket, gate, report) if folder else RouterHub(socket, report)


class Spoke:
    """A node's or the mobile's connection to the controller.

    Without keys it hears only this user's. That is checked after each hello, since no controller
    can command a node without answering one.
    """

    def __init__(self, socket: zmq.Socket[bytes], keyed: bool) -> None:
        self._socket, self._keyed = socket, keyed
        self._unchecked, self._own_inode = False, 0

    def send(self, message: bytes) -> None:
        """Never waits: without a connection the message is lost."""
        if message.startswith(HELLO):
            self._unchecked = not self._keyed
        try:
            _send(self._socket, message, _NO_WAIT)
        except zmq.Again:
            return

    def receive(self) -> bytes | None:
        """The next message, or None after IDLE_S."""
        try:
            return self._checked() if self._unchecked else _receive(self._socket)
        except zmq.Again:
            return None

    def _checked(self) -> bytes:
        frame = self._socket.recv(copy=False)
        with suppress(OSError):  # the connection has been closed meanwhile
            inode = os.fstat(connection := _connection_of(frame)).st_ino
            if inode == self._own_inode or is_own_user(connection):
                self._unchecked, self._own_inode = False, inode
                return frame.bytes
        return b""


@contextmanager
def connect(config: Config, name: str, largest_bytes: int) -> Iterator[Spoke]:
    """Connect to `loop.endpoint`, now or whenever a controller appears there."""
    endpoint, folder = keys.checked_endpoint(config), config.loop.keys
    with zmq.Context() as context, _socket(context, zmq.DEALER, config, largest_bytes) as socket:
        if folder:
            socket.curve_publickey, socket.curve_secretkey = keys.key_pair(folder, name)
            socket.curve_serverkey = keys.public_key(folder, keys.CONTROLLER)
        socket.immediate = True
        socket.reconnect_ivl = RECONNECT_MS
        socket.connect_timeout = HEARTBEAT_MS
        socket.rcvtimeo = int(IDLE_S * 1000)
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect to {endpoint}: {error.strerror}") from None
        yield Spoke(socket, keyed=bool(folder))


def serve(node: Node, spoke: Spoke, stopped: Callable[[], bool]) -> None:
    """Answer the controller, and any that follows it, until `stopped`."""
    answer = node.idle()
    while not stopped():
        if answer:
            spoke.send(answer)
            node.rest()
        message = spoke.receive()
        answer = node.idle() if message is None else node.handle(message)


def _connection_of(frame: zmq.Frame) -> int:
    return int(frame.get(zmq.SRCFD))


def _socket(
    context: zmq.Context[zmq.Socket[bytes]], kind: int, config: Config, largest_bytes: int
) -> zmq.Socket[bytes]:
    socket = context.socket(kind)
    socket.linger = 0
    socket.hwm = QUEUE_MESSAGES
    socket.maxmsgsize = largest_bytes + 1024  # CURVE adds its own header and handshake
    socket.ipv6 = "[" in config.loop.endpoint
    if config.loop.keys:
        # A pulled cable leaves a TCP connection that looks alive for minutes.
        socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, HEARTBEAT_TIMEOUT_MS
    return socket
