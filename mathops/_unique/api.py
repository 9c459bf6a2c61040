"""The distinct values of an array. The types of the results are in ``api.pyi``."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import gpu_library, runs_on_gpu
from mathops._base.frames import has_rows_for_cells
from mathops._base.reader import as_array
from mathops._base.threads import check_workers
from mathops._grouping import arrays, columns, objects
from mathops._grouping.types import Request

INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    index_dtype: DTypeLike = np.intp,
    workers: int | None = None,
    device: str | None = None,
) -> Any:
    """Find the distinct values of an array, or its distinct slices along an axis.

    The results and their shapes are those of `numpy.unique`. The algorithm is chosen to suit
    the data, and no pattern of values makes it take quadratic time.

    Parameters
    ----------
    ar : array_like
        Numbers, dates and times, strings, records or other Python objects, in an array or in
        a pandas, polars or Arrow column. The array is flattened unless `axis` is given, but
        each vector or struct in a column counts as one value. All masked entries count as
        one value, which sorts last.
    return_index : bool, default: False
        Whether to also return the index at which each distinct value first appears.
    return_inverse : bool, default: False
        Whether to also return, for each entry of `ar`, its index among the distinct values.
    return_counts : bool, default: False
        Whether to also return the number of times that each distinct value appears.
    axis : int, optional
        If given, whole slices along this axis are compared, so ``axis=0`` finds the distinct
        rows. Slices are sorted lexicographically.
    equal_nan : bool, default: True
        Whether missing values (NaN, NaT, None and nulls) count as equal to each other, also
        within slices and records. Missing values sort last. -0.0 always equals 0.0.
    sorted : bool, default: True
        Whether to sort the distinct values. Strings are sorted by code point. If False, the
        values come in order of first appearance, and need not be comparable with ``<``.
    index_dtype : {np.intp, np.int32, np.int64}, default: np.intp
        The dtype of `index`, `inverse` and `counts`.
    workers, device : optional
        See `pdist`.

    Returns
    -------
    values : ndarray
        The distinct values, with the dtype of `ar`. They are Python objects if `ar` is a
        column of strings, or if converting to a common NumPy dtype would change a value.
        If nothing else is requested, this array is returned on its own, not in a tuple.
    index : ndarray, optional
        The index of each value's first appearance in the flattened `ar`, or along `axis`.
    inverse : ndarray, optional
        Indices such that ``np.take(values, inverse, axis)`` rebuilds `ar`.
    counts : ndarray, optional
        The number of times that each value appears.

    See Also
    --------
    numpy.unique : The function that this one extends.

    Examples
    --------
    >>> import mathops
    >>> mathops.unique([30, 10, 30, 20], return_counts=True)
    (array([10, 20, 30]), array([1, 1, 2]))
    >>> mathops.unique([30, 10, 30, 20], return_inverse=True, sorted=False)
    (array([30, 10, 20]), array([0, 1, 0, 2]))
    >>> mathops.unique([[1, 5], [0, 7], [1, 5]], axis=0)
    array([[0, 7],
           [1, 5]])
    """
    on_gpu = runs_on_gpu(device, ar)
    series = None if type(ar) is np.ndarray or on_gpu else columns.as_coded(ar)
    is_coded = series is not None
    array: Any = ar if type(ar) is np.ndarray or is_coded or gpu_library(ar) else _read(ar)
    shape = (len(array),) if is_coded else array.shape
    if axis is None and len(shape) > 1 and array is not ar and has_rows_for_cells(ar, array):
        axis = 0
    if axis is not None:
        axis = _check_axis(axis, len(shape))
        has_objects = isinstance(ar, np.ndarray) and ar.dtype.hasobject and ar.dtype.kind != "T"
        if has_objects and len(shape) > 1:
            raise TypeError(  # as in NumPy
                f"the axis argument to unique is not supported for an array of type {array.dtype}; "
                "pass the frame that it came from, or convert it to numbers or strings"
            )
    if workers is not None:
        check_workers(workers)
    length = math.prod(shape) if axis is None else shape[axis]
    dtype = _check_index_type(index_dtype, length)
    has_extras = return_index or return_inverse or return_counts
    is_plain = type(array) is np.ndarray and not on_gpu
    if not has_extras:
        is_flat = axis is None or len(shape) == 1
        if sorted and is_plain and is_flat and (few := arrays.shortcut(array)) is not None:
            return few
        if length < 2**31:
            dtype = INT32  # for scratch only
    request = Request(
        return_index, return_inverse, return_counts, sorted, equal_nan, dtype, workers
    )

    if on_gpu:
        from . import cuda

        values, index, inverse, counts = cuda.unique_along(array, axis, request)
    elif is_coded:
        values, index, inverse, counts = columns.unique(series, "ar", request)
    else:
        try:
            values, index, inverse, counts = objects.unique_along(array, axis, request)
        except TypeError as error:
            if axis is None and len(shape) == 2 and array is not ar:
                raise TypeError(
                    "the cells of ar cannot be sorted together; to find its distinct rows, pass "
                    f"axis=0. Without axis, ar is flattened, and {error}"
                ) from error.__cause__
            raise

    if not has_extras:
        return values
    if return_inverse and axis is None:
        inverse = inverse.reshape(shape)
    extras = (index, return_index), (inverse, return_inverse), (counts, return_counts)
    return values, *[extra for extra, is_wanted in extras if is_wanted]


def _read(ar: Any) -> NDArray[Any]:
    """Keep a subclass of ndarray, except memmap and matrix, which the result should not be."""
    if isinstance(ar, np.ndarray) and not isinstance(ar, np.memmap | np.matrix):
        return ar
    return as_array(ar, "ar", exact=True, keep_mask=True)


def _check_axis(axis: Any, ndim: int) -> int:
    try:
        position = operator.index(axis)
    except TypeError:
        raise TypeError(f"axis: integer argument expected, or None; got {axis!r}") from None
    if not -ndim <= position < ndim:
        raise np.exceptions.AxisError(position, ndim)
    return position % ndim


def _check_index_type(index_dtype: Any, length: int) -> np.dtype[Any]:
    try:
        dtype = np.dtype(index_dtype)
    except TypeError:
        raise TypeError(f"index_dtype must be int32 or int64, got {index_dtype!r}") from None
    if dtype not in (INT64, INT32):
        raise ValueError(f"index_dtype must be int32 or int64, got {dtype}")
    if length >= 2**31 and dtype == INT32:
        raise ValueError(f"index_dtype int32 cannot count the {length:,} items of ar; use int64")
    return dtype
