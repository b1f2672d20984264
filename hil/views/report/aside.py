"""Short jobs that write files, done by a copy of this process while it goes on."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Job = Callable[[], None]

MOST_COPIES = 2


@contextmanager
def aside() -> Iterator[Callable[[Job], None]]:
    """Gives a function that starts a job. All have ended when the block has.

    A job whose copy fails is done again here, where its error can be raised.
    """
    running: deque[tuple[int, Job]] = deque()

    def finish(leave: int) -> None:
        while len(running) > leave:
            process, job = running.popleft()
            if os.waitpid(process, 0)[1]:
                job()

    def start(job: Job) -> None:
        finish(MOST_COPIES - 1)
        if process := os.fork():
            running.append((process, job))
            return
        try:
            job()
            os._exit(0)
        finally:
            os._exit(1)

    try:
        yield start
        finish(0)
    finally:
        for process, _ in running:
            os.waitpid(process, 0)
