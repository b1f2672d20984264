"""How this package's kernels are compiled."""

import hashlib
from pathlib import Path

from numba import njit

kernel = njit(fastmath=True, error_model="numpy", _nrt=False)
"""For a function that other kernels call. It cannot allocate, and so counts no references."""

entry_point = njit(cache=True, fastmath=True, error_model="numpy")
"""For a function that Python calls. It must close over `source_digest()`."""


def source_digest() -> str:
    """Numba's cache notices an edit to a function's own file or closure, but not to its callees."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
