"""The controller's view of its nodes: who is there, who is late, and whose reply counts."""

from collections import Counter
from collections.abc import Callable

from ..config import Config
from ..config.checks import MOBILE_NAME
from ..devices.protocol import DeviceInfo
from ..errors import RunError
from ..traces.events import Event, Report
from . import messages
from .clock import Clock
from .messages import COMMAND_FIELDS, FAULT, HEAD_BYTES, REPLY, TICKET, Hello, Terms
from .transport import Hub

WATCH_S = 0.1
"""No wait is longer, so that `watch` is called that often."""


class Fleet:
    """A masked node is sent nothing, so no backlog builds up; a late reply or a hello readmits it.

    In lockstep, what would mask a node fails the run. `watch` is called while nothing arrives,
    and ends a wait by raising.
    """

    def __init__(
        self,
        config: Config,
        terms: Terms,
        hub: Hub,
        clock: Clock,
        session: int,
        report: Report,
        watch: Callable[[], None] = lambda: None,
    ) -> None:
        self.session = session
        self.sequence = 0
        self.slot: int | None = None
        """For events."""
        self.names = [node.name for node in config.nodes]
        self.live = [False] * len(self.names)
        self.drops: Counter[str] = Counter()
        """Messages that were ignored, by reason."""
        self.outages: Counter[str] = Counter()
        """How often each node was masked."""
        self._config, self._terms, self._hub, self._clock = config, terms, hub, clock
        self._report, self._watch = report, watch
        self._hellos: dict[int, Hello] = {}
        self._welcomes: dict[str, tuple[int, float]] = {}
        self._routes = [b""] * len(self.names)
        self._pending: dict[bytes, tuple[int, bytes, int]] = {}
        self._returns: dict[int, tuple[str, str]] = {}
        """What to tell of each readmitted node, once it has answered in time."""
        self._started = False

    def join(self) -> list[DeviceInfo]:
        """Wait for every node, and return what each says of its radio."""
        timeout_s = self._config.loop.join_timeout_s
        deadline = self._clock.now() + timeout_s
        while not all(self.live):
            self._watch()
            if received := self._hub.receive(WATCH_S):
                self._handle(*received)
            if self._clock.now() > deadline:
                absent = [name for name, up in zip(self.names, self.live, strict=True) if not up]
                raise RunError(
                    f"{', '.join(absent)} did not join within {timeout_s:g} s; "
                    "start `beamloop node` for each, or raise loop.join_timeout_s"
                )
        self._started = True
        return [self._hellos[node].device for node in range(len(self.names))]

    def send(self, commands: list[tuple[int, bytes, int]]) -> None:
        """Each is a node, its command and the length of the reply that is due."""
        routes, send = self._routes, self._hub.send
        # In one burst, so that ZeroMQ's thread wakes once for them all.
        for node, command, _ in commands:
            send(routes[node], command)
        for node, command, reply_bytes in commands:
            self._pending[routes[node]] = node, REPLY + command[HEAD_BYTES:], reply_bytes

    def collect(self, deadline: float) -> list[bytes | None]:
        """Each node's reply to what was sent: checked against its command, or None."""
        replies: list[bytes | None] = [None] * len(self.names)
        pending, receive, now = self._pending, self._hub.receive, self._clock.now
        overtime = 2 * len(replies)
        while pending:
            left_s = deadline - now()
            received = receive(WATCH_S if left_s > WATCH_S else max(left_s, 0))
            if received is None:
                self._watch()
            else:
                route, message = received
                due = pending.get(route)
                if due and len(message) == due[2] and message.startswith(due[1]):
                    replies[due[0]] = message
                    del pending[route]
                else:
                    self._handle(route, message)
            # What has already arrived still counts: the delay may have been the controller's own.
            if left_s <= 0 and (received is None or (overtime := overtime - 1) < 0):
                for node, _, _ in list(pending.values()):
                    self._mask(node, "timeout", "did not answer in time")
        if self._returns:
            for node in [node for node in self._returns if replies[node] is not None]:
                self._tell(node, *self._returns.pop(node))
        return replies

    def wait_until(self, time_s: float) -> None:
        """Keep a slot's time while no node is there to keep it."""
        while (left_s := time_s - self._clock.now()) > 0:
            if received := self._hub.receive(min(left_s, WATCH_S)):
                self._handle(*received)
            else:
                self._watch()

    def _handle(self, route: bytes, message: bytes) -> None:
        """Any message but an expected reply."""
        head = message[:HEAD_BYTES]
        if head == messages.HELLO and (hello := Hello.decode(message)):
            self._greet(route, hello)
        elif (version := messages.other_version(message)) is not None:
            reason = (
                f"it speaks wire format {version}, not {messages.VERSION}; use the same release"
            )
            self._refuse(route, "a peer", reason)
        elif head not in (REPLY, FAULT) or len(message) < COMMAND_FIELDS.size:
            self.drops["malformed"] += 1
        elif route not in self._routes or TICKET.unpack_from(message)[0] != self.session:
            self.drops["stale"] += 1
        else:
            self._handle_answer(self._routes.index(route), message)

    def _handle_answer(self, node: int, message: bytes) -> None:
        due = self._pending.get(self._routes[node])
        if not due or TICKET.unpack_from(message) != TICKET.unpack_from(due[1]):
            self.drops["late"] += 1
            if message.startswith(REPLY):
                self._admit(node, "readmitted", "answered late and is back")
        elif message.startswith(FAULT):
            text = messages.decode_text(message[COMMAND_FIELDS.size :])
            self._mask(node, "fault", f"reported a fault: {text}")
        else:
            self.drops["malformed"] += 1
            self._mask(node, "fault", "sent a reply that does not match its command")

    def _greet(self, route: bytes, hello: Hello) -> None:
        owner = self._hub.key_owner(route)
        if owner is not None and owner != hello.name:
            return self._refuse(route, hello.name, f"it holds the key of {owner}")
        if hello.name == MOBILE_NAME:
            terms = self._terms.model_copy(update={"pilot": hello.terms.pilot})
        elif hello.name in self.names:
            terms = hello.terms
        else:
            return self._refuse(route, hello.name, f"the nodes are {', '.join(self.names)}")
        if objection := self._terms.objection(terms):
            return self._refuse(route, hello.name, objection)
        if self._started and hello.name != MOBILE_NAME:
            known = self._hellos[self.names.index(hello.name)].device
            for key in ("serial", "calibration"):
                if getattr(hello.device, key) != getattr(known, key):
                    reason = f"it has another {key} than this run began with; start a new run"
                    return self._refuse(route, hello.name, reason)
        if hello.name == MOBILE_NAME or self._seat(self.names.index(hello.name), route, hello):
            self._welcome(route, hello)
        return None

    def _welcome(self, route: bytes, hello: Hello) -> None:
        """Hellos pile up while the controller is busy. A welcome for each would fill the queue
        to their node, and its next command would be lost."""
        nonce, sent_s = self._welcomes.get(hello.name, (None, 0.0))
        if nonce != hello.nonce or self._clock.now() > sent_s + WATCH_S / 2:
            self._welcomes[hello.name] = hello.nonce, self._clock.now()
            fields = messages.WELCOME, hello.nonce, self.session, self.sequence
            self._hub.send(route, messages.WELCOME_FIELDS.pack(*fields))

    def _seat(self, node: int, route: bytes, hello: Hello) -> bool:
        known = self._hellos.get(node)
        restarted = known is not None and known.incarnation != hello.incarnation
        moved = route != self._routes[node]
        # The process that is answering keeps its name. If it has died, it will soon be masked.
        taken = self._started and self.live[node] and (restarted or moved)
        if taken or (moved and route in self._routes):
            self.drops["name in use"] += 1
            return False
        self._hellos[node], self._routes[node] = hello, route
        if restarted:
            self._admit(node, "restarted", "has restarted and is back")
        else:
            self._admit(node, *(("readmitted", "is back") if known else ("joined", "joined")))
        return True

    def _admit(self, node: int, kind: str, words: str) -> None:
        if not self.live[node]:
            self.live[node] = True
            if not self._started:
                self._tell(node, kind, words)
            elif kind == "restarted" or node not in self._returns:
                self._returns[node] = kind, words

    def _mask(self, node: int, kind: str, words: str) -> None:
        del self._pending[self._routes[node]]
        self.live[node] = False
        self.outages[self.names[node]] += 1
        if not self._config.realtime:
            raise RunError(
                f"slot {self.slot}: {self.names[node]} {words}, which ends a lockstep run"
            )
        self._tell(node, kind, f"{words}; it is masked until it answers again")

    def _refuse(self, route: bytes, name: str, reason: str) -> None:
        self.drops["refused"] += 1
        self._hub.send(route, messages.REFUSAL + messages.encode_text(reason))
        self._report(Event("refused", f"refused {name}: {reason}", self.slot))

    def _tell(self, node: int, kind: str, words: str) -> None:
        name = self.names[node]
        self._report(Event(kind, f"{name} {words}", self.slot, name))
