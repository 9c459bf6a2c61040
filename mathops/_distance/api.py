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
IntegerArray = NDArray[np.integer[Any] | np.bool_]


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
    X: IntegerArray, metric: MetricLike = ..., *, out: None = ..., dtype: None = ..., **params: Any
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
    r"""Compute the distances between all pairs of rows of one array.

    This takes the arguments of `scipy.spatial.distance.pdist`, and also accepts sparse
    arrays, data frames and batches of arrays.

    Parameters
    ----------
    X : array_like or sparse array, shape (..., n, d)
        `n` points with `d` coordinates each. Any leading axes are batch axes, and each
        ``(n, d)`` array in the batch gets its own distances.
    metric : str, float or callable, optional
        The name of a metric, a number `p` for the Minkowski distance, or a function of two
        rows, which may be a `scipy.LowLevelCallable`. The default is the Euclidean distance,
        or the Minkowski distance if `p` is given. See :ref:`metrics` for the formulas and
        the aliases of these names:

        - Norms of the difference: "euclidean", "sqeuclidean", "cityblock", "chebyshev",
          "minkowski", "seuclidean" and "mahalanobis".
        - Angles: "cosine", "correlation", and "haversine" for latitudes and longitudes.
        - Inner products: "negative_dot", which is smallest where the product is largest.
        - Counts and proportions: "braycurtis", "canberra" and "jensenshannon".
        - Data with missing values: "nan_euclidean", "nan_correlation", and "gower" for
          tables that mix numbers and categories.
        - Categories and booleans: "hamming", "jaccard" (or "tanimoto"), "dice",
          "rogerstanimoto", "russellrao", "sokalsneath" and "yule".
    out : ndarray, optional
        An array to write the result into, such as a `numpy.memmap`. It must be C-contiguous,
        and have a floating-point type and the shape of the result. The distances are
        computed in the type of `out` or that of the input, whichever is wider.
    dtype : dtype, optional
        The floating-point type in which the distances are computed and returned. By default,
        floating-point input keeps its type, and integers and booleans give float64.
    workers : int, optional
        The maximum number of threads. The default is to use every available core. A negative
        number counts back from that, so -1 is all cores and -2 is all but one. The result
        does not depend on the number of threads.
    device : {None, "cpu", "cuda"}, optional
        Where to compute. The default is the device that holds the input; see
        :doc:`/guide/gpu`.
    progress : bool, optional
        Whether to show a progress bar, which needs tqdm. The default is False.
    **params
        The parameters of the metric. Each metric takes only some of these, and a callable
        metric receives whatever is passed, unchanged.

        - `p`: the order of the Minkowski distance.
        - `w`: a weight for each column.
        - `V`: the variance of each column, for "seuclidean".
        - `VI`: the inverse of the covariance matrix, for "mahalanobis".
        - `boxsize`: the period of each column, for periodic boundaries.
        - `categorical` and `ranges`: the categorical columns and the range of each numeric
          column, for "gower".
        - `packed_bits`: the number of bits in each row, if the rows were packed with
          `numpy.packbits`.

        If `V`, `VI` or `ranges` is needed but not given, it is estimated from `X`.

    Returns
    -------
    ndarray, shape (..., n * (n - 1) // 2)
        The condensed distance matrix, as `scipy.cluster.hierarchy.linkage` takes it. It lists
        the distances from row 0 to rows 1, 2, ..., then those from row 1 to rows 2, 3, ...,
        and so on.

    Raises
    ------
    ValueError
        If `X` has :ref:`values that the metric would misread <refused-values>`, such as
        degrees under "haversine", or if a distance is too large for a float16 result.

    See Also
    --------
    cdist : Distances between the rows of two arrays.
    squareform : Convert the condensed result to a square matrix.
    kneighbors : The nearest neighbours of each row, without the whole matrix.

    Notes
    -----
    The Minkowski distance is

    .. math:: d(u, v) = \Big(\sum_i w_i |u_i - v_i|^p\Big)^{1/p}.

    `p` may be any number except NaN. With ``p=0`` the distance is the number of columns that
    differ, with ``p=inf`` it is the largest absolute difference, and with ``p=-inf`` the
    smallest. See :doc:`/guide/accuracy` for the bounds on the rounding error.

    Examples
    --------
    >>> import numpy as np
    >>> from mathops import pdist
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> pdist(X)
    array([ 5., 10.,  5.])
    >>> pdist(X, "cityblock", w=[1, 10])
    array([43., 86., 43.])

    Points that are close together but far from the origin keep an accurate distance:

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
    XA: IntegerArray,
    XB: IntegerArray,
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
    """Compute the distance from each row of one array to each row of another.

    This takes the arguments of `scipy.spatial.distance.cdist`, and also accepts sparse
    arrays, data frames and batches of arrays.

    Parameters
    ----------
    XA : array_like or sparse array, shape (..., m, d)
        The first set of points. Any leading axes are batch axes, which broadcast against
        those of `XB`.
    XB : array_like or sparse array, shape (..., n, d)
        The second set of points. If both sets are data frames, their columns are
        :ref:`matched by name <names>`.
    metric, out, dtype, workers, device, progress, **params : optional
        See `pdist`. If `V` or `VI` is needed but not given, it is estimated from the rows of
        both sets together, as in SciPy.

    Returns
    -------
    ndarray, shape (..., m, n)
        The distance matrix. Entry ``[i, j]`` is the distance from ``XA[i]`` to ``XB[j]``.

    See Also
    --------
    pdist : Distances between the rows of one array.
    rowdist : Distances between corresponding rows only.

    Notes
    -----
    ``cdist(X, X)`` is exactly symmetric, and its entries off the diagonal equal those of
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
    """Compute the distance from each row of one array to the corresponding row of another.

    For two matrices this is the diagonal of `cdist`, without the other entries. For two
    vectors it does the work of SciPy's functions of two vectors, such as
    `scipy.spatial.distance.cosine`.

    Parameters
    ----------
    XA, XB : array_like or sparse array, shape (..., d)
        The points. All axes except the last broadcast against each other, so either array
        may be a single vector.
    metric, out, dtype, workers, device, progress, **params : optional
        See `pdist`. If `V` or `VI` is needed but not given, it is estimated from the rows of
        both arrays together.

    Returns
    -------
    ndarray
        The distances. Their shape is the broadcast shape of `XA` and `XB` without its last
        axis, so two vectors give a scalar.

    See Also
    --------
    cdist : Distances between all pairs of rows of two arrays.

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
    r"""Compute the p-norm of ``x - y + epsilon`` over the last axis.

    This follows PaddlePaddle's function of the same name. It compares corresponding rows, as
    `rowdist` does, and not all pairs of rows.

    Parameters
    ----------
    x, y : array_like, shape (..., d)
        The points. The two arrays broadcast against each other.
    p : float, optional
        The order of the norm, which may be any number except NaN. The default is 2.
    epsilon : float, optional
        A number that is added to each difference. The default is 1e-6.
    keepdim : bool, optional
        Whether the result keeps the last axis, with length 1. The default is False.
    workers, device : optional
        See `pdist`.

    Returns
    -------
    ndarray
        The norms. Their shape is the broadcast shape of `x` and `y`, without its last axis
        unless `keepdim` is true.

    See Also
    --------
    rowdist : Distances between corresponding rows, under any metric and without `epsilon`.

    Notes
    -----
    .. math:: d(x, y) = \Big(\sum_i |x_i - y_i + \epsilon|^p\Big)^{1/p}

    Because of `epsilon`, the result changes when `x` and `y` are swapped, and it is not 0 for
    equal rows. Use `rowdist` for a true distance.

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
