"""`unique` on a GPU: a stable sort of integer keys, and then their runs.

Importing this needs the extra "cuda".
"""

import math
from typing import Any

import numpy as np

from mathops._base.device import gpu_library
from mathops._cuda import sorting
from mathops._cuda.arrays import to_gpu
from mathops._cuda.callers import borrow, working_for
from mathops._cuda.collectives import blocks_for, thread_range
from mathops._cuda.driver import xp
from mathops._cuda.kernels import kernel
from mathops._grouping.types import Groups, Request

MOST_COLUMNS = 8  # each takes a sort of its own, so wider rows are halved first


def unique_along(array: Any, axis: int | None, request: Request) -> Groups:
    """Group the entries of an array of numbers, or its slices along an axis."""
    if not gpu_library(array) and type(array) is not np.ndarray:
        raise TypeError(
            f"ar is a {type(array).__name__}, which is not supported on a GPU; use the CPU"
        )
    is_wanted = True, request.first, request.inverse, request.counts
    with working_for(array) as give_back:
        found = _unique_along(borrow(array, "ar"), axis, request)
        found = Groups._make(
            give_back(x) if wanted else None for x, wanted in zip(found, is_wanted, strict=True)
        )
    if gpu_library(array):
        return found
    return found._replace(values=found.values.astype(array.dtype, copy=False))  # its byte order


def _unique_along(array: Any, axis: int | None, request: Request) -> Groups:
    dtype, needs_places = request.dtype, request.first or request.inverse
    is_flat = axis is None or array.ndim == 1
    items = to_gpu(array if is_flat else xp.moveaxis(to_gpu(array, "ar"), axis, 0), "ar")
    items = items.reshape(-1) if is_flat else items
    if not len(items):
        found = Groups(items.copy(), *(xp.empty(0, dtype) for _ in range(3)))
    elif is_flat and items.dtype.kind in "iu" and request.is_sorted and not needs_places:
        ordered = xp.sort(items)
        offsets = sorting.run_offsets(sorting.run_heads(ordered))
        found = Groups(ordered[offsets[:-1]], None, None, _lengths(offsets, dtype))
    else:
        found = _group(items, request)
    return found if is_flat else found._replace(values=xp.moveaxis(found.values, 0, axis))


def _lengths(offsets: Any, dtype: np.dtype[Any]) -> Any:
    return (offsets[1:] - offsets[:-1]).astype(dtype, copy=False)


def _group(items: Any, request: Request) -> Groups:
    count, dtype = len(items), request.dtype
    keys, order = _keys_and_order(items, request.is_sorted)
    is_apart = items.dtype.kind in "fc" and not request.equal_nan
    apart_key = sorting.nan_key(np.finfo(items.dtype).dtype) if is_apart else 0
    heads = xp.empty(count, np.bool_)
    launch = _mark_heads(is_apart)
    launch(blocks_for(count), keys, keys.shape[1], order, count, apart_key, heads.view(np.uint8))
    offsets = sorting.run_offsets(heads)
    first, counts = order[offsets[:-1]], _lengths(offsets, dtype)

    numbers = sorting.run_numbers(heads) if request.inverse else None
    if not request.is_sorted:
        by_appearance = xp.argsort(first)
        first, counts = first[by_appearance], counts[by_appearance]
        if request.inverse:
            numbers = _scatter(xp.arange(len(first)), by_appearance, dtype)[numbers]
    inverse = _scatter(numbers, order, dtype) if request.inverse else None
    return Groups(items[first], first.astype(dtype, copy=False), inverse, counts)


def _scatter(values: Any, positions: Any, dtype: np.dtype[Any]) -> Any:
    out = xp.empty(len(values), dtype)
    out[positions] = values.astype(dtype, copy=False)
    return out


def _keys_and_order(items: Any, is_sorted: bool) -> tuple[Any, Any]:
    """Return a row of keys for each item, equal where the items are, and the sorting order."""
    rows = items.reshape(len(items), math.prod(items.shape[1:]))
    if not rows.size:
        return xp.empty(rows.shape, np.int8), xp.arange(len(rows), dtype=np.int64)
    if items.dtype.kind != "c":
        keys = sorting.keys_of(rows)
        return keys, _order_of_rows(keys)

    part = np.finfo(items.dtype).dtype
    parts, nan = sorting.keys_of(rows.view(part)).reshape(-1, 2), sorting.nan_key(part)
    is_nan = parts == nan
    has_nan = is_nan[:, :1] | is_nan[:, 1:]  # a NaN in either part sorts last
    keys = to_gpu(xp.where(has_nan, parts.dtype.type(nan), parts)).reshape(len(rows), -1)
    if items.ndim == 1 and is_sorted:  # NumPy orders NaNs by which part is, then by the other
        kind = 2 * is_nan[:, 0].astype(np.int32) + is_nan[:, 1]
        return keys, sorting.stable_order(kind, parts[:, 0], parts[:, 1])
    return keys, _order_of_rows(keys)


def _order_of_rows(keys: Any) -> Any:
    """Sort by each column in turn, after halving wide rows by ranking their pairs of columns."""
    while keys.shape[1] > MOST_COLUMNS:
        if keys.shape[1] % 2:
            keys = xp.concatenate([keys, keys[:, -1:]], axis=1)
        left, right = keys[:, 0::2].reshape(-1), keys[:, 1::2].reshape(-1)
        order = sorting.stable_order(left, right)
        ranks = sorting.run_numbers(sorting.run_heads(left[order], right[order]))
        keys = _scatter(ranks, order, ranks.dtype).reshape(len(keys), -1)
    return sorting.stable_order(*[keys[:, column] for column in range(keys.shape[1])])


@kernel
def _mark_heads(is_apart: bool) -> Any:
    """Mark each row, in `order`, that differs from the last; or has `apart_key` if `is_apart`."""

    def run(keys, width, order, count, apart_key, heads):
        for i in thread_range(count):
            row, previous = order[i] * width, order[max(i - 1, 0)] * width
            is_head, column = i == 0, 0
            while column < width and not is_head:
                key = keys[row + column]
                is_head = key != keys[previous + column] or (is_apart and key == apart_key)
                column += 1
            heads[i] = is_head

    return run
