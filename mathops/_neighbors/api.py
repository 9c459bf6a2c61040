"""Exact neighbours without the distance matrix: `kneighbors` and `radius_neighbors`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.progress import progress_bar
from mathops._base.validation import MatrixLike
from mathops._distance.pairs import Pairs, read_pairs
from mathops._distance.parameters import MetricLike

from .run import find_nearest, find_within, neighbor_graph, read_k, read_radius


def kneighbors(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    k: int,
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
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    distances : ndarray, shape (m, k)
        Ascending along each row, with NaN last.
    indices : ndarray, shape (m, k)
        The neighbours' row numbers. Of equally distant rows, the lower comes first.

    See Also
    --------
    radius_neighbors : All neighbours within a distance.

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
    """
    pairs = _read_search(XA, XB, metric, params, dtype, workers, device)
    count = read_k(k, pairs.count_b, skips_own=XB is None)
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        return find_nearest(pairs, count, 0 if XB is None else None, workers, report)


def radius_neighbors(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    radius: float,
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
    radius : float
        The largest distance to include. NaN is within no radius.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    scipy.sparse.csr_array, shape (m, n)
        The distances, with sorted indices. A distance of zero is a stored entry.
        SciPy has no sparse float16, so such distances come as float32.

    See Also
    --------
    kneighbors : A fixed number of neighbours.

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
    pairs = _read_search(XA, XB, metric, params, dtype, workers, device)
    limit = read_radius(radius, pairs.result_type)
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        found = find_within(pairs, limit, 0 if XB is None else None, workers, report)
    return neighbor_graph(found)


def _read_search(
    XA: Any,
    XB: Any,
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
    device: str | None,
) -> Pairs:
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    check_device(device, *inputs.values())
    pairs = read_pairs("matrix", inputs, metric, params, dtype, workers)
    if pairs.axes:
        shapes = " and ".join(str(np.shape(x)) for x in inputs.values())
        raise ValueError(f"{' and '.join(inputs)} must have shape (n, d), got {shapes}")
    return pairs
