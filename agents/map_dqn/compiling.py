"""How this package's kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))

kernel = njit(fastmath=True, error_model="numpy", _nrt=False)
"""For a function that other kernels call. It cannot allocate, and so counts no references."""


def entry_point(function: Callable[..., Any]) -> Any:
    """For a function that Python calls. Its new name keeps the cache from outliving its callees."""
    function.__qualname__ += f"_{hashlib.sha256(_SOURCES).hexdigest()[:8]}"
    return njit(cache=True, fastmath=True, error_model="numpy")(function)
