"""The one guard against work that cannot fit in memory."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import cgroups

CACHE_LINE = 64
UNCHECKED_BYTES = 2**25  # less than Python and NumPy already use, so not worth checking


@contextlib.contextmanager
def needing_memory(size: int, what: str, advice: str) -> Iterator[int]:
    """Run a block that allocates `size` bytes, or raise a MemoryError that gives size and cure.

    The system may grant more than it has, and then kill the process as the pages are
    touched. So more than all memory is refused beforehand.
    """
    try:
        if size >= UNCHECKED_BYTES and size > total_memory():
            raise MemoryError
        yield size
    except MemoryError:
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB, which cannot be allocated; {advice}"
        ) from None


def allocate_results(
    shape: tuple[int, ...], dtypes: list[np.dtype[Any]], advice: str
) -> list[NDArray[Any]]:
    """Return an empty array of each type, if they all fit together."""
    size = math.prod(shape) * sum(dtype.itemsize for dtype in dtypes)
    if size < UNCHECKED_BYTES:
        return [np.empty(shape, dtype) for dtype in dtypes]
    what = f"the result, of shape {shape} and type {' and '.join(map(str, dtypes))},"
    with needing_memory(size, what, advice):
        return [np.empty(shape, dtype) for dtype in dtypes]


def allocate_result(shape: tuple[int, ...], dtype: np.dtype[Any], advice: str) -> NDArray[Any]:
    return allocate_results(shape, [dtype], advice)[0]


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Start on a cache line, as a vector that straddles two takes twice as long to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


def total_memory() -> int:
    """Count the bytes of memory that the process may have, and of swap."""
    try:
        with open("/proc/meminfo") as lines:
            memory, swap = (
                1024 * int(line.split()[1])
                for line in lines
                if line.startswith(("MemTotal", "SwapTotal"))
            )
        return int(min(memory, cgroups.memory())) + swap
    except OSError:
        if hasattr(os, "sysconf"):
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return sys.maxsize
