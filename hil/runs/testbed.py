"""Brings up a config's nodes, and joins them to a controller."""

import secrets
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...agents import Setup
from ..config import Config, dump_config, load_config
from ..devices.backends import open_front_end
from ..devices.protocol import DeviceInfo, FrontEnd
from ..errors import InputError, Interrupted
from ..launch.children import Children, child_error
from ..launch.lab import lab_services
from ..launch.lease import Lease, LeasedHub
from ..launch.marks import operator_marks
from ..loop import sockets
from ..loop.clock import WallClock
from ..loop.controller import Controller
from ..loop.fleet import Fleet
from ..loop.messages import Terms, largest_reply_bytes
from ..loop.node import Node
from ..loop.nodes import Nodes
from ..loop.pace import Lockstep, RealTime
from ..loop.passes import LabPasses, Passes, ScenePasses
from ..loop.receivers import Receivers
from ..loop.records import Locate, SlotRecord
from ..loop.rules import Rules
from ..loop.simulated import SimulatedNodes
from ..loop.transport import DirectHub, Hub
from ..loop.wire import WireNodes
from ..phy.codebook import Codebook, build_codebook
from ..traces.events import Event, Report, ignore
from ..world.world import World
from .position import open_position
from .roster import agent_setup
from .scoring import Scorer, SimulatedScorer, SweepScorer
from .truth import TrueChannels


@dataclass
class Testbed:
    """Nodes that have joined."""

    __test__ = False  # not one of pytest's

    config: Config
    codebook: Codebook
    world: World | None
    """None on hardware."""
    fleet: Fleet
    devices: list[DeviceInfo]
    locate: Locate
    front_ends: list[FrontEnd]
    """Those that are open in this process."""

    @cached_property
    def probe_s(self) -> float:
        """The slowest node's measured probe time, or the config's in simulation."""
        measured = [device.probe_s for device in self.devices if device.probe_s is not None]
        return max(measured, default=self.config.timing.probe_s)

    @cached_property
    def passes(self) -> Passes:
        if self.world:
            return ScenePasses(self.world.drive)
        return LabPasses(self.config.loop.silence_slots)

    def setup(self, learn_slots: int = 0) -> Setup:
        return agent_setup(self.config, self.codebook, self.probe_s, learn_slots)

    @property
    def rules(self) -> Rules:
        return Rules.of(self.config, self.codebook, self.probe_s)

    def controller(
        self, on_slot: Callable[[SlotRecord], None], agent: str = "the agent"
    ) -> Controller:
        """A slot machine on these nodes. It calls `on_slot` with each finished slot."""
        config, rules, clock = self.config, self.rules, WallClock()
        on_radios = config.backend.has_radios
        nodes: Nodes = WireNodes(config, self.fleet, clock, self.probe_s)
        if self.front_ends and not on_radios:
            nodes = SimulatedNodes(self.front_ends, config.capture_samples)
        pace = RealTime(rules, clock, on_radios) if config.realtime else Lockstep(rules)
        return Controller(
            rules, nodes, Receivers(config), pace, self.passes, on_slot, agent, self.locate
        )

    @cached_property
    def truth(self) -> TrueChannels | None:
        return TrueChannels(self.world, self.codebook) if self.world else None

    def scorer(self, sweep_every: int, fixed_beams: Sequence[int] | None = None) -> Scorer:
        """Against the simulated world, or else against every `sweep_every`th slot's sweep."""
        if self.truth:
            return SimulatedScorer(self.rules, self.truth, self.config.realtime, fixed_beams)
        return SweepScorer(self.rules, sweep_every)


@contextmanager
def open_testbed(
    config: Config,
    report: Report = ignore,
    stop: threading.Event | None = None,
    launch: bool = True,
    score_slot: int | None = None,
    meanwhile: Callable[[Codebook], None] = lambda _: None,
) -> Iterator[Testbed]:
    """Start the nodes or, without `launch`, wait for them at `loop.endpoint`.

    Everything started here ends with the block. From `score_slot` on, a simulated mobile drives
    the score routes. `meanwhile` is called while the nodes start.
    """
    if score_slot is not None and config.backend.has_truth:
        # Only nodes that share this process's world can know of it. Their samples are the same.
        if config.backend.has_radios or config.realtime or not launch:
            raise InputError(
                "a study and the score routes need the sim backend, in lockstep, with no nodes "
                "started elsewhere"
            )
        config = load_config(config, {"run.transport": "direct"})
    check_transport(config, launch)
    codebook = build_codebook(config)
    world = World(config, score_slot) if config.backend.has_truth else None
    for remark in world.remarks if world else ():
        report(Event("scene", remark))
    host: subprocess.Popen[bytes] | None = None
    hub: Hub
    front_ends: list[FrontEnd] = []
    lease = Lease()

    def watch() -> None:
        if stop and stop.is_set() and not (config.realtime and fleet.slot is not None):
            raise Interrupted("interrupted")
        if host and (status := host.poll()) is not None:
            last_words = host.communicate()[0].decode(errors="replace").strip()
            raise child_error(
                status, last_words or f"the nodes' process ended with status {status}"
            )

    with ExitStack() as stack:
        locate = stack.enter_context(open_position(config, world, report))
        largest_bytes = largest_reply_bytes(config, codebook)
        if not launch:
            hub = router = stack.enter_context(sockets.listen(config, largest_bytes, report))
            report(Event("listening", f"waiting for the nodes on {router.endpoint}"))
        elif config.run.transport == "direct":
            served = stack.enter_context(lab_services(config, report, lease=lease))
            with lease.held():
                for index in range(len(config.nodes)):
                    front_end = open_front_end(served, index, codebook, world)
                    front_ends.append(stack.enter_context(closing(front_end)))
                nodes = [
                    Node(served, n, codebook, f, WallClock()) for n, f in enumerate(front_ends)
                ]
                hub = DirectHub(nodes, WallClock())
        else:
            local = load_config(config, {"loop.endpoint": "tcp://127.0.0.1:0", "loop.keys": None})
            hub = router = stack.enter_context(sockets.listen(local, largest_bytes, report))
            local = load_config(local, {"loop.endpoint": router.endpoint})
            served = stack.enter_context(lab_services(local, report, lease=lease))
            host = _launch_nodes(served, stack)
        if config.mobile.armed:
            hub = LeasedHub(hub, lease)
        meanwhile(codebook)
        terms = Terms.of(config, codebook)
        fleet = Fleet(config, terms, hub, WallClock(), secrets.randbits(64), report, watch)
        testbed = Testbed(config, codebook, world, fleet, fleet.join(), locate, front_ends)
        if isinstance(testbed.passes, LabPasses):
            stack.enter_context(operator_marks(testbed.passes.mark))
        yield testbed


def check_transport(config: Config, launch: bool) -> None:
    """Raises InputError for real time with the nodes in this process."""
    if launch and config.realtime and config.run.transport == "direct":
        raise config.error("run.transport", "real time needs a process per node; use zmq")


def _launch_nodes(config: Config, stack: ExitStack) -> subprocess.Popen[bytes]:
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "nodes.toml"
    path.write_text(dump_config(config), encoding="utf-8")
    names = [f"--name={node.name}" for node in config.nodes]
    children = stack.enter_context(Children())
    return children.start(["node", str(path), *names], stdout=subprocess.PIPE)
