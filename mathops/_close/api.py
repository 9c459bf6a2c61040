"""Whether two arrays are equal within a tolerance, and where they are not."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mathops._base.byte_passes import count_masked
from mathops._base.device import runs_on_gpu
from mathops._base.units import common_unit
from mathops._base.validation import is_sparse

from .cpu import dense
from .cpu import sparse as close_sparse
from .operands import defers_to_numpy, read_operands, unravel


@dataclasses.dataclass(frozen=True)
class Mismatch:
    """
    How two arrays differ, as `mismatch` reports it.

    The fields are read-only, and ``str`` gives a summary for people to read. The report is
    true if anything differs.

    Parameters
    ----------
    count : int
        The number of entries that are not close.
    size : int
        The number of entries compared, after broadcasting. Masked ones are left out.
    worst_index : tuple of int or None
        The entry furthest past its bound, or None if all are close. A NaN is
        furthest, and of equals the first in C order is given.
    max_abs : float
        The largest ``|a - b|`` among the mismatches: 0 if there are none, and NaN
        if one involves a NaN.
    max_rel : float
        The largest ``|a - b| / |b|`` among the mismatches, likewise.

    See Also
    --------
    mismatch : Makes this report.

    Examples
    --------
    >>> import mathops
    >>> mathops.mismatch([1.0, 3.0], [1.0, 2.0])
    Mismatch(count=1, size=2, worst_index=(1,), max_abs=1.0, max_rel=0.5)
    """

    count: int
    size: int
    worst_index: tuple[int, ...] | None
    max_abs: float
    max_rel: float

    def __bool__(self) -> bool:
        return bool(self.count)

    def __str__(self) -> str:
        if not self.count:
            return f"All {self.size:,} entries are close"
        return (
            f"Mismatched entries: {self.count:,} of {self.size:,} "
            f"({100 * self.count / self.size:.3g}%)\n"
            f"Worst index: {self.worst_index}\n"
            f"Largest absolute difference: {self.max_abs:.6g}\n"
            f"Largest relative difference: {self.max_rel:.6g}"
        )


def allclose(
    a: Any,
    b: Any,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> bool:
    """
    Tell whether two arrays are equal within a tolerance at every entry.

    The rule is NumPy's, ``|a - b| <= atol + rtol * |b|``. The arrays are read once,
    with no temporaries, and only as far as the first mismatch.

    Parameters
    ----------
    a, b : array_like or sparse array
        The values, which broadcast together. `b` is the reference. Sparse input is
        compared by value and never densified. Masked entries are left out. The columns of
        frames are matched by name, in the order of `a`.
    rtol : array_like, default: 1e-5
        The relative tolerance. It broadcasts with `a` and `b`.
    atol : array_like, default: 1e-8
        The absolute tolerance. It broadcasts with `a` and `b`.
    equal_nan : bool, default: False
        Whether a NaN is close to a NaN.
    workers, device : optional
        As for `pdist`.

    Returns
    -------
    bool
        True if every entry is close, or if there are none.

    See Also
    --------
    isclose : The answer for each entry.
    mismatch : How many entries differ, where, and by how much.

    Notes
    -----
    The arithmetic runs in NumPy's types, so float32 is compared in float32. Unlike in
    `numpy.allclose`, integers are subtracted exactly, nothing overflows, and an infinity
    is close only to itself whatever the tolerance.

    Examples
    --------
    >>> import mathops
    >>> mathops.allclose([1e10, 1e-8], [1.00001e10, 1e-9])
    True
    >>> mathops.allclose([2**60 + 1], [2**60], rtol=0, atol=0)
    False
    """
    if runs_on_gpu(device, a, b, rtol, atol):
        from .cuda import run as gpu

        return gpu.all_close((a, b, rtol, atol), equal_nan, workers)
    if (
        workers is None
        and (plain := dense.all_close_if_plain(a, b, rtol, atol, equal_nan)) is not None
    ):
        return plain
    if defers_to_numpy(a, b, rtol, atol):
        return bool(np.allclose(a, b, rtol, atol, equal_nan))
    operands, mask = read_operands((a, b, rtol, atol), equal_nan, workers)
    if is_sparse(a) or is_sparse(b):
        return close_sparse.all_close(operands)
    return dense.count_misses(operands, mask=mask) == 0


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> NDArray[np.bool_]:
    """
    Tell for each entry whether two arrays are equal within a tolerance.

    The rule is NumPy's, ``|a - b| <= atol + rtol * |b|``, as described under `allclose`.

    Parameters
    ----------
    a, b : array_like
        The values, which broadcast together. `b` is the reference. Sparse input is
        refused, since the result would be dense.
    rtol, atol, equal_nan, workers, device : optional
        As for `allclose`.

    Returns
    -------
    ndarray of bool
        The answers, in the broadcast shape: a scalar if all input is, and masked
        wherever an input is.

    See Also
    --------
    allclose : Whether all entries are close.
    mismatch : How many entries differ, where, and by how much.

    Examples
    --------
    >>> import numpy as np
    >>> import mathops
    >>> mathops.isclose([1.0, np.inf, np.nan], [1.000001, np.inf, np.nan])
    array([ True,  True, False])
    """
    on_gpu = runs_on_gpu(device, a, b, rtol, atol)
    if is_sparse(a) or is_sparse(b):
        raise TypeError(
            f"isclose would give a dense result for the sparse {'a' if is_sparse(a) else 'b'}; "
            "use allclose or mismatch, or call toarray() first"
        )
    if on_gpu:
        from .cuda import run as gpu

        result, mask = gpu.is_close((a, b, rtol, atol), equal_nan, workers)
    elif defers_to_numpy(a, b, rtol, atol):
        return np.isclose(a, b, rtol, atol, equal_nan)
    else:
        operands, mask = read_operands((a, b, rtol, atol), equal_nan, workers)
        result = dense.is_close(operands)
    if mask is not None:
        return np.ma.MaskedArray(result, mask)[()]
    for x in a, b:
        if type(x) is not np.ndarray and isinstance(x, np.ndarray):
            return x.__array_wrap__(result)[()]
    return result if result.ndim else result[()]


def mismatch(
    a: Any,
    b: Any,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> Mismatch:
    """
    Report how many entries of two arrays are not close, where, and by how much.

    An entry is a mismatch unless ``|a - b| <= atol + rtol * |b|``, as described under
    `allclose`. The arrays are read once, with no temporaries.

    Parameters
    ----------
    a, b : array_like or sparse array
        The values and their reference, as for `allclose`.
    rtol, atol, equal_nan, workers, device : optional
        As for `allclose`.

    Returns
    -------
    Mismatch
        A report with `count`, `size`, `worst_index`, `max_abs` and `max_rel`. The
        maxima cover the mismatches only.

    See Also
    --------
    allclose : Whether all entries are close.
    isclose : The answer for each entry.

    Examples
    --------
    >>> import mathops
    >>> print(mathops.mismatch([[1.0, 2.0], [3.0, 5.0]], [[1.0, 2.5], [3.0, 4.0]]))
    Mismatched entries: 2 of 4 (50%)
    Worst index: (1, 1)
    Largest absolute difference: 1
    Largest relative difference: 0.25
    """
    on_gpu = runs_on_gpu(device, a, b, rtol, atol)
    if defers_to_numpy(a, b, rtol, atol):
        names = ", ".join(type(x).__name__ for x in (a, b, rtol, atol))
        raise TypeError(
            f"a, b, rtol and atol must have plain arithmetic, got {names}; "
            "convert them with np.asarray, in the same units"
        )
    if not type(a) is type(b) is np.ndarray:
        common_unit({"a": a, "b": b, "atol": atol})  # of lists of quantities, and of table columns
    if on_gpu:
        from .cuda import run as gpu

        misses, operands, mask = gpu.find_misses((a, b, rtol, atol), equal_nan, workers)
        size = math.prod(operands.shape)
        if mask is not None and misses.worst is not None:  # which is among those not masked
            worst = unravel(int(np.flatnonzero(~mask)[misses.worst[0]]), mask.shape)
            misses = misses._replace(worst=worst)
    else:
        operands, mask = read_operands((a, b, rtol, atol), equal_nan, workers)
        size = math.prod(operands.shape) - (0 if mask is None else count_masked(mask, workers))
        if is_sparse(a) or is_sparse(b):
            misses = close_sparse.find_misses(operands)
        else:
            misses = dense.find_misses(operands, mask=mask)
    return Mismatch(misses.total, size, misses.worst, misses.max_abs, misses.max_rel)
