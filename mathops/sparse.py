"""Activations, a masked product and top-k for ``scipy.sparse`` arrays and matrices.

Each function works on the stored entries only, and returns a new object with the same class
and format as its sparse input. All except `topk` also keep the sparsity pattern.
"""

from __future__ import annotations

import math
from typing import Any, SupportsFloat, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._base.device import check_device, is_cupy_sparse, runs_on_gpu
from ._base.reader import as_real_array
from ._base.threads import check_workers
from ._base.validation import as_integer, as_real_number, is_sparse
from ._sparse_ops import attention, run

__all__ = ["leaky_relu", "log_softmax", "masked_matmul", "relu", "relu6", "softmax", "topk"]

_Sparse = TypeVar("_Sparse")


def relu(x: _Sparse, *, workers: int | None = None, device: str | None = None) -> _Sparse:
    r"""
    Replace the negative entries of a sparse array with zero.

    .. math:: y = \max(x, 0)

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicate entries are summed first.
    workers, device : optional
        See `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `x`. Floating-point
        input keeps its dtype, and integers and booleans give float64.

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
    NaN stays NaN. Entries that become zero remain stored, as explicit zeros. Call the
    result's ``eliminate_zeros`` method to remove them.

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
    return run.rectify(x, 0.0, math.inf, workers, on_gpu)


def relu6(x: _Sparse, *, workers: int | None = None, device: str | None = None) -> _Sparse:
    r"""
    Clip the entries of a sparse array to the range from 0 to 6.

    .. math:: y = \min(\max(x, 0), 6)

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicate entries are summed first.
    workers, device : optional
        See `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `x`. Floating-point
        input keeps its dtype, and integers and booleans give float64.

    See Also
    --------
    relu : The same with no upper limit.

    Notes
    -----
    NaN stays NaN. Entries that become zero remain stored, as explicit zeros.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mathops.sparse.relu6(csr_array([[-2.0, 3.0, 8.0]])).toarray()
    array([[0., 3., 6.]])
    """
    on_gpu = _check(x, "np.clip(x, 0, 6)", workers, device)
    return run.rectify(x, 0.0, 6.0, workers, on_gpu)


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
    `negative_slope`. All other entries, including NaN, are unchanged.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicate entries are summed first.
    negative_slope : float, optional
        The factor for negative entries. The default is 0.01, and 0 gives the same result
        as `relu`.
    workers, device : optional
        See `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `x`. Floating-point
        input keeps its dtype, and integers and booleans give float64.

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
    return run.rectify(x, slope, math.inf, workers, on_gpu)


def softmax(
    x: _Sparse, axis: SupportsIndex = -1, *, workers: int | None = None, device: str | None = None
) -> _Sparse:
    r"""
    Compute the softmax of the stored entries along an axis.

    .. math:: y_i = \frac{e^{x_i}}{\sum_j e^{x_j}}

    By default, the sum runs over the entries that are stored in the same row. In general,
    it runs over the stored entries whose indices differ only along `axis`.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in any ``scipy.sparse`` format. Duplicate entries are summed first.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers, device : optional
        See `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `x`. Floating-point
        input keeps its dtype, and integers and booleans give float64.

    See Also
    --------
    log_softmax : The logarithm of the softmax, computed without underflow.
    scipy.special.softmax : The same for dense arrays.

    Notes
    -----
    An explicitly stored zero counts as the value 0, and an entry that is not stored counts
    as ``-inf``. The BSR and DIA formats pad their data with zeros, so in those formats
    every zero counts as not stored, and stays 0.

    An empty row stays empty, and a row whose entries are all ``-inf`` gives zeros. A row
    that has a NaN or ``+inf`` gives NaN in all its entries. Large values do not overflow.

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
    return run.softmax(x, _check_axis(axis, x), False, workers, on_gpu)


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
        Real values in any ``scipy.sparse`` format except BSR and DIA. Duplicate entries are
        summed first.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers, device : optional
        See `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `x`. Floating-point
        input keeps its dtype, and integers and booleans give float64.

    Raises
    ------
    ValueError
        If `x` is in BSR or DIA format, where a result of 0 could not be told from padding.

    See Also
    --------
    softmax : The exponential of the result.
    scipy.special.log_softmax : The same for dense arrays.

    Notes
    -----
    Entries that are not stored in `x` are not stored in the result either. They stand for
    ``-inf``, although ``toarray`` shows them as 0.

    A row whose entries are all ``-inf`` is unchanged. A row that has a NaN or ``+inf``
    gives NaN in all its entries.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mathops.sparse.log_softmax(csr_array([[1.0, 0.0, 901.0]])).data
    array([-900.,    0.])
    """
    on_gpu = _check(x, "scipy.special.log_softmax", workers, device)
    _refuse_padding(x, "x", "log_softmax")
    return run.softmax(x, _check_axis(axis, x), True, workers, on_gpu)


