"""What a policy has learned from, so that it is never scored on that by accident."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from ..config import Config
from ..config.files import settings_by_key
from ..errors import InputError
from ..traces import layout
from ..traces.manifest import Manifest
from ..traces.policy import load_policy
from ..traces.reader import Trace
from ..world.routes import build_drive, routes_of

LABEL = "provenance"
FINGERPRINT_CAPTURES, FINGERPRINT_STEP_DB = 256, 0.05
SAME_DRIVE = {"max_paths", "blocker_loss_db", "moving_blockers", "rearrange_slot", "speed_kmh"}
"""Keys of `[scene]` that leave the mobile where it was, if it moves as far in a slot."""
SET_UP = ("run.backend", "link.", "timing.", "array.", "pilot.", "impairments.", "scene.", "nodes.")


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    passes: frozenset[str] = frozenset()
    """Their `pass_keys`, through every round of fine-tuning."""
    seeds: frozenset[int] = frozenset()
    """Of the simulated runs among them."""
    nodes: tuple[str, ...] = ()
    """In the order of the policy's inputs and outputs; empty if that is not known."""
    set_up: dict[str, Any] = {}
    """That of the latest training."""
    recordings: dict[str, int] = {}
    """All that format 1 kept: how many slots of each run, which goes by its time of creation."""

    @classmethod
    def of(cls, policy: Path | None) -> Self:
        if policy is None:
            return cls()
        labels = load_policy(policy)[1]
        try:
            if LABEL in labels:
                return cls.model_validate_json(labels[LABEL])
            known = cls(recordings=json.loads(labels.get("trained on", "{}")))
        except (ValidationError, ValueError):
            raise InputError(f"{policy} does not say properly what it learned from") from None
        # In format 1, only its folder tells what a live run's policy has seen.
        if policy.name == layout.POLICY and (policy.parent / layout.MANIFEST).exists():
            trace = Trace(policy.parent)
            if trace.config and not trace.config.run.frozen:
                keys = recorded_keys(trace, pass_spans(trace))
                return known.after(keys, [trace.config], trace.layout.nodes)
        return known

    def after(
        self, keys: Iterable[str], configs: list[Config | None], nodes: tuple[str, ...]
    ) -> Self:
        """Once the passes `keys`, of runs with these `configs` and `nodes`, are learned too."""
        seeds = {config.run.seed for config in configs if config and config.backend.has_truth}
        learned = {
            "passes": self.passes.union(keys),
            "seeds": self.seeds | seeds,
            "nodes": self.nodes if set(self.nodes) == set(nodes) else nodes,
            "set_up": set_up_of(configs[0]),
        }
        return self.model_copy(update=learned)

    def label(self) -> dict[str, str]:
        content = {**self.model_dump(), "passes": sorted(self.passes), "seeds": sorted(self.seeds)}
        return {LABEL: json.dumps(content)}

    def differences(self, config: Config | None) -> dict[str, dict[str, Any]]:
        """The settings of `config` that were others in training, by key."""
        then, now = self.set_up, set_up_of(config)
        keys = [key for key in then if key in now and then[key] != now[key]]
        return {key: {"trained": then[key], "now": now[key]} for key in keys}

    def count_known(self, config: Config, score_slot: int | None, starts: Iterable[int]) -> int:
        """How many of a run's scored passes, which begin in the slots `starts`, it learned from."""
        if not self.passes or not config.backend.has_truth:
            return 0
        scored = sorted({start for start in starts if start >= (score_slot or 0)})
        return sum(key in self.passes for key in simulated_keys(config, score_slot, scored))

    def first_unseen_seed(self, count: int = 1) -> int:
        """The lowest from which `count` seeds in a row are new to the policy."""
        starts = (0, *(seed + 1 for seed in sorted(self.seeds)))
        return next(start for start in starts if self.seeds.isdisjoint(range(start, start + count)))


def set_up_of(config: Config | None) -> dict[str, Any]:
    """The settings that shape what an agent measures. Nodes go by name, and files not at all."""
    settings = settings_by_key(config, nodes_by_name=True) if config else {}
    return {
        key: value
        for key, value in settings.items()
        if key.startswith(SET_UP) and ".board." not in key and not str(value).startswith("/")
    }


def pass_spans(trace: Trace) -> list[tuple[int, int]]:
    """The first slot of each pass, and the one after its last."""
    starts = [s for rows in trace.blocks() for s in rows["slot"][rows["new_pass"]].tolist() if s]
    spans = zip([0, *starts], [*starts, len(trace)], strict=True)
    return [(start, stop) for start, stop in spans if stop > start]


def pass_keys(config: Config, manifest: Manifest, study: bool, starts: Sequence[int]) -> list[str]:
    """Name the passes from these slots. A simulated one has its name in any run that drives it."""
    if not config.backend.has_truth:
        return [_digest([manifest.created, start]) for start in starts]
    return simulated_keys(config, manifest.learn_slots if study else None, starts)


def simulated_keys(config: Config, score_slot: int | None, starts: Sequence[int]) -> list[str]:
    """`score_slot` is where a study's scored part begins, and None in a plain run."""
    scene = config.scene.model_dump(exclude=SAME_DRIVE, exclude_defaults=True)
    if config.scene.trajectories:
        # A track is the same pass in every round and under every seed.
        drive = build_drive(config, *routes_of(config, score_slot is not None), score_slot)
        place = {key: scene.get(key) for key in ("kind", "walls", "path")}
        tracks = (hashlib.sha256(drive.line_at(start).tobytes()).hexdigest() for start in starts)
        return [_digest([place, track]) for track in tracks]
    phases = (
        (False, start) if score_slot is None or start < score_slot else (True, start - score_slot)
        for start in starts
    )
    # A slot's default length follows the speed, so another speed drives the very same points.
    step_m = round(config.scene.speed_kmh / 3.6 * config.slot_s, 9)
    return [_digest([scene, config.run.seed, step_m, *phase]) for phase in phases]


def recorded_keys(trace: Trace, spans: Sequence[tuple[int, int]]) -> list[str]:
    if trace.config:
        return pass_keys(
            trace.config, trace.manifest, trace.is_study, [start for start, _ in spans]
        )
    return [_imported_key(trace, *span) for span in spans]


def _imported_key(trace: Trace, start: int, stop: int) -> str:
    """An imported pass goes by its first powers, whatever their unit and scale."""
    slots = -(-FINGERPRINT_CAPTURES // trace.layout.beams)
    snr = trace.captures(slice(start, min(start + slots, stop)))["snr"][:FINGERPRINT_CAPTURES]
    levels_db = 10 * np.log10(snr.astype(np.float64) / snr[:1])
    return _digest(np.rint(levels_db / FINGERPRINT_STEP_DB).astype(int).tolist())


def _digest(parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda path: Path(path).name)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
