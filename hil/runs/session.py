"""One run, from a config to its scores and its folder."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..config import Config, load_config
from ..config.files import is_given
from ..errors import InputError, Interrupted, RunError, in_words, no_exit
from ..launch.signals import briefly, if_frozen, if_stuck, unhurried
from ..loop.background import undisturbed
from ..loop.records import SlotRecord
from ..phy.codebook import Codebook
from ..traces.events import Event, Report, ignore
from ..traces.inputs import on_recorded_inputs
from ..traces.manifest import read_manifest
from ..traces.policy import Labels
from ..traces.reader import Trace
from ..traces.writer import TraceWriter, has_begun
from .checkpoints import Checkpoints
from .ending import earlier_outages, rescue, scores_of
from .folder import RunFolder
from .journal import Journal
from .learning import Learning
from .policies import policy_labels, ready_agent, with_unseen_seed
from .provenance import Provenance, pass_keys, pass_spans
from .recording import Progress, Recording
from .roster import agent_name, checked_agent
from .testbed import Testbed, open_testbed
from .warm import warm_up


def run(
    config: Config,
    out: Path | None = None,
    *,
    study: bool = False,
    launch: bool = True,
    resume: bool = False,
    report: Report = ignore,
    progress: Progress | None = None,
    stop: threading.Event | None = None,
    concluded: Callable[[dict[str, Any]], None] = lambda _: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Run `config`, record it in the new folder `out` if one is given, and return the summary.

    A `study` runs `study.learn_slots` unscored slots, then `study.score_slots` on the score routes.
    Without `launch`, the nodes are started by someone else. With `resume`, the run goes on from
    what `out` holds, if anything. Setting `stop` ends the run early. `concluded` gets the summary
    before the nodes are ended, and also if a signal ends a command whose agent is stuck.
    `meanwhile` is called while the nodes start.
    """
    stop, out = stop or threading.Event(), Path(out) if out else None
    kind = checked_agent(config)[0]
    if resume and not out:
        raise InputError("--resume needs the run folder; name it with --out")
    if out and not study and kind.sweeps_every_slot and not config.record.sweep_every:
        # With the wide and omni probes as well, the trace can train and score any agent.
        config = load_config(config, {"record.sweep_every": 1})
    if resume and out and has_begun(out):
        config = on_recorded_inputs(config, Trace(out).config, report)
    config = _seeded(config, out if resume else None, launch)
    first, count = 0, config.run.slots
    if study:
        first, count = config.study.learn_slots, config.study.score_slots
    scored = range(first, first + count)
    journal = Journal(report)

    with ExitStack() as stack, no_exit():
        stack.enter_context(threadpool_limits(1))
        folder = RunFolder(out, config, scored, resume, stack) if out else None
        score_slot = first if study else None
        policy = folder.start_policy if folder else config.run.policy

        def warm(codebook: Codebook) -> None:
            warm_up(config, policy, codebook)
            meanwhile()

        testbed = stack.enter_context(open_testbed(config, journal, stop, launch, score_slot, warm))
        return _Session(testbed, folder, policy, scored, study, journal, progress).run(
            stop, concluded
        )


def _seeded(config: Config, resumed: Path | None, launch: bool) -> Config:
    if resumed and has_begun(resumed) and config.run.policy and not is_given(config, "run.seed"):
        return load_config(config, {"run.seed": read_manifest(resumed).seed or 0})
    seeded = with_unseen_seed(config)
    if not launch and seeded.run.seed != config.run.seed:
        raise InputError(
            f"the policy has learned from the drives of seed {config.run.seed}; give the "
            f"controller and every node --seed {seeded.run.seed}"
        )
    return seeded


