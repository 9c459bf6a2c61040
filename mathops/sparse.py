"""Activation functions for ``scipy.sparse`` arrays and matrices.

Each works on the stored entries, and returns a new object with the same class,
format and pattern.
"""

import math
from typing import Any, SupportsFloat, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._base.device import is_cupy_sparse, runs_on_gpu
from ._base.threads import check_workers, thread_count
from ._base.validation import (
    arithmetic_type,
    as_integer,
    as_real_number,
    float_result_type,
    is_sparse,
    require_real,
)
from ._sparse_ops.cpu import activation
from ._sparse_ops.entries import Entries, Groups, Runs, read_entries

__all__ = ["leaky_relu", "log_softmax", "relu", "relu6", "softmax"]

_Sparse = TypeVar("_Sparse")

_NANOSECONDS_PER_RECTIFIED_ENTRY = 0.3
_NANOSECONDS_PER_SOFTMAX_ENTRY = 2


def relu(x: _Sparse, *, workers: int | None = None, device: str | None = None) -> _Sparse:
    r"""
    Replace the negative entries of a sparse array with zero.

    .. math:: y = \max(x, 0)

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    workers : int, optional
        The most threads to use. The default is every core available, and a
        negative number counts back from that. The result does not depend on it.
    device : str, optional
        Where to compute. The default is where the data is.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `x`. Floating types
        are kept, and integers and booleans give float64.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If the indices of `x` are corrupt.

    See Also
    --------
    relu6 : Also limit the entries to 6.
    leaky_relu : Scale the negative entries instead.

    Notes
    -----
    NaN is kept. The zeros that this makes stay stored; the result's
    ``eliminate_zeros`` method drops them.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> y = mathops.sparse.relu(csr_array([[-2.0, 0.0, 3.0]]))
    >>> y.toarray()
    array([[0., 0., 3.]])
    >>> y.nnz
    2
    """
    on_gpu = _check(x, "np.maximum(x, 0)", workers, device)
    return _rectify(x, 0.0, math.inf, workers, on_gpu)


def relu6(x: _Sparse, *, workers: int | None = None, device: str | None = None) -> _Sparse:
    r"""
    Clip the entries of a sparse array to the range from 0 to 6.

    .. math:: y = \min(\max(x, 0), 6)

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    workers : int, optional
        The most threads to use. The default is every core available, and a
        negative number counts back from that. The result does not depend on it.
    device : str, optional
        Where to compute. The default is where the data is.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `x`. Floating types
        are kept, and integers and booleans give float64.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If the indices of `x` are corrupt.

    See Also
    --------
    relu : The same with no upper limit.

    Notes
    -----
    NaN is kept, and the zeros that this makes stay stored.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mathops.sparse.relu6(csr_array([[-2.0, 3.0, 8.0]])).toarray()
    array([[0., 3., 6.]])
    """
    on_gpu = _check(x, "np.clip(x, 0, 6)", workers, device)
    return _rectify(x, 0.0, 6.0, workers, on_gpu)


