"""Figures of the control loop: its latency and its faults."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...traces.events import Event
from ..looks import ALARM, GREY, INK, MASKED, MISSED, PALETTE, colour
from .digest import LATENCY_EDGES_US, Digest
from .figures import Plate, add_legend, canvas, plain_numbers, room_in
from .labels import short, shorts

LATENCY_LABEL = "Loop latency (µs)"
LATENCY_MEANING = (
    "From sending a command to having the next one ready, without the time for which nodes hold "
    "their beams to the slot's end. Learning, scoring and recording come on top"
)
MOST_FAULT_ROWS = 24
MARK_PLACES = 400
"""Events closer together than this share of the run get one mark."""


def latency_plate(digests: Sequence[Digest], labels: Sequence[str]) -> Plate:
    alone, legend = len(digests) == 1, list(labels)
    if alone and (loop_us := digests[0].summary["loop_us"])["p50"]:
        legend = [f"{short(labels[0])}: median {loop_us['p50']:,.0f}, p99 {loop_us['p99']:,.0f} µs"]
    slots_us = {1e6 * d.trace.layout.slot_s for d in digests if d.trace.layout.slot_s}
    figure, (axes,) = canvas(1.5, left_in=0.75, legend=[*legend, "slot length"])
    used = np.flatnonzero(np.sum([digest.latency_counts for digest in digests], axis=0))
    edges_us = LATENCY_EDGES_US[used[0] : used[-1] + 2]
    handles: list[Any] = []
    rows = []
    for number, (digest, label) in enumerate(zip(digests, labels, strict=True)):
        counts = digest.latency_counts[used[0] : used[-1] + 1]
        if alone:
            handles.append(axes.stairs(counts, edges_us, color=colour(number), fill=True))
        else:
            # Histograms hide each other; tails do not.
            slower = 100 * counts[::-1].cumsum()[::-1] / counts.sum()
            handles += axes.plot(edges_us[:-1][slower > 0], slower[slower > 0], c=colour(number))
        bins = zip(edges_us.round(2).tolist(), edges_us[1:].round(2).tolist(), counts, strict=False)
        rows += [[label, *row] for row in bins]
    for slot_us in slots_us:
        axes.axvline(slot_us, color=INK, linestyle="--", linewidth=1)
    handles.append(Line2D([], [], color=INK, linestyle="--", linewidth=1))
    axes.set(xscale="log", yscale="log")
    if alone:
        axes.set_ylim(0.6, 1.5 * counts.max() + 10)
    axes.set_xlim(min(edges_us[0], *slots_us) / 1.3, max(edges_us[-1], *slots_us) * 1.3)
    axes.set(xlabel=LATENCY_LABEL, ylabel="Slots" if alone else "Slower slots (%)")
    plain_numbers(axes.xaxis, log=True)
    plain_numbers(axes.yaxis, log=True)
    axes.grid(axis="y")
    add_legend(figure, handles, [*legend, "slot length"])
    header = ["agent", "from_us", "to_us", "slots"]
    return Plate("latency", "Latency", f"{LATENCY_MEANING}.", figure, header, rows)


def latency_range_plate(quantiles_us: dict[str, Any], colours: Sequence[str]) -> Plate:
    """`quantiles_us` holds the median and the 99th percentile by label."""
    legend = ["median", "99th percentile"]
    figure, (axes,) = canvas(
        0.1 + 0.24 * len(quantiles_us), left_in=room_in(quantiles_us), legend=legend
    )
    places = np.arange(len(quantiles_us))
    median_us, slow_us = np.array(list(quantiles_us.values())).T
    axes.hlines(places, median_us, slow_us, colours)
    axes.scatter(median_us, places, 24, colours, marker="o")
    axes.scatter(slow_us, places, 50, colours, marker="|")
    axes.set_xscale("log")
    axes.set(xlim=(median_us.min() / 1.5, slow_us.max() * 1.5), ylim=(len(places) - 0.4, -0.6))
    axes.set_xlabel(LATENCY_LABEL)
    axes.set_yticks(places, shorts(quantiles_us), size=10)
    plain_numbers(axes.xaxis, log=True)
    axes.grid(axis="x")
    add_legend(figure, [Line2D([], [], color=INK, marker=m, ls="") for m in "o|"], legend)
    caption = f"{LATENCY_MEANING}; medians over seeds. Runs share the cores, and use no sockets."
    rows = ([label, *values] for label, values in quantiles_us.items())
    return Plate("latency", "Latency", caption, figure, ["agent", "p50_us", "p99_us"], rows)


def faults_plate(digest: Digest, events: Sequence[Event]) -> Plate:
    """A row for the controller, and one for each node that was masked or has `events`."""
    names, edges = digest.trace.layout.nodes, digest.edges
    slots_hit = dict(zip([None, *names], [digest.missed, *digest.masked.T], strict=True))
    marks: dict[str | None, list[int]] = {owner: [] for owner in slots_hit}
    for event in events:
        if event.slot is not None:
            marks[event.node if event.node in marks else None].append(event.slot)
    troubled = [name for name in names if slots_hit[name].any() or marks[name]]
    worst = sorted(troubled, key=lambda name: -slots_hit[name].sum())[:MOST_FAULT_ROWS]
    owners = [None, *(name for name in troubled if name in worst)]
    labels = [owner or "controller" for owner in owners]
    legend = ["slots missed", "node masked", "event"]
    figure, (axes,) = canvas(0.1 + 0.36 * len(owners), left_in=room_in(labels), legend=legend)
    for place, owner in enumerate(owners):
        shares = slots_hit[owner] / np.diff(edges)
        heights = np.where(shares > 0, 0.1 + 0.45 * shares, 0)
        fill = PALETTE[4] if owner else ALARM
        axes.stairs(place - heights, edges, baseline=place, fill=True, color=fill, linewidth=0)
        at = np.array(marks[owner], np.int64)
        at = at[np.unique(at * MARK_PLACES // edges[-1], return_index=True)[1]]
        axes.plot(at, np.full(len(at), place + 0.17), "|", color=INK, ms=5, mew=0.7, clip_on=False)
    axes.hlines(range(len(owners)), 0, edges[-1], GREY, linewidth=0.4)
    axes.set(xlim=(0, edges[-1]), ylim=(len(owners) - 0.55, -0.7), xlabel="Slot")
    axes.set_yticks(np.arange(len(owners)) - 0.1, labels, size=10)
    axes.tick_params(left=False)
    plain_numbers(axes.xaxis, whole=True)
    handles = Patch(color=ALARM), Patch(color=PALETTE[4]), Line2D([], [], c=INK, marker="|", ls="")
    add_legend(figure, handles, legend)
    caption = f"A bar grows with the share of its slots that were hit. {MISSED} {MASKED}"
    if len(worst) < len(troubled):
        caption += f" Of {len(troubled)} nodes with faults, the CSV has those not shown here."
    rows: list[list[Any]] = [
        ["masked" if owner else "missed", owner, edges[k], edges[k + 1] - 1, counts[k], None]
        for owner, counts in slots_hit.items()
        for k in np.flatnonzero(counts)
    ]
    rows += [[event.kind, event.node, event.slot, event.slot, None, event.text] for event in events]
    header = ["kind", "node", "first_slot", "last_slot", "slots_hit", "text"]
    return Plate("faults", "Faults", caption, figure, header, rows)
