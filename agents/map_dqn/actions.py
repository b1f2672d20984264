"""Which probes a node considers, and what the Q-network is told of each."""

from typing import Any

import numpy as np

from ...compiling import fast_helper, fast_kernel
from ..network import Floats
from ..protocol import NO_BEAM, Beams
from ..ranking import best_places
from .belief import FAR, MATCHES, ONE, READINGS, ZERO
from .radio_map import TOP_BEAMS
from .track import AGE, BREADTH, FLOOR_DB, FOUND, GAP, LEVEL, SEEN, WINS

ACTIONS, PART_SWEEP, SWEEP = 24, -2, -1
"""A node's last two actions are to probe all beams that have ever been best, and all beams."""
FAST_SLOTS = 5
"""A best beam that has moved twice in fewer is moving fast."""
MAPPED, SEARCHED, WIDEST, RIVALS = 6, 4, 4, 2
"""After those just read and the neighbours: the most beams from the map, within a wide beam that
read high, of the widest, and that were strong lately. A scan of the stalest fills the rest."""
HOPE_FADE, SEARCH_SPAN, EXPLAINED = 0.01, 0.25, 0.35
"""In contrasts: what a reading loses a slot, how far under the best a wide beam may be to be
searched, and how much less it promises if it holds the best beam."""

# Each feature x is squashed to x / (|x| + scale). Levels are in contrasts, and times in slots.
FORESEEN = {
    "map_over_reading": 0.2, "residual": 3, "chance_now": 0.3, "gain_now": 0.08, "gap_now": 0.1,
    "chance_next": 0.3, "gain_next": 0.08, "gap_next": 0.1,
    "chance_served": 0.3, "gain_served": 0.08, "gap_served": 0.1,
}  # fmt: skip
OWN = {
    "breadth": 0.3, "level": 0.15, "unread": 0.5, "age": 3, "long_age": 50, "gap": 0.2,
    "wins": 0.25, "is_best": 0.5, "was_best": 0.5, "beside": 0.5, "above": 1, "ahead": 0.5,
    "opposite": 0.15, "near": 0.2, "holds_best": 0.5, "parent": 0.15,
    "parent_news": 0.5, "parent_found": 0.15, "part_sweep": 0.5, "sweep": 0.5,
}  # fmt: skip
SHARED = {
    "share": 0.5, "log_share": 6, "best_db": 20, "change": 0.04, "fall": 0.2, "rate_fall": 1,
    "stay": 6, "last_stay": 6, "misfit": 0.2, "probes": 6, "round": 2, "since_pass": 3,
    "since_sweep": 50, "usual_share": 0.2, "log_price": 3, "round_cost": 0.1, "delay": 4,
    "contrast_db": 20, "has_budget": 0.5, "has_probe_set": 0.5, "sweeps": 100,
}  # fmt: skip
FEATURES = FORESEEN | OWN | SHARED
SCALES = np.tile(np.array([*FEATURES.values()], np.float32), ACTIONS)
CHANCE = list(FEATURES).index("chance_now")
FIRST_OWN, FIRST_SHARED, USUAL_PRICE = len(FORESEEN), len(FORESEEN) + len(OWN), 0.01


@fast_helper
def _sides(status: Any, link: Any) -> int:
    """How many neighbours count: the diagonals too, if it moves fast or cannot probe the others."""
    return 8 if status.has_probe_set or link.stay + link.last_stay < FAST_SLOTS else 4


@fast_helper
def _offer(offered: Beams, count: int, taken: Any, beam: Any) -> int:
    if beam == NO_BEAM or taken[beam] or count == ACTIONS - 2:
        return count
    offered[count], taken[beam] = beam, True
    return count + 1


@fast_helper
def _offer_best(offered: Beams, count: int, taken: Any, worth: Floats, most: int) -> int:
    """Offer up to `most` further beams, of those whose `worth` is positive."""
    chosen = np.empty(max(min(most, ACTIONS - 2 - count), 1), np.int16)
    for beam in offered[:count]:
        if beam < len(worth):
            worth[beam] = 0
    best_places(worth, chosen, ZERO)
    for beam in chosen:
        count = _offer(offered, count, taken, beam)
    return count


