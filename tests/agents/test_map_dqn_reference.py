"""Each of map-dqn's kernels beside the same step in plain NumPy, on the states of a real drive."""

import copy

import numpy as np
import pytest

from beamloop import load_config
from beamloop.agents.map_dqn import MapDqn, MapDqnSettings, actions, agent, belief, choice, learner
from beamloop.agents.map_dqn import radio_map as maps
from beamloop.agents.map_dqn import track as tracks
from beamloop.agents.map_dqn.track import AGE, BREADTH, FOUND, GAP, LEVEL, SEEN, WINS
from benchmarks.drives import drive_of, play

KERNELS = {
    agent: ("observe", "set_prices", "propose", "describe", "choose", "remember"),
    belief: ("advance", "locate", "foresee"),
    learner: ("add_targets",),
}
COLUMN = {name: column for column, name in enumerate(actions.FEATURES)}
NEAR = {"rtol": 2e-3, "atol": 2e-3}


@pytest.fixture(scope="module")
def calls():
    """For each kernel, a sample of its calls: the arguments before and after, and the result."""
    given = {"array.shape": [8, 4], "scene.speed_kmh": 400, "timing.slot_s": 0.02}
    given |= {"link.transmit_power_dbm": 10, "timing.delay_slots": 2, "timing.probe_s": 3e-5}
    drive = drive_of(load_config("street", given), 420).changed(learn_slots=300, has_position=True)
    kept, generator = {}, np.random.default_rng(0)

    def noting(name, kernel):
        def call(*arguments):
            before = copy.deepcopy(arguments) if generator.random() < 0.12 else None
            result = kernel(*arguments)
            if before:
                kept.setdefault(name, []).append(copy.deepcopy((before, arguments, result)))
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, names in KERNELS.items():
            for name in names:
                patch.setattr(module, name, noting(name, getattr(module, name)))
        settings = MapDqnSettings(map_sweeps=280, learn_sweeps=150)
        play(MapDqn(drive.setup, settings), drive, position_error_m=2)
    return kept


def decibels(snr):
    return np.maximum(10 * np.log10(snr + 1e-30), tracks.FLOOR_DB)


def sides(link):
    return 8 if link["stay"] + link["last_stay"] < 5 else 4


def lineage(parents, beam):
    return [] if beam < 0 else [beam, *lineage(parents, parents[beam])]


def test_observe(calls):
    for (track, links, neighbours, parents, beams, snr, slots, new), after, _ in calls["observe"]:
        for node, (own, link) in enumerate(zip(track, links, strict=True)):
            if slots:
                heard = own[SEEN, link["best"]] > tracks.DETECTED_DB
                own[WINS, lineage(parents[node], link["best"])] += heard
                own[GAP, own[AGE] == 0] = own[LEVEL, own[AGE] == 0] - own[LEVEL, link["best"]]
                own[AGE], own[SEEN] = np.minimum(own[AGE] + slots, 1000), tracks.UNREAD_DB
            if new:
                own[LEVEL], own[AGE], own[GAP] = tracks.FLOOR_DB, 1000, 0
            read, power = beams[node, beams[node] >= 0], snr[node, beams[node] >= 0]
            old = np.minimum(10 ** ((own[LEVEL] - own[BREADTH])[read] / 10), tracks.DETECTED)
            trust = np.clip((power / tracks.DETECTED) ** 2, tracks.FAINT_TRUST, 1)
            own[SEEN, read] = decibels(trust * power + (1 - trust) * old * (own[AGE, read] <= 4))
            own[LEVEL, read], own[AGE, read] = (own[SEEN] + own[BREADTH])[read], 0
            planes, narrow_db = [SEEN, LEVEL, AGE, GAP, WINS], own[SEEN, : neighbours.shape[1]]
            np.testing.assert_allclose(after[0][node, planes], own[planes], **NEAR)
            assert narrow_db[after[1][node]["best"]] == pytest.approx(narrow_db.max(), abs=1e-3)


