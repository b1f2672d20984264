"""What a learner sees and does, which is the same for one environment and for many."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ...agents.features import Fingerprint
from ...agents.protocol import NO_BEAM, Beams
from ...sim.exact import Doubles, Floats
from ..config import Config, load_config
from ..errors import InputError
from ..phy.codebook import build_codebook
from ..runs.roster import agent_setup

EPISODE_SLOTS = 200
LARGEST_FEATURE = 23.0
"""That of the largest SNR that a float32 holds."""
POSITION_UNIT_M = 100.0
FARTHEST = 1e6
"""In those units: more than once around the Earth."""


class Task:
    """The options of an environment, and its spaces. Arrays have a first axis for the copies.

    `config` and `overrides` are as for `load_config`. `probes` lists the beams that every node
    probes. With `chosen_probes`, an action also picks so many of them for each node's next slot.
    `position` adds the mobile's to the observation. `node`, a name or a number, is the only one
    that serves, which makes the action `Discrete`. With `score_routes`, the mobile drives what
    `compare` scores after no learning slots.
    """

    def __init__(
        self,
        config: str | Path | Config = "paper",
        overrides: Mapping[str, Any] | None = None,
        episode_slots: int | None = None,
        score_routes: bool = False,
        render_mode: None = None,
        *,
        probes: Iterable[int] | None = None,
        chosen_probes: int | None = None,
        position: bool = False,
        node: str | int | None = None,
    ) -> None:
        config = load_config(config, overrides)
        self.is_lockstep_sim = not config.backend.has_radios and not config.realtime
        if self.is_lockstep_sim and "run.transport" not in (overrides or {}):
            config = load_config(config, {"run.transport": "direct"})
        if score_routes and not self.is_lockstep_sim:
            raise config.error("run.backend", "score_routes needs sim, in lockstep")
        if position not in (True, False):
            raise InputError("position is True or False; side.position_error_m sets its error")
        if position and not config.side.has_position:
            problem = "is not set, and position=True needs it, or in a lab side.position_source"
            raise config.error("side.position_error_m", problem)
        if chosen_probes is not None and node is not None:
            raise InputError("chosen_probes does not fit in the one beam that `node` takes")
        self.codebook = build_codebook(config)
        if probes is not None:
            beams = _beams(probes, len(self.codebook))
            if config.run.probe_set and (outside := set(beams) - set(config.run.probe_set)):
                raise InputError(f"probes has beam {min(outside)}, which run.probe_set has not")
            config = load_config(config, {"run.probe_set": beams})
        self.config, self.has_position = config, position
        self.score_slot = 0 if score_routes else None
        self.episode_slots = (
            None if episode_slots is None else count("episode_slots", episode_slots)
        )
        self._node = None if node is None else _node_number(config, node)

        setup = agent_setup(config, self.codebook, config.timing.probe_s)
        if chosen_probes is not None and not setup.probe_set:
            setup = replace(setup, probe_set=tuple(range(setup.beams)))
        self._fingerprint = Fingerprint(setup)
        self.first_probes: Beams = self._fingerprint.probes
        """[nodes, width]"""
        self.probe_choices = self.first_probes[0]
        """The beams that may be probed, in rising order if an action picks them."""
        self._chosen = 0
        if chosen_probes is not None:
            self._chosen = count("chosen_probes", chosen_probes, len(self.probe_choices))
            parts = np.array_split(self.probe_choices, self._chosen)
            self.first_probes = setup.on_every_node([part[len(part) // 2] for part in parts])

        bounds = [(0.0, LARGEST_FEATURE)] * self._fingerprint.size
        bounds += [(-FARTHEST, FARTHEST), (-FARTHEST, FARTHEST), (0.0, 1.0)] * bool(position)
        self.observation_space = spaces.Box(*np.array(bounds, np.float32).T)
        picks = [len(self.probe_choices)] * (setup.nodes * self._chosen)
        self.action_space: spaces.MultiDiscrete | spaces.Discrete[np.int64] = (
            spaces.MultiDiscrete([setup.beams] * setup.nodes + picks)
            if node is None
            else spaces.Discrete(setup.beams)
        )

    def decisions(self, actions: NDArray[Any]) -> tuple[Beams, Beams]:
        """The beams to serve [copies, nodes], and the next probes [copies, nodes, width]."""
        copies, nodes = len(actions), len(self.first_probes)
        serve = np.full((copies, nodes), NO_BEAM, np.int16)
        if self._node is None:
            serve[:] = actions[:, :nodes]
        else:
            serve[:, self._node] = actions
        if self._chosen:
            return serve, self.probe_choices[actions[:, nodes:].reshape(copies, nodes, -1)]
        return serve, self.first_probes[None].repeat(copies, axis=0)

    def observations(
        self, probes: Beams, snr: Floats, channel: NDArray[np.complex64], positions_m: Doubles
    ) -> Floats:
        """[copies, size], from probe rounds [copies * nodes, width, ...].

        `positions_m` is [copies, 2], and NaN without a fix.
        """
        if self._chosen:  # each beam has its own place, which is zero unless it was probed
            measured, snr = snr, np.zeros((len(snr), len(self.probe_choices)), np.float32)
            np.put_along_axis(snr, np.searchsorted(self.probe_choices, probes), measured, axis=1)
        features = self._fingerprint.of(snr, channel).reshape(len(positions_m), -1)
        if not self.has_position:
            return features
        place = np.nan_to_num(positions_m / POSITION_UNIT_M).clip(-FARTHEST, FARTHEST)
        return np.hstack([features, place, ~np.isnan(positions_m[:, :1])], dtype=np.float32)


def count(name: str, value: Any, most: int = 2**62, least: int = 1) -> int:
    """`value`, if it is a whole number within these limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputError(f"{name} must be a whole number, not {value!r:.60}")
    if not least <= value <= most:
        limit = f"at least {least}" if value < least else f"at most {most:,}"
        raise InputError(f"{name} must be {limit}, not {value}")
    return int(value)


def _beams(probes: Any, all_beams: int) -> list[int]:
    listed = list(probes) if np.iterable(probes) and not isinstance(probes, str) else []
    if not listed:
        raise InputError(f"probes must list beams by number, such as [0, 4, 8], not {probes!r:.60}")
    return [count("a beam in probes", beam, all_beams - 1, least=0) for beam in listed]


def _node_number(config: Config, node: str | int) -> int:
    names = [own.name for own in config.nodes]
    if not isinstance(node, str):
        return count("node", node, len(names) - 1, least=0)
    if node not in names:
        raise InputError(f"there is no node {node!r}; use one of {', '.join(names)}")
    return names.index(node)
