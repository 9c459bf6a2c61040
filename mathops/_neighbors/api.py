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
    """Find the exact `k` nearest neighbours of each row.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The queries, which are the rows whose neighbours are wanted.
    XB : array_like or sparse array, shape (n, d), optional
        The candidates, which are the rows to search. By default, `XA` is searched against
        itself. A row is then not its own neighbour, but a duplicate of it is.
    k : int
        The number of neighbours to find for each query. It must not exceed the number of
        candidates.
    max_distance : float or array_like, shape (m,), optional
        Return only the neighbours that are at most this far away. Give one number for all
        queries, or one for each. It is compared as `radius` is in `radius_neighbors`.
    where : array_like of bool, shape (n,), optional
        Search only the candidates for which this is true. The returned indices still refer
        to all candidates.
    exclude_same : array_like, shape (m,), or a pair of array_like, optional
        A label for each row, of any type that `unique` takes. A candidate with the same label
        as the query is never its neighbour. With `XB`, pass the pair ``(labels of XA, labels
        of XB)``. The labels of the two sets must be comparable: text for one and numbers for
        the other is an error. A missing label equals no other, and so excludes nothing.
    include_self : bool, default: False
        If true, each row is its own first neighbour, which counts as one of the `k`. UMAP and
        scikit-learn's ``metric="precomputed"`` expect this. The row comes before its duplicates,
        and under "negative_dot" before nearer rows. `max_distance`, `where` and `exclude_same`
        do not remove it. This cannot be used with `XB`.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. If the metric needs `V`, `VI` or `ranges` and that is not given, it is
        estimated from the candidates alone.

    Returns
    -------
    distances : ndarray, shape (m, k)
        The distances to each query's neighbours, in ascending order, with any NaN last. If
        `max_distance`, `where` or `exclude_same` leave fewer than `k` candidates, the rest of
        the row is padded with ``inf``. With `max_distance`, a distance of NaN is replaced by
        padding too. Distances that would be float16 are returned as float32.
    indices : ndarray, shape (m, k)
        The row numbers of the neighbours. Of equally distant candidates, the one with the lower
        row number comes first. Where the distance is NaN or padding, the index is n, the number
        of candidates.

    See Also
    --------
    radius_neighbors : Find all neighbours within a distance.
    NeighborIndex : Prepare the candidates once, for many searches.

    Notes
    -----
    The result is the same as the first `k` columns of a stable sort of the distance matrix, but
    that matrix is never built. The search needs a small multiple of the input's memory, besides
    the result. Each distance is bit for bit the one that `rowdist` gives for the same two rows,
    whatever the other rows are.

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

    Find each row's nearest neighbours in other groups, up to a distance of 5:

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
    """Find all rows that are within a given distance of each row.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The queries, which are the rows whose neighbours are wanted.
    XB : array_like or sparse array, shape (n, d), optional
        The candidates, which are the rows to search. By default, `XA` is searched against
        itself. A row is then not its own neighbour, but a duplicate of it is.
    radius : float or array_like, shape (m,)
        The largest distance to include. Give one number for all queries, or one for each. It
        may be negative only under "negative_dot". A pair whose distance is NaN is never included.
    where, exclude_same : optional
        Restrict the candidates, as for `kneighbors`.
    include_self : bool, default: False
        If true, each row is a candidate for itself, so that the diagonal is stored. `where` and
        `exclude_same` do not remove it. This cannot be used with `XB`.
    metric, dtype, workers, device, progress, **params : optional
        As for `kneighbors`, except that this function does not run on a GPU.

    Returns
    -------
    scipy.sparse.csr_array, shape (m, n)
        Entry ``[i, j]`` is the distance from query i to candidate j, if that is within the
        radius. A distance of zero is stored explicitly. The indices of each row are sorted.

    Raises
    ------
    MemoryError
        If the result cannot fit in memory. The message gives its size.

    See Also
    --------
    kneighbors : Find a fixed number of neighbours.
    NeighborIndex : Prepare the candidates once, for many searches.

    Notes
    -----
    The search is exact. Each distance is bit for bit the one that `rowdist` and `kneighbors`
    give for the same two rows.

    Unweighted "hamming" and boolean distances are fractions of integers. For these, the radius
    is widened by less than 1e-15, so that ``radius=1 - 0.8`` includes the pairs at exactly 1/5.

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
