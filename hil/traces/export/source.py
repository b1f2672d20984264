"""A run's tables, block by block."""

from collections.abc import Iterator

from ..reader import Trace
from ..tables import Columns

BLOCK_ROWS = 1 << 16


def row_count(trace: Trace, name: str) -> int:
    if name == "captures" and len(trace):
        return int(trace.slots(-1)["captures_end"][0])
    return len(trace) * len(trace.layout.nodes) if name == "links" else len(trace)


def no_rows(trace: Trace, name: str) -> Columns:
    """The table's columns and their types."""
    return trace.table(name, slice(0))


def table_blocks(trace: Trace, name: str) -> Iterator[Columns]:
    if name == "captures":
        yield from (trace.table(name, span) for span in trace.spans())
        return
    step = BLOCK_ROWS // len(trace.layout.nodes)
    for records in trace.blocks():
        for start in range(0, len(records), step):
            yield trace.table(name, records["slot"][start : start + step])
