"""One run, from a config to its scores and its folder."""

import platform
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from agents import Agent
from hil.config import Config, dump_config, load_config
from hil.errors import InputError, Interrupted, RunError
from hil.loop.records import SlotRecord
from hil.phy.pilot import pilot_digest
from hil.study.journal import Journal
from hil.study.learning import Learning
from hil.study.recording import Progress, Recording
from hil.study.roster import agent_name, checked_agent, make_agent
from hil.study.scoring import Scorer, TrueChannels
from hil.study.testbed import Testbed, open_testbed
from hil.study.warm import warm_up
from hil.traces import layout
from hil.traces.events import Event, Report, ignore
from hil.traces.policy import load_policy, save_policy
from hil.traces.writer import TraceWriter, refuse_existing, write_atomically, write_json

PACKAGES = ("beamloop", "numpy", "numba", "torch", "pyzmq", "pyadi-iio", "pylibiio")


def run(
    config: Config,
    out: Path | None = None,
    *,
    study: bool = False,
    launch: bool = True,
    report: Report = ignore,
    progress: Progress | None = None,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """Run `config`, record it in the new folder `out` if one is given, and return the summary.

    A `study` runs `study.learn_slots` unscored slots, then `study.score_slots` on the score routes.
    Without `launch`, the nodes are started by someone else. Setting `stop` ends the run early.
    """
    stop = stop or threading.Event()
    checked_agent(config)
    if out:
        refuse_existing(out)
    if out and agent_name(config) == "sweep" and not config.record.sweep_every:
        # With the wide and omni probes as well, the trace can train and score any agent.
        config = load_config(config, {"record.sweep_every": 1})
    first_scored = config.study.learn_slots if study else 0
    scored = range(
        first_scored, first_scored + (config.study.score_slots if study else config.run.slots)
    )
    journal = Journal(report)

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        score_slot = first_scored if study else None
        testbed = stack.enter_context(open_testbed(config, journal, stop, launch, score_slot))
        truth = TrueChannels(testbed.world, testbed.codebook) if testbed.world else None
        wants_fixed = not study or agent_name(config) == "fixed"
        fixed_beams = truth.best_constant_beams(scored) if truth and wants_fixed else None
        given = {}
        if fixed_beams is not None and agent_name(config) == "fixed":
            given["beams"] = tuple(fixed_beams.tolist())

        def new_agent() -> Agent:
            agent = make_agent(config, testbed.setup(first_scored), **given)
            if config.run.policy:
                _deploy(config.run.policy, agent, _binding(testbed, agent))
            return agent

        agent = new_agent()
        if config.realtime:
            warm_up(config, new_agent())
        writer = None
        if out:
            writer = stack.enter_context(closing(TraceWriter(out, _manifest(testbed))))
            write_atomically(out / layout.CONFIG, dump_config(config).encode())
            journal.keep_in(writer.log)
        scorer = Scorer(config, testbed.codebook, testbed.probe_s, truth, fixed_beams)
        recording = Recording(config, scorer, writer, progress, first_scored)
        learning = Learning(agent, config.realtime, journal)

        def on_slot(record: SlotRecord) -> None:
            learning.submit(record.reward)
            record.training_loss = learning.loss
            recording.add(record)

        controller = testbed.controller(on_slot)
        try:
            with closing(recording), closing(learning):
                controller.drive(
                    agent, agent.start(), lambda slot: slot + 1 >= scored.stop or stop.is_set()
                )
        except Interrupted:
            pass
        except RunError as error:
            journal.note(Event("failed", str(error), testbed.fleet.slot))
            raise
        finally:
            summary = {"agent": agent_name(config), **recording.summary.result()}
            summary["outages"] = dict(testbed.fleet.outages)
            summary["drops"] = dict(testbed.fleet.drops)
            if learning.dropped:
                summary["drops"]["rewards"] = learning.dropped
            if study:
                summary["learn_probes"] = recording.learn_probes
            if stop.is_set():
                journal(Event("interrupted", "stopped on request", testbed.fleet.slot))
            journal.flush()
            if out:
                if agent.learns:
                    save_policy(out / layout.POLICY, agent.policy(), _binding(testbed, agent))
                write_json(out / layout.SUMMARY, {**summary, "recorded_slots": summary["slots"] + first_scored})
    if learning.failure:
        raise RunError(f"the run is complete, but {learning.failure}")
    return summary


def _binding(testbed: Testbed, agent: Agent) -> dict[str, str]:
    return {
        "agent": agent_name(testbed.config),
        "codebook": testbed.codebook.digest(),
        "features": agent.features,
    }


def _deploy(path: Path, agent: Agent, binding: dict[str, str]) -> None:
    arrays, saved = load_policy(path)
    for name, value in binding.items():
        if saved.get(name) != value:
            raise InputError(f"{path} was made for another {name}: {saved.get(name)}, not {value}")
    try:
        agent.load_policy(arrays)
    except ValueError as error:
        raise InputError(f"{path} does not fit: {error}") from None


def _manifest(testbed: Testbed) -> dict[str, Any]:
    config, codebook = testbed.config, testbed.codebook
    names = [node.name for node in config.nodes]
    return {
        "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seed": config.run.seed,
        "versions": {"python": platform.python_version(), **{p: version(p) for p in PACKAGES}},
        "layout": {
            "nodes": names,
            "grid_shape": codebook.grid_shape,
            "beams": len(codebook),
            "codebook": codebook.digest(),
            "pilot": pilot_digest(config),
            "capture_samples": config.capture_samples if config.record.samples else 0,
            "sample_rate_hz": config.sample_rate_hz,
            "carrier_hz": config.link.carrier_hz,
            "slot_s": config.slot_s,
            "probe_s": testbed.probe_s,
        },
        "devices": {n: d.model_dump() for n, d in zip(names, testbed.devices, strict=True)},
        "config": config.model_dump(mode="json", exclude_none=True),
    }
