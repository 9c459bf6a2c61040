"""Turns values and coordinates into small integer keys that sort as they do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.frames import has_rows_for_cells
from mathops._base.reader import as_array
from mathops._base.threads import thread_count

from . import columns, objects, radix
from .permute import combine
from .types import Request

# About what one core takes, to decide on threads.
NANOSECONDS_PER_KEY = 2
NANOSECONDS_PER_SORTED_KEY = 20


def argsort(numbers: NDArray[Any], workers: int | None) -> NDArray[np.int64]:
    """Do as NumPy's stable sort does, but on several threads, and stop for Ctrl-C."""
    threads = thread_count(workers, len(numbers) * NANOSECONDS_PER_SORTED_KEY)
    return radix.order_of(numbers, np.array([0, len(numbers)], np.int64), threads)[:, 1].copy()


def rank(values: NDArray[Any], workers: int | None) -> tuple[NDArray[Any], int]:
    """Return each value's place among the distinct values, and how many those are."""
    found = objects.unique_along(values, None, Request(inverse=True, workers=workers))
    return found.inverse, len(found.values)


def label_codes(x: Any, name: str, workers: int | None) -> tuple[NDArray[np.int64], int]:
    """Number a caller's labels by first appearance, with missing values as one, and count them."""
    request = Request(inverse=True, is_sorted=False, workers=workers)
    if (series := columns.as_coded(x)) is not None:
        found = columns.unique(series, name, request)
    else:
        values = as_array(x, name, exact=True, keep_mask=True)
        if values.ndim and values.shape[1:] in ((), (1,)):
            values = values.reshape(-1)
        elif not has_rows_for_cells(x, values):
            raise ValueError(f"{name} must have one value for each row, got shape {values.shape}")
        found = objects.unique_along(values, 0, request)
    return found.inverse, len(found.values)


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
