"""The live page's curves over the whole run."""

from typing import Any

import numpy as np

from ....sim.exact import Doubles
from ...config import Config
from ...traces.reader import Trace
from ..looks import GREY, PALETTE
from ..titles import progress_of
from .history import History
from .signals import Columns, Line, lines

LOWEST_PERCENT = 0.01
"""The axis of the shortfall is logarithmic."""
METRIC = "metric-"
"""Begins the names of the sources of what a learner reports."""


def has_truth(config: Config) -> bool:
    return config.backend.has_truth or bool(config.record.sweep_every)


def learning_of(
    trace: Trace, config: Config, history: History
) -> tuple[dict[str, Any], dict[str, Columns]]:
    """The words beside the curves, and the curves by the name of their source."""
    slots, means, metrics = history.curves()

    def line(name: str, colour: str, values: Doubles) -> Line:
        return name, colour, slots[np.isfinite(values)], values[np.isfinite(values)]

    note = f"Each point is {history.stretch_slots:,} slots. "
    if has_truth(config):
        note += "Lower is better."
        contenders = (
            ("best fixed beams", PALETTE[1], "fixed"),
            ("ideal sweep", GREY, "sweep"),
            ("agent", PALETTE[0], "shortfall"),
        )
        drawn = [
            line(name, colour, np.maximum(100 * means[curve], LOWEST_PERCENT))
            for name, colour, curve in contenders
        ]
    else:
        note += "A genie to compare with needs record.sweep_every."
        rate = means["effective_rate"]
        start = np.full(len(rate), rate[: max(len(rate) // 5, 1)].mean())
        drawn = [line("its first fifth", GREY, start), line("agent", PALETTE[0], rate)]
    drawn = [own for own in drawn if len(own[2])]
    reported = {"training loss": means["training_loss"], **metrics}
    sources = {
        METRIC + name: lines([line(name, PALETTE[0], values)], decimals=12)
        for name, values in reported.items()
        if np.isfinite(values).any()
    }
    verdict = progress_of(trace, history.learned, means)
    words = {
        "question": "Has it learned?" if verdict else "Over the whole run",
        "verdict": verdict,
        "legend": [own[:2] for own in reversed(drawn)],
        "note": note,
    }
    return words, {"learning": lines(drawn, decimals=4), **sources}
