"""Rates, and the scores that compare served beams with the best ones."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

RateFormula = Literal["matched", "printed"]

COUNTED_WITHIN = 10 ** (-10 / 10)
"""Links more than 10 dB below the slot's strongest are left out of the beam scores."""
WITHIN_1DB = 10 ** (-1 / 10)
WORST_LOSS = 1e-10

SLOT_SCORES = np.dtype(
    [
        ("rate", "<f4"),  # NaN if no node was credited
        ("airtime", "<f4"),  # the share of the slot that probes left
        ("probes", "<u4"),  # the captures of the busiest node
        ("genie_rate", "<f4"),  # NaN without ground truth, and the rest are then 0
        ("links", "<u2"),
        ("top1", "<u2"),
        ("within_1db", "<u2"),
        ("loss_db", "<f4"),  # summed over the links
    ]
)


def link_rates(channel: NDArray[Any]) -> NDArray[np.float32]:
    """mean_k log2(1 + |h[k]|^2) in bit/s/Hz, for `channel` [..., subcarriers]."""
    return _mean_rate(_power(channel))


def joint_rate(channel: NDArray[Any], formula: RateFormula) -> NDArray[np.float32]:
    """The rate of `channel` [..., nodes, subcarriers], where |channel|^2 is an SNR, in bit/s/Hz.

    `matched`: mean_k log2(1 + sum_n |h[n, k]|^2). `printed`: mean_k log2(1 + |sum_n h[n, k]|^2).
    """
    if formula == "printed":
        return link_rates(channel.sum(axis=-2))
    return _mean_rate(_power(channel).sum(axis=-2))


def airtime(probes: int, probe_cost: float) -> float:
    """The share of a slot that is left after `probes`, each taking `probe_cost` of it."""
    return max(0.0, 1 - probes * probe_cost)


def score_against_truth(
    scores: NDArray[Any],
    snr: NDArray[Any],
    served: NDArray[Any],
    served_channel: NDArray[Any],
    best_channel: NDArray[Any],
    formula: RateFormula,
    resting: NDArray[np.bool_] | bool = False,
) -> None:
    """Fill the truth's fields of `scores` [slots], a SLOT_SCORES array.

    `snr` is [slots, nodes, beams]; `served` is [slots, nodes], negative for a masked node; the
    channels, [slots, nodes, subcarriers], are through the served beams and through `snr`'s argmax.
    A masked node counts for neither the agent nor the genie. One that the agent left `resting`
    counts for the genie.
    """
    serving = served >= 0
    present = serving | resting
    for field, channel in (
        ("rate", served_channel * serving[..., None]),
        ("genie_rate", best_channel * present[..., None]),
    ):
        scores[field] = np.where(serving.any(axis=1), joint_rate(channel, formula), np.nan)
    best = snr.max(axis=2) * present
    got = np.take_along_axis(snr, np.maximum(served, 0)[..., None].astype(np.intp), 2)[..., 0]
    counted = (best > 0) & (best >= COUNTED_WITHIN * best.max(axis=1, keepdims=True))
    share = np.divide(got * serving, best, out=np.ones(best.shape), where=counted)
    scores["links"] = counted.sum(axis=1)
    scores["top1"] = (counted & (share >= 1)).sum(axis=1)
    scores["within_1db"] = (counted & (share >= WITHIN_1DB)).sum(axis=1)
    scores["loss_db"] = -10 * np.log10(np.maximum(share, WORST_LOSS)).sum(axis=1)


class ScoreTotals:
    """Running sums of SLOT_SCORES rows, from which the summary is made."""

    def __init__(self) -> None:
        self._sums = np.zeros(11)

    def add(self, scores: NDArray[Any]) -> "ScoreTotals":
        rate = scores["rate"].astype(np.float64)
        effective = rate * scores["airtime"]
        rated, known = ~np.isnan(rate), ~np.isnan(scores["genie_rate"])
        columns = (
            *(scores["probes"], rated, effective[rated]),
            *(known, effective[known], scores["genie_rate"][known]),
            *(scores[name] for name in ("links", "top1", "within_1db", "loss_db")),
        )
        self._sums += [len(scores), *(column.sum(dtype=np.float64) for column in columns)]
        return self

    def summary(self) -> dict[str, Any]:
        """The scores by their public names; None where there is no truth to compute one from."""
        slots, probes, rated, effective, known, known_effective, genie, *beam_sums = self._sums
        links, top1, within_1db, loss_db = beam_sums
        return {
            "slots": int(slots),
            "effective_rate": _ratio(effective, rated),
            "genie_rate": _ratio(genie, known),
            "shortfall": _ratio(genie - known_effective, genie),
            "top1": _ratio(top1, links),
            "within_1db": _ratio(within_1db, links),
            "loss_db": _ratio(loss_db, links),
            "probes_per_slot": _ratio(probes, slots),
        }


def _ratio(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def _power(channel: NDArray[Any]) -> NDArray[Any]:
    return np.square(np.abs(channel))


def _mean_rate(snr: NDArray[Any]) -> NDArray[np.float32]:
    return np.log2(1 + snr).sum(axis=-1) / snr.shape[-1]
