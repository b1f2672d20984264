"""What the live page remembers of a whole run. It reads each slot once, in flat memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....sim.exact import Doubles
from ...traces import layout
from ...traces.reader import Trace
from ...traces.summary import Summary
from ..stage import masked

MOST_STRETCHES, FIRST_STRETCH_SLOTS = 128, 10
SUMMARY_SLOTS = 4096
NOW_SLOTS = 100
"""The scores of the present are over at most so many."""
CURVES = ("shortfall", "fixed", "sweep", "effective_rate", "genie_rate", "training_loss")
"""`fixed` and `sweep` are the baselines' shortfalls."""


class History:
    """Each curve is a ratio of sums over stretches of slots, which merge in pairs to make room."""

    def __init__(self, trace: Trace) -> None:
        self._trace, shape = trace, trace.layout
        self.slots = 0
        self.stretch_slots = FIRST_STRETCH_SLOTS
        self._sums: Doubles = np.zeros((2, len(CURVES) + layout.MAX_METRICS, MOST_STRETCHES))
        self.summary = Summary(shape.nodes, shape.served_beams, SUMMARY_SLOTS)
        self.learned = False
        self.masked_slots = np.zeros(len(shape.nodes), np.int64)
        self.down_since_s = np.full(len(shape.nodes), np.nan)
        """[nodes]: the Unix time of the first slot of each one's outage; NaN while it is up."""
        self.changed_slot = 0
        """The last slot in which a node went down or came back, after NOW_SLOTS without doing so.

        A node that keeps doing so is part of the present.
        """
        self._node_changed_slots = np.full(len(shape.nodes), -NOW_SLOTS)

    def catch_up(self) -> None:
        for records in self._trace.blocks(self.slots):
            self.slots += len(records)
            self._add_to_curves(records)
            # The slots that a late decision overran ask nothing of a node.
            self._follow_outages(records[records["rounds"] > 0])
            self.summary.add(records[records["slot"] >= self._trace.manifest.learn_slots])
            self.masked_slots += masked(records).sum(axis=0)
            reported = self._sums[1, CURVES.index("training_loss") :].any()
            self.learned |= bool(reported or records["policy_version"].any())

    def curves(self) -> tuple[Doubles, dict[str, Doubles], dict[str, Doubles]]:
        """The middle of each stretch, and the means of CURVES and of the agent's own metrics."""
        starts = np.arange(0, self.slots, self.stretch_slots)
        middles = (starts + np.minimum(starts + self.stretch_slots, self.slots) - 1) / 2
        totals, weights = self._sums[..., : len(starts)]
        means = np.divide(totals, weights, out=np.full(totals.shape, np.nan), where=weights > 0)
        metrics = zip(self._trace.metric_names, means[len(CURVES) :], strict=False)
        return middles, dict(zip(CURVES, means, strict=False)), dict(metrics)

    def _add_to_curves(self, records: NDArray[Any]) -> None:
        while self.slots > MOST_STRETCHES * self.stretch_slots:
            pairs = self._sums[..., ::2] + self._sums[..., 1::2]
            self._sums = np.concatenate([pairs, 0 * pairs], axis=-1)
            self.stretch_slots *= 2
        rate, genie = records["effective_rate"], records["genie_rate"]
        rates = rate, records["fixed_rate"], genie * self._trace.layout.sweep_airtime
        metrics = records["metrics"].T if "metrics" in (records.dtype.names or ()) else ()
        plain = rate, genie, records["training_loss"], *metrics
        ratios = [(genie - own, genie) for own in rates]
        ratios += [(values, np.ones(len(records))) for values in plain]
        stretches = records["slot"] // self.stretch_slots
        for curve, parts in enumerate(ratios):
            known = np.isfinite(parts[0])
            for sums, part in zip(self._sums[:, curve], parts, strict=True):
                sums += np.bincount(stretches[known], part[known], MOST_STRETCHES)

    def _follow_outages(self, records: NDArray[Any]) -> None:
        # An agent may rest a node that gives it no measurement, and that node is still down.
        silent = (records["silent_rounds"] != 0) & (records["served"] < 0)
        down = np.vstack([~np.isnan(self.down_since_s), masked(records) | silent])
        for node, changes in enumerate((down[1:] != down[:-1]).T):
            if len(changed := records[changes]):
                self.down_since_s[node] = changed["time_s"][-1] if down[-1, node] else np.nan
                slots = changed["slot"].astype(np.int64)
                after_calm = np.diff(slots, prepend=self._node_changed_slots[node]) >= NOW_SLOTS
                self.changed_slot = int(slots[after_calm].max(initial=self.changed_slot))
                self._node_changed_slots[node] = slots[-1]
