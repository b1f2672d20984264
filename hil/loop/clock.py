"""The time that a node or a controller is handed."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds from an arbitrary start."""
        ...

    def sleep(self, duration_s: float, /) -> None: ...


class WallClock:
    now = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)
