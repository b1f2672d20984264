"""What a report says of run folders."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from ...traces.events import Event
from ...traces.reader import Trace
from ..looks import FURTHER_SCORES, GREY, INK, MASKED, MISSED, SCORES, VEHICLE, cells, colour
from ..stage import clipped_share
from ..titles import ROUTINE_EVENTS, conditions_of, facts_of, title_of
from .answers import run_answers
from .digest import AGENT, FIXED, GENIE, SWEEP, Curve, Digest, Entry
from .labels import shorts
from .page import Answers, Chapter, Part, Remark, Scores, Table
from .plot_beams import beam_plates, excerpt_of
from .plot_links import loss_plate
from .plot_loop import faults_plate, latency_plate
from .plot_scene import drive_plate
from .plot_scores import learning_plate, metrics_plates, probes_plate, scores_plates, sweeps_plate
from .recipes import run_recipe

BASELINES = {FIXED: GREY, SWEEP: VEHICLE, GENIE: INK}
DASHES = {FIXED: "--", GENIE: ":"}
MOST_EVENTS, LISTED_EVENTS = 100_000, 40
MOST_DETAILED = 6


def run_chapters(traces: Sequence[Trace]) -> list[Chapter]:
    digests = [Digest(trace) for trace in traces]
    labels = _labels(traces)
    if len(digests) == 1:
        return [_chapter(digests[0], labels[0], _overview(digests, labels))]
    facts = [f"details of the first {MOST_DETAILED}"] if len(traces) > MOST_DETAILED else []
    return [
        Chapter(f"{len(traces)} runs", _overview(digests, labels), facts),
        *map(detail_chapter, digests[:MOST_DETAILED], labels, shorts(labels)),
    ]


def detail_chapter(digest: Digest, title: str, heading: str) -> Chapter:
    return replace(_chapter(digest, title, iter(())), heading=heading)


def _chapter(digest: Digest, title: str, overview: Iterator[Part]) -> Chapter:
    trace = digest.trace
    notable = (event for event in trace.events() if event.kind not in ROUTINE_EVENTS)
    events = list(islice(notable, MOST_EVENTS))
    warning, opening = "", []
    if not len(trace):
        warning = "No slot was recorded."
    elif trace.config:
        opening = [Answers(run_answers(digest, events))]
        if not trace.is_study and len(trace) < trace.config.run.slots:
            warning = f"This run has {len(trace):,} of its {trace.config.run.slots:,} slots."
    else:
        opening = [Answers(_import_answers(trace))]
    facts = [str(trace.folder), f"{len(trace):,} slots", *facts_of(trace)]
    return Chapter(title, chain(opening, overview, _details(digest, events)), facts, warning)


def _import_answers(trace: Trace) -> Iterator[tuple[str, str]]:
    passes = int(trace.slots(slice(len(trace) - 1, None))["pass"][0]) + 1
    yield "Conditions", f"{conditions_of(trace)} Sweeps: {len(trace):,}. Passes: {passes:,}."
    words = shlex.join(["beamloop", "eval", str(trace.folder.resolve()), "--agent", "tracker"])
    yield "Result", f"There are no scores yet. To score an agent on these sweeps: {words}"


def _labels(traces: Sequence[Trace]) -> list[str]:
    """The agents' names, with as much of the folders as it takes to tell runs apart."""
    labels = [title_of(trace) for trace in traces]
    for part in (lambda folder: folder.resolve().name, str):
        counts = Counter(labels)
        labels = [
            f"{title_of(trace)} ({part(trace.folder)})" if counts[label] > 1 else label
            for trace, label in zip(traces, labels, strict=True)
        ]
    return labels


def _overview(digests: Sequence[Digest], labels: Sequence[str]) -> Iterator[Part]:
    """The runs side by side. An import had no agent and no loop, so it has no part in this."""
    live = [(d, n) for d, n in zip(digests, labels, strict=True) if d.trace.config and len(d.trace)]
    if not live:
        return
    digests, labels = zip(*live, strict=True)
    entries, further, curves = [], [], []
    for number, (digest, label) in enumerate(live):
        agent, own = digest.tallies[AGENT], colour(number)
        entries.append(agent.entry(label, own))
        further.append(Entry(label, own, digest.summary, {}))
        if digest.learned and not digest.trace.manifest.learn_slots:
            # Its rate stands beside that of the genie in the same slots.
            fifths = {AGENT: (label, own), GENIE: (f"genie for {label}", INK)}
            for name, (whose, swatch) in fifths.items():
                entry = digest.last_fifth[name].entry(f"{whose}, last fifth", swatch)
                if entry.scores["slots"]:
                    entries.append(entry)
        curves.append(Curve(label, own, digest.middles, agent.means() | digest.metrics))
    baselines, baseline_curves = _baselines(digests, labels)
    entries += baselines

    note = "Means with 95% intervals, from the spread between up to 20 parts of a run."
    if baselines:
        note += (
            " The genie serves the best beams for free; the ideal sweep finds them without error"
            " but pays for every beam; the fixed beams are chosen with hindsight."
        )
    else:
        note += " With no full sweep there is no ground truth, so the rate is as measured."
    yield Scores(entries, note)
    if len(entries) > 1:
        yield from scores_plates(entries)
    yield Scores(further, "", "Further scores", tuple(FURTHER_SCORES))
    first_scored = digests[0].trace.manifest.learn_slots
    caption = "Effective rates: the time that probes and decisions take is charged."
    yield learning_plate([*curves, *baseline_curves], caption, first_scored)
    metrics = dict.fromkeys(name for digest in digests for name in digest.trace.metric_names)
    yield from metrics_plates(curves, list(metrics), first_scored)
    if any(digest.loss_counts.any() for digest in digests):
        yield loss_plate(digests, labels)
    yield probes_plate(curves, first_scored)
    yield latency_plate(digests, labels)


