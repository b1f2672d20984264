"""The one check of an agent's decisions. It coerces nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...agents.protocol import NO_BEAM, RANKS, Beams, Decision
from ..errors import RunError
from ..traces.layout import MAX_ROUNDS
from .rules import Rules

AGENT_ROUNDS = MAX_ROUNDS - 2
"""A slot's last two rounds are kept for a sweep and the reward capture."""


@dataclass(slots=True)
class Probes:
    beams: Beams
    """[nodes, width]"""
    lists: list[list[int]]
    """Each node's, without the padding."""


def probes_of(lists: list[list[int]]) -> Probes:
    width = max(map(len, lists))
    return Probes(np.array([[*o, *[NO_BEAM] * (width - len(o))] for o in lists], np.int16), lists)


def one_each(beams: list[int]) -> Probes:
    """A probe through each node's beam, unless that is `NO_BEAM`."""
    lists = [[] if beam == NO_BEAM else [beam] for beam in beams]
    return Probes(np.array(beams, np.int16)[:, None], lists)


class Mistake(Exception):
    """What is wrong with a decision, before it is known whose it is."""

    def of(self, agent: str, slot: int) -> RunError:
        return RunError(f"{agent} made a mistake in slot {slot}: {self}")


class Checker:
    """Each method returns what the decision asks for, or raises Mistake."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._nodes = rules, len(rules.nodes)
        self._last: tuple[Any, Probes] | None = None
        self._probe_set = frozenset(rules.probe_set)
        self._can_probe = frozenset(range(rules.all_beams)).issuperset
        self._can_serve = frozenset(range(NO_BEAM, rules.served_beams)).issuperset
        self.free_steps = 0
        """The unscored opening steps, in which the probe set does not hold."""

    def within_set(self, probes: Probes, step: int) -> Probes:
        """`probes`, which are to be taken in that step."""
        if self._probe_set and step >= self.free_steps:
            for node, own in zip(self._rules.nodes, probes.lists, strict=True):
                if outside := set(own) - self._probe_set:
                    raise Mistake(
                        f"it chose to probe beam {min(outside)} at {node}, which is not in "
                        "run.probe_set"
                    )
        return probes

    def decision(self, decision: Any, rounds: int, step: int) -> Probes:
        """Its probes, after `rounds` rounds of the slot `step`."""
        if not isinstance(decision, Decision):
            raise Mistake(f"it returned {decision!r:.60} in place of a Decision")
        if decision.serve is None and rounds >= AGENT_ROUNDS:
            raise Mistake(f"it did not serve within {AGENT_ROUNDS} rounds")
        probes = self.probes(decision.probes)
        if self._probe_set:
            self.within_set(probes, step + (decision.serve is not None))
        return probes

    def probes(self, given: Any) -> Probes:
        array, beams = _whole_numbers(given, "probe"), self._rules.all_beams
        # Most agents ask for the same probes again and again, and a sweep is slow to check.
        key = array.tobytes(), array.shape, array.dtype
        if self._last and self._last[0] == key:
            return self._last[1]
        if array.ndim != 2 or len(array) != self._nodes or array.shape[1] > beams:
            raise Mistake(
                f"its probes have the shape {array.shape}; give {self._nodes} rows of at most "
                f"{beams} beams"
            )
        lists = array.tolist()
        for own in lists:
            while own and own[-1] == NO_BEAM:
                own.pop()
            if not self._can_probe(own):
                node = lists.index(own)
                raise self._no_such(node, "probe", own, beams, "; NO_BEAM only pads a row's end")
        self._last = key, Probes(array.astype(np.int16, "C"), lists)
        return self._last[1]

    def serve(self, given: Any) -> list[int]:
        array, beams = _whole_numbers(given, "serve"), self._rules.served_beams
        own = array.tolist()
        if array.shape != (self._nodes,) or own.count(NO_BEAM) == self._nodes:
            raise Mistake(
                f"it chose to serve {own!r:.80}; give each of {self._nodes} nodes a beam, or "
                "NO_BEAM to some"
            )
        if not self._can_serve(own):
            node = next(n for n, beam in enumerate(own) if not NO_BEAM <= beam < beams)
            raise self._no_such(node, "serve", [own[node]], beams)
        return own

    def ranking(self, given: Any) -> NDArray[Any] | None:
        if given is None:
            return None
        array, beams = _whole_numbers(given, "rank"), self._rules.served_beams
        if array.ndim != 2 or len(array) != self._nodes or not array.size:
            raise Mistake(f"its ranking has the shape {array.shape}; give {self._nodes} rows")
        if array.shape[1] > RANKS:
            array = array[:, :RANKS]
        if not self._can_serve(array.ravel().tolist()):
            node, own = next(
                row for row in enumerate(array.tolist()) if not self._can_serve(row[1])
            )
            raise self._no_such(node, "rank", [b for b in own if b != NO_BEAM], beams)
        if missing := RANKS - array.shape[1]:
            return np.hstack([array.astype(np.int16), np.full((self._nodes, missing), NO_BEAM)])
        return array

    def _no_such(self, node: int, verb: str, own: list[int], beams: int, note: str = "") -> Mistake:
        beam = next(beam for beam in own if not 0 <= beam < beams)
        return Mistake(
            f"it chose to {verb} beam {beam} at {self._rules.nodes[node]}; use a beam from 0 to "
            f"{beams - 1}{note if beam == NO_BEAM else ''}"
        )


def _whole_numbers(given: Any, verb: str) -> NDArray[Any]:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError):
        raise Mistake(f"it chose to {verb} {given!r:.80}; give rows of equal length") from None
    if array.dtype.kind not in "iu" and array.size:
        raise Mistake(f"it chose to {verb} {array.tolist()!r:.80}; beams are integers")
    return array
