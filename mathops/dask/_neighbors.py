"""Neighbours of Dask arrays."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.reader import as_real_array
from mathops._base.units import check_unit
from mathops._distance.parameters import MetricLike
from mathops._neighbors.run import (
    check_radii_shape,
    is_one_radius,
    read_include_self,
    read_k,
    read_radius,
)

from . import _search_tasks as tasks
from ._call import Call
from ._graph import as_dask, ranges_of, with_rows
from ._search import Layout, add_search, plan_search, read_filters
from ._sizes import chunk_bytes, split_chunks

TYPICAL_NEIGHBORS = 10  # within a radius
# A graph's size is not known beforehand, so small chunks of its queries are joined only this far.
MOST_JOINED_QUERIES = 2**16


def kneighbors(
    XA: Any,
    XB: Any = None,
    *,
    k: int,
    max_distance: Any = None,
    where: Any = None,
    exclude_same: Any = None,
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
        The query points.
    XB : dask.array.Array, shape (n, d), optional
        The points to search among. By default, each row of `XA` is searched for among the
        other rows of `XA`.
    k : int
        The number of neighbours to find for each query.
    max_distance, where, exclude_same, include_self : optional
        See `mathops.kneighbors`. Those that are arrays may be Dask arrays.
    metric, dtype, workers, **params : optional
        See `pdist`.

    Returns
    -------
    distances : dask.array.Array, shape (m, k)
        The distances from each query to its neighbours, nearest first.
    indices : dask.array.Array, shape (m, k)
        The row numbers of the neighbours. The index is `n` where the distance is NaN, and
        where fewer than `k` neighbours were found. Pass both results to one call of
        `dask.compute`, so that the search runs only once.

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
    call = Call("kneighbors", inputs, metric, params, dtype, workers, is_search=True)
    k = read_k(k, len(call.b), read_include_self(include_self, XB is None))
    puts_own_first = bool(include_self) and k > 0
    others = k - puts_own_first
    most_rows = chunk_bytes() // (max(k, 1) * (call.dtype.itemsize + np.dtype(np.intp).itemsize))
    filters, is_bounded = read_filters(call, where, exclude_same), max_distance is not None
    limit = _read_radius(call, max_distance, "max_distance") if is_bounded else None
    graph, layout = call.start(k, puts_own_first, limit, filters), plan_search(call, k, most_rows)
    goals = _goals(call, layout, tasks.Nearest(others), "max_distance", limit)
    bands = [
        graph.add(tasks.finish_nearest, found, len(call.b))
        for found in add_search(call, layout, goals, filters)
    ]
    if puts_own_first:
        queries = graph.blocks(with_rows(call.a, layout.bands))
        bands = [
            graph.add(
                tasks.with_own_first,
                call.arguments,
                found,
                own,
                rows.start,
                len(call.b),
                is_bounded,
            )
            for found, own, rows in zip(bands, queries, ranges_of(layout.bands), strict=True)
        ]

    def result(field: int, field_type: np.dtype[Any]) -> Any:
        blocks = [graph.add(operator.getitem, band, field) for band in bands]
        array = graph.to_array(blocks, (layout.bands, (k,)), np.empty((0, 0), field_type))
        return with_rows(array, split_chunks(call.a.chunks[0], most_rows))

    return result(0, call.dtype), result(1, np.dtype(np.intp))


def radius_neighbors(
    XA: Any,
    XB: Any = None,
    *,
    radius: Any,
    where: Any = None,
    exclude_same: Any = None,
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
        The query points.
    XB : dask.array.Array, shape (n, d), optional
        The points to search among. By default, each row of `XA` is searched for among the
        other rows of `XA`.
    radius : float or dask.array.Array, shape (m,)
        The largest distance to include, either one for all queries or one for each query.
    where, exclude_same, include_self : optional
        See `mathops.radius_neighbors`. Those that are arrays may be Dask arrays.
    metric, dtype, workers, **params : optional
        See `pdist`.

    Returns
    -------
    dask.array.Array, shape (m, n)
        The distances to the neighbours, as a sparse matrix. Each chunk is a
        `scipy.sparse.csr_array` that holds all neighbours of one chunk of queries. The
        computed result is a `scipy.sparse.csr_array` too.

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
    call = Call("radius", inputs, metric, params, dtype, workers, is_search=True)
    skips_own = read_include_self(include_self, XB is None)
    radius, filters = _read_radius(call, radius, "radius"), read_filters(call, where, exclude_same)
    graph = call.start(radius, skips_own, filters)
    layout = plan_search(call, TYPICAL_NEIGHBORS, max(*call.a.chunks[0], MOST_JOINED_QUERIES))
    goals = _goals(call, layout, tasks.Within(None, skips_own), "radius", radius)
    meta = scipy.sparse.csr_array((0, 0), dtype=call.dtype)
    bands = add_search(call, layout, goals, filters)
    return with_rows(graph.to_array(bands, (layout.bands, (len(call.b),)), meta), call.a.chunks[0])


def _read_radius(call: Call, radius: Any, name: str) -> Any:
    """Return a single radius as `read_radius` does, and a radius per query as a Dask array."""
    if is_one_radius(radius):
        return read_radius(radius, call.no_pairs, len(call.a), name)
    check_unit(radius, name, call.no_pairs.unit)
    radii = as_dask(radius, name, as_real_array)
    check_radii_shape(radii.shape, len(call.a), name)
    return radii


def _goals(call: Call, layout: Layout, goal: tasks.Goal, name: str, radius: Any) -> list[Any]:
    """Return each band's goal, with its radii in the field `name`."""
    if is_one_radius(radius):
        return [dataclasses.replace(goal, **{name: radius})] * len(layout.bands)
    graph = call.graph
    radii, no_pairs = graph.blocks(with_rows(radius, layout.bands)), graph.hold(call.no_pairs)
    return [graph.add(tasks.with_radii, goal, name, no_pairs, some) for some in radii]
