"""The sentences with which a report opens."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...traces.events import Event
from ..looks import SCORES, percent
from ..titles import conditions_of, ending_of, progress_of
from .digest import AGENT, FIXED, GENIE, SWEEP, Digest

NAMED_NODES = 4


def run_answers(digest: Digest, events: Sequence[Event]) -> Iterator[tuple[str, str]]:
    """Each question with its answer, for a run that has slots."""
    yield "Conditions", conditions_of(digest.trace)
    yield "Result", _result(digest)
    if verdict := _learning(digest):
        yield "Did it learn?", verdict
    if len(digest.trace.layout.nodes) > 1:
        yield "Which node lost most?", _weakest_node(digest.summary["nodes"])
    yield "What went wrong?", _trouble(digest, events)


def difference_text(pair: Mapping[str, Any]) -> tuple[str, str, str]:
    """For one of a comparison's `differences`: the gap, its interval, and the seeds won."""
    ends = " to ".join(map(SCORES["shortfall"].text, pair["interval"] or [None]))
    gap = SCORES["shortfall"].text(pair["shortfall_lower_by"])
    return gap, ends, f"{pair['seeds_won']} of {pair['seeds']}"


def _result(digest: Digest) -> str:
    summary = digest.summary
    if not summary["slots"]:
        return "No slot was scored."
    rate = f"{SCORES['effective_rate'].text(summary['effective_rate'])} bit/s/Hz"
    if summary["shortfall"] is None:
        return (
            f"It delivered {rate} as measured. There is no ground truth to set that against: that "
            "takes sweeps (record.sweep_every) in which the pilot is heard."
        )
    text = (
        f"It delivered {rate}, and so lost {percent(summary['shortfall'])} of the rate of a genie "
        "that always has the best beams for free."
    )
    for name, words in (
        (FIXED, "the best fixed beams, which lose"),
        (SWEEP, "a faultless sweep in every slot, which loses"),
    ):
        if (theirs := digest.tallies[name].total()["shortfall"]) is not None:
            ours = summary["shortfall"]
            verdict = "ahead of" if ours < theirs else "behind"
            verdict = "level with" if percent(ours) == percent(theirs) else verdict
            text += f" That is {verdict} {words} {percent(theirs)}."
    return text


def _learning(digest: Digest) -> str:
    means = digest.tallies[AGENT].means()
    means["genie_rate"] = digest.tallies[GENIE].means()["effective_rate"]
    return progress_of(digest.trace, digest.learned, means)


def _weakest_node(nodes: Mapping[str, Mapping[str, Any]]) -> str:
    # By the rate and not its share: a node that is out of range loses most of next to nothing.
    lost = {
        name: own["shortfall"] * own["genie_rate"]
        for name, own in nodes.items()
        if own["shortfall"] is not None
    }
    if not lost:
        return "Not known: that takes a ground truth, and scores for each link."
    name = max(lost, key=lost.__getitem__)
    text = (
        f"{name}, whose own link lost {SCORES['effective_rate'].text(lost[name])} bit/s/Hz, or "
        f"{percent(nodes[name]['shortfall'])} of its genie's rate."
    )
    if missing := [name for name, own in nodes.items() if own["loss_db"]]:
        other = max(missing, key=lambda name: nodes[name]["loss_db"])
        loss_db = SCORES["loss_db"].text(nodes[other]["loss_db"])
        text += (
            f" Where a link mattered, being within 10 dB of the strongest, {other} was furthest "
            f"from its best beam: {loss_db} dB on average."
        )
    return text


def _trouble(digest: Digest, events: Sequence[Event]) -> str:
    trace, slots = digest.trace, len(digest.trace)
    troubles = [ending_of(trace, events)]
    if (share := digest.summary["served_share"]) is not None and share < 1:
        troubles.append(f"Only {percent(share)} of the links were served.")
    down = Counter(dict(zip(trace.layout.nodes, digest.masked.sum(axis=0).tolist(), strict=True)))
    if down := +down:
        named = [f"{name} in {count:,}" for name, count in down.most_common(NAMED_NODES)]
        more = f", and {len(down) - len(named)} more" * (len(down) > len(named))
        troubles.append(f"Nodes did not confirm their beam: {', '.join(named)} slots{more}.")
    if missed := int(digest.missed.sum()):
        troubles.append(f"{missed:,} of {slots:,} slots ended before their decision.")
    if differing := (trace.summary or {}).get("differs_from_training"):
        troubles.append(f"The policy was trained with other {', '.join(differing)}.")
    if known := (trace.summary or {}).get("trained_passes"):
        troubles.append(f"The policy had learned from {known:,} of these passes, which flatter it.")
    text = " ".join(filter(None, troubles))
    return text or "Nothing: every link was served, and no decision was late."