def leaky_relu(
    x: _Sparse,
    negative_slope: SupportsFloat = 0.01,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> _Sparse:
    """
    Scale the negative entries of a sparse array.

    An entry :math:`x < 0` becomes :math:`a x`, where :math:`a` is
    `negative_slope`. The others, and NaN, are kept.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    negative_slope : float, optional
        The factor for negative entries. 0 gives `relu`.
    workers : int, optional
        The most threads to use. The default is every core available, and a
        negative number counts back from that. The result does not depend on it.
    device : str, optional
        Where to compute. The default is where the data is.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `x`. Floating types
        are kept, and integers and booleans give float64.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If the indices of `x` are corrupt.

    See Also
    --------
    relu : Replace the negative entries with zero.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mathops.sparse.leaky_relu(csr_array([[-2.0, 0.0, 3.0]]), 0.25).toarray()
    array([[-0.5,  0. ,  3. ]])
    """
    slope = as_real_number(negative_slope, "negative_slope")
    on_gpu = _check(x, "np.where(x < 0, negative_slope * x, x)", workers, device)
    return _rectify(x, slope, math.inf, workers, on_gpu)


def softmax(
    x: _Sparse, axis: SupportsIndex = -1, *, workers: int | None = None, device: str | None = None
) -> _Sparse:
    r"""
    Compute the softmax of the stored entries along an axis.

    .. math:: y_i = \frac{e^{x_i}}{\sum_j e^{x_j}}

    The sum runs over the entries stored in the same row, or more generally at the
    same place on every other axis.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers : int, optional
        The most threads to use. The default is every core available, and a
        negative number counts back from that. The result does not depend on it.
    device : str, optional
        Where to compute. The default is where the data is.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `x`. Floating types
        are kept, and integers and booleans give float64.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If the indices of `x` are corrupt.

    See Also
    --------
    log_softmax : The logarithm of this, without underflow.
    scipy.special.softmax : The same for dense arrays.

    Notes
    -----
    A stored zero takes part, and an absent entry counts as ``-inf``. BSR and DIA
    pad with zeros, so in them a zero counts as absent and stays 0.

    An empty row stays empty, and a row of ``-inf`` gives zeros. NaN or ``+inf``
    makes its own row NaN. Large values do not overflow.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> x = csr_array([[1.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.0, 900.0, 1.0]])
    >>> mathops.sparse.softmax(x).toarray()
    array([[0.5, 0. , 0.5],
           [0. , 0. , 0. ],
           [0. , 1. , 0. ]])
    >>> mathops.sparse.softmax(x, axis=0).toarray()
    array([[1. , 0. , 0.5],
           [0. , 0. , 0. ],
           [0. , 1. , 0.5]])
    """
    on_gpu = _check(x, "scipy.special.softmax", workers, device)
    return _softmax(x, axis, False, workers, on_gpu)


def log_softmax(
    x: _Sparse, axis: SupportsIndex = -1, *, workers: int | None = None, device: str | None = None
) -> _Sparse:
    r"""
    Compute the logarithm of the softmax of the stored entries along an axis.

    .. math:: y_i = x_i - \log \sum_j e^{x_j}

    The sum runs over the same entries as in `softmax`.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers : int, optional
        The most threads to use. The default is every core available, and a
        negative number counts back from that. The result does not depend on it.
    device : str, optional
        Where to compute. The default is where the data is.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `x`. Floating types
        are kept, and integers and booleans give float64.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If the indices of `x` are corrupt.

    See Also
    --------
    softmax : The exponential of this.
    scipy.special.log_softmax : The same for dense arrays.

    Notes
    -----
    Absent entries stay absent. They stand for ``-inf``, although ``toarray``
    shows them as 0. In BSR and DIA a zero counts as absent and stays 0.

    A row of ``-inf`` stays ``-inf``. NaN or ``+inf`` makes its own row NaN.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mathops.sparse.log_softmax(csr_array([[1.0, 0.0, 901.0]])).data
    array([-900.,    0.])
    """
    on_gpu = _check(x, "scipy.special.log_softmax", workers, device)
    return _softmax(x, axis, True, workers, on_gpu)


def _check(x: Any, dense_function: str, workers: int | None, device: str | None) -> bool:
    """Refuse dense input, and tell whether to run on a GPU."""
    on_gpu = runs_on_gpu(device, x)
    if on_gpu:
        check_workers(workers)
    if not (is_sparse(x) or is_cupy_sparse(x)):
        raise TypeError(
            f"x must be a scipy.sparse array or matrix, got {type(x).__name__}; "
            f"for dense input use {dense_function}"
        )
    return on_gpu


def _gpu() -> Any:
    from ._sparse_ops.cuda import run as gpu

    return gpu


def _read(x: Any, workers: int | None) -> Entries:
    entries = read_entries(x, workers)
    require_real(entries.data.dtype, "x")
    return entries


def _rectify(x: Any, slope: float, ceiling: float, workers: int | None, on_gpu: bool) -> Any:
    if on_gpu and not is_sparse(x):
        return _gpu().rectify_resident(x, slope, ceiling)
    entries = _read(x, workers)
    values = _values(entries)
    if on_gpu:
        return _result(entries, _gpu().rectify(values, slope, ceiling))
    threads = thread_count(workers, len(values) * _NANOSECONDS_PER_RECTIFIED_ENTRY)
    return _result(entries, activation.rectify(values, slope, ceiling, threads))


def _softmax(x: Any, axis: SupportsIndex, is_log: bool, workers: int | None, on_gpu: bool) -> Any:
    axis, ndim = as_integer(axis, "axis"), len(x.shape)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    if on_gpu and not is_sparse(x):
        return _gpu().softmax_resident(x, axis % ndim, is_log)
    entries = _read(x, workers)
    values = _values(entries)
    lanes, present = entries.lanes(axis % ndim)
    if present is None:
        return _result(entries, _softmax_lanes(values, lanes, is_log, workers, on_gpu))
    padded = np.zeros_like(values)
    padded[present] = _softmax_lanes(values[present], lanes, is_log, workers, on_gpu)
    return _result(entries, padded)


def _softmax_lanes(
    values: NDArray[Any], lanes: Runs | Groups, is_log: bool, workers: int | None, on_gpu: bool
) -> NDArray[Any]:
    if on_gpu:
        return _gpu().softmax(values, lanes, is_log)
    lane_count = len(lanes.indptr) if isinstance(lanes, Runs) else lanes.bound
    threads = thread_count(workers, (len(values) + lane_count) * _NANOSECONDS_PER_SOFTMAX_ENTRY)
    if isinstance(lanes, Runs):
        return activation.softmax_rows(values, lanes.indptr, is_log, threads)
    return activation.softmax_groups(values, lanes.numbers, lanes.bound, is_log, threads)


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
