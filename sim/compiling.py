"""How the kernels that feed samples are compiled. None may use fastmath."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core.compiler import Compiler

CACHE_LINE_BYTES = 64


class _WithoutAliases(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]


def kernel(function: Callable[..., Any]) -> Any:
    """For a function that Python calls. It may call into its own package and into `sim`."""
    # Numba's cache misses an edit to a callee in another file, but it goes by the function's name.
    for file in (__file__, function.__code__.co_filename):
        function.__qualname__ += f"_{_digest(Path(file).parent)}"
    return njit(cache=True, error_model="numpy")(function)


inlined = njit(inline="always", error_model="numpy")

disjoint = njit(error_model="numpy", pipeline_class=_WithoutAliases, _nrt=False, forceinline=True)
"""For a loop that never reads or writes through one argument what it writes through another.

This is C's `restrict`. Without it, checks for overlap take longer than a loop of 64 values does.
"""


@inlined
def aligned(count: int, dtype: Any) -> Any:
    """An empty array that starts on a cache line, as the widest vector loads want."""
    room = np.empty(count + CACHE_LINE_BYTES, dtype)
    start = -np.int64(room.ctypes.data) % CACHE_LINE_BYTES // room.itemsize
    return room[start : start + count]
