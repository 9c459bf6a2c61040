"""Turns values and coordinates into small integer keys that sort as they do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count

from . import objects
from .key_tables import SortedRuns
from .permute import combine
from .types import Request

NANOSECONDS_PER_KEY = 2  # about what one core takes, to decide on threads


def rank(values: NDArray[Any], workers: int | None) -> tuple[NDArray[Any], int]:
    """Return each value's place among the distinct values, and how many those are."""
    found = objects.unique_along(values, None, Request(inverse=True, workers=workers))
    return found.inverse, len(found.values)


def find_runs(numbers: NDArray[Any], threads: int) -> NDArray[np.int64] | None:
    """Return the offsets of the runs of equal numbers, or None if they are not sorted."""
    if not len(numbers):
        return np.zeros(1, np.int64)
    found = SortedRuns(numbers, False, threads).labels(True, False, False, np.dtype(np.int64))
    return None if found is None else np.append(found[0], len(numbers))


def flatten(
    coords: Sequence[NDArray[Any]], shape: Sequence[int], workers: int | None
) -> tuple[NDArray[Any], int]:
    """Return a key for each entry that rises in row-major order, and a bound on the keys.

    The key is the flat index wherever that fits in int64.
    """
    keys, bound = coords[0], shape[0]
    for axis, length in zip(coords[1:], shape[1:], strict=True):
        if bound * length >= 2**63:
            keys, bound = rank(keys, workers)
        if bound * length >= 2**63:
            axis, length = rank(axis, workers)
        threads = thread_count(workers, len(keys) * NANOSECONDS_PER_KEY)
        keys = combine(keys, length, axis, threads)
        bound *= length
    return keys, bound
