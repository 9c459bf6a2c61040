"""`masked_matmul` and `topk`: the steps before and after a softmax in sparse attention."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import allocate_result
from mathops._base.threads import thread_count
from mathops._base.validation import (
    arithmetic_type,
    float_result_type,
    require_real,
)
from mathops._grouping import arrays, ranks
from mathops._grouping.choose import SEED, find_runs, take
from mathops._grouping.types import Request

from .cpu import masked_product, top_entries
from .entries import AdjacentLanes, Places, read_entries

# About what one core takes, to decide on threads.
NANOSECONDS_PER_ENTRY = 5
NANOSECONDS_PER_PRODUCT = 0.2
NANOSECONDS_PER_COPIED_VALUE = 1


def masked_matmul(x: NDArray[Any], y: NDArray[Any], mask: Any, workers: int | None) -> Any:
    dtype = arithmetic_type(float_result_type(x.dtype, y.dtype))
    entries = read_entries(mask, "mask", workers)
    (rows, columns), _ = entries.places()  # only BSR and DIA hold data that are not entries
    count = entries.data.size
    left = _side(x, rows, count, dtype, workers)
    right = _side(y.T, columns, count, dtype, workers)
    per_entry = NANOSECONDS_PER_ENTRY + x.shape[1] * NANOSECONDS_PER_PRODUCT
    values = masked_product.multiply(left, right, count, thread_count(workers, count * per_entry))
    return entries.with_data(values)


def _side(
    matrix: NDArray[Any], places: Places, count: int, dtype: np.dtype[Any], workers: int | None
) -> masked_product.Side:
    """Make the rows contiguous and of `dtype`. A copy has no more rows than there are entries."""
    has_contiguous_rows = matrix.shape[1] <= 1 or matrix.strides[1] == dtype.itemsize
    if not (matrix.dtype == dtype and matrix.flags.aligned and has_contiguous_rows):
        if len(matrix) > count:
            used, _, places, _ = arrays.unique(
                _listed(places), Request(inverse=True, workers=workers)
            )
            matrix = matrix[used]
        advice = f"to avoid this copy, pass x and y.T as C-contiguous arrays of {dtype}"
        copy = allocate_result(matrix.shape, dtype, advice)
        threads = thread_count(workers, copy.size * NANOSECONDS_PER_COPIED_VALUE)
        masked_product.copy_rows(matrix, copy, threads)
        matrix = copy
    if isinstance(places, AdjacentLanes):
        return masked_product.Side(matrix, places.indptr, True)
    return masked_product.Side(matrix, places, False)


def topk(x: Any, k: int, axis: int, largest: bool, workers: int | None) -> Any:
    entries = read_entries(x, "x", workers)
    require_real(entries.data.dtype, "x")
    places, present = entries.places()
    values = entries.data.ravel() if present is None else entries.data.ravel()[present]
    if values.dtype.char == "g":  # which has no keys
        values = np.where(np.isnan(values), np.nan, ranks.rank(values, workers)[0])
    threads = thread_count(workers, len(values) * NANOSECONDS_PER_ENTRY)
    lanes = places[1 - axis]
    if isinstance(lanes, AdjacentLanes):
        order, offsets = None, lanes.indptr
    else:
        shape = x.shape[1 - axis], x.shape[axis]
        order, offsets = _bring_together(lanes, places[axis], shape, threads)
    kept, offsets = top_entries.top_of_segments(
        values, order, offsets, min(k, len(values)), largest, SEED, threads
    )
    if order is not None:
        is_kept = np.zeros(len(values), bool)
        is_kept[kept] = True
        kept = np.flatnonzero(is_kept)
    if present is not None:
        kept = np.flatnonzero(present)[kept]
    is_compressed = isinstance(lanes, AdjacentLanes)
    return entries.with_subset(kept, AdjacentLanes(offsets) if is_compressed else None)


def _bring_together(
    lanes: NDArray[Any], within: Places, shape: tuple[int, int], threads: int
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64]]:
    """Return the order by lane and then by index, unless they have it, and the lanes' offsets."""
    keys = lanes  # a stable sort leaves a compressed axis in order
    if not isinstance(within, AdjacentLanes):
        keys = ranks.flatten([lanes, within], shape, threads)[0]
    order = None
    if find_runs(keys, threads) is None:
        order = ranks.argsort(keys, threads)
        lanes = take(lanes, order, Request(workers=threads))
    offsets = find_runs(lanes, threads)
    assert offsets is not None
    return order, offsets


def _listed(places: Places) -> NDArray[Any]:
    if not isinstance(places, AdjacentLanes):
        return places
    return np.repeat(np.arange(len(places.indptr) - 1), np.diff(places.indptr))
