"""How every Numba kernel is compiled.

`kernel` is for a function that Python calls, and `helper` or `inlined` for one that kernels call.
The `fast_` ones let the compiler reorder sums, so nothing that feeds a sample may use them.
"""

import hashlib
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numba
import scipy.linalg  # noqa: F401  Numba would load this BLAS later, after threads were limited.
from numba.core import event
from numba.extending import register_jitable

_EXACT = {"error_model": "numpy", "fastmath": False}
_compile = partial(numba.njit, **_EXACT)

helper = register_jitable(forceinline=True, **_EXACT)
"""Called from Python, it stays plain Python. That halves the work of compiling it."""
fast_helper = register_jitable(**_EXACT | {"fastmath": True})
specialised = _compile(forceinline=True)
"""A helper that is compiled once more for each constant that it is given."""
inlined = _compile(inline="always")
"""Pasted into its caller before types are inferred. Slow to compile: for a few lines only."""


def kernel(function: Callable[..., Any], fastmath: bool = False) -> Any:
    """Compile `function` on its first call, and keep the result on disk for later processes."""
    # Numba's cache misses an edit to a callee in another file, but it goes by the function's name.
    function.__qualname__ += f"_{_digest(_source_folders(function))}"
    build = partial(_compile, function, fastmath=fastmath, no_cfunc_wrapper=True)
    try:
        compiled = build(cache=True)
    except RuntimeError:  # neither the installation nor the home folder can be written
        compiled = build(cache=_cache_in_temporary_folder())

    @wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            return compiled(*arguments)
        except (EOFError, pickle.UnpicklingError):  # a cache file was cut, as by a power failure
            compiled.recompile()
        except OSError:  # the disk is full: the kernel was compiled, but could not be kept
            pass
        return compiled(*arguments)

    return call


fast_kernel = partial(kernel, fastmath=True)


@contextmanager
def on_first_compile(hook: Callable[[], object]) -> Iterator[None]:
    """Call `hook` once, if a kernel within the block is not in the cache."""
    once = cache(hook)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def _source_folders(function: Callable[..., Any]) -> frozenset[Path]:
    """The folders of `function` and of those functions of ours that its module imports."""
    known = [getattr(value, "py_func", value) for value in function.__globals__.values()]
    ours = [f for f in known if inspect.isfunction(f) and f.__module__.startswith("beamloop.")]
    files = inspect.getfile(function), *map(inspect.getfile, ours)
    return frozenset(Path(file).parent for file in files)


@cache
def _digest(folders: frozenset[Path]) -> str:
    paths = sorted(path for folder in folders for path in folder.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:8]


def _cache_in_temporary_folder() -> bool:
    """Point Numba at a folder of this user's, if one can be had that nobody else can write."""
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"beamloop-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if (folder.lstat().st_uid, folder.lstat().st_mode & 0o777) == (os.getuid(), 0o700):
            numba.config.CACHE_DIR = str(folder)
            return True
    return False
