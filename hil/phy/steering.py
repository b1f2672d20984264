"""Beams that are steered at directions, as codes that are the same on any CPU."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents import NO_BEAM
from ...sim.antenna import FULL_GAIN_CODE
from ...sim.exact import Doubles, phasor
from ..config import Config
from .array import element_positions_wavelengths
from .beams import Codebook, angles_deg, element_grid, grid_neighbours

WIDEST_COLUMNS = 4
ASSUMED_SPAN_DEG = (-45.0, 45.0)
OFF_GRID = 0.25
"""An array with an element this many pitches off its grid has no corner to make wide beams of."""


def grid_codebook(config: Config) -> Codebook:
    """Element (m, n) of a beam with steps (s, t) has the phase -2 pi (m s + n t).

    Along an axis with Q beams and a pitch of d wavelengths, beam q has the step
    `dft`: (q - Q // 2) / Q; `uniform-angle`: d cos(pi q / Q); `azimuth`: d ((2 q + 1) / Q - 1).
    A wide beam is a DFT beam of a corner of the array, and the omni probe is its first element.
    """
    steps, shapes = [_served_steps(config)], [config.array.shape]
    parents: list[NDArray[np.int64]] = []
    columns, rows = config.array.shape
    column, row = grid = element_grid(config.array.shape)
    on_grid = np.ptp(_places(config) - grid, axis=1).max() < 2 * OFF_GRID
    while on_grid and (columns := columns // 2) >= WIDEST_COLUMNS:
        rows = max(rows // 2, 1)
        cells = np.floor((steps[-1] + 0.5) % 1 * (columns, rows) + 1e-9) % (columns, rows)
        used, parent = np.unique(cells @ (1, columns), return_inverse=True)
        if len(used) < len(steps[-1]):
            # Pointing at the mean of its children centres a wide beam on what it stands for.
            wrapped = (steps[-1] + 0.5) % 1 - 0.5
            sums = [np.bincount(parent, axis) for axis in wrapped.T]
            parents.append(parent + sum(map(len, steps)))
            steps.append(np.column_stack(sums) / np.bincount(parent)[:, None])
            shapes.append((columns, rows))
    parents.append(np.full(len(steps[-1]) + 1, NO_BEAM))
    ends = np.cumsum([len(level) for level in steps])
    levels = [np.arange(start, end, dtype=np.int16) for start, end in pairwise(ends)]
    steps.append(np.zeros((1, 2)))
    shapes.append((1, 1))

    in_use = np.repeat([(column < c) & (row < r) for c, r in shapes], list(map(len, steps)), axis=0)
    all_steps = np.concatenate(steps)
    sines = all_steps * np.ptp(_places(config), axis=1).astype(bool) / config.spacing_wavelengths
    phase_codes = _phase_codes(config, all_steps)
    phase_codes *= in_use
    return Codebook(
        grid_shape=config.grid_shape,
        directions_deg=np.vstack([angles_deg(sines[:-1]), (np.nan, np.nan)]),
        neighbours=grid_neighbours(config.grid_shape, wrap=config.codebook.kind == "dft"),
        wide_levels=tuple(reversed(levels)),
        parents=np.concatenate(parents).astype(np.int16),
        has_omni=True,
        rows=np.arange(len(all_steps)),
        phase_codes=phase_codes,
        gain_codes=in_use * np.uint8(FULL_GAIN_CODE),
        phase_bits=config.array.phase_bits,
    )


def indexed_codebook(config: Config, order: NDArray[Any]) -> Codebook:
    """A radio's own table, whose served beams lie side by side as `order` lists them.

    Its codes are only the simulator's stand-in: even steps in azimuth, and one element as omni.
    """
    settings, count = config.codebook, len(order)
    has_omni = settings.omni_row is not None
    rows = [row for row in settings.first_row + np.arange(count + 1) if row != settings.omni_row]
    first_deg, last_deg = settings.span_deg or ASSUMED_SPAN_DEG
    places = np.argsort(order)
    azimuths_deg = first_deg + (last_deg - first_deg) * (places / (count - 1) if count > 1 else 0.5)
    sines = phasor(np.atleast_1d(azimuths_deg) / 360)[1].astype(np.float64)
    steps = np.vstack([_tilted_steps(config, sines), np.zeros((int(has_omni), 2))])
    gain_codes = np.full((len(steps), config.elements), FULL_GAIN_CODE, np.uint8)
    gain_codes[count:] *= np.arange(config.elements) == settings.omni_element
    directions_deg = np.full((len(steps), 2), np.nan)
    if settings.span_deg:
        directions_deg[:count, 0], directions_deg[:count, 1] = azimuths_deg, -settings.downtilt_deg
    along = grid_neighbours((count, 1), wrap=False)[places]
    return Codebook(
        grid_shape=(count, 1),
        directions_deg=directions_deg,
        neighbours=np.where(along == NO_BEAM, NO_BEAM, order[along]).astype(np.int16),
        wide_levels=(),
        parents=np.full(len(steps), NO_BEAM, np.int16),
        has_omni=has_omni,
        is_grid=bool((np.diff(order) == 1).all()),
        rows=np.array(rows[:count] + [settings.omni_row] * has_omni),
        in_radio=True,
        phase_codes=_phase_codes(config, steps),
        gain_codes=gain_codes,
        phase_bits=config.array.phase_bits,
    )


def _places(config: Config) -> NDArray[Any]:
    """[2, elements] in pitches."""
    if config.array.positions is None:
        return element_grid(config.array.shape)
    return element_positions_wavelengths(config) / config.spacing_wavelengths


def _phase_codes(config: Config, steps: Doubles) -> NDArray[np.uint16]:
    """[beams, elements], from each beam's phase steps in turns per pitch, across and up."""
    (column, row), states = _places(config), 1 << config.array.phase_bits
    phase_codes = np.empty((len(steps), config.elements), np.uint16)
    for codes, (across, up) in zip(phase_codes, steps, strict=True):
        codes[:] = np.rint(-(across * column + up * row) * states).astype(np.int64) & (states - 1)
    return phase_codes


def _served_steps(config: Config) -> Doubles:
    shape = np.array(config.grid_shape)
    cells = element_grid(config.grid_shape).T
    if config.codebook.kind == "dft":
        return (cells - shape // 2) / shape
    if config.codebook.kind == "uniform-angle":
        return config.spacing_wavelengths * phasor(cells / (2 * shape))[0].astype(np.float64)
    return _tilted_steps(config, (2 * cells[:, 0] + 1) / shape[0] - 1)


def _tilted_steps(config: Config, azimuth_sines: Doubles) -> Doubles:
    cos_tilt, sin_tilt = map(float, phasor(config.codebook.downtilt_deg / 360))
    sines = np.column_stack([azimuth_sines * cos_tilt, np.full(len(azimuth_sines), -sin_tilt)])
    return config.spacing_wavelengths * sines
