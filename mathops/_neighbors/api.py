"""Exact neighbours without the distance matrix: `kneighbors` and `radius_neighbors`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device, runs_on_gpu
from mathops._base.validation import MatrixLike
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import MetricLike
from mathops._distance.reading import read_sets

from .run import read_filters, search_nearest, search_nearest_on_gpu, search_within
from .small_searches import small_nearest


def kneighbors(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    k: int,
    max_distance: ArrayLike | None = None,
    where: ArrayLike | None = None,
    exclude_same: Any = None,
    include_self: bool = False,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> tuple[NDArray[np.floating[Any]], NDArray[np.intp]]:
    """Find each row's `k` nearest neighbours, exactly.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The queries.
    XB : array_like or sparse array, shape (n, d), optional
        The candidates. By default they are the other rows of `XA`: a row is not its
        own neighbour, but its duplicates are.
    k : int
        How many neighbours to find.
    max_distance : float or array_like, shape (m,), optional
        The largest distance of a neighbour, for all queries or for each, as `radius` is in
        `radius_neighbors`.
    where : array_like of bool, shape (n,), optional
        Which candidates may be neighbours. They keep their row numbers.
    exclude_same : array_like, shape (m,), or a pair of them, optional
        A label for each row, of any type that `unique` takes. With `XB`, a pair: the queries'
        labels and the candidates'. A row with the query's label is no neighbour. A missing
        label excludes nothing.
    include_self : bool, default: False
        Without `XB`, make each row its own first neighbour, whatever the filters say: ahead of
        its duplicates, and under "negative_dot" of nearer rows. It counts in `k`. UMAP and
        scikit-learn's ``metric="precomputed"`` expect this.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. A missing `V`, `VI` or `ranges` is estimated from the candidates alone.

    Returns
    -------
    distances : ndarray, shape (m, k)
        Ascending along each row, with NaN last. They are float32 in place of float16. Where the
        filters leave fewer than `k` rows, the rest is padded with ``inf``. Under `max_distance`,
        so is NaN.
    indices : ndarray, shape (m, k)
        The neighbours' row numbers. Of equally distant rows, the lower comes first. Beside a
        distance of NaN, and in the padding, stands n, which is no row's number.

    See Also
    --------
    radius_neighbors : All neighbours within a distance.
    NeighborIndex : Prepares the candidates once, for many calls.

    Notes
    -----
    The result is the first `k` columns of a stable sort of all distances, but the matrix is
    never built: memory is a small multiple of the input, plus the result. A pair's distance
    is that of `rowdist`, to the bit, whatever other rows there are.

    Examples
    --------
    >>> from mathops import kneighbors
    >>> distances, indices = kneighbors([[0], [1], [3], [7]], k=2)
    >>> indices
    array([[1, 2],
           [0, 2],
           [1, 0],
           [2, 1]])
    >>> distances[3]
    array([4., 6.])

    The nearest rows of another group, within a distance of 5:

    >>> kneighbors([[0], [1], [3], [7]], k=2, exclude_same=["a", "a", "b", "c"], max_distance=5)[0]
    array([[ 3., inf],
           [ 2., inf],
           [ 2.,  3.],
           [ 4., inf]])
    """
    if dtype is workers is device is None and include_self is progress is False:
        found = small_nearest(XA, XB, k, metric, params, max_distance, where, exclude_same)
        if found is not None:
            return found
    inputs = _named(XA, XB)
    if runs_on_gpu(device, *inputs.values()):
        given = {"max_distance": max_distance, "where": where, "exclude_same": exclude_same}
        for name in (name for name, value in given.items() if value is not None):
            check_device("cuda", what=f"a search with {name}")
        read = functools.partial(_read_search, metric, dtype, workers)
        return search_nearest_on_gpu(read, inputs, params, k, include_self, workers, progress)
    pairs, _ = _read_search(metric, dtype, workers, inputs, params)
    filters = read_filters(pairs, XB is None, workers, where, exclude_same, max_distance)
    return search_nearest(pairs, k, XB is None, include_self, workers, progress, filters)


def radius_neighbors(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    radius: ArrayLike,
    where: ArrayLike | None = None,
    exclude_same: Any = None,
    include_self: bool = False,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> Any:
    """Find all neighbours within a distance of each row, exactly.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The queries.
    XB : array_like or sparse array, shape (n, d), optional
        The candidates. By default they are the other rows of `XA`: a row is not its
        own neighbour, but its duplicates are.
    radius : float or array_like, shape (m,)
        The largest distance to include, for all queries or for each. NaN is within no radius.
        Under unweighted "hamming" and boolean metrics it reaches less than 1e-15 further, so
        that ``1 - 0.8`` finds the pairs at 1/5. Only under "negative_dot" may it be negative.
    where, exclude_same : optional
        As for `kneighbors`.
    include_self : bool, default: False
        Without `XB`, make each row a candidate of its own, whatever the filters say, so that the
        diagonal is stored.
    metric, dtype, workers, device, progress, **params : optional
        As for `kneighbors`. There is no GPU path.

    Returns
    -------
    scipy.sparse.csr_array, shape (m, n)
        The distances, with sorted indices. A distance of zero is a stored entry.

    See Also
    --------
    kneighbors : A fixed number of neighbours.
    NeighborIndex : Prepares the candidates once, for many calls.

    Notes
    -----
    A pair's distance is that of `rowdist` and `kneighbors`, to the bit. A graph that cannot
    fit in memory raises a `MemoryError` that gives its size.

    Examples
    --------
    >>> from mathops import radius_neighbors
    >>> graph = radius_neighbors([[0], [1], [3], [7]], radius=2)
    >>> graph.toarray()
    array([[0., 1., 0., 0.],
           [1., 0., 2., 0.],
           [0., 2., 0., 0.],
           [0., 0., 0., 0.]])
    """
    check_device(device, XA, XB, radius)
    pairs, _ = _read_search(metric, dtype, workers, _named(XA, XB), params)
    filters = read_filters(pairs, XB is None, workers, where, exclude_same)
    return search_within(pairs, radius, XB is None, include_self, workers, progress, filters)


def _named(XA: Any, XB: Any) -> dict[str, Any]:
    return {"XA": XA} if XB is None else {"XA": XA, "XB": XB}


def _read_search(
    metric: MetricLike,
    dtype: DTypeLike | None,
    workers: int | None,
    inputs: dict[str, Any],
    params: dict[str, Any],
) -> tuple[Pairs, tuple[int, ...]]:
    pairs = read_sets("matrix", inputs, metric, params, dtype, workers, is_search=True)
    return pairs, pairs.shape
