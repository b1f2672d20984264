"""Things that happen in a run, for `events.jsonl` and the console."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Event:
    kind: str
    text: str
    """The event in plain words."""
    slot: int | None = None
    node: str | None = None
    time_s: float = field(default_factory=time.time)

    def line(self) -> str:
        return json.dumps(asdict(self)) + "\n"


Report = Callable[[Event], None]


def ignore(event: Event) -> None:
    """A `Report` for callers that do not listen."""
