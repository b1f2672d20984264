"""`hierarchical`: a coarse-to-fine search of the codebook in every slot."""

import math
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from .protocol import NO_BEAM, Agent, Arrays, Beams, Decision, Measurement, Settings, Setup, stacked
from .ranking import ranked_probes


class Hierarchical(Agent):
    """Probes the widest beams, then those within the strongest, and so on down to a narrow one.

    Where there are no wide beams, it probes a sparse grid of narrow ones, and then ever closer
    around the strongest so far, for as many rounds as a probe budget allows.
    """

    probes_any_beam = True

    def __init__(self, setup: Setup, settings: Settings) -> None:
        super().__init__(setup, settings)
        search = _tree if setup.wide_levels else _grids if setup.is_grid else _walks
        self._first_probes = setup.for_each_node(lambda own: search(own)[0])
        # [nodes, rounds, best beam so far, probes]
        self._next_probes = setup.for_each_node(lambda own: _by_round(search(own)[1]))
        self._widths = (self._next_probes != NO_BEAM).sum(axis=-1).max(axis=(0, 2), initial=1)
        self._nodes = np.arange(setup.nodes)
        self._served: Beams = np.zeros(setup.nodes, np.int16)
        self._best, self._best_snr = self._served, np.zeros(setup.nodes, np.float32)
        self._rounds: list[Measurement] = []

    def start(self) -> Beams:
        return self._first_probes

    def decide(self, measurement: Measurement) -> Decision:
        place = self._nodes, measurement.snr.argmax(axis=1)
        best, snr = measurement.beams[place], measurement.snr[place]
        # Beams of different widths cannot be compared.
        if measurement.round and not self.setup.wide_levels:
            self._rounds.append(measurement)
            best = np.where(snr > self._best_snr, best, self._best)
            snr = np.maximum(snr, self._best_snr)
        else:
            self._rounds = [measurement]
        self._best, self._best_snr = best, snr
        if measurement.round < len(self._widths):
            width = self._widths[measurement.round]
            return Decision(self._next_probes[self._nodes, measurement.round, best, :width])
        self._served = np.where(best == NO_BEAM, self._served, best)
        beams = np.concatenate([own.beams for own in self._rounds], axis=1)
        ranking = ranked_probes(beams, np.concatenate([own.snr for own in self._rounds], axis=1))
        return Decision(self._first_probes, self._served, ranking=ranking)

    def state(self) -> Arrays:
        return {"served": self._served}

    def restore(self, state: Arrays) -> None:
        self._served = state["served"]


def _tree(setup: Setup) -> tuple[Beams, list[Beams]]:
    """The first round's probes and, for each later round, its probes by the best beam so far."""
    tables: list[Beams] = []
    useful = np.arange(len(setup.parents)) < setup.beams
    for level in setup.wide_levels[::-1]:
        rows: list[list[int]] = [[] for _ in setup.parents]
        for beam in level.tolist():
            rows[beam] = np.flatnonzero(useful & (setup.parents == beam)).tolist()
            useful[beam] = bool(rows[beam])  # a wide beam from a file may cover no other
        tables.insert(0, _padded(rows))
    return setup.wide_levels[0][useful[setup.wide_levels[0]]], tables


def _grids(setup: Setup) -> tuple[Beams, list[Beams]]:
    """As `_tree`, from narrow beams alone."""
    columns, rows = setup.grid_shape
    budget = setup.probe_budget or math.inf
    counts = np.ceil(np.sqrt(setup.grid_shape)).astype(int)
    while counts.prod() > max(budget / 2, 1):
        counts[counts.argmax()] -= 1
    strides = np.divide(setup.grid_shape, counts)
    across, up = (
        ((np.arange(n) + 0.5) * s).astype(int) for n, s in zip(counts, strides, strict=True)
    )
    first = (across + columns * up[:, None]).ravel()

    tables: list[Beams] = []
    spent = len(first)
    # The peak is within `reaches` of the best beam so far. A round splits that span in three.
    reaches = np.ceil(strides).astype(int) // 2
    while reaches.any():
        steps = (2 * reaches + 2) // 3
        moves = sorted(set(product(*((-step, 0, step) for step in steps.tolist()))) - {(0, 0)})
        reaches, spent = steps // 2, spent + len(moves)
        if spent > budget:
            break
        around = (
            [(column + dx, row + dy) for dx, dy in moves]
            for row, column in np.ndindex(rows, columns)
        )
        inside = [
            [x + columns * y for x, y in cells if 0 <= x < columns and 0 <= y < rows]
            for cells in around
        ]
        tables.append(_padded(inside))
    return first, tables


def _walks(setup: Setup) -> tuple[Beams, list[Beams]]:
    """As `_grids`, for beams that are no grid: distances are steps from neighbour to neighbour."""
    neighbours, budget = setup.neighbours[: setup.beams], setup.probe_budget or math.inf
    beams, sides = np.nonzero(neighbours != NO_BEAM)
    links = csr_array((np.ones(len(beams)), (beams, neighbours[beams, sides])), (setup.beams,) * 2)
    first, apart = [], np.full(setup.beams, np.inf)
    count = min(math.ceil(2 * math.sqrt(setup.beams)), budget / 2, setup.beams)
    for _ in range(max(int(count), 1)):  # each as far as can be from those before it
        first.append(int(apart.argmax()))
        apart = np.minimum(apart, dijkstra(links, directed=False, indices=first[-1]))
    tables: list[Beams] = []
    spent, reach = len(first), int(apart[np.isfinite(apart)].max())
    while reach:
        step = (2 * reach + 2) // 3
        ends = neighbours
        for _ in range(step - 1):
            further = neighbours[ends, np.arange(neighbours.shape[1])]
            ends = np.where((ends == NO_BEAM) | (further == NO_BEAM), ends, further)
        table = _padded([sorted(set(row) - {NO_BEAM}) for row in ends.tolist()])
        reach, spent = step // 2, spent + table.shape[1]
        if spent > budget:
            break
        tables.append(table)
    return np.array(first, np.int16), tables


def _by_round(tables: list[Beams]) -> Beams:
    return stacked(tables) if tables else np.empty((0, 0, 0), np.int16)


def _padded(rows: list[list[int]]) -> Beams:
    """With an empty last row, which is the one that NO_BEAM indexes."""
    table = np.full((len(rows) + 1, max(1, *map(len, rows))), NO_BEAM, np.int16)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table
