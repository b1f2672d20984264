from collections import Counter

import pytest

from benchmarks.fault_simulation import simulate
from benchmarks.virtual_lab import Host


def test_60_seeds_of_faults_break_no_promise():
    """`python -m benchmarks.fault_simulation` runs thousands."""
    counts = sum(map(simulate, range(60)), Counter())
    kinds = (
        "timeout",
        "fault",
        "restarted",
        "readmitted",
        "controller killed",
        "late",
        "stale",
        "malformed",
    )
    assert all(counts[kind] > 10 for kind in kinds), counts


def test_a_seed_replays():
    first, second = [], []
    simulate(7, lambda event: first.append((event.slot, event.text)))
    simulate(7, lambda event: second.append((event.slot, event.text)))
    assert first == second
    assert len(first) > 4


def test_it_catches_a_node_that_confirms_a_beam_without_applying_it(mocker):
    mocker.patch.object(Host, "serve")
    with pytest.raises(AssertionError, match=r"(?s)never applied.*--seed 3"):
        simulate(3)
