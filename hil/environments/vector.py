"""Many simulated testbeds as one Gymnasium vector environment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ...sim.exact import Doubles, Floats
from ..config.files import is_given
from ..errors import InputError
from .copies import Paid, Seen
from .processes import SplitCopies
from .task import EPISODE_SLOTS, Task, count
from .worlds import Mask

MOST_COPIES = 1 << 14
LARGEST_SEED = 2**63 - 1
USE_SYNC = 'pass vectorization_mode="sync"'

Infos = dict[str, Any]


class BeamVectorEnv(VectorEnv[Floats, NDArray[np.int64], NDArray[Any]]):
    """Each copy gives just what a `BeamEnv` gives for its seed and its actions.

    The copies are shared among `processes`, of which this is one. `options` are those of `Task`.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        processes: int = 1,
        **options: Any,
    ) -> None:
        self._copies: SplitCopies | None = None
        self.num_envs = count("num_envs", num_envs, MOST_COPIES)
        self._processes = count("processes", processes, self.num_envs)
        try:
            self._mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = ", ".join(repr(mode.value) for mode in AutoresetMode)
            raise InputError(f"autoreset_mode is {autoreset_mode!r}; use one of {modes}") from None
        self.metadata = self.metadata | {"autoreset_mode": self._mode}  # type: ignore[misc]
        self.task = task = Task(**options)
        if not task.is_lockstep_sim:
            problem = f"copies are stepped together only on sim, in lockstep; else {USE_SYNC}"
            raise task.config.error("run.backend", problem)
        if task.has_position and task.config.side.position_source:
            problem = f"one source cannot follow many copies; set position_error_m, or {USE_SYNC}"
            raise task.config.error("side.position_source", problem)
        limits = [task.episode_slots] if task.episode_slots else []
        if max_episode_steps not in (None, -1):  # Gymnasium's two words for no limit
            limits.append(count("max_episode_steps", max_episode_steps))
        self._episode_slots = min(limits, default=EPISODE_SLOTS)
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, self.num_envs)
        self.action_space = batch_space(task.action_space, self.num_envs)
        space = task.action_space
        counts = space.n if isinstance(space, Discrete) else space.nvec
        self._choices = np.array([counts] * self.num_envs)
        self.seeds: list[int | None] = [None] * self.num_envs
        """Of each copy's world, once it has been reset."""
        self._steps_left = np.zeros(self.num_envs, np.int64)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats, Infos]:
        """Copy i takes `seed + i`, or `seed[i]`. Without one it drives on, as `BeamEnv` does.

        `options["reset_mask"]` names the copies to reset.
        """
        given, chosen = self._seeds_of(seed), self._mask_of(options or {})
        if isinstance(seed, int):
            super().reset(seed=seed)
        seeds = {n: own for n, own in enumerate(given) if own is not None and chosen[n]}
        if self._copies is None:
            if not chosen.all():
                raise gymnasium.error.ResetNeeded("reset all copies before any reset_mask")
            seeds = dict(enumerate(self._first_seeds())) | seeds
            self._copies = SplitCopies(self.task, self.num_envs, self._processes)
        with self._ending_on_error():
            seen = self._copies.restart(seeds)
        self.seeds = [seeds.get(copy, own) for copy, own in enumerate(self.seeds)]
        self._steps_left[chosen] = self._episode_slots
        return seen.observation, self._infos(seen, chosen)

    def step(self, actions: Any) -> tuple[Floats, Doubles, Mask, Mask, Infos]:
        if self._copies is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        actions, active = self._checked(actions), self._steps_left > 0
        if self._mode == AutoresetMode.DISABLED and not active.all():
            raise gymnasium.error.ResetNeeded(f"the episode of copy {active.argmin()} has ended")
        with self._ending_on_error():
            seen, paid = self._copies.step(actions, active)
        self._steps_left[:] = np.where(active, self._steps_left - 1, self._episode_slots)
        truncated, everyone = self._steps_left == 0, np.ones(self.num_envs, np.bool_)
        infos = self._infos(seen, everyone)
        if self._mode == AutoresetMode.SAME_STEP and truncated.any():
            # The mobile drives on, so an episode's last observation is the next one's first.
            last = np.full(self.num_envs, None)
            for copy in np.flatnonzero(truncated):
                last[copy] = seen.observation[copy].copy()
            final = self._infos(seen, truncated) | _paid_infos(paid, truncated)
            infos |= {"final_obs": last, "_final_obs": truncated.copy()}
            infos |= {"final_info": final, "_final_info": truncated.copy()}
            self._steps_left[truncated] = self._episode_slots
            infos |= _paid_infos(paid, ~truncated)
        else:
            infos |= _paid_infos(paid, active)
        return seen.observation, np.where(active, paid.reward, 0.0), ~everyone, truncated, infos

    def close_extras(self, **_: Any) -> None:
        copies, self._copies = self._copies, None
        if copies:
            copies.close()

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close_extras()  # some slots are half done, so `reset` starts afresh
            raise

    def _first_seeds(self) -> list[int]:
        """For copies that are given none: their last ones, else from `run.seed`, else at random."""
        config = self.task.config
        first = config.run.seed if is_given(config, "run.seed") else self.np_random.integers(2**31)
        return [int(first) + n if own is None else own for n, own in enumerate(self.seeds)]

    def _seeds_of(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not np.iterable(seed) or isinstance(seed, str):
            first = count("seed", seed, LARGEST_SEED - self.num_envs + 1, least=0)
            return [*range(first, first + self.num_envs)]
        seeds = [own if own is None else count("a seed", own, LARGEST_SEED, 0) for own in seed]
        if len(seeds) != self.num_envs:
            raise InputError(f"there are {len(seeds)} seeds for {self.num_envs} copies")
        return seeds

    def _mask_of(self, options: dict[str, Any]) -> Mask:
        mask = np.asarray(options.get("reset_mask", [True] * self.num_envs))
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must hold a bool for each of the {self.num_envs} copies")
        return mask

    def _checked(self, given: Any) -> NDArray[Any]:
        actions = np.asarray(given)
        if actions.dtype.kind not in "iu" or actions.shape != self._choices.shape:
            raise ValueError(
                f"the actions are {actions.dtype} of shape {actions.shape}; give integers of "
                f"shape {self._choices.shape}"
            )
        if (wrong := (actions < 0) | (actions >= self._choices)).any():
            copy = np.nonzero(wrong)[0][0]
            raise ValueError(
                f"the action {actions[copy]} of copy {copy} is not in {self.single_action_space}"
            )
        return actions

    def _infos(self, seen: Seen, chosen: Mask) -> Infos:
        answered = np.ones((self.num_envs, len(self.task.config.nodes)), np.bool_)
        return _masked({"slot": seen.slot, "new_pass": seen.new_pass, "answered": answered}, chosen)


def _paid_infos(paid: Paid, chosen: Mask) -> Infos:
    names = "served", "link_rates", "reward_slot"
    return _masked({name: getattr(paid, name) for name in names}, chosen)


def _masked(values: dict[str, NDArray[Any]], chosen: Mask) -> Infos:
    """As Gymnasium joins infos: zeros for a copy without the key, and a mask under `_key`."""
    infos: Infos = {}
    left_out = np.flatnonzero(~chosen)
    for key, array in values.items() if len(left_out) < len(chosen) else ():
        infos[key], infos[f"_{key}"] = array.copy(), chosen.copy()
        infos[key][left_out] = 0
    return infos


def for_sb3(envs: VectorEnv[Any, Any, Any]) -> Any:
    """`envs` as a `VecEnv` of Stable-Baselines3, which must be installed."""
    from .sb3 import Sb3Env

    return Sb3Env(envs)
