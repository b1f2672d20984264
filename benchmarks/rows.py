"""Rows of the speed table. A module gives its own from a function that `speed.GROUPS` names."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]

Timer = Callable[[], float]


class Row(NamedTuple):
    work: str
    ours: str
    beside: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def interleaved(*timers: Timer, repeats: int = 5) -> list[float]:
    """The median of each timer, taking turns."""
    turns = [[timer() for timer in timers] for _ in range(repeats)]
    return [median(own) for own in zip(*turns, strict=True)]


def duration(us: float) -> str:
    return f"{us / 1e6:.2f} s" if us > 1e5 else f"{us:,.{int(us < 100)}f} µs"


def at_most(work: str, ours_us: float, peer: str, peer_us: float, limit: float) -> Row:
    ratio = ours_us / peer_us
    times = duration(ours_us), peer, duration(peer_us)
    return Row(work, *times, f"{ratio:.2f}x", f"at most {limit:g}x", ratio <= limit)


def faster(
    work: str,
    ours: float,
    peer: str,
    theirs: float,
    least: float,
    shown: Callable[[float], str] = duration,
    word: str = "faster",
) -> Row:
    """`ours` and `theirs` are costs: microseconds, unless `shown` prints another unit."""
    ratio = theirs / ours
    costs = shown(ours), peer, shown(theirs)
    return Row(work, *costs, f"{ratio:.2f}x {word}", f"{least:g}x", ratio >= least)
