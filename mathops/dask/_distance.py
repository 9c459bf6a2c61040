"""Distances of Dask arrays."""

import bisect
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._distance.condensed import condensed_pair
from mathops._distance.parameters import MetricLike

from . import _distance_tasks as tasks
from ._call import Call, split_chunks
from ._graph import chunk_bytes, starts_of

# A condensed chunk also computes the ends of the two rows that it cuts through.
FEWEST_ROWS_PER_CHUNK = 16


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
    call = Call("pdist", {"X": X}, metric, params, dtype, workers)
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
            graph.add(tasks.later_distances, call.arguments, band, block, first + 1 - start)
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
    call = Call("cdist", {"XA": XA, "XB": XB}, metric, params, dtype, workers)
    pairs = chunk_bytes() // call.dtype.itemsize
    most_a = max(math.isqrt(pairs), pairs // max(*call.b.chunks[0], 1))
    a = call.a.rechunk((split_chunks(call.a.chunks[0], most_a), -1))
    b = call.b.rechunk((split_chunks(call.b.chunks[0], pairs // max(*a.chunks[0], 1)), -1))
    graph = call.graph
    blocks_a, blocks_b = graph.blocks(a), graph.blocks(b)
    blocks = [graph.add(tasks.distances, call.arguments, x, y) for x in blocks_a for y in blocks_b]
    return graph.to_array(blocks, (a.chunks[0], b.chunks[0]), np.empty((0, 0), call.dtype))
