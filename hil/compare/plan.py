"""The cells of a comparison: one run for each agent, seed and set of varied values."""

import hashlib
import inspect
import json
import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from ... import agents, hil, sim
from ...agents.registry import BUILT_IN
from ..config import Config, load_config, parse_assignments
from ..config.files import is_given
from ..config.kept import INPUTS, by_content
from ..errors import InputError
from ..files.contents import content_digest
from ..files.sources import sources_of
from ..phy.codebook import build_codebook
from ..runs.provenance import Provenance
from ..runs.roster import agent_name, checked_agent
from ..traces.policy import load_policy
from ..world.scenes import scene_digest
from ..world.world import World

POLICY, NO_POLICY = "run.policy", "none"
MAX_CELLS = 20_000
IN_ONE_PROCESS = {"run.transport": "direct", "run.realtime": False}
NOT_VARIED = {
    "run.agent": "use --agents",
    "run.seed": "use --seeds",
    "run.slots": "use study.learn_slots and study.score_slots",
    **dict.fromkeys(IN_ONE_PROCESS, "a comparison always runs in lockstep, a process to a cell"),
}


@dataclass(frozen=True)
class Cell:
    config: Config
    vary: dict[str, Any]
    digest: str
    """Names all that the result depends on."""

    @property
    def agent(self) -> str:
        return agent_name(self.config)

    @property
    def group(self) -> str:
        """What the cell is averaged under: its agent, with any varied values."""
        return labelled(self.agent, self.vary)

    @property
    def name(self) -> str:
        """Safe as a file name."""
        agent = re.sub(r"[^A-Za-z0-9_-]", "_", self.agent)[-64:]
        return f"{agent}-seed{self.config.run.seed}-{self.digest}"


@dataclass(frozen=True)
class Plan:
    config: Config
    seeds: list[int]
    vary: dict[str, list[Any]]
    cells: list[Cell]
    command: str
    """Repeats the comparison from the `config.toml` in its folder."""
    policies: dict[Path, Path]
    """Where that folder keeps a copy of each policy, and the original."""

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(cell.digest for cell in self.cells).encode()).hexdigest()[:8]


def plan_comparison(
    config: Config,
    names: Sequence[str],
    seeds: int = 5,
    vary: Mapping[str, Sequence[Any]] | None = None,
) -> Plan:
    """Check everything that can be checked before a cell runs. Seeds count up from `run.seed`.

    Each of `names` is an agent, or `AGENT=POLICY`. `vary` gives the values to try, by dotted key.
    Unless it is set, `run.seed` is such that no policy has learned from any of the seeds.
    """
    varied = {_key(key): list(values) for key, values in (vary or {}).items()}
    _check_request(names, seeds, varied)
    config = load_config(config, IN_ONE_PROCESS)
    others = conditions(varied)
    entries = _entries(config, names, varied.get(POLICY, []))
    if POLICY in varied or len({agent for agent, _ in entries}) < len(entries):
        varied[POLICY] = list(dict.fromkeys(policy or NO_POLICY for _, policy in entries))
    groups, any_policy = [], any(policy for _, policy in entries)
    for chosen in product(*others.values()):
        variant = _checked(load_config(config, values := dict(zip(others, chosen, strict=True))))
        for agent, policy in entries:
            used = values | {POLICY: policy or NO_POLICY}
            groups.append(
                ({key: used[key] for key in varied}, _with(variant, agent, policy, any_policy))
            )
    if not is_given(config, "run.seed") and any_policy:
        seen = [Provenance.of(own.run.policy).seeds for _, own in groups[: len(entries)]]
        first = Provenance(seeds=frozenset().union(*seen)).first_unseen_seed(seeds)
        config = load_config(config, {"run.seed": first})
    numbers = [config.run.seed + count for count in range(seeds)]
    cells = []
    for seed, (values, own) in product(numbers, groups):
        seeded = load_config(own, {"run.seed": seed})
        cells.append(Cell(seeded, values, digest_of(seeded)))
    if len({c.group for c in cells}) < len(groups) or len({c.digest for c in cells}) < len(cells):
        raise InputError("an agent or a --vary value is given twice; keep one")
    sources = {policy: Path(policy).expanduser().resolve() for _, policy in entries if policy}
    copies = {
        policy: Path(INPUTS, content_digest(path), path.name) for policy, path in sources.items()
    }
    listed = (f"{agent}={copies[policy]}" if policy else agent for agent, policy in entries)
    words = ["beamloop", "compare", "config.toml", "--agents", ",".join(listed)]
    words += ["--seeds", str(seeds)]
    config = load_config(config, {POLICY: None})
    for key, values_of_key in others.items():
        words += ["--vary", f"{key}={','.join(map(value_text, values_of_key))}"]
    return Plan(
        config, numbers, varied, cells, shlex.join(words), {copies[p]: sources[p] for p in sources}
    )


