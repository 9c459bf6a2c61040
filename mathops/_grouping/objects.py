"""Groups an array of any type: also objects, text, records, long doubles and masked arrays.

What has no keys is given an integer code for each entry, and the kernels group the codes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import arrays, labels
from .string_copies import take_strings
from .types import Groups, Request


def unique_along(array: NDArray[Any], axis: int | None, request: Request) -> Groups:
    """Group all entries, with a flat inverse, or the slices along an axis."""
    kind, is_masked = array.dtype.kind, _is_masked(array)
    if type(array) is np.ndarray and arrays.is_compiled(array.dtype):
        return arrays.unique_along(array, axis, request)
    if array.ndim == 1:
        axis = None
    entries = array.reshape(-1)
    if axis == 0 and array.ndim == 2 and kind == "O":  # each column may have a type of its own
        keys = _side_by_side([_keys(column, request)[:, None] for column in array.T], len(array))
        found = arrays.unique(keys, request._replace(first=True))
    elif axis is not None or is_masked or issubclass(array.dtype.type, np.void):
        keys = _keys(entries, request).reshape(array.shape)
        found = arrays.unique_along(keys, axis, request._replace(first=True))
    elif kind in "OT":
        named = labels.label_vector(np.asarray(entries), request)
        has_none = named.missing is not None and getattr(array.dtype, "na_object", "") is None
        if has_none and request.is_sorted and not request.equal_nan:  # as in NumPy
            raise ValueError(
                "a StringDType array with na_object=None cannot be sorted with equal_nan=False; "
                "pass equal_nan=True or sorted=False, or use na_object=nan"
            )
        found = labels.to_groups(named, request)
    elif request.is_sorted:
        return _by_numpy(array, request)
    else:
        found = arrays.unique(_codes(entries, request), request._replace(first=True))
    # NumPy 2.0 corrupts a StringDType array that it picks by any other kind of index.
    first = np.ascontiguousarray(found.first, np.intp)
    if kind == "T" and axis is None and type(entries) is np.ndarray:
        threads = labels.string_threads(len(first), request)
        return found._replace(values=take_strings(entries, first, threads))
    values = entries[first] if axis is None else array.take(first, axis)
    return found._replace(values=values)


def _is_masked(array: NDArray[Any]) -> bool:
    return type(array) is not np.ndarray and np.ma.isMaskedArray(array)


def _by_numpy(array: NDArray[Any], request: Request) -> Groups:
    wanted = request.first, request.inverse, request.counts
    found = np.unique(array, *wanted, equal_nan=request.equal_nan)  # type: ignore[call-overload]
    values, *extras = found if any(wanted) else [found]
    extras = [extra.ravel().astype(request.dtype, copy=False) for extra in extras]
    return Groups(values, *[extras.pop(0) if is_wanted else None for is_wanted in wanted])


def _keys(entries: NDArray[Any], request: Request) -> NDArray[Any]:
    """Return codes, but NaN for missing values unless `equal_nan`. They tie when rows sort."""
    if request.equal_nan or _is_masked(entries) or entries.dtype.kind not in "fcmMOT":
        return _codes(entries, request)
    if entries.dtype.kind in "OT":
        return labels.to_keys(labels.label_vector(np.asarray(entries), request))
    return np.where(np.isnan(entries), np.nan, _codes(entries, request._replace(equal_nan=True)))


def _codes(entries: Any, request: Request) -> NDArray[np.int64]:
    """Number the entries: equal ones alike and, if the result is sorted, in their order."""
    request = request._replace(first=False, inverse=True, counts=False, dtype=np.dtype(np.int64))
    if _is_masked(entries):
        # A record counts as masked if all its fields are.
        kept = ~np.broadcast_to(entries.recordmask, entries.shape)
        codes = np.empty(len(entries), np.int64)
        codes[kept] = known = _codes(entries.data[kept], request)
        codes[~kept] = known.max(initial=-1) + 1
        return codes
    entries = np.asarray(entries)
    if arrays.is_compiled(entries.dtype):
        return arrays.unique(entries, request).inverse
    if entries.dtype.kind in "OT":
        return labels.to_groups(labels.label_vector(entries, request), request).inverse
    if issubclass(entries.dtype.type, np.void):
        return arrays.unique(_as_rows(entries, request), request).inverse
    return _by_numpy(entries, request).inverse


def _as_rows(records: NDArray[Any], request: Request) -> NDArray[Any]:
    """Return a row of keys for each record: one for each value in its fields, or its bytes."""
    if records.dtype.names is None:
        return np.frombuffer(records.tobytes(), np.uint8).reshape(len(records), records.itemsize)
    fields = [records[name] for name in records.dtype.names]
    keys = [
        _keys(field.reshape(-1), request).reshape(len(field), math.prod(field.shape[1:]))
        for field in fields
    ]
    return _side_by_side(keys, len(records))


def _side_by_side(matrices: list[NDArray[Any]], row_count: int) -> NDArray[Any]:
    return np.concatenate([np.empty((row_count, 0), np.int64), *matrices], axis=1)
