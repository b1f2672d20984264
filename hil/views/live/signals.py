"""The lines of the live page's plots of beams and signals, for one slot."""

import colorsys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ....sim.exact import Doubles
from ...config import Config
from ...phy.beams import BeamSet
from ...traces.reader import Trace
from ..looks import PALETTE, cells, decibels
from ..stage import AZIMUTHS_DEG, Patterns, measured_snr, stage_of

Columns = dict[str, list[Any]]
Line = tuple[str, str, NDArray[Any], NDArray[Any]]
"""A name, a colour, x and y."""

MOST_BINS = 256
GOLDEN_TURN = (3 - 5**0.5) / 2


class Signals:
    def __init__(self, trace: Trace, config: Config) -> None:
        self._trace, self._config, self.stage = trace, config, stage_of(trace)
        self._patterns = self.stage.patterns if self.stage else Patterns(config)
        books = [self._patterns.codebook.of_node(node) for node in range(len(config.nodes))]
        self.has_patterns = all(book.has_patterns for book in books)
        places = np.array([_azimuths_deg(book) for book in books])
        self.has_azimuths = bool(np.isfinite(places).any(axis=1).all())
        self._places = places if self.has_azimuths else np.indices(places.shape)[1]
        """[nodes, beams]: where each beam stands in the plot of gains."""

    def of_slot(self, now: Any, served: NDArray[Any], nodes: list[int]) -> dict[str, Columns]:
        """By the name of their source. `served` are the captures through the served beams."""
        beams = [(n, int(now["served"][n])) for n in nodes if now["served"][n] >= 0]
        patterns = (
            self._line(node, AZIMUTHS_DEG, self._patterns.gain_db(node, beam))
            for node, beam in beams
            if self.has_patterns
        )
        return {
            **self._street(now),
            **self._gains(now, nodes),
            "patterns": lines(patterns),
            "spectra": lines(self._spectra(served[np.isin(served["node"], nodes)])),
        }

    def _line(self, node: int, x: NDArray[Any], y: NDArray[Any]) -> Line:
        return self._trace.layout.nodes[node], node_colour(node), x, y

    def _street(self, now: Any) -> dict[str, Columns]:
        if not self.stage:
            return {}
        nodes = np.flatnonzero(now["served"] >= 0).tolist()
        lobes = (self._line(n, *self.stage.lobe_m(n, int(now["served"][n])).T) for n in nodes)
        vehicles = self.stage.vehicles_m(int(now["slot"]))
        x_m, y_m = cells(self.stage.mobile_m(np.array([now["slot"]])).T, 2)
        return {
            "lobes": lines(lobes),
            "vehicles": {"x": cells(vehicles[..., 0], 2), "y": cells(vehicles[..., 1], 2)},
            "mobile": {"x": x_m, "y": y_m, "name": ["the mobile"]},
        }

    def _gains(self, now: Any, nodes: list[int]) -> dict[str, Columns]:
        slots, truth = np.array([now["slot"]]), self.stage.truth if self.stage else None
        measured = measured_snr(self._trace, slots)[0]
        snr = truth.snr(slots)[0] if truth else measured
        dots = [
            (name, colour, place, snr_db)
            for name, colour, x, y in (self._by_place(node, measured[node]) for node in nodes)
            for place, snr_db in zip(cells(x, 2), cells(y, 2), strict=True)
            if snr_db is not None
        ]
        return {
            "probes": _columns(dots),
            "gains": lines(self._by_place(node, snr[node]) for node in nodes),
        }

    def _by_place(self, node: int, snr: NDArray[Any]) -> Line:
        """The strongest of the beams in each place."""
        known = np.isfinite(self._places[node])
        places, groups = np.unique(self._places[node, known], return_inverse=True)
        strongest = np.full(len(places), np.nan)
        np.fmax.at(strongest, groups, snr[known].astype(float))
        return self._line(node, places, decibels(strongest))

    def _spectra(self, captures: NDArray[Any]) -> list[Line]:
        if not (self._trace.layout.capture_samples and len(captures)):
            return []
        config, captures = self._config, captures[np.unique(captures["node"], return_index=True)[1]]
        bins = min(config.pilot.fft_size, MOST_BINS)
        summed_full_scale = config.full_scale * config.receiver.chains
        power_db = spectrum_db(self._trace.samples(captures) / summed_full_scale, bins)
        mhz = (np.arange(bins) - bins // 2) * config.sample_rate_hz / bins / 1e6
        spectra = zip(captures["node"].tolist(), power_db, strict=True)
        return [self._line(node, mhz, own) for node, own in spectra]


def spectrum_db(samples: NDArray[Any], bins: int) -> NDArray[Any]:
    """Welch's estimate [captures, bins] of `samples` [captures, length, 2]; a unit tone is 0 dB."""
    window = np.hanning(bins + 1)[:-1]
    segments = sliding_window_view(samples @ (1, 1j), bins, axis=1)[:, :: bins // 2]
    power = np.abs(np.fft.fft(segments * window / window.sum())) ** 2
    return decibels(np.fft.fftshift(power.mean(axis=1), axes=1))


def lines(drawn: Iterable[Line], decimals: int = 2) -> Columns:
    return _columns([(name, own, cells(x, 4), cells(y, decimals)) for name, own, x, y in drawn])


def node_colour(node: int) -> str:
    """Past the palette, hues that lie as far as they can from the earlier ones."""
    if node < len(PALETTE):
        return PALETTE[node]
    shades = colorsys.hls_to_rgb(node * GOLDEN_TURN % 1, (0.25, 0.42, 0.62)[node % 3], 0.85)
    return "#" + bytes(round(255 * shade) for shade in shades).hex()


def _columns(rows: list[tuple[str, str, Any, Any]]) -> Columns:
    return {key: [row[n] for row in rows] for n, key in enumerate(("name", "colour", "x", "y"))}


def _azimuths_deg(book: BeamSet) -> Doubles:
    """[served beams]. A column of a grid has that of its most level beam; other beams are rounded
    to a degree, so that those above one another fall together."""
    azimuths_deg, elevations_deg = book.directions_deg[: book.served_beams].T
    columns, rows = book.grid_shape
    if rows == 1:
        return azimuths_deg if book.is_grid else azimuths_deg.round()
    level = np.nan_to_num(np.abs(elevations_deg), nan=np.inf).reshape(rows, columns).argmin(axis=0)
    return np.tile(azimuths_deg[level * columns + np.arange(columns)], rows)
