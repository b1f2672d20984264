"""The posterior: this slot is a matched row of the map, plus a Student's t residual."""

from typing import Any

import numpy as np

from ...compiling import fast_helper, fast_kernel
from ..network import Floats
from ..protocol import Beams
from ..ranking import best_places
from .radio_map import BEGAN, BEST, EAST, NORTH, NOWHERE_M, SPAN, STEP_DB
from .track import DETECTED_DB, FLOOR_DB, SEEN

MATCHES, READINGS, HIDDEN_ROWS = 16, 6, 100
"""The rows that are kept, and a node's strongest readings that update them. A pass's own last rows
are left out: they would only foretell no change."""
OUTLIER, SLACK, SHARPNESS = map(np.float32, (0.3, 0.03, 5))
"""A reading costs a row at most 1, when it is off by this share of the contrast. A row's prior
weight is (cost + SLACK a reading) ** -SHARPNESS."""
CARRIED, FADE, PACE_COST, START_COST = map(np.float32, (0.4, 0.5, 0.2, 2))
"""So much of a slot's cost joins the past's, which fades by this a slot. Also costly: going at
another pace than a remembered pass, and starting where none did."""
BEST_COST, FLAT, LEAST_SHARE = map(np.float32, (16, 0.6, 0.15))
"""What a row costs if the beam that was best is an outlier under its own best, or if its span is
well under this share of the contrast; at nodes with this share of the SNR."""
POSITION_COST, POSITION_M = map(np.float32, (3, 10))
"""What a row costs that was this far from the mobile, or further."""
DEGREES, SPREAD, COMMON, OWN, WEAK_DOUBT, LASTING = map(np.float32, (4, 0.5, 0.1, 0.04, 0.1, 0.7))
"""The residual varies as `SPREAD` times the matches do, and by shares of the contrast in all beams
and in each. A reading is off by a share of its gap to the strongest. So much of it will last."""
COST_LINES, NOW = 5, -1
"""`costs` is [1 or nodes, these, rows]: the past's, if driven forwards or backwards, in two copies
that take `status.turn`s; and this slot's."""
LANES, ROW_BITS = 128, 2**14 - 1
ZERO, ONE, FAR = map(np.float32, (0, 1, 1000))
MATCH = np.dtype([("row", np.int64), ("way", np.int64), ("weight", np.float64)])


@fast_kernel
def advance(
    state: Any, costs: Floats, levels: Beams, marks: Floats, track: Floats, links: Any,
    matches: Any, new_pass: bool, east_m: float, north_m: float,
) -> None:  # fmt: skip
    """Close a slot. The mobile then follows a remembered pass by 0, 1 or 2 rows, either way."""
    status, rows, step = state[0], min(state[0].added, marks.shape[1]), state[0].moves
    scale = np.float32(STEP_DB / OUTLIER / status.contrast_db)
    flat = np.float32(FLAT * status.contrast_db / STEP_DB)
    for node in range(0 if status.has_probe_set else len(links)):
        link, now = links[node], costs[node % len(costs), NOW]
        best, span, served = levels[node, BEST], levels[node, SPAN], levels[node, link.best]
        share = np.float32(link.share if len(costs) == 1 else 1)
        mapped = best[matches[node % len(costs), 0].row] > 0
        if mapped and share > LEAST_SHARE and track[node, SEEN, link.best] > DETECTED_DB:
            for row in range(rows):
                gap = np.float32(best[row] - served[row]) + max(flat - np.float32(span[row]), ZERO)
                now[row] += BEST_COST * share * min(gap * scale, ONE)
    status.readings *= 0 if new_pass else FADE
    status.own_rows, status.turn = status.own_rows * (not new_pass), 2 - status.turn
    for group in range(len(costs)):
        now, east, north = costs[group, NOW], np.float32(east_m), np.float32(north_m)
        for back in range(2):
            past, new = costs[group, 2 - status.turn + back], costs[group, status.turn + back]
            new[:2], new[max(rows - 2, 0) : rows] = FAR, FAR
            target = new[2 * step * (1 - back) :]
            past_1, now_1, past_2, now_2 = (
                past[step:],
                now[step:],
                past[2 * step :],
                now[2 * step :],
            )
            for row in range(rows - 2 * step):
                paced = past_1[row] + CARRIED * now_1[row]
                other = min(past[row] + CARRIED * now[row], past_2[row] + CARRIED * now_2[row])
                target[row] = min(FADE * paced, FADE * other + PACE_COST)
            for row in range(rows if new_pass else 0):
                new[row] = START_COST * (1 - marks[BEGAN, (row + back) % rows])
        now[:rows] = 0
        for row in range(rows if east_m < NOWHERE_M else 0):
            apart_m = abs(marks[EAST, row] - east) + abs(marks[NORTH, row] - north)
            now[row] = POSITION_COST * min(apart_m / POSITION_M, ONE)
        for ago in range(min(status.own_rows, HIDDEN_ROWS, rows)):
            now[(status.added - 1 - ago) % rows] = FAR


