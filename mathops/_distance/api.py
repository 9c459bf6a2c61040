"""Distances between rows: `pdist`, `cdist`, `rowdist` and `pairwise_distance`."""

from __future__ import annotations

import functools
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.reader import as_real_array
from mathops._base.units import common_unit
from mathops._base.validation import MatrixLike, as_real_number

from .labels import match_columns
from .pairs import Pairs
from .parameters import MetricLike
from .reading import read_pairs
from .run import compute_distances
from .small_calls import small_distances

Float = TypeVar("Float", bound=np.floating[Any])
Whole = NDArray[np.integer[Any] | np.bool_]


@overload
def pdist(
    X: MatrixLike, metric: MetricLike = ..., *, out: NDArray[Float], **params: Any
) -> NDArray[Float]: ...
@overload
def pdist(
    X: MatrixLike, metric: MetricLike = ..., *, out: None = ..., dtype: type[Float], **params: Any
) -> NDArray[Float]: ...
@overload
def pdist(
    X: NDArray[Float],
    metric: MetricLike = ...,
    *,
    out: None = ...,
    dtype: None = ...,
    **params: Any,
) -> NDArray[Float]: ...
@overload
def pdist(
    X: Whole, metric: MetricLike = ..., *, out: None = ..., dtype: None = ..., **params: Any
) -> NDArray[np.float64]: ...
@overload
def pdist(X: MatrixLike, metric: MetricLike = ..., **params: Any) -> NDArray[np.floating[Any]]: ...
def pdist(
    X: MatrixLike,
    metric: MetricLike = None,
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.floating[Any]]:
    r"""Compute the distance between each two rows of one set.

    Parameters
    ----------
    X : array_like or sparse array, shape (..., n, d)
        `n` points with `d` coordinates each. Leading axes are batches.
    metric : str, float or callable, optional
        A name, a number `p` for the Minkowski distance, or a function of two rows, which
        may be a `scipy.LowLevelCallable`. The default is Euclidean, or Minkowski if `p` is
        given. :ref:`metrics` has the formulas and aliases of the names:

        - Norms: "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski",
          "seuclidean", "mahalanobis".
        - Angles: "cosine", "correlation", and "haversine" for places on a globe.
        - Inner products: "negative_dot", which is least where the product is largest.
        - Counts and shares: "braycurtis", "canberra", "jensenshannon".
        - Tables with gaps: "nan_euclidean", "nan_correlation", and "gower" for mixed columns.
        - Codes and bits: "hamming", "jaccard" (or "tanimoto"), "dice", "rogerstanimoto",
          "russellrao", "sokalsneath", "yule".
    out : ndarray, optional
        A contiguous floating array of the result's shape, such as a `numpy.memmap`.
        The arithmetic runs in the wider of its type and the input's.
    dtype : dtype, optional
        The type of the arithmetic and the result. By default floats keep their type,
        and integers and booleans give float64.
    workers : int, optional
        The most threads to use. The default is every available core, and a negative
        number counts back from that. The result does not depend on it.
    device : {None, "cpu", "cuda"}, optional
        Where to compute. The default is where the data are; see :doc:`/guide/gpu`.
    progress : bool, optional
        Show a progress bar. This needs tqdm.
    **params
        The metric's parameters: `p`, weights `w`, variances `V`, an inverse covariance
        `VI`, periods `boxsize`, a table's `categorical` and `ranges`, or the number of
        `packed_bits` in rows from `numpy.packbits`. A callable gets them as they are.

    Returns
    -------
    ndarray, shape (..., n * (n - 1) // 2)
        The condensed distances: those of row 0 to rows 1, 2, ..., then those of row 1
        to rows 2, 3, ..., as `scipy.cluster.hierarchy.linkage` takes them.

    Raises
    ------
    ValueError
        If the metric :ref:`would misread a value <refused-values>`, or a distance is too
        large for a float16 result.

    See Also
    --------
    cdist : Distances between two sets.
    squareform : The square matrix of a condensed vector.
    kneighbors : Each row's nearest rows, without the whole matrix.

    Notes
    -----
    The Minkowski distance is

    .. math:: d(u, v) = \Big(\sum_i w_i |u_i - v_i|^p\Big)^{1/p}.

    `p` may be any number but NaN: 0 counts the columns that differ, ``inf`` takes the
    largest difference and ``-inf`` the smallest. :doc:`/guide/accuracy` gives the
    bounds on the error.

    Examples
    --------
    >>> import numpy as np
    >>> from mathops import pdist
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> pdist(X)
    array([ 5., 10.,  5.])
    >>> pdist(X, "cityblock", w=[1, 10])
    array([43., 86., 43.])

    Near points far from the origin stay apart:

    >>> pdist(np.float32([[30000, 1], [30001, 1]]))
    array([1.], dtype=float32)
    """
    if out is dtype is workers is device is None and not progress:
        result = small_distances("condensed", X, X, metric, params)
        if result is not None:
            return result
    read = functools.partial(_read, "condensed", metric, dtype, workers)
    return compute_distances(read, {"X": X}, params, out, workers, device, progress)