def test_set_prices(calls):
    for _, (state, track, links, narrow, *_), nodes in calls["set_prices"]:
        status, every = state[0], np.arange(len(links))
        snr, old = (10 ** (track[every, LEVEL, links[k]] / 10.0) for k in ("best", "before"))
        rate = np.log1p(snr.sum())
        price = status["probe_cost"] * max(rate, status["peak"] / 2)
        waiting = status["round_cost"] * max(rate - np.log1p(old.sum()), 0)
        found = status["rate"], status["price"], status["round_price"], *links["share"]
        expected = rate, price, waiting + 0.3 * price, *snr / (1 + snr.sum())
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)
        assert status["usual"] == (track[:, WINS, :narrow] > 0).sum(axis=1).max()
        assert set(nodes) >= set(np.flatnonzero(snr > 0.051 * snr.sum()))


def test_remember(calls):
    for (state, levels, tops, track), after, _ in calls["remember"]:
        status, row = state[0], state[0]["added"] % len(tops)
        contrast, narrow = int(status["contrast_db"] * 10), levels.shape[1] - 2
        steps = np.rint((track[:, SEEN, :narrow] + 20) * 10)
        best = np.maximum(steps.max(axis=1, keepdims=True), 0)
        follows = status["own_rows"] and status["mapped_step"] + 1 == status["step"]
        old = np.minimum(levels[:, :narrow, row - 1], best) if follows else best - contrast
        guess = np.maximum(old - int(1 + 0.03 * contrast), np.minimum(old, best - contrast))
        expected = np.where(steps >= 0, steps, np.maximum(guess, 0))
        span = np.maximum(best - expected.mean(axis=1, keepdims=True), 10)
        written = after[1][:, :, row]
        np.testing.assert_allclose(written, np.hstack([expected, span, best]), atol=1.5)
        order = np.argsort(-written[:, :narrow], axis=1, kind="stable")[:, :3]
        order[np.take_along_axis(written, order, 1) == 0] = -1
        np.testing.assert_array_equal(after[2][row], order)


def test_advance(calls):
    for (state, costs, levels, marks, track, links, matches, new, *at_m), after, _ in calls[
        "advance"
    ]:
        status, rows = state[0], min(state[0]["added"], 280)
        levels_db, now, contrast_db = (
            levels[..., :rows] / 10,
            costs[0, -1, :rows],
            status["contrast_db"],
        )
        for own_db, link, seen_db in zip(levels_db, links, track[:, SEEN], strict=True):
            mapped = rows and own_db[-1, matches[0, 0]["row"]]
            if mapped and link["share"] > 0.15 and seen_db[link["best"]] > -3:
                flatness_db = np.maximum(0.6 * contrast_db - own_db[-2], 0)
                gap_db = own_db[-1] - own_db[link["best"]] + flatness_db
                now = now + 16 * link["share"] * np.minimum(gap_db / (0.3 * contrast_db), 1)
        for back, way in enumerate((1, -1)):
            past = 0.5 * (costs[0, status["turn"] + back, :rows] + 0.4 * now)
            moves = past + 0.2, np.roll(past, way), np.roll(past, 2 * way) + 0.2
            started = 2 * (1 - np.roll(marks[maps.BEGAN, :rows], -back))
            found = after[1][0, after[0][0]["turn"] + back, :rows]
            expected = started if new else np.min(moves, axis=0)
            np.testing.assert_allclose(found[2:-2], expected[2:-2], **NEAR)
        apart_m = np.abs(marks[1:, :rows].T - at_m).sum(axis=1)
        expected = 3 * np.minimum(apart_m / 10, 1)
        hidden = np.arange(0 if new else min(status["own_rows"], 100))
        expected[(status["added"] - 1 - hidden) % max(rows, 1)] = 1000
        np.testing.assert_allclose(after[1][0, -1, :rows], expected, **NEAR)


def test_locate(calls):
    matched = 0
    for (state, costs, levels, _, track, beams, snr, before), after, _ in calls["locate"]:
        status, rows, matches = state[0], min(state[0]["added"], 280), after[-1][0]
        cost = costs[0, status["turn"] :][:2, :rows].min(axis=0) + costs[0, -1, :rows]
        for node, order in enumerate(np.argsort(-snr, axis=1, kind="stable")[:, :16]):
            read = beams[node, order]
            read = read[(read >= 0) & (read < levels.shape[1] - 2)]
            read = read if levels[node, -1, before[0, 0]["row"]] else read[:0]
            errors_db = levels[node, read, :rows] / 10 - 20 - track[node, SEEN, read, None]
            cost = cost + np.minimum(np.abs(errors_db) / (0.3 * status["contrast_db"]), 1).sum(0)
        cost = cost + 0.03 * (after[0][0]["readings"] + 1)
        lanes = sorted(cost[lane :: belief.LANES].min() for lane in range(min(rows, belief.LANES)))
        if len(lanes) >= 16 and lanes[15] < 900:
            matched += 1
            np.testing.assert_allclose(cost[matches["row"]], lanes[:16], rtol=5e-3)
            expected = (lanes[0] / cost[matches["row"]]) ** 5
            np.testing.assert_allclose(matches["weight"], expected, rtol=0.03)
    assert matched > 20