@fast_kernel
def locate(
    state: Any, costs: Floats, levels: Beams, marks: Floats, track: Floats, beams: Beams,
    snr: Floats, matches: Any,
) -> None:  # fmt: skip
    """Weigh a round against every row, and fill `matches` [1 or nodes, MATCHES], best first."""
    status, places, keys = state[0], np.empty(MATCHES, np.int16), np.empty(LANES, np.int32)
    rows = min(status.added, costs.shape[2])
    scale = np.float32(STEP_DB / OUTLIER / status.contrast_db)
    for node in range(len(beams)):
        if rows and not levels[node, BEST, matches[node % len(costs), 0].row]:
            continue  # it was silent when this place was mapped, so it would fit no row
        best_places(snr[node], places, ZERO)
        for column in places:
            beam, now = beams[node, column], costs[node % len(costs), NOW]
            if column >= 0 and 0 <= beam < levels.shape[1] - 2:
                line = levels[node, beam]
                read = np.float32((track[node, SEEN, beam] - FLOOR_DB) / STEP_DB)
                for row in range(rows):
                    now[row] += min(abs(np.float32(line[row]) - read) * scale, ONE)
                status.readings += 1 / len(costs)
    for group in range(len(costs)):
        own, slack = costs[group], np.float32(SLACK * (status.readings + 1))
        keys[:], fits, turn = 0, keys.view(np.float32), status.turn
        # Each lane keeps its best fit, with the row in its low bits, which compiles to vector code.
        for start in range(0, rows, LANES):
            forwards, backwards, later = own[turn, start:], own[turn + 1, start:], own[NOW, start:]
            for lane in range(min(LANES, rows - start)):
                fit = np.float32(ONE / (min(forwards[lane], backwards[lane]) + later[lane] + slack))
                key = np.int32(fit.view(np.int32) & ~ROW_BITS | start + lane)
                keys[lane] = max(keys[lane], key)
        best_places(fits, places, ONE / FAR)
        status.misfit = min(1 / fits[places[0]] / (status.readings + 1), 1) if places[0] >= 0 else 1
        for place in range(MATCHES):
            match, lane = matches[group, place], places[place if places[place] >= 0 else 0]
            match.row = row = keys[lane] & ROW_BITS
            match.way = status.moves * (1 if own[turn, row] <= own[turn + 1, row] else -1)
            match.way *= not (marks[BEGAN, row] and marks[BEGAN, (row + 1) % max(rows, 1)])
            match.weight = (fits[lane] / fits[places[0]]) ** SHARPNESS if places[place] >= 0 else 0


