"""Agents on beams that are no grid."""

import numpy as np
import pytest

from beamloop import InputError, build_codebook, run
from beamloop.agents.baselines import Sweep
from beamloop.agents.registry import BUILT_IN
from tests.beams.books import SHUFFLED, dft_weights, save_weights, small


@pytest.fixture
def each_its_own(tmp_path):
    """The DFT beams, in another order at each node."""
    keys = {"codebook.kind": "weights"}
    for node in range(4):
        np.save(
            tmp_path / f"{node}.npy", np.random.default_rng(node).permutation(dft_weights(16, 4))
        )
        keys[f"nodes.{node}.codebook"] = tmp_path / f"{node}.npy"
    return keys | {"array.shape": [16, 4]}


@pytest.mark.parametrize("agent", ["tracker", "map-dqn"])
def test_an_order_for_each_node_costs_a_tracking_agent_little(each_its_own, agent, tmp_path):
    keys = {"array.shape": [16, 4], "run.agent": agent, "run.slots": 1500}
    np.save(tmp_path / "ordered.npy", dft_weights(16, 4))
    # `map-dqn` gains from the built-in wide beams, which a file of the same beams has not.
    ordered = {"codebook.kind": "weights", "codebook.path": tmp_path / "ordered.npy"}
    built_in = run(small(ordered if agent == "map-dqn" else {}, keys))
    shuffled = run(small(each_its_own, keys))
    assert shuffled["genie_rate"] == pytest.approx(built_in["genie_rate"], rel=1e-5)
    assert shuffled["shortfall"] < 1.2 * built_in["shortfall"]


def test_hierarchical_searches_by_neighbours_and_finds_most_of_a_sweeps_rate(each_its_own):
    free = {"timing.probe_s": 0, "timing.round_s": 0, "run.slots": 300}
    summary = run(small(each_its_own, free, run__agent="hierarchical"))
    assert summary["probes_per_slot"] < 32
    assert summary["shortfall"] < 0.04


@pytest.mark.parametrize("agent", BUILT_IN)
@pytest.mark.parametrize(("kind", "beams"), [("weights", 7), ("indices", 7), ("weights", 1)])
def test_every_agent_runs_with_no_wide_or_omni_beam_or_is_refused(tmp_path, agent, kind, beams):
    keys = {"codebook.kind": "indices", "codebook.beams": beams}
    if kind == "weights":
        keys = save_weights(tmp_path / "w.npy", dft_weights()[SHUFFLED[:beams]])
    try:
        outcome = run(small(keys, run__agent=agent, run__slots=12))["served_share"]
    except InputError as error:
        outcome = f"{agent} needs" in str(error)
    assert outcome == 1


class Coarse(Sweep):
    needs_wide_beams = True


def test_an_agent_that_needs_wide_beams_is_refused_where_there_are_none(mocker):
    mocker.patch("beamloop.hil.runs.roster.agent_class", return_value=Coarse)
    assert run(small(run__slots=2))["slots"] == 2
    with pytest.raises(InputError, match=r"run\.agent: .* needs wide beams"):
        run(small(codebook__kind="indices"))


def test_nodes_must_have_as_many_beams(each_its_own, tmp_path):
    np.save(tmp_path / "2.npy", dft_weights(16, 4)[:63])
    with pytest.raises(
        InputError, match=r"nodes\.2\.codebook: .*2\.npy has 63 beams, and bs0 has 64"
    ):
        build_codebook(small(each_its_own))