@fast_kernel
def propose(
    state: Any, track: Floats, links: Any, neighbours: Beams, parents: Beams, tops: Beams,
    matches: Any, nodes: Any,
) -> Beams:  # fmt: skip
    """[nodes, ACTIONS]: a node's best beam and others worth valuing, padded with `NO_BEAM`."""
    status, narrow, beams = state[0], neighbours.shape[1], track.shape[2]
    offered, taken = np.full((len(nodes), ACTIONS), NO_BEAM, np.int16), np.empty(beams, np.bool_)
    worth, hopes = np.empty(beams, np.float32), np.empty(beams, np.float32)
    fade, last = np.float32(HOPE_FADE * status.contrast_db), min(status.added, len(tops)) - 1
    for at, node in enumerate(nodes):
        own, out, best, taken[:] = track[node], offered[at], np.int16(links[node].best), False
        for beam in range(narrow):  # this slot's readings
            worth[beam] = own[SEEN, beam] - np.float32(FLOOR_DB - 1)
        count = _offer_best(out, _offer(out, 0, taken, best), taken, worth[:narrow], READINGS - 1)
        for side in range(_sides(status, links[node])):
            count = _offer(out, count, taken, neighbours[node, best, side])
        most, rows = count + MAPPED, matches[node % len(matches)]
        for rank in range(TOP_BEAMS):  # the matches' best beams, where they are heading
            for place in range(MATCHES if count < most and rows[0].weight else 0):
                for slots in (status.delay, 1, 0):
                    row = max(min(rows[place].row + rows[place].way * slots, last), 0)
                    if count < most and own[AGE, tops[row, node, rank]]:
                        count = _offer(out, count, taken, tops[row, node, rank])
        least_db = own[LEVEL, best] - np.float32(SEARCH_SPAN * status.contrast_db)
        for beam in range(beams):
            hopes[beam], worth[beam] = own[LEVEL, beam] - fade * own[AGE, beam] - least_db, 0
        holder, searching = parents[node, best], False
        while holder != NO_BEAM:
            hopes[holder] -= EXPLAINED * status.contrast_db
            holder = parents[node, holder]
        for beam in range(narrow, beams):  # the widest beams
            worth[beam] = own[AGE, beam] * (parents[node, beam] == NO_BEAM)
            searching |= hopes[beam] > 0
        room = min(WIDEST, ACTIONS - 2 - count - SEARCHED * searching)
        count = _offer_best(out, count, taken, worth, room)
        if searching:
            for beam in range(beams):
                wide = parents[node, beam]
                worth[beam] = hopes[wide] * (wide != NO_BEAM and own[AGE, beam] > own[AGE, wide])
            count = _offer_best(out, count, taken, worth, SEARCHED)
        for beam in range(narrow):  # rivals
            worth[beam] = hopes[beam] + FAR if own[AGE, beam] else ZERO
        count = _offer_best(out, count, taken, worth[:narrow], RIVALS)
        for beam in range(narrow):  # the scan
            worth[beam] = own[AGE, beam] * (ONE + np.sqrt(own[WINS, beam]))
        _offer_best(out, count, taken, worth[:narrow], ACTIONS)
    return offered


@fast_kernel
def describe(
    state: Any, track: Floats, links: Any, neighbours: Beams, parents: Beams, nodes: Any,
    offered: Beams, out: Floats,
) -> None:  # fmt: skip
    """Write `OWN` and `SHARED` into `out` [nodes * ACTIONS, features], and squash them all."""
    status, unit, narrow = state[0], 1 / state[0].contrast_db, neighbours.shape[1]
    for at, node in enumerate(nodes):
        own, link, around = track[node], links[node], neighbours[node, links[node].best]
        best_db, moves = own[LEVEL, link.best], 1.0 * status.moves
        rows, sides = out[at * ACTIONS : (at + 1) * ACTIONS], _sides(status, link)
        # Nothing was foreseen for a node that was silent when the matches were mapped.
        unmapped = status.misfit < 1 and not rows[0, CHANCE] and not rows[0, CHANCE + 2]
        shared = (
            np.sqrt(link.share), np.log(link.share + 1e-9), 1.0 * best_db,
            (best_db - link.before_db) * unit * moves, (best_db - link.peak_db) * unit,
            status.peak - status.rate, link.stay, link.last_stay,
            1.0 if unmapped else status.misfit, status.probes,
            1.0 * status.round, 1.0 * status.since_pass, 1.0 * status.since_sweep,
            status.usual / narrow,
            np.log(status.price / USUAL_PRICE + 1e-3), status.round_cost, 1.0 * status.delay,
            status.contrast_db, 1.0 * (status.budget > 0), 1.0 * status.has_probe_set,
            0.0 if unmapped else 1.0 * status.sweeps,
        )  # fmt: skip
        for index in range(ACTIONS):
            beam, side, opposite, near, holder = offered[at, index], -2, 0.0, 0.0, link.best
            for other in range(sides if 0 <= beam < narrow else 0):
                back, nearby = (
                    around[other ^ (1 if other < 4 else 3)],
                    neighbours[node, beam, other],
                )
                if around[other] == beam:
                    side, fresh = other, back != NO_BEAM and own[AGE, back] <= 1
                    opposite = fresh * (best_db - own[LEVEL, back] + 1) * unit
                if nearby != NO_BEAM and nearby != link.best and own[AGE, nearby] == 0:
                    near += 1 / (1 + best_db - own[LEVEL, nearby])
            while beam >= narrow and holder != NO_BEAM and holder != beam:
                holder = np.int64(parents[node, holder])
            wide, age = parents[node, beam], 1.0 * own[AGE, beam]
            within = unit * (wide != NO_BEAM)
            values = (
                own[BREADTH, beam] * unit, (own[LEVEL, beam] - best_db) * unit, 1.0 * (age > 0),
                age, age, own[GAP, beam] * unit, own[WINS, beam] / (1.0 + own[WINS, link.best]),
                1.0 * (index == 0), 1.0 * (beam == link.before), 1.0 * (0 <= side < 2),
                1.0 * max(side // 2, 0), moves * (side == link.heading), opposite, near,
                1.0 * (holder == beam), (own[LEVEL, wide] - best_db) * within,
                (wide != NO_BEAM and own[AGE, wide] < age) / (1.0 + own[AGE, wide]),
                (own[FOUND, wide] - own[LEVEL, wide]) * within,
            )  # fmt: skip
            for column in range(len(values)):
                rows[index, FIRST_OWN + column] = values[column] * (beam != NO_BEAM)
            for column in range(len(shared)):
                rows[index, FIRST_SHARED + column] = shared[column]
        rows[SWEEP, FIRST_SHARED + SWEEP] = rows[PART_SWEEP, FIRST_SHARED + PART_SWEEP] = 1
        flat = rows.reshape(-1)
        for index in range(len(flat)):
            flat[index] /= abs(flat[index]) + SCALES[index]
