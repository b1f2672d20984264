"""Sets the Q-values against the price of airtime: more probes, a sweep, or a serve."""

import math
from typing import Any

import numpy as np

from ...compiling import fast_helper, fast_kernel
from ..network import Floats, Network
from ..protocol import NO_BEAM, RANKS, Beams
from ..ranking import best_places
from .actions import ACTIONS, FEATURES, PART_SWEEP, SWEEP
from .track import AGE, DETECTED_DB, LEVEL, PEAK_DECAY_DB, SEEN, WINS

NOW, NEXT, SERVED = range(3)
"""The network's outputs, as logarithms of nats: what an action adds in this slot or in the next
one's first round, and what its link loses if the beam is served."""
NETWORK, MOST_LOG = Network((len(FEATURES), 48, 32, 3)), 3.0
PROBE, SERVE = 0, 1
"""With `PART_SWEEP` and `SWEEP`, how a round can end."""
NATS_PER_DB, MOST_PROBES = math.log(10) / 10, 16
PATIENCE, BUDGET_PATIENCE = 0.25, 0.7
"""A probe worth less than this share of the best one waits for that one's result."""
LEAST_ROUND_PRICE = 0.3
"""In probes: a round takes the controller's time, even where it is not charged."""
WEAK_SHARE, WEAK_SLOTS, TRUSTED_SWEEPS, TRUSTED_MISFIT = 0.01, 3, 400, 0.35
"""A node with less of the summed SNR holds its beam, and is planned for once in so many slots. That
saves time, but needs a map of so many sweeps that fits this well, since a lost node looks weak."""
SUBSUMED, DEEP_FALL = 0.5, 0.2
"""A sweep's own value is what it adds to the single probes. So much of theirs counts too: a later
round might get the rest. Without wide beams, no cheap probe shows another path after a fall of
this share of the contrast, so unless the map explains it, a sweep may win back the lost rate."""
LOST_SLOTS = 10
"""A node that was silent for longer has lost its path, and gets a sweep."""
FIRST_PRICE, RESERVE_SLOTS, PRICE_DRIFT, MOST_EXCESS = 0.002, 6.0, 0.01, 4.0
"""A budget's price of a probe aims to keep so many slots' probes spare. It falls by e for each
such reserve in excess, and its base moves by this share of that a slot."""


@fast_kernel
def set_prices(
    state: Any, track: Floats, links: Any, narrow: int, answered: Any, width: int, slots: int,
    new_pass: bool,
) -> Any:  # fmt: skip
    """Count a round of `width` probes and price the next in nats. Returns the nodes to plan for."""
    status, total, old_total = state[0], 1.0, 1.0
    status.step, status.round = status.step + slots, 0 if slots else status.round + 1
    status.probes = width + (0 if slots else status.probes)
    status.spare += status.budget * (slots > 0) - width
    status.since_pass = (status.since_pass + slots) * (not new_pass)
    status.since_sweep, status.usual, status.heard = status.since_sweep + slots, 0, False
    status.peak = (status.peak - NATS_PER_DB * PEAK_DECAY_DB * slots) * (not new_pass)
    for node in range(len(links)):
        link, usual = links[node], np.int32(0)
        link.share = answered[node] * math.exp(NATS_PER_DB * track[node, LEVEL, link.best])
        old_total += answered[node] * math.exp(NATS_PER_DB * track[node, LEVEL, link.before])
        link.silent += slots * (not answered[node])
        status.heard |= track[node, SEEN, link.best] > DETECTED_DB
        for beam in range(narrow):
            usual += np.int32(track[node, WINS, beam] > 0)
        total, status.usual = total + link.share, max(status.usual, usual)
    nodes, count = np.empty(len(links), np.int64), 0
    doubted = (
        status.sweeps < TRUSTED_SWEEPS or status.misfit > TRUSTED_MISFIT or not status.since_pass
    )
    for node in range(len(links)):
        links[node].share, nodes[count] = links[node].share / total, node
        strong = links[node].share * total > WEAK_SHARE * (total - 1) or status.has_probe_set > 0
        due = doubted or (status.step + node) % WEAK_SLOTS == 0
        count += answered[node] and (strong or due)
    status.rate = math.log(total)
    status.price = status.probe_cost * max(status.rate, status.peak / 2)
    waiting = status.round_cost * max(status.rate - math.log(old_total), 0)
    status.round_price = waiting + LEAST_ROUND_PRICE * status.price
    if status.budget:
        excess = min(status.spare / status.budget / RESERVE_SLOTS - 1, MOST_EXCESS)
        drift = math.exp(-PRICE_DRIFT * max(excess, -1) * (slots > 0))
        status.budget_price = min(max(status.budget_price * drift, 1e-9), 10)
        status.price = max(status.price, status.budget_price * math.exp(-max(excess, -1)))
    return nodes[:count]


@fast_helper
def _pick(
    status: Any, nodes: Any, offered: Beams, values: Floats, probes: Beams, least: int
) -> Any:
    """Fill the columns of `probes` that are worth their price; return their number and net worth.

    Only the busiest node is charged, so a column is worth the sum of each node's next best probe.
    """
    patience = BUDGET_PATIENCE if status.budget else PATIENCE * (not least)
    bar, net = status.price, 0.0
    for width in range(MOST_PROBES):
        worth = 0.0
        for at, node in enumerate(nodes):
            place = values[at].argmax()
            if values[at, place] > 0:
                worth, probes[node, width] = worth + values[at, place], offered[at, place]
                values[at, place] = 0
        spare = status.spare + least * status.budget if status.budget else MOST_PROBES
        if width >= least and (worth <= bar or width + 1 > spare):
            return width, net
        rounds_left = status.max_rounds - (1 if least else status.round + 2)
        bar, net = max(bar, patience * worth * (rounds_left > 0)), net + worth - status.price
    return MOST_PROBES, net


