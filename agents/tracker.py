"""The classical beam tracker: follow the best neighbour, and sweep when that may have failed."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..compiling import helper, kernel
from .protocol import NO_BEAM, RANKS, Agent, Arrays, Beams, Decision, Measurement, Settings, Setup
from .ranking import best_places

# Of a budget, the probes left for a rival, a scan and sweeps.
_SPARE_PROBES = 3


class SweepingSettings(Settings):
    drop_db: float = Field(default=6.5, gt=0)
    """Sweep when the nodes' summed SNR falls this far below its recent peak."""
    peak_decay_db: float = Field(default=0.2, ge=0)
    """How much of that peak is forgotten each slot, so that driving away is not a drop."""
    sweep_period: int = Field(default=400, ge=1)
    """Slots without a sweep after which one is taken anyway."""
    low_snr_db: float = Field(default=15.0, ge=-100, le=100)
    """Under this summed SNR a wrong beam costs more of the rate, so sweeps come sooner."""
    low_snr_share: float = Field(default=0.045, gt=0, le=1)
    """The share of the time that periodic sweeps take at 0 dB and under."""


class SweepingTracker(Agent):
    """Serves the strongest of a slot's probes, which a subclass chooses.

    It sweeps on a new pass, on a drop, when a silent node returns, and periodically. All nodes
    sweep together, since only the busiest node's probes are charged.
    """

    probes_any_beam = True
    most_beams: ClassVar[float] = math.inf

    def __init__(self, setup: Setup, settings: SweepingSettings) -> None:
        super().__init__(setup, settings)
        if setup.beams > self.most_beams:
            raise ValueError(f"it takes at most {self.most_beams} beams, not {setup.beams}")
        self.last_snr = np.zeros((setup.nodes, setup.beams), np.float32)
        self.probed = np.zeros((setup.nodes, setup.beams), np.bool_)
        """In this slot."""
        self.best: Beams = np.zeros(setup.nodes, np.int16)
        self.spare_probes = 0.0
        """Of a budget."""
        self._drop = 10 ** (-settings.drop_db / 10)
        self._decay = 10 ** (-settings.peak_decay_db / 10)
        self._low_snr = 10 ** (settings.low_snr_db / 10) if setup.probe_cost else 0.0
        self._low_snr_period = setup.beams * setup.probe_cost / settings.low_snr_share
        self._heard: NDArray[np.bool_] = np.zeros(setup.nodes, np.bool_)
        self._peak = 0.0
        self._slots_since_sweep = 0

    @abstractmethod
    def next_probes(self, measurement: Measurement, total: float) -> Beams:
        """The next slot's, after this one has ended on `best` with the summed SNR `total`."""

    @abstractmethod
    def carried(self) -> Arrays:
        """The arrays that a subclass changes in place from slot to slot."""

    def affordable(self, probes: int) -> int:
        """As many of `probes` as a budget allows in a slot, with some left for sweeps."""
        if (budget := self.setup.probe_budget) is None:
            return probes
        return max(min(probes, int(budget) - _SPARE_PROBES * (self.spare_probes < 0)), 1)

    def start(self) -> Beams:
        return self.setup.on_every_node([0])

    def decide(self, measurement: Measurement) -> Decision:
        first, best = measurement.round == 0, self.best.copy()
        self._slots_since_sweep += first
        total, ranking = _take(
            measurement.beams, measurement.snr, first, self.last_snr, self.probed, best
        )
        if (budget := self.setup.probe_budget) is not None:
            self.spare_probes += budget * first - measurement.beams.shape[1]
        if first and self._wants_sweep(measurement, total):
            self._slots_since_sweep, self._peak = 0, 0.0
            rest = rest_of_sweep(self.probed)
            if rest.size:
                return Decision(rest)
        self.best, self._heard = best, measurement.answered
        self._peak = max(self._peak * self._decay, total)
        return Decision(self.next_probes(measurement, total), best, ranking=ranking)

    def _wants_sweep(self, measurement: Measurement, total: float) -> bool:
        # A budget may be overdrawn by one sweep, which later slots pay back.
        if self.spare_probes < -self.setup.beams / 2 and self._heard.any():
            return False
        period, answered = self.settings.sweep_period, measurement.answered
        if total < self._low_snr:
            lowness = 1 - math.log(max(total, 1)) / math.log(max(self._low_snr, 2))
            period = min(period, period * (self._low_snr_period / period) ** lowness)
        return bool(
            measurement.new_pass
            or total < self._peak * self._drop
            or self._slots_since_sweep >= period
            or (answered is not self._heard and (answered > self._heard).any())
        )

    def state(self) -> Arrays:
        return {
            "last_snr": self.last_snr.copy(),
            "best": self.best,
            "heard": self._heard,
            "counters": np.array([self._peak, self.spare_probes, self._slots_since_sweep]),
            **{name: array.copy() for name, array in self.carried().items()},
        }

    def restore(self, state: Arrays) -> None:
        self.last_snr[:], self.best, self._heard = (
            state[name].copy() for name in ("last_snr", "best", "heard")
        )
        self._peak, self.spare_probes, slots = state["counters"][:3].tolist()
        self._slots_since_sweep = int(slots)
        for name, array in self.carried().items():
            array[...] = state[name]