@overload
def cdist(
    XA: MatrixLike, XB: MatrixLike, metric: MetricLike = ..., *, out: NDArray[Float], **params: Any
) -> NDArray[Float]: ...
@overload
def cdist(
    XA: MatrixLike,
    XB: MatrixLike,
    metric: MetricLike = ...,
    *,
    out: None = ...,
    dtype: type[Float],
    **params: Any,
) -> NDArray[Float]: ...
@overload
def cdist(
    XA: NDArray[Float],
    XB: NDArray[Float],
    metric: MetricLike = ...,
    *,
    out: None = ...,
    dtype: None = ...,
    **params: Any,
) -> NDArray[Float]: ...
@overload
def cdist(
    XA: Whole,
    XB: Whole,
    metric: MetricLike = ...,
    *,
    out: None = ...,
    dtype: None = ...,
    **params: Any,
) -> NDArray[np.float64]: ...
@overload
def cdist(
    XA: MatrixLike, XB: MatrixLike, metric: MetricLike = ..., **params: Any
) -> NDArray[np.floating[Any]]: ...
def cdist(
    XA: MatrixLike,
    XB: MatrixLike,
    metric: MetricLike = None,
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.floating[Any]]:
    """Compute the distance from each row of one set to each row of another.

    Parameters
    ----------
    XA : array_like or sparse array, shape (..., m, d)
        The first set. Leading axes are batches, and broadcast against those of `XB`.
    XB : array_like or sparse array, shape (..., n, d)
        The second set. The columns of two frames are :ref:`matched by name <names>`.
    metric, out, dtype, workers, device, progress, **params : optional
        As for `pdist`. A missing `V` or `VI` is estimated from both sets together.

    Returns
    -------
    ndarray, shape (..., m, n)
        Entry ``[i, j]`` is the distance from ``XA[i]`` to ``XB[j]``.

    See Also
    --------
    pdist : Distances within one set.
    rowdist : Distances between matching rows only.

    Notes
    -----
    ``cdist(X, X)`` is exactly symmetric, and off the diagonal it equals
    ``squareform(pdist(X))``.

    Examples
    --------
    >>> from mathops import cdist
    >>> cdist([[1, 0], [0, 2]], [[3, 0], [0, 1], [-1, 0]], "cosine")
    array([[0., 1., 2.],
           [1., 0., 1.]])
    """
    if out is dtype is workers is device is None and not progress:
        result = small_distances("matrix", XA, XB, metric, params)
        if result is not None:
            return result
    read = functools.partial(_read, "matrix", metric, dtype, workers)
    return compute_distances(read, {"XA": XA, "XB": XB}, params, out, workers, device, progress)


