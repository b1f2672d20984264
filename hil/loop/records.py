"""What the controller knows of a slot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import NO_BEAM, Beams, Reward, SideInfo
from ...compiling import kernel
from ..phy.estimates import Estimates

PROBES = 0

Channels = NDArray[np.complex64]
Locate = Callable[[int], SideInfo]
"""Gives a slot's `Measurement.side` at once."""


def no_position(slot: int) -> SideInfo:
    return {}


@dataclass(slots=True)
class Round:
    """One capture through each beam of each node's list. Arrays are [nodes, width, ...]."""

    kind: int
    """PROBES, `layout.TRUTH` or `layout.REWARD`."""
    silent: list[int]
    """The nodes that did not answer."""
    beams: Beams
    """As applied: a silent node's row is all `NO_BEAM`."""
    peaks: Any = None
    samples: Any = None
    times_s: Any = None
    """Unix times, in real time only."""
    estimates: Estimates = field(init=False)


@dataclass(slots=True)
class SlotRecord:
    slot: int
    gains_db: NDArray[np.int16]
    captures: list[int]
    """How many each node has been sent for, which numbers the next."""
    probed: list[list[int]]
    """The beams that each node has measured for the agent. Shared, so never changed."""
    unanswered: Sequence[int] = ()
    """A node for each probe that it was asked for and did not deliver."""
    rounds: list[Round] = field(default_factory=list)
    source: tuple[Path, int] | None = None
    """The run folder and the slot in it, if this one is played from a recording."""
    side: SideInfo = field(default_factory=dict)
    pass_number: int = 0
    new_pass: bool = False
    missed: bool = False
    loop_s: float = 0.0
    time_s: float = 0.0
    policy_version: int = 0
    training_loss: float = np.nan
    metrics: dict[str, float] | None = None
    """What the learner has reported since the slot before, if one is at work."""
    # Set when the slot is served.
    choice: "Choice | None" = None
    """The decision that takes effect in this slot, if one does."""
    made: "Choice | None" = None
    """The decision from this slot's probes."""
    commanded: list[int] = field(default_factory=list)
    """The beams in force at its end."""
    waited: float = 0.0
    """The time spent waiting for decisions, in slots."""
    # Set when it is settled.
    probes: int = 0
    """The captures that are charged: those of the busiest node."""
    waiting: float = 0.0
    """The share of the slot on the old beams."""
    airtime: float = 1.0
    """The share on the new ones."""
    old: list[int] = field(init=False)
    """The beams served while waiting, or `NO_BEAM`."""
    channels: Channels = field(init=False)
    """[2, nodes, subcarriers], as measured through the served beams and through the old ones."""
    reward: Reward = field(init=False)

    def asked(self) -> list[int]:
        """How many probes each node was asked for."""
        counts = list(map(len, self.probed))
        for node in self.unanswered:
            counts[node] += 1
        return counts

    def measured(self, beams: Beams, kinds: Sequence[int], into: Channels) -> None:
        """Fill `into` [rows, nodes, subcarriers] with what rounds of `kinds` last measured
        through `beams` [rows, nodes]. A beam that none measured is left as it is."""
        for round_ in self.rounds:
            if round_.kind in kinds:
                take_measured(round_.beams, round_.estimates.channel, beams, into)


@kernel
def take_measured(probed: Beams, channel: Channels, beams: Beams, into: Channels) -> None:
    """`SlotRecord.measured`, for one round's beams and their channels."""
    for row in range(len(beams)):
        for node in range(len(probed)):
            for column in range(probed.shape[1] if beams[row, node] != NO_BEAM else 0):
                if probed[node, column] == beams[row, node]:
                    for k in range(into.shape[2]):
                        into[row, node, k] = channel[node, column, k]
                    break


@dataclass(slots=True)
class Choice:
    """A decision to serve, until it takes effect."""

    beams: list[int]
    ranking: Any
    """A copy of the agent's, which is checked off the control path, and is then RANKS wide."""
    memo: Any
    step: int
    slot: int
    """As the agent was told it."""
    shares: tuple[float, float] | None = None
    """The `waiting` and `airtime` of the slot in which it was made, once that is settled."""
    overrun_slots: int = 0
    """In lockstep: how many further slots its rounds reach into."""
