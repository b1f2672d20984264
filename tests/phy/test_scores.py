import math

import numpy as np
import pytest

from beamloop.hil.phy.scores import airtime, joint_rate, rates, score_against_truth, score_delivery
from beamloop.hil.traces import layout
from beamloop.hil.traces.summary import Summary


def test_powers_add_when_matched_and_amplitudes_as_printed():
    channel = np.array([[3, 1j], [-3, 2j]])
    assert joint_rate(channel, "matched") == pytest.approx((math.log2(19) + math.log2(6)) / 2)
    assert joint_rate(channel, "printed") == pytest.approx((0 + math.log2(10)) / 2)


@pytest.mark.parametrize("amplitude", [1e-3, 1, 1e15])
def test_rates_hold_from_a_faint_channel_to_one_whose_product_would_overflow(amplitude):
    channel = amplitude * np.random.default_rng(0).normal(size=(2, 3, 1024, 2)) @ [1, 1j]
    snr = np.abs(channel) ** 2
    snr = np.concatenate([snr, snr.sum(axis=1, keepdims=True)], axis=1)
    np.testing.assert_allclose(rates(channel, "matched"), np.log2(1 + snr).mean(axis=2), rtol=1e-5)


def test_a_sweep_of_512_beams_leaves_the_published_share_of_a_slot():
    assert airtime(512, 10e-6 / 14.45e-3) == pytest.approx(0.646, abs=1e-3)
    assert airtime(2000, 1e-3) == 0


def delivered(got_snr):
    rows = layout.blank(len(got_snr), layout.slot_dtype(got_snr.shape[1]))
    rows["airtime"], rows["waiting"], rows["probes"], rows["rounds"] = 0.9, 0, 5, 1
    rows["served"], rows["loss_db"] = np.where(got_snr, 0, -1), 0
    score_delivery(rows, np.sqrt(got_snr[..., None]), None, "matched")
    return rows


def scored(best_snr, got_snr):
    best_snr, got_snr = np.array(best_snr, float), np.array(got_snr, float)
    rows = delivered(got_snr)
    score_against_truth(rows, got_snr, best_snr, np.sqrt(best_snr[..., None]), "matched")
    return Summary("abc"[: got_snr.shape[1]], 20).add(rows).scores()


def test_scores_of_a_worked_example():
    # The third link is over 10 dB down, so it counts for the rate alone.
    summary = scored([[100, 40, 9]], [[90, 20, 1]])
    effective, genie, nodes = 0.9 * math.log2(112), math.log2(150), summary.pop("nodes")
    assert (summary.pop("top3"), summary.pop("top5")) == (None, None)
    assert summary == pytest.approx(
        {
            "slots": 1,
            "served_share": 1,
            "effective_rate": effective,
            "genie_rate": genie,
            "shortfall": 1 - effective / genie,
            "top1": 0,
            "within_1db": 0.5,
            "loss_db": 10 * math.log10(100 / 90 * 2) / 2,
            "loss_db_p95": 3.02,
            "probes_per_slot": 5,
            "rounds_per_slot": 1,
            "overhead_reduction": 0.75,
        },
        rel=1e-5,
    )
    assert nodes["b"]["shortfall"] == pytest.approx(1 - 0.9 * math.log2(21) / math.log2(41))
    assert [own["within_1db"] for own in nodes.values()] == [1, 0, None]


def test_a_link_that_is_not_served_delivers_nothing_and_the_genie_keeps_it():
    summary = scored([[8, 7], [8, 7]], [[0, 7], [0, 0]])
    assert (summary["slots"], summary["top1"], summary["served_share"]) == (2, 0.25, 0.25)
    assert summary["genie_rate"] == pytest.approx(4)
    assert summary["effective_rate"] == pytest.approx(0.9 * 3 / 2)
    assert summary["nodes"]["a"]["shortfall"] == 1


def test_without_truth_the_scores_are_null():
    summary = Summary("a", 2).add(delivered(np.full((3, 1), 15.0))).scores()
    assert summary["effective_rate"] == pytest.approx(3.6)
    unknown = "genie_rate", "shortfall", "top1", "loss_db", "loss_db_p95"
    assert [summary[name] for name in unknown] == [None] * 5