def parse_variations(texts: Iterable[str]) -> dict[str, list[Any]]:
    """From `KEY=V1,V2` texts. The values are TOML, or else plain words."""
    vary: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = text.partition("=")
        if not key.strip() or not listed.strip(" ,"):
            raise InputError(f"--vary {text}: write KEY=V1,V2, such as scene.speed_kmh=40,80,120")
        if _key(key) in vary:
            raise InputError(f"--vary {key} is given twice; list all its values once")
        values = _value(f"[{listed}]")
        if not isinstance(values, list):
            values = [_value(word) for word in listed.split(",") if word.strip()]
        vary[_key(key)] = values
    return vary


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def labelled(name: str, values: Mapping[str, Any]) -> str:
    """Such as `dqn (scene.speed_kmh=40)`."""
    listed = ", ".join(f"{key}={value_text(value)}" for key, value in values.items())
    return f"{name} ({listed})" if listed else name


def conditions(values: Mapping[str, Any]) -> dict[str, Any]:
    """The varied values that rivals have in common, which is all but the policy."""
    return {key: value for key, value in values.items() if key != POLICY}


def digest_of(config: Config) -> str:
    """Of the config, the files that it names, the agent's modules and beamloop's own code."""
    config = by_content(config)
    digest = hashlib.sha256(config.model_dump_json(exclude={"scene": {"path"}}).encode())
    digest.update(_own_code())
    sources = [] if agent_name(config) in BUILT_IN else sources_of(checked_agent(config)[0])
    for path in (*sources, *_named_paths(config.model_dump())):
        if path.is_file():
            digest.update(path.read_bytes())
    digest.update(scene_digest(config).encode())
    return digest.hexdigest()[:16]


def _named_paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _named_paths(part)


@cache
def _own_code() -> bytes:
    folders = [Path(inspect.getfile(package)).parent for package in (hil, sim, agents)]
    sources = (path for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _key(typed: str) -> str:
    return typed.strip() if ":" in typed else typed.strip().lower()


def _value(text: str) -> Any:
    return parse_assignments([f"value={text}"])["value"]


def _check_request(names: Sequence[str], seeds: int, vary: Mapping[str, list[Any]]) -> None:
    if not names:
        raise InputError("--agents: name at least one, as in --agents tracker,map-dqn")
    if seeds < 1:
        raise InputError("--seeds: use at least 1")
    for key, values in vary.items():
        if key in NOT_VARIED or not values:
            raise InputError(f"--vary {key}: {NOT_VARIED.get(key, 'list at least one value')}")
    cells = len(names) * seeds * math.prod(map(len, vary.values()))
    if cells > MAX_CELLS:
        raise InputError(
            f"agents, seeds and values make {cells:,} runs; the limit is {MAX_CELLS:,}"
        )


def _entries(config: Config, names: Sequence[str], varied: list[Any]) -> list[tuple[str, str]]:
    """Each agent with each policy of its own, or with "". A policy goes only to its own agent."""
    shared = [str(policy) for policy in varied or filter(None, [config.run.policy])]
    owners = {policy: _owner(policy) for policy in shared}
    entries = []
    for name in names:
        typed, equals, policy = (part.strip() for part in name.partition("="))
        agent = agent_name(load_config(config, {"run.agent": typed}))
        if equals and not policy:
            raise InputError(f"--agents {name}: name the policy file, or leave out the =")
        if policy and (owner := _owner(policy)) != agent:
            raise InputError(f"--agents {name}: that policy was made for {owner}")
        own = [policy] if policy else [p for p in shared if owners[p] == agent]
        entries += [(agent, policy) for policy in own or [""]]
    for policy, owner in owners.items():
        if (owner, policy) not in entries:
            raise config.error(
                POLICY, f"{policy} was made for {owner}, which is not among --agents"
            )
    return entries


def _owner(policy: str) -> str | None:
    return load_policy(Path(policy).expanduser())[1].get("agent")


def _checked(config: Config) -> Config:
    if config.backend.has_radios:
        raise config.error("run.backend", "only the simulator can repeat a drive; use sim")
    World(config, config.study.learn_slots)
    build_codebook(config)
    return config


def _with(config: Config, agent: str, policy: str, any_policy: bool) -> Config:
    """Beside agents with policies, one without starts as usual, and so is never frozen."""
    afresh = {"run.frozen": False} if any_policy and not policy else {}
    own = load_config(config, {"run.agent": agent, POLICY: policy or None, **afresh})
    checked_agent(own)
    return own