def posterior(means, read, weights):
    """Gaussian conditioning in one step, and the matches weighed by a Student's t likelihood."""
    count, beams = len(read), means.shape[2]
    covariance = 0.25 * np.cov(means[0].T, bias=True) + 0.1**2 + 0.04**2 * np.eye(beams)
    inverse = np.linalg.inv(covariance[:count, :count] + np.diag((0.1 * (read[0] - read)) ** 2))
    errors, gain = read - means[0, :, :count], inverse @ covariance[:count]
    misfits = (errors @ inverse * errors).sum(axis=1)
    weights = weights * (1 + misfits / 4) ** (-(4 + count) / 2)
    weights /= weights.sum()
    variances = np.diag(covariance) - (covariance[:count] * gain).sum(axis=0)
    stretch = (4 + weights @ misfits) / (4 + count)
    means = means + np.array([1, 0.7, 0.7])[:, None, None] * (errors @ gain)
    return means, np.sqrt(stretch * np.maximum(variances, 0.04**2)), weights, weights @ misfits


def test_foresee(calls):
    checked = 0
    for (state, levels, track, matches, nodes, offered, _), after, _ in calls["foresee"]:
        status, narrow, own = state[0], levels.shape[1] - 2, matches[0]
        for node, beams, found in zip(nodes, offered, after[-1].reshape(4, 24, -1), strict=True):
            mapped, seen_db = (beams >= 0) & (beams < narrow), track[node, SEEN, beams]
            count = min(np.argmin(mapped & (seen_db >= -20)), 6)
            if not (count and own["weight"][0] and levels[node, -1, own["row"][0]]):
                continue
            rows = own["row"] + own["way"] * np.arange(3)[:, None]
            rows = rows.clip(0, min(status["added"], 280) - 1)
            means = levels[node, beams * mapped, rows[..., None]] / 10 / status["contrast_db"]
            read = (seen_db[:count] + 20) / status["contrast_db"]
            means, deviations, weights, misfit = posterior(
                np.where(mapped, means, -1), read, own["weight"]
            )
            means[0, :, :count], deviations[1:count] = read, 0.0004
            np.testing.assert_allclose(found[:, 1], misfit, rtol=0.02, atol=0.01)
            for horizon, own_means in enumerate(means):
                gaps = own_means.max(axis=1, keepdims=True) - own_means
                chances = (1 + gaps**2 / (2 * deviations**2)) ** -3.0
                chances /= chances.sum(axis=1, keepdims=True)
                gains = chances * (gaps[:, :1] + deviations)
                expected = (weights @ chances) ** 0.5, (weights @ gains) ** 0.5, weights @ gaps
                np.testing.assert_allclose(
                    found[:, 2 + 3 * horizon :][:, :3].T, expected, atol=0.02
                )
                deviations[:count] = max(0.04, deviations[count])
            checked += 1
    assert checked > 50


