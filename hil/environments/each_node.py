"""Each node of each copy as an environment of its own, for learners with one discrete action."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from ...sim.exact import Floats
from ..errors import InputError
from .vector import Infos


class EachNode(VectorWrapper[Any, Any, Any, Any, Any]):
    """Row `copy * nodes + node` chooses that node's beam, and is paid its own link's rate.

    It sees its copy's observation, and then which node it is, one-hot. Seeds are for the copies,
    and a row's `info` is its copy's. `envs` is from `make_vec`, in any of its modes.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise InputError("EachNode takes what make_vec gives; for one copy, pass num_envs=1")
        super().__init__(envs)
        inner: Any = envs.unwrapped
        task = inner.task if hasattr(inner, "task") else inner.get_attr("task")[0]
        self._nodes, seen = len(task.config.nodes), envs.single_observation_space
        if envs.single_action_space.shape != (self._nodes,) or not isinstance(seen, spaces.Box):
            raise InputError("EachNode needs a beam a node as the action: no node or chosen_probes")
        bounds = np.append(seen.low, [0] * self._nodes), np.append(seen.high, [1] * self._nodes)
        self.single_observation_space = spaces.Box(*np.array(bounds, np.float32))
        self.single_action_space = spaces.Discrete(task.codebook.served_beams)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def num_envs(self) -> int:  # type: ignore[override]
        return self.env.num_envs * self._nodes

    def observations(self, observations: Floats) -> Floats:
        """[copies * nodes, size + nodes], from [copies, size] or from one environment's [size]."""
        seen = np.atleast_2d(observations)
        names = np.tile(np.eye(self._nodes), (len(seen), 1))
        return np.hstack([self._rows(seen), names], dtype=np.float32)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, Infos]:
        if options and "reset_mask" in options:
            mask = np.reshape(options["reset_mask"], (-1, self._nodes)).any(axis=1)
            options = options | {"reset_mask": mask}
        observations, infos = self.env.reset(seed=seed, options=options)
        return self.observations(observations), self._infos(infos)

    def step(self, actions: Any) -> tuple[Floats, Any, Any, Any, Infos]:
        if np.shape(actions) != (self.num_envs,):
            raise ValueError(f"give {self.num_envs} actions, not the shape {np.shape(actions)}")
        seen, _, ended, truncated, infos = self.env.step(np.reshape(actions, (-1, self._nodes)))
        rates = np.zeros((self.env.num_envs, self._nodes))
        for own in (infos, infos.get("final_info", {})):  # a copy's rates are in one of the two
            rates += own.get("link_rates", 0)
        flags = self._rows(ended), self._rows(truncated)
        return self.observations(seen), rates.ravel(), *flags, self._infos(infos)

    def _rows(self, by_copy: NDArray[Any]) -> NDArray[Any]:
        return by_copy.repeat(self._nodes, axis=0)

    def _infos(self, infos: Infos) -> Infos:
        rows: Infos = {
            key: self._infos(value) if isinstance(value, dict) else self._rows(value)
            for key, value in infos.items()
        }
        for row in np.flatnonzero(rows.get("_final_obs", [])):
            rows["final_obs"][row] = self.observations(rows["final_obs"][row])[row % self._nodes]
        return rows
