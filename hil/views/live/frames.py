"""What the live page shows of a run folder at one moment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...traces import layout
from ...traces.reader import Trace
from ...traces.summary import Summary
from ..looks import ALL_SCORES, GREY, MASKED, MISSED, PALETTE, Score, cells, decibels
from ..stage import clipped_share
from ..titles import conditions_of, facts_of, title_of
from .history import NOW_SLOTS, History
from .learning import learning_of
from .signals import Columns, Signals, lines, node_colour
from .status import Log, outages, status_of

Frame = dict[str, Any]

WINDOW_SLOTS, POINT_SLOTS = 600, 4
HEALTH_SLOTS, HEALTH_CAPTURES = 32, 8192
CLIPPING_SHARE = MISSED_SHARE = 0.05
TILES = {
    **{
        name: ALL_SCORES[name]
        for name in ("shortfall", "effective_rate", "served_share", "top1", "probes_per_slot")
    },
    "missed_slots": Score("Missed slots", "", 0, MISSED),
}
HEALTH = {
    "beam": Score("Beam", decimals=0),
    "snr": Score("SNR", "dB", 1),
    "gain": Score("Gain", "dB", 0),
    "peak": Score("Peak", "%", 0),
    "clipped": Score("Clipped", "%", 1),
    "offset": Score("Offset", "kHz", 1),
    "shortfall": Score("Run's shortfall", "%", 2),
    "masked": Score("Masked slots", decimals=0),
}


class Frames:
    def __init__(self, trace: Trace) -> None:
        if not (config := trace.config):
            raise InputError(f"{trace.folder} is an import, with no loop; use `beamloop report`")
        self.trace, self.config, self.signals = trace, config, Signals(trace, config)
        self.history, self._log = History(trace), Log(trace)

    def latest(self, hidden: Sequence[str] | None) -> Frame:
        """`hidden` names nodes not to plot. `data` holds columns by the name of their source."""
        trace, history, names = self.trace, self.history, self.trace.layout.nodes
        if trace.refresh() < history.slots:  # a resume has cut off a torn tail
            history = self.history = History(trace)
        history.catch_up()
        self._log.catch_up()
        down = [names[node] for node in np.flatnonzero(np.isfinite(history.down_since_s))]
        frame: Frame = {
            "title": title_of(trace),
            "facts": " · ".join([trace.folder.name, *facts_of(trace)]),
            "conditions": conditions_of(trace),
            "events": self._log.lines(down),
            "outages": outages(names, history.down_since_s),
        }
        records, troubles = trace.slots(slice(-WINDOW_SLOTS, None)), []
        if len(records):
            # Slots from before a node went down or came back say nothing of now.
            present = records[records["slot"] >= history.changed_slot][-NOW_SLOTS:]
            whole = trace.summary or history.summary.result()
            frame |= self._scores(present, whole) | self._nodes(records, whole, hidden or ())
            frame["learning"], curves = learning_of(trace, self.config, history)
            frame["data"] |= curves | _recent(records)
            troubles = _troubles(frame["nodes"], present)
        return frame | status_of(trace, self._log, troubles, self.config.slot_s)._asdict()

    def _scores(self, present: NDArray[Any], whole: dict[str, Any]) -> Frame:
        shape, ended = self.trace.layout, self.trace.summary is not None
        now = Summary(shape.nodes, shape.served_beams).add(present).result()
        scope = f"Slot {len(self.trace) - 1:,}. Scores of the last {len(present):,} slots"
        tiles = []
        for name, score in TILES.items():
            overall = score.text(whole.get(name))
            values = [overall, ""] if ended else [score.text(now[name]), f"whole run {overall}"]
            tiles.append([score.label, *values])
        terms = [f"{score.title}: {score.meaning}." for score in list(TILES.values())[:-1]]
        return {
            "scope": f"Final scores, over {whole.get('slots', 0):,} slots" if ended else scope,
            "tiles": tiles,
            "terms": " ".join([*terms, MISSED, MASKED]),
        }

    def _nodes(self, records: NDArray[Any], whole: dict[str, Any], hidden: Sequence[str]) -> Frame:
        names, history = self.trace.layout.nodes, self.history
        # Slots that a late decision overran have no captures of their own.
        recent = records[records["rounds"] > 0][-HEALTH_SLOTS:]
        recent = recent if len(recent) else records[-1:]
        now, ends = recent[-1], recent["captures_end"]
        captures = self.trace.captures(recent["slot"][ends[-1] - ends < HEALTH_CAPTURES])
        served = captures[captures["slot"] == now["slot"]]
        served = served[served["beam"] == now["served"][served["node"]]]
        snr, offset_hz, peak = np.full((3, len(names)), np.nan)
        snr[served["node"]] = served["snr"]
        heard = captures[captures["flags"] & layout.DETECTED > 0]
        offset_hz[heard["node"]] = heard["offset_hz"]
        np.fmax.at(peak, captures["node"], captures["peak"])
        clipped, links = clipped_share(captures, len(names)), whole.get("nodes", {})
        columns = {
            "beam": np.where(now["served"] >= 0, now["served"], np.nan),
            "snr": decibels(snr),
            "gain": now["gain_db"],
            "peak": peak / self.config.full_scale,
            "clipped": clipped,
            "offset": offset_hz / 1e3,
            "shortfall": np.array([links.get(name, {}).get("shortfall") for name in names], float),
            "masked": history.masked_slots,
        }
        faults = {
            "masked": np.isfinite(history.down_since_s),
            "resting": now["served"] < 0,
            "no pilot": np.isnan(offset_hz),
            "clipping": clipped > CLIPPING_SHARE,
        }
        states = np.select(list(faults.values()), list(faults), "ok").tolist()
        texts = [map(HEALTH[name].text, cells(values)) for name, values in columns.items()]
        plotted = [node for node, name in enumerate(names) if name not in hidden]
        return {
            "columns": [score.label for score in HEALTH.values()],
            "nodes": [
                {"name": name, "colour": node_colour(node), "state": state, "cells": row}
                for node, (name, state, *row) in enumerate(zip(names, states, *texts, strict=True))
            ],
            "data": self.signals.of_slot(now, served, plotted),
        }


def _troubles(nodes: list[Frame], present: NDArray[Any]) -> list[str]:
    """Why a run that goes on is degraded. One node may well hear no pilot, behind a blocker."""
    states, missed = [node["state"] for node in nodes], int(present["missed"].sum())
    down, clipping = states.count("masked"), states.count("clipping")
    troubles = {
        f"Nodes down: {down} of {len(states)}.": down,
        "Nothing is being served.": (present["served"] < 0).all(),
        "No node hears the pilot.": "no pilot" in states and not {"ok", "clipping"} & {*states},
        f"Nodes clipping: {clipping} of {len(states)}.": clipping,
        f"{missed} of the last {len(present)} slots ended before their decision.": missed
        > max(MISSED_SHARE * len(present), 1),
    }
    return [text for text, holds in troubles.items() if holds]


def _recent(records: NDArray[Any]) -> dict[str, Columns]:
    """Against slots before now, so that the axes need not be laid out again."""
    records = records[len(records) % POINT_SLOTS :].reshape(-1, POINT_SLOTS)
    x = np.arange(1 - len(records), 1) * POINT_SLOTS
    genie, loop_us = (np.ma.masked_invalid(records[name]) for name in ("genie_rate", "loop_us"))

    def line(name: str, colour: str, values: Any) -> Any:
        known = ~np.ma.getmaskarray(values)
        return name, colour, x[known], np.ma.getdata(values)[known]

    rates = [
        line("genie", GREY, genie.mean(axis=1)),
        line("agent", PALETTE[0], records["effective_rate"].mean(axis=1)),
    ]
    latencies = [
        line("slowest", GREY, loop_us.clip(1).max(axis=1)),
        line("median", PALETTE[0], np.ma.median(loop_us.clip(1), axis=1)),
    ]
    return {"rates": lines(rates), "latencies": lines(latencies, 0)}
