"""Means over seeds, and the differences between agents that drove the same passes."""

import statistics
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from scipy.special import stdtrit

from .cell import SCORES
from .plan import conditions, labelled

CONFIDENCE = 0.95

Result = dict[str, Any]


def interval(values: Sequence[float]) -> list[float] | None:
    """Student's t interval of the mean at CONFIDENCE; None for a single value."""
    if len(values) < 2:
        return None
    error = statistics.stdev(values) / len(values) ** 0.5
    half = error * float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
    return [statistics.mean(values) - half, statistics.mean(values) + half]


def over_seeds(cells: list[Result]) -> Result:
    known = {name: [cell[name] for cell in cells if cell[name] is not None] for name in SCORES}
    return {
        "agent": cells[0]["agent"],
        "vary": cells[0]["vary"],
        "seeds": len(cells),
        **{name: statistics.mean(values) if values else None for name, values in known.items()},
        "intervals": {name: interval(values) for name, values in known.items()},
    }


def paired_differences(groups: Mapping[str, list[Result]]) -> list[Result]:
    """For each two `groups` of cells with the same settings: by how much one's shortfall is lower.

    Seed by seed, which takes out how hard each seed's passes are.
    """
    rivals: dict[str, list[tuple[str, list[float]]]] = {}
    for label, cells in groups.items():
        shared = labelled("", conditions(cells[0]["vary"]))
        if None not in (shortfalls := [cell["shortfall"] for cell in cells]):
            rivals.setdefault(shared, []).append((label, shortfalls))
    differences = []
    for own in rivals.values():
        ranked = sorted(own, key=lambda entry: statistics.mean(entry[1]))
        for (better, lower), (worse, higher) in combinations(ranked, 2):
            gaps = [high - low for low, high in zip(lower, higher, strict=True)]
            differences.append(
                {
                    "better": better,
                    "worse": worse,
                    "shortfall_lower_by": statistics.mean(gaps),
                    "interval": interval(gaps),
                    "seeds_won": sum(gap > 0 for gap in gaps),
                    "seeds": len(gaps),
                }
            )
    return differences
