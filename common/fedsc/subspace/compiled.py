"""The one way that kernels are compiled."""

import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let the loops vectorise. Infinities keep their meaning, since the kernels use them.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


def inlined(function: Function) -> Function:
    """A step of a kernel that allocates nothing. Without reference counts on its arrays, it costs no call."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code.

    numba caches beside the source, or else in the user's cache folder. A service account may be able to
    write to neither, and then gets a private folder among the temporary files.
    """
    options = {"nogil": True, **_OPTIONS}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        folder = _private_folder()
        if folder is not None:
            numba.config.CACHE_DIR = str(folder)
        return cast(Function, numba.njit(cache=folder is not None, **options)(function))


def _private_folder() -> Path | None:
    """The cache holds code that will be run, so no other account may be able to write to it."""
    if not hasattr(os, "getuid"):
        return None
    try:
        folder = Path(tempfile.gettempdir()) / f"fedsc-compiled-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return None
    ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
    return folder if ours else None
