"""Chooses the reader for a file of sweeps."""

from pathlib import Path

from ...files.arrays import holds_arrays
from ...files.contents import require_file
from .arrays import axes_of, read_arrays, split_name
from .doubts import check_not_losses, open_table
from .indexed import file_columns, read_indexed
from .long import power_column, read_long
from .sweeps import Reading, Sweeps
from .wide import read_turned, read_wide


def read_sweeps(source: Path, reading: Reading, scratch: Path) -> Sweeps:
    """Text is unpacked into nameless files in the folder `scratch`."""
    sweeps = _read(source, reading, scratch)
    check_not_losses(sweeps)
    return sweeps


def _read(source: Path, reading: Reading, scratch: Path) -> Sweeps:
    path, name = split_name(source)
    require_file(path)
    if holds_arrays(path):
        return read_arrays(path, name, reading, scratch)
    table = open_table(path, reading.header)
    if axes_of(reading) not in ([], ["sweep", "beam"]):
        return read_turned(table, reading, scratch)
    if columns := file_columns(table, reading):
        return read_indexed(table, columns, scratch)
    if (power := power_column(table, reading)) is not None:
        return read_long(table, [power], scratch)
    return read_wide(table, reading, scratch)
