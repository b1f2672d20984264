"""What is said of a run, in the report and on the live page alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...sim.exact import Doubles
from ..compare.means import interval
from ..traces.events import Event
from ..traces.reader import Trace
from .looks import SCORES

ROUTINE_EVENTS = ("joined", "listening", "ready")
"""Kinds of event that are no news."""
FAILURES = ("failed", "learner-failed")
ENDING_EVENTS = (*FAILURES, "interrupted")
FEWEST_STRETCHES = 10
"""Two in each fifth, which is the least that gives an interval."""


def title_of(trace: Trace) -> str:
    return trace.config.run.agent if trace.config else "Imported sweeps"


def facts_of(trace: Trace) -> list[str]:
    shape, config = trace.layout, trace.config
    nodes = len(shape.nodes)
    facts = [f"{nodes} node{'s' * (nodes > 1)} with {shape.served_beams:,} beams"]
    if config:
        facts += [
            f"{config.link.carrier_hz / 1e9:.4g} GHz",
            config.backend.title,
            "real time" if config.realtime else "lockstep",
            f"seed {config.run.seed}",
        ]
    return [*facts, f"{trace.manifest.created[:16].replace('T', ' ')} UTC"]


def conditions_of(trace: Trace) -> str:
    """What the scores depend on, besides `facts_of`."""
    if not (config := trace.config):
        return "Measured sweeps, with no agent and no timing."
    run, timing, scene = config.run, config.timing, config.scene
    agent = f"{run.agent}, {'frozen, ' * run.frozen}"
    agent += f"from the policy {run.policy.name}" if run.policy else "with no policy to start from"
    where = "On radios"
    if config.backend.has_truth:
        place = f"the scene {scene.path.name}" if scene.path else f"a simulated {scene.kind}"
        pace = "on recorded tracks" if scene.trajectories else f"at {scene.speed_kmh:g} km/h"
        where = f"In {place}, {pace}"
    trip = "is measured" if config.realtime else f"takes {_duration(timing.round_s)}"
    text = (
        f"{agent}. {where}. A slot lasts {_duration(config.slot_s)}, a probe takes "
        f"{_duration(trace.layout.probe_s)}, and a round's trip to the controller {trip}."
    )
    if timing.delay_slots:
        text += f" Beams take effect {timing.delay_slots} slots after their probes."
    if learn_slots := trace.manifest.learn_slots:
        text += f" The first {learn_slots:,} slots are for learning, and are not scored."
    return text


def ending_of(trace: Trace, events: Sequence[Event]) -> str:
    """Empty if the run went on to its last slot, and nothing ended it."""
    if trace.summary is None:
        return "This run was killed or is still going. These are the slots recorded so far."
    return outcome_of(trace, events)[1]


def outcome_of(trace: Trace, events: Sequence[Event]) -> tuple[str, str]:
    """For a run that has ended: "finished", "stopped" or "failed", and its `ending_of`."""
    since = max((n for n, event in enumerate(events) if event.kind == "resumed"), default=0)
    for event in events[since:]:
        if event.kind in FAILURES:
            return "failed", f"It failed: {event.text}."
    if (trace.summary or {}).get("served_share") == 0:
        return "failed", "It failed: no link was served."
    if any(event.kind == "interrupted" for event in events[since:]):
        return "stopped", f"It was stopped after {len(trace):,} slots."
    return "finished", ""


def progress_of(trace: Trace, learned: bool, means: Mapping[str, Doubles]) -> str:
    """Did it learn? Empty for an agent that is no learner.

    `means` has `shortfall`, `effective_rate` and `genie_rate`, by stretches.
    """
    if trace.config and trace.config.run.frozen:
        return "No: it was frozen, so it neither explored nor learned."
    if not learned:
        return "No: it made no update." if trace.layout.has_field("metrics") else ""
    name = "shortfall" if np.isfinite(means["shortfall"]).all() else "effective_rate"
    if len(values := means[name]) < FEWEST_STRETCHES:
        return "It made updates, but the run is too short to show what they did."
    first, last = values[: (fifth := len(values) // 5)], values[-fifth:]
    reach = np.hypot(*(np.ptp(interval(part.tolist()) or 0) / 2 for part in (first, last)))
    # A shortfall is a share of the genie's rate, so stretches count by that rate.
    weights = means["genie_rate"] if name == "shortfall" else None
    ends = [
        np.average(values[part], weights=None if weights is None else weights[part])
        for part in (slice(fifth), slice(-fifth, None))
    ]
    gain = (ends[1] - ends[0]) * (-1 if name == "shortfall" else 1)
    verdict = "Yes" if gain > reach else "No, it got worse" if gain < -reach else "Not clearly"
    score = SCORES[name]
    before, after = (f"{score.text(float(end))}{score.suffix}" for end in ends)
    text = (
        f"{verdict}: its {score.title.lower()} went from {before} in the first fifth of the run "
        f"to {after} in the last"
    )
    return text + (", which is within the spread of either." if abs(gain) <= reach else ".")


def _duration(time_s: float) -> str:
    scale, unit = (1, "s") if time_s >= 1 else (1e3, "ms") if time_s >= 1e-3 else (1e6, "µs")
    return f"{time_s * scale:.4g} {unit}" if time_s else "no time"
