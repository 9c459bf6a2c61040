"""The distinct items or rows of an array, reduced to grouping a vector of keys.

Strings and complex numbers are rows of characters or of two floats. A row is packed into
as few 64-bit words as the ranges of its columns allow. One word is a key already; several are
hashed into one, every row is checked against its group, and only distinct rows are sorted.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.memory import allocate_result

from . import choose, key_few, key_rows, permute
from .choose import group, lookup_threads, take
from .types import Groups, Request

TINY = 128  # so few entries are sorted by NumPy in less time than it takes to pack them
SLAB = 2**16  # entries that NumPy handles at a time: in cache, and between chances for Ctrl-C


def is_compiled(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufcmMSU" and dtype.char not in "gG"


def shortcut(array: NDArray[Any]) -> NDArray[Any] | None:
    """Return the sorted values of an array so small that a plan costs more than the work."""
    if (values := key_few.values_of_few(array, choose.FEW)) is not None:
        return values
    if array.ndim != 1 or not 0 < len(array) <= TINY or array.dtype.kind not in "fcSU":
        return None
    ordered, is_new = array.copy(), np.empty(len(array), bool)
    ordered.sort(kind="stable")
    if ordered[-1] != ordered[-1]:
        return None
    is_new[0], is_new[1:] = True, ordered[1:] != ordered[:-1]
    return ordered[is_new]


def unique_along(array: NDArray[Any], axis: int | None, request: Request) -> Groups:
    """Group all entries, with a flat inverse, or the slices along an axis."""
    if array.ndim == 1:
        return unique(array, request)
    if axis is None:
        return unique(_flatten(array, request), request)
    array = np.moveaxis(array, axis, 0) if axis else array
    if array.ndim == 2:
        found = unique(array, request)
    else:
        found = unique(_contiguous(array).reshape(len(array), math.prod(array.shape[1:])), request)
    values = found.values.reshape(len(found.values), *array.shape[1:])
    return found._replace(values=np.moveaxis(values, 0, axis) if axis else values)


def unique(array: NDArray[Any], request: Request) -> Groups:
    """Group the items of a vector or the rows of a matrix."""
    dtype = array.dtype
    assert is_compiled(dtype)  # the kernels would read only part of any other type
    if not dtype.isnative:
        found = unique(_contiguous(array, dtype.newbyteorder("=")), request)
        return found._replace(values=found.values.byteswap(inplace=True).view(dtype))
    if dtype.kind == "c" or (dtype.kind in "fmM" and not request.equal_nan):
        has_nan = np.isnan(array)
        if has_nan.any():
            return _unique_with_nans(array, has_nan, request)
        del has_nan
    return _unique_by(array, array, request)


def _unique_by(keys: NDArray[Any], array: NDArray[Any], request: Request) -> Groups:
    """Group by `keys`, and take the values from `array`."""
    if keys.ndim == 1 and keys.dtype.kind not in "cSU":
        values, first, inverse, counts = group(keys, request)
    else:
        values, first, inverse, counts = _group_words(_pack(keys, request), request)
    if values is None:
        values = take(array, first, request)
    elif values.dtype.kind == "f":
        _restore_bits(values, array)
    return Groups(values, first, inverse, counts)


def _flatten(array: NDArray[Any], request: Request) -> NDArray[Any]:
    if array.flags.c_contiguous:
        return array.reshape(-1)
    if request.is_sorted and not (request.first or request.inverse):
        # Positions do not matter, so follow the memory, and skip what a broadcast repeats.
        if request.equal_nan and not request.counts:
            array = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        array = array.transpose(sorted(range(array.ndim), key=lambda i: -abs(array.strides[i])))
    return (array if array.size in array.shape else _contiguous(array)).reshape(-1)


def _contiguous(array: NDArray[Any], dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    if dtype is None and array.flags.c_contiguous:
        return array
    advice = "unique needs this contiguous copy of its input, so pass the input in parts"
    copy = allocate_result(array.shape, array.dtype if dtype is None else dtype, advice)
    _copy(array, copy)
    return copy


def _copy(source: NDArray[Any], out: NDArray[Any]) -> None:
    """Halve the longest axis until the parts are quick, which also suits a transpose."""
    if source.size <= SLAB:
        out[...] = source
        return
    axis = source.shape.index(max(source.shape))
    middle = source.shape[axis] // 2
    for half in slice(middle), slice(middle, None):
        index = (slice(None),) * axis + (half,)
        _copy(source[index], out[index])


def _restore_bits(values: NDArray[Any], array: NDArray[Any]) -> None:
    """Give the zero and the NaN, which keys do not tell apart, the bits of their first entries."""
    zero = int(np.searchsorted(values, values.dtype.type(0)))
    if zero < len(values) and values[zero] == 0:
        values[zero] = _first_entry(array, np.logical_not)
    if np.isnan(values[-1]):
        values[-1] = _first_entry(array, np.isnan)


def _first_entry(array: NDArray[Any], test: np.ufunc) -> Any:
    start, step = 0, SLAB
    while start + step < len(array) and not test(array[start : start + step]).any():
        start += step
    return array[start + test(array[start : start + step]).argmax()]


def _pack(array: NDArray[Any], request: Request) -> NDArray[np.uint64]:
    kind, itemsize = array.dtype.kind, array.dtype.itemsize
    matrix = array[:, None] if array.ndim == 1 else array
    if kind in "cSU":
        part = {"c": f"f{itemsize // 2}", "S": "u1", "U": "u4"}[kind]
        if matrix.shape[1] > 1 and matrix.strides[1] != itemsize:
            matrix = _contiguous(matrix)
        matrix = matrix.view(part) if matrix.size and itemsize else np.empty((len(array), 0))
    return key_rows.Columns(matrix, lookup_threads(matrix.size, request)).pack()


def _group_words(words: NDArray[np.uint64], request: Request) -> Groups:
    if words.shape[1] == 1:
        return group(words[:, 0], request._replace(first=True))
    threads = lookup_threads(4 * words.size, request)
    rows, seed = key_rows.Words(words, threads), choose.SEED
    by_hash = request._replace(inverse=True, is_sorted=False)
    while True:
        _, first, inverse, counts = group(rows.hash(seed), by_hash)
        if len(first) == len(words) or rows.verify(first, inverse):
            break
        seed = (seed + 1) % 2**64  # two different rows had the same 64-bit hash
    if not request.is_sorted:
        return Groups(None, first, inverse, counts)
    if not (request.inverse or request.counts):
        inverse = None
    rows.sort(first)
    del rows, words
    if inverse is not None:
        order = take(inverse, first, request)
        counts = take(counts, order, request) if request.counts else None
        inverse = (
            take(permute.invert(order, threads), inverse, request) if request.inverse else None
        )
    return Groups(None, first, inverse, counts)


def _unique_with_nans(array: NDArray[Any], has_nan: NDArray[np.bool_], request: Request) -> Groups:
    """Handle the NaNs that keys cannot: complex ones, and ones that must stay apart."""
    keys = array
    if array.dtype.kind == "c":  # a NaN in either part sorts last
        keys = np.where(has_nan, array.dtype.type(complex(math.nan, math.nan)), array)
    if array.ndim == 1 and request.is_sorted:
        found = _unique_by(keys, array, request)
        return _replace_last_group(found, array, np.flatnonzero(has_nan), request)
    words = _pack(keys, request)
    del keys
    if not request.equal_nan:
        is_apart = has_nan if array.ndim == 1 else has_nan.any(axis=1)
        tags = np.cumsum(is_apart, dtype=np.uint64)
        tags *= is_apart
        words = np.column_stack([words, tags])
        del tags
    found = _group_words(words, request)
    return found._replace(values=take(array, found.first, request))


def _replace_last_group(
    found: Groups, array: NDArray[Any], nans: NDArray[np.intp], request: Request
) -> Groups:
    """Put in place of the sorted group of all NaNs the first of them or, if unequal, each."""
    values, first, inverse, counts = found
    if array.dtype.kind == "c":  # NumPy orders them by which part is NaN, then by the other
        nans = nans[np.argsort(array[nans], kind="stable")]
    if request.equal_nan:
        values[-1], first[-1] = array[nans[0]], nans[0]
        return Groups(values, first, inverse, counts)
    if request.inverse:
        inverse[nans] = np.arange(len(values) - 1, len(values) - 1 + len(nans))
    if first is not None:
        first = np.concatenate([first[:-1], nans], dtype=request.dtype)
    if request.counts:
        counts = np.concatenate([counts[:-1], np.ones(len(nans), request.dtype)])
    return Groups(np.concatenate([values[:-1], array[nans]]), first, inverse, counts)