@fast_kernel
def foresee(
    state: Any, levels: Beams, track: Floats, matches: Any, nodes: Any, offered: Beams, out: Floats
) -> None:
    """Write `actions.FORESEEN` of the beams `offered` into `out` [actions, features].

    Levels are in contrasts here. The slot's readings lead `offered`, the strongest first.
    """
    status, actions, narrow = state[0], offered.shape[1], levels.shape[1] - 2
    means = np.empty((3 if status.delay else 2, MATCHES, actions), np.float32)
    work = np.empty((READINGS + 8, actions), np.float32)
    read, weights, deviations, factors = work[0], work[1], work[2], work[7:]
    chances, gains, gaps, density = work[3], work[4], work[5], work[6]
    last, unit = min(status.added, levels.shape[2]) - 1, np.float32(STEP_DB / status.contrast_db)
    for at, node in enumerate(nodes):
        own, beams, readings = matches[node % len(matches)], offered[at], 0
        if not own[0].weight or not levels[node, BEST, own[0].row]:
            continue
        for horizon in range(len(means)):  # now, the next slot, and after the delay
            for place in range(MATCHES):
                slots, weights[place] = status.delay if horizon == 2 else horizon, own[place].weight
                line = levels[node, :, min(max(own[place].row + own[place].way * slots, 0), last)]
                for index in range(actions):
                    beam = np.uint16(beams[index])  # `NO_BEAM` becomes the largest
                    mean = np.float32(line[beam]) * unit if beam < narrow else -ONE
                    means[horizon, place, index] = mean
        for first in beams[:READINGS]:
            if not 0 <= first < narrow or track[node, SEEN, first] < FLOOR_DB:
                break
            read[readings] = (track[node, SEEN, first] - FLOOR_DB) / status.contrast_db
            readings += 1
        rows = out[at * actions : (at + 1) * actions]
        rows[:, 0] = levels[node, BEST, own[0].row] * unit - read[0] if readings else 0
        rows[:, 1] = condition(means, read[:readings], weights, deviations, factors)
        for horizon in range(len(means)):
            chances[:], gains[:], gaps[:] = 0, 0, 0
            for place in range(MATCHES):
                level, top, total = means[horizon, place], -FAR, ZERO
                for index in range(actions):
                    top = max(top, level[index])
                for index in range(actions):  # within a match, a chance falls as a t density does
                    width = np.float32(2) * deviations[index] * deviations[index]
                    root = width / (width + (top - level[index]) * (top - level[index]))
                    density[index] = root * root * root
                    total += density[index]
                weight, over = weights[place], top - level[0]
                for index in range(actions):
                    chances[index] += density[index] * (weight / total)
                    gains[index] += density[index] * (weight / total) * (over + deviations[index])
                    gaps[index] += weight * (top - level[index])
            for index in range(actions):
                rows[index, 2 + 3 * horizon] = np.sqrt(chances[index])
                rows[index, 3 + 3 * horizon] = np.sqrt(gains[index])
                rows[index, 4 + 3 * horizon] = gaps[index]
            deviations[:readings] = max(OWN, deviations[readings])


@fast_helper
def condition(
    means: Floats, read: Floats, weights: Floats, deviations: Floats, factors: Floats
) -> float:
    """Update `means` [horizons, MATCHES, beams] and `weights` by what the first beams `read`.

    This is a Kalman filter, one reading at a time. It fills in each beam's `deviations`, and
    returns the matches' mean squared error, in deviations.
    """
    beams, centres, misfits = len(deviations), factors[READINGS], np.zeros(MATCHES, np.float32)
    centres[:], deviations[:], factors[: len(read)] = 0, COMMON**2 + OWN**2, COMMON**2
    part = np.float32(SPREAD**2 / MATCHES)
    for place in range(MATCHES):
        for beam in range(beams):
            centres[beam] += means[0, place, beam] / np.float32(MATCHES)
    for place in range(MATCHES):
        for beam in range(beams):
            apart = means[0, place, beam] - centres[beam]
            deviations[beam] += part * apart * apart
        for index in range(len(read)):
            apart = part * (means[0, place, index] - centres[index])
            for beam in range(beams):
                factors[index, beam] += apart * means[0, place, beam]
    for index in range(len(read)):
        doubt, factor = WEAK_DOUBT * (read[0] - read[index]), factors[index]
        factor[index] += OWN * OWN
        scale = ONE / np.sqrt(max(deviations[index], OWN * OWN) + doubt * doubt)
        for beam in range(beams):
            for earlier in range(index):
                factor[beam] -= factors[earlier, beam] * factors[earlier, index]
            factor[beam] *= scale
            deviations[beam] -= factor[beam] * factor[beam]
        for place in range(MATCHES):
            error = (read[index] - means[0, place, index]) * scale
            misfits[place] += error * error
            for horizon in range(len(means)):
                lasting = error * LASTING if horizon else error
                for beam in range(beams):
                    means[horizon, place, beam] += factor[beam] * lasting
    total, misfit = 1e-300, 0.0
    for place in range(MATCHES):
        weights[place] *= np.sqrt(1 / (1 + misfits[place] / DEGREES)) ** (int(DEGREES) + len(read))
        total, misfit = total + weights[place], misfit + weights[place] * misfits[place]
    stretch = np.float32((DEGREES + misfit / total) / (DEGREES + len(read)))
    for beam in range(beams):
        weights[beam] /= total
        deviations[beam] = np.sqrt(stretch * max(deviations[beam], OWN * OWN))
    for index in range(len(read)):  # a weaker reading cannot be the best
        means[0, :, index] = read[index]
        deviations[index] = OWN / 100 if index else OWN * np.sqrt(stretch)
    return misfit / total
