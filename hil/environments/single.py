"""The testbed as a Gymnasium environment, on any backend."""

import math
import weakref
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np

from ...agents import Decision, Measurement
from ...sim.exact import Floats
from ..config import load_config
from ..config.files import is_given
from ..loop.controller import Controller
from ..loop.records import SlotRecord
from ..loop.rows import slot_rows
from ..runs.testbed import open_testbed
from ..traces.summary import Summary
from .task import EPISODE_SLOTS, Task

SCORE_BATCH_SLOTS = 256
NO_FIX = np.full(2, np.nan)


class BeamEnv(gymnasium.Env[Floats, Any]):
    """A step is a slot: see what `dqn` sees, serve a beam at each node, get the effective rate.

    The mobile never stops, so an episode is only cut off, after `episode_slots` steps or
    Gymnasium's `max_episode_steps`, and `reset()` drives on. `reset(seed=n)` starts the simulated
    world of that seed from its first slot. A seed that is given nowhere is drawn at random.
    The arguments are those of `Task`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.task = task = Task(*arguments, **options)
        self.config = task.config
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.default_slots: float = EPISODE_SLOTS
        self._controller: Controller | None = None
        self._unscored: list[SlotRecord] = []
        self._summary = Summary(
            [node.name for node in self.config.nodes], task.codebook.served_beams
        )
        self._open = ExitStack()
        # A script that forgets close() must not leave a transmitter on.
        weakref.finalize(self, self._open.close)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None and not is_given(self.config, "run.seed"):
            seed = int(self.np_random.integers(2**31))
        if seed is not None and self.config.backend.has_truth:
            self.close()
            self.config = load_config(self.config, {"run.seed": int(seed)})
        if self._controller is None:
            self._start()
        self._steps_left = self.task.episode_slots or self.default_slots
        return self._observed(self._measurement)

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._controller is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if not self.action_space.contains(action):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        serve, probes = self.task.decisions(np.asarray(action, np.int64)[None])
        try:
            self._measurement = self._controller.step(Decision(probes[0], serve[0]))
            self._controller.settle()
        except BaseException:
            self.close()  # the slot is half done, so `reset` starts afresh
            raise
        reward = self._unscored[-1].reward
        if len(self._unscored) >= SCORE_BATCH_SLOTS:
            self._score()
        observation, info = self._observed(self._measurement)
        info |= {
            "served": reward.beams,
            "link_rates": reward.link_rates,
            "reward_slot": reward.slot,
        }
        self._steps_left -= 1
        return observation, reward.effective_rate, False, self._steps_left <= 0, info

    def scores(self) -> dict[str, Any]:
        """Those of `summary.json`, over the slots since the testbed last started."""
        self._score()
        return self._summary.scores()

    def close(self) -> None:
        self._controller = None
        self._open.close()

    def _start(self) -> None:
        self._unscored = []
        with ExitStack() as stack:
            testbed = stack.enter_context(
                open_testbed(self.config, score_slot=self.task.score_slot)
            )
            self._rules = testbed.rules
            self._scorer = testbed.scorer(self.config.record.sweep_every)
            self._summary = Summary(self._rules.nodes, self._rules.served_beams)
            controller = testbed.controller(self._unscored.append)
            self._measurement = controller.start(self.task.first_probes)
            self._controller = controller
            self._open.enter_context(stack.pop_all())

    def _observed(self, measurement: Measurement) -> tuple[Floats, dict[str, Any]]:
        info = {
            "slot": measurement.slot,
            "new_pass": bool(measurement.new_pass),
            "answered": measurement.answered.copy(),
        }
        position_m = measurement.side.get("position_m", NO_FIX)
        round_ = measurement.beams, measurement.snr, measurement.channel
        return self.task.observations(*round_, position_m[None])[0], info

    def _score(self) -> None:
        if self._unscored:
            rows = slot_rows(self._unscored, self._rules)
            self._scorer.score(rows, self._unscored)
            self._summary.add(rows)
            self._unscored.clear()


def defer_to_time_limit(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make` calls this last, when it is known whether `max_episode_steps` was given."""
    if env.spec and env.spec.max_episode_steps and isinstance(env.unwrapped, BeamEnv):
        env.unwrapped.default_slots = math.inf
    return env
