"""Turns settled slots into the records of a run folder."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents import NO_BEAM
from ..phy import estimates
from ..phy.scores import score_delivery
from ..traces import layout
from .records import PROBES, SlotRecord
from .rules import Rules

COLUMNS = {
    **{name: name for name in ("slot", "new_pass", "missed", "time_s", "policy_version")},
    **{name: name for name in ("training_loss", "commanded", "probes", "waiting", "airtime")},
    "pass": "pass_number",
    "gain_db": "gains_db",
    "served": "reward.beams",
    "reward_rate": "reward.rate",
    "effective_reward": "reward.effective_rate",
}
"""Fields of a row, and where a `SlotRecord` has them."""


def slot_rows(records: Sequence[SlotRecord], rules: Rules) -> NDArray[Any]:
    """`layout.slot_dtype` rows, which are still to be scored."""
    nothing = [NO_BEAM] * len(rules.nodes)
    side = layout.SIDE_FIELDS if records and records[0].side else ()
    learns = bool(records) and records[0].metrics is not None
    fields = layout.slot_fields(len(nothing), bool(side), learns)
    rows = layout.blank(len(records), np.dtype(list(fields)))
    for name, *_ in side:
        rows[name] = [record.side[name] for record in records]
    for name, attribute in COLUMNS.items():
        rows[name] = list(map(attrgetter(attribute), records))
    rows["loop_us"] = [record.loop_s * 1e6 for record in records]
    rows["decided"] = [record.made.beams if record.made else nothing for record in records]
    rows["best"], rows["loss_db"] = NO_BEAM, 0
    rounds = [0] * len(records)
    for row, record in enumerate(records):
        for number, round_ in enumerate(record.rounds):
            rounds[row] += round_.kind == PROBES
            for node in round_.silent:
                rows["silent_rounds"][row, node] |= np.uint64(1 << number)
    rows["rounds"] = rounds
    return rows


def score_as_measured(rows: NDArray[Any], records: Sequence[SlotRecord], rules: Rules) -> None:
    """Fill in the rates of `slot_rows(records)` from the captures through the served beams."""
    if records:
        new, old = measured_channels(records, rules)
        score_delivery(rows, new, old, rules.formula)


def measured_channels(records: Sequence[SlotRecord], rules: Rules) -> NDArray[np.complex64]:
    """[2, slots, nodes, subcarriers]: through the new and the old beams. Noise counts as zero."""
    channels = np.array([record.channels for record in records])
    return estimates.without_noise(channels, rules.detection_snr).swapaxes(0, 1)


def capture_rows(
    records: Sequence[SlotRecord], rules: Rules, with_samples: bool
) -> tuple[NDArray[Any], list[NDArray[np.int16]]]:
    """The records' captures as `layout.CAPTURE` rows, and each node's samples."""
    rounds = [round_ for record in records for round_ in record.rounds]
    if not rounds:
        nothing: Any = [np.empty(0, np.int16)] * len(rules.nodes)
        return np.zeros(0, layout.CAPTURE), nothing if with_samples else []
    labels = [(r.slot, n, round_.kind) for r in records for n, round_ in enumerate(r.rounds)]
    widths = [round_.beams.shape[1] for round_ in rounds]
    by_column = np.repeat(labels, widths, axis=0)
    beams = np.concatenate([round_.beams for round_ in rounds], axis=1)
    # Column by column, so that the rows come out in order of slot and round.
    columns, nodes = np.nonzero(beams.T != NO_BEAM)
    rows = np.zeros(len(nodes), layout.CAPTURE)
    slots, numbers, kinds = by_column[columns].T
    rows["slot"], rows["round"] = slots, numbers
    rows["node"], rows["beam"] = nodes, beams[nodes, columns]

    places = nodes * beams.shape[1] + columns

    def taken(arrays: list[Any]) -> Any:
        joined = np.concatenate(arrays, axis=1)
        return joined.reshape(beams.size, *joined.shape[2:]).take(places, axis=0)

    if rounds[0].times_s is None:
        earlier_probes = columns - np.searchsorted(by_column[:, 0], slots)
        within_s = earlier_probes * rules.probe_s + numbers * rules.round_s
        rows["time_s"] = slots * rules.slot_s + np.minimum(within_s, rules.slot_s)
    else:
        rows["time_s"] = taken([round_.times_s for round_ in rounds])
    rows["peak"] = taken([round_.peaks for round_ in rounds])
    rows["snr"] = taken([round_.estimates.snr for round_ in rounds])
    sync = taken([round_.estimates.sync for round_ in rounds])
    rows["offset_hz"] = sync[:, estimates.OFFSET_HZ]
    rows["noise_power"] = sync[:, estimates.NOISE_POWER]
    clipped = taken([round_.estimates.clipped for round_ in rounds])
    detected = sync[:, estimates.DETECTED] > 0
    rows["flags"] = kinds + clipped * layout.CLIPPED + detected * layout.DETECTED
    if not with_samples:
        return rows, []
    # A sweep's samples are large, so each is copied once. Padding is at the end of a row.
    in_round = np.repeat(np.arange(len(rounds)), widths)[columns]
    counts = np.bincount(nodes * len(rounds) + in_round, minlength=len(beams) * len(rounds))
    return rows, [
        np.concatenate([r.samples[node, :count] for r, count in zip(rounds, own, strict=True)])
        for node, own in enumerate(counts.reshape(len(beams), -1).tolist())
    ]
