"""Shares the copies among this process and forked ones."""

import mmap
import multiprocessing
import signal
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import RunError
from .copies import Copies, Paid, Seen
from .task import Task
from .worlds import Mask

Table = dict[str, NDArray[Any]]
"""A step's actions and results by name, with a row for each copy, in shared memory."""
Seeds = Mapping[int, int]


class SplitCopies:
    """As `Copies`. After an error it can only be closed."""

    def __init__(self, task: Task, copies: int, processes: int) -> None:
        self._table = _shared_table(task, copies)
        bounds = [copies * number // processes for number in range(processes + 1)]
        own, *others = (range(*pair) for pair in pairwise(bounds))
        self._own = _Part(task, own, self._table)
        self._pipes: list[Connection] = []
        self._workers = []
        context = multiprocessing.get_context("fork")
        for rows in others:
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            arguments = task, rows, self._table, theirs, self._pipes
            self._workers.append(context.Process(target=_work, args=arguments, daemon=True))
            self._workers[-1].start()
            theirs.close()

    def restart(self, seeds: Seeds) -> Seen:
        self._run(seeds)
        return self._read(Seen)

    def step(self, actions: NDArray[Any], active: Mask) -> tuple[Seen, Paid]:
        self._table["actions"][:], self._table["active"][:] = actions, active
        self._run(None)
        return self._read(Seen), self._read(Paid)

    def close(self) -> None:
        for pipe, worker in zip(self._pipes, self._workers, strict=True):
            worker.kill()  # it holds nothing that could be lost
            worker.join()
            pipe.close()

    def _read(self, kind: Any) -> Any:
        return kind(*(self._table[name].copy() for name in kind._fields))

    def _run(self, seeds: Seeds | None) -> None:
        for pipe in self._pipes:
            with suppress(ConnectionError):  # waiting for its answer will tell
                pipe.send(seeds)
        self._own.run(seeds)
        for pipe, worker in zip(self._pipes, self._workers, strict=True):
            try:
                error = pipe.recv()
            except (EOFError, ConnectionError):
                worker.join()
                raise RunError(
                    f"a process of the environment ended with status {worker.exitcode}; "
                    "reset() starts afresh"
                ) from None
            if error is not None:
                raise error


class _Part:
    """One process's copies, and their rows of the table."""

    def __init__(self, task: Task, rows: range, table: Table) -> None:
        self._rows, self._copies = rows, Copies(task, len(rows))
        self._table = {name: column[rows.start : rows.stop] for name, column in table.items()}

    def run(self, seeds: Seeds | None) -> None:
        """Restart those that have `seeds`. With None, take a step."""
        results: tuple[Seen | Paid, ...]
        if seeds is None:
            results = self._copies.step(self._table["actions"], self._table["active"])
        else:
            own = {copy: seeds[row] for copy, row in enumerate(self._rows) if row in seeds}
            results = (self._copies.restart(own),)
        for result in results:
            for name, values in result._asdict().items():
                self._table[name][:] = values


def _work(
    task: Task, rows: range, table: Table, pipe: Connection, parents_ends: list[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    for end in parents_ends:  # or the parent's death would not close the pipe
        end.close()
    part = _Part(task, rows, table)
    with suppress(EOFError, ConnectionError):
        while True:
            seeds = pipe.recv()
            try:
                part.run(seeds)
            except Exception as error:  # a user's scene may raise anything
                pipe.send(error)
            else:
                pipe.send(None)


def _shared_table(task: Task, copies: int) -> Table:
    nodes = len(task.config.nodes)
    kinds: dict[str, Any] = {
        "actions": (np.int64, task.action_space.shape),
        "active": np.bool_,
        "observation": (np.float32, task.observation_space.shape),
        "slot": np.int64,
        "new_pass": np.bool_,
        "reward": np.float64,
        "served": (np.int16, (nodes,)),
        "link_rates": (np.float32, (nodes,)),
        "reward_slot": np.int64,
    }
    return {
        name: np.ndarray(copies, kind, mmap.mmap(-1, copies * np.dtype(kind).itemsize))
        for name, kind in kinds.items()
    }
