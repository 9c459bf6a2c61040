"""Neighbours of Dask arrays."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.validation import arithmetic_type
from mathops._distance.parameters import MetricLike
from mathops._neighbors.run import read_k, read_radius

from . import _distance_tasks as tasks
from ._call import Call, split_chunks
from ._graph import chunk_bytes, starts_of


def kneighbors(
    XA: Any,
    XB: Any = None,
    *,
    k: int,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = 1,
    **params: Any,
) -> tuple[Any, Any]:
    """Compute `mathops.kneighbors` lazily.

    Parameters
    ----------
    XA : dask.array.Array, shape (m, d)
        The queries.
    XB : dask.array.Array, shape (n, d), optional
        The candidates. By default they are the other rows of `XA`.
    k : int
        How many neighbours to find.
    metric, dtype, workers, **params : optional
        As for `pdist`.

    Returns
    -------
    distances : dask.array.Array, shape (m, k)
        The neighbours' distances.
    indices : dask.array.Array, shape (m, k)
        Their row numbers. Pass both to one `dask.compute`, so that the search runs once.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0], [1], [3], [7]], chunks=2)
    >>> distances, indices = mathops.dask.kneighbors(X, k=1)
    >>> indices.compute().ravel()
    array([1, 0, 1, 2])
    """
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    call = Call("kneighbors", inputs, metric, params, dtype, workers)
    k = read_k(k, len(call.b), skips_own=XB is None)
    bytes_per_row = max(k, 1) * (call.dtype.itemsize + np.dtype(np.intp).itemsize)
    a = call.a.rechunk((split_chunks(call.a.chunks[0], chunk_bytes() // bytes_per_row), -1))
    b = a if XB is None else call.b
    graph = call.graph
    candidates = list(enumerate(zip(graph.blocks(b), starts_of(b.chunks[0]), strict=False)))
    bands = []
    for i, queries in enumerate(graph.blocks(a)):
        parts = [
            graph.add(
                tasks.nearest,
                call.arguments,
                queries,
                block,
                k,
                start,
                XB is None and i == j,
            )
            for j, (block, start) in candidates
        ]
        bands.append(graph.merge(functools.partial(tasks.merge_nearest, k), parts))
    distances, indices = (
        graph.to_array(
            [graph.add(operator.getitem, band, field) for band in bands],
            (a.chunks[0], (k,)),
            np.empty((0, 0), field_type),
        )
        for field, field_type in enumerate([call.dtype, np.dtype(np.intp)])
    )
    return distances, indices


def radius_neighbors(
    XA: Any,
    XB: Any = None,
    *,
    radius: float,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = 1,
    **params: Any,
) -> Any:
    """Compute `mathops.radius_neighbors` lazily.

    Parameters
    ----------
    XA : dask.array.Array, shape (m, d)
        The queries.
    XB : dask.array.Array, shape (n, d), optional
        The candidates. By default they are the other rows of `XA`.
    radius : float
        The largest distance to include.
    metric, dtype, workers, **params : optional
        As for `pdist`.

    Returns
    -------
    dask.array.Array, shape (m, n)
        The graph. Each block is a `scipy.sparse.csr_array` with all neighbours of one
        chunk of queries, and so is the computed result.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0], [1], [3], [7]], chunks=2)
    >>> mathops.dask.radius_neighbors(X, radius=2).compute().nnz
    4
    """
    import scipy.sparse

    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    call = Call("radius", inputs, metric, params, dtype, workers)
    limit = read_radius(radius, call.dtype)
    graph = call.graph
    candidates = graph.blocks(call.b)
    bands = []
    for i, queries in enumerate(graph.blocks(call.a)):
        parts = [
            graph.add(tasks.within, call.arguments, queries, block, limit, XB is None and i == j)
            for j, block in enumerate(candidates)
        ]
        bands.append(graph.merge(tasks.merge_within, parts))
    meta = scipy.sparse.csr_array((0, 0), dtype=arithmetic_type(call.dtype))
    return graph.to_array(bands, (call.a.chunks[0], (len(call.b),)), meta)
