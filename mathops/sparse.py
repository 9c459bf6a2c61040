"""Activations, a masked product and top-k for ``scipy.sparse`` arrays and matrices.

Each works on the stored entries, and returns a new object with the same class and
format. All but `topk` keep the pattern.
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
        Real values in any ``scipy.sparse`` format. Duplicates are summed first.
    workers, device : optional
        As for `mathops.pdist`.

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
    return run.rectify(x, 0.0, math.inf, workers, on_gpu)


def relu6(x: _Sparse, *, workers: int | None = None, device: str | None = None) -> _Sparse:
    r"""
    Clip the entries of a sparse array to the range from 0 to 6.

    .. math:: y = \min(\max(x, 0), 6)

    Parameters
    ----------
    x : sparse array or matrix
        The values, as for `relu`.
    workers, device : optional
        As for `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the pattern of `x`, as from `relu`.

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
    `negative_slope`. The others, and NaN, are kept.

    Parameters
    ----------
    x : sparse array or matrix
        The values, as for `relu`.
    negative_slope : float, optional
        The factor for negative entries. 0 gives `relu`.
    workers, device : optional
        As for `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the pattern of `x`, as from `relu`.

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

    The sum runs over the entries stored in the same row, or more generally at the
    same place on every other axis.

    Parameters
    ----------
    x : sparse array or matrix
        The values, as for `relu`.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers, device : optional
        As for `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the pattern of `x`, as from `relu`.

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
        The values, as for `relu`, in any format but BSR and DIA.
    axis : int, optional
        The axis to normalise along. The default is the last.
    workers, device : optional
        As for `mathops.pdist`.

    Returns
    -------
    sparse array or matrix
        A new object with the pattern of `x`, as from `relu`.

    Raises
    ------
    ValueError
        If `x` is BSR or DIA, in which a result of 0 would stop being an entry.

    See Also
    --------
    softmax : The exponential of this.
    scipy.special.log_softmax : The same for dense arrays.

    Notes
    -----
    Absent entries stay absent. They stand for ``-inf``, although ``toarray``
    shows them as 0.

    A row of ``-inf`` stays ``-inf``. NaN or ``+inf`` makes its own row NaN.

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
        The left matrix, such as queries.
    y : array_like, shape (d, n)
        The right matrix, such as the transpose of keys.
    mask : sparse array or matrix, shape (m, n)
        The entries to compute, in any ``scipy.sparse`` format but BSR and DIA. Its values
        are ignored, and duplicates count once.
    workers, device : optional
        As for `mathops.pdist`. There is no GPU path.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format and pattern of `mask`. Its type is that of
        ``x @ y``, but float64 for integers and float32 for float16, which SciPy lacks.

    Raises
    ------
    TypeError
        If `x` or `y` is sparse or complex, or `mask` is dense.
    ValueError
        If the shapes do not match, or the indices of `mask` are corrupt. Also if it is
        BSR or DIA, in which a result of 0 would stop being an entry.

    See Also
    --------
    softmax : Turn such scores into weights.

    Notes
    -----
    A stored zero of `mask` is an entry.

    Rows of `x` and columns of `y` are read where they lie if they are contiguous and of
    the result's type. Otherwise they are copied, and never more of them than there are
    entries.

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
            "for rows of keys K, pass K.T"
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
        Real values in two dimensions, in any ``scipy.sparse`` format. Duplicates are
        summed first.
    k : int
        How many entries stay in each row, or in each column for ``axis=0``. One with
        fewer stays whole.
    axis : int, optional
        The axis to select along. The default is the last.
    largest : bool, optional
        If False, keep the smallest instead.
    workers, device : optional
        As for `mathops.pdist`. There is no GPU path.

    Returns
    -------
    sparse array or matrix
        A new object with the class, format, shape and type of `x`.

    Raises
    ------
    TypeError
        If `x` is dense or complex.
    ValueError
        If `k` is negative, or `x` is not two-dimensional or has corrupt indices.

    See Also
    --------
    softmax : Share a weight of 1 among the entries that are left.

    Notes
    -----
    Of equal values, the one with the lower index stays. NaN is the first to be dropped,
    whatever `largest` is. A stored zero takes part and an absent entry does not. BSR and
    DIA pad with zeros, so in them a zero counts as absent.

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
            f"{name} is in {x.format.upper()} format, where a result of 0 from {function} would "
            "stop being an entry; convert it with tocsr(), and then call eliminate_zeros() "
            "to drop the padding"
        )


def _check_axis(axis: SupportsIndex, x: Any) -> int:
    axis, ndim = as_integer(axis, "axis"), len(x.shape)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return axis % ndim