def _baselines(digests: Sequence[Digest], labels: Sequence[str]) -> tuple[list[Entry], list[Curve]]:
    """Those of each different drive. Curves only where all runs had the same one."""
    drives: dict[tuple[float, ...], tuple[Digest, str]] = {}
    for digest, label in zip(digests, labels, strict=True):
        # The same drive at another speed has the same genie, but a dearer sweep.
        rates = [digest.tallies[name].total()["effective_rate"] for name in (GENIE, SWEEP)]
        if rates[0]:
            drives.setdefault(tuple(np.round(rates, 6)), (digest, label))
    entries, curves = [], []
    for digest, label in drives.values():
        for name, own in BASELINES.items():
            entry = digest.tallies[name].entry(
                f"{name}, for {label}" if len(drives) > 1 else name, own
            )
            if not entry.scores["slots"]:
                continue
            entries.append(entry)
            if len(drives) == 1 and name != SWEEP:
                means = digest.tallies[name].means()
                if name == GENIE:
                    del means["shortfall"]
                curves.append(Curve(name, own, digest.middles, means, dashes=DASHES[name]))
    return entries, curves


def _details(digest: Digest, events: Sequence[Event]) -> Iterator[Part]:
    trace = digest.trace
    if trace.config and len(trace):
        yield _node_scores(digest)
    if len(trace):
        excerpt = excerpt_of(trace, stage := digest.stage)
        yield from beam_plates(trace, excerpt)
        if stage:
            yield drive_plate(stage, excerpt.records)
        elif trace.config and trace.config.backend.has_truth:
            text = "The scene has moved or changed since this run, so only measurements are shown."
            yield Remark("Scene", text)
    if trace.config is None:
        means = digest.tallies[AGENT].means()
        if len(trace):
            yield sweeps_plate(Curve("strongest beam", colour(0), digest.middles, means))
        source = trace.manifest.imported or {}
        note = "The floor is the linear power that is taken for the noise: an SNR of 1."
        yield Table("Source", ["Key", "Value"], list(source.items()), note)
        return
    yield from _faults(digest, events)
    yield _node_table(digest)
    yield run_recipe(trace, trace.config)


def _node_scores(digest: Digest) -> Scores:
    nodes = enumerate(digest.summary["nodes"].items())
    entries = [Entry(name, colour(number), scores, {}) for number, (name, scores) in nodes]
    note = "Each link by itself, against its own best beam."
    return Scores(entries, note, "Scores by node", (*SCORES, "served_share"))


def _faults(digest: Digest, events: Sequence[Event]) -> Iterator[Part]:
    missed = int(digest.missed.sum())
    if missed or digest.masked.any():
        yield faults_plate(digest, events)
    elif not events:
        return
    note = f"Missed slots: {missed:,}. {MISSED}"
    listed = events
    if len(events) > LISTED_EVENTS:
        listed = [*events[: LISTED_EVENTS // 2], *events[-LISTED_EVENTS // 2 :]]
        note += f" These are the first and last of {len(events):,} events."
    rows = [["" if e.slot is None else f"{e.slot:,}", e.kind, e.text] for e in listed]
    yield Table("Faults", ["Slot", "Kind", "Event"] if rows else [], rows, note)


def _node_table(digest: Digest) -> Table:
    trace = digest.trace
    names = trace.layout.nodes
    sampled = trace.captures(digest.middles.astype(np.int64))
    clipped = cells(clipped_share(sampled, len(names)))
    rows = []
    for name, masked, share in zip(names, digest.masked.sum(axis=0), clipped, strict=True):
        device = trace.manifest.devices.get(name, {})
        about = [device.get(key) or "" for key in ("driver", "serial")]
        rows.append([name, *about, f"{masked:,}", SCORES["top1"].text(share)])
    header = ["Node", "Driver", "Serial", "Masked slots", "Clipped captures (%)"]
    note = f"Clipping is counted in {len(digest.middles)} evenly spaced slots. {MASKED}"
    return Table("Radios", header, rows, note)