@fast_kernel
def choose(
    state: Any, track: Floats, links: Any, narrow: int, nodes: Any, offered: Beams, logs: Floats
) -> tuple[int, Beams, Beams]:
    """How the round ends, the next probes, and with `SERVE` each node's ranking of its beams.

    It turns `logs` [actions, 3] into values in place, with 0 for probing a beam twice in a slot.
    """
    status, values, sweeps = state[0], np.zeros((3, len(nodes), ACTIONS), np.float32), np.zeros(2)
    subsumed = 0 if status.budget else SUBSUMED
    for at, node in enumerate(nodes):
        own, link = track[node], links[node]
        fallen = link.before_db - own[LEVEL, link.best] > DEEP_FALL * status.contrast_db
        if fallen and own.shape[1] == narrow and status.misfit > TRUSTED_MISFIT and subsumed:
            sweeps[SWEEP] += max(status.peak - status.rate, 0)
        if link.silent > LOST_SLOTS:
            sweeps[SWEEP] += narrow * status.price + status.rate
        link.silent = 0
        for index in range(ACTIONS):
            beam, row = offered[at, index], logs[at * ACTIONS + index]
            for head in range(3):
                row[head] = math.exp(min(row[head], np.float32(MOST_LOG)))
            if index >= ACTIONS - 2:
                sweeps[index - ACTIONS] += row[NOW]
            elif beam != NO_BEAM:
                values[NOW, at, index] = row[NOW] = row[NOW] * (own[AGE, beam] > 0)
                values[NEXT, at, index] = row[NEXT]
                sweeps[SWEEP] += subsumed * row[NOW] * (beam < narrow)
                sweeps[PART_SWEEP] += subsumed * row[NOW] * (beam < narrow and own[WINS, beam] > 0)
            loss = 1.0 * row[SERVED]
            if not status.delay and not own[AGE, beam]:  # a reading is better than any guess
                gap_db = own[LEVEL, link.best] - own[LEVEL, beam]
                loss = logs[at * ACTIONS, SERVED] + NATS_PER_DB * gap_db
            elif not status.delay and not status.has_probe_set:  # its reward takes a capture
                loss += 1 / status.price if status.budget else status.price / (link.share + 1e-9)
            values[SERVED, at, index] = 1 / (1 + loss) if 0 <= beam < narrow else 0
    probes, ranking = np.empty((len(links), MOST_PROBES), "i2"), np.empty((len(links), RANKS), "i2")
    probes[:], ranking[:], verdict, most = NO_BEAM, NO_BEAM, SERVE, status.round_price
    width, net = _pick(status, nodes, offered, values[NOW], probes, 0)
    rounds_left = -1 if status.has_probe_set else status.max_rounds - status.round - 1
    if rounds_left > 0 and net > most:
        verdict, most = PROBE, net
    for sweep, count in (PART_SWEEP, status.usual), (SWEEP, 1.0 * narrow):
        # Under a budget, only an agent without a sweep may have one on credit.
        affordable = not status.budget or status.spare >= count * (status.sweeps > 0)
        fits = status.probes < count and count * status.probe_cost < 1 and status.since_sweep
        if affordable and fits and rounds_left >= 0 and sweeps[sweep] - count * status.price > most:
            verdict, most = sweep, sweeps[sweep] - count * status.price
    if verdict == SERVE:
        probes[:], unread = NO_BEAM, status.delay > 0
        for each in range(len(links)):
            ranking[each, 0] = probes[each, 0] = links[each].best
        width = _pick(status, nodes, offered, values[NEXT], probes, 1)[0]
        for at, node in enumerate(nodes):
            best_places(values[SERVED, at], ranking[node], np.float32(0))
            for rank in range(RANKS):
                ranking[node, rank] = offered[at, ranking[node, rank]]  # the last is `NO_BEAM`
            unread |= track[node, AGE, ranking[node, 0]] > 0
        status.spare, status.peak = status.spare - unread, max(status.peak, status.rate)
    status.since_sweep *= verdict != SWEEP
    return verdict, probes[:, :width].copy(), ranking


def by_rule(features: Floats) -> Floats:
    """In place of the network: the belief's gains, a little for neighbours, a sweep on a fall."""
    of = dict(zip(FEATURES, features.T, strict=True))
    usual = 0.02 * (of["beside"] + of["above"]) + 0.1 * of["is_best"] + 1e-4 * of["long_age"]
    lost = of["sweep"] * ((of["rate_fall"] > 0.6) | (of["since_pass"] == 0)) * of["misfit"] ** 4
    now, later = of["gain_now"] ** 2 + usual / 10 + 30 * lost, of["gain_next"] ** 2 + usual
    served = 1 + of["gap_served"] + of["gap_now"] - of["is_best"] / 4
    return np.log(np.column_stack([of["share"] * now, of["share"] * later, served]) + 1e-9)