class _Session:
    """Joins the controller to the agent, its learner and the recording."""

    def __init__(
        self,
        testbed: Testbed,
        folder: RunFolder | None,
        policy: Path | None,
        scored: range,
        study: bool,
        journal: Journal,
        progress: Progress | None,
    ) -> None:
        config, codebook = testbed.config, testbed.codebook.digest()
        self._testbed, self._folder, self._journal = testbed, folder, journal
        self._scored, self._study = scored, study
        earlier = folder.earlier if folder else None
        kind, truth = checked_agent(config)[0], testbed.truth
        fixed_beams = None
        if earlier is not None:
            testbed.probe_s, fixed_beams = earlier.layout.probe_s, earlier.manifest.fixed_beams
        elif truth and (not study or kind.needs_hindsight):
            fixed_beams = tuple(truth.best_constant_beams(scored).tolist())
        setup = testbed.setup(scored.start)
        self._agent = agent = ready_agent(config, setup, codebook, policy, fixed_beams)
        self._controller = testbed.controller(self._on_slot, f"the agent {agent_name(config)}")
        self._provenance = Provenance.of(policy)
        self._pass_starts = [start for start, _ in pass_spans(earlier)] if earlier else []
        if differing := self._provenance.differences(config):
            journal(Event("differs", f"the policy was trained with other {', '.join(differing)}"))
        self._checkpoints = None
        if folder:
            self._checkpoints = Checkpoints(config, agent, self._labels, journal)
        if self._checkpoints and earlier is not None:
            self._next_slot, loss, self._probes = self._checkpoints.restore(
                earlier, self._controller
            )
        else:
            self._next_slot, loss, self._probes = 0, np.nan, agent.start()

        # The slots in which an agent chooses to sweep are no fair sample of its run.
        sweep_every = 1 if kind.sweeps_every_slot else config.record.sweep_every
        scorer = testbed.scorer(sweep_every, fixed_beams)
        self._recording = Recording(
            config, testbed.rules, scorer, journal, progress, scored.start, not study
        )
        self._adding = threading.Lock()
        self._outages, self._drops = Counter[str](), Counter[str]()
        if earlier is not None:
            self._outages.update(earlier_outages(earlier))
            self._drops.update((earlier.summary or {}).get("drops", {}))
            self._recording.take_over(earlier)
            journal(Event("resumed", f"going on after {len(earlier):,} slots", len(earlier)))
        if folder:
            self._recording.writer = writer = folder.open(testbed, fixed_beams, journal)
            journal.keep_in(writer.log)
        self._learning = Learning(agent, config.realtime, journal, self._between_updates)
        self._learning.loss = loss

    def run(
        self, stop: threading.Event, concluded: Callable[[dict[str, Any]], None]
    ) -> dict[str, Any]:
        with ExitStack() as stack:
            if writer := self._recording.writer:
                link = Path(f"/proc/{os.getpid()}/fd", writer.held.link.name)
                stack.enter_context(if_frozen(partial(rescue, link, self._facts())))
                stack.enter_context(
                    if_stuck(lambda: concluded(self._conclude_without_agent(writer)))
                )
            concluded(summary := self._drive(stop))
        return summary

    def _drive(self, stop: threading.Event) -> dict[str, Any]:
        between_slots = False
        try:
            with ExitStack() as stack, no_exit(), closing(self._learning), undisturbed():
                stack.callback(self._close_recording)
                if self._next_slot < self._scored.stop:
                    self._controller.drive(
                        self._agent, self._probes, self._scored.stop, stop.is_set
                    )
            between_slots = True
        except Interrupted:
            pass
        except Exception as error:
            self._journal.note(Event("failed", in_words(error), self._controller.slot))
            raise
        finally:
            if stop.is_set():
                self._journal(Event("interrupted", "stopped on request", self._controller.slot))
            summary = self._conclude(between_slots)
        if self._learning.failure:
            raise RunError(f"the run is complete, but {self._learning.failure}")
        if summary["served_share"] == 0:
            raise RunError(f"no link was served in any of {summary['slots']:,} slots")
        return summary

    def _on_slot(self, record: SlotRecord) -> None:
        if record.new_pass:
            self._pass_starts.append(record.slot)
        if record.choice:
            self._learning.submit(record.reward)
        record.training_loss, record.metrics = self._learning.loss, self._learning.take_metrics()
        with self._adding:
            self._recording.add(record)
        self._next_slot = record.slot + 1
        if not self._testbed.config.realtime and self._checkpoint_due():
            with self._adding:
                self._recording.flush()
            self._checkpoint()

    def _labels(self) -> Labels:
        """Those of the policy as it is now."""
        config, learned = self._testbed.config, self._provenance
        if self._folder and not config.run.frozen:
            manifest = self._folder.manifest
            keys = pass_keys(config, manifest, self._study, [0, *self._pass_starts])
            learned = learned.after(keys, [config], manifest.layout.nodes)
        return policy_labels(config, self._agent, self._testbed.codebook.digest(), learned)

    def _between_updates(self) -> None:
        """In real time this is the learner's thread, which can afford the time."""
        if self._testbed.config.realtime and self._checkpoint_due():
            self._checkpoint()

    def _checkpoint_due(self) -> bool:
        return self._checkpoints is not None and self._checkpoints.due(self._next_slot)

    def _checkpoint(self) -> None:
        if self._checkpoints and (writer := self._recording.writer) and not self._learning.failure:
            self._checkpoints.save(writer, self._next_slot, self._learning.loss, self._controller)

    def _save_policy(self) -> None:
        if self._checkpoints and (writer := self._recording.writer) and not self._learning.updating:
            self._checkpoints.save_policy(writer)

    def _close_recording(self) -> None:
        with self._adding:
            self._recording.close()

    def _facts(self) -> dict[str, Any]:
        """The part of the summary that the slots do not tell."""
        fleet = self._testbed.fleet
        drops = self._drops + fleet.drops + Counter(rewards=self._learning.dropped)
        outages = self._outages + fleet.outages
        facts: dict[str, Any] = {"outages": dict(outages), "drops": dict(drops)}
        if self._study:
            facts["learn_probes"] = self._recording.learn_probes
        if differing := self._provenance.differences(self._testbed.config):
            facts["differs_from_training"] = differing
        return {"agent": agent_name(self._testbed.config), **facts}

    def _trained_passes(self) -> dict[str, int]:
        config, score_slot = self._testbed.config, self._scored.start if self._study else None
        if not (known := self._provenance.count_known(config, score_slot, self._pass_starts)):
            return {}
        text = f"the policy has learned from {known} of these passes, which flatter it"
        self._journal(Event("trained-passes", text))
        return {"trained_passes": known}

    def _conclude(self, between_slots: bool) -> dict[str, Any]:
        summary = self._facts() | self._recording.summary.result()
        writer = self._recording.writer
        try:
            if between_slots:
                self._checkpoint()
            self._journal.flush()
            self._save_policy()
            summary |= self._trained_passes()
        finally:
            with unhurried():
                summary = writer.finish(summary) if writer else summary
        return summary

    def _conclude_without_agent(self, writer: TraceWriter) -> dict[str, Any]:
        """From another thread, while the main one is stuck or may go on at any moment."""

        def commit_the_rest() -> None:
            self._adding.acquire()  # for good, so that no later slot follows
            with suppress(Interrupted):
                self._recording.close()

        stopped = Event("interrupted", "stopped on request, without waiting for the slot's end")
        briefly(commit_the_rest, self._save_policy, partial(self._journal, stopped))
        writer.refuse_slots()
        return writer.finish(self._facts() | scores_of(Trace(writer.folder)))
