"""A Gymnasium vector environment as Stable-Baselines3's own kind, which has another interface."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv


class Sb3Env(VecEnv):  # type: ignore[misc]
    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self._inner, self._envs, self._seed = envs, DictInfoToList(envs), None
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def seed(self, seed: Any = None) -> list[Any]:
        self._seed = seed
        return super().seed(seed)

    def reset(self) -> NDArray[Any]:
        seed, self._seed = self._seed, None
        observations, self.reset_infos = self._envs.reset(seed=seed)
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], list[Any]]:
        """An episode that ends is reset in the same step."""
        observations, rewards, terminated, truncated, infos = self._envs.step(self._actions)
        ended = terminated | truncated
        for row in np.flatnonzero(ended):
            info = infos[row] = infos[row].pop("final_info", {}) | infos[row]
            info["terminal_observation"] = info.pop("final_obs", observations[row].copy())
            info["TimeLimit.truncated"] = not terminated[row]
        if ended.any() and self._envs.metadata["autoreset_mode"] != AutoresetMode.SAME_STEP:
            observations, _ = self._envs.reset(options={"reset_mask": ended.copy()})
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._inner, attr_name)] * len(self._rows(indices))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(self._rows(indices))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("the copies are not objects of their own, with attributes")

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[Any]:
        raise NotImplementedError("the copies are not objects of their own, with methods")

    def _rows(self, indices: Any) -> NDArray[Any]:
        return np.atleast_1d(np.arange(self.num_envs) if indices is None else indices)
