"""The interface between a scene and the sample kernel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Paths:
    """The rays from the mobile to one node, strongest first. Absent ones have no gain."""

    gain: NDArray[np.float64]
    """[slots, paths, 2]: re and im of the amplitude between isotropic antennas, at the carrier.

    A user's scene may also give complex [slots, paths], in any order.
    """
    delay_s: NDArray[np.float64]
    """[slots, paths]"""
    direction: NDArray[np.float64]
    """[slots, paths, 3]: the unit vector from the node along the ray, in the scene's axes."""
    line_of_sight: NDArray[np.bool_]
    """[slots]"""


class Scene(Protocol):
    """Gives rays by `sim.exact` maths only, since they feed the samples."""

    @property
    def sites_m(self) -> NDArray[np.float64]:
        """[nodes, 3]: where the nodes stand."""
        ...

    def paths(self, node: int, slots: NDArray[np.int64], positions_m: NDArray[np.float64]) -> Paths:
        """The rays to `node` in `slots`, with the mobile at `positions_m`.

        Those are [slots, 3], or [slots, 2] at the scene's own height.
        """
        ...


def with_height(positions_m: NDArray[np.float64], height_m: float) -> NDArray[np.float64]:
    """[slots, 3], a copy of `positions_m` with `height_m` where they have none."""
    places_m = np.full((len(positions_m), 3), height_m, np.float64)
    places_m[:, : positions_m.shape[1]] = positions_m
    return places_m


class RecentScene:
    """Keeps the last paths of a `Scene`: a node and the truth of its scores want the same ones."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self.sites_m = scene, scene.sites_m
        self._recent: dict[tuple[int, bytes, bytes], Paths] = {}

    def paths(self, node: int, slots: NDArray[np.int64], positions_m: NDArray[np.float64]) -> Paths:
        key = node, slots.tobytes(), positions_m.tobytes()
        if (paths := self._recent.pop(key, None)) is None:
            paths = self._scene.paths(node, slots, positions_m)
            self._recent = dict([*self._recent.items(), (key, paths)][-3 * len(self.sites_m) :])
        return paths
