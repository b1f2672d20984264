"""`Nodes` at the other end of the wire: packs commands, and cuts captures out of replies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...agents import NO_BEAM
from ..config import Config
from ..traces.layout import REWARD
from .clock import Clock
from .decisions import Probes, one_each
from .fleet import Fleet
from .messages import COMMAND, COMMAND_FIELDS, NONE, capture_bytes
from .nodes import Confirmation
from .records import PROBES, Round, SlotRecord

Replies = list[bytes | None]


class WireNodes:
    def __init__(self, config: Config, fleet: Fleet, clock: Clock, probe_s: float) -> None:
        self._fleet, self._now, self._probe_s = fleet, clock.now, probe_s
        self._timed, self._samples = config.realtime, config.capture_samples
        self._capture_bytes = capture_bytes(config, self._timed)
        self._timeout_s = config.loop.lockstep_timeout_s
        if config.realtime:
            self._timeout_s = config.loop.reply_timeout_s or config.slot_s / 2

    def probe(self, record: SlotRecord, probes: Probes, kind: int) -> Round:
        return self._cut(self._fleet.collect(self._send(record, probes)), probes, kind)

    def serve(
        self,
        record: SlotRecord,
        unprobed: list[int],
        hold_s: float,
        following: SlotRecord,
        probes: Probes,
        meanwhile: Callable[[], None],
    ) -> tuple[Round, Confirmation]:
        held_until = self._now() + hold_s
        deadline = self._send(following, probes, record, unprobed, hold_s)
        meanwhile()
        replies = self._fleet.collect(deadline)
        if not any(replies):
            self._fleet.wait_until(held_until)
        confirm = partial(self._confirm, record.commanded, unprobed, replies)
        return self._cut(replies, probes, PROBES), confirm

    def _confirm(
        self, commanded: list[int], unprobed: list[int], replies: Replies
    ) -> tuple[list[int], Round | None]:
        served = [b if reply else NO_BEAM for b, reply in zip(commanded, replies, strict=True)]
        if max(map(min, served, unprobed)) == NO_BEAM:
            return served, None
        return served, self._cut(replies, one_each(unprobed), REWARD, at_end=True)

    def _send(
        self,
        record: SlotRecord,
        probes: Probes,
        served: SlotRecord | None = None,
        unprobed: list[int] | None = None,
        hold_s: float = 0.0,
    ) -> float:
        """Send each live node its command, and return the replies' deadline."""
        fleet = self._fleet
        fleet.sequence += 1
        fleet.slot = slot = record.slot
        session, sequence, hold_us = fleet.session, fleet.sequence, int(hold_s * 1e6)
        rows, width = probes.beams.tobytes(), probes.beams.shape[1]
        gains_db, captures = record.gains_db.tolist(), record.captures
        served_gains_db = served.gains_db.tolist() if served else gains_db
        timed, size, pack, commands = self._timed, self._capture_bytes, COMMAND_FIELDS.pack, []
        for node, own in enumerate(probes.lists):
            if not fleet.live[node]:
                continue
            count, serve, reward = len(own), NONE, NONE
            if served and unprobed:
                serve = served.commanded[node]
                reward = NONE if unprobed[node] == NO_BEAM else served.captures[node]
            command = pack(
                COMMAND, session, sequence, slot, captures[node], gains_db[node],
                serve, reward, served_gains_db[node], timed, hold_us,
            ) + rows[(start := 2 * node * width) : start + 2 * count]  # fmt: skip
            captures[node] += count
            commands.append((node, command, len(command) + (count + (reward >= 0)) * size))
        fleet.send(commands)
        # Besides its probes, a node may have to go back to its old beam, serve, and measure that.
        return self._now() + hold_s + (2 * width + 3) * self._probe_s + self._timeout_s

    def _cut(self, replies: Replies, probes: Probes, kind: int, at_end: bool = False) -> Round:
        """The captures through `probes`, which follow a reply's command, or are `at_end`."""
        beams, size, sample_bytes = probes.beams.copy(), self._capture_bytes, 4 * self._samples
        (nodes, width), timed = beams.shape, self._timed
        silent, peaks, samples, times = [], [], [], []
        for node, reply in enumerate(replies):
            count = 0
            if reply is None:
                silent.append(node)
                beams[node] = NO_BEAM
            elif count := len(probes.lists[node]):
                start = len(reply) - size if at_end else COMMAND_FIELDS.size + 2 * count
                peaks.append(reply[start : (middle := start + 2 * count)])
                samples.append(reply[middle : (end := middle + sample_bytes * count)])
                if timed:
                    times.append(reply[end : start + size * count])
            if missing := width - count:
                peaks.append(bytes(2 * missing))
                samples.append(bytes(sample_bytes * missing))
                times.append(bytes(8 * missing))
        array: Any = np.ndarray
        join = bytearray().join
        return Round(
            kind,
            silent,
            beams,
            array((nodes, width), np.uint16, join(peaks)),
            array((nodes, width, self._samples, 2), np.int16, join(samples)),
            array((nodes, width), np.float64, join(times)) if timed else None,
        )
