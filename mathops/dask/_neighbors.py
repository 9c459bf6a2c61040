"""Neighbours of Dask arrays."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.reader import as_real_array
from mathops._base.validation import arithmetic_type
from mathops._distance.parameters import MetricLike
from mathops._neighbors.run import (
    check_radii_shape,
    is_one_radius,
    read_include_self,
    read_k,
    read_radius,
)

from . import _distance_tasks as tasks
from ._call import Call, split_chunks
from ._graph import as_dask, chunk_bytes, starts_of


def kneighbors(
    XA: Any,
    XB: Any = None,
    *,
    k: int,
    include_self: bool = False,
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
    include_self : bool, default: False
        As for `mathops.kneighbors`.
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
    k = read_k(k, len(call.b), read_include_self(include_self, XB is None))
    puts_own_first = bool(include_self) and k > 0
    others = k - puts_own_first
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
                others,
                start,
                XB is None and i == j,
            )
            for j, (block, start) in candidates
        ]
        band = graph.merge(functools.partial(tasks.merge_nearest, others), parts)
        own_start = candidates[i][1][1] if puts_own_first else None
        bands.append(graph.add(tasks.finish_nearest, call.arguments, queries, band, own_start))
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
    radius: Any,
    include_self: bool = False,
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
    radius : float or dask.array.Array, shape (m,)
        The largest distance to include, for all queries or for each.
    include_self : bool, default: False
        As for `mathops.radius_neighbors`.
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
    skips_own = read_include_self(include_self, XB is None)
    graph = call.graph
    radii = _radii_of_blocks(radius, call)
    candidates = graph.blocks(call.b)
    bands = []
    for i, (queries, limit) in enumerate(zip(graph.blocks(call.a), radii, strict=True)):
        parts = [
            graph.add(tasks.within, call.arguments, queries, block, limit, skips_own and i == j)
            for j, block in enumerate(candidates)
        ]
        bands.append(graph.merge(tasks.merge_within, parts))
    meta = scipy.sparse.csr_array((0, 0), dtype=arithmetic_type(call.dtype))
    return graph.to_array(bands, (call.a.chunks[0], (len(call.b),)), meta)


def _radii_of_blocks(radius: Any, call: Call) -> list[Any]:
    """Return the radius, or the radii, of each block of queries."""
    if is_one_radius(radius):
        return [read_radius(radius, call.dtype, len(call.a))] * call.a.numblocks[0]
    radii = as_dask(radius, "radius", as_real_array)
    check_radii_shape(radii.shape, len(call.a))
    return call.graph.blocks(radii.rechunk(call.a.chunks[:1]))
