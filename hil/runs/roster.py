"""Makes the agent that a config names."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from ...agents import Agent, Settings, Setup
from ...agents.registry import agent_class
from ..config import Config
from ..config.explain import explain
from ..loop.rules import probe_set
from ..phy.codebook import BeamPatterns, Codebook


def agent_setup(config: Config, codebook: Codebook, probe_s: float, learn_slots: int = 0) -> Setup:
    books = [codebook.of_node(node) for node in range(len(config.nodes))]
    return Setup(
        nodes=len(config.nodes),
        grid_shape=codebook.grid_shape,
        neighbours=codebook.neighbours,
        probe_cost=probe_s / config.slot_s,
        seed=config.run.seed,
        wide_levels=codebook.wide_levels,
        parents=codebook.parents,
        omni_beam=codebook.omni_beam,
        is_grid=codebook.is_grid,
        node_neighbours=tuple(book.neighbours for book in codebook.per_node),
        node_parents=tuple(book.parents for book in codebook.per_node),
        directions_deg=np.array([book.directions_deg for book in books]),
        patterns=tuple(BeamPatterns(config, book) for book in books if book.has_patterns),
        subcarriers=config.pilot.subcarriers if config.pilot.kind == "ofdm" else 0,
        shared_timing=config.shared_timing,
        learn_slots=learn_slots,
        frozen=config.run.frozen,
        round_cost=config.timing.round_s / config.slot_s,
        delay_slots=config.timing.delay_slots,
        probe_set=probe_set(config, len(codebook)),
        has_position=config.side.has_position,
        origin_deg=config.position_origin_deg,
        realtime=config.realtime,
    )


def agent_name(config: Config) -> str:
    """`run.agent`, in which letter case matters only for `module:Class`."""
    return _normal(config.run.agent)


def checked_agent(config: Config) -> tuple[type[Agent], Settings]:
    """The class and options of `run.agent`, after checking every `[agents.NAME]` table."""
    found = _class_and_settings(config, config.run.agent, "run.agent", {})
    for name, table in config.agents.items():
        options = {key.lower().replace("-", "_"): value for key, value in table.items()}
        named = _class_and_settings(config, name, f"agents.{name}", options)
        if _normal(name) == agent_name(config):
            found = named
    return found


def make_agent(config: Config, setup: Setup, **given: Any) -> Agent:
    """`given` holds options that the harness supplies where the user has not."""
    kind, settings = checked_agent(config)
    _check_needs(config, kind, setup)
    unset = {key: value for key, value in given.items() if key not in settings.model_fields_set}
    try:
        return kind(setup, settings.model_copy(update=unset))
    except ValueError as error:
        raise config.error(f"agents.{agent_name(config)}", str(error)) from None


def _check_needs(config: Config, kind: type[Agent], setup: Setup) -> None:
    if setup.probe_set and kind.probes_any_beam:
        problem = f"{agent_name(config)} cannot keep to a probe set; use another agent"
        raise config.error("run.probe_set", problem)
    for needed, there, what in (
        (kind.needs_wide_beams, setup.wide_levels, "wide beams (see codebook.wide_rows)"),
        (kind.needs_omni_beam, setup.omni_beam is not None, "an omni probe (codebook.omni_row)"),
        (kind.needs_patterns, setup.patterns, 'patterns (codebook.kind = "patterns")'),
        (kind.needs_grid, setup.is_grid, "numbers that follow a grid"),
    ):
        if needed and not there:
            problem = f"{agent_name(config)} needs {what}, which these beams have not"
            raise config.error("run.agent", f"{problem}; use another agent")


def _normal(name: str) -> str:
    return name.strip() if ":" in name else name.strip().lower()


def _class_and_settings(
    config: Config, name: str, key: str, options: dict[str, Any]
) -> tuple[type[Agent], Settings]:
    try:
        kind = agent_class(_normal(name))
        if missing := " and one named ".join(sorted(kind.__abstractmethods__)):
            raise config.error(key, f"{name} needs a method named {missing}")
        return kind, kind.settings_type.model_validate(options)
    except LookupError as error:
        raise config.error(key, str(error)) from None
    except ValidationError as error:
        option, problem = explain(error, kind.settings_type)
        raise config.error(f"{key}.{option}".rstrip("."), problem) from None
