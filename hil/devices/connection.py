"""A transmitter's one connection to its radio."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..errors import DeviceError

Connection = TypeVar("Connection")


@contextmanager
def using(connection: Connection | None, drop: Callable[[], None]) -> Iterator[Connection]:
    """Calls `drop` after any failure, since a late reply would answer the next command."""
    if connection is None:
        raise DeviceError("the mobile is not prepared")
    try:
        yield connection
    except BaseException:
        drop()
        raise
