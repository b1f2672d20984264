"""Rates, and the scores that compare served beams with the best ones."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import RANKS
from ...compiling import helper, kernel

RateFormula = Literal["matched", "printed"]

COUNTED_WITHIN = 10 ** (-10 / 10)
"""Links more than 10 dB below the slot's strongest are left out of the beam scores."""
WITHIN_1DB = 10 ** (-1 / 10)
WORST_LOSS_DB = 100.0
"""What a link that is not served counts as."""
NOT_IN_RANKS = 255
"""The rank of a beam that is not among a ranking's first RANKS."""

SLOT_SCORES = np.dtype(
    [
        ("rate", "<f4"),  # through the beams served in this slot
        ("airtime", "<f4"),  # the share of the slot on those beams
        ("probes", "<u4"),  # the captures of the busiest node
        ("genie_rate", "<f4"),  # NaN without ground truth, and the next four are then 0
        ("links", "<u2"),
        ("top1", "<u2"),
        ("within_1db", "<u2"),
        ("loss_db", "<f4"),  # summed over the links
        ("waiting", "<f4"),  # the share of the slot on the beams served before
        ("effective_rate", "<f4"),
    ]
)


def rates(channel: NDArray[Any], formula: RateFormula) -> NDArray[np.float32]:
    """[rows, nodes + 1] in bit/s/Hz: each link's rate alone, and then their joint rate.

    `channel` is [rows, nodes, subcarriers], and |channel|^2 is an SNR. A link alone has
    mean_k log2(1 + |h[k]|^2). Together they have mean_k log2(1 + sum_n |h[n, k]|^2) if `matched`,
    and mean_k log2(1 + |sum_n h[n, k]|^2) if `printed`.
    """
    return _rates(np.ascontiguousarray(channel, np.complex64), formula == "printed")


def link_rates(channel: NDArray[Any]) -> NDArray[np.float32]:
    """Of `rates`, for `channel` [..., subcarriers]."""
    return joint_rate(channel[..., None, :], "matched")


def joint_rate(channel: NDArray[Any], formula: RateFormula) -> NDArray[np.float32]:
    """Of `rates`, for `channel` [..., nodes, subcarriers]."""
    joint = rates(channel.reshape(-1, *channel.shape[-2:]), formula)[:, -1]
    return joint.reshape(channel.shape[:-2])


def airtime(probes: int, probe_cost: float) -> float:
    """The share of a slot that is left after `probes`, each taking `probe_cost` of it."""
    return max(0.0, 1 - probes * probe_cost)


def score_delivery(
    rows: NDArray[Any], new: NDArray[Any], old: NDArray[Any], formula: RateFormula
) -> None:
    """Fill in the rates of the slot records `rows`, whose `airtime` and `waiting` are set.

    `new` and `old` are [slots, nodes, subcarriers]: the channels through the beams served after
    the decision and while waiting for it. They are zero where a link was not served.
    """
    each = rates(new, formula)
    rows["rate"] = each[:, -1]
    each *= rows["airtime"][:, None]
    if rows["waiting"].any():
        each += rates(old, formula) * rows["waiting"][:, None]
    rows["link_rate"], rows["effective_rate"] = each[:, :-1], each[:, -1]


def score_against_truth(
    rows: NDArray[Any],
    got_snr: NDArray[Any],
    best_snr: NDArray[Any],
    best_channel: NDArray[Any],
    formula: RateFormula,
) -> None:
    """Fill in how the served beams of the slot records `rows` compare with the genie's.

    The SNRs are [slots, nodes], and `best_channel` is [slots, nodes, subcarriers]. `got_snr` is
    zero for a link that was not served. The genie keeps that link, so it can only lower a score.
    """
    each = rates(best_channel, formula)
    rows["link_genie_rate"], rows["genie_rate"] = each[:, :-1], each[:, -1]
    counted = (best_snr > 0) & (best_snr >= COUNTED_WITHIN * best_snr.max(axis=1, keepdims=True))
    share = np.divide(got_snr, best_snr, out=np.ones(best_snr.shape), where=counted, dtype=float)
    loss_db = 10 * np.log10(1 / np.clip(share, 10 ** (-WORST_LOSS_DB / 10), 1))
    rows["links"] = counted.sum(axis=1)
    rows["top1"] = (counted & (share >= 1)).sum(axis=1)
    rows["within_1db"] = (counted & (share >= WITHIN_1DB)).sum(axis=1)
    rows["loss_db"], rows["link_loss_db"] = loss_db.sum(axis=1), np.where(counted, loss_db, np.nan)


