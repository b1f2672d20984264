"""Recorded runs as passes to train and score on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...agents import NO_BEAM, Setup
from ..config import Config, load_config
from ..errors import InputError
from ..loop.rules import Rules, probe_set
from ..phy.beams import grid_neighbours
from ..phy.codebook import build_codebook
from ..phy.estimator import detection_snr
from ..runs.policies import policy_origin
from ..runs.provenance import Provenance, pass_spans, recorded_keys, set_up_of
from ..runs.roster import agent_name, agent_setup
from ..traces.reader import Trace
from .position import has_position, origin_of

OPEN_RUNS = 16
"""Each open run holds a few file descriptors."""
STUB_SHARE = 1 / 4
BUDGET_SHARE = 1 / 8
SETTABLE = (
    *("agents.", "offline.", "run.seed", "run.frozen", "run.probe_set", "link.rate"),
    *("timing.probe_s", "timing.round_s", "timing.delay_slots"),
)
"""The rest of a config was settled when the run was recorded."""


@dataclass(frozen=True, slots=True)
class Pass:
    folder: Path
    start: int
    stop: int
    sweep_every: int
    """0 for a run without sweeps."""
    key: str
    """The same for a pass and its twin in another run."""

    @property
    def swept(self) -> range:
        every = self.sweep_every
        return range(self.start + -self.start % every, self.stop, every) if every else range(0)


class Corpus:
    """`config` is that of the first run, with the agent and the user's `overrides`."""

    def __init__(
        self,
        folders: Sequence[Path],
        agent: str,
        overrides: Mapping[str, Any],
        policy: Path | None = None,
    ) -> None:
        if not folders:
            raise InputError("name at least one run folder")
        for key in overrides:
            if not key.lower().replace("-", "_").startswith(SETTABLE):
                keys = ", ".join(k + "*" * k.endswith(".") for k in SETTABLE)
                raise InputError(f"{key} cannot be changed after recording; --set takes {keys}")
        self.open = lru_cache(OPEN_RUNS)(Trace)
        self._first = first = self.open(folders[0])
        self._timing_given = {
            k.lower().replace("-", "_").removeprefix("timing.") for k in overrides
        }
        self.codebook = first.layout.codebook
        self.config = agent_config(first, agent, overrides, recorded_options=policy is None)
        self.learned = Provenance.of(policy)
        """What `policy` has seen."""
        self._seen = set(self.learned.passes)
        self.has_position, self.origin_deg = False, policy_origin(policy) if policy else None
        """Whether any run has positions, and the origin to which all of them are moved."""
        self.passes: list[Pass] = []
        seen = set()
        for folder in folders:
            trace = self.open(folder)
            if folder.resolve() in seen:
                raise InputError(f"{folder} is named twice")
            seen.add(folder.resolve())
            for name, (ours, theirs) in _differences(first, trace).items():
                raise InputError(
                    f"{folder} has another {name} than {first.folder}: {theirs}, not {ours}"
                )
            self.has_position |= has_position(trace)
            self.origin_deg = self.origin_deg or origin_of(trace)
            self.passes += (own := list(_passes(trace)))
            learned_slots = self.learned.recordings.get(trace.manifest.created, 0)
            self._seen |= {drive.key for drive in own if drive.start < learned_slots}
        if not self.passes:
            raise InputError(f"{first.folder} holds no slots")

    def unseen(self, twins: bool = False) -> list[Pass]:
        """The passes that are new to the policy; of each set of twins only the longest."""
        new = [drive for drive in self.passes if drive.key not in self._seen]
        by_size = sorted(new, key=lambda drive: -len(drive.swept))
        longest = {drive.key: drive for drive in reversed(by_size)}
        return [drive for drive in new if twins or longest[drive.key] is drive]

    def split(self) -> tuple[list[Pass], list[Pass]]:
        """The passes to learn from, at least one, and the last unseen ones, which are held out."""
        distinct = len({drive.key for drive in self.passes})
        count = min(math.ceil(distinct * self.config.offline.holdout - 1e-9), distinct - 1)
        unseen = self.unseen()
        # The end of a run may cut its last pass to a few slots, which alone would say nothing.
        usual_slots = np.median([drive.stop - drive.start for drive in self.passes])
        if count == 1 and unseen and unseen[-1].stop - unseen[-1].start < usual_slots * STUB_SHARE:
            count = min(2, distinct - 1)
        held_out = unseen[-count:] if count else []
        keys = {drive.key for drive in held_out}
        return [drive for drive in self.passes if drive.key not in keys], held_out

    @cached_property
    def rules(self) -> Rules:
        return self.rules_of(self._first)

    def rules_of(self, trace: Trace) -> Rules:
        """Imported sweeps have no times, so their probes and rounds are free."""
        shape, recorded = trace.layout, trace.config
        timing = {"probe_s": shape.probe_s, "round_s": recorded.timing.round_s if recorded else 0.0}
        timing |= self.config.timing.model_dump(include=self._timing_given)
        return Rules(
            self._first.layout.nodes, shape.served_beams, shape.beams, shape.slot_s or math.inf,
            timing["probe_s"], timing["round_s"], self.config.timing.delay_slots, 0,
            self.config.link.rate, detection_snr(recorded.pilot) if recorded else 0.0,
            probe_set(self.config, shape.beams),
        )  # fmt: skip

    def setup(self, frozen: bool, learn_slots: int = 0) -> Setup:
        config, shape = self.config, self._first.layout
        budget = config.offline.probe_budget
        if self._first.config is None:
            budget = budget or max(shape.beams * BUDGET_SHARE, 1.0)
            neighbours = grid_neighbours(shape.grid_shape, wrap=False)
            parents = np.full(shape.beams, NO_BEAM, np.int16)
            setup = Setup(len(shape.nodes), shape.grid_shape, neighbours, 0.0, parents=parents)
        else:
            setup = recorded_setup(self._first, config)
        return replace(
            setup,
            seed=config.run.seed,
            probe_cost=self.rules.probe_cost,
            round_cost=self.rules.round_cost,
            delay_slots=self.rules.delay_slots,
            probe_budget=budget,
            probe_set=self.rules.probe_set,
            subcarriers=setup.subcarriers if shape.capture_samples else 0,
            learn_slots=learn_slots,
            frozen=frozen,
            has_position=self.has_position,
            origin_deg=self.origin_deg,
        )


