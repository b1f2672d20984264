"""The control loop's rows of the speed table."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from beamloop.hil.config import Config, load_config
from beamloop.hil.loop.messages import COMMAND_FIELDS, capture_bytes
from beamloop.hil.runs import session
from benchmarks.loop_peers import bare_exchange_us
from benchmarks.rows import Row, at_most, interleaved
from benchmarks.soak import row_of_nodes

LOOP_SLOTS, ROUND_SLOTS, TAIL_SLOTS, TAIL_REPEATS = 3000, 200, 1500, 3
TRAINING_SLOTS = 4000


def recorded(config: Config) -> tuple[dict[str, Any], np.ndarray]:
    """The summary and the slot records of a run with recording on."""
    batches: list[np.ndarray] = []
    with tempfile.TemporaryDirectory() as folder:
        return session.run(config, Path(folder), progress=batches.append), np.concatenate(batches)


def trained(source: Any, agent: str, folder: Path) -> Config:
    """A config that starts from a policy which has learned for a while."""
    config = load_config(source, {"run.agent": agent, "run.slots": LOOP_SLOTS})
    lesson = {"run.seed": 100, "run.transport": "direct", "record.samples": False}
    out = Path(tempfile.mkdtemp(dir=folder))
    lengths = {"study.learn_slots": TRAINING_SLOTS, "study.score_slots": 1}
    session.run(load_config(config, lesson | lengths), out, study=True)
    return load_config(config, {"run.policy": out / "policy.safetensors"})


def loop_timers(config: Config) -> tuple[Callable[[], float], Callable[[], float]]:
    """The frozen loop, and one bare exchange of the bytes of its median slot."""
    config = load_config(config, {"run.frozen": True})
    direct = load_config(config, {"run.transport": "direct", "run.realtime": False})
    captures = int(np.median(recorded(direct)[1]["probes"]))
    command_bytes = COMMAND_FIELDS.size + 2 * captures
    reply_bytes = command_bytes + captures * capture_bytes(config, config.realtime)
    exchange = command_bytes, reply_bytes, config.run.slots, config.slot_s * config.realtime
    return (
        lambda: recorded(config)[0]["loop_us"]["p50"],
        partial(bare_exchange_us, len(config.nodes), *exchange),
    )


def loop_rows(options: Namespace) -> Iterator[Row]:
    for preset, agent in (("paper", "dqn"), ("street", "dqn"), ("street", "map-dqn")):
        config = trained(preset, agent, options.folder)
        ours, bare = interleaved(*loop_timers(config))
        work = f"Median `loop_us`, frozen `{agent}` on `{preset}`"
        yield at_most(work, ours, "Bare pyzmq", bare, 2)


def wide_rows(options: Namespace) -> Iterator[Row]:
    (options.folder / "wide.toml").write_text(tomli_w.dumps(row_of_nodes(16)))
    for agent in ("dqn", "map-dqn"):
        ours, bare = interleaved(
            *loop_timers(trained(options.folder / "wide.toml", agent, options.folder))
        )
        yield at_most(f"The loop with 16 nodes, frozen `{agent}`", ours, "Bare pyzmq", bare, 2.5)


def realtime_rows(options: Namespace) -> Iterator[Row]:
    pace = {"run.realtime": True, "run.slots": ROUND_SLOTS}
    config = load_config(trained("street", "map-dqn", options.folder), pace)
    ours, bare = interleaved(*loop_timers(config))
    work = "Median `loop_us` in real time, frozen `map-dqn`"
    yield at_most(work, ours, "Bare pyzmq with the same sleeps", bare, 1.5)


def tail_rows(options: Namespace) -> Iterator[Row]:
    for agent in ("dqn", "map-dqn"):
        pace = {"run.realtime": True, "scene.speed_kmh": 120, "run.slots": TAIL_SLOTS}
        config, missed = load_config(trained("street", agent, options.folder), pace), []

        def p99_us(frozen: bool, config: Config = config, missed: list[int] = missed) -> float:
            summary = recorded(load_config(config, {"run.frozen": frozen}))[0]
            missed += [] if frozen else [summary["missed_slots"]]
            return summary["loop_us"]["p99"]

        timers = partial(p99_us, False), partial(p99_us, True)
        learning, frozen = interleaved(*timers, repeats=TAIL_REPEATS)
        yield at_most(
            f"p99 `loop_us` in real time, `{agent}` learning", learning, "Frozen", frozen, 2
        )
        share = sum(missed) / (TAIL_SLOTS * len(missed))
        yield Row("Its missed 9.6 ms slots", f"{share:.2%}", target="under 0.1%", met=share < 0.001)
