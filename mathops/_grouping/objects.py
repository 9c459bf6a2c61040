"""`unique` for what has no keys: objects, records, long doubles, subclasses and masked arrays.

NumPy or a dictionary gives each entry an integer code, and the kernels group the codes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import arrays
from .types import Groups, Request


def unique_along(array: NDArray[Any], axis: int | None, request: Request) -> Groups:
    """Group an array of any type, as `arrays.unique_along` does those that have keys."""
    if type(array) is np.ndarray and arrays.is_compiled(array.dtype):
        return arrays.unique_along(array, axis, request)
    if array.ndim == 1:
        axis = None
    if axis is not None and array.dtype.hasobject and array.dtype.kind != "T":
        raise TypeError(
            f"the axis argument to unique is not supported for ar of type {array.dtype}; "
            "convert it to numbers or strings"
        )
    if axis is None and request.is_sorted and not np.ma.isMaskedArray(array):
        return _by_numpy(array, request)
    coding = request._replace(first=False, inverse=True, counts=False)
    codes: NDArray[Any]
    if axis is not None and array.dtype.kind in "fc" and not np.ma.isMaskedArray(array):
        # NaNs that must stay apart still tie in the order of slices, as the kernels know.
        codes = _codes(array.ravel(), coding._replace(equal_nan=True))
        codes = np.where(np.isnan(array).ravel(), np.nan, codes)
    else:
        codes = _codes(array.ravel(), coding)
    found = arrays.unique_along(codes.reshape(array.shape), axis, request._replace(first=True))
    values = array.ravel()[found.first] if axis is None else array.take(found.first, axis)
    return found._replace(values=values)


def _by_numpy(array: NDArray[Any], request: Request) -> Groups:
    wanted = request.first, request.inverse, request.counts
    try:
        found = np.unique(array, *wanted, equal_nan=request.equal_nan)  # type: ignore[call-overload]
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"ar holds values that cannot be compared, and so sorted: {error}") from None
    values, *extras = found if any(wanted) else [found]
    extras = [extra.ravel().astype(request.dtype, copy=False) for extra in extras]
    return Groups(values, *[extras.pop(0) if is_wanted else None for is_wanted in wanted])


def _codes(entries: Any, request: Request) -> NDArray[np.int64]:
    """Number the entries: equal ones alike and, if the result is sorted, in their order."""
    request = request._replace(dtype=np.dtype(np.int64))
    if np.ma.isMaskedArray(entries):
        # A record counts as masked if all its fields are.
        kept = ~np.broadcast_to(entries.recordmask, entries.shape)
        codes = np.empty(len(entries), np.int64)
        codes[kept] = known = _codes(entries.data[kept], request)
        codes[~kept] = known.max(initial=-1) + 1
        return codes
    if arrays.is_compiled(entries.dtype):
        return arrays.unique(np.asarray(entries), request).inverse
    if entries.dtype.kind in "OT" and not request.is_sorted:
        try:
            return _codes_by_hashing(entries, request.equal_nan)
        except TypeError:  # unhashable values, such as lists, may still have an order
            pass
    return _by_numpy(np.asarray(entries), request).inverse


def _codes_by_hashing(entries: NDArray[Any], equal_nan: bool) -> NDArray[np.int64]:
    missing = getattr(entries.dtype, "na_object", np.nan)
    seen: dict[Any, int] = {}

    def code(at: int, value: Any) -> int:
        if value is missing or (isinstance(value, float | np.floating) and value != value):
            return -1 if equal_nan else at
        return seen.setdefault(value, at)

    return np.fromiter(map(code, range(len(entries)), entries.tolist()), np.int64, len(entries))
