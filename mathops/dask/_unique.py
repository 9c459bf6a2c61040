"""`unique` of Dask arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from dask.array.utils import meta_from_array
from numpy.typing import DTypeLike, NDArray

import mathops
from mathops._base.frames import has_rows_for_cells

from ._graph import Graph, Table, as_dask, join_tables, read_compared
from ._sizes import chunk_bytes

SAMPLES_PER_PART = 32  # a part then seldom has twice its share of the values


def unique(
    ar: Any,
    *,
    return_counts: bool = False,
    equal_nan: bool = True,
    index_dtype: DTypeLike = np.intp,
    workers: int | None = 1,
) -> Any:
    """Compute the sorted distinct values of an array lazily, as `mathops.unique` does.

    Parameters
    ----------
    ar : dask.array.Array
        The values, of any shape. Its chunk sizes may be unknown.
    return_counts, equal_nan, index_dtype : optional
        See `mathops.unique`.
    workers : int, optional
        The number of threads that each task uses. The default is 1, because Dask already
        runs many tasks at once.

    Returns
    -------
    values : dask.array.Array
        The sorted distinct values. The chunk sizes are unknown until they are computed.
    counts : dask.array.Array
        The number of times that each value appears. It is returned only with `return_counts`.

    Examples
    --------
    >>> import dask
    >>> import dask.array as da
    >>> import mathops.dask
    >>> x = da.from_array([3, 1, 3, 2, 3], chunks=2)
    >>> dask.compute(*mathops.dask.unique(x, return_counts=True))
    (array([1, 2, 3]), array([1, 1, 3]))
    """
    ar = as_dask(ar, "ar", _read_cells, needs_sizes=False)
    options: dict[str, Any] = {"equal_nan": equal_nan, "workers": workers}
    metas = mathops.unique(
        np.empty(0, ar.dtype), return_counts=True, index_dtype=index_dtype, **options
    )
    if ar.size > np.iinfo(metas[1].dtype).max:
        raise ValueError(
            f"ar has {ar.size} elements, too many for index_dtype {metas[1].dtype}; use int64"
        )
    graph = Graph("unique", ar, options, metas[1].dtype)
    tallies = [graph.add(_tally, block, options) for block in graph.blocks(ar)]

    # Ranges of values are merged separately, so that no task need hold all distinct values.
    count = len(tallies) if math.isnan(ar.size) else math.ceil(ar.nbytes / chunk_bytes())
    count = 1 if np.ma.isMaskedArray(meta_from_array(ar)) else max(min(count, len(tallies)), 1)
    samples = [graph.add(_sample_of_tally, tally, count * SAMPLES_PER_PART) for tally in tallies]
    sample = graph.merge(functools.partial(_merge_samples, count * SAMPLES_PER_PART), samples)
    tables = [graph.add(_assign_ranges, tally, sample, count) for tally in tallies]
    merge = functools.partial(_merge_tallies, options)
    parts = [
        graph.merge(merge, [graph.add(merge, table) for table in part])
        for part in graph.shuffle(tables, range(count))
    ]
    values, counts = (
        graph.to_array(
            [graph.add(_column, part, field, meta.dtype) for part in parts],
            ((math.nan,) * count,),
            meta,
        )
        for field, meta in enumerate(metas, start=1)
    )
    return (values, counts) if return_counts else values


def _read_cells(x: Any, name: str) -> NDArray[Any]:
    values = read_compared(x, name)
    if has_rows_for_cells(x, values):
        raise TypeError(
            f"{name} holds vectors or structs, which mathops.dask.unique would split into their "
            "elements; since it is in memory, call mathops.unique instead"
        )
    return values


def _unique(values: Any, **options: Any) -> Any:
    try:
        return mathops.unique(values, **options)
    except TypeError as error:
        raise TypeError(
            f"the cells of ar cannot be sorted together ({error.__cause__ or error}); call "
            "mathops.unique instead, with axis=0 for the distinct rows of a data frame, or with "
            "sorted=False for values that have no order"
        ) from error


def _tally(block: Any, options: dict[str, Any]) -> Table:
    return tuple(_unique(block, return_counts=True, **options))


def _evenly_spaced(values: NDArray[Any], most: int) -> NDArray[Any]:
    return values if len(values) <= most else values[np.arange(most) * len(values) // most]


def _sample_of_tally(tally: Table, size: int) -> NDArray[Any]:
    sample = np.asarray(_evenly_spaced(tally[0], size))
    # All NaNs must go to the last range, though NumPy orders the complex ones among themselves.
    return sample[sample == sample] if sample.dtype.kind == "c" else sample


def _merge_samples(size: int, *samples: NDArray[Any]) -> NDArray[Any]:
    return _evenly_spaced(_unique(np.concatenate(samples), workers=1), size)


def _assign_ranges(tally: Table, sample: NDArray[Any], count: int) -> Table:
    bounds, values = _evenly_spaced(sample, count)[1:], tally[0]
    if len(bounds) and values.dtype.kind in "OTV":  # NumPy's search cannot order missing values
        ranks = _unique(np.concatenate([bounds, values]), return_inverse=True, workers=1)[1]
        bounds, values = np.split(ranks, [len(bounds)])
    return np.searchsorted(bounds, values) if len(bounds) else np.zeros(len(values), int), *tally


def _merge_tallies(options: dict[str, Any], *tables: Table) -> Table:
    parts, values, counts = join_tables(*tables)
    distinct, inverse = _unique(values, return_inverse=True, **options)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, inverse, counts)
    return parts[: len(distinct)], distinct, totals


def _column(table: Table, field: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return table[field].astype(dtype, copy=False)