def best_ranks(rankings: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """[slots, nodes]: the place of the best beam in `rankings` [slots, nodes, RANKS], from 1.

    The served beam takes the first place, so that the first k places never hold k + 1 beams.
    """
    best, served = rows["best"], rows["served"]
    places = 1 + (rankings != served[..., None]).cumsum(axis=2)
    ranks = np.where(rankings == best[..., None], places, NOT_IN_RANKS).min(axis=2)
    ranks[best == served] = 1
    return np.where((ranks > RANKS) | (best < 0) | (served < 0), NOT_IN_RANKS, ranks)


class ScoreTotals:
    """Running sums of SLOT_SCORES rows, from which the summary is made."""

    def __init__(self) -> None:
        self._sums = np.zeros(10)

    def add(self, scores: NDArray[Any]) -> "ScoreTotals":
        effective, known = scores["effective_rate"], ~np.isnan(scores["genie_rate"])
        columns = (
            *(scores["probes"], effective, known, effective[known], scores["genie_rate"][known]),
            *(scores[name] for name in ("links", "top1", "within_1db", "loss_db")),
        )
        self._sums += [len(scores), *(column.sum(dtype=np.float64) for column in columns)]
        return self

    def summary(self) -> dict[str, Any]:
        """The scores by their public names; None where there is no truth to compute one from."""
        slots, probes, effective, known, known_effective, genie, *beam_sums = self._sums
        links, top1, within_1db, loss_db = beam_sums
        return {
            "slots": int(slots),
            "effective_rate": ratio(effective, slots),
            "genie_rate": ratio(genie, known),
            "shortfall": ratio(genie - known_effective, genie),
            "top1": ratio(top1, links),
            "within_1db": ratio(within_1db, links),
            "loss_db": ratio(loss_db, links),
            "probes_per_slot": ratio(probes, slots),
        }


def ratio(total: float, count: float) -> float | None:
    """None where it cannot be known."""
    return float(total / count) if count and np.isfinite(total / count) else None


@kernel
def _rates(channel: NDArray[np.complex64], printed: bool) -> NDArray[np.float32]:
    rows, nodes, subcarriers = channel.shape
    result = np.empty((rows, nodes + 1), np.float32)
    room = np.empty((4, subcarriers), np.float32)
    for row in range(rows):
        for k in range(subcarriers):
            room[1, k] = room[2, k] = room[3, k] = 0
        for node in range(nodes):
            for k in range(subcarriers):
                re, im = channel[row, node, k].real, channel[row, node, k].imag
                room[0, k] = re * re + im * im
                room[1, k] += room[0, k]
                room[2, k] += re
                room[3, k] += im
            result[row, node] = _mean_rate(room, 0)
        for k in range(subcarriers if printed else 0):
            room[1, k] = room[2, k] * room[2, k] + room[3, k] * room[3, k]
        result[row, nodes] = _mean_rate(room, 1)
    return result


@helper
def _mean_rate(snr: NDArray[np.float32], row: int) -> float:
    """A logarithm is slow, so one is taken of as long a product as a double can hold."""
    bits, product = 0.0, 1.0
    for k in range(snr.shape[1]):
        product *= 1.0 + snr[row, k]
        if product > 1e250:
            bits, product = bits + math.log2(product), 1.0
    return (bits + math.log2(product)) / snr.shape[1]
