"""`Decision.ranking`, in one compiled call, since it is made on the control path."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling import helper, kernel
from .protocol import NO_BEAM, RANKS, Beams


@helper
def best_places(values: NDArray[Any], places: NDArray[Any], least: float) -> None:
    """Fill `places` with those of the largest `values`: largest first, and of equals the first.

    What is left over, and a value that is not above `least`, gives `NO_BEAM`.
    """
    places[:], last = NO_BEAM, len(places) - 1
    for place in range(len(values)):
        if values[place] > least:
            rank = last
            while rank and (places[rank - 1] < 0 or values[places[rank - 1]] < values[place]):
                places[rank] = places[rank - 1]
                rank -= 1
            places[rank] = place
            if places[last] >= 0:
                least = values[places[last]]


@helper
def _ranking(values: NDArray[np.float32], least: float) -> Beams:
    ranking = np.empty((len(values), RANKS), np.int16)
    for node in range(len(values)):
        best_places(values[node], ranking[node], least)
    return ranking


@kernel
def ranked(values: NDArray[np.float32]) -> tuple[Beams, Beams]:
    """Each node's best beam and its ranking, by `values` [nodes, beams]."""
    ranking = _ranking(values, -np.inf)
    return np.maximum(ranking[:, 0], np.int16(0)), ranking


@kernel
def ranked_measured(snr: NDArray[np.float32]) -> Beams:
    """The ranking by `snr` [nodes, beams], which is negative for a beam that was not measured."""
    return _ranking(snr, -1e-30)


@kernel
def ranked_probes(beams: Beams, snr: NDArray[np.float32]) -> Beams:
    """The ranking of a round's `beams` by their `snr`, both [nodes, width]."""
    ranking = np.empty((len(beams), RANKS), np.int16)
    for node in range(len(beams)):
        best_places(snr[node], ranking[node], -np.inf)
        for rank, place in enumerate(ranking[node]):
            ranking[node, rank] = NO_BEAM if place < 0 else beams[node, place]
    return ranking
