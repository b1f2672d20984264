"""The commands that give a page's scores again, from its folder alone."""

import shlex

from ...config import Config, dump_config
from ...traces import layout
from ...traces.reader import Trace
from .page import Recipe


def run_recipe(trace: Trace, config: Config) -> Recipe:
    folder, agent = trace.folder.resolve(), config.run.agent
    start = folder / layout.START_POLICY if config.run.policy else None
    words = ["beamloop", "compare" if trace.is_study else "run", str(folder / layout.CONFIG)]
    if trace.is_study:
        scored = max(len(trace) - trace.manifest.learn_slots, 1)
        words += ["--agents", f"{agent}={start}" if start else agent, "--seeds", "1"]
        words += ["--set", f"study.score_slots={scored}"]
        words += ["--set", f"run.policy={start}"] if start else []
    else:
        # A run may have been stopped or resumed, and its policy's file changed since.
        words += ["--slots", str(max(len(trace), 1))]
        words += ["--agent", agent, "--policy", str(start)] if start else []
    if agent.strip().lower() == "fixed" and (beams := trace.manifest.fixed_beams):
        own = {name.lower(): table for name, table in config.agents.items()}.get("fixed", {})
        words += [] if own.get("beams") else ["--set", f"agents.fixed.beams={list(beams)}"]
    command, note = shlex.join(words), "It gives this page's scores again, in a new folder."
    where = " Run it where the agent's module is." * (":" in agent)
    note += where
    if config.realtime:
        command = shlex.join(["beamloop", "report", str(folder)])
        note = (
            "It works this page's scores out again from the recorded slots. Another run in real "
            f"time will differ.{where} Its command is: {shlex.join(words)}"
        )
    return Recipe(command, note, dump_config(config), trace.manifest.versions)