def test_propose(calls):
    searched = 0
    for (state, track, links, neighbours, parents, tops, matches, nodes), _, offered in calls[
        "propose"
    ]:
        status, narrow, own_matches = state[0], neighbours.shape[1], matches[0]
        for node, found in zip(nodes, offered, strict=True):
            own, best, beams = track[node], links[node]["best"], [links[node]["best"]]

            def offer(candidates, most=24, beams=beams):
                new = [
                    beam for beam in dict.fromkeys(candidates) if beam >= 0 and beam not in beams
                ]
                beams += new[: min(most, 22 - len(beams))]

            def by(worth):
                worth = np.asarray(worth, np.float32)
                return [beam for beam in np.argsort(-worth, kind="stable") if worth[beam] > 0]

            offer(by(own[SEEN, :narrow] + 21), 5)
            offer(neighbours[node, best, : sides(links[node])])
            if own_matches["weight"][0]:
                rows = own_matches["row"][:, None] + own_matches["way"][:, None] * [2, 1, 0]
                ahead = tops[rows.clip(0, min(status["added"], 280) - 1).ravel(), node].T.ravel()
                offer(ahead[own[AGE, ahead] > 0], 6)
            hopes = own[LEVEL] - own[LEVEL, best] + status["contrast_db"] * (0.25 - 0.01 * own[AGE])
            hopes[lineage(parents[node], best)[1:]] -= 0.35 * status["contrast_db"]
            wide, searching = parents[node], (hopes[narrow:] > 0).any()
            widest = own[AGE] * (wide < 0) * (np.arange(len(wide)) >= narrow)
            offer(by(widest), max(min(4, 22 - len(beams) - 4 * searching), 1))
            offer(by(hopes[wide] * (wide >= 0) * (own[AGE] > own[AGE, wide])), 4)
            offer(by((hopes + 1000)[:narrow] * (own[AGE, :narrow] > 0)), 2)
            offer(by((own[AGE] * (1 + np.sqrt(own[WINS])))[:narrow]))
            assert found.tolist() == beams + [-1] * (24 - len(beams))
            searched += searching
    assert searched


