"""Reads a sparse input, gives its values to a kernel, and rebuilds it around the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.threads import thread_count
from mathops._base.validation import arithmetic_type, float_result_type, is_sparse, require_real

from .cpu import activation
from .entries import AdjacentLanes, Entries, Lanes, read_entries

# About what one core takes, to decide on threads.
NANOSECONDS_PER_RECTIFIED_ENTRY = 0.3
NANOSECONDS_PER_SOFTMAX_ENTRY = 2


def rectify(x: Any, slope: float, ceiling: float, workers: int | None, on_gpu: bool) -> Any:
    if on_gpu and not is_sparse(x):
        return _cuda().rectify_resident(x, slope, ceiling)
    entries = _read(x, workers)
    values = _values(entries)
    if on_gpu:
        return _result(entries, _cuda().rectify(values, slope, ceiling))
    threads = thread_count(workers, len(values) * NANOSECONDS_PER_RECTIFIED_ENTRY)
    return _result(entries, activation.rectify(values, slope, ceiling, threads))


def softmax(x: Any, axis: int, is_log: bool, workers: int | None, on_gpu: bool) -> Any:
    if on_gpu and not is_sparse(x):
        return _cuda().softmax_resident(x, axis, is_log)
    entries = _read(x, workers)
    values = _values(entries)
    lanes, present = entries.lanes(axis)
    if present is None:
        return _result(entries, _softmax_lanes(values, lanes, is_log, workers, on_gpu))
    padded = np.zeros_like(values)
    padded[present] = _softmax_lanes(values[present], lanes, is_log, workers, on_gpu)
    return _result(entries, padded)


def _softmax_lanes(
    values: NDArray[Any], lanes: Lanes, is_log: bool, workers: int | None, on_gpu: bool
) -> NDArray[Any]:
    if on_gpu:
        return _cuda().softmax(values, lanes, is_log)
    lane_count = len(lanes.indptr) if isinstance(lanes, AdjacentLanes) else lanes.bound
    threads = thread_count(workers, (len(values) + lane_count) * NANOSECONDS_PER_SOFTMAX_ENTRY)
    if isinstance(lanes, AdjacentLanes):
        return activation.softmax_rows(values, lanes.indptr, is_log, threads)
    return activation.softmax_groups(values, lanes.numbers, lanes.bound, is_log, threads)


def _cuda() -> Any:
    from .cuda import run

    return run


def _read(x: Any, workers: int | None) -> Entries:
    entries = read_entries(x, "x", workers)
    require_real(entries.data.dtype, "x")
    return entries


def _values(entries: Entries) -> NDArray[Any]:
    """Return the data as a vector of the type to compute in."""
    dtype = arithmetic_type(float_result_type(entries.data.dtype))
    return entries.data.astype(dtype, copy=False).ravel()


def _result(entries: Entries, values: NDArray[Any]) -> Any:
    dtype = float_result_type(entries.data.dtype)
    if values.dtype != dtype:
        with np.errstate(over="ignore", under="ignore"):
            values = values.astype(dtype)
    return entries.with_data(values.reshape(entries.data.shape))
