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
    """A report of how two arrays differ, as returned by `mismatch`.

    The fields are read-only, and printing the report gives a short summary. Its truth value is
    True if any entry differs.

    Parameters
    ----------
    count : int
        The number of entries that are not close.
    size : int
        The number of entries that were compared, after broadcasting. Masked entries are not
        counted.
    worst_index : tuple of int or None
        The index of the entry that exceeds its tolerance by the most, or None if all entries
        are close. A NaN counts as the worst. In a tie, this is the first entry in C order.
    max_abs : float
        The largest ``|a - b|`` among the entries that are not close. It is 0 if all are
        close, and NaN if one of them involves a NaN.
    max_rel : float
        The largest ``|a - b| / |b|`` among those entries, with the same special cases.

    See Also
    --------
    mismatch : The function that returns this report.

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
    """Return True if two arrays are equal within a tolerance at every entry.

    As in `numpy.allclose`, an entry is close if ``|a - b| <= atol + rtol * |b|``. The arrays
    are read once, without temporary arrays, and the comparison stops at the first mismatch.

    Parameters
    ----------
    a, b : array_like or sparse array
        The arrays to compare, which broadcast against each other. `b` is the reference for
        the relative tolerance. Sparse arrays are compared by value, without being made dense.
        Masked entries are ignored. The columns of two data frames are matched by name, in the
        order that `a` has them.
    rtol : array_like, default: 1e-5
        The relative tolerance. It broadcasts against `a` and `b`.
    atol : array_like, default: 1e-8
        The absolute tolerance. It broadcasts against `a` and `b`.
    equal_nan : bool, default: False
        Whether a NaN in `a` is close to a NaN at the same position in `b`.
    workers, device : optional
        See `pdist`.

    Returns
    -------
    bool
        True if every entry is close, or if the arrays are empty.

    See Also
    --------
    isclose : The result of the comparison for each entry.
    mismatch : A report of how many entries differ, where, and by how much.

    Notes
    -----
    The arithmetic uses the same types as NumPy's, so float32 arrays are compared in float32.
    Unlike in `numpy.allclose`, integers are subtracted exactly, no intermediate result
    overflows, and an infinity is close only to itself, whatever the tolerance.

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
    """Return a boolean array that says where two arrays are equal within a tolerance.

    As in `numpy.isclose`, an entry is close if ``|a - b| <= atol + rtol * |b|``. See `allclose`
    for the details.

    Parameters
    ----------
    a, b : array_like
        The arrays to compare, which broadcast against each other. `b` is the reference for
        the relative tolerance. Sparse arrays are not accepted, because the result would be
        dense.
    rtol, atol, equal_nan, workers, device : optional
        See `allclose`.

    Returns
    -------
    ndarray of bool
        Whether each entry is close, in the broadcast shape. The result is a scalar if all
        inputs are scalars, and it is masked wherever an input is masked.

    See Also
    --------
    allclose : Whether all entries are close.
    mismatch : A report of how many entries differ, where, and by how much.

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
    """Report how many entries of two arrays are not close, where, and by how much.

    An entry is a mismatch unless ``|a - b| <= atol + rtol * |b|``; see `allclose` for the
    details. The arrays are read once, without temporary arrays.

    Parameters
    ----------
    a, b : array_like or sparse array
        The arrays to compare, as in `allclose`. `b` is the reference for the relative
        tolerance.
    rtol, atol, equal_nan, workers, device : optional
        See `allclose`.

    Returns
    -------
    Mismatch
        A report with the fields `count`, `size`, `worst_index`, `max_abs` and `max_rel`. The
        two maxima are taken over the mismatched entries only.

    See Also
    --------
    allclose : Whether all entries are close.
    isclose : The result of the comparison for each entry.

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
            "mismatch cannot compare arrays that define their own arithmetic, such as quantities "
            f"with units, but a, b, rtol and atol are {names}; bring them to the same units, and "
            "convert them with np.asarray"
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
