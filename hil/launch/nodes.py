"""Runs one or several nodes on this host, each in a process of its own."""

import gc
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue

from ..config import Config
from ..devices.backends import open_front_end
from ..errors import BeamloopError, RunError
from ..loop import sockets
from ..loop.clock import WallClock
from ..loop.messages import largest_command_bytes
from ..loop.node import IDLE_S, Node
from ..phy.codebook import build_codebook
from ..traces.events import Event, Report, ignore
from ..world.world import World
from .children import GRACE_S, die_after

RESTART_PAUSE_S = 0.2
FORK = multiprocessing.get_context("fork")


class Host:
    """Several nodes are forked from one prepared process.

    They start at once, share their memory, and answer a tenth faster than separately started
    ones, since a core that switches between them keeps running code at the same addresses.
    """

    def __init__(self, config: Config, report: Report, stop: threading.Event) -> None:
        self._config, self._report, self._stop = config, report, stop
        self._codebook = build_codebook(config)
        self._world = None if config.backend.has_radios else World(config)
        self._errors: SimpleQueue[BeamloopError] = FORK.SimpleQueue()

    def run(self, names: Sequence[str]) -> None:
        """Be these nodes at `loop.endpoint` until `stop` is set."""
        indices = sorted({self._config.node_index(name) for name in names})
        if len(indices) == 1:
            return self._be(indices[0])
        if self._world:
            open_front_end(self._config, indices[0], self._codebook, self._world)  # loads kernels
        gc.freeze()
        processes = {index: self._fork(index) for index in indices}
        stopped, waiting = FORK.Pipe(duplex=False)
        threading.Thread(target=self._tell_of_stop, args=(waiting,), daemon=True).start()
        try:
            while not self._stop.is_set():
                wait([stopped, *(process.sentinel for process in processes.values())], IDLE_S)
                for index, process in processes.items():
                    if process.exitcode is not None and not self._stop.is_set():
                        processes[index] = self._replace(index, process.exitcode)
        finally:
            for process in processes.values():
                process.terminate()
            deadline = time.monotonic() + GRACE_S
            for process in processes.values():
                process.join(max(deadline - time.monotonic(), 0))
                process.kill()
        return None

    def _tell_of_stop(self, pipe: Connection) -> None:
        self._stop.wait()
        with suppress(OSError):  # `run` has seen it by itself, and gone
            pipe.send_bytes(b"")

    def _be(self, index: int) -> None:
        config, codebook, name = self._config, self._codebook, self._config.nodes[index].name
        with (
            sockets.connect(config, name, largest_command_bytes(codebook)) as spoke,
            closing(open_front_end(config, index, codebook, self._world)) as front_end,
        ):
            node = Node(config, index, codebook, front_end, WallClock(), self._report)
            self._report(
                Event("ready", f"{name} is ready for a controller at {config.loop.endpoint}")
            )
            sockets.serve(node, spoke, self._stop.is_set)
            if node.drops:
                self._report(Event("drops", f"{name} ignored these messages: {dict(node.drops)}"))

    def _fork(self, index: int) -> BaseProcess:
        def be() -> None:
            if self._world and self._report is ignore:  # nothing to put away, and nobody to tell
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if parent := multiprocessing.parent_process():
                die_after(parent.join)
            try:
                self._be(index)
            except BeamloopError as error:
                self._errors.put(error)
                sys.exit(error.exit_status)

        process = FORK.Process(target=be, daemon=True)
        process.start()
        return process

    def _replace(self, index: int, status: int) -> BaseProcess:
        """In real time, a node that crashed is started again. Anything else ends them all."""
        if not self._errors.empty():
            raise self._errors.get()
        ended = f"the process of {self._config.nodes[index].name} ended with status {status}"
        if not self._config.realtime:
            raise RunError(ended)
        self._report(Event("crashed", f"{ended}; starting it again"))
        self._stop.wait(RESTART_PAUSE_S)
        return self._fork(index)
