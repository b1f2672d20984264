"""What a run needs around its nodes on the emulator and on hardware."""

from collections.abc import Iterator
from contextlib import contextmanager

from hil.config import Config


@contextmanager
def lab_services(config: Config) -> Iterator[Config]:
    """Start what the backend needs before its nodes; yields the config that the nodes get."""
    yield config
