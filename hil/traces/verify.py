"""Checks everything in a run folder."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import BeamloopError, InputError
from . import layout
from .derived import damaged_files
from .files import Damage
from .inputs import check_inputs
from .metrics import read_metric_names
from .policy import CHECKPOINT_FORMAT, POLICY_FORMAT, load_arrays
from .reader import Trace
from .tail import first_broken

ARRAY_FILES = {
    layout.POLICY: POLICY_FORMAT,
    layout.START_POLICY: POLICY_FORMAT,
    layout.CHECKPOINT: CHECKPOINT_FORMAT,
}


@dataclass
class Verdict:
    slots: int = 0
    """The committed slots that are whole, up to the first that is not."""
    finished: bool = False
    """False while the run goes on, and after it was killed."""
    problems: list[str] = field(default_factory=list)


def verify(folder: Path) -> Verdict:
    """Raises InputError if `folder` is no run folder."""
    try:
        trace = Trace(folder)
    except Damage as damage:
        return Verdict(problems=[str(damage)])
    slots, problem = _whole_slots(trace)
    verdict = Verdict(slots, trace.summary is not None, [problem] if problem else [])
    for check in (_check_events, _check_metrics, _check_arrays, _check_inputs):
        try:
            check(trace)
        except BeamloopError as error:
            verdict.problems.append(str(error))
    derived = [trace.summary_damage, *(d for _, d in damaged_files(trace.folder, trace.manifest))]
    remedy = "`run --resume` makes it again" if trace.manifest.config else "import it again"
    verdict.problems += [f"{damage}; {remedy}" for damage in derived if damage]
    return verdict


def require_resumable(trace: Trace) -> None:
    """Nothing is appended to a damaged run: its repair would cut off the new slots too."""
    if (path := trace.folder / layout.CHECKPOINT).exists():
        try:
            load_arrays(path, CHECKPOINT_FORMAT)
        except InputError as error:
            raise InputError(f"{error}; remove it to go on") from None
    if problem := _whole_slots(trace)[1]:
        raise Damage(problem)


def _whole_slots(trace: Trace) -> tuple[int, str | None]:
    """How many there are from the start, and what is wrong with the next."""
    start = 0
    try:
        for span in trace.spans():
            trace.check(span)
            start = span.stop
        return start, None
    except Damage:
        slot = first_broken(start, len(trace), trace.is_whole)
    try:
        trace.check(slice(slot, slot + 1))
    except Damage as damage:
        if not slot:  # cutting the run back would throw all of it away
            return 0, f"{damage}; later slots may still be readable, but it cannot be resumed"
        slots, summary = (
            shlex.quote(str(trace.folder / n)) for n in (layout.SLOTS, layout.SUMMARY)
        )
        return slot, (
            f"{damage}; to use or resume the {slot:,} slots before it, keep a copy of the folder, "
            f"then run: truncate -s {slot * trace.slot_dtype.itemsize} {slots} && rm -f {summary}"
        )
    return start, f"{trace.folder} changed while it was checked"


def _check_events(trace: Trace) -> None:
    for _ in trace.events():
        pass


def _check_inputs(trace: Trace) -> None:
    check_inputs(trace.config)


def _check_metrics(trace: Trace) -> None:
    read_metric_names(trace.folder)


def _check_arrays(trace: Trace) -> None:
    for name, file_format in ARRAY_FILES.items():
        if (trace.folder / name).exists():
            load_arrays(trace.folder / name, file_format)
