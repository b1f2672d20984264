"""Shares the copies among this process and forked ones."""

import multiprocessing
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import RunError
from .copies import Copies, Paid, Seen
from .task import Task
from .worlds import Mask

Arrays = TypeVar("Arrays", Seen, Paid)


class SplitCopies:
    """As `Copies`. After an error it can only be closed."""

    def __init__(self, task: Task, copies: int, processes: int) -> None:
        bounds = [copies * number // processes for number in range(processes + 1)]
        self._parts = [slice(*pair) for pair in pairwise(bounds)]
        self._own = Copies(task, bounds[1])
        self._pipes: list[Connection] = []
        self._workers = []
        context = multiprocessing.get_context("fork")
        for part in self._parts[1:]:
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            arguments = task, part.stop - part.start, theirs, self._pipes
            self._workers.append(context.Process(target=_work, args=arguments, daemon=True))
            self._workers[-1].start()
            theirs.close()

    def restart(self, seeds: Mapping[int, int]) -> Seen:
        shares = [
            ({n - part.start: seeds[n] for n in range(part.start, part.stop) if n in seeds},)
            for part in self._parts
        ]
        return _joined(self._call("restart", shares))

    def step(self, actions: NDArray[Any], active: Mask) -> tuple[Seen, Paid]:
        results = self._call("step", [(actions[part], active[part]) for part in self._parts])
        return _joined([seen for seen, _ in results]), _joined([paid for _, paid in results])

    def close(self) -> None:
        for pipe, worker in zip(self._pipes, self._workers, strict=True):
            worker.kill()  # it holds nothing that could be lost
            worker.join()
            pipe.close()

    def _call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        for pipe, own in zip(self._pipes, arguments[1:], strict=True):
            with suppress(ConnectionError):  # waiting for its answer will tell
                pipe.send((method, own))
        results = [getattr(self._own, method)(*arguments[0])]
        for pipe, worker in zip(self._pipes, self._workers, strict=True):
            try:
                results.append(pipe.recv())
            except (EOFError, ConnectionError):
                worker.join()
                raise RunError(
                    f"a process of the environment ended with status {worker.exitcode}; "
                    "reset() starts afresh"
                ) from None
            if isinstance(results[-1], Exception):
                raise results[-1]
        return results


def _work(task: Task, copies: int, pipe: Connection, parents_ends: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    for end in parents_ends:  # or the parent's death would not close the pipe
        end.close()
    own = Copies(task, copies)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                result = getattr(own, method)(*arguments)
            except Exception as error:  # a user's scene may raise anything
                result = error
            pipe.send(result)


def _joined(parts: list[Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
