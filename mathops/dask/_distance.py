"""Distances and neighbours of Dask arrays."""

import bisect
import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.threads import thread_count
from mathops._base.validation import arithmetic_type, is_sparse
from mathops._distance.condensed import condensed_pair
from mathops._distance.pairs import read_problem
from mathops._distance.parameters import Measure, MetricLike
from mathops._neighbors.run import read_k, read_radius

from . import _distance_tasks as tasks
from ._graph import Graph, Ref, as_dask, as_sliceable, chunk_bytes, starts_of

# A condensed chunk also computes the ends of the two rows that it cuts through.
FEWEST_ROWS_PER_CHUNK = 16


class _Call:
    """One call's checked inputs, with whole rows in each block, and the start of its graph."""

    def __init__(
        self,
        label: str,
        inputs: dict[str, Any],
        metric: MetricLike,
        params: dict[str, Any],
        dtype: DTypeLike | None,
        workers: int | None,
    ) -> None:
        thread_count(workers, 0)
        sides = {name: _whole_rows(as_dask(x, name), name) for name, x in inputs.items()}
        no_rows = {name: np.empty((0, x.shape[1]), x.dtype) for name, x in sides.items()}
        problem = read_problem("matrix", no_rows, metric, params, dtype, workers)
        arrays = list(sides.values())
        self.a, self.b, self.dtype = arrays[0], arrays[-1], problem.result_type
        self.graph = graph = Graph(label)

        self.recipe: Ref = tasks.Recipe(metric, params, self.dtype, workers)
        has_pairs = min(map(len, arrays)) > 0 and sum(map(len, arrays)) > 1
        if has_pairs and isinstance(problem.measure, Measure) and problem.measure.needs_estimate:
            blocks = [block for x in arrays for block in graph.blocks(x)]
            parts = [graph.add(tasks.moments, self.recipe, block) for block in blocks]
            overall = graph.merge(tasks.merge_all_moments, parts)
            self.recipe = graph.add(tasks.estimate, self.recipe, overall)


def _whole_rows(x: Any, name: str) -> Any:
    """Rechunk so that each block has all columns, some rows, and no more than a chunk's bytes."""
    if x.ndim != 2:
        raise ValueError(f"{name} must be 2-dimensional, with shape (n, d); got shape {x.shape}")
    meta = as_sliceable(x._meta, name)  # which may not reveal that the blocks are sparse
    x, most = x.map_blocks(as_sliceable, name, meta=meta), len(x)
    if x.numblocks[1] > 1 and not is_sparse(meta):
        most = chunk_bytes() // max(x.shape[1] * x.dtype.itemsize, 1)
    return x.rechunk((_split(x.chunks[0], most), -1))


