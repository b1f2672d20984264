"""What each node has read of each beam in this pass, and how its best beam has moved."""

import math
from typing import Any

import numpy as np

from ...compiling import fast_kernel
from ..network import Floats
from ..protocol import NO_BEAM, Beams, Setup
from ..tracker import scan_order

UNREAD_DB, FLOOR_DB, DETECTED_DB = -1000.0, -20.0, -3.0
"""What stands for no reading, the lowest level, and that under which a reading may be noise."""
NEVER, PEAK_DECAY_DB, PATTERN_BEAMS = 1000.0, 0.2, 64
"""The age of a beam that this pass has not read; what a peak loses a slot, so that driving away is
not a fall; the beams in whose directions the patterns' peaks are sought."""
DETECTED, FAINT_TRUST, FAINT_SLOTS = 10 ** (DETECTED_DB / 10), 0.3, 4
"""A fainter reading is averaged with one of the last few slots, and counts at least this much."""
SEEN, LEVEL, AGE, GAP, FOUND, WINS, BREADTH = range(7)
"""A track is [nodes, these, all beams]: this slot's reading in dB; the last one, plus `BREADTH`;
slots since; its gap to that slot's best; the strongest reading within the beam since; the slots
in which it or a beam within it was best; and how much more gain a narrow beam has."""
LINK = np.dtype(
    [(name, np.int64) for name in ("best", "before", "heading", "silent")]
    + [(name, np.float64) for name in ("stay", "last_stay", "before_db", "peak_db", "share")]
)
"""A node's strongest beam in this slot and in the last; the side to which it last moved; slots for
which it was silent; slots since that move, and between the last two; two of its levels; and its
share of the summed SNR."""


def new_track(setup: Setup) -> tuple[Floats, Beams, Beams]:
    """An empty track, and each node's neighbours [nodes, beams, 8] and parents [nodes, all]."""
    beams = setup.beams + sum(map(len, setup.wide_levels))
    parents = setup.on_every_node([NO_BEAM] * beams)
    if setup.wide_levels:
        parents = setup.for_each_node(lambda own: own.parents[:beams])
    track = np.zeros((setup.nodes, BREADTH + 1, beams), np.float32)
    track[:, SEEN], track[:, LEVEL], track[:, AGE] = UNREAD_DB, FLOOR_DB, NEVER
    for node in range(setup.nodes if setup.wide_levels else 0):
        peaks = np.ones(beams)
        for level in setup.wide_levels[::-1]:  # without patterns, by the beams that each covers
            peaks[level] = peaks.min() / (parents[node] == level[:, None]).sum(axis=1).max()
        if setup.patterns and setup.directions_deg is not None:
            directions_deg = setup.directions_deg[node, scan_order(setup.beams)[:PATTERN_BEAMS]]
            peaks = np.square(np.abs(setup.patterns[node](np.nan_to_num(directions_deg)))).max(1)
        for level in setup.wide_levels:
            ratio = peaks[: setup.beams].max() / peaks[level].max()
            track[node, BREADTH, level] = max(10 * np.log10(ratio), 0)
    return track, setup.for_each_node(lambda own: own.neighbours[: setup.beams]), parents


@fast_kernel
def observe(
    track: Floats, links: Any, neighbours: Beams, parents: Beams, beams: Beams, snr: Floats,
    slots: int, new_pass: bool,
) -> None:  # fmt: skip
    """Let `slots` go by (0 within a slot), and take in a round's `beams` and their `snr`."""
    for node in range(len(links)):
        own, link = track[node], links[node]
        if slots:
            best_db, winner = own[LEVEL, link.best], link.best
            while winner != NO_BEAM and own[SEEN, link.best] > DETECTED_DB:
                own[WINS, winner] += 1
                winner = np.int64(parents[node, winner])
            link.stay += slots
            if link.best != link.before:
                link.last_stay, link.stay, link.heading = link.stay, 0, -1
                for side in range(neighbours.shape[2]):
                    if neighbours[node, link.before, side] == link.best:
                        link.heading = side
            link.before, link.before_db = link.best, best_db
            link.peak_db = max(link.peak_db - PEAK_DECAY_DB * slots, best_db)
            for each in range(own.shape[1]):
                own[GAP, each] = own[GAP, each] if own[AGE, each] else own[LEVEL, each] - best_db
                own[AGE, each] = min(own[AGE, each] + np.float32(slots), np.float32(NEVER))
            own[SEEN] = UNREAD_DB
        if new_pass:
            own[LEVEL], own[AGE], own[GAP] = FLOOR_DB, NEVER, 0
            link.heading, link.stay, link.last_stay, link.peak_db = -1, 0, 0, FLOOR_DB
        for column in range(beams.shape[1]):
            beam = beams[node, column]
            if 0 <= beam < own.shape[1]:
                read = 1.0 * snr[node, column]
                if read < DETECTED:
                    old = 10 ** (min(own[LEVEL, beam] - own[BREADTH, beam], DETECTED_DB) / 10)
                    trust = max((read / DETECTED) ** 2, FAINT_TRUST)
                    read = trust * read + (1 - trust) * old * (own[AGE, beam] <= FAINT_SLOTS)
                own[SEEN, beam] = max(10 * math.log10(read + 1e-30), FLOOR_DB)
                if beam < neighbours.shape[1] and own[SEEN, beam] > own[SEEN, link.best]:
                    link.best = beam
                level_db, parent = own[SEEN, beam] + own[BREADTH, beam], parents[node, beam]
                own[LEVEL, beam], own[AGE, beam], own[FOUND, beam] = level_db, 0, FLOOR_DB
                if parent != NO_BEAM:
                    own[FOUND, parent] = max(own[FOUND, parent], level_db)
