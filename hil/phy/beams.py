"""A set of beams as an agent knows it, and as a radio makes it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import NO_BEAM, Beams
from ...sim.antenna import Antenna
from ...sim.beam_matrix import BeamMatrix
from ...sim.exact import Doubles
from ...sim.patterns import GainTable

NEIGHBOUR_STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, -1), (-1, 1), (1, 1))


@dataclass(frozen=True, kw_only=True)
class BeamSet:
    """A node's beams: those to serve, then any wide ones, then any omni probe.

    The fields are those of `Setup`, for one node.
    """

    grid_shape: tuple[int, int]
    directions_deg: Doubles
    neighbours: Beams
    wide_levels: tuple[Beams, ...]
    parents: Beams
    has_omni: bool
    is_grid: bool = True

    def __len__(self) -> int:
        return len(self.directions_deg)

    @property
    def served_beams(self) -> int:
        return self.grid_shape[0] * self.grid_shape[1]

    @property
    def omni_beam(self) -> int | None:
        return len(self) - 1 if self.has_omni else None


@dataclass(frozen=True, kw_only=True)
class Codebook(BeamSet):
    """A beam set with what makes each of its beams."""

    rows: NDArray[np.int64]
    """[beams]: each one's number in the radio's own table, or in its file."""
    in_radio: bool = False
    """The radio makes the beams from its table. Any codes are then the simulator's stand-in."""
    phase_codes: NDArray[np.uint16]
    """[beams, elements]: the phase is 2 pi code / 2**phase_bits."""
    gain_codes: NDArray[np.uint8]
    """[beams, elements]: 127 for full gain, 0 for an element that is switched off."""
    phase_bits: int
    patterns: GainTable | None = None
    """Measured gains. Beams that are known by these have no codes: those are [beams, 0]."""
    per_node: tuple["Codebook", ...] = ()
    """Every node's beams, where they differ."""

    def __len__(self) -> int:
        return len(self.phase_codes)

    @property
    def has_patterns(self) -> bool:
        """Whether the beams' gains are known, and not only assumed for the simulator."""
        return self.patterns is not None or not self.in_radio

    def of_node(self, node: int) -> "Codebook":
        """The beams of `config.nodes[node]`."""
        return self.per_node[node] if self.per_node else self

    def weights_on(
        self, antenna: Antenna, beams: slice = slice(None)
    ) -> NDArray[np.int32] | GainTable:
        """`beams` as a simulated radio with that `antenna` takes them."""
        if self.patterns is not None:
            return self.patterns[beams]
        return antenna.weights(self.phase_codes[beams], self.gain_codes[beams])

    def served_matrix(self, antenna: Antenna, element_rows: int) -> BeamMatrix | GainTable:
        """The beams that can be served, as the simulator's truth takes them."""
        served = slice(self.served_beams)
        if self.patterns is not None:
            return self.patterns[served]
        codes = self.phase_codes[served], self.gain_codes[served]
        return BeamMatrix(antenna, *codes, element_rows, self.grid_shape[1])

    def digest(self) -> str:
        """Names the beams of all nodes by what they are, wherever they were read from."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(
            f"{self.phase_bits}/{self.grid_shape}/{self.phase_codes.shape}".encode()
        )
        parts: list[Any] = [self.phase_codes, self.gain_codes, self.rows if self.in_radio else b""]
        if not self.is_grid:
            parts.append(f"{[*map(len, self.wide_levels)]}/{self.has_omni}".encode())
        if self.patterns is not None:
            parts.append(self.patterns.digest)
        for part in (*parts, *(book.digest().encode() for book in self.per_node)):
            digest.update(part if isinstance(part, bytes) else part.ravel().data)
        return digest.hexdigest()[:16]


def element_grid(shape: tuple[int, int]) -> NDArray[np.int64]:
    """[2, columns * rows]: the column and row of each entry, columns fastest."""
    rows, columns = np.divmod(np.arange(shape[0] * shape[1]), shape[0])
    return np.array([columns, rows])


def grid_neighbours(shape: tuple[int, int], wrap: bool) -> Beams:
    """[beams, 8] in the order of NEIGHBOUR_STEPS. The two ends of a DFT axis are neighbours."""
    size = np.array(shape)[:, None, None]
    cells = element_grid(shape)[:, :, None] + np.array(NEIGHBOUR_STEPS).T[:, None, :]
    cells = np.where(wrap & (size > 2), cells % size, cells)
    inside = ((cells >= 0) & (cells < size)).all(axis=0)
    return np.where(inside, cells[0] + shape[0] * cells[1], NO_BEAM).astype(np.int16)


def angles_deg(sines: Doubles) -> Doubles:
    """[..., 2] azimuth and elevation, from the sines to the left and upwards of broadside."""
    left, up = np.moveaxis(sines, -1, 0)
    ahead = np.sqrt(np.maximum(1 - left**2 - up**2, 0))
    return np.degrees(
        np.stack([np.arctan2(left, ahead), np.arctan2(up, np.hypot(left, ahead))], -1)
    )


def unit_vectors(directions_deg: Doubles) -> Doubles:
    """[..., 3] ahead, to the left and upwards, from [..., 2] azimuth and elevation."""
    azimuth, elevation = np.moveaxis(np.radians(directions_deg), -1, 0)
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], -1)
