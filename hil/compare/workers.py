"""Where cells run: in this process, on the local cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ..errors import InputError, RunError
from ..launch.children import die_after
from .cell import run_cell
from .plan import Cell, digest_of

POLL_S = 0.1
CONNECT_TIMEOUT_S = 10

Task = tuple[Cell, Path | None]
Outcome = Callable[[], dict[str, Any]]
"""Returns the cell's result, or raises what the cell raised."""


def outcomes(
    tasks: Sequence[Task], jobs: int | None, scheduler: str | None, stop: threading.Event
) -> Generator[tuple[Cell, Outcome], None, None]:
    """Each cell as it ends, until `stop` is set. Closing the iterator lets the workers go."""
    jobs = min(jobs or len(os.sched_getaffinity(0)), len(tasks))
    if not tasks or (jobs == 1 and not scheduler):
        for cell, out in tasks:
            if not stop.is_set():
                yield cell, partial(run_cell, cell, out, stop)
        return
    ended: queue.SimpleQueue[tuple[Cell, Outcome]] = queue.SimpleQueue()
    with _on_cluster(tasks, scheduler) if scheduler else _on_cores(tasks, jobs) as futures:
        for (cell, _), future in zip(tasks, futures, strict=True):
            future.add_done_callback(lambda done, cell=cell: ended.put((cell, done.result)))
        left = len(tasks)
        while left and not (stop.is_set() and ended.empty()):
            with suppress(queue.Empty):
                yield ended.get(timeout=POLL_S)
                left -= 1


@contextmanager
def _on_cores(tasks: Sequence[Task], jobs: int) -> Iterator[list[Any]]:
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    others = set(multiprocessing.active_children())
    with lifeline, held, ProcessPoolExecutor(jobs, context, _end_with, (lifeline,)) as pool:
        # Workers inherit the mask, so that the terminal's signals are the parent's to handle.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
        try:
            futures = [pool.submit(run_cell, *task) for task in tasks]
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        try:
            yield futures
        finally:
            # A worker holds nothing that is kept, and a stuck one would never end if asked.
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()


def _end_with(lifeline: Connection) -> None:
    """End this worker as soon as its parent dies."""
    die_after(partial(lifeline.poll, None))


@contextmanager
def _on_cluster(tasks: Sequence[Task], scheduler: str) -> Iterator[list[Any]]:
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise InputError("--scheduler needs Dask: in a clone, pip install '.[dask]'") from None
    try:
        get_address_host_port(scheduler)
    except ValueError as error:
        raise InputError(f"--scheduler {scheduler}: write tcp://HOST:PORT ({error})") from None
    with ExitStack() as stack:
        # Dask logs a lost scheduler with tracebacks; the cells' own errors tell it in a line.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        try:
            client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, RuntimeError) as error:
            raise RunError(f"no Dask scheduler answers at {scheduler} ({error})") from None
        stack.enter_context(client)
        yield [client.submit(partial(_run_remotely, *task), pure=False) for task in tasks]


def _run_remotely(cell: Cell, out: Path | None) -> dict[str, Any]:
    if digest_of(cell.config) != cell.digest:
        raise RunError("the worker's copy of beamloop, the agent, the policy or the scene differs")
    return run_cell(cell, out)