def _split(chunks: tuple[int, ...], most: int) -> tuple[int, ...]:
    """Cut chunks evenly into pieces of at most `most`, and drop the empty ones."""
    pieces: list[int] = []
    for length in chunks:
        count = math.ceil(length / max(most, 1))
        pieces += [(length + piece) // count for piece in range(count)]
    return tuple(pieces) or (0,)


def _join(chunks: tuple[int, ...], most: int) -> tuple[int, ...]:
    """Join neighbouring chunks while they have at most `most`."""
    joined = [chunks[0]]
    for length in chunks[1:]:
        if joined[-1] + length <= most:
            joined[-1] += length
        else:
            joined.append(length)
    return tuple(joined)


def pdist(
    X: Any,
    metric: MetricLike = None,
    *,
    dtype: DTypeLike | None = None,
    workers: int | None = 1,
    **params: Any,
) -> Any:
    """Compute `mathops.pdist` lazily.

    Parameters
    ----------
    X : dask.array.Array, shape (n, d)
        The points, in dense or ``scipy.sparse`` blocks.
    metric, dtype : optional
        As for `mathops.pdist`.
    workers : int, optional
        The threads of each task. The default is 1, since Dask runs many tasks at once.
    **params
        The metric's parameters. A missing `V` or `VI` is estimated from all rows.

    Returns
    -------
    dask.array.Array, shape (n * (n - 1) // 2,)
        The condensed distances, in chunks of equal length, as Zarr needs them.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> mathops.dask.pdist(X).compute()
    array([ 5., 10.,  5.])
    """
    call = _Call("pdist", {"X": X}, metric, params, dtype, workers)
    X, graph = call.a, call.graph
    n, meta = len(X), np.empty(0, call.dtype)
    total = n * (n - 1) // 2
    if not total:
        return graph.to_array([graph.add(np.copy, meta)], ((0,),), meta)
    length = max(max(X.chunks[0]) ** 2, FEWEST_ROWS_PER_CHUNK * n)
    length = max(min(length, chunk_bytes() // call.dtype.itemsize), 1)
    firsts = np.arange(0, total, length)
    lengths = np.minimum(length, total - firsts)
    first_rows, first_columns = condensed_pair(n, firsts)
    last_rows = condensed_pair(n, firsts + lengths - 1)[0]

    row_bytes = max(X.shape[1] * X.dtype.itemsize, 1)
    wide = X.rechunk((_join(X.chunks[0], chunk_bytes() // row_bytes), -1))
    blocks, starts = graph.blocks(X), starts_of(X.chunks[0])
    wide_blocks, wide_starts = graph.blocks(wide), starts_of(wide.chunks[0])
    chunks = []
    for first, column, last, size in np.c_[first_rows, first_columns, last_rows, lengths].tolist():
        low, high = bisect.bisect(starts, first) - 1, bisect.bisect(starts, last)
        band = graph.add(tasks.band, first - starts[low], last + 1 - starts[low], *blocks[low:high])
        pieces = [
            graph.add(tasks.later_distances, call.recipe, band, block, first + 1 - start)
            for block, start, stop in zip(wide_blocks, wide_starts, wide_starts[1:], strict=False)
            if stop > first + 1
        ]
        chunks.append(graph.add(tasks.condense, column - first - 1, size, *pieces))
    return graph.to_array(chunks, (tuple(lengths.tolist()),), meta)


def cdist(
    XA: Any,
    XB: Any,
    metric: MetricLike = None,
    *,
    dtype: DTypeLike | None = None,
    workers: int | None = 1,
    **params: Any,
) -> Any:
    """Compute `mathops.cdist` lazily.

    Parameters
    ----------
    XA : dask.array.Array, shape (m, d)
        The first set.
    XB : dask.array.Array, shape (n, d)
        The second set.
    metric, dtype, workers, **params : optional
        As for `pdist`.

    Returns
    -------
    dask.array.Array, shape (m, n)
        The distances. Its chunks are those of the inputs' rows, cut smaller if a block
        would exceed Dask's ``array.chunk-size``.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> mathops.dask.cdist(X, X[:1]).sum().compute()
    np.float64(15.0)
    """
    call = _Call("cdist", {"XA": XA, "XB": XB}, metric, params, dtype, workers)
    pairs = chunk_bytes() // call.dtype.itemsize
    most_a = max(math.isqrt(pairs), pairs // max(*call.b.chunks[0], 1))
    a = call.a.rechunk((_split(call.a.chunks[0], most_a), -1))
    b = call.b.rechunk((_split(call.b.chunks[0], pairs // max(*a.chunks[0], 1)), -1))
    graph = call.graph
    blocks_a, blocks_b = graph.blocks(a), graph.blocks(b)
    blocks = [graph.add(tasks.distances, call.recipe, x, y) for x in blocks_a for y in blocks_b]
    return graph.to_array(blocks, (a.chunks[0], b.chunks[0]), np.empty((0, 0), call.dtype))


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
    call = _Call("kneighbors", inputs, metric, params, dtype, workers)
    k = read_k(k, len(call.b), skips_own=XB is None)
    bytes_per_row = max(k, 1) * (call.dtype.itemsize + np.dtype(np.intp).itemsize)
    a = call.a.rechunk((_split(call.a.chunks[0], chunk_bytes() // bytes_per_row), -1))
    b = a if XB is None else call.b
    graph = call.graph
    candidates = list(enumerate(zip(graph.blocks(b), starts_of(b.chunks[0]), strict=False)))
    bands = []
    for i, queries in enumerate(graph.blocks(a)):
        parts = [
            graph.add(
                tasks.nearest,
                call.recipe,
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
    call = _Call("radius", inputs, metric, params, dtype, workers)
    limit = read_radius(radius, call.dtype)
    graph = call.graph
    candidates = graph.blocks(call.b)
    bands = []
    for i, queries in enumerate(graph.blocks(call.a)):
        parts = [
            graph.add(tasks.within, call.recipe, queries, block, limit, XB is None and i == j)
            for j, block in enumerate(candidates)
        ]
        bands.append(graph.merge(tasks.merge_within, parts))
    meta = scipy.sparse.csr_array((0, 0), dtype=arithmetic_type(call.dtype))
    return graph.to_array(bands, (call.a.chunks[0], (len(call.b),)), meta)