def masked_matmul(
    x: ArrayLike,
    y: ArrayLike,
    mask: _Sparse,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> _Sparse:
    r"""
    Compute the product of two dense matrices at the stored entries of a mask.

    .. math:: z_{ij} = \sum_k x_{ik} y_{kj} \quad \text{where } (i, j) \text{ is stored}

    Parameters
    ----------
    x : array_like, shape (m, d)
        The left matrix, such as the queries in attention.
    y : array_like, shape (d, n)
        The right matrix, such as the transposed keys in attention.
    mask : sparse array or matrix, shape (m, n)
        Its stored entries are the ones to compute. Their values are ignored, and duplicate
        entries count once. It may have any ``scipy.sparse`` format except BSR and DIA.
    workers, device : optional
        See `mathops.pdist`. This function runs only on the CPU.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and sparsity pattern of `mask`. Its dtype is that
        of ``x @ y``, except that integers give float64, and that float16, which
        ``scipy.sparse`` does not support, gives float32.

    Raises
    ------
    TypeError
        If `x` or `y` is sparse or complex, or `mask` is dense.
    ValueError
        If the shapes do not match, or the indices of `mask` are corrupt. Also if `mask` is
        in BSR or DIA format, where a result of 0 could not be told from padding.

    See Also
    --------
    softmax : Turn the resulting scores into attention weights.

    Notes
    -----
    The product is also computed where `mask` stores an explicit zero.

    The rows of `x` and the columns of `y` are used without a copy if they are contiguous and
    have the dtype of the result. Otherwise they are copied, but no more rows or columns are
    copied than `mask` has entries.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> mask = csr_array([[1, 0], [1, 1]])
    >>> mathops.sparse.masked_matmul([[1, 2], [3, 4]], [[5, 6], [7, 8]], mask).toarray()
    array([[19.,  0.],
           [43., 50.]])
    """
    shape = _check_matrix(mask, "mask", "masked_matmul", "x @ y", device, x, y)
    _refuse_padding(mask, "mask", "masked_matmul")
    left, right = as_real_array(x, "x"), as_real_array(y, "y")
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != len(right):
        raise ValueError(
            f"x and y must have shapes (m, d) and (d, n), got {left.shape} and {right.shape}; "
            "if y has shape (n, d), pass y.T"
        )
    if shape != (len(left), right.shape[1]):
        raise ValueError(
            f"mask must have the shape of x @ y, {len(left), right.shape[1]}; got {shape}"
        )
    return attention.masked_matmul(left, right, mask, workers)


def topk(
    x: _Sparse,
    k: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    largest: bool = True,
    workers: int | None = None,
    device: str | None = None,
) -> _Sparse:
    """
    Keep the `k` largest stored entries along an axis, and drop the rest.

    Parameters
    ----------
    x : sparse array or matrix
        Real values in two dimensions, in any ``scipy.sparse`` format. Duplicate entries
        are summed first.
    k : int
        The number of entries to keep in each row, or in each column for ``axis=0``. A row
        with fewer than `k` stored entries keeps them all.
    axis : int, optional
        The axis to select along. The default is the last.
    largest : bool, optional
        If False, keep the `k` smallest entries instead. The default is True.
    workers, device : optional
        See `mathops.pdist`. This function runs only on the CPU.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format, shape and dtype of `x`.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If `k` is negative, or `x` is not two-dimensional or has corrupt indices.

    See Also
    --------
    softmax : Turn the remaining entries into weights that sum to 1.

    Notes
    -----
    Ties are broken in favour of the lower index. NaN entries are dropped first, whether
    `largest` is true or false.

    An explicitly stored zero can be selected, but an entry that is not stored cannot. The
    BSR and DIA formats pad their data with zeros, so in those formats every zero counts as
    not stored.

    Examples
    --------
    >>> import mathops
    >>> from scipy.sparse import csr_array
    >>> x = csr_array([[2, 5, 2, 1], [0, -3, 0, 0]])
    >>> mathops.sparse.topk(x, 2).toarray()
    array([[ 2,  5,  0,  0],
           [ 0, -3,  0,  0]])
    """
    _check_matrix(x, "x", "topk", "np.partition", device)
    count = as_integer(k, "k")
    if count < 0:
        raise ValueError(f"k must not be negative, got {count}")
    return attention.topk(x, count, _check_axis(axis, x), bool(largest), workers)


def _check_matrix(
    x: Any, name: str, function: str, dense_function: str, device: str | None, *others: object
) -> tuple[int, int]:
    """Require a sparse matrix, for a function that runs only on the CPU. Return its shape."""
    check_device(device, x, *others, what=f"sparse.{function}")
    _require_sparse(x, name, dense_function)
    if x.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional, got shape {x.shape}")
    return x.shape


def _check(x: Any, dense_function: str, workers: int | None, device: str | None) -> bool:
    """Refuse dense input, and tell whether to run on a GPU."""
    on_gpu = runs_on_gpu(device, x)
    if on_gpu:
        check_workers(workers)
    _require_sparse(x, "x", dense_function)
    return on_gpu


def _require_sparse(x: object, name: str, dense_function: str) -> None:
    if not (is_sparse(x) or is_cupy_sparse(x)):
        raise TypeError(
            f"{name} must be a scipy.sparse array or matrix, got {type(x).__name__}; "
            f"for dense input use {dense_function}"
        )


def _refuse_padding(x: Any, name: str, function: str) -> None:
    """Refuse the formats that cannot tell a result of 0 from the zeros that they pad with."""
    if x.format in ("bsr", "dia"):
        raise ValueError(
            f"{name} is in {x.format.upper()} format, where a result of 0 from {function} could "
            "not be told from padding; convert it with tocsr(), and then call eliminate_zeros() "
            "to drop the padding"
        )


def _check_axis(axis: SupportsIndex, x: Any) -> int:
    axis, ndim = as_integer(axis, "axis"), len(x.shape)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim
