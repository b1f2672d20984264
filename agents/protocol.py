"""What an agent is told and what it answers.

Beam lists are C-contiguous int16 arrays of shape [nodes, width]. A row is filled from the left
and padded with `NO_BEAM`. A measurement's arrays are still to be recorded, so do not change them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

NO_BEAM = -1
RANKS = 5
"""How much of a decision's ranking is scored."""

Beams = NDArray[np.int16]
Arrays = dict[str, NDArray[Any]]
SideInfo = Mapping[str, Any]
Origin = tuple[float, float]


def position_fix(position_m: Any, age_s: float = np.inf) -> SideInfo:
    """`Measurement.side` for x and y, or for None."""
    fix = np.array((np.nan, np.nan) if position_m is None else position_m, np.float64)
    fix.flags.writeable = False
    return {"position_m": fix, "position_age_s": float(age_s)}


def stacked(tables: Sequence[Beams]) -> Beams:
    """As `np.stack`, with smaller tables padded with `NO_BEAM`."""
    shape = np.max([table.shape for table in tables], axis=0)
    stack = np.full((len(tables), *shape), NO_BEAM, np.int16)
    for place, table in zip(stack, tables, strict=True):
        place[tuple(map(slice, table.shape))] = table
    return stack


class Settings(BaseModel):
    """Base of an agent's options, which users set under `[agents.NAME]`.

    A field's docstring is its help, in error messages and in the config reference.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("this key is not a switch")
        return value


@dataclass(frozen=True)
class Setup:
    """The testbed as an agent may know it. Every node has the same number of beams."""

    nodes: int
    grid_shape: tuple[int, int]
    """Columns and rows of the beams that can be served; beam = column + columns * row."""
    neighbours: Beams
    """[beams, 8]: left, right, below, above, then the diagonals; `NO_BEAM` where there is none."""
    probe_cost: float
    """The share of a slot that one probe takes."""
    seed: int = 0
    wide_levels: tuple[Beams, ...] = ()
    """Wide beams, which can be probed but not served, by level, widest first."""
    parents: Beams = field(default_factory=lambda: np.empty(0, np.int16))
    """For each beam, narrow or wide, the beam one level wider that covers it, or `NO_BEAM`."""
    omni_beam: int | None = None
    """The probe through a single element, where there is one."""
    subcarriers: int = 0
    """The length of a channel estimate; 0 where probes give power only."""
    shared_timing: bool = False
    """Whether nodes share the mobile's timing, so that absolute delay means something."""
    probe_budget: float | None = None
    """The mean probes per slot to stay within, where a budget stands in for a probe time."""
    learn_slots: int = 0
    """Opening steps that are not scored, in which exploring is free."""
    frozen: bool = False
    """A frozen agent neither explores nor is asked to learn."""
    round_cost: float = 0.0
    """The share of a slot that each round waits for its decision, on the beams served before."""
    delay_slots: int = 0
    """How many slots after its probes a served beam takes effect."""
    directions_deg: NDArray[np.float64] | None = None
    """[nodes, all beams, 2]: azimuth to the left of broadside, and elevation. NaN if unknown."""
    patterns: tuple[Callable[[NDArray[np.float64]], NDArray[Any]], ...] = ()
    """For each node, where known: from directions [n, 2] in degrees to complex gains
    [all beams, n], whose squares are gains over an isotropic antenna."""
    best_constant_beams: tuple[int, ...] | None = None
    """One for each node, over the scored slots, for an agent that `needs_hindsight`."""
    is_grid: bool = True
    """False if beams are numbered as in a file. Only `neighbours` then says which are adjacent."""
    node_neighbours: tuple[Beams, ...] = ()
    """Each node's, where their beams differ; `neighbours` is then the first's. See `of_node`."""
    node_parents: tuple[Beams, ...] = ()
    probe_set: tuple[int, ...] = ()
    """If not empty, the only beams that may be probed after `learn_slots`. Any may be served."""
    has_position: bool = False
    """Whether `Measurement.side` holds the mobile's position."""
    origin_deg: Origin | None = None
    """The latitude and longitude from which it counts east and north, if it came from degrees."""
    realtime: bool = False
    """Slots will not wait, so whatever is slow to load or compile belongs in `__init__`."""

    @property
    def beams(self) -> int:
        """The number of beams that can be served."""
        return self.grid_shape[0] * self.grid_shape[1]

    def of_node(self, node: int) -> "Setup":
        """This setup with the `neighbours` and `parents` of that node."""
        if not self.node_neighbours:
            return self
        return replace(self, neighbours=self.node_neighbours[node], parents=self.node_parents[node])

    def for_each_node(self, table_of: Callable[["Setup"], Beams]) -> Beams:
        """[nodes, ...]: what `table_of` makes of each `of_node`, padded with `NO_BEAM`."""
        if not self.node_neighbours:
            return stacked([table_of(self)] * self.nodes)
        return stacked([table_of(self.of_node(node)) for node in range(self.nodes)])

    def on_every_node(self, beams: Any) -> Beams:
        """The beam list that gives each node the same `beams`."""
        return np.tile(np.asarray(beams, np.int16), (self.nodes, 1))


@dataclass(slots=True)
class Measurement:
    """One probe round. Every array is zero where `beams` is `NO_BEAM`."""

    slot: int
    """As the run folder numbers it. In `train` and `eval` it starts again with each recording."""
    round: int
    new_pass: bool
    """True in the first round of a pass's first slot. Agents must also cope without it."""
    answered: NDArray[np.bool_]
    """[nodes]"""
    beams: Beams
    """[nodes, width]: the beams really applied. A silent node's row is all `NO_BEAM`."""
    snr: NDArray[np.float32]
    """[nodes, width]: linear, mean over subcarriers. An undetected pilot reads about the floor."""
    clipped: NDArray[np.bool_]
    """[nodes, width]: where set, `snr` is a lower bound."""
    channel: NDArray[np.complex64]
    """[nodes, width, subcarriers], scaled so that |channel|^2 is the SNR of a subcarrier."""
    step: int = -1
    """Counts slots upwards, also through the shuffled passes of `train`. In a run it is `slot`."""
    recording: Path | None = None
    """In `train` and `eval`: the run folder that `slot` is from."""
    side: SideInfo = field(default_factory=dict)
    """With `Setup.has_position`: "position_m", the mobile's x and y, which are NaN while the fix is
    missing or stale, and "position_age_s", the time since the last fix. Else it is empty."""

    def __post_init__(self) -> None:
        if self.step < 0:
            self.step = self.slot


@dataclass(slots=True)
class Decision:
    """Another round in this slot or, with `serve`, its end and the next slot's first round."""

    probes: Beams
    serve: Beams | None = None
    """[nodes]; `NO_BEAM` rests a node. A beam not probed in this slot costs one more capture."""
    memo: Any = None
    """Comes back in this decision's `Reward`: what the learner needs to know of the decision."""
    ranking: Beams | None = None
    """[nodes, up to 5], with `serve`: the beams that it takes for the best, best first."""


@dataclass(slots=True)
class Reward:
    """What a decision's beams achieved, as measured in the slot in which they took effect."""

    slot: int
    """That of the decision."""
    beams: Beams
    """[nodes]: the beams served; `NO_BEAM` for a node that must not be credited."""
    link_rates: NDArray[np.float32]
    """[nodes]: the rate of each link alone, bit/s/Hz."""
    rate: float
    """The joint rate of the credited nodes, bit/s/Hz."""
    effective_rate: float
    """Over the whole slot: nothing while probing, the old beams while waiting, and then `rate`."""
    memo: Any
    sweep_snr: NDArray[np.float32] | None = None
    """[nodes, beams], only in `beamloop train` on sweeps: every beam's SNR, 0 for a silent node."""
    step: int = -1
    """That of the decision's `Measurement`."""

    def __post_init__(self) -> None:
        if self.step < 0:
            self.step = self.slot


class Agent(ABC):
    """Chooses probes and beams.

    `start` and `decide` are on the control path. `learn` is not: in real time it runs in another
    thread, late, so it changes what `decide` reads only by swapping in a finished object.
    In lockstep a slot's `learn` returns before the next slot's first `decide`.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    learns: ClassVar[bool] = False
    features: ClassVar[str] = ""
    """Names the inputs that a policy was fitted to; a policy with another name is refused."""
    train_slots: ClassVar[int] = 40_000
    """`beamloop train` repeats its passes until it has played this many slots."""
    max_epochs: ClassVar[int] = 1000
    """But it plays none more often than this."""
    sweeps_every_slot: ClassVar[bool] = False
    """Its own probes are then the truth where there is no other."""
    needs_hindsight: ClassVar[bool] = False
    """It is told `Setup.best_constant_beams`. For yardsticks only."""
    needs_wide_beams: ClassVar[bool] = False
    """With this or one of the next three, it is refused on beams that have not what it needs."""
    needs_omni_beam: ClassVar[bool] = False
    needs_patterns: ClassVar[bool] = False
    needs_grid: ClassVar[bool] = False
    probes_any_beam: ClassVar[bool] = False
    """It cannot keep to `Setup.probe_set`, and is refused with one."""

    def __init__(self, setup: Setup, settings: Any) -> None:
        self.setup = setup
        self.settings = settings
        self.policy_version = 0

    @abstractmethod
    def start(self) -> Beams:
        """The first probes of a run."""

    @abstractmethod
    def decide(self, measurement: Measurement) -> Decision:
        """Answer one probe round."""

    def learn(self, reward: Reward) -> float | Mapping[str, float] | None:
        """Take one decision's reward, and return None, the training loss, or named metrics.

        Up to 16 metrics are recorded and plotted. One that is named `loss` is the training loss.
        """
        return None

    def policy(self) -> Arrays:
        """What has been learned: enough to deploy."""
        return {}

    def load_policy(self, policy: Arrays) -> None:
        """Act on a saved `policy()` from now on. Raises ValueError if it does not fit."""
        raise ValueError("this agent has no policy")

    def state(self) -> Arrays:
        """Everything needed to go on exactly. Taken between slots."""
        return {}

    def restore(self, state: Arrays) -> None:  # noqa: B027 - a stateless agent has nothing to do
        """Go on from a saved `state()`."""
