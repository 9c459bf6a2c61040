"""Runs `unique` on a GPU. Importing this needs the extra "cuda"."""

from typing import Any

import numpy as np

from mathops._base.device import gpu_library
from mathops._cuda import arrays
from mathops._grouping.types import Request

from . import sorted_runs


def unique_along(array: Any, axis: int | None, request: Request) -> list[Any]:
    """Return values, index, inverse and counts, or None for those not asked for."""
    if not gpu_library(array) and type(array) is not np.ndarray:
        raise TypeError(f"ar is a {type(array).__name__}, which the GPU path lacks")
    with arrays.working_for(array) as give_back:
        found = sorted_runs.unique_along(
            arrays.borrow(array, "ar"),
            axis,
            needs_first=request.first,
            needs_inverse=request.inverse,
            is_sorted=request.is_sorted,
            equal_nan=request.equal_nan,
            dtype=request.dtype,
        )
        is_wanted = True, request.first, request.inverse, request.counts
        results: list[Any] = [
            give_back(x) if wanted else None for x, wanted in zip(found, is_wanted, strict=True)
        ]
    if not gpu_library(array):
        results[0] = results[0].astype(array.dtype, copy=False)  # its byte order
    return results