def rowdist(
    XA: MatrixLike,
    XB: MatrixLike,
    metric: MetricLike = None,
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.floating[Any]]:
    """Compute the distance from each row of one array to the same row of another.

    Parameters
    ----------
    XA, XB : array_like or sparse array, shape (..., d)
        The rows. All axes but the last broadcast, so either may be a single vector.
    metric, out, dtype, workers, device, progress, **params : optional
        As for `pdist`. A missing `V` or `VI` is estimated from both arrays together.

    Returns
    -------
    ndarray
        The distances, in the broadcast shape without the last axis. Two vectors give
        a scalar.

    See Also
    --------
    cdist : Distances between all rows of two sets.

    Examples
    --------
    >>> from mathops import rowdist
    >>> rowdist([[0, 0], [1, 1]], [[3, 4], [1, 1]])
    array([5., 0.])
    >>> rowdist([[0, 0], [1, 1]], [2, 5], "chebyshev")
    array([5., 4.])
    """
    if out is dtype is workers is device is None and not progress:
        result = small_distances("paired", XA, XB, metric, params)
        if result is not None:
            return result
    read = functools.partial(_read, "paired", metric, dtype, workers)
    result = compute_distances(read, {"XA": XA, "XB": XB}, params, out, workers, device, progress)
    return result[()] if out is None and not result.ndim else result


def pairwise_distance(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    *,
    workers: int | None = None,
    device: str | None = None,
) -> NDArray[np.floating[Any]]:
    r"""Compute the p-norm of ``x - y + epsilon`` over the last axis, as PaddlePaddle does.

    Parameters
    ----------
    x, y : array_like, shape (..., d)
        The rows. They broadcast against each other.
    p : float, optional
        The order of the norm: any number but NaN.
    epsilon : float, optional
        Added to each difference.
    keepdim : bool, optional
        Keep the last axis, with length 1.
    workers, device : optional
        As for `pdist`.

    Returns
    -------
    ndarray
        The norms, in the broadcast shape without the last axis, unless `keepdim`.

    See Also
    --------
    rowdist : The same without `epsilon`, for any metric.

    Notes
    -----
    .. math:: d(x, y) = \Big(\sum_i |x_i - y_i + \epsilon|^p\Big)^{1/p}

    `epsilon` makes this asymmetric, and non-zero for equal rows. For a true distance,
    use `rowdist`.

    Examples
    --------
    >>> from mathops import pairwise_distance
    >>> pairwise_distance([[1, 3], [3, 5]], [[5, 6], [7, 8]])
    array([4.9999986, 4.9999986])
    """
    if workers is device is None and not keepdim:
        shift = as_real_number(epsilon, "epsilon")
        result = small_distances("paired", x, y, "minkowski", {"p": p}, shift)
        if result is not None:
            return result
    read = functools.partial(_read_shifted, epsilon, keepdim, workers)
    result = compute_distances(read, {"x": x, "y": y}, {"p": p}, None, workers, device, False)
    return result if result.ndim else result[()]


def _read(
    layout: str,
    metric: MetricLike,
    dtype: DTypeLike | None,
    workers: int | None,
    inputs: dict[str, Any],
    params: dict[str, Any],
) -> tuple[Pairs, tuple[int, ...]]:
    """Return the pairs and the result's shape, which may differ by axes of length 1."""
    pairs = read_pairs(layout, inputs, metric, params, dtype, workers)
    shape = pairs.shape
    if layout == "paired" and shape == (1,) and all(np.ndim(x) == 1 for x in inputs.values()):
        shape = ()
    return pairs, shape


def _read_shifted(
    epsilon: float,
    keepdim: bool,
    workers: int | None,
    inputs: dict[str, Any],
    params: dict[str, Any],
) -> tuple[Pairs, tuple[int, ...]]:
    common_unit(inputs)
    inputs = match_columns(inputs, {})[0]
    x, y = _broadcast_columns(*(as_real_array(inputs[name], name, exact=True) for name in "xy"))
    pairs, shape = _read("paired", "minkowski", None, workers, {"x": x, "y": y}, params)
    metric = pairs.metric._replace(epsilon=as_real_number(epsilon, "epsilon"))
    return pairs._replace(metric=metric), (*shape, 1) if keepdim else shape


def _broadcast_columns(x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if y.ndim and x.shape[-1:] in [(), (1,)]:
        x = np.broadcast_to(x, x.shape[:-1] + y.shape[-1:])
    if x.ndim and y.shape[-1:] in [(), (1,)]:
        y = np.broadcast_to(y, y.shape[:-1] + x.shape[-1:])
    return x, y