def agent_config(
    trace: Trace, agent: str, overrides: Mapping[str, Any], recorded_options: bool = True
) -> Config:
    """The run's config for `agent`. Options for others go: their names would be imported."""
    config = load_config(trace.config or "street", {"run.agent": agent, "offline.passes": "unseen"})
    tables = config.agents.items() if recorded_options else ()
    own = {name: table for name, table in tables if agent_name(config) in (name, name.lower())}
    return load_config(config.model_copy(update={"agents": own}), overrides)


def recorded_setup(trace: Trace, config: Config) -> Setup:
    """What the agent of a live run was told."""
    codebook = build_codebook(config)
    if codebook.digest() != trace.layout.codebook or len(config.nodes) != len(trace.layout.nodes):
        raise InputError(f"{trace.folder}: its config does not give the beams that it recorded")
    return agent_setup(config, codebook, trace.layout.probe_s, trace.manifest.learn_slots)


def _differences(first: Trace, other: Trace) -> dict[str, tuple[Any, Any]]:
    def traits(trace: Trace) -> dict[str, Any]:
        shape, config = trace.layout, trace.config
        return {
            "codebook": shape.codebook,
            "set of nodes": sorted(shape.nodes) if len(shape.nodes) > 1 else "one node",
            "pilot": shape.pilot,
            "capture length": shape.capture_samples,
            "timing": "shared" if config and config.shared_timing else "free",
            "element spacing": config and round(config.spacing_wavelengths, 4),
            **{key: value for key, value in set_up_of(config).items() if key.startswith("nodes.")},
        }

    ours, theirs = traits(first), traits(other)
    return {
        name: (ours[name], theirs[name])
        for name in ours
        if ours[name] != theirs.get(name, ours[name])
    }


def _passes(trace: Trace) -> Iterator[Pass]:
    sweep_every = trace.config.record.sweep_every if trace.config else 1
    spans = pass_spans(trace)
    for span, key in zip(spans, recorded_keys(trace, spans), strict=True):
        yield Pass(trace.folder, *span, sweep_every, key)