def test_describe(calls):
    for (state, track, links, neighbours, parents, nodes, offered, _), after, _ in calls[
        "describe"
    ]:
        status, narrow = state[0], neighbours.shape[1]
        for node, beams, found in zip(nodes, offered, after[-1].reshape(4, 24, -1), strict=True):
            own, link, unit = track[node], links[node], 1 / status["contrast_db"]
            best, wide, around = link["best"], parents[node, beams], neighbours[node, link["best"]]
            over_db = own[LEVEL] - own[LEVEL, best]
            near = neighbours[node, beams.clip(0, narrow - 1), : sides(link)]
            counted = (
                (near >= 0) & (near != best) & (own[AGE, near] == 0) & (beams < narrow)[:, None]
            )
            of_beam = {
                "breadth": own[BREADTH, beams] * unit,
                "level": over_db[beams] * unit,
                "unread": own[AGE, beams] > 0,
                "age": own[AGE, beams],
                "gap": own[GAP, beams] * unit,
                "wins": own[WINS, beams] / (1 + own[WINS, best]),
                "is_best": beams == best,
                "was_best": beams == link["before"],
                "beside": np.isin(beams, around[:2]),
                "above": (beams[:, None] == around[: sides(link)]) @ (np.arange(sides(link)) // 2),
                "ahead": (beams == around[link["heading"]]) * (0 <= link["heading"] < sides(link)),
                "near": (counted / (1 - over_db[near] * counted)).sum(axis=1),
                "holds_best": np.isin(beams, lineage(parents[node], best)),
                "parent": over_db[wide] * unit * (wide >= 0),
                "parent_found": (own[FOUND] - own[LEVEL])[wide] * unit * (wide >= 0),
            }
            expected = {name: value * (beams >= 0) for name, value in of_beam.items()} | {
                "sweep": np.arange(24) == 23,
                "part_sweep": np.arange(24) == 22,
                "share": link["share"] ** 0.5,
                "change": (own[LEVEL, best] - link["before_db"]) * unit,
                "log_price": np.log(status["price"] / 0.01 + 1e-3),
                **{name: status[name] for name in ("round_cost", "delay", "misfit", "contrast_db")},
            }
            for name, value in expected.items():
                squashed = value / (np.abs(value) + actions.FEATURES[name])
                np.testing.assert_allclose(found[:, COLUMN[name]], squashed, err_msg=name, **NEAR)


def test_choose(calls):
    verdicts = set()
    for (state, track, _, narrow, _, offered, logs), _, (verdict, probes, ranking) in calls[
        "choose"
    ]:
        status, values = state[0], np.exp(np.minimum(logs, 3)).reshape(4, 24, 3)
        unread = np.take_along_axis(track[:, AGE], offered, 1) > 0

        def columns(own, patience, offered=offered, price=status["price"]):
            order = np.argsort(-own, axis=1, kind="stable")[:, :16]
            ordered = np.take_along_axis(own, order, 1)
            worth = ordered.sum(axis=0)
            width = (worth > max(price, patience * worth[0])).sum()
            beams = np.where(ordered > 0, np.take_along_axis(offered, order, 1), -1)
            return beams, width, (worth[:width] - price).sum()

        now = values[..., choice.NOW] * (offered >= 0) * unread
        beams, width, net = columns(now, 0.25 * (status["round"] < 5))
        nets = {choice.SERVE: status["round_price"], choice.PROBE: net * (status["round"] < 6)}
        for sweep, count in (actions.PART_SWEEP, status["usual"]), (actions.SWEEP, narrow):
            if status["probes"] < count and status["since_sweep"] and status["round"] < 7:
                within = offered < narrow
                if sweep == actions.PART_SWEEP:
                    within &= np.take_along_axis(track[:, WINS], offered, 1) > 0
                value = values[:, sweep, choice.NOW].sum() + now[within].sum() / 2
                nets[sweep] = value - count * status["price"]
        assert verdict == max(nets, key=nets.get)
        verdicts.add(verdict)
        if verdict == choice.SERVE:
            beams, width, _ = columns(values[..., choice.NEXT] * (offered >= 0), 0)
            losses = np.where((offered >= 0) & (offered < narrow), values[..., choice.SERVED], 99)
            np.testing.assert_array_equal(ranking[:, 0], offered[range(4), losses.argmin(axis=1)])
        if verdict in (choice.SERVE, choice.PROBE):
            np.testing.assert_array_equal(probes, beams[:, : max(width, 1)])
    assert verdicts >= {choice.SERVE, choice.PROBE}


def test_add_targets(calls):
    measured = 0
    for before, after, _ in calls["add_targets"]:
        state, links, outcome, parents, nodes, offered, values, probes = before[:8]
        _, later_offered, later_values, narrow, discount, swept, head, _ = before[8:]
        status, found = state[0], after[-1].reshape(4, 24, 3)[..., head]
        for node, beams, own in zip(nodes, offered, values.reshape(4, 24, 3), strict=True):
            snr = 10 ** (outcome[node, SEEN, :narrow].astype(float) / 10)
            if snr.max() < 1e-50:
                continue
            is_narrow, top = (beams >= 0) & (beams < narrow), snr.argmax()
            mine, others = (
                snr[beams * is_narrow] * is_narrow,
                np.exp(status["rate"]) * (1 - links[node]["share"]),
            )
            (second, first), held = np.sort(mine)[-2:], mine[0]

            def worth(power, others=others):
                return np.log(others + power) + learner.OWN_LINK * np.log1p(power)

            rest = worth(snr[top]) - worth(first)
            gains = (mine == first) * (worth(first) - worth(second if held == first else held))
            breadth_db = outcome[node, BREADTH, beams]
            shows = np.isin(beams, lineage(parents[node], top)[1:]) & (
                decibels(snr[top]) - breadth_db > -6
            )
            gains += shows * np.maximum(rest - status["price"] * breadth_db * 2 / 3, 0)
            gains[-2:] = rest * (outcome[node, WINS, top] > 0), rest
            later = later_values.reshape(4, 24, 3)[node, :, choice.NOW]
            left = dict(zip(later_offered[node], later, strict=True))
            left = np.array([*(left.get(beam, 0) for beam in beams[:-2]), *later[-2:]])
            counts = np.array([1] * 22 + [status["usual"], narrow])
            airtime = counts * max(status["probe_cost"], 7e-4)
            left = np.minimum(
                np.where(left > 0, left, own[:, choice.NEXT]), counts * status["price"]
            )
            targets, wanted = gains + discount * airtime / (airtime + 2e-3) * left, beams >= 0
            wanted[-2:] = True
            known = swept | (np.isin(beams, probes[node]) & is_narrow & (min(held, second) > 1e-50))
            if head == choice.SERVED:
                targets, wanted, known = -np.log(0.1 + 0.9 * mine / snr[top]), is_narrow, swept
            expected = np.where(known, targets, own[:, head])
            expected = np.where(wanted & (own[:, head] > 0), expected, -1)
            np.testing.assert_allclose(found[node], expected, **NEAR)
            measured += np.sum(known)
    assert measured > 100