class TrackerSettings(SweepingSettings):
    neighbours: Literal[2, 4, 8] = 4
    """Probed beside the last beam: left and right; also below and above; also the diagonals."""
    rivals: int = Field(default=4, ge=0, le=64)
    """At most this many other paths' beams are watched, and as many beams scanned in turn."""
    rival_db: float = Field(default=12.0, ge=0)
    """A beam is watched while it last read within this of the summed SNR."""
    rival_share: float = Field(default=0.006, ge=0, le=1)
    """The share of a slot that watching and scanning may take, where probes take time."""


class Tracker(SweepingTracker):
    """Probes each node's last beam, its neighbours and its rivals on other paths."""

    settings_type = TrackerSettings

    def __init__(self, setup: Setup, settings: TrackerSettings) -> None:
        super().__init__(setup, settings)
        self._around = setup.for_each_node(lambda own: around(own, settings.neighbours))
        self._neighbours = setup.for_each_node(lambda own: own.neighbours[: setup.beams])
        self._scan_order = scan_order(setup.beams)
        self._rivals = settings.rivals
        if setup.probe_cost:
            self._rivals = min(self._rivals, int(settings.rival_share / setup.probe_cost / 2))
        if setup.probe_budget is not None:
            self._rivals = min(
                self._rivals, max(0, int(setup.probe_budget - self._around.shape[2]) // 2)
            )
        self._rival_ratio = 10 ** (-settings.rival_db / 10)
        self._scanned = np.zeros(1, np.int64)

    def start(self) -> Beams:
        return self._around[np.arange(self.setup.nodes), self.best]

    def next_probes(self, measurement: Measurement, total: float) -> Beams:
        return _next_probes(
            self.best, self.last_snr, self._around, self._neighbours, total * self._rival_ratio,
            self._rivals if self.spare_probes >= 0 else 0, self._scan_order, self._scanned,
        )  # fmt: skip

    def carried(self) -> Arrays:
        return {"scanned": self._scanned}

    def restore(self, state: Arrays) -> None:
        # Version 0.1 kept the scan's place as the last of the counters.
        super().restore({"scanned": state["counters"][-1:], **state})


@kernel
def _take(
    beams: Beams,
    snr: NDArray[np.float32],
    begins_slot: bool,
    last_snr: NDArray[np.float32],
    probed: NDArray[np.bool_],
    best: Beams,
) -> tuple[float, Beams]:
    """Note a round and move `best` to this slot's strongest probes: their summed SNR, and ranks."""
    total, ranking = 0.0, np.empty((len(beams), RANKS), np.int16)
    in_slot = np.empty(last_snr.shape[1], np.float32)
    for node in range(len(beams)):
        for beam in range(len(in_slot) if begins_slot else 0):
            probed[node, beam] = False
        for column, probe in enumerate(beams[node]):
            if probe != NO_BEAM:
                last_snr[node, probe], probed[node, probe] = snr[node, column], True
        for beam in range(len(in_slot)):
            snr_now = last_snr[node, beam]
            in_slot[beam] = snr_now if probed[node, beam] else np.float32(-np.inf)
        best_places(in_slot, ranking[node], -np.inf)
        if ranking[node, 0] != NO_BEAM:
            best[node] = ranking[node, 0]
            total += last_snr[node, best[node]]
    return total, ranking


@kernel
def _next_probes(
    best: Beams,
    last_snr: NDArray[np.float32],
    around: Beams,
    neighbours: Beams,
    rival_snr: float,
    most_rivals: int,
    order: Beams,
    scanned: NDArray[Any],
) -> Beams:
    """Each best beam and its neighbours and, where paths compete, rivals and a stretch of scan."""
    others, rivals, near = np.empty(last_snr.shape[1], np.float32), 0, around.shape[2]
    for node in range(len(best) if most_rivals else 0):
        _without(last_snr[node], neighbours[node, best[node]], others)
        others[best[node]], count = -1, 0
        for beam in range(len(others)):
            count += others[beam] > rival_snr
        rivals = max(rivals, min(most_rivals, count))
    scan = most_rivals if rivals else 0
    wanted = np.empty(near + rivals + scan, np.int16)
    probes = np.empty((len(best), min(len(wanted), len(order))), np.int16)
    for node in range(len(best)):
        for place in range(near):
            wanted[place] = around[node, best[node], place]
        if rivals:
            _without(last_snr[node], wanted[:near], others)
            best_places(others, wanted[near : near + rivals], -1.0)
        for step in range(scan):
            wanted[near + rivals + step] = order[(scanned[0] + step) % len(order)]
        _each_once(wanted, probes[node])
    scanned[0] = (scanned[0] + scan) % len(order)
    return probes


@helper
def _without(snr: NDArray[np.float32], beams: Beams, others: NDArray[np.float32]) -> None:
    """Copy `snr` to `others`, with -1 for `beams`."""
    for beam in range(len(snr)):
        others[beam] = snr[beam]
    for beam in beams:
        if beam != NO_BEAM:
            others[beam] = -1


@helper
def _each_once(wanted: Beams, row: Beams) -> None:
    width = 0
    for beam in wanted:
        new = beam != NO_BEAM
        for place in range(width):
            new &= row[place] != beam
        if new:
            row[width] = beam
            width += 1
    for place in range(width, len(row)):
        row[place] = NO_BEAM


def rest_of_sweep(probed: NDArray[np.bool_]) -> Beams:
    """The beams not set in `probed` [nodes, beams], at the nodes that have probed any."""
    return beam_lists(~probed & probed.any(axis=1, keepdims=True))


def beam_lists(chosen: NDArray[np.bool_]) -> Beams:
    """The beams set in `chosen` [nodes, beams], as padded rows."""
    counts = chosen.sum(axis=1, keepdims=True)
    order = np.argsort(~chosen, axis=1, kind="stable")[:, : counts.max()]
    return np.where(np.arange(order.shape[1]) < counts, order, NO_BEAM).astype(np.int16)


def around(setup: Setup, neighbours: int) -> Beams:
    """[beams, width]: each beam and its neighbours, and theirs while a budget has room."""
    own = np.arange(setup.beams, dtype=np.int16)[:, None]
    step = np.hstack([own, setup.neighbours[: setup.beams, :neighbours]])
    chosen = _distinct(step)
    while setup.probe_budget is not None:
        wider = _distinct(step[np.where(chosen == NO_BEAM, own, chosen)].reshape(len(own), -1))
        if wider.shape[1] > setup.probe_budget - _SPARE_PROBES or np.array_equal(wider, chosen):
            break
        chosen = wider
    return chosen


def _distinct(beams: Beams) -> Beams:
    """Each row's beams once, in rising order, padded with `NO_BEAM`."""
    beams = np.sort(beams, axis=1)
    beams[:, 1:][beams[:, 1:] == beams[:, :-1]] = NO_BEAM
    # Unsigned, `NO_BEAM` sorts last.
    beams = np.sort(beams.astype(np.uint16), axis=1).astype(np.int16)
    return np.ascontiguousarray(beams[:, : (beams != NO_BEAM).sum(axis=1).max()])


def scan_order(beams: int) -> Beams:
    """Every beam once, by a golden-ratio stride, so that any stretch is spread over the grid."""
    stride = round(beams * 0.382)
    while math.gcd(stride, beams) != 1:
        stride += 1
    return (np.arange(beams) * stride % beams).astype(np.int16)
