"""The interface between a scene and the sample kernel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Paths:
    """The rays from the mobile to one node, strongest first. Absent ones have no gain."""

    gain: NDArray[np.float64]
    """[slots, paths, 2]: re and im of the amplitude between isotropic antennas, at the carrier."""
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
        """The rays to `node` in `slots`, with the mobile at `positions_m` [slots, 2]."""
        ...
