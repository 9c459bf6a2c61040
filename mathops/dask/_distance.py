"""Distances of Dask arrays."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mathops._distance.condensed import condensed_pair
from mathops._distance.parameters import MetricLike

from . import _distance_tasks as tasks
from . import _sizes
from ._call import Call
from ._graph import FAN, Ref, ranges_of, starts_of, with_rows
from ._sizes import Chunks, block_rows, chunk_bytes, equal_chunks, split_chunks, task_count

# A condensed chunk also computes the ends of the two rows that it cuts through.
FEWEST_ROWS_PER_CHUNK = 16
FEWEST_PDIST_ROWS = 64  # in a band: with fewer, the engine takes none of its fast forms


class _Run(NamedTuple):
    """A chunk of the condensed vector, which starts at the pair of `first` and `column`."""

    first: int
    column: int
    last: int  # the row of its last pair
    length: int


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
        The points. The chunks may be NumPy arrays or ``scipy.sparse`` arrays.
    metric, dtype : optional
        See `mathops.pdist`.
    workers : int, optional
        The number of threads that each task uses. The default is 1, because Dask already
        runs many tasks at once.
    **params
        The parameters of the metric. If `V` or `VI` is needed but not given, it is estimated
        from the rows of all chunks.

    Returns
    -------
    dask.array.Array, shape (n * (n - 1) // 2,)
        The condensed distance matrix. Its chunks have equal lengths, so it can be written to
        Zarr without rechunking.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> mathops.dask.pdist(X).compute()
    array([ 5., 10.,  5.])
    """
    call = Call("pdist", {"X": X}, metric, params, dtype, workers)
    graph, n, meta = call.start(), len(call.a), np.empty(0, call.dtype)
    total = n * (n - 1) // 2
    if not total:
        return graph.to_array([graph.add(np.copy, meta)], ((0,),), meta)
    length = max(math.ceil(total / _wanted_tasks(call, total)), FEWEST_ROWS_PER_CHUNK * n)
    lengths = equal_chunks(total, min(length, chunk_bytes() // call.dtype.itemsize))
    starts = np.array(starts_of(lengths))
    last_rows = condensed_pair(n, starts[1:] - 1)[0]
    fields = np.column_stack([*condensed_pair(n, starts[:-1]), last_rows, lengths])
    runs = [_Run(*run) for run in fields.tolist()]
    blocks, chunks = block_rows(call.a), []
    matrices = graph.blocks(with_rows(call.a, blocks))
    for band in _bands(runs):
        chunks += _add_band(call, band, matrices, starts_of(blocks))
    return graph.to_array(chunks, (lengths,), meta)


def _wanted_tasks(call: Call, pair_count: int) -> int:
    return task_count(pair_count * (call.pair_nanoseconds + _sizes.PER_STORED_PAIR))


def _bands(runs: list[_Run]) -> list[list[_Run]]:
    """Group the chunks that have too few rows to be computed at full speed on their own."""
    bands = [runs[:1]]
    for run in runs[1:]:
        is_thin = run.first - bands[-1][0].first < FEWEST_PDIST_ROWS
        if is_thin and len(bands[-1]) < FAN:
            bands[-1].append(run)
        else:
            bands.append([run])
    return bands


def _add_band(call: Call, runs: list[_Run], matrices: list[Ref], starts: list[int]) -> list[Ref]:
    """Compare a band's rows with the later ones, in pieces, and return its chunks."""
    graph, first, stop = call.graph, runs[0].first, runs[-1].last + 1
    low, high = bisect.bisect(starts, first) - 1, bisect.bisect_left(starts, stop)
    band = graph.add(tasks.band, first - starts[low], stop - starts[low], *matrices[low:high])
    # As many pieces as chunks, so that each has about a chunk's bytes and work.
    most = math.ceil((starts[-1] - first - 1) / len(runs))
    pieces = []
    for matrix, (start, end) in zip(matrices, itertools.pairwise(starts), strict=True):
        later = range(max(start, first + 1), end)
        for some in ranges_of(split_chunks((len(later),), most)) if later else []:
            rows = slice(later.start - start + some.start, later.start - start + some.stop)
            offset = later.start + some.start - first
            pieces.append(
                graph.add(tasks.later_distances, call.arguments, band, matrix, rows, offset)
            )
    chunks = []
    for run in runs:
        row, own = run.first - first, pieces
        if len(runs) > 1:
            own = [graph.add(tasks.some_rows, piece, row, run.last + 1 - first) for piece in pieces]
        chunks.append(graph.add(tasks.condense, row, run.column - run.first - 1, run.length, *own))
    return chunks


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
        The first set of points.
    XB : dask.array.Array, shape (n, d)
        The second set of points.
    metric, dtype, workers, **params : optional
        See `pdist`.

    Returns
    -------
    dask.array.Array, shape (m, n)
        The distance matrix. Its chunks normally follow the row chunks of `XA` and `XB`. They
        are split if they would exceed Dask's ``array.chunk-size`` or if there is enough work
        for more tasks, and they are joined if there would be thousands of small ones.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> mathops.dask.cdist(X, X[:1]).sum().compute()
    np.float64(15.0)
    """
    call = Call("cdist", {"XA": XA, "XB": XB}, metric, params, dtype, workers)
    graph, (rows_a, rows_b) = call.start(), _matrix_chunks(call)
    blocks_a = graph.blocks(with_rows(call.a, rows_a))
    blocks_b = graph.blocks(with_rows(call.b, rows_b))
    blocks = [graph.add(tasks.distances, call.arguments, x, y) for x in blocks_a for y in blocks_b]
    return graph.to_array(blocks, (rows_a, rows_b), np.empty((0, 0), call.dtype))


def _matrix_chunks(call: Call) -> tuple[Chunks, Chunks]:
    """Keep the inputs' chunks if they make blocks of a good size. Else make those nearly square."""
    a, b = call.a.chunks[0], call.b.chunks[0]
    count_a, count_b = sum(a), sum(b)
    pairs = math.ceil(count_a * count_b / _wanted_tasks(call, count_a * count_b))
    pairs = max(min(pairs, chunk_bytes() // call.dtype.itemsize), 1)
    if len(a) * len(b) > _sizes.AMPLE_TASKS and 4 * max(a) * max(b) < pairs:
        a, b = block_rows(call.a), block_rows(call.b)
    most_a = max(math.isqrt(pairs), pairs // max(*b, 1))
    a = _at_most(a, most_a, call.a.chunks[0])
    return a, _at_most(b, pairs // max(*a, 1), call.b.chunks[0])


def _at_most(chunks: Chunks, most: int, given: Chunks) -> Chunks:
    if chunks == given and max(chunks) <= most:
        return chunks
    return equal_chunks(sum(chunks), min(most, max(chunks)))
